"""Routes for one candidate, and decisions on it."""

from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import PlainTextResponse

from quantfront import schemas
from quantfront.api.routing import JSON_ERRORS, CurrentUser, CurrentWorkspace, KeyHeader
from quantfront.core.quantization.formats import FormatName
from quantfront.core.states import Stage
from quantfront.services.candidates import (
    decisions,
    flips,
    forks,
    pruning,
    recipe_details,
)
from quantfront.services.candidates import queries as candidate_queries
from quantfront.services.searches import controls

router = APIRouter(tags=["candidates"])

_SeenStage = Annotated[
    Stage | None, Query(description="Answer 409 unless the candidate is still at this stage.")
]


@router.get("/candidates/{candidate_id}")
def get_candidate(workspace: CurrentWorkspace, candidate_id: int) -> schemas.Candidate:
    """Return a candidate with its cost, scores, verdict and decisions."""
    return candidate_queries.get_candidate(workspace, candidate_id)


@router.get("/candidates/{candidate_id}/formats")
def get_formats(workspace: CurrentWorkspace, candidate_id: int) -> dict[str, FormatName]:
    """Return the format of each decoder linear layer, and of every other quantized module."""
    return recipe_details.get_formats(workspace, candidate_id)


@router.get(
    "/candidates/{candidate_id}/modelopt-recipe",
    response_class=PlainTextResponse,
    responses=JSON_ERRORS,
)
def get_modelopt_recipe(workspace: CurrentWorkspace, candidate_id: int) -> str:
    """Return the recipe as YAML for upstream ModelOpt. A comment says what the YAML leaves out."""
    return recipe_details.get_modelopt_recipe(workspace, candidate_id)


@router.get("/candidates/{candidate_id}/anatomy")
def get_anatomy(workspace: CurrentWorkspace, candidate_id: int) -> schemas.ModuleBreakdown:
    """Return each fused group's format and sensitivity, and each module family's size."""
    return recipe_details.get_anatomy(workspace, candidate_id)


@router.get("/candidates/{candidate_id}/flips")
def list_flips(
    workspace: CurrentWorkspace, candidate_id: int, filters: Annotated[schemas.FlipFilter, Query()]
) -> schemas.Page[schemas.Flip]:
    """List the items of one benchmark on which the candidate and the baseline score differently."""
    return flips.list_flips(workspace, candidate_id, filters)


@router.get("/candidates/{candidate_id}/fork")
def preview_fork(
    workspace: CurrentWorkspace, candidate_id: int, edit: Annotated[schemas.RecipeChange, Query()]
) -> schemas.Fork:
    """Estimate what the candidate's recipe would cost with one setting changed."""
    return forks.preview(workspace, candidate_id, edit)


@router.post("/candidates/{candidate_id}/fork", status_code=202)
def fork(
    workspace: CurrentWorkspace, actor: CurrentUser, candidate_id: int, new: schemas.NewFork
) -> schemas.Admission:
    """Build and score the candidate's recipe with one setting changed, as a new candidate."""
    return forks.add(workspace, actor, candidate_id, new)


@router.post("/candidates/{candidate_id}/approve")
def approve(
    workspace: CurrentWorkspace, actor: CurrentUser, candidate_id: int, seen: _SeenStage = None
) -> schemas.Candidate:
    """Build a candidate that was proposed, skipped or dismissed."""
    controls.approve(workspace, actor, candidate_id, seen)
    return candidate_queries.get_candidate(workspace, candidate_id)


@router.post("/candidates/{candidate_id}/dismiss")
def dismiss(
    workspace: CurrentWorkspace, actor: CurrentUser, candidate_id: int, seen: _SeenStage = None
) -> schemas.Candidate:
    """Decline to build a proposed candidate. The search goes on to propose its next recipe."""
    controls.dismiss(workspace, actor, candidate_id, seen)
    return candidate_queries.get_candidate(workspace, candidate_id)


@router.put("/candidates/{candidate_id}/figures")
def report_figures(
    workspace: CurrentWorkspace,
    actor: CurrentUser,
    candidate_id: int,
    body: schemas.ReportedFigures,
) -> schemas.Candidate:
    """Replace the candidate's cost figures that you measured yourself, such as a latency.

    A figure counts towards the candidate's cost if the spec lists it under `cost.reported`.
    """
    controls.report_figures(workspace, actor, candidate_id, body.figures)
    return candidate_queries.get_candidate(workspace, candidate_id)


@router.patch("/candidates/{candidate_id}/figures")
def change_figures(
    workspace: CurrentWorkspace, actor: CurrentUser, candidate_id: int, body: schemas.FigureChanges
) -> schemas.Candidate:
    """Set or remove some of the candidate's reported cost figures, and keep the others."""
    controls.report_figures(workspace, actor, candidate_id, body.figures, merge=True)
    return candidate_queries.get_candidate(workspace, candidate_id)


@router.post("/candidates/{candidate_id}/decisions", status_code=201)
def decide(
    workspace: CurrentWorkspace,
    actor: CurrentUser,
    candidate_id: int,
    decision: schemas.NewDecision,
    key: KeyHeader = None,
) -> schemas.Candidate:
    """Promote, rerun or reject a candidate.

    Answers 409 if the action is not allowed, or if the scores have changed since you read them.
    """
    decisions.decide(workspace, actor, candidate_id, decision, key)
    return candidate_queries.get_candidate(workspace, candidate_id)


@router.post("/candidates/{candidate_id}/rebuild", status_code=202)
def rebuild(workspace: CurrentWorkspace, candidate_id: int) -> schemas.Candidate:
    """Quantize a candidate again, after its weights were deleted to free space or were damaged.

    If the new weights differ from the old ones, they are scored again.
    """
    pruning.rebuild(workspace, candidate_id)
    return candidate_queries.get_candidate(workspace, candidate_id)
