"""The table of publications: copies of promoted checkpoints to the hub or to a folder."""

from datetime import datetime

from sqlalchemy import BigInteger, ForeignKey, Text, func
from sqlalchemy.orm import Mapped, mapped_column

from quantfront.core.states import ACTIVE, JobState
from quantfront.schemas.shipping import DestinationKind
from quantfront.store.columns import DatabaseClock
from quantfront.store.models import Row


class PublicationRow(Row):
    """A request to publish a checkpoint, and how far it has come. It holds no token."""

    __tablename__ = "publications"

    candidate_id: Mapped[int] = mapped_column(
        ForeignKey("candidates.id", ondelete="CASCADE"), index=True
    )
    checkpoint_digest: Mapped[str]
    kind: Mapped[DestinationKind] = mapped_column(Text)
    destination: Mapped[str]  # a hub id, or a folder's absolute path
    public: Mapped[bool]
    replace: Mapped[bool]
    author: Mapped[str]
    # True if a command runs it, with its user's folders and token. No server takes it over.
    local: Mapped[bool]
    state: Mapped[JobState] = mapped_column(Text, default="queued")
    message: Mapped[str] = mapped_column(default="")
    attempt: Mapped[int] = mapped_column(default=0)
    lease_until: Mapped[float | None]
    sent_bytes: Mapped[int] = mapped_column(BigInteger, default=0)
    total_bytes: Mapped[int] = mapped_column(BigInteger)
    url: Mapped[str | None]
    revision: Mapped[str | None]  # the hub's commit
    finished_at: Mapped[datetime | None]


IS_UNCLAIMED = PublicationRow.state.in_(ACTIVE) & (
    func.coalesce(PublicationRow.lease_until, 0) < DatabaseClock()
)
# Its command was killed, so nothing will ever finish it.
IS_ABANDONED = IS_UNCLAIMED & PublicationRow.local
IS_UNDER_WAY = PublicationRow.state.in_(ACTIVE) & ~IS_ABANDONED
