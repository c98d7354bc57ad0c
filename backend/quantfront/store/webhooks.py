"""The tables of webhooks. They hold no URL and no secret, which stay in the environment."""

from datetime import datetime

from sqlalchemy import Index, Text, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from quantfront.schemas.webhooks import DeliveryState, WebhookMessage
from quantfront.store.columns import TypedJson
from quantfront.store.models import Row


class ReceiverRow(Row):
    """The name of a receiver, so that a process which does not list it still queues for it."""

    __tablename__ = "webhook_receivers"

    name: Mapped[str] = mapped_column(unique=True)
    listed_at: Mapped[datetime]  # when a process last had it in its settings


class DeliveryRow(Row):
    """One message to one receiver. It has no foreign key, so it outlives a deleted search."""

    __tablename__ = "webhook_deliveries"
    __table_args__ = (UniqueConstraint("message_id", "receiver"), Index(None, "state", "due_at"))

    receiver: Mapped[str]
    message_id: Mapped[str]
    message: Mapped[WebhookMessage] = mapped_column(TypedJson(WebhookMessage))
    state: Mapped[DeliveryState] = mapped_column(Text, default="pending")
    attempts: Mapped[int] = mapped_column(default=0)
    # Both are by the database's clock. The lease is set while a process sends the message.
    due_at: Mapped[float]
    lease_until: Mapped[float] = mapped_column(default=0)
    attempted_at: Mapped[datetime | None]
    status: Mapped[int | None]
    error: Mapped[str | None]
