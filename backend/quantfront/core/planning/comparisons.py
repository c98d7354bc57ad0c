"""The two candidates that every search builds for comparison: AutoQuantize's, and a manual one.

They are proposed here only if no such candidate was tried for its saving.
"""

from quantfront.core.planning.allocation import MixedPrecisionAllocator
from quantfront.core.planning.budget_search import budget_label, budgets_between
from quantfront.core.planning.proposals import higher_precision_families
from quantfront.core.planning.release_cap import check_family_saves
from quantfront.core.planning.state import PlannerInput, Proposal
from quantfront.core.quantization.naming import name_of

_BUDGETS_TRIED = 8  # how many budgets are solved in search of a recipe that is new


def can_compare(search: PlannerInput) -> bool:
    """True if the family's preset can be built, saves something and was not dismissed."""
    if (entry := search.entry(search.preset)) and entry.stage == "dismissed":
        return False
    no_saving = check_family_saves(search.target.preset, search.structure, search.target)
    return not (no_saving or search.errors(search.preset))


def autoquantize_comparison(search: PlannerInput) -> Proposal | None:
    """AutoQuantize on the family's preset, at the budget nearest to the cheapest pass's cost."""
    # Where the preset saves nothing by the objective, a budget of cost would quantize nothing.
    saves = search.estimate(search.preset) < search.entries[0].estimate
    return (saves and _autoquantize(search, in_bits=False)) or _autoquantize(search, in_bits=True)


def _autoquantize(search: PlannerInput, *, in_bits: bool) -> Proposal | None:
    assert search.sensitivity
    preset, structure = search.preset, search.structure
    if preset.format not in search.sensitivity.formats:
        return None
    allocator = MixedPrecisionAllocator(
        preset, search.target, structure, search.sensitivity, in_bits=in_bits
    )
    low, high = allocator.floor, allocator.ceiling
    aim = low if in_bits else min(allocator.budget_for(search.rival.estimate), high)
    budgets = sorted(budgets_between(allocator, low, high), key=lambda each: abs(each - aim))
    for budget in budgets[:_BUDGETS_TRIED] or [(low + high) / 2]:
        recipe = allocator.allocate(budget)
        if recipe and recipe.groups and not (search.entry(recipe) or search.errors(recipe)):
            label = f"{budget:g} bits" if in_bits else budget_label(search, allocator, budget)
            name = name_of(recipe, structure, f"AutoQuantize {label}")
            reason = f"For comparison, AutoQuantize is given the preset and a budget of {label}."
            parent = _preset_id(search)
            return Proposal(name, "autoquantize", recipe, reason, parent, "budget", exempt=True)
    return None


def manual_comparison(search: PlannerInput) -> Proposal | None:
    """The preset with one module family at higher precision, nearest to AutoQuantize's cost."""
    preset, parent = search.preset, _preset_id(search)
    rival = next((each for each in search.candidates if each.recipe.budget is not None), None)
    aim = rival.estimate if rival else search.estimate(preset)
    new = [
        (recipe, change)
        for recipe, change in higher_precision_families(search, preset)
        if not (search.entry(recipe) or search.errors(recipe))
    ]
    if not new:
        return None
    recipe, change = min(new, key=lambda each: abs(search.estimate(each[0]) - aim))
    against = f"#{rival.id}" if rival else "AutoQuantize"
    reason = f"{change}, as a manual choice to set against {against}."
    name = name_of(recipe, search.structure)
    return Proposal(name, "manual", recipe, reason, parent, "modules", exempt=True)


def _preset_id(search: PlannerInput) -> int | None:
    entry = search.entry(search.preset)
    return entry.id if entry else None
