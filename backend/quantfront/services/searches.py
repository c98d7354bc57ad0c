"""Start, cancel and resume searches."""

from pathlib import Path

from sqlalchemy import select
from sqlalchemy.orm import Session

from quantfront.core.base import digest
from quantfront.core.spec import ModelSource, Spec, Target
from quantfront.services import intake
from quantfront.services.errors import Conflict
from quantfront.services.jobs import mark_cancelled, requeue
from quantfront.services.loop import Loop
from quantfront.services.workspace import Workspace, lock_search
from quantfront.store.models import ACTIVE, SearchRow
from quantfront.store.portfolio import Portfolio


def create(workspace: Workspace, spec: Spec) -> int:
    source, target = intake.pin(workspace, spec, base=None)
    with workspace.db.write() as session:
        return _start(session, source, target)


def create_or_resume(workspace: Workspace, spec: Spec, base: Path) -> int:
    """For the local user, who may name any path: the same spec again continues its search."""
    source, target = intake.pin(workspace, spec, base)
    with workspace.db.write() as session:
        same = select(SearchRow.id).filter_by(fingerprint=digest(source, target))
        if (search_id := session.scalar(same.order_by(SearchRow.id.desc()).limit(1))) is None:
            return _start(session, source, target)
        _resume(session, lock_search(session, search_id))
        return search_id


def cancel(workspace: Workspace, search_id: int) -> None:
    with workspace.db.write() as session:
        search = lock_search(session, search_id)
        if search.state != "running":
            raise Conflict(f"Search {search_id} is not running: it is {search.state}.")
        for job in Portfolio(session, search).jobs:
            if job.state in ACTIVE:
                mark_cancelled(job)
        search.state = "cancelled"
        Loop(session, search).advance()


def resume(workspace: Workspace, search_id: int) -> None:
    """Queue the failed and cancelled jobs again."""
    with workspace.db.write() as session:
        if not _resume(session, lock_search(session, search_id)):
            raise Conflict(f"Search {search_id} has no failed or cancelled job to resume.")


def _start(session: Session, source: ModelSource, target: Target) -> int:
    search = SearchRow(fingerprint=digest(source, target), source=source, target=target)
    session.add(search)
    session.flush()
    Loop(session, search).start()
    return search.id


def _resume(session: Session, search: SearchRow) -> bool:
    halted = Portfolio(session, search).halted_jobs()
    for job in halted:
        requeue(job)
        job.crashes = 0
    if halted:
        search.state = "running"
        Loop(session, search).advance()
    return bool(halted)
