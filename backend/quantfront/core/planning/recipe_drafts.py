"""Complete a user's recipe, once the model's structure and any sensitivity scores exist."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from quantfront.core.base import Finding, Frozen, digest, errors_in
from quantfront.core.deployment.modelopt_rules import ModelOptRecipe, to_recipe
from quantfront.core.jobs.messages import ExternalSource
from quantfront.core.planning.allocation import MixedPrecisionAllocator, usable_formats
from quantfront.core.planning.state import PlannerInput, Proposal
from quantfront.core.quantization.calibration import Calibration
from quantfront.core.quantization.naming import name_of, name_with_protected_groups
from quantfront.core.quantization.recipe import Recipe
from quantfront.core.search.recipe_spec import Axis, RecipeSpec
from quantfront.core.search.resolution import CostedRecipe
from quantfront.core.search.saved_recipe import OTHER_STRUCTURE, check_structure, on_searchs_text
from quantfront.core.states import Selection
from quantfront.core.structure import Structure

_PLAIN_CHANGES = {"format", "algorithm", "group_size", "kv_cache"}
_BLOCKS = {"keep_first_blocks", "keep_last_blocks"}


class RecipeDraft(Frozen):
    """A recipe as a user gave it: a starting recipe, and the changes to make to it."""

    start: Recipe | ModelOptRecipe
    changes: RecipeSpec
    calibration: Calibration | None = None
    author: str = ""
    reason: str = ""
    exempt: bool = True  # built even if it costs more than the cheapest passing recipe
    # For a variant of another candidate: that parent's id, the setting that was changed, and how
    # the parent's formats were chosen.
    parent: int | None = None
    axis: Axis | None = None
    selection: Selection = "manual"
    origin: ExternalSource | None = None  # set for a checkpoint that was made elsewhere

    @property
    def needs_sensitivity(self) -> bool:
        return self.changes.bits is not None or self.changes.protect is not None

    def refused_identity(self, findings: tuple[Finding, ...]) -> str:
        """The digest to store a refused recipe under. No recipe that can be built shares it."""
        return digest(self, [finding.code for finding in findings])


@dataclass(frozen=True)
class ResolvedDraft:
    """A user's recipe, ready to store: with its cost, identifying digest, warnings and errors."""

    draft: RecipeDraft
    proposal: Proposal
    resolution: CostedRecipe
    findings: tuple[Finding, ...]
    identity: str
    awaits_sensitivity: bool  # if so, the recipe's mixed-precision formats are not chosen yet

    @property
    def errors(self) -> tuple[Finding, ...]:
        return errors_in(self.findings)


# Cached, since every point of a sweep converts the same ModelOpt recipe.
_to_recipe = lru_cache(maxsize=4)(to_recipe)


def resolve_draft(draft: RecipeDraft, search: PlannerInput) -> ResolvedDraft:
    """Complete a user's recipe, estimate its cost, and check it against the model and runtime.

    For a checkpoint that was made elsewhere, the recipe that it most likely came from is used.
    """
    proposal, findings = _complete(draft, search)
    recipe = (draft.origin and draft.origin.likeness) or proposal.recipe
    resolution = search.resolve(recipe)
    if not (errors_in(findings) or draft.origin):
        findings += resolution.findings
    is_refused = bool(errors_in(findings))
    return ResolvedDraft(
        draft=draft,
        proposal=proposal,
        resolution=resolution,
        findings=findings,
        identity=draft.refused_identity(findings) if is_refused else resolution.identity,
        awaits_sensitivity=draft.needs_sensitivity and not (search.sensitivity or is_refused),
    )


def apply_changes(draft: RecipeDraft, structure: Structure) -> tuple[Recipe, tuple[Finding, ...]]:
    """Apply a user's changes to their starting recipe. Returns the recipe and any findings.

    The mixed-precision settings `bits` and `protect` are left out, as they need sensitivity scores.
    """
    start, changes = draft.start, draft.changes
    recipe, findings = (start, ()) if isinstance(start, Recipe) else _to_recipe(start, structure)
    findings += check_structure(changes, structure)
    given = {key: value for key in _PLAIN_CHANGES | _BLOCKS if (value := getattr(changes, key))}
    if changes.symmetric is not None:
        given["symmetric"] = changes.symmetric
    set_by_family = {m.name for m in structure.all_modules if m.family in changes.families}
    inherited = {
        module: changes.format if changes.format and name == recipe.format else name
        for module, name in recipe.modules.items()
        if module not in set_by_family and module not in changes.modules
    }
    return recipe.but(
        **given,
        families=recipe.families | changes.families,
        groups={} if draft.needs_sensitivity else recipe.groups | changes.groups,
        modules=inherited | changes.modules,
        calibration=draft.calibration,
    ), findings


def refusal_of_model(search: PlannerInput, drafts: Sequence[RecipeDraft]) -> Finding | None:
    """The error for a search that exists to build recipes, all saved for another structure."""
    budget = search.target.budget
    if not drafts or (budget.candidates and not budget.recipes_first):
        return None
    for draft in drafts:
        findings = check_structure(draft.changes, search.structure)
        if not (findings and findings[0].code == OTHER_STRUCTURE):
            return None
    return findings[0]


def _complete(draft: RecipeDraft, search: PlannerInput) -> tuple[Proposal, tuple[Finding, ...]]:
    """Turn a user's recipe into a full one, choosing mixed-precision formats if it asks for them.

    It asks by setting `bits` or `protect`. Until the search has sensitivity scores, the formats are
    not chosen, but a main format that will get no scores is already reported as an error.
    """
    structure, changes = search.structure, draft.changes
    recipe, findings = apply_changes(draft, structure)
    selection = draft.selection
    if changes.saved_from and recipe.groups:
        selection = changes.saved_from.selection
    if recipe.calibration and (changes.saved_from or recipe.calibration.asked_weights):
        calibration, warnings = on_searchs_text(recipe.calibration, search.target.calibration)
        recipe, findings = recipe.but(calibration=calibration), findings + warnings
    name = name_of(recipe, structure)
    formats = usable_formats(search.target, structure) if draft.needs_sensitivity else ()
    if draft.needs_sensitivity and recipe.format not in formats:
        findings += (
            Finding(
                code="allocation",
                message=f"This search scores no sensitivity for {recipe.format}.",
                fix=f"With `bits` or `protect`, use one of: {', '.join(formats)}.",
            ),
        )
    elif draft.needs_sensitivity and search.sensitivity and not errors_in(findings):
        allocator = MixedPrecisionAllocator(
            recipe, search.target, structure, search.sensitivity, in_bits=True
        )
        if changes.protect is not None:
            selection, recipe = "sensitivity", allocator.protect(changes.protect)
            name = name_with_protected_groups(recipe, structure)
        elif allocated := allocator.allocate(changes.bits or 0):
            selection = "hybrid" if search.has_overrides(search.capped(recipe)) else "autoquantize"
            recipe = (
                allocated if search.target.objective == "memory" else allocated.but(budget=None)
            )
            name = name_of(recipe, structure, f"AutoQuantize {changes.bits:g} bits")
        else:
            findings += (
                Finding(
                    code="allocation",
                    message=f"No allocation fits in {changes.bits:g} bits and the cap on resident "
                    f"bytes, if any. With its overrides, the recipe needs at least "
                    f"{allocator.floor:.2f} bits.",
                    fix="Raise `bits`.",
                ),
            )
    name = changes.name or name
    return Proposal(name, selection, recipe, draft.reason, draft.parent, draft.axis), findings
