"""Add the dashboard to the app. Its pages only read: their buttons call the API."""

from collections.abc import Callable
from importlib.resources import files
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from quantfront.services.errors import ServiceError
from quantfront.services.workspace import Workspace
from quantfront.settings import resource_folder
from quantfront.web import (
    amending,
    candidates,
    checkpoints,
    comparing,
    jobs,
    searches,
    shipping,
    team,
)
from quantfront.web.login import login_routes
from quantfront.web.rendering import page

_router = APIRouter()


@_router.get("/static/plotly.min.js")
def plotly() -> FileResponse:
    return FileResponse(str(files("plotly") / "package_data" / "plotly.min.js"))


def add_pages(app: FastAPI, workspace: Workspace) -> None:
    modules = (searches, amending, candidates, comparing, shipping, checkpoints, jobs, team)
    routers = [each.router for each in modules]
    for router in (*routers, login_routes(workspace), _router):
        app.include_router(router, include_in_schema=False)
    app.mount("/static", StaticFiles(directory=resource_folder("frontend") / "static"))
    for kind in (ServiceError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _as_a_page(app.exception_handlers[kind]))


def _as_a_page(refuse: Callable[..., Any]) -> Callable[[Request, Exception], Response]:
    """Wrap an error handler, so that a browser gets an error page and a program still gets JSON."""

    def handle(request: Request, error: Exception) -> Response:
        refusal: Response = refuse(request, error)
        accepted = request.headers.get("accept", "")
        if "text/html" not in accepted or request.url.path.startswith("/api/"):
            return refusal
        message = str(error) if isinstance(error, ServiceError) else "There is no such page."
        return page(request, "refusal", refusal.status_code, message=message)

    return handle
