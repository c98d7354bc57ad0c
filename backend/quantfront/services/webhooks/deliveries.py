"""What admins see and do: list receivers and deliveries, send one again, and send a test."""

import uuid
from datetime import UTC, datetime

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from quantfront.core.base import digest
from quantfront.schemas import Page
from quantfront.schemas.webhooks import Delivery, DeliveryFilter, Receiver, WebhookData
from quantfront.services.actors import Actor
from quantfront.services.errors import Conflict, NotFound
from quantfront.services.paging import page_of
from quantfront.services.validation import printable
from quantfront.services.webhooks import outbox
from quantfront.services.workspace import Workspace, find
from quantfront.store.columns import DatabaseClock
from quantfront.store.webhooks import DeliveryRow

_ACTION = "manage webhooks"


def list_receivers(workspace: Workspace, actor: Actor) -> list[Receiver]:
    """Return each receiver with the number of its deliveries in each state."""
    actor.must_be_admin(_ACTION)
    with workspace.db.read() as session:
        return [_show_receiver(session, name) for name in outbox.receivers(session)]


def list_deliveries(workspace: Workspace, actor: Actor, wanted: DeliveryFilter) -> Page[Delivery]:
    """Return a page of deliveries, newest first."""
    actor.must_be_admin(_ACTION)
    query = select(DeliveryRow).order_by(DeliveryRow.id.desc())
    if wanted.state:
        query = query.filter_by(state=wanted.state)
    if wanted.receiver:
        query = query.filter_by(receiver=wanted.receiver.lower())
    with workspace.db.read() as session:
        rows, total = page_of(session, query, wanted)
        return Page(items=[_show(row) for row in rows], total=total)


def retry(workspace: Workspace, actor: Actor, delivery_id: int) -> None:
    """Make a pending or failed delivery due now."""
    actor.must_be_admin(_ACTION)
    with workspace.db.write() as session:
        row = find(session, DeliveryRow, delivery_id, lock=True)
        if row.state == "delivered":
            raise Conflict(f"The receiver has already accepted delivery {delivery_id}.")
        clock = session.scalars(select(DatabaseClock())).one()
        if row.lease_until > clock:
            raise Conflict(f"Delivery {delivery_id} is being sent right now.")
        _must_be_listed(session, row.receiver)
        row.state, row.due_at = "pending", clock


def send_test(workspace: Workspace, actor: Actor, receiver: str) -> Delivery:
    """Queue a `webhook.test` message for one receiver."""
    actor.must_be_admin(_ACTION)
    data = WebhookData(message=f"{actor.name} sent this test.", url="/")
    with workspace.db.write() as session:
        _must_be_listed(session, receiver.lower())
        (row,) = outbox.add(session, [receiver.lower()], "webhook.test", data, uuid.uuid4())
        session.flush()
        return _show(row)


def version(workspace: Workspace) -> str:
    """Return a value that changes whenever the list of deliveries does, for a live page."""
    totals = (func.count(), func.sum(DeliveryRow.attempts), func.max(DeliveryRow.due_at))
    query = select(DeliveryRow.state, *totals, func.max(DeliveryRow.lease_until))
    with workspace.db.read() as session:
        rows = session.execute(query.group_by(DeliveryRow.state).order_by(DeliveryRow.state))
        return digest([tuple(row) for row in rows])


def _must_be_listed(session: Session, receiver: str) -> None:
    if receiver not in outbox.receivers(session):
        raise NotFound(
            f"There is no receiver {printable(receiver)}. The operator lists receivers in "
            "QUANTFRONT_WEBHOOKS."
        )


def _show_receiver(session: Session, name: str) -> Receiver:
    theirs = DeliveryRow.receiver == name
    by_state = select(DeliveryRow.state, func.count()).where(theirs).group_by(DeliveryRow.state)
    counts = dict(session.execute(by_state).all())
    errors = select(DeliveryRow.error).where(theirs, DeliveryRow.attempted_at.is_not(None))
    return Receiver(
        name=name,
        pending=counts.get("pending", 0),
        delivered=counts.get("delivered", 0),
        failed=counts.get("failed", 0),
        last_error=session.scalar(errors.order_by(DeliveryRow.attempted_at.desc()).limit(1)),
    )


def _show(row: DeliveryRow) -> Delivery:
    due = datetime.fromtimestamp(row.due_at, UTC) if row.state == "pending" else None
    stored = {key: getattr(row, key) for key in Delivery.model_fields.keys() - {"next_attempt_at"}}
    return Delivery(**stored, next_attempt_at=due)
