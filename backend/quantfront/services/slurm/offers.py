"""Record what Slurm can supply, and match it with the jobs that wait."""

from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from quantfront.core.jobs.allocations import Held, Offer, Supply
from quantfront.core.jobs.needs import Needs
from quantfront.services.jobs import slots
from quantfront.services.jobs.claims import IS_READY, QUEUE_ORDER
from quantfront.services.workspace import Workspace
from quantfront.store.columns import DatabaseClock
from quantfront.store.database import advisory_lock
from quantfront.store.models import JobRow
from quantfront.store.slurm import IS_HELD, IS_OFFERED, AllocationRow, OfferRow


def lock(session: Session) -> float:
    """Take the lock for any change to offers or allocations, and return the database's clock."""
    advisory_lock(session, "slurm")
    return session.scalars(select(DatabaseClock())).one()


def announce(workspace: Workspace, offers: Sequence[Offer], *, unpause: bool = False) -> None:
    """Record these offers for as long as a job's lease, so that they outlast a server's restart."""
    with workspace.db.write() as session:
        clock = lock(session)
        rows = {row.name: row for row in session.scalars(select(OfferRow))}
        for offer in offers:
            if not (row := rows.get(offer.name)):
                session.add(row := OfferRow(name=offer.name))
            row.offer, row.offered_until = offer, clock + workspace.settings.lease_seconds
            if unpause:
                row.paused_until = 0


def waiting_jobs(session: Session) -> dict[int, Needs]:
    """The needs of each job that a worker could claim now, by job id, in the queue's order."""
    queued = select(JobRow.id, JobRow.needs).where(IS_READY).order_by(*QUEUE_ORDER)
    return {job.id: job.needs for job in session.execute(queued)}


def held_allocations(session: Session) -> Sequence[AllocationRow]:
    return session.scalars(select(AllocationRow).where(IS_HELD).order_by(AllocationRow.id)).all()


def offered(session: Session) -> Sequence[OfferRow]:
    return session.scalars(select(OfferRow).where(IS_OFFERED).order_by(OfferRow.id)).all()


def supply(
    session: Session, offers: Sequence[OfferRow], held: Sequence[AllocationRow], clock: float
) -> Supply:
    return Supply(
        workers=slots.of_workers(session),
        busy=slots.running_jobs(session),
        held=[Held(row.id, row.offer, is_coming=not row.worker) for row in held],
        offers=[row.offer for row in offers],
        paused={row.name for row in offers if row.paused_until > clock},
        failures={row.name: row.failures for row in offers if row.failures},
    )
