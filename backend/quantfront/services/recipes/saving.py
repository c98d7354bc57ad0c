"""Save a candidate's recipe exactly, as a file that a spec or a plan can name."""

from sqlalchemy.orm import Session

from quantfront.core.search.recipe_spec import RecipeSpec
from quantfront.core.search.saved_recipe import saved
from quantfront.interop.spec_file import write_spec
from quantfront.schemas.recipes import SavedRecipe
from quantfront.services.candidates.recipe_details import recipe_as_built
from quantfront.services.errors import Conflict
from quantfront.services.workspace import Workspace, find
from quantfront.store.models import CandidateRow, SearchRow

_HEADING = """\
# The exact recipe of candidate {candidate} in search {search}.
# Name this file under a spec's `recipes`, or after `quantfront plan MODEL --recipe`.
"""


def save(workspace: Workspace, candidate_id: int) -> SavedRecipe:
    """Return a candidate's recipe with its algorithm, allocation and calibration settings."""
    with workspace.db.read() as session:
        candidate = find(session, CandidateRow, candidate_id)
        recipe = exact_recipe(session, candidate).model_dump(mode="json", exclude_unset=True)
    heading = _HEADING.format(candidate=candidate.id, search=candidate.search_id)
    return SavedRecipe(
        file_name=f"recipe-{candidate.id}.yaml", yaml=heading + write_spec(recipe), recipe=recipe
    )


def exact_recipe(session: Session, candidate: CandidateRow) -> RecipeSpec:
    """Return the recipe that builds a candidate again, or raise `Conflict` if there is none."""
    if candidate.selection == "baseline":
        raise Conflict(f"{candidate.name} is the model as released, so it has no recipe to save.")
    recipe, search = recipe_as_built(candidate), find(session, SearchRow, candidate.search_id)
    if candidate.stage == "refused":
        raise Conflict(f"{candidate.name} was refused, so it has no recipe to save.")
    assert search.structure and candidate.setup
    return saved(
        candidate.name,
        recipe,
        candidate.setup.calibration,
        candidate.selection,
        search.source.name,
        search.structure,
    )
