"""Tags and notes on a search, and archiving it."""

from sqlalchemy import delete, select

from quantfront.redaction import redact
from quantfront.services import events, requests, views
from quantfront.services.actors import Actor
from quantfront.services.errors import Conflict, InvalidInput
from quantfront.services.idempotency import Once
from quantfront.services.paging import Window, page_of
from quantfront.services.workspace import Workspace, find, lock_search
from quantfront.store.models import CandidateRow, NoteRow, SearchRow, TagRow


def set_tags(workspace: Workspace, actor: Actor, search_id: int, tags: list[str]) -> list[str]:
    names = sorted({redact(tag) for tag in tags})
    with workspace.db.write() as session:
        lock_search(session, search_id)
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
    note: requests.NewNote,
    key: str | None = None,
) -> views.Note:
    once = Once(actor, key, ("note", search_id, note))
    with workspace.db.write() as session:
        if note_id := once.earlier(session):
            return views.Note.model_validate(find(session, NoteRow, note_id))
        lock_search(session, search_id)
        about = note.candidate_id
        if about is not None and find(session, CandidateRow, about).search_id != search_id:
            raise InvalidInput(f"Candidate {about} belongs to another search.")
        text = redact(note.text)
        row = NoteRow(search_id=search_id, candidate_id=about, author=actor.name, text=text)
        session.add(row)
        session.flush()
        once.remember(session, row.id)
        events.emit(session, search_id, "search.noted", text, author=actor.name, candidate_id=about)
        return views.Note.model_validate(row)


def list_notes(workspace: Workspace, search_id: int, window: Window) -> views.Page[views.Note]:
    with workspace.db.read() as session:
        find(session, SearchRow, search_id)
        query = select(NoteRow).filter_by(search_id=search_id).order_by(NoteRow.id.desc())
        rows, total = page_of(session, query, window)
        return views.Page(items=[views.Note.model_validate(row) for row in rows], total=total)
