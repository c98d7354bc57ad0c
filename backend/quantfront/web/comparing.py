"""The page that compares candidates of one model, and the dialog that adds one to it."""

from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.responses import HTMLResponse

from quantfront import schemas
from quantfront.schemas import Id
from quantfront.services.candidates import queries as candidate_queries
from quantfront.services.errors import InvalidInput
from quantfront.services.searches import comparisons, page_versions
from quantfront.services.searches import queries as search_queries
from quantfront.web.candidates import anatomy_of
from quantfront.web.differences import differences
from quantfront.web.rendering import Watch, WorkspaceDep, page

router = APIRouter(prefix="/compare")

_SEARCHES_OFFERED = 12
_CANDIDATES_OFFERED = 100  # of each search


@router.get("")
def compare_page(
    request: Request, workspace: WorkspaceDep, ids: Annotated[list[Id], Query(default_factory=list)]
) -> HTMLResponse:
    """Show what differs between a few candidates, of one search or of several."""
    ids = list(dict.fromkeys(ids))
    if len(ids) < 2:
        raise InvalidInput("Tick at least two candidates in a portfolio, then choose Compare.")
    watch = Watch("/activity/pulse", page_versions.of_activity(workspace))
    found = comparisons.compare(workspace, ids)
    sections, alike = differences(found, [anatomy_of(workspace, key) for key in ids])
    return page(request, "compare", watch=watch, found=found, sections=sections, alike=alike)


@router.get("/add")
def add_part(
    request: Request, workspace: WorkspaceDep, ids: Annotated[list[Id], Query(min_length=1)]
) -> HTMLResponse:
    """Render the dialog that offers the candidates of the model's latest searches."""
    model = search_queries.get_search_of(workspace, ids[0]).model
    latest = schemas.SearchFilter(model=model, limit=_SEARCHES_OFFERED)
    started = schemas.CandidateFilter(stage="started", limit=_CANDIDATES_OFFERED)
    offered = [
        (search, candidate_queries.list_candidates(workspace, search.id, started).items)
        for search in search_queries.list_searches(workspace, latest).items
    ]
    return page(request, "candidate/compare_with", ids=ids, offered=offered)
