"""Assemble the FastAPI application from its routes, middleware and error handlers."""

from importlib.metadata import version

from fastapi import Depends, FastAPI
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline

from quantfront.api.access import AccessControl
from quantfront.api.errors import handle_errors
from quantfront.api.limits import BodyLimits, limit_concurrent_writes
from quantfront.api.monitoring import add_monitoring
from quantfront.api.routes import (
    accounts,
    amendments,
    candidates,
    checkpoints,
    imports,
    jobs,
    reports,
    saved_recipes,
    searches,
    server_checks,
    shipping,
    specs,
    webhooks,
)
from quantfront.api.routing import PREFIX
from quantfront.schemas import ErrorResponse
from quantfront.services.workspace import Workspace


def create_app(workspace: Workspace) -> FastAPI:
    """Return the API for a workspace, without the dashboard's pages."""
    app = FastAPIOffline(
        title="Quantfront",
        version=version("quantfront"),
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
        swagger_ui_parameters={"validatorUrl": None},
    )
    app.state.workspace = workspace
    for routes in (
        searches,
        amendments,
        candidates,
        shipping,
        saved_recipes,
        server_checks,
        imports,
        reports,
        specs,
        checkpoints,
        jobs,
        accounts,
        webhooks,
    ):
        app.include_router(
            routes.router,
            prefix=PREFIX,
            # HTTPBearer only documents the scheme. AccessControl enforces it.
            dependencies=[Depends(HTTPBearer(auto_error=False)), Depends(limit_concurrent_writes)],
            responses={
                "4XX": {
                    "model": ErrorResponse,
                    "description": "The request was refused. The body says why.",
                }
            },
        )
    app.add_middleware(GZipMiddleware, compresslevel=1)
    app.add_middleware(BodyLimits)
    app.add_middleware(AccessControl, workspace=workspace)
    add_monitoring(app, workspace)
    handle_errors(app)
    return app
