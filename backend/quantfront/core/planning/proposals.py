"""The recipes that the planner could try next, on every axis. `moves.ranked` orders them."""

from collections.abc import Iterator
from dataclasses import replace

from quantfront.core.planning.allocation import usable_formats
from quantfront.core.planning.budget_search import higher_precision, next_budget, tried_on
from quantfront.core.planning.damage import damage
from quantfront.core.planning.extras import Extras, decoder_key
from quantfront.core.planning.forecast import Forecast
from quantfront.core.planning.moves import Move, ranked
from quantfront.core.planning.repairs import failures_to_repair
from quantfront.core.planning.state import PlannerInput, Proposal, RecipeCandidate
from quantfront.core.quantization.algorithms import ALGORITHMS, DEFAULT_ALGORITHM, Algorithm
from quantfront.core.quantization.calibration import Calibration
from quantfront.core.quantization.formats import FORMATS, GROUP_SIZES, FormatName
from quantfront.core.quantization.naming import format_label, in_format, name_of
from quantfront.core.quantization.recipe import Recipe, baseline_recipe
from quantfront.core.search.recipe_spec import Axis
from quantfront.core.states import Selection
from quantfront.core.structure import DECODER, FAMILY_LABELS, ModuleFamily

# A changed recipe, the change in words, and the setting that was changed.
_Variant = tuple[Recipe, str, Axis]

_STRONGEST: Algorithm = "hessian-gptq"
_SPECIFIC_TRIED = 2  # how many of ModelOpt's recipes for this model or its type are built
_LIMITING_SHARE = 2 / 3  # of the calibration tokens, when they are shifted to one benchmark's text
_SAME_SIZE_BITS = 0.5  # formats whose bits per weight differ by less count as the same size
_SAME_COST = 0.03  # of two formats for one module family that cost this near, the safer is tried
_PASSES_EXTENDED = 3  # how many of the cheapest passes are varied


def initial_candidates(search: PlannerInput) -> Iterator[Proposal]:
    """The standard recipes that every search starts with. They are built whatever they cost."""
    reason = "ModelOpt's FP8 preset, the safe choice."
    reference = search.capped(Recipe(format="fp8"))
    name = name_of(reference, search.structure, "FP8 reference")
    yield Proposal(name, "reference", reference, reason, exempt=True)
    for name, recipe in list(_shipped(search, specific=True))[:_SPECIFIC_TRIED]:
        reason = f"ModelOpt ships it as {name}."
        yield Proposal(name.rpartition("/")[2], "preset", recipe, reason, exempt=True)
    preset = search.preset
    name = name_of(preset, search.structure, f"{FORMATS[preset.format].label} preset")
    reason = "ModelOpt's general recipe for the whole decoder."
    yield Proposal(name, "preset", preset, reason, exempt=True)


def untried_initial_candidates(search: PlannerInput) -> list[Proposal]:
    """The initial candidates that can be built, and that the search does not have yet."""
    new: dict[str, Proposal] = {}
    for proposal in initial_candidates(search):
        if not search.entry(proposal.recipe) and not search.errors(proposal.recipe):
            new.setdefault(search.identity(proposal.recipe), proposal)
    return list(new.values())


def next_moves(search: PlannerInput) -> list[Move]:
    """Every new recipe that can be built and would be the cheapest pass, best first."""
    forecast = Forecast(search)
    # Each proposal comes with the results that its chance is judged from.
    proposals = [(each, [start]) for each, start in _extensions(search)]
    budgets = []
    for failure, recipe in failures_to_repair(search, forecast):
        mixes = [each for each in tried_on(search, recipe) if not each.is_good]
        for each in _repairs(search, failure, recipe):
            proposals.append((each, [failure, *mixes] if each.axis == "modules" else [failure]))
        budgets.append(next_budget(search, forecast, recipe, failure))
    moves: dict[str, Move] = {}
    for proposal, results in proposals:
        if search.is_worth_trying(proposal.recipe) and not forecast.is_ruled_out(proposal.recipe):
            move = _move(search, forecast, proposal, results)
            moves.setdefault(search.identity(proposal.recipe), move)
    return ranked(search, [*moves.values(), *filter(None, budgets)])


def _move(
    search: PlannerInput, forecast: Forecast, proposal: Proposal, results: list[RecipeCandidate]
) -> Move:
    """Weigh a proposal by the least hopeful of `results`, the first of which is its parent."""
    recipe, parent = proposal.recipe, results[0]
    expected, work = damage(search, recipe), forecast.work(recipe)
    chance = min(forecast.chance(expected, each) for each in results)
    estimate, resolution = search.estimate(recipe), search.resolution(recipe)
    move = Move(proposal.name, proposal, estimate, chance, work, resolution)
    # Better rounding helps every later mix too, even if it does not pass by itself.
    before, after = (ALGORITHMS[each.algorithm].rounding for each in (parent.recipe, recipe))
    if before == after or search.room <= 1:
        return move
    mix = next_budget(search, forecast, recipe, parent)
    return replace(move, leads_to=replace(mix, work=mix.work + work)) if mix else move


def _repairs(search: PlannerInput, failure: RecipeCandidate, recipe: Recipe) -> Iterator[Proposal]:
    """Propose changes to the decoder of `recipe` that should lessen the failure's damage."""
    if search.estimate(recipe) >= search.cost_to_beat:
        return
    changes = [
        (new, f"{failure.outcome}, so {remedy}.", axis)
        for new, remedy, axis in _remedies(search, failure, recipe)
    ]
    for new, change in higher_precision_families(search, recipe):
        changes.append((new, f"{change}, since {failure.outcome}.", "modules"))
    for name, shipped in _shipped(search, specific=False):
        new = shipped.but(algorithm=recipe.algorithm, calibration=recipe.calibration)
        reason = f"Takes its formats from ModelOpt's {name}, and its algorithm from #{failure.id}."
        changes.append((Extras.of(recipe).on(new), reason, "modules"))
    for new, reason, axis in changes:
        explained = reason + search.describe_extras(new, failure)
        yield Proposal(name_of(new, search.structure), "manual", new, explained, failure.id, axis)


def _remedies(search: PlannerInput, failure: RecipeCandidate, recipe: Recipe) -> Iterator[_Variant]:
    """Other formats, algorithms, group sizes and calibration text for the whole decoder."""
    passing = {e.recipe.format for e in search.candidates if e.is_good and not e.recipe.groups}
    for name in _quantized_formats(search):
        extra_bits = FORMATS[name].bits - FORMATS[recipe.format].bits
        if name not in (*passing, recipe.format) and extra_bits > -_SAME_SIZE_BITS:
            size = "nearly the same size" if extra_bits < _SAME_SIZE_BITS else "larger"
            remedy = f"{FORMATS[name].label} is tried, which is {size}"
            yield _in_format(search, recipe, name), remedy, "format"
    for algorithm in _stronger_algorithms(recipe):
        remedy = f"the same formats get another algorithm, {ALGORITHMS[algorithm].label}"
        yield recipe.but(algorithm=algorithm), remedy, "algorithm"
    group = recipe.group_size if FORMATS[recipe.format].takes_group_size else None
    if group and group > GROUP_SIZES[-1]:
        yield recipe.but(group_size=group // 2), "the group size is halved", "group_size"
    if recipe.symmetric and FORMATS[recipe.format].takes_zero_points:
        yield recipe.but(symmetric=False), "the weights get zero points", "symmetric"
    if found := _calibration_for_limiting_benchmark(search, failure):
        benchmark, calibration = found
        remedy = f"calibration uses more held-out text from {benchmark}, the limiting benchmark"
        yield recipe.but(calibration=calibration), remedy, "calibration"
    more = (recipe.calibration or search.target.calibration).doubled()
    if more and ALGORITHMS[recipe.algorithm].needs_text:
        remedy = f"calibration uses twice the text, {more.tokens:,} tokens"
        yield recipe.but(calibration=more), remedy, "calibration"


def _stronger_algorithms(recipe: Recipe) -> list[Algorithm]:
    """The algorithms that change one stage: the strongest rounding, or a transform before it.

    Weight-only formats get the strongest rounding by itself, as AWQ before it measured worse.
    """
    own, strongest = ALGORITHMS[recipe.algorithm], ALGORITHMS[_STRONGEST].rounding
    usable = {name: each for name, each in ALGORITHMS.items() if each.applies_to(recipe.format)}
    if not FORMATS[recipe.format].quantizes_activations:
        usable = {n: a for n, a in usable.items() if not (a.transform and a.rounding == strongest)}
    found = []
    if own.rounding != strongest:
        stages = (own.transform, strongest)
        composed = (n for n, each in usable.items() if (each.transform, each.rounding) == stages)
        found.append(next(composed, _STRONGEST))
    if not own.transform:
        found += [
            n for n, each in usable.items() if each.transform and each.rounding == own.rounding
        ]
    return found


def _calibration_for_limiting_benchmark(
    search: PlannerInput, base: RecipeCandidate
) -> tuple[str, Calibration] | None:
    """The limiting benchmark's name and a calibration mix that favours its text, or None.

    The limiting benchmark is the one whose drop is the largest share of its limit. More of its text
    can help if the present mix has none, or if another benchmark passes and so can afford less.
    """
    if not base.assessment or not (limiting := base.assessment.limiting):
        return None
    usual = search.target.calibration
    calibration = base.recipe.calibration or usual
    is_usual_mix = (calibration.text, calibration.weights) == (usual.text, usual.weights)
    if not (is_usual_mix and calibration.sizes and limiting.name in calibration.sources):
        return None
    shares = calibration.shares()
    share = shares.get(limiting.name, 0)
    another_passes = any(result.verdict == "pass" for result in base.assessment.benchmarks)
    if share >= _LIMITING_SHARE or (share and not another_passes):
        return None
    others = (1 - _LIMITING_SHARE) / (1 - share)
    weights = tuple(
        _LIMITING_SHARE if source == limiting.name else shares.get(source, 0) * others
        for source in calibration.sources
    )
    return limiting.name, calibration.model_copy(update={"weights": weights})


def _extensions(search: PlannerInput) -> Iterator[tuple[Proposal, RecipeCandidate]]:
    """Propose cheaper variants of the cheapest passes and of the safest one.

    The baseline is varied too if it is a quantized release, or if no pass costs less.
    """
    structure, baseline = search.structure, search.entries[0]
    passes = sorted((e for e in search.candidates if e.is_good), key=lambda e: e.estimate)
    # Mixes other than the cheapest are left to the search of budgets.
    passes = [entry for entry in passes if entry is passes[0] or not entry.recipe.groups]
    safest = sorted(passes, key=lambda entry: entry.share_of_limit)[:1]
    starts = {entry.id: entry for entry in (*passes[:_PASSES_EXTENDED], *safest)}
    if structure.is_quantized or (passes and baseline.estimate < passes[0].estimate):
        starts[baseline.id] = baseline
    for start in starts.values():
        recipe, premise = start.recipe, f"#{start.id} passes"
        if start is baseline:
            premise = f"#{start.id}, the baseline, loses nothing"
        for new, what, axis in _cheaper_variants(search, recipe):
            name = name_of(new, structure, f"#{start.id}'s formats" if recipe.groups else None)
            selection: Selection = "manual"
            if recipe.groups:
                is_same_decoder = decoder_key(new) == decoder_key(recipe)
                selection = start.selection if is_same_decoder else "hybrid"
            yield Proposal(name, selection, new, f"{premise}, so {what}.", start.id, axis), start


def release_variants(search: PlannerInput) -> list[Recipe]:
    """The recipes that make a quantized release cheaper by its output head or KV cache alone."""
    variants = _cheaper_variants(search, baseline_recipe(search.structure))
    return [recipe for recipe, _, _ in variants]


def _cheaper_variants(search: PlannerInput, recipe: Recipe) -> list[_Variant]:
    """Variants of a recipe that can be built and cost less, the cheapest first.

    Each one lowers the precision of the decoder, of one module family such as the output head, or
    of the KV cache.
    """
    structure = search.structure

    def is_cheaper(variant: Recipe) -> bool:
        return search.estimate(variant) < search.estimate(recipe) and not search.errors(variant)

    def safest(variants: dict[FormatName, Recipe]) -> dict[FormatName, Recipe]:
        """The cheaper variants, without those that another matches in cost with less damage."""
        figures = {
            name: (search.estimate(each), damage(search, each))
            for name, each in variants.items()
            if is_cheaper(each)
        }
        near = _SAME_COST * search.estimate(recipe)
        return {
            name: variants[name]
            for name, (cost, harm) in figures.items()
            if not any(
                abs(FORMATS[other].bits - FORMATS[name].bits) < _SAME_SIZE_BITS
                and figures[other][0] < cost + near
                and figures[other][1] < harm
                for other in figures
            )
        }

    choices: dict[ModuleFamily, tuple[FormatName, ...]] = {
        family: usable_formats(search.target, structure)
        for family in recipe.families
        if family in DECODER
    }
    choices["head"] = search.head_formats
    found: list[_Variant] = []
    for family, names in choices.items():
        bits = FORMATS[recipe.families.get(family, "source")].bits
        smaller = (name for name in names if FORMATS[name].bits < bits - _SAME_SIZE_BITS)
        variants = {name: _with_family(recipe, family, name) for name in smaller}
        variants = {name: each for name, each in variants.items() if search.capped(each) == each}
        for name, variant in safest(variants).items():
            weights = f"the weights of the {FAMILY_LABELS[family]}"
            found.append((variant, f"{weights} go to {format_label(name, structure)}", "modules"))
    if recipe.format in _quantized_formats(search) and search.is_uniform(recipe):
        most = FORMATS[search.preset.format].bits + _SAME_SIZE_BITS
        others = (n for n in _quantized_formats(search)[1:] if FORMATS[n].bits < most)
        for name, variant in safest({n: _in_format(search, recipe, n) for n in others}).items():
            found.append((variant, f"the decoder goes to {FORMATS[name].label}", "format"))
    if is_cheaper(with_cache := recipe.but(kv_cache="fp8")):
        found.append((with_cache, "the KV cache goes to FP8", "kv_cache"))
    elif recipe.format == "bf16" and recipe.kv_cache != "fp8":
        heads = {name: _with_family(with_cache, "head", name) for name in search.head_formats}
        for name, variant in safest(heads).items():
            what = (
                "the KV cache goes to FP8. An export must quantize some weights, so the output "
                f"head goes to {format_label(name, structure)}"
            )
            found.append((variant, what, "kv_cache"))
    return sorted(found, key=lambda each: search.estimate(each[0]))


def _quantized_formats(search: PlannerInput) -> list[FormatName]:
    return [name for name in search.target.allowed_formats if FORMATS[name].scheme]


def _in_format(search: PlannerInput, recipe: Recipe, name: FormatName) -> Recipe:
    """The recipe with its whole decoder in another format, and its algorithm if that applies."""
    applies = ALGORITHMS[recipe.algorithm].applies_to(name)
    new = recipe.but(format=name, algorithm=recipe.algorithm if applies else DEFAULT_ALGORITHM)
    return Extras.of(recipe).on(search.uniform(new))


def _with_family(recipe: Recipe, family: ModuleFamily, name: FormatName) -> Recipe:
    families = {**recipe.families, family: name}
    if family in DECODER and name == recipe.format:
        del families[family]
    return recipe.but(families=families)


def higher_precision_families(search: PlannerInput, recipe: Recipe) -> list[tuple[Recipe, str]]:
    """The recipe with each module family in turn at higher precision, and that change in words."""
    structure, higher, found = search.structure, higher_precision(search, recipe.format), []
    for family in dict.fromkeys(module.family for module in structure.decoder):
        new = search.capped(_with_family(recipe, family, higher))
        name = new.families[family]
        verb = "Keeps" if name == "source" else "Puts"
        weights = f"all weights of the {FAMILY_LABELS[family]}"
        found.append((new, f"{verb} {weights} {in_format(name, structure)}"))
    return found


def _shipped(search: PlannerInput, *, specific: bool) -> Iterator[tuple[str, Recipe]]:
    """The recipes that ModelOpt ships and that use only this search's formats, with their names.

    `specific` picks those for this model or its type, rather than the general ones.
    """
    for each in search.shipped:
        if each.specific != specific or each.recipe.format != search.target.allowed_formats[0]:
            continue
        if recipe := for_this_search(search, each.recipe):
            yield each.name, recipe


def for_this_search(search: PlannerInput, recipe: Recipe) -> Recipe | None:
    """A recipe from elsewhere, without what saves nothing under this search's objective.

    None if it uses a format that the search does not, or cannot be built.
    """
    given = search.capped(recipe)
    plain = given.but(kv_cache="bf16")
    recipe = given if search.estimate(given) < search.estimate(plain) else plain
    formats = set(search.resolve(recipe).resolved.formats.values())
    in_family = formats <= {*search.target.allowed_formats, "source"}
    return recipe if in_family and not search.errors(recipe) else None
