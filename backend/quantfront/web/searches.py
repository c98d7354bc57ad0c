"""The pages that list, create, show and import into searches."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, Query, Request
from fastapi.responses import HTMLResponse

from quantfront import schemas
from quantfront.schemas import PageParams
from quantfront.services.candidates import pruning
from quantfront.services.errors import InvalidInput
from quantfront.services.reports.frontier_plot import KL_TITLES, cost_axes, frontier_plot, kl_plot
from quantfront.services.reports.selection_methods import methods_of, winner
from quantfront.services.searches import notes as search_notes
from quantfront.services.searches import page_versions
from quantfront.services.searches import queries as search_queries
from quantfront.services.specs import previews
from quantfront.services.validation import parse_spec
from quantfront.web.figure import draw
from quantfront.web.rendering import Watch, WorkspaceDep, page, render

router = APIRouter()


@router.get("/")
def searches_page(
    request: Request,
    workspace: WorkspaceDep,
    wanted: Annotated[schemas.SearchFilter, Query()],
) -> HTMLResponse:
    watch = Watch("/searches/pulse", search_queries.list_pulse(workspace))
    found = search_queries.list_searches(workspace, wanted)
    return page(request, "searches", watch=watch, found=found, wanted=wanted)


@router.get("/searches/pulse")
def searches_pulse(workspace: WorkspaceDep) -> dict[str, str]:
    return {"version": search_queries.list_pulse(workspace)}


@router.get("/new")
def new_search_page(request: Request, workspace: WorkspaceDep) -> HTMLResponse:
    endpoints = list(workspace.settings.endpoints)
    return page(request, "new", suffixes=previews.UPLOAD_SUFFIXES, endpoints=endpoints)


@router.post("/new/preview")
def preview_part(
    request: Request, workspace: WorkspaceDep, spec: Annotated[dict[str, Any], Body()]
) -> dict[str, object]:
    """Preview the spec in the new-search form. An invalid spec gives its errors with status 200."""
    try:
        found = previews.preview(workspace, parse_spec(spec))
    except InvalidInput as error:
        return {"problems": error.problems or [schemas.Problem(message=str(error))]}
    job = found if isinstance(found, schemas.Job) else None
    html = render(request, "new/preview", preview=found, job=job)
    return {"html": html, "pending": bool(job)}


@router.get("/searches/{search_id:int}")
def search_page(
    request: Request,
    workspace: WorkspaceDep,
    search_id: int,
    axis: str = "",
    benchmark: str = "",
    damage: str = "",
) -> HTMLResponse:
    version, active = page_versions.of_search(workspace, search_id)
    search = search_queries.get_search(workspace, search_id)
    methods = methods_of(search)
    kl_axes = {
        field: title
        for field, title in KL_TITLES.items()
        if any(getattr(candidate, field) is not None for candidate in search.candidates)
    }
    is_kl = damage in kl_axes
    plot = kl_plot(search, axis, damage) if is_kl else frontier_plot(search, axis, benchmark)
    return page(
        request,
        "search",
        search=search,
        by_id={candidate.id: candidate for candidate in search.candidates},
        watch=Watch(f"/searches/{search_id}/pulse", version),
        active=active,
        time_left=search.time_left,
        notes=search_notes.list_notes(workspace, search_id, PageParams()).items,
        figure=draw(plot),
        kl_axes=kl_axes,
        damage=damage if is_kl else "",
        axes=cost_axes(search),
        axis=axis,
        benchmark=benchmark,
        methods=methods,
        winner=winner(methods),
    )


@router.get("/searches/{search_id:int}/pulse")
def search_pulse(request: Request, workspace: WorkspaceDep, search_id: int) -> dict[str, str]:
    """Return a token that changes whenever the search does, and its jobs' progress as HTML.

    The search's page polls this to know when to reload.
    """
    version, active = page_versions.of_search(workspace, search_id)
    time_left = search_queries.get_time_left(workspace, search_id) if active else None
    progress = render(request, "jobs/progress", active=active, time_left=time_left)
    return {"version": version, "progress": progress}


@router.get("/searches/{search_id:int}/prune")
def prune_part(request: Request, workspace: WorkspaceDep, search_id: int) -> HTMLResponse:
    """Render the dialog that lists which weights pruning would remove and keep."""
    found = pruning.preview(workspace, search_id)
    return page(request, "search/prune", search_id=search_id, pruning=found)


@router.get("/searches/{search_id:int}/cancel")
def cancel_part(request: Request, workspace: WorkspaceDep, search_id: int) -> HTMLResponse:
    """Render the dialog that lists the jobs which cancelling the search would stop."""
    _, active = page_versions.of_search(workspace, search_id)
    return page(request, "search/cancel", search_id=search_id, active=active)


@router.get("/import")
def import_page(
    request: Request,
    workspace: WorkspaceDep,
    search: int | None = None,
    candidate: int | None = None,
) -> HTMLResponse:
    found = search_queries.list_searches(workspace, schemas.SearchFilter(limit=1000))
    searches = found.items
    # The chosen search may be archived, or not among the latest 1,000.
    if search and all(each.id != search for each in searches):
        searches = [search_queries.get_search(workspace, search), *searches]
    return page(request, "import", searches=searches, chosen=search, candidate=candidate)
