"""Routes for webhook receivers and deliveries."""

from typing import Annotated

from fastapi import APIRouter, Query

from quantfront.api.routing import CurrentUser, CurrentWorkspace
from quantfront.schemas import Page
from quantfront.schemas.webhooks import Delivery, DeliveryFilter, Receiver
from quantfront.services.webhooks import deliveries

router = APIRouter(tags=["webhooks"])


@router.get("/webhooks")
def list_webhook_receivers(workspace: CurrentWorkspace, actor: CurrentUser) -> Page[Receiver]:
    """List the receivers that the operator has set, without their URLs. Only an admin may."""
    receivers = deliveries.list_receivers(workspace, actor)
    return Page(items=receivers, total=len(receivers))


@router.get("/webhooks/deliveries")
def list_webhook_deliveries(
    workspace: CurrentWorkspace, actor: CurrentUser, wanted: Annotated[DeliveryFilter, Query()]
) -> Page[Delivery]:
    """List the last 30 days' deliveries, newest first. Only an admin may."""
    return deliveries.list_deliveries(workspace, actor, wanted)


@router.post("/webhooks/deliveries/{delivery_id}/retry", status_code=204)
def retry_webhook_delivery(
    workspace: CurrentWorkspace, actor: CurrentUser, delivery_id: int
) -> None:
    """Try a pending or failed delivery again now. Only an admin may."""
    deliveries.retry(workspace, actor, delivery_id)


@router.post("/webhooks/{name}/test", status_code=202)
def send_test_webhook(workspace: CurrentWorkspace, actor: CurrentUser, name: str) -> Delivery:
    """Queue a `webhook.test` message for a receiver. Only an admin may."""
    return deliveries.send_test(workspace, actor, name)
