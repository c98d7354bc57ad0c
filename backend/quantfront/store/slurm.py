"""The tables of Slurm. Times that are floats are by the database's clock."""

from datetime import datetime

from sqlalchemy import Text
from sqlalchemy.orm import Mapped, mapped_column

from quantfront.core.jobs.allocations import AllocationState, Offer
from quantfront.store.columns import DatabaseClock, TypedJson
from quantfront.store.models import Row


class OfferRow(Row):
    """A size of allocation that a server would submit, so that every process can plan for it."""

    __tablename__ = "slurm_offers"

    name: Mapped[str] = mapped_column(unique=True)
    offer: Mapped[Offer] = mapped_column(TypedJson(Offer))
    offered_until: Mapped[float]
    failures: Mapped[int] = mapped_column(default=0)  # of its latest allocations, in a row
    paused_until: Mapped[float] = mapped_column(default=0)
    problem: Mapped[str | None]  # why it was last paused


class AllocationRow(Row):
    """A Slurm job that runs one worker. The row is committed before the job is submitted."""

    __tablename__ = "slurm_allocations"

    # The Slurm job's name. It is random, so it identifies the job even if sbatch's answer is lost.
    name: Mapped[str] = mapped_column(unique=True)
    offer: Mapped[Offer] = mapped_column(TypedJson(Offer))
    log_folder: Mapped[str]
    slurm_id: Mapped[str | None]
    state: Mapped[AllocationState] = mapped_column(Text, default="submitting")
    state_since: Mapped[float]
    needed_at: Mapped[float]  # when a job last waited for it
    reason: Mapped[str] = mapped_column(default="")  # why it is pending, or how it ended
    is_withdrawn: Mapped[bool] = mapped_column(default=False)  # cancelled, as no job needed it
    worker: Mapped[str | None]  # the name of its worker's slot, once that has started
    problem: Mapped[str | None]  # what makes it count as failed, however Slurm says that it ended
    # The job that took most of its time and was then handed back, and how far that job had come.
    unfinished_job: Mapped[int | None]
    unfinished_progress: Mapped[float | None]
    ended_at: Mapped[datetime | None] = mapped_column(index=True)

    @property
    def log_file(self) -> str | None:
        return f"{self.log_folder}/{self.slurm_id}.log" if self.slurm_id else None


IS_OFFERED = OfferRow.offered_until > DatabaseClock()
IS_HELD = AllocationRow.ended_at.is_(None)
