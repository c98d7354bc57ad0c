"""The queue of webhook deliveries, in the database. Nothing here touches the network."""

import random
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from quantfront.core.base import digest
from quantfront.schemas.webhooks import MessageType, WebhookData, WebhookMessage
from quantfront.store.columns import DatabaseClock, now
from quantfront.store.database import Database, advisory_lock
from quantfront.store.webhooks import DeliveryRow, ReceiverRow

_MINUTE, _HOUR = 60, 3600
# The seconds to wait after each failed attempt. They add up to almost three days.
RETRY_DELAYS = (
    *(5, 30),
    *(minutes * _MINUTE for minutes in (2, 10, 30)),
    *(hours * _HOUR for hours in (2, 5, 12, 24, 24)),
)
_JITTER = 0.1
_LEASE_SECONDS = 90  # longer than an attempt and the wait to record it
_FORGET_RECEIVER_AFTER = timedelta(days=7)
_KEEP_DELIVERIES = timedelta(days=30)


@dataclass(frozen=True)
class Outcome:
    """How one attempt ended. It succeeded if it has no `error`."""

    status: int | None = None
    error: str | None = None
    is_final: bool = False  # whether the receiver asked for no further attempt
    retry_after: float = 0  # the seconds that the receiver asked to wait


def register(database: Database, names: Collection[str]) -> None:
    """Record that this process lists these receivers, so that every process queues for them."""
    if not names:
        return
    with database.write() as session:
        advisory_lock(session, "webhook receivers")
        known = {row.name: row for row in session.scalars(select(ReceiverRow))}
        for name in names:
            row = known.get(name) or ReceiverRow(name=name)
            row.listed_at = now()
            session.add(row)


def clean_up(database: Database) -> None:
    """Forget receivers that no process has listed for a week, and delete old deliveries."""
    unlisted = ReceiverRow.listed_at < now() - _FORGET_RECEIVER_AFTER
    is_old = DeliveryRow.created_at < now() - _KEEP_DELIVERIES
    is_pending = DeliveryRow.state == "pending"
    orphans = update(DeliveryRow).where(
        is_pending, DeliveryRow.receiver.not_in(select(ReceiverRow.name))
    )
    with database.write() as session:
        advisory_lock(session, "webhook receivers")
        session.execute(delete(ReceiverRow).where(unlisted))
        error = "No server or worker lists this receiver any more."
        session.execute(orphans.values(state="failed", error=error))
        session.execute(delete(DeliveryRow).where(is_old, ~is_pending))


def receivers(session: Session) -> Sequence[str]:
    """Return the names of the receivers that messages are queued for."""
    return session.scalars(select(ReceiverRow.name).order_by(ReceiverRow.name)).all()


def add(
    session: Session, names: Sequence[str], kind: MessageType, data: WebhookData, subject: object
) -> list[DeliveryRow]:
    """Queue a message for these receivers in the caller's transaction, and return its deliveries.

    `subject` identifies the event. A message of this kind and subject is queued only once.
    """
    message_id = f"msg_{digest(kind, subject)[:32]}"
    if session.scalar(select(DeliveryRow.id).filter_by(message_id=message_id).limit(1)):
        return []
    message = WebhookMessage(type=kind, timestamp=now(), data=data)
    rows = [
        DeliveryRow(receiver=name, message_id=message_id, message=message, due_at=DatabaseClock())
        for name in names
    ]
    session.add_all(rows)
    return rows


def lease(database: Database, receiver: str) -> DeliveryRow | None:
    """Take a receiver's oldest due delivery, so that no other process sends it for a while."""
    due = (
        select(DeliveryRow)
        .filter_by(receiver=receiver, state="pending")
        .where(DeliveryRow.due_at <= DatabaseClock(), DeliveryRow.lease_until < DatabaseClock())
        .order_by(DeliveryRow.id)
        .limit(1)
    )
    with database.read() as session:  # an idle poll must not queue behind the writers
        if not session.scalar(due):
            return None
    with database.write() as session:
        if row := session.scalar(due.with_for_update(skip_locked=True)):
            row.attempts += 1
            row.attempted_at = now()
            row.lease_until = DatabaseClock() + _LEASE_SECONDS
        return row


def record(database: Database, leased: DeliveryRow, outcome: Outcome) -> None:
    """Store an attempt's outcome, and plan the next attempt. A later attempt's lease prevails."""
    this_attempt = select(DeliveryRow).filter_by(id=leased.id, attempts=leased.attempts)
    with database.write() as session:
        if not (row := session.scalar(this_attempt.with_for_update())):
            return
        row.status, row.error, row.lease_until = outcome.status, outcome.error, 0
        if not outcome.error:
            row.state = "delivered"
        elif outcome.is_final or row.attempts > len(RETRY_DELAYS):
            row.state = "failed"
        else:
            delay = RETRY_DELAYS[row.attempts - 1] * random.uniform(1, 1 + _JITTER)
            asked = min(outcome.retry_after, RETRY_DELAYS[-1])
            row.due_at = DatabaseClock() + max(delay, asked)
