"""What the worker in an allocation records: that it is online, and why it leaves."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import select
from sqlalchemy.orm import Session

from quantfront.core.jobs.allocations import Offer
from quantfront.core.jobs.messages import StepFailure
from quantfront.core.jobs.needs import Needs
from quantfront.core.jobs.scheduling import Slot, eligible_slots
from quantfront.core.units import duration
from quantfront.services.errors import Conflict
from quantfront.services.jobs import claims, slots
from quantfront.services.slurm import offers, tracking
from quantfront.services.workspace import Workspace
from quantfront.store.columns import now
from quantfront.store.models import JobRow
from quantfront.store.slurm import AllocationRow

# A job fails once this many allocations in a row have ended with it at about the same progress.
_FRUITLESS_ALLOCATIONS = 4
_LEAST_GAIN = 0.005


@contextmanager
def _allocation(workspace: Workspace, name: str) -> Iterator[tuple[Session, AllocationRow, float]]:
    with workspace.db.write() as session:
        clock = offers.lock(session)
        row = session.scalar(select(AllocationRow).filter_by(name=name))
        if not row:
            raise Conflict(
                f"This database has no allocation {name}. Give the worker the server's "
                "QUANTFRONT_DATABASE_URL, or its QUANTFRONT_HOME."
            )
        yield session, row, clock


def arrive(workspace: Workspace, name: str, slurm_id: str, slot: Slot) -> None:
    """Record an allocation's worker and its slot. Raises Conflict if it must not work."""
    with _allocation(workspace, name) as (session, row, clock):
        if row.ended_at or row.worker:
            raise Conflict(f"The allocation {name} was given up, or already has a worker.")
        row.slurm_id, row.worker = slurm_id, slot.name
        tracking.move(row, "running", clock)
        # In the same commit, or its job would seem to wait for nothing and get a second one.
        slots.mark_online(session, slot, workspace.settings.patience_seconds)


def leave(workspace: Workspace, name: str, slot: Slot, *, is_idle: bool, has_worked: bool) -> None:
    """Record why a worker leaves. It has failed if it idled beside a job that it was meant for."""
    with _allocation(workspace, name) as (session, row, _):
        if row.ended_at:
            return
        if not is_idle:
            # If Slurm cancelled or pre-empted the allocation, it says so, which replaces this.
            row.reason = "Its worker left ahead of the time limit."
            return
        row.reason = "Its worker left, as it was idle."
        waiting = offers.waiting_jobs(session).values()
        online = [row.offer.slot, *slots.online(session)]
        for needs in (each for each in waiting if row.offer.slot in eligible_slots(each, online)):
            if shortfall := _shortfall(slot, row.offer, needs):
                row.problem = f"The node is not as the Slurm settings describe it: {shortfall}."
            elif workspace.broker and not has_worked and not row.problem:
                row.problem = "Its worker was sent no job. Check that nodes can reach the broker."


def _shortfall(slot: Slot, offer: Offer, needs: Needs) -> str | None:
    """A clause on why a real slot does not get a job that the described one would, or None."""
    if len(slot.devices) < len(offer.slot.devices):
        return f"its worker can use {len(slot.devices)} of {len(offer.slot.devices)} GPUs"
    if not slot.can_start(needs.server):
        return f"its worker cannot start {needs.server}"
    if lack := slot.lacks(needs):
        return f"a job {lack}"
    return slot.other_arithmetic(needs)


def hand_back(workspace: Workspace, claim: claims.Claim, name: str) -> None:
    """Queue a job again as its allocation ends, or fail it if allocations are too short for it.

    A job goes on from its last block or chunk. If one of those takes longer than an allocation,
    the job would otherwise take allocations for ever.
    """
    with _allocation(workspace, name) as (session, row, _):
        limit, progresses = row.offer.time_limit_minutes * 60, []
        job = session.scalar(select(JobRow).where(claim.holds))
        if job and job.started_at and (now() - job.started_at).total_seconds() > limit / 2:
            row.unfinished_job, row.unfinished_progress = job.id, job.progress
            latest = select(AllocationRow).filter_by(unfinished_job=job.id)
            latest = latest.order_by(AllocationRow.id.desc()).limit(_FRUITLESS_ALLOCATIONS)
            progresses = [each.unfinished_progress or 0 for each in session.scalars(latest)]
    if len(progresses) < _FRUITLESS_ALLOCATIONS or max(progresses) - min(progresses) > _LEAST_GAIN:
        claims.release(workspace, claim)
        return
    message = (
        f"The job got no further in {_FRUITLESS_ALLOCATIONS} Slurm allocations of "
        f"{duration(limit)}. Raise time_limit in the Slurm settings, then retry the job."
    )
    claims.fail(workspace, claim, StepFailure(message=message))
