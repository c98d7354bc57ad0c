"""The event log: what happened in each search, and changes to accounts."""

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from quantfront import schemas
from quantfront.core.states import EventKind
from quantfront.services.actors import Actor
from quantfront.services.paging import page_of
from quantfront.services.webhooks import messages
from quantfront.services.workspace import Workspace, find
from quantfront.store.models import EventRow, SearchRow

_MAX_EVENTS_PER_READ = 500


def emit(
    session: Session,
    search_id: int,
    kind: EventKind,
    message: str,
    *,
    author: str | None = None,
    candidate_id: int | None = None,
    job_id: int | None = None,
) -> None:
    """Add an event to a search's log, and queue any webhook that it calls for.

    Call this with the search locked: ids then rise in commit order, so no reader skips an event.
    """
    ids = {"search_id": search_id, "candidate_id": candidate_id, "job_id": job_id}
    row = EventRow(kind=kind, message=message, author=author, **ids)
    session.add(row)
    messages.consider(session, row)


def emit_for_admins(session: Session, kind: EventKind, message: str, author: str) -> None:
    """Record a change that belongs to no search, such as one to a user."""
    session.add(EventRow(search_id=None, kind=kind, message=message, author=author))


def read(workspace: Workspace, search_id: int, after: int) -> tuple[list[schemas.Event], bool]:
    """Return a search's events with ids above `after`, and whether it is still running."""
    with workspace.db.read() as session:
        running = find(session, SearchRow, search_id).state == "running"
        query = select(EventRow).where(EventRow.search_id == search_id, EventRow.id > after)
        rows = session.scalars(query.order_by(EventRow.id).limit(_MAX_EVENTS_PER_READ))
        return [schemas.Event.model_validate(row) for row in rows], running


def list_events(
    workspace: Workspace, wanted: schemas.EventFilter, reader: Actor
) -> schemas.Page[schemas.Event]:
    """Return a page of events, newest first. Only admins see the changes to accounts."""
    equal_to = wanted.model_dump(include={"search_id", "kind"}, exclude_none=True)
    query = select(EventRow).filter_by(**equal_to).order_by(EventRow.id.desc())
    if wanted.author:
        query = query.where(func.lower(EventRow.author) == func.lower(wanted.author.lower()))
    if wanted.by_people:
        query = query.where(EventRow.author.is_not(None))
    if reader.role != "admin":
        query = query.where(EventRow.search_id.is_not(None))
    with workspace.db.read() as session:
        rows, total = page_of(session, query, wanted)
        return schemas.Page(items=[schemas.Event.model_validate(row) for row in rows], total=total)
