"""Track which worker slots are online. A slot is a set of devices that runs one job at a time."""

from collections.abc import Sequence

from sqlalchemy import delete, or_, select
from sqlalchemy.orm import Session

from quantfront import schemas
from quantfront.core.jobs.allocations import Offer, most_at_once
from quantfront.core.jobs.scheduling import Slot
from quantfront.services.workspace import Workspace
from quantfront.store.columns import DatabaseClock
from quantfront.store.models import JobRow, SlotRow
from quantfront.store.slurm import IS_OFFERED, AllocationRow, OfferRow

_FORGET_AFTER_SECONDS = 24 * 3600
_ONLINE = select(SlotRow.slot).where(SlotRow.online_until > DatabaseClock()).order_by(SlotRow.name)


def announce(workspace: Workspace, slots: Sequence[Slot]) -> None:
    """Mark slots as online for a short time. A worker calls this repeatedly."""
    with workspace.db.write(urgent=True) as session:
        for slot in slots:
            mark_online(session, slot, workspace.settings.patience_seconds)


def mark_online(session: Session, slot: Slot, seconds: float) -> None:
    if not (row := session.scalar(select(SlotRow).filter_by(name=slot.name))):
        session.add(row := SlotRow(name=slot.name))
        session.info["jobs_changed"] = True
    row.slot, row.online_until = slot, DatabaseClock() + seconds


def withdraw(workspace: Workspace, slots: Sequence[Slot]) -> None:
    withdraw_named(workspace, [slot.name for slot in slots])


def withdraw_named(workspace: Workspace, names: Sequence[str]) -> None:
    """Unregister these worker slots, and any other that has been offline for a day."""
    long_gone = SlotRow.online_until < DatabaseClock() - _FORGET_AFTER_SECONDS
    with workspace.db.write() as session:
        session.execute(delete(SlotRow).where(or_(SlotRow.name.in_(names), long_gone)))


def online(session: Session) -> list[Slot]:
    """The slots that work can be planned for: the workers', and one of each size that Slurm has.

    Those sizes stand in for the allocations that run now, so that no plan depends on which do.
    """
    workers, offers = _supply(session)
    return [*workers, *(offer.slot for offer in offers)]


def most_running(session: Session) -> int:
    """How many jobs could run at once, on the workers online and on those that Slurm can supply."""
    workers, offers = _supply(session)
    return len(workers) + most_at_once(offers)


def of_workers(session: Session) -> list[Slot]:
    """The slots of the workers that are online now, in Slurm's allocations or not."""
    return list(session.scalars(_ONLINE))


def _supply(session: Session) -> tuple[list[Slot], list[Offer]]:
    offers = list(session.scalars(select(OfferRow.offer).where(IS_OFFERED).order_by(OfferRow.id)))
    in_allocation = select(AllocationRow.id).where(AllocationRow.worker == SlotRow.name).exists()
    return list(session.scalars(_ONLINE.where(~in_allocation) if offers else _ONLINE)), offers


def running_jobs(session: Session) -> dict[str | None, int]:
    """Return the id of each running job, keyed by the name of its slot."""
    rows = session.execute(select(JobRow.worker, JobRow.id).where(JobRow.state == "running"))
    return dict(rows.all())


def list_workers(workspace: Workspace) -> list[schemas.Worker]:
    with workspace.db.read() as session:
        running = running_jobs(session)
        return [schemas.Worker(**dict(s), job_id=running.get(s.name)) for s in of_workers(session)]
