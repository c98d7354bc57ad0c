"""Submit allocations while jobs wait, follow them, and cancel those that are no longer needed.

Any number of servers may do this at once. Each reserves an allocation's row under one lock, and
submits only what it reserved, so together they keep to the most at once.
"""

import logging
import secrets
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from sqlalchemy import and_, or_, select, update
from sqlalchemy.orm import Session

from quantfront.core.jobs.allocations import FAILURES_TO_PASS_OVER, Matching, match
from quantfront.services.jobs import claims, slots
from quantfront.services.slurm import offers, tracking, workers
from quantfront.services.slurm.commands import Slurm, SlurmError, SlurmJob
from quantfront.services.workspace import Workspace
from quantfront.store.columns import now
from quantfront.store.database import OUTAGE
from quantfront.store.models import JobRow
from quantfront.store.slurm import IS_HELD, AllocationRow, OfferRow

log = logging.getLogger(__name__)

# How long a given-up allocation is still looked for: sbatch can report an error and yet submit.
_STRAYS_FOR = timedelta(minutes=10)
_KEPT_FOR = timedelta(days=30)


def keep_supplying(workspace: Workspace, slurm: Slurm, stop: threading.Event) -> None:
    """Supply workers until `stop` is set. Then cancel the pending allocations that no job needs."""
    while True:
        is_last = stop.is_set()
        try:
            with suppress(*OUTAGE):  # the reconciler's tick reports an outage
                supply_once(workspace, slurm, is_last=is_last)
        except Exception as error:
            log.warning("Getting workers from Slurm failed, and will be tried again: %r", error)
        if is_last:
            return
        stop.wait(slurm.cluster.poll_seconds)


def keep_offering(workspace: Workspace, slurm: Slurm, stop: threading.Event) -> None:
    """Renew the record of what Slurm can supply until `stop` is set, even while Slurm hangs."""
    while not stop.wait(workspace.settings.patience_seconds / 3):
        with suppress(*OUTAGE):
            offers.announce(workspace, slurm.cluster.offers)


def supply_once(workspace: Workspace, slurm: Slurm, *, is_last: bool = False) -> None:
    """Follow, cancel and submit allocations, once. The last round submits nothing."""
    try:
        listed = _follow(workspace, slurm)
        # A place in Slurm's queue is kept for a while, as a search pauses between its jobs.
        unneeded = _withdraw(workspace, slurm, 0 if is_last else slurm.cluster.idle_seconds)
        for name in unneeded & listed.keys():
            slurm.cancel(name, listed[name], only_if_pending=True)
        if unneeded:
            _follow(workspace, slurm)
        while not is_last and (row := _reserve(workspace, slurm)):
            _submit(workspace, slurm, row)
    except SlurmError as error:
        _pause_all(workspace, slurm, str(error))
    _forget_old(workspace)


def _follow(workspace: Workspace, slurm: Slurm) -> dict[str, SlurmJob]:
    """Record what has become of each allocation, and return Slurm's jobs by name."""
    given_up = or_(AllocationRow.state == "failed", AllocationRow.slurm_id.is_(None))
    may_stray = and_(given_up, AllocationRow.ended_at > now() - _STRAYS_FOR)
    with workspace.db.read() as session:
        followed = session.scalars(select(AllocationRow).where(or_(IS_HELD, may_stray))).all()
    if not followed:
        return {}
    listed = slurm.jobs([row.name for row in followed])
    for row in followed:
        job = listed.get(row.name)
        if row.worker and not row.ended_at and (not job or job.has_ended):
            _take_back(workspace, row, job)
        elif row.ended_at and job and not job.has_ended:
            slurm.cancel(row.name, job)
    _record(workspace, {row.id: row.state for row in followed}, listed)
    return listed


def _record(workspace: Workspace, before: Mapping[int, str], jobs: Mapping[str, SlurmJob]) -> None:
    with workspace.db.write() as session:
        clock = offers.lock(session)
        for row in offers.held_allocations(session):
            # Slurm's list says nothing sure of a row that changed while it was being fetched.
            if before.get(row.id) == row.state:
                tracking.observe(session, row, jobs.get(row.name), clock)


def _take_back(workspace: Workspace, row: AllocationRow, ended: SlurmJob | None) -> None:
    """Requeue the job of a worker that was killed before it could hand the job back."""
    assert row.worker
    if ended and ended.state in tracking.TAKEN_AWAY:
        running = select(JobRow).filter_by(worker=row.worker, state="running")
        with workspace.db.read() as session:
            held = [claims.Claim(j.id, j.attempt, j.request) for j in session.scalars(running)]
        for claim in held:
            workers.hand_back(workspace, claim, row.name)
    else:
        claims.recover(workspace, dead_prefix=row.worker)
    slots.withdraw_named(workspace, [row.worker])


def _match(session: Session, slurm: Slurm, clock: float) -> Matching:
    held = offers.held_allocations(session)
    supply = offers.supply(session, offers.offered(session), held, clock)
    # Another server's file may differ. This one passes over what its own file does not describe.
    recorded = {offer.name for offer in supply.offers}  # without a record, it could not be paused
    own = {offer.name: offer for offer in slurm.cluster.offers if offer.name in recorded}
    others = {offer.name: offer for offer in supply.offers if offer.name not in own}
    supply = replace(
        supply,
        offers=[*own.values(), *others.values()],
        paused={*supply.paused, *others},
        failures={**supply.failures, **dict.fromkeys(others, FAILURES_TO_PASS_OVER)},
    )
    return match(offers.waiting_jobs(session), supply)


def _reserve(workspace: Workspace, slurm: Slurm) -> AllocationRow | None:
    """Add the row of the next allocation to submit, if a job lacks one."""
    with workspace.db.write() as session:
        clock = offers.lock(session)
        if not (offer := next(iter(_match(session, slurm, clock).to_submit.values()), None)):
            return None
        row = AllocationRow(
            name=f"quantfront-{secrets.token_hex(6)}",
            offer=offer,
            log_folder=str(slurm.log_folder),
            state_since=clock,
            needed_at=clock,
        )
        session.add(row)
        return row


def _withdraw(workspace: Workspace, slurm: Slurm, after_seconds: float) -> set[str]:
    """Mark the pending allocations that no job has needed for a while, and return their names."""
    with workspace.db.write() as session:
        clock = offers.lock(session)
        awaited = set(_match(session, slurm, clock).awaited.values())
        held = offers.held_allocations(session)
        for row in held:
            if row.id in awaited:
                row.needed_at, row.is_withdrawn = clock, False
            elif row.state == "pending" and clock - row.needed_at >= after_seconds:
                row.is_withdrawn = True
        return {row.name for row in held if row.is_withdrawn and row.state == "pending"}


def _submit(workspace: Workspace, slurm: Slurm, reserved: AllocationRow) -> None:
    slurm_id, refusal = None, ""
    try:
        slurm_id = slurm.submit(reserved.name, reserved.offer)
    except SlurmError as error:
        refusal = str(error)
    with workspace.db.write() as session:
        clock = offers.lock(session)
        row = session.get_one(AllocationRow, reserved.id)
        if row.state == "submitting" and slurm_id:
            row.slurm_id = slurm_id
            tracking.move(row, "pending", clock)
        elif row.state == "submitting":
            tracking.fail(session, row, clock, refusal)


def _pause_all(workspace: Workspace, slurm: Slurm, problem: str) -> None:
    """Record that Slurm itself does not answer, until the next round or two have tried again."""
    log.warning("Slurm will be asked again. %s", problem)
    with workspace.db.write() as session:
        until = offers.lock(session) + 2 * slurm.cluster.poll_seconds
        sooner = update(OfferRow).where(OfferRow.paused_until < until)
        session.execute(sooner.values(paused_until=until, problem=problem))


def _forget_old(workspace: Workspace) -> None:
    """Delete the row and the log of each allocation that ended long ago."""
    old = select(AllocationRow).where(AllocationRow.ended_at < now() - _KEPT_FOR)
    with workspace.db.read() as session:
        logs = [row.log_file for row in session.scalars(old)]
    if not logs:
        return
    for log_file in filter(None, logs):
        with suppress(OSError):
            Path(log_file).unlink()
    with workspace.db.write() as session:
        offers.lock(session)
        for row in session.scalars(old):
            session.delete(row)
