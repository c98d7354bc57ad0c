"""Claim jobs, renew their leases, and record how they ended.

The jobs table is the only source of truth. Every write is fenced: it applies only if the job is
still running the attempt that the worker claimed, so a worker that lost its lease changes nothing.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from sqlalchemy import ColumnElement, and_, select, update
from sqlalchemy.orm import Session

from quantfront.core.jobs.messages import (
    AdmitResult,
    ProfileResult,
    Progress,
    QuantizeResult,
    SampleResult,
    StepFailure,
    StepKind,
    StepRequest,
    StepResult,
    with_smaller_batch,
)
from quantfront.core.jobs.scheduling import Slot, eligible_slots, why_on_a_cpu
from quantfront.core.states import JobState
from quantfront.redaction import redact
from quantfront.services.artifacts import ownership
from quantfront.services.errors import Conflict, NotFound
from quantfront.services.imports import earlier_results
from quantfront.services.jobs import record_result, slots
from quantfront.services.jobs.state import move
from quantfront.services.searches import loop
from quantfront.services.workspace import Workspace, lock_job
from quantfront.store.artifacts.blobs import StoreUnavailable
from quantfront.store.artifacts.store import NotReadAhead
from quantfront.store.columns import DatabaseClock, now
from quantfront.store.models import CandidateRow, JobRow, SearchRow

MAX_CRASHES = 3
_MOST_TRIES = 20  # a result's files are read again if its search changes before it is locked
# Jobs for `quantfront plan` go first, as a person is waiting. Scoring is next, for early verdicts.
QUEUE_ORDER = (JobRow.kind != "structure", JobRow.kind != "evaluate", JobRow.id)
_PAUSED = select(SearchRow.id).where(SearchRow.id == JobRow.search_id, SearchRow.state == "paused")
IS_READY = and_(JobRow.state == "queued", ~_PAUSED.exists())


@dataclass(frozen=True)
class Claim:
    """A worker's right to one attempt at a job."""

    job_id: int
    attempt: int
    request: StepRequest

    @property
    def holds(self) -> ColumnElement[bool]:
        """An SQL condition: the job is still running this attempt."""
        return _is_running(self.job_id, self.attempt)


def claim(
    workspace: Workspace,
    slot: Slot,
    *,
    job_id: int | None = None,
    search_id: int | None = None,
    kind: StepKind | None = None,
) -> Claim | None:
    """Claim the given job, or the next queued one that the slot can run. None if there is none."""
    queued = select(JobRow.id, JobRow.needs).where(IS_READY)
    if kind:
        queued = queued.where(JobRow.kind == kind)
    if job_id is not None:
        queued = queued.where(JobRow.id == job_id)
    if search_id is not None:
        queued = queued.where(JobRow.search_id == search_id)
    with workspace.db.read() as session:
        waiting = session.execute(queued.order_by(*QUEUE_ORDER)).all()
        online = [slot, *slots.online(session)] if waiting else []
    for waiting_id, needs in waiting:
        if slot not in eligible_slots(needs, online):
            continue
        with workspace.db.write() as session:
            if job := _lock(session, waiting_id, IS_READY):
                job.attempt += 1
                job.placement = why_on_a_cpu(needs, slot, online)
                if job.needs.token_bytes:
                    batch_tokens = slot.batch_tokens(job.needs)
                    job.request = job.request.model_copy(update={"batch_tokens": batch_tokens})
                start = f"Starting on {slot.name}"
                move(session, job, "running", ". ".join(filter(None, (start, job.placement))))
                job.worker, job.started_at = slot.name, now()
                job.lease_until = DatabaseClock() + workspace.settings.lease_seconds
                return Claim(job.id, job.attempt, job.request)
    return None


def heartbeat(workspace: Workspace, claim: Claim, progress: Progress | None = None) -> bool:
    """Renew a job's lease. Returns False if the job was cancelled or reassigned, and must stop."""
    lease_until = DatabaseClock() + workspace.settings.lease_seconds
    renewal = update(JobRow).where(claim.holds).values(lease_until=lease_until)
    if progress:
        renewal = renewal.values(
            progress=progress.fraction, rate=progress.rate, message=redact(progress.message)
        )
    with workspace.db.write(urgent=True) as session:
        return session.scalar(renewal.returning(JobRow.id)) is not None


def complete(workspace: Workspace, claim: Claim, result: StepResult) -> bool:
    """Record a job's result. Returns False, recording nothing, if the worker lost the job."""
    for tries in range(_MOST_TRIES):
        try:
            prepared = record_result.prepare(workspace, claim.job_id, result, thorough=tries > 0)
        except StoreUnavailable as error:  # the worker tries again, and keeps the job meanwhile
            heartbeat(workspace, claim, Progress(fraction=1, message=f"{error} The result waits."))
            raise
        with suppress(NotReadAhead):
            return _complete(workspace, claim, result, prepared)
    raise Conflict(f"The search kept changing while the result of job {claim.job_id} was read.")


def _complete(
    workspace: Workspace, claim: Claim, result: StepResult, prepared: record_result.Prepared
) -> bool:
    is_late = False
    with _fenced(workspace, claim.job_id, claim.holds) as (session, job):
        stored = job or session.get(JobRow, claim.job_id)  # None if its search was deleted
        if job:
            move(session, job, "succeeded")
            job.progress = 1
            record_result.record(session, job, result, workspace.artifacts, prepared)
        elif isinstance(result, QuantizeResult | AdmitResult):
            # An earlier call may have committed just before its connection broke.
            recorded = (
                session.get_one(CandidateRow, stored.candidate_id).checkpoint if stored else None
            )
            is_late = not recorded or recorded.folder != result.checkpoint.folder
        search_id = stored.search_id if stored else None
    if isinstance(result, QuantizeResult | AdmitResult):
        if is_late:
            with suppress(StoreUnavailable):  # the sweep deletes it instead
                workspace.artifacts.remove_checkpoint(result.checkpoint)
        else:
            ownership.note_recorded(workspace, result.checkpoint)
    if search_id and isinstance(result, ProfileResult | SampleResult):
        earlier_results.take_in(workspace, search_id)  # which reads files, with no lock held
    return bool(job)


def fail(workspace: Workspace, claim: Claim, failure: StepFailure) -> None:
    """Mark a job as failed or, if it ran out of memory, queue it again with a smaller batch."""
    with _fenced(workspace, claim.job_id, claim.holds) as (session, job):
        if job and failure.out_of_memory and _shrink(job):
            move(session, job, "queued", "The job ran out of memory, and will use a smaller batch.")
        elif job:
            move(session, job, "failed", failure.message)


def release(workspace: Workspace, claim: Claim) -> None:
    """Put a running job back in the queue, because its worker is shutting down."""
    with _fenced(workspace, claim.job_id, claim.holds) as (session, job):
        if job:
            move(session, job, "queued", "The job's worker shut down.")


def report_crash(workspace: Workspace, claim: Claim, crash: StepFailure) -> None:
    """Queue a job again after its process died, or fail it after MAX_CRASHES crashes."""
    _crash(workspace, claim.job_id, claim.holds, crash)


def recover(workspace: Workspace, dead_prefix: str | None = None) -> None:
    """Treat each running job whose lease has expired as crashed: queue it again, or fail it.

    If `dead_prefix` is given, do so instead for the jobs on worker slots whose names start with it.
    """
    lost = (
        JobRow.worker.startswith(dead_prefix)
        if dead_prefix
        else JobRow.lease_until < DatabaseClock()
    )
    with workspace.db.read() as session:
        running = select(JobRow.id, JobRow.attempt).where(JobRow.state == "running", lost)
        attempts = session.execute(running).all()
    crash = StepFailure(message="The job's worker stopped responding.")
    for job_id, attempt in attempts:
        _crash(workspace, job_id, and_(_is_running(job_id, attempt), lost), crash)


def _crash(
    workspace: Workspace, job_id: int, fence: ColumnElement[bool], crash: StepFailure
) -> None:
    with _fenced(workspace, job_id, fence) as (session, job):
        if job:
            job.crashes += 1
            if crash.out_of_memory:
                _shrink(job)
            state: JobState = "queued" if job.crashes < MAX_CRASHES else "failed"
            message = f"{crash.message} That was crash {job.crashes} of {MAX_CRASHES} allowed."
            move(session, job, state, message)


def _shrink(job: JobRow) -> bool:
    """Reduce the job's calibration batch. Returns False if it cannot be reduced."""
    if smaller := with_smaller_batch(job.request):
        job.request, job.needs = smaller, job.needs.model_copy(update={"token_bytes": 0})
    return smaller is not None


def _is_running(job_id: int, attempt: int) -> ColumnElement[bool]:
    return and_(JobRow.id == job_id, JobRow.attempt == attempt, JobRow.state == "running")


def _lock(session: Session, job_id: int, fence: ColumnElement[bool]) -> JobRow | None:
    """Lock a job's search, then the job. None if the job fails the SQL condition `fence`."""
    try:
        lock_job(session, job_id)
    except NotFound:  # its search was deleted
        return None
    return session.scalar(select(JobRow).where(JobRow.id == job_id, fence).with_for_update())


@contextmanager
def _fenced(
    workspace: Workspace, job_id: int, fence: ColumnElement[bool]
) -> Iterator[tuple[Session, JobRow | None]]:
    """Yield a transaction and the locked job, or None if the job fails the SQL condition `fence`.

    If the job was yielded, the planner runs on its search after the commit.
    """
    with workspace.db.write() as session:
        job = _lock(session, job_id, fence)
        yield session, job
        if job and job.search_id:
            loop.advance(session, session.get_one(SearchRow, job.search_id))
