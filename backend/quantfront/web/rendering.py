"""Render templates, with the globals, filters and security headers that all pages share."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, get_args
from urllib.parse import urlencode

from fastapi import Depends, Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from quantfront import schemas
from quantfront.core import units
from quantfront.core.checkpoints.report import LEVELS
from quantfront.core.deployment.hardware import GPUS
from quantfront.core.deployment.objective import COST_TITLES
from quantfront.core.deployment.runtimes import RUNTIMES
from quantfront.core.evaluation.comparison import describe_drop
from quantfront.core.evaluation.harness import TOOLS
from quantfront.core.evaluation.metrics import UNIT_SIGNS
from quantfront.core.quantization.algorithms import ALGORITHMS
from quantfront.core.quantization.formats import FORMATS, GROUP_SIZES
from quantfront.core.search.families import FormatFamilyName
from quantfront.core.states import JobState, Role, SearchState
from quantfront.core.structure import DECODER, FAMILY_LABELS
from quantfront.services.reports import wording
from quantfront.services.workspace import Workspace
from quantfront.settings import resource_folder

_HEADERS = {
    # Plotly sets inline styles. No page has an inline script.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data: blob:; frame-ancestors 'none'; base-uri 'none'; form-action 'self'",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}


async def _workspace(request: Request) -> Workspace:
    workspace: Workspace = request.app.state.workspace
    return workspace


WorkspaceDep = Annotated[Workspace, Depends(_workspace)]


@dataclass(frozen=True)
class Watch:
    """A URL that a live page polls, and the version of the data that the page shows.

    The page reloads its content once the URL returns another version. Read the version before the
    page's content, so that a change between the two is not missed.
    """

    address: str
    version: str


def _seconds(job: schemas.Job) -> float | None:
    if job.started_at and job.finished_at:
        return (job.finished_at - job.started_at).total_seconds()
    return None


def _link(request: Request, **changes: object) -> str:
    """A link to the current page with changed query parameters. None removes a parameter."""
    query = {**request.query_params, **changes}
    return f"?{urlencode({key: value for key, value in query.items() if value is not None})}"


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
    "DECODER": DECODER,
    "FAMILIES": get_args(FormatFamilyName),
    "FAMILY_LABELS": FAMILY_LABELS,
    "FORMATS": FORMATS,
    "GPUS": {name: name for name in GPUS},
    "GROUP_SIZES": GROUP_SIZES,
    "HARNESSES": TOOLS,
    "JOB_STATES": get_args(JobState),
    "LEVELS": LEVELS,
    "ROLES": get_args(Role),
    "RUNTIMES": {name: runtime.label for name, runtime in RUNTIMES.items()},
    "SEARCH_STATES": get_args(SearchState),
    "UNIT_SIGNS": UNIT_SIGNS,
    "wording": wording,
}
_templates.filters |= {
    "bytes": units.format_bytes,
    "change": units.change,
    "counted": units.counted,
    "drop": describe_drop,
    "duration": units.duration,
    "moment": units.moment,
    "number": "{:,}".format,
    "percent": "{:.0%}".format,
    "roughly": units.format_count,
    "seconds": _seconds,
    "signed": units.signed,
}


def render(request: Request, template: str, **context: Any) -> str:
    """Render a template to text, with the logged-in user and the theme in its context."""
    actor, theme = getattr(request.state, "actor", None), request.cookies.get("quantfront_theme")
    return _templates.get_template(f"{template}.html").render(
        context,
        actor=actor,
        can_write=bool(actor and actor.role != "viewer"),
        csrf_token=getattr(request.state, "csrf_token", None),  # only for a browser that logged in
        link=partial(_link, request),
        theme=theme if theme in ("light", "dark") else None,
    )


def page(request: Request, template: str, status: int = 200, **context: Any) -> HTMLResponse:
    """Render a template as a response, with the security headers."""
    return HTMLResponse(render(request, template, **context), status, _HEADERS)
