"""Read allocations, and say what each waiting job waits for."""

from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from quantfront import schemas
from quantfront.core.jobs.allocations import match
from quantfront.core.units import counted
from quantfront.schemas.jobs import Allocation
from quantfront.services.paging import page_of
from quantfront.services.slurm import offers
from quantfront.services.workspace import Workspace
from quantfront.store.columns import DatabaseClock
from quantfront.store.slurm import IS_HELD, AllocationRow, OfferRow

ENDED_SHOWN = 5

# Slurm's commonest reasons for a pending job, from the manual of squeue.
_REASONS = {
    "Resources": "the nodes that it needs are busy",
    "Priority": "jobs with a higher priority are ahead of it",
    "PartitionTimeLimit": "its time limit is over the partition's, so it will not start",
    "PartitionConfig": "it asks for more than the partition allows, so it will not start",
    "PartitionDown": "the partition is down",
    "PartitionInactive": "the partition is inactive",
    "JobHeldAdmin": "an administrator holds it",
    "JobHeldUser": "its user holds it",
    "BeginTime": "its earliest start has not come",
}


@dataclass(frozen=True)
class Wait:
    """Why a queued job has no worker from Slurm yet."""

    message: str
    slurm_id: str | None = None
    is_stuck: bool = False  # True if it waits because allocations fail


def waits(session: Session) -> dict[int, Wait]:
    """What each job that waits for Slurm waits for, by job id. Without Slurm, this is one query."""
    if not (offered := offers.offered(session)):
        return {}
    clock, held = session.scalars(select(DatabaseClock())).one(), offers.held_allocations(session)
    supply = offers.supply(session, offered, held, clock)
    matching = match(offers.waiting_jobs(session), supply)
    paused = {row.name: row for row in offered if row.name in supply.paused}
    rows = {row.id: row for row in held}
    found = {
        job_id: Wait(f"An allocation will be submitted to {offer.name}.")
        for job_id, offer in matching.to_submit.items()
    }
    for job_id, allocation_id in matching.awaited.items():
        row = rows[allocation_id]
        found[job_id] = _awaiting(row, paused.get(row.offer.name))
    for job_id, fitting in matching.blocked.items():
        if all(offer.name in paused for offer in fitting):
            first = paused[fitting[-1].name]
            message = (
                f"{first.name} supplies no worker now. {first.problem} It will be tried again."
            )
            found[job_id] = Wait(message, is_stuck=True)
        else:
            found[job_id] = Wait(
                f"Waiting for a worker. Quantfront holds {counted(len(held), 'Slurm allocation')}, "
                "and may submit no more for this job now."
            )
    return found


def _awaiting(row: AllocationRow, paused: OfferRow | None) -> Wait:
    message = f"An allocation is being submitted to {row.offer.name}."
    if row.state == "starting":
        message = f"Slurm job {row.slurm_id} is starting its worker."
    elif row.state == "pending":
        message = f"Slurm job {row.slurm_id} is pending in {row.offer.partition}. {_reason(row)}"
    return Wait(f"{message} {paused.problem if paused else ''}".strip(), row.slurm_id)


def _reason(row: AllocationRow) -> str:
    if row.state != "pending" or not row.reason:
        return row.reason
    if row.reason in _REASONS:
        return f"{row.reason}: {_REASONS[row.reason]}."
    return f"{row.reason.rstrip('.')}."


def list_allocations(workspace: Workspace, page: schemas.PageParams) -> schemas.Page[Allocation]:
    """List allocations, newest first."""
    with workspace.db.read() as session:
        rows, total = page_of(
            session, select(AllocationRow).order_by(AllocationRow.id.desc()), page
        )
        return schemas.Page(items=[_view(row) for row in rows], total=total)


@dataclass(frozen=True)
class Overview:
    """What the Jobs page shows of Slurm."""

    sizes: list[str]  # the names of the sizes of allocation that can be submitted
    allocations: list[Allocation]  # those that are held, then the last few that ended


def get_overview(workspace: Workspace) -> Overview:
    with workspace.db.read() as session:
        return overview(session)


def overview(session: Session) -> Overview:
    ended = select(AllocationRow).where(~IS_HELD).order_by(AllocationRow.ended_at.desc())
    rows = [*offers.held_allocations(session), *session.scalars(ended.limit(ENDED_SHOWN))]
    return Overview([row.name for row in offers.offered(session)], list(map(_view, rows)))


def _view(row: AllocationRow) -> Allocation:
    return Allocation(
        slurm_id=row.slurm_id,
        partition=row.offer.partition,
        devices=row.offer.slot.devices,
        time_limit_minutes=row.offer.time_limit_minutes,
        state=row.state,
        reason=_reason(row),
        worker=row.worker,
        log_file=row.log_file,
        created_at=row.created_at,
        ended_at=row.ended_at,
    )
