"""Page routes. Pages only read: their buttons call the API."""

from importlib.resources import files
from typing import Any

from fastapi import APIRouter, FastAPI
from fastapi.responses import FileResponse, HTMLResponse
from fastapi.staticfiles import StaticFiles
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from quantfront.core.headline import format_bytes, signed
from quantfront.services import jobs, reading, views
from quantfront.services.errors import NotFound
from quantfront.services.workspace import Workspace
from quantfront.settings import resource_folder
from quantfront.web.figure import draw, frontier_plot

_HEADERS = {
    # Plotly sets inline styles. No page has an inline script.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data: blob:; frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
}
_REGIONS = ("summary", "progress", "portfolio", "jobs")


def _duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 90 else f"{seconds / 60:.0f} min"


def _seconds(job: views.Job) -> float | None:
    if job.started_at and job.finished_at:
        return (job.finished_at - job.started_at).total_seconds()
    return None


_templates = Environment(
    loader=FileSystemLoader(resource_folder("frontend") / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {
    "bytes": format_bytes,
    "signed": signed,
    "duration": _duration,
    "seconds": _seconds,
}


def add_pages(app: FastAPI, workspace: Workspace) -> None:
    router = APIRouter(include_in_schema=False)

    @router.get("/")
    def searches() -> HTMLResponse:
        return _page("searches", searches=reading.list_searches(workspace))

    @router.get("/live")
    def live_searches() -> dict[str, Any]:
        listing = _render("regions/searches", searches=reading.list_searches(workspace))
        return {"regions": {"searches": listing}}

    @router.get("/searches/{search_id:int}")
    def search(search_id: int) -> HTMLResponse:
        try:
            return _page("search", search=reading.get_search(workspace, search_id))
        except NotFound as error:
            return _page("missing", status=404, message=str(error))

    @router.get("/searches/{search_id:int}/live")
    def live_search(search_id: int) -> dict[str, Any]:
        search = reading.get_search(workspace, search_id)
        return {
            "regions": {name: _render(f"regions/{name}", search=search) for name in _REGIONS},
            "figure": draw(frontier_plot(search)),
        }

    @router.get("/candidates/{candidate_id:int}/logs")
    def logs(candidate_id: int) -> HTMLResponse:
        try:
            candidate = reading.get_candidate(workspace, candidate_id)
        except NotFound as error:
            return _page("missing", status=404, message=str(error))
        texts = [jobs.read_log(workspace, job_id) for job_id in candidate.job_ids]
        return _page("logs", candidate=candidate, logs=texts)

    @router.get("/static/plotly.min.js")
    def plotly() -> FileResponse:
        return FileResponse(str(files("plotly") / "package_data" / "plotly.min.js"))

    app.include_router(router)
    app.mount("/static", StaticFiles(directory=resource_folder("frontend") / "static"))


def _render(template: str, **context: Any) -> str:
    return _templates.get_template(f"{template}.html").render(context)


def _page(template: str, status: int = 200, **context: Any) -> HTMLResponse:
    return HTMLResponse(_render(template, **context), status, _HEADERS)
