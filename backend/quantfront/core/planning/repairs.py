"""Find the failures that are worth repairing, and the head and KV cache to repair them with."""

from collections.abc import Iterator

from quantfront.core.planning.damage import uniform_damage
from quantfront.core.planning.extras import Extras, decoder_key, without_allocation
from quantfront.core.planning.forecast import Forecast
from quantfront.core.planning.state import PlannerInput, RecipeCandidate
from quantfront.core.quantization.formats import FORMATS
from quantfront.core.quantization.recipe import Recipe

_HARMLESS = 0.002  # a format with no more damage than this, such as weight-only INT8


def failures_to_repair(
    search: PlannerInput, forecast: Forecast
) -> Iterator[tuple[RecipeCandidate, Recipe]]:
    """Yield each failure to start from, with its recipe as it should be varied.

    There is one for each width of weights, up to the preset's, and each choice of extras. The
    recipe takes on the extras that have passed, since it could not beat the best pass without them.
    """
    widest = FORMATS[search.preset.format].weight_bits
    in_family = [
        entry
        for entry in search.candidates
        if entry.stage == "started"
        and entry.recipe.format in search.target.allowed_formats
        and FORMATS[entry.recipe.format].weight_bits <= widest
        and search.is_uniform(without_allocation(entry.recipe))
    ]
    carried = _extras_to_carry(search, forecast)
    choices = dict.fromkeys(
        (FORMATS[entry.recipe.format].weight_bits, Extras.of(entry.recipe).joined(extras))
        for entry in in_family
        if not entry.is_good
        for extras in carried
    )
    for width, extras in choices:
        results = [
            entry
            for entry in in_family
            if not entry.recipe.groups
            and FORMATS[entry.recipe.format].weight_bits == width
            and Extras.of(entry.recipe).is_within(extras)
        ]
        if failure := _least_damaged_failure(results):
            recipe = extras.on(failure.recipe)
            yield failure, failure.recipe if search.errors(recipe) else recipe


def _least_damaged_failure(results: list[RecipeCandidate]) -> RecipeCandidate | None:
    """The failure with the best decoder. None if a decoder passes, and has not failed since."""
    if passing := {decoder_key(entry.recipe) for entry in results if entry.is_good}:
        results = [e for e in results if not e.is_good and decoder_key(e.recipe) in passing]
    # If scoring stopped early, the drops are too noisy to rank by, so rank by KL divergence.
    by_kl = any(entry.was_cut_short for entry in results)
    return min(results, key=lambda entry: (entry.kl if by_kl else 0, entry.excess), default=None)


def _extras_to_carry(search: PlannerInput, forecast: Forecast) -> list[Extras]:
    """The best pass's extras. A harmless head goes with them untested, which saves a candidate."""
    if not (best := search.best):
        return [Extras()]
    passed = Extras.of(best.recipe)
    unwanted = [e for e in search.candidates if e.rejected or e.stage == "dismissed"]
    blamed = {Extras.of(entry.recipe).head for entry in (*forecast.spoiled, *unwanted)}
    preset = search.preset
    for name in search.head_formats:
        if name in blamed or uniform_damage(search, Recipe(format=name), name) > _HARMLESS:
            continue
        recipe = Extras(name).on(preset)
        if not search.errors(recipe) and search.estimate(recipe) < search.estimate(preset):
            mild = Extras(name, passed.kv_cache)
            return [mild] if passed.is_within(mild) else [mild, passed]
    return [passed]
