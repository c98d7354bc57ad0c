"""What a candidate is made of, and the scores that it was chosen by."""

from quantfront.core.allocation import Sensitivity
from quantfront.core.layout import layout_of
from quantfront.core.number_formats import FormatName
from quantfront.core.recipe import Recipe, resolve
from quantfront.formats.modelopt_writer import write_recipe
from quantfront.services.errors import Conflict, NotFound
from quantfront.services.workspace import Workspace, find
from quantfront.store.models import CandidateRow, SearchRow


def get_formats(workspace: Workspace, candidate_id: int) -> dict[str, FormatName]:
    with workspace.db.read() as session:
        candidate = find(session, CandidateRow, candidate_id)
        structure = find(session, SearchRow, candidate.search_id).structure
        recipe = _recipe_of(candidate)
        assert structure
        return resolve(recipe, structure)


def get_modelopt_recipe(workspace: Workspace, candidate_id: int) -> str:
    with workspace.db.read() as session:
        candidate = find(session, CandidateRow, candidate_id)
        search, recipe = find(session, SearchRow, candidate.search_id), _recipe_of(candidate)
        if candidate.stage == "refused":
            raise Conflict(f"{candidate.name} was refused, so it has no recipe to run.")
        assert search.structure
        layout = layout_of(recipe, search.structure, search.target)
    return write_recipe(candidate.name, layout, recipe.calibration or search.target.calibration)


def get_sensitivity(workspace: Workspace, search_id: int) -> Sensitivity:
    with workspace.db.read() as session:
        if not (sensitivity := find(session, SearchRow, search_id).sensitivity):
            raise NotFound(f"Search {search_id} has not scored sensitivity.")
        return sensitivity


def _recipe_of(candidate: CandidateRow) -> Recipe:
    if not candidate.recipe:
        raise Conflict(f"{candidate.name} was made elsewhere, so its recipe is not known.")
    return candidate.recipe
