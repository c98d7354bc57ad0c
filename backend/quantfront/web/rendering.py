"""Templates, and the headers that every page is sent with."""

from typing import Any

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from quantfront.core.metrics import UNIT_SIGNS
from quantfront.core.number_formats import ALGORITHMS
from quantfront.core.objective import COST_TITLES
from quantfront.core.units import format_bytes, signed
from quantfront.services import views
from quantfront.settings import resource_folder

_HEADERS = {
    # Plotly sets inline styles. No page has an inline script.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data: blob:; frame-ancestors 'none'; base-uri 'none'",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}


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
_templates.globals |= {
    "ALGORITHMS": ALGORITHMS,
    "COST_TITLES": COST_TITLES,
    "UNIT_SIGNS": UNIT_SIGNS,
}
_templates.filters |= {
    "bytes": format_bytes,
    "signed": signed,
    "duration": _duration,
    "seconds": _seconds,
}


def render(request: Request, template: str, **context: Any) -> str:
    actor = request.state.actor
    csrf_token = getattr(request.state, "csrf_token", None)  # only for a browser that logged in
    return _templates.get_template(f"{template}.html").render(
        context, actor=actor, csrf_token=csrf_token, can_write=actor and actor.role != "viewer"
    )


def page(request: Request, template: str, status: int = 200, **context: Any) -> HTMLResponse:
    return HTMLResponse(render(request, template, **context), status, _HEADERS)
