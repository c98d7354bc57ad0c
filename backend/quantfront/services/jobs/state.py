"""Change a job's state, cancel or retry a job, and read its log."""

from collections.abc import Sequence
from typing import cast

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from quantfront.core.states import ACTIVE, HALTED, EventKind, JobState
from quantfront.redaction import redact
from quantfront.services import events
from quantfront.services.actors import Actor
from quantfront.services.errors import Conflict
from quantfront.services.searches import loop
from quantfront.services.webhooks import messages
from quantfront.services.workspace import Workspace, find, lock_job
from quantfront.store.columns import now
from quantfront.store.models import DecisionRow, JobRow, SearchRow

LOG_TAIL_BYTES = 1_000_000


def move(
    session: Session, job: JobRow, state: JobState, message: str = "", author: str | None = None
) -> None:
    """Set a job's state and log the event. Make every state change here, with the search locked."""
    if job.state == "running" and job.started_at:
        job.seconds += max((now() - job.started_at).total_seconds(), 0)
    job.state, job.message = state, redact(message).replace("\0", "")
    job.lease_until = job.sent_to = job.resend_at = job.rate = None
    job.finished_at = None if state in ACTIVE else now()
    if state == "queued":
        job.progress, job.sends, job.worker, job.started_at = 0, 0, None, None
        job.placement = None
    if state == "failed":
        messages.job_failed(session, job)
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
    move(session, job, "cancelled", "The job was cancelled.", actor.name)


def queue_afresh(session: Session, job: JobRow, actor: Actor) -> None:
    """Queue a failed or cancelled job again, with its crash count reset."""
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
        if obstacle := retry_obstacles(session, [job]).get(job.id):
            raise Conflict(obstacle)
        assert search
        queue_afresh(session, job, actor)
        loop.advance(session, search)


def retry_obstacles(session: Session, jobs: Sequence[JobRow]) -> dict[int, str]:
    """Return why each job cannot be retried, keyed by job id, in a fixed number of queries."""
    found = {
        job.id: f"Job {job.id} has not failed. Only a failed or cancelled job can be retried."
        for job in jobs
        if job.state not in HALTED
    }
    halted = [job for job in jobs if job.state in HALTED]
    search_ids = {job.search_id for job in halted}
    if not halted:
        return found
    searches = select(SearchRow.id).filter_by(state="cancelled")
    cancelled = set(session.scalars(searches.where(SearchRow.id.in_(search_ids))))
    last_jobs = select(func.max(JobRow.id)).group_by(JobRow.search_id, JobRow.candidate_id)
    latest = set(session.scalars(last_jobs.where(JobRow.search_id.in_(search_ids))))
    decisions = select(DecisionRow.candidate_id, DecisionRow.action).order_by(DecisionRow.id)
    decisions = decisions.where(
        DecisionRow.search_id.in_(search_ids), DecisionRow.action != "rerun"
    )
    standing = {row.candidate_id: row.action for row in session.execute(decisions)}
    for job in halted:
        if job.search_id is None:
            found[job.id] = (
                f"Job {job.id} is part of no search. Ask for its work again instead, by repeating "
                "the plan, preview or verification."
            )
        elif job.search_id in cancelled:
            found[job.id] = f"Search {job.search_id} is cancelled. Resume it instead."
        elif job.id not in latest:
            found[job.id] = f"Job {job.id} is no longer needed, as a later job took its place."
        elif standing.get(job.candidate_id) == "reject":
            found[job.id] = f"Job {job.id} is no longer needed, as its candidate was rejected."
    return found


def read_log(workspace: Workspace, job_id: int) -> str:
    """Return the end of the log of each of a job's attempts."""
    with workspace.db.read() as session:
        job = find(session, JobRow, job_id)
    parts = []
    for attempt in range(1, job.attempt + 1):
        if (text := workspace.artifacts.log_tail(job_id, attempt, LOG_TAIL_BYTES)) is not None:
            parts.append(f"== {job.title}, attempt {attempt} ==\n{text}")
    return "\n".join(parts) or f"{job.title} has no output yet.\n"
