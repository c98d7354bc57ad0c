"""The page of one candidate, and its decision and fork dialogs."""

from contextlib import suppress
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request
from fastapi.responses import HTMLResponse
from pydantic import TypeAdapter, ValidationError

from quantfront import schemas
from quantfront.core.base import Name
from quantfront.core.deployment.promotion_target import TargetName
from quantfront.core.states import Action
from quantfront.schemas import Id
from quantfront.services.candidates import flips, forks, promotions, recipe_details
from quantfront.services.candidates import queries as candidate_queries
from quantfront.services.errors import Conflict, ServiceError
from quantfront.services.jobs import state as job_state
from quantfront.services.searches import page_versions
from quantfront.services.searches import queries as search_queries
from quantfront.services.workspace import Workspace
from quantfront.web.maps import block_map
from quantfront.web.rendering import Watch, WorkspaceDep, page
from quantfront.web.shipping import publications_of

router = APIRouter()

_FLIPS_A_PAGE = 8
_LOG_LINES = 40
_TARGET_NAME: TypeAdapter[str] = TypeAdapter(TargetName)


@router.get("/candidates/{candidate_id:int}")
def candidate_page(
    request: Request,
    workspace: WorkspaceDep,
    candidate_id: int,
    benchmark: Name | None = None,
    direction: Literal["lost", "gained"] = "lost",
    offset: Id = 0,
) -> HTMLResponse:
    watch = watch_of(workspace, candidate_id)
    search, by_id = _search_and_candidates(workspace, candidate_id)
    candidate, flipped, wanted = by_id[candidate_id], None, None
    name = benchmark or candidate.limiting_benchmark
    if candidate.verdict and name:
        window = {"limit": _FLIPS_A_PAGE, "offset": offset}
        wanted = schemas.FlipFilter(benchmark=name, direction=direction, **window)
        with suppress(Conflict):  # the page says that its items cannot be read
            flipped = flips.list_flips(workspace, candidate_id, wanted)
    anatomy = anatomy_of(workspace, candidate_id)
    log = job_state.read_log(workspace, candidate.job_ids[-1]) if candidate.job_ids else ""
    return page(
        request,
        "candidate",
        watch=watch,
        search=search,
        by_id=by_id,
        candidate=candidate,
        active=[j for j in search.jobs if j.candidate_id == candidate_id and not j.finished_at],
        flips=flipped,
        wanted=wanted,
        anatomy=anatomy,
        grid=block_map(anatomy.cells) if anatomy else None,
        log="\n".join(log.split("\n")[-_LOG_LINES:]),
        endpoints=list(workspace.settings.endpoints),
        published=publications_of(workspace, candidate_id),
    )


@router.get("/candidates/{candidate_id:int}/decide/{action}")
def decision_part(
    request: Request,
    workspace: WorkspaceDep,
    candidate_id: int,
    action: Action,
    seen: str = "",
    target: str = "",
) -> HTMLResponse:
    """Render the dialog that promotes, reruns or rejects a candidate.

    Its form carries the version of the evidence that it shows, so the API can refuse the decision
    if the evidence changes. `seen` is the version that the page behind the dialog showed.
    `target` is what a promotion would be for, as far as it has been typed.
    """
    search, by_id = _search_and_candidates(workspace, candidate_id)
    name, target_problem = None, ""
    try:
        name = _TARGET_NAME.validate_python(target) if target.strip() else None
    except ValidationError:
        target_problem = "A target’s name has up to 100 letters, digits and . + / : @ _ - signs."
    promotion = promotions.preview(workspace, candidate_id, name) if action == "promote" else None
    return page(
        request,
        "candidate/decide",
        search=search,
        candidate=by_id[candidate_id],
        action=action,
        is_stale=seen not in ("", by_id[candidate_id].evidence),
        promotion=promotion,
        target_problem=target_problem,
    )


@router.get("/candidates/{candidate_id:int}/fork")
def fork_part(
    request: Request,
    workspace: WorkspaceDep,
    candidate_id: int,
    edit: Annotated[schemas.RecipeChange, Query()],
) -> HTMLResponse:
    """Render the estimated cost of a candidate's recipe with one setting changed."""
    try:
        fork = forks.preview(workspace, candidate_id, edit)
    except ServiceError as error:
        return page(request, "candidate/fork_cost", problem=str(error))
    target = candidate_queries.get_target_of(workspace, candidate_id)
    return page(request, "candidate/fork_cost", problem=None, fork=fork, target=target)


def watch_of(workspace: Workspace, candidate_id: int) -> Watch:
    search_id = page_versions.search_id_of(workspace, candidate_id)
    return Watch(f"/searches/{search_id}/pulse", page_versions.of_search(workspace, search_id)[0])


def _search_and_candidates(
    workspace: Workspace, candidate_id: int
) -> tuple[schemas.Search, dict[int, schemas.Candidate]]:
    """The search that a candidate belongs to, and all of that search's candidates by id."""
    search = search_queries.get_search_of(workspace, candidate_id)
    return search, {candidate.id: candidate for candidate in search.candidates}


def anatomy_of(workspace: Workspace, candidate_id: int) -> schemas.ModuleBreakdown | None:
    with suppress(Conflict):  # a candidate that was made elsewhere has no recipe
        return recipe_details.get_anatomy(workspace, candidate_id)
    return None
