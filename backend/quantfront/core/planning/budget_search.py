"""Search for the smallest mixed-precision budget at which a base recipe passes."""

import math
from dataclasses import replace

from quantfront.core.planning.allocation import MixedPrecisionAllocator, usable_formats
from quantfront.core.planning.damage import damage, decoder_damage, uniform_damage
from quantfront.core.planning.extras import Extras, decoder_key, without_allocation
from quantfront.core.planning.forecast import Forecast
from quantfront.core.planning.moves import Move
from quantfront.core.planning.state import PlannerInput, Proposal, RecipeCandidate
from quantfront.core.quantization.formats import FORMATS, FormatName
from quantfront.core.quantization.naming import baseline_phrase, name_of, name_with_protected_groups
from quantfront.core.quantization.recipe import Recipe

# Budgets are multiples of this, in bits per weight or the objective's equivalent. For a release of
# half or a quarter of the 16-bit cost, the step is that much smaller too.
_STEP = 0.25
_GUIDED_TRIES = 3  # after this many, each try must cut the remaining range by a quarter or more
_GUESSES = 14  # about as many steps as lie between a 4-bit and an 8-bit format


def next_budget(
    search: PlannerInput, forecast: Forecast, base: Recipe, failure: RecipeCandidate
) -> Move | None:
    """The next mixed-precision version of `base`, whose decoder did not pass in `failure`.

    Its budget lies between the most expensive failure and the cheapest pass, nearest to where the
    drop is expected to cross the accuracy limit.
    """
    if search.estimate(base) >= search.cost_to_beat:
        return None
    if not search.sensitivity:
        return _guess(search, forecast, base, failure)
    if base.format not in search.sensitivity.formats:
        return None
    allocator = MixedPrecisionAllocator(base, search.target, search.structure, search.sensitivity)
    extras, tried = Extras.of(base), tried_on(search, base)

    def achieved(entry: RecipeCandidate) -> float:
        is_same = Extras.of(entry.recipe) == extras
        cost = entry.estimate if is_same else search.estimate(extras.on(entry.recipe))
        return allocator.budget_for(cost)

    def spent(entry: RecipeCandidate) -> float:
        return max(entry.recipe.budget or 0, achieved(entry))

    high = min(allocator.ceiling, allocator.budget_for(search.cost_to_beat))
    failures = (entry for entry in tried if not entry.is_good and achieved(entry) < high + 1e-6)
    parent = max(failures, key=spent, default=failure)
    low = spent(parent)
    budgets = budgets_between(allocator, low, high)
    whole, in_decoder = damage(search, base), decoder_damage(search, base)
    all_scores = allocator.score_at(allocator.floor) or 1

    def damage_at(budget: float) -> float:
        return max(whole - in_decoder * (1 - allocator.score_at(budget) / all_scores), 0)

    aim = next((b for b in budgets if forecast.share_of_limit(damage_at(b), parent) <= 1), high)
    allocations = [entry for entry in tried if entry.recipe.groups]
    if len(allocations) >= _GUIDED_TRIES:
        aim = min(max(aim, low + (high - low) / 4), high - (high - low) / 4)
    # The last candidates of the search's budget are kept for AutoQuantize itself.
    protects = not allocations and (search.has_autoquantize or search.room > 2)
    ends_in_a_pass = bool(search.best and extras.is_within(Extras.of(search.best.recipe)))
    work, resolution = forecast.work(base, is_new_mix=True), search.resolution(base)

    def move_at(budget: float) -> Move:
        chance = forecast.chance(damage_at(budget), parent)
        if ends_in_a_pass:  # if the scores mislead, the crossing may be anywhere in the range
            chance = (chance + (budget - low) / (high - low)) / 2
        estimate = allocator.floor_cost + (budget - allocator.floor) * allocator.unit
        return Move("", None, estimate, chance, work, resolution)

    repeat = ""
    for budget in sorted(
        budgets, key=lambda each: (not move_at(each).is_worth_its_work(search), abs(each - aim))
    ):
        recipe = allocator.protect_within(budget) if protects else None
        if not (recipe and recipe.groups) or search.entry(recipe):
            recipe = allocator.allocate(budget)
        label = budget_label(search, allocator, budget)
        if recipe and (same := search.entry(recipe)):
            gave = budget_label(search, allocator, allocator.budget_for(same.estimate))
            repeat = repeat or (
                f" Asking for {label} gave {gave}, which is #{same.id} again, so the budget was "
                "moved."
            )
        elif recipe and search.is_worth_trying(recipe) and not forecast.is_ruled_out(recipe):
            proposal = _proposal(search, recipe, label, parent, repeat)
            estimate = search.estimate(recipe)
            return replace(
                move_at(budget), name=proposal.name, proposal=proposal, estimate=estimate
            )
    return None


def budgets_between(allocator: MixedPrecisionAllocator, low: float, high: float) -> list[float]:
    """The budgets to try in a range. One within half a step of an end would tell nothing new."""
    step = _STEP * 2.0 ** round(math.log2(allocator.baseline / 16))
    points = range(math.floor(low / step + 0.5) + 1, math.ceil(high / step - 0.5))
    return [point * step for point in points]


def budget_label(search: PlannerInput, allocator: MixedPrecisionAllocator, budget: float) -> str:
    if search.target.objective == "memory":
        return f"{round(budget, 2):g} bits"
    return f"{budget / allocator.baseline:.1%} of {baseline_phrase(search.structure)}"


def higher_precision(search: PlannerInput, name: FormatName) -> FormatName:
    """The search's first fallback format that is clearly larger than `name`, or else `source`."""
    usable = usable_formats(search.target, search.structure)
    return next((each for each in usable if FORMATS[each].bits > FORMATS[name].bits + 1), "source")


def tried_on(search: PlannerInput, base: Recipe) -> list[RecipeCandidate]:
    """The results for `base` and its mixed-precision versions, with its extras or milder ones.

    One whose checkpoint failed a file check has no score, so it does not narrow the range.
    """
    key, extras = decoder_key(base), Extras.of(base)
    return [
        entry
        for entry in search.candidates
        if (entry.is_good or entry.is_too_lossy or entry.rejected)
        and Extras.of(entry.recipe).is_within(extras)
        and decoder_key(without_allocation(entry.recipe)) == key
    ]


def _guess(
    search: PlannerInput, forecast: Forecast, base: Recipe, failure: RecipeCandidate
) -> Move | None:
    """What mixed precision might give on `base`, before sensitivity is scored.

    Raising the most sensitive share s of the weights is taken to remove √s of their damage, which
    fits the AutoQuantize runs in docs/measurements.md.
    """
    higher = higher_precision(search, base.format)
    floor, top = search.estimate(base), search.estimate(base.but(format=higher))
    removable = decoder_damage(search, base) - uniform_damage(search, base, higher)
    whole, found = damage(search, base), None
    name = name_of(base, search.structure, "AutoQuantize")
    work = forecast.work(base, is_new_mix=True) + forecast.fitting_work
    for share in (part / _GUESSES for part in range(1, _GUESSES + 1)):
        estimate = floor + share * (top - floor)
        if estimate >= search.cost_to_beat:
            break
        chance = forecast.chance(whole - removable * math.sqrt(share), failure)
        found = Move(name, None, estimate, chance, work, search.resolution(base))
        if chance >= 0.5:
            break
    return found


def _proposal(
    search: PlannerInput, recipe: Recipe, budget: str, parent: RecipeCandidate, repeat: str
) -> Proposal:
    ending = repeat + search.describe_extras(recipe, parent)
    if recipe.budget is None:
        reason = (
            f"{parent.outcome}, so the most sensitive layers get a higher-precision format, up to "
            f"an average of {budget}.{ending}"
        )
        name = name_with_protected_groups(recipe, search.structure)
        return Proposal(name, "sensitivity", recipe, reason, parent.id, "modules")
    reason = f"{parent.outcome}, so AutoQuantize is given a budget of {budget}.{ending}"
    name = name_of(recipe, search.structure, f"AutoQuantize {budget}")
    hybrid = search.has_overrides(recipe)
    return Proposal(
        name, "hybrid" if hybrid else "autoquantize", recipe, reason, parent.id, "budget"
    )
