"""Bring the allocations' rows up to date with what Slurm says. Call these with `offers.lock`."""

import logging

from sqlalchemy import select
from sqlalchemy.orm import Session

from quantfront.core.jobs.allocations import AllocationState, pause_seconds
from quantfront.core.units import duration
from quantfront.services.slurm.commands import TIMEOUT_SECONDS, SlurmJob
from quantfront.store.columns import now
from quantfront.store.slurm import AllocationRow, OfferRow

log = logging.getLogger(__name__)

_LONGEST_START_SECONDS = 15 * 60
# The states in which Slurm took an allocation away. Nothing was wrong with its worker.
TAKEN_AWAY = {
    "TIMEOUT": "It reached its time limit.",
    "PREEMPTED": "It was pre-empted.",
    "CANCELLED": "It was cancelled in Slurm.",
}


def move(row: AllocationRow, state: AllocationState, clock: float, reason: str = "") -> None:
    if row.state != state:
        row.state, row.state_since = state, clock
    row.reason = reason


def observe(session: Session, row: AllocationRow, job: SlurmJob | None, clock: float) -> None:
    """Update an allocation from its line of squeue, or from its absence there."""
    waited = clock - row.state_since
    if not job:
        if row.slurm_id:
            _ended(session, row, None, clock)
        elif waited > 2 * TIMEOUT_SECONDS:  # the server that was to submit it has died
            end(row, clock, "It was never submitted.")
        return
    row.slurm_id = job.id
    if job.has_ended:
        _ended(session, row, job.state, clock)
    elif row.worker or job.state == "COMPLETING":
        pass
    elif job.state == "PENDING":
        move(row, "pending", clock, "" if job.reason == "None" else job.reason)
    elif row.state == "starting" and waited > _LONGEST_START_SECONDS:
        fail(session, row, clock, f"Its worker was not online after {duration(waited)}.")
    else:
        move(row, "starting", clock)


def _ended(session: Session, row: AllocationRow, state: str | None, clock: float) -> None:
    if row.problem:
        fail(session, row, clock, row.problem)
    elif row.is_withdrawn and not row.worker:
        end(row, clock, "It was cancelled, as no job needed it any longer.")
    elif not row.worker:
        how = f"ended as {state}" if state else "ended"
        fail(session, row, clock, f"It {how} before its worker was online.")
    elif state in (None, "COMPLETED", *TAKEN_AWAY):
        end(row, clock, TAKEN_AWAY.get(state or "") or row.reason or "Its worker left.")
        if offer := _offer_of(session, row):
            offer.failures = 0
    else:
        fail(session, row, clock, f"It ended as {state}.")


def end(row: AllocationRow, clock: float, reason: str) -> None:
    move(row, "ended", clock, reason)
    row.ended_at = now()


def fail(session: Session, row: AllocationRow, clock: float, reason: str) -> None:
    """End an allocation as failed, and submit no other of its size for a while."""
    move(row, "failed", clock, reason)
    row.ended_at = now()
    if row.slurm_id:
        reason = f"Slurm job {row.slurm_id} failed. {reason} Its log is {row.log_file}."
    log.warning("%s: %s", row.offer.name, reason)
    # Allocations that fail together count once.
    if (offer := _offer_of(session, row)) and offer.paused_until <= clock:
        offer.failures += 1
        offer.paused_until, offer.problem = clock + pause_seconds(offer.failures), reason


def _offer_of(session: Session, row: AllocationRow) -> OfferRow | None:
    return session.scalar(select(OfferRow).filter_by(name=row.offer.name))
