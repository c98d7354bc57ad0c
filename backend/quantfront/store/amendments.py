"""The table of amendments to searches."""

from sqlalchemy import ForeignKey, Text
from sqlalchemy.orm import Mapped, mapped_column

from quantfront.core.search.amendment import AmendmentState, Change, Edit, VerdictChange
from quantfront.store.columns import TypedJson
from quantfront.store.models import NEVER_REUSES_IDS, Row


class AmendmentRow(Row):
    """A change to a search's limits, benchmarks or budget. It never changes once it is applied."""

    __tablename__ = "amendments"
    __table_args__ = NEVER_REUSES_IDS

    search_id: Mapped[int] = mapped_column(ForeignKey("searches.id"), index=True)
    job_id: Mapped[int | None] = mapped_column(ForeignKey("jobs.id"))  # which reads added tasks
    author: Mapped[str]
    reason: Mapped[str]
    state: Mapped[AmendmentState] = mapped_column(Text)
    edit: Mapped[Edit] = mapped_column(TypedJson(Edit), deferred=True)
    changes: Mapped[tuple[Change, ...]] = mapped_column(TypedJson(tuple[Change, ...]))
    verdicts: Mapped[tuple[VerdictChange, ...]] = mapped_column(
        TypedJson(tuple[VerdictChange, ...])
    )
    scored: Mapped[int]  # how many candidates had results before it
    problem: Mapped[str | None]  # why it was refused
