"""Routes that save a candidate's recipe, and apply it to another model."""

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse

from quantfront.api.routing import JSON_ERRORS, CurrentWorkspace
from quantfront.schemas.recipes import SavedRecipe
from quantfront.services.recipes import saving

router = APIRouter(prefix="/candidates/{candidate_id}", tags=["saved recipes"])


@router.get("/saved-recipe")
def get_saved_recipe(workspace: CurrentWorkspace, candidate_id: int) -> SavedRecipe:
    """Return the exact recipe, with its algorithm, allocation and calibration settings."""
    return saving.save(workspace, candidate_id)


@router.get("/recipe.yaml", response_class=PlainTextResponse, responses=JSON_ERRORS)
def download_saved_recipe(workspace: CurrentWorkspace, candidate_id: int) -> PlainTextResponse:
    """Download the exact recipe, as a file that a spec's `recipes` and a plan take."""
    saved = saving.save(workspace, candidate_id)
    headers = {"Content-Disposition": f'attachment; filename="{saved.file_name}"'}
    return PlainTextResponse(saved.yaml, headers=headers)
