"""Start, cancel and resume searches."""

from pathlib import Path

from sqlalchemy import select
from sqlalchemy.orm import Session

from quantfront.core.base import digest
from quantfront.core.spec import ModelSource, Spec, Target
from quantfront.core.states import ACTIVE
from quantfront.services import events, intake, jobs, loop
from quantfront.services.actors import Actor
from quantfront.services.errors import Conflict
from quantfront.services.idempotency import Once
from quantfront.services.queueing import Queue
from quantfront.services.workspace import Workspace, lock_search
from quantfront.store.models import SearchRow
from quantfront.store.portfolio import Portfolio


def create(workspace: Workspace, actor: Actor, spec: Spec, key: str | None = None) -> int:
    once = Once(actor, key, ("search", spec))
    with workspace.db.read() as session:  # a repeat must not depend on the hub or on files
        if search_id := once.earlier(session):
            return search_id
    source, target = intake.pin(workspace, spec, base=None)
    with workspace.db.write() as session:
        if not (search_id := once.earlier(session)):
            search_id = _start(session, actor, source, target)
            once.remember(session, search_id)
        return search_id


def create_or_resume(workspace: Workspace, actor: Actor, spec: Spec, base: Path) -> int:
    """For the local user, who may name any path: the same spec again continues its search."""
    source, target = intake.pin(workspace, spec, base)
    with workspace.db.write() as session:
        same = select(SearchRow.id).filter_by(fingerprint=digest(source, target))
        if (search_id := session.scalar(same.order_by(SearchRow.id.desc()).limit(1))) is None:
            return _start(session, actor, source, target)
        _resume(session, actor, lock_search(session, search_id))
        return search_id


def cancel(workspace: Workspace, actor: Actor, search_id: int) -> None:
    with workspace.db.write() as session:
        search = lock_search(session, search_id)
        if search.state != "running":
            raise Conflict(f"Search {search_id} is not running: it is {search.state}.")
        for job in Portfolio(session, search).jobs:
            if job.state in ACTIVE:
                jobs.mark_cancelled(session, job, actor)
        loop.advance(session, search, "cancelled", actor.name)


def resume(workspace: Workspace, actor: Actor, search_id: int) -> None:
    """Queue the failed and cancelled jobs again."""
    with workspace.db.write() as session:
        if not _resume(session, actor, lock_search(session, search_id)):
            raise Conflict(f"Search {search_id} has no failed or cancelled job to resume.")


def _start(session: Session, actor: Actor, source: ModelSource, target: Target) -> int:
    search = SearchRow(
        fingerprint=digest(source, target),
        source=source,
        target=target,
        model=source.name.lower(),
        owner=actor.name,
    )
    session.add(search)
    session.flush()
    events.emit(session, search.id, "search.created", source.name, author=actor.name)
    Queue(session, search).profile()
    loop.advance(session, search)
    return search.id


def _resume(session: Session, actor: Actor, search: SearchRow) -> bool:
    portfolio = Portfolio(session, search)
    if not portfolio.is_resumable:
        return False
    for job in portfolio.halted_jobs():
        jobs.queue_afresh(session, job, actor)
    loop.advance(session, search, "running", actor.name)
    return True
