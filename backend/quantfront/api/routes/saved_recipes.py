"""Routes that save a candidate's recipe, and apply it to another model."""

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse

from quantfront.api.routing import JSON_ERRORS, PREFIX, CurrentUser, CurrentWorkspace, KeyHeader
from quantfront.schemas.recipes import NewApplication, SavedRecipe
from quantfront.schemas.searches import Search
from quantfront.services.recipes import applying, saving
from quantfront.services.searches import queries as search_queries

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


@router.post("/applications", status_code=201)
def apply_recipe(
    workspace: CurrentWorkspace,
    actor: CurrentUser,
    candidate_id: int,
    new: NewApplication,
    response: Response,
    key: KeyHeader = None,
) -> Search:
    """Start a search of another model, such as a fine-tune, that builds only this recipe at first.

    It has the same benchmarks and limits, and searches on if the recipe fails.
    """
    search_id = applying.apply(workspace, actor, candidate_id, new, key)
    response.headers["Location"] = f"{PREFIX}/searches/{search_id}"
    return search_queries.get_search(workspace, search_id)
