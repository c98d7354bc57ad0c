"""A job's life. The jobs table is the only truth, and a worker's every write is fenced."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from sqlalchemy import ColumnElement, and_, select, update
from sqlalchemy.orm import Session

from quantfront.core.steps import Progress, StepRequest, StepResult
from quantfront.services.errors import Conflict
from quantfront.services.loop import Loop
from quantfront.services.workspace import Workspace, find, lock_search_of
from quantfront.store.columns import DatabaseClock, now
from quantfront.store.models import ACTIVE, JobRow, JobState

MAX_CRASHES = 3
LOG_TAIL_BYTES = 1_000_000


@dataclass(frozen=True)
class Claim:
    """A worker's right to one attempt at a job."""

    job_id: int
    attempt: int
    request: StepRequest

    @property
    def holds(self) -> ColumnElement[bool]:
        return _is_running(self.job_id, self.attempt)


def claim(workspace: Workspace, worker: str, search_id: int | None = None) -> Claim | None:
    """Take the next job. Scoring goes first, so that finished points appear early."""
    queued = select(JobRow).filter_by(state="queued")
    if search_id is not None:
        queued = queued.filter_by(search_id=search_id)
    queued = queued.order_by(JobRow.kind != "evaluate", JobRow.id).limit(1)
    with workspace.db.write() as session:
        if not (job := session.scalar(queued.with_for_update(skip_locked=True))):
            return None
        job.state, job.worker, job.started_at = "running", worker, now()
        job.attempt += 1
        job.message = "Starting"
        job.lease_until = DatabaseClock() + workspace.settings.lease_seconds
        return Claim(job.id, job.attempt, job.request)


def heartbeat(workspace: Workspace, claim: Claim, progress: Progress | None = None) -> bool:
    """Renew the lease. False means that the job was cancelled or given away: stop at once."""
    lease_until = DatabaseClock() + workspace.settings.lease_seconds
    renewal = update(JobRow).where(claim.holds).values(lease_until=lease_until)
    if progress:
        renewal = renewal.values(progress=progress.fraction, message=progress.message)
    with workspace.db.write() as session:
        return session.scalar(renewal.returning(JobRow.id)) is not None


def complete(workspace: Workspace, claim: Claim, result: StepResult) -> bool:
    """Record the result, unless the claim has lapsed."""
    with _fenced(workspace, claim.job_id, claim.holds) as held:
        if held:
            job, loop = held
            _end(job, "succeeded", "")
            job.progress = 1
            loop.record(job, result, workspace.artifacts)
        return held is not None


def fail(workspace: Workspace, claim: Claim, message: str) -> None:
    with _fenced(workspace, claim.job_id, claim.holds) as held:
        if held:
            _end(held[0], "failed", message)


def release(workspace: Workspace, claim: Claim) -> None:
    """Hand a healthy job back, as its worker is shutting down."""
    with _fenced(workspace, claim.job_id, claim.holds) as held:
        if held:
            requeue(held[0])


def report_crash(workspace: Workspace, claim: Claim, cause: str) -> None:
    _crash(workspace, claim.job_id, claim.holds, cause)


def recover(workspace: Workspace, dead_worker: str | None = None) -> None:
    """Take back the jobs whose lease has run out, or those of a worker known to be gone."""
    lost = JobRow.worker == dead_worker if dead_worker else JobRow.lease_until < DatabaseClock()
    with workspace.db.read() as session:
        running = select(JobRow.id, JobRow.attempt).where(JobRow.state == "running", lost)
        attempts = session.execute(running).all()
    for job_id, attempt in attempts:
        still_lost = and_(_is_running(job_id, attempt), lost)
        _crash(workspace, job_id, still_lost, "Its worker stopped responding.")


def cancel(workspace: Workspace, job_id: int) -> None:
    with _fenced(workspace, job_id, and_(JobRow.id == job_id, JobRow.state.in_(ACTIVE))) as held:
        if not held:
            raise Conflict(f"Job {job_id} has already ended.")
        mark_cancelled(held[0])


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
    return "\n".join(parts) or f"{job.title} has not started.\n"


def requeue(job: JobRow) -> None:
    job.state, job.progress, job.message = "queued", 0, ""
    job.worker = job.lease_until = job.started_at = job.finished_at = None


def mark_cancelled(job: JobRow) -> None:
    _end(job, "cancelled", "It was cancelled.")


def _end(job: JobRow, state: JobState, message: str) -> None:
    job.state, job.message, job.finished_at, job.lease_until = state, message, now(), None


def _crash(workspace: Workspace, job_id: int, fence: ColumnElement[bool], cause: str) -> None:
    with _fenced(workspace, job_id, fence) as held:
        if held:
            job = held[0]
            job.crashes += 1
            if job.crashes < MAX_CRASHES:
                requeue(job)
            else:
                _end(job, "failed", f"{cause} That was crash {job.crashes} of this job.")


def _is_running(job_id: int, attempt: int) -> ColumnElement[bool]:
    return and_(JobRow.id == job_id, JobRow.attempt == attempt, JobRow.state == "running")


@contextmanager
def _fenced(
    workspace: Workspace, job_id: int, fence: ColumnElement[bool]
) -> Iterator[tuple[JobRow, Loop] | None]:
    """The job and its loop if `fence` holds, else None. The search then advances."""
    with workspace.db.write() as session:
        job = find(session, JobRow, job_id)
        loop = Loop(session, lock_search_of(session, job))
        if not _lock_job(session, fence):
            yield None
            return
        yield job, loop
        loop.advance()


def _lock_job(session: Session, fence: ColumnElement[bool]) -> JobRow | None:
    query = select(JobRow).where(fence).with_for_update()
    return session.scalar(query.execution_options(populate_existing=True))
