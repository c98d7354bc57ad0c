from typing import Annotated

from fastapi import APIRouter, Query

from quantfront.api.routes.common import Caller, Key, Work
from quantfront.core.number_formats import FormatName
from quantfront.core.spec import Name
from quantfront.services import decisions, pruning, reading, views

router = APIRouter(tags=["candidates"])


@router.get("/candidates/{candidate_id}")
def get_candidate(workspace: Work, candidate_id: int) -> views.Candidate:
    return reading.get_candidate(workspace, candidate_id)


@router.get("/candidates/{candidate_id}/formats")
def get_formats(workspace: Work, candidate_id: int) -> dict[str, FormatName]:
    """The resolved recipe: the format of every quantizable module."""
    return reading.get_formats(workspace, candidate_id)


@router.post("/candidates/{candidate_id}/decisions", status_code=201)
def decide(
    workspace: Work, actor: Caller, candidate_id: int, decision: views.NewDecision, key: Key = None
) -> views.Candidate:
    """Promote, rerun or reject. Answers 409 if that is not allowed, or the evidence changed."""
    decisions.decide(workspace, actor, candidate_id, decision, key)
    return reading.get_candidate(workspace, candidate_id)


@router.post("/candidates/{candidate_id}/rebuild", status_code=202)
def rebuild(workspace: Work, candidate_id: int) -> views.Candidate:
    """Build pruned or damaged weights again. If they come out different, they are scored anew."""
    pruning.rebuild(workspace, candidate_id)
    return reading.get_candidate(workspace, candidate_id)


@router.get("/promoted")
def get_promoted(workspace: Work, model: Annotated[Name, Query()]) -> views.Promotion:
    """The checkpoint last promoted for a model, over all of its searches."""
    return reading.get_promotion(workspace, model)
