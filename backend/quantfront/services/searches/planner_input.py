"""Turn a search's rows into the planner's input."""

from sqlalchemy.orm import Session

from quantfront.core.deployment.resolved_recipe import identity, resolve_recipe
from quantfront.core.planning.state import CandidateState, PlannerInput, RecipeCandidate
from quantfront.core.quantization.recipe import Recipe
from quantfront.services.candidates.recipe_details import recipe_as_built
from quantfront.services.jobs import slots
from quantfront.services.searches.candidate_states import state_fields
from quantfront.store.models import CandidateRow
from quantfront.store.portfolio import Portfolio


def planner_input_of(session: Session, portfolio: Portfolio) -> PlannerInput:
    """Return what the planner needs to know about a search whose model's layers were read."""
    search, structure = portfolio.search, portfolio.search.structure
    assert structure

    def identity_of(row: CandidateRow, recipe: Recipe) -> str:
        if row.kind == "recipe":
            return row.identity
        # An external checkpoint counts as the recipe that was inferred from its files.
        return identity(resolve_recipe(recipe, structure, search.target), search.target.calibration)

    def recipe_of(row: CandidateRow) -> Recipe | None:
        if row.origin:  # if an external checkpoint cannot be scored, its recipe is still built
            return None if row.gate_errors or portfolio.is_halted(row.id) else row.origin.likeness
        return recipe_as_built(row) if row.recipe else None

    rows = portfolio.candidates.values()
    entries = [
        RecipeCandidate(
            identity=identity_of(row, recipe), recipe=recipe, **state_fields(portfolio, row)
        )
        for row in rows
        if (recipe := recipe_of(row))
    ]
    return PlannerInput(
        search.target,
        structure,
        entries,
        search.sensitivity,
        search.shipped,
        sensitivity_halted=portfolio.is_halted(None),
        drafts_wait=bool(search.drafts),
        worker_seconds=portfolio.worker_seconds,
        slots=slots.most_running(session) or 1,
        foreign=[
            CandidateState(**state_fields(portfolio, row))
            for row in rows
            if row.kind == "external" and not recipe_of(row)
        ],
    )
