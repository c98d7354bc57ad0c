"""A search's name, tags and notes, and archiving it."""

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from quantfront import schemas
from quantfront.redaction import redact
from quantfront.schemas import PageParams
from quantfront.services import events
from quantfront.services.actors import Actor
from quantfront.services.errors import Conflict, InvalidInput
from quantfront.services.idempotency import IdempotencyKey
from quantfront.services.paging import page_of
from quantfront.services.workspace import Workspace, find, lock_search
from quantfront.store.models import CandidateRow, NoteRow, SearchRow, TagRow

_LIST_CHARS = 3900


def rename(workspace: Workspace, actor: Actor, search_id: int, name: str | None) -> str | None:
    """Give a search a name, or remove its name. Returns the name as it is stored."""
    with workspace.db.write() as session:
        search = lock_search(session, search_id)
        change_name(session, actor, search, name)
        return search.name


def change_name(session: Session, actor: Actor, search: SearchRow, name: str | None) -> None:
    """Set a search's name, and log it if that changes it. Call this with the search locked."""
    before = search.name
    set_name(search, name)
    if search.name != before:
        message = f"Named {search.name}." if search.name else "The name was removed."
        if before:
            message += f" It was {before}."
        events.emit(session, search.id, "search.renamed", message, author=actor.name)


def set_name(search: SearchRow, name: str | None) -> None:
    search.name = redact(name or "").strip() or None
    search.folded_name = search.name.casefold() if search.name else None


def set_tags(workspace: Workspace, actor: Actor, search_id: int, tags: list[str]) -> list[str]:
    """Replace all of a search's tags, and return them."""
    with workspace.db.write() as session:
        lock_search(session, search_id)
        return _store_tags(session, actor, search_id, set(tags))


def change_tags(
    workspace: Workspace, actor: Actor, search_id: int, changes: schemas.TagChanges
) -> list[str]:
    """Add and remove the named tags, keep all others, and return the result."""
    with workspace.db.write() as session:
        lock_search(session, search_id)
        before = set(session.scalars(select(TagRow.name).filter_by(search_id=search_id)))
        after = (before - set(changes.remove)) | set(changes.add)
        if len(after) > schemas.MAX_TAGS:
            raise InvalidInput(f"A search can have {schemas.MAX_TAGS} tags at most.")
        return sorted(before) if after == before else _store_tags(session, actor, search_id, after)


def _store_tags(session: Session, actor: Actor, search_id: int, tags: set[str]) -> list[str]:
    names = sorted({redact(tag) for tag in tags})
    session.execute(delete(TagRow).filter_by(search_id=search_id))
    session.add_all(TagRow(search_id=search_id, name=name) for name in names)
    events.emit(session, search_id, "search.tagged", ", ".join(names), author=actor.name)
    return names


def set_archived(workspace: Workspace, actor: Actor, search_id: int, archived: bool) -> None:
    with workspace.db.write() as session:
        search = lock_search(session, search_id)
        if archived and search.state == "running":
            raise Conflict(f"Search {search_id} is running. Pause or cancel it first.")
        if search.archived != archived:
            search.archived, message = archived, "Archived." if archived else "Restored."
            events.emit(session, search_id, "search.archived", message, author=actor.name)


def add_note(
    workspace: Workspace,
    actor: Actor,
    search_id: int,
    note: schemas.NewNote,
    key: str | None = None,
) -> schemas.Note:
    idempotency = IdempotencyKey(actor, key, ("note", search_id, note))
    with workspace.db.write() as session:
        if note_id := idempotency.earlier(session):
            return schemas.Note.model_validate(find(session, NoteRow, note_id))
        lock_search(session, search_id)
        about = note.candidate_id
        if about is not None and find(session, CandidateRow, about).search_id != search_id:
            raise InvalidInput(f"Candidate {about} belongs to another search.")
        row = _write(session, actor, search_id, note.text, about)
        idempotency.remember(session, row.id)
        return schemas.Note.model_validate(row)


def note_list(
    session: Session, actor: Actor, search_id: int, heading: str, lines: list[str]
) -> None:
    """Add a note with a heading and as many lines as fit. Call this with the search locked."""
    text = "\n".join([heading, *lines])
    if len(text) > _LIST_CHARS:
        text = text[:_LIST_CHARS].rpartition("\n")[0]
        left = len(lines) - text.count("\n")
        text += f"\nAnd {left} more."
    _write(session, actor, search_id, text)


def _write(
    session: Session, actor: Actor, search_id: int, text: str, about: int | None = None
) -> NoteRow:
    row = NoteRow(search_id=search_id, candidate_id=about, author=actor.name, text=redact(text))
    session.add(row)
    session.flush()
    events.emit(session, search_id, "search.noted", row.text, author=actor.name, candidate_id=about)
    return row


def list_notes(
    workspace: Workspace, search_id: int, page: PageParams
) -> schemas.Page[schemas.Note]:
    with workspace.db.read() as session:
        find(session, SearchRow, search_id)
        query = select(NoteRow).filter_by(search_id=search_id).order_by(NoteRow.id.desc())
        rows, total = page_of(session, query, page)
        return schemas.Page(items=[schemas.Note.model_validate(row) for row in rows], total=total)
