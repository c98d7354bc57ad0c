"""A job's changes of state, and what people may do to a job."""

from typing import cast

from sqlalchemy.orm import Session

from quantfront.core.states import ACTIVE, EventKind, JobState
from quantfront.redaction import redact
from quantfront.services import events, loop
from quantfront.services.actors import Actor
from quantfront.services.errors import Conflict
from quantfront.services.workspace import Workspace, find, lock_job
from quantfront.store.columns import now
from quantfront.store.models import JobRow
from quantfront.store.portfolio import Portfolio

LOG_TAIL_BYTES = 1_000_000


def move(
    session: Session, job: JobRow, state: JobState, message: str = "", author: str | None = None
) -> None:
    """Every change of a job's state goes through here, with its search locked."""
    if job.state == "running" and job.started_at:
        job.seconds += max((now() - job.started_at).total_seconds(), 0)
    job.state, job.message = state, redact(message).replace("\0", "")
    job.lease_until = job.sent_to = job.resend_at = None
    job.finished_at = None if state in ACTIVE else now()
    if state == "queued":
        job.progress, job.sends, job.worker, job.started_at = 0, 0, None, None
    if job.search_id is None:
        return
    events.emit(
        session,
        job.search_id,
        cast(EventKind, f"job.{state}"),
        f"{job.title}, attempt {job.attempt}: {state}. {job.message}".strip(),
        author=author,
        candidate_id=job.candidate_id,
        job_id=job.id,
    )


def mark_cancelled(session: Session, job: JobRow, actor: Actor) -> None:
    move(session, job, "cancelled", "It was cancelled.", actor.name)


def queue_afresh(session: Session, job: JobRow, actor: Actor) -> None:
    job.crashes = 0
    move(session, job, "queued", author=actor.name)


def cancel(workspace: Workspace, actor: Actor, job_id: int) -> None:
    with workspace.db.write() as session:
        job, search = lock_job(session, job_id)
        if job.state not in ACTIVE:
            raise Conflict(f"Job {job_id} has already ended.")
        mark_cancelled(session, job, actor)
        if search:
            loop.advance(session, search)


def retry(workspace: Workspace, actor: Actor, job_id: int) -> None:
    with workspace.db.write() as session:
        job, search = lock_job(session, job_id)
        if not search:
            raise Conflict(f"Job {job_id} is part of no search. Ask for its work again instead.")
        if search.state == "cancelled":
            raise Conflict(f"Search {search.id} is cancelled. Resume it instead.")
        if job not in Portfolio(session, search).halted_jobs():
            raise Conflict(f"Job {job_id} has not failed, or is no longer needed.")
        queue_afresh(session, job, actor)
        loop.advance(session, search)


def read_log(workspace: Workspace, job_id: int) -> str:
    """The end of each attempt's log."""
    with workspace.db.read() as session:
        job = find(session, JobRow, job_id)
    parts = []
    for attempt in range(1, job.attempt + 1):
        if (path := workspace.artifacts.log_file(job_id, attempt)).exists():
            with path.open("rb") as log:
                log.seek(max(path.stat().st_size - LOG_TAIL_BYTES, 0))
                text = log.read().decode(errors="replace")
            parts.append(f"== {job.title}, attempt {attempt} ==\n{text}")
    return "\n".join(parts) or f"{job.title} has no output yet.\n"
