"""The pages of activity, accounts, webhooks and the glossary."""

from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.responses import HTMLResponse

from quantfront import schemas
from quantfront.schemas.webhooks import DeliveryFilter
from quantfront.services import events
from quantfront.services.accounts import locks, users
from quantfront.services.searches import page_versions
from quantfront.services.webhooks import deliveries
from quantfront.web.rendering import Watch, WorkspaceDep, page

router = APIRouter()


@router.get("/activity")
def activity_page(
    request: Request, workspace: WorkspaceDep, wanted: Annotated[schemas.EventFilter, Query()]
) -> HTMLResponse:
    watch = Watch("/activity/pulse", page_versions.of_activity(workspace))
    found = events.list_events(workspace, wanted, request.state.actor)
    return page(request, "activity", watch=watch, found=found, wanted=wanted)


@router.get("/activity/pulse")
def activity_pulse(workspace: WorkspaceDep) -> dict[str, str]:
    return {"version": page_versions.of_activity(workspace)}


@router.get("/account")
def account_page(request: Request, workspace: WorkspaceDep) -> HTMLResponse:
    actor = request.state.actor
    is_admin = actor.role == "admin"
    everyone = users.list_users(workspace) if is_admin else []
    return page(
        request,
        "account",
        watch=Watch("/activity/pulse", page_versions.of_activity(workspace)),
        has_accounts=users.login_is_required(workspace),
        tokens=users.list_tokens(workspace, actor.name),
        users=everyone,
        tokens_of={user.name: users.tokens_of(workspace, user.name) for user in everyone},
        locked=locks.locked_addresses(workspace) if is_admin else [],
    )


@router.get("/webhooks")
def webhooks_page(
    request: Request, workspace: WorkspaceDep, wanted: Annotated[DeliveryFilter, Query()]
) -> HTMLResponse:
    actor = request.state.actor
    return page(
        request,
        "webhooks",
        watch=Watch("/webhooks/pulse", deliveries.version(workspace)),
        receivers=deliveries.list_receivers(workspace, actor),
        found=deliveries.list_deliveries(workspace, actor, wanted),
        wanted=wanted,
    )


@router.get("/webhooks/pulse")
def webhooks_pulse(request: Request, workspace: WorkspaceDep) -> dict[str, str]:
    request.state.actor.must_be_admin("see webhooks")
    return {"version": deliveries.version(workspace)}


@router.get("/glossary")
def glossary_page(request: Request) -> HTMLResponse:
    return page(request, "glossary")
