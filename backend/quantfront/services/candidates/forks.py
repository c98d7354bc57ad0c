"""Fork a candidate: make a new recipe from its recipe, with one setting changed."""

from typing import Any, get_args

from sqlalchemy.orm import Session

from quantfront import schemas
from quantfront.core.planning.recipe_drafts import RecipeDraft, apply_changes, resolve_draft
from quantfront.core.planning.state import PlannerInput
from quantfront.core.quantization.naming import format_label, name_of
from quantfront.core.search.recipe_spec import Axis, CalibrationSpec, RecipeSpec
from quantfront.core.structure import FAMILY_LABELS
from quantfront.redaction import redact
from quantfront.services.actors import Actor
from quantfront.services.candidates.recipe_details import recipe_of
from quantfront.services.searches import controls
from quantfront.services.searches.planner_input import planner_input_of
from quantfront.services.validation import parse
from quantfront.services.workspace import Workspace, find
from quantfront.store.models import CandidateRow, SearchRow
from quantfront.store.portfolio import Portfolio

_AXES: dict[str, Axis] = {
    "format": "format",
    "algorithm": "algorithm",
    "group_size": "group_size",
    "symmetric": "symmetric",
    "kv_cache": "kv_cache",
    "keep_first_blocks": "modules",
    "keep_last_blocks": "modules",
    "bits": "budget",
}


def preview(workspace: Workspace, candidate_id: int, edit: schemas.RecipeChange) -> schemas.Fork:
    """Preview the name, cost and problems of a candidate's recipe with one setting changed.

    Nothing is added to the search.
    """
    with workspace.db.read() as session:
        parent = find(session, CandidateRow, candidate_id)
        draft, planner_input = _draft(session, parent, edit)
    resolved = resolve_draft(draft, planner_input)
    is_priced = not (resolved.errors or resolved.awaits_sensitivity)
    cost = resolved.resolution.cost if is_priced else None
    same = planner_input.entry(resolved.proposal.recipe) if is_priced else None
    return schemas.Fork(
        name=resolved.proposal.name,
        same_as=same.id if same else None,
        estimates=cost,
        estimate=planner_input.target.estimate(cost.figures) if cost else None,
        parent_estimate=parent.estimate,
        findings=resolved.findings,
    )


def add(
    workspace: Workspace, actor: Actor, candidate_id: int, new: schemas.NewFork
) -> schemas.Admission:
    """Add a new candidate whose recipe is an existing candidate's with one setting changed."""
    with workspace.db.read() as session:
        parent = find(session, CandidateRow, candidate_id)
        draft, _ = _draft(session, parent, new)
    reason = redact(new.reason) or f"Forked from #{parent.id} by {actor.name}."
    signed = draft.model_copy(update={"author": actor.name, "reason": reason})
    return controls.add_one(workspace, parent.search_id, signed)


def _draft(
    session: Session, parent: CandidateRow, edit: schemas.RecipeChange
) -> tuple[RecipeDraft, PlannerInput]:
    """Change one setting of a candidate's recipe. Returns the draft and the planner's input."""
    recipe, search = recipe_of(parent), find(session, SearchRow, parent.search_id)
    planner_input = planner_input_of(session, Portfolio(session, search, with_recipes=True))
    groups, calibration, selection = recipe.groups, recipe.calibration, parent.selection
    given: dict[str, Any] = {"base": "-"}
    axis: Axis
    if edit.axis in get_args(schemas.CalibrationAxis):
        asked = parse(CalibrationSpec, {edit.axis: edit.value}, "change")
        update = asked.model_dump(exclude_unset=True)
        axis = "calibration"
        calibration = (calibration or search.target.calibration).model_copy(update=update)
    elif edit.axis in FAMILY_LABELS:
        theirs = {
            module.group for module in planner_input.structure.modules if module.family == edit.axis
        }
        groups = {group: name for group, name in groups.items() if group not in theirs}
        axis, given["families"] = "modules", {edit.axis: edit.value}
    else:
        axis, given[edit.axis] = _AXES[edit.axis], edit.value
    changes = parse(RecipeSpec, given, "change")
    groups = {} if changes.bits else groups
    # In a draft's changes, `keep_*_blocks: 0` means "unchanged". So that a fork can set these to 0,
    # they are also written into the recipe that the changes apply to.
    plain = changes.model_dump(
        include={"keep_first_blocks", "keep_last_blocks"}, exclude_unset=True
    )
    start = recipe.but(groups=groups, budget=recipe.budget if groups else None, **plain)
    draft = RecipeDraft(
        start=start, changes=changes, calibration=calibration, parent=parent.id, axis=axis
    )
    if not groups:
        return draft, planner_input
    whole = apply_changes(draft, planner_input.structure)[0]
    if selection == "autoquantize" and planner_input.has_overrides(planner_input.capped(whole)):
        selection = "hybrid"
    label = f"{format_label(whole.format, planner_input.structure)} allocated as #{parent.id}"
    named = changes.model_copy(update={"name": name_of(whole, planner_input.structure, label)})
    return draft.model_copy(update={"changes": named, "selection": selection}), planner_input
