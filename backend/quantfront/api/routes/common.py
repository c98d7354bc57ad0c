"""What routes depend on."""

from typing import Annotated, Any

from fastapi import Depends, Header, Request

from quantfront.services.actors import Actor
from quantfront.services.workspace import Workspace

PREFIX = "/api/v1"
# For routes that answer in another media type, which FastAPI would claim for their errors too.
JSON_REFUSALS: dict[int | str, dict[str, Any]] = {
    "4XX": {
        "description": "Refused, with the reasons.",
        "content": {"application/json": {"schema": {"$ref": "#/components/schemas/ErrorResponse"}}},
    }
}


async def _workspace(request: Request) -> Workspace:
    workspace: Workspace = request.app.state.workspace
    return workspace


async def _actor(request: Request) -> Actor:
    actor: Actor = request.state.actor
    return actor


Work = Annotated[Workspace, Depends(_workspace)]
Caller = Annotated[Actor, Depends(_actor)]
Key = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        min_length=1,
        max_length=200,
        description="Repeating the request with the same key creates nothing new.",
    ),
]
