"""Page routes. Pages only read: their buttons call the API."""

from importlib.resources import files
from typing import Annotated, Any

from fastapi import APIRouter, FastAPI, Query, Request
from fastapi.responses import FileResponse, HTMLResponse
from fastapi.staticfiles import StaticFiles

from quantfront.services import annotations, jobs, reading
from quantfront.services.errors import NotFound
from quantfront.services.paging import Window
from quantfront.services.workspace import Workspace
from quantfront.settings import resource_folder
from quantfront.web.figure import draw, frontier_plot
from quantfront.web.login import login_routes
from quantfront.web.rendering import page, render

_REGIONS = ("summary", "progress", "portfolio", "notes", "jobs", "findings")

Wanted = Annotated[reading.SearchFilter, Query()]


def add_pages(app: FastAPI, workspace: Workspace) -> None:
    router = APIRouter(include_in_schema=False)

    def listed(wanted: reading.SearchFilter) -> dict[str, Any]:
        return {"searches": reading.list_searches(workspace, wanted), "wanted": wanted}

    def shown(search_id: int) -> dict[str, Any]:
        notes = annotations.list_notes(workspace, search_id, Window())
        return {"search": reading.get_search(workspace, search_id), "notes": notes.items}

    @router.get("/")
    def searches_page(request: Request, wanted: Wanted) -> HTMLResponse:
        return page(request, "searches", **listed(wanted))

    @router.get("/live")
    def live_searches(request: Request, wanted: Wanted) -> dict[str, Any]:
        return {"regions": {"searches": render(request, "regions/searches", **listed(wanted))}}

    @router.get("/searches/{search_id:int}")
    def search_page(request: Request, search_id: int) -> HTMLResponse:
        try:
            return page(request, "search", **shown(search_id))
        except NotFound as error:
            return page(request, "missing", 404, message=str(error))

    @router.get("/searches/{search_id:int}/live")
    def live_search(request: Request, search_id: int) -> dict[str, Any]:
        context = shown(search_id)
        return {
            "regions": {name: render(request, f"regions/{name}", **context) for name in _REGIONS},
            "figure": draw(frontier_plot(context["search"])),
        }

    @router.get("/candidates/{candidate_id:int}/logs")
    def logs_page(request: Request, candidate_id: int) -> HTMLResponse:
        try:
            candidate = reading.get_candidate(workspace, candidate_id)
        except NotFound as error:
            return page(request, "missing", 404, message=str(error))
        texts = [jobs.read_log(workspace, job_id) for job_id in candidate.job_ids]
        return page(request, "logs", candidate=candidate, logs=texts)

    @router.get("/static/plotly.min.js")
    def plotly() -> FileResponse:
        return FileResponse(str(files("plotly") / "package_data" / "plotly.min.js"))

    app.include_router(router)
    app.include_router(login_routes(workspace))
    app.mount("/static", StaticFiles(directory=resource_folder("frontend") / "static"))
