"""A rough prior for how much a recipe that is not built yet will damage a model.

It only orders the planner's moves, and `forecast` scales it to each search's own results. Its unit
is KL divergence on SmolLM2-135M, where the figures for NVFP4, FP8, Hessian GPTQ, the output head
and the amount of calibration text were measured. The others are guesses from the number formats.
"""

from quantfront.core.planning.state import PlannerInput
from quantfront.core.quantization.algorithms import ALGORITHMS, AlgorithmInfo
from quantfront.core.quantization.formats import FORMATS, GROUP_SIZES, FormatName, scheme_of
from quantfront.core.quantization.recipe import Recipe, module_formats
from quantfront.core.quantization.schemes import QuantArgs
from quantfront.core.structure import DECODER

_INT4 = 0.3  # the whole decoder in groups of 128, rounded to nearest. Each further bit quarters it.
_OUTLIERS = 15  # how much more an integer type loses on activations than on weights
_HEAD = 0.35  # what a format does to the output head, as a share of what it does to the decoder
_FP8_CACHE = 0.01
_ZERO_POINTS = 0.8  # what is left of the weights' damage once they are asymmetric
_MORE_TEXT = -0.15  # damage goes as this power of the number of calibration tokens
_TARGETED_TEXT = 0.85  # what is left once the calibration mix favours the limiting benchmark


def damage(search: PlannerInput, recipe: Recipe) -> float:
    """The damage that a recipe is expected to do, summed over the decoder, head and KV cache."""
    head = _HEAD * uniform_damage(search, recipe, recipe.families.get("head", "source"))
    cache = _FP8_CACHE if recipe.kv_cache == "fp8" else 0
    return decoder_damage(search, recipe) + head + cache


def decoder_damage(search: PlannerInput, recipe: Recipe) -> float:
    """The decoder's part. Mixed formats are weighed by sensitivity scores, or else by size."""
    uniform = uniform_damage(search, recipe, recipe.format)
    kept_blocks = recipe.keep_first_blocks or recipe.keep_last_blocks
    if not (recipe.groups or recipe.modules or kept_blocks or recipe.families.keys() & {*DECODER}):
        return uniform
    structure = search.structure
    formats = module_formats(recipe, structure)
    by_group = {g: formats.get(each[0].name, "bf16") for g, each in structure.groups().items()}
    used = {name for name in by_group.values() if FORMATS[name].scheme} | {recipe.format}
    if search.sensitivity and used <= search.sensitivity.formats:
        scores = search.sensitivity.scores
        whole = sum(each[recipe.format] for each in scores.values())
        left = sum(scores[group][name] for group, name in by_group.items() if name in used)
        if uniform and whole > 0:
            return uniform * left / whole
    of_format = {name: uniform_damage(search, recipe, name) for name in used}
    sizes = {m.name: m.parameters * m.active_share for m in structure.decoder}
    weighted = sum(size * of_format.get(formats.get(name, ""), 0) for name, size in sizes.items())
    return weighted / sum(sizes.values())


def uniform_damage(search: PlannerInput, recipe: Recipe, name: FormatName) -> float:
    """The damage of the whole decoder in one format, with the recipe's algorithm and text."""
    if not FORMATS[name].scheme:
        return 0
    scheme = scheme_of(name, recipe.group_size or GROUP_SIZES[0])
    algorithm = ALGORITHMS[recipe.algorithm]
    total = _rounding_noise(scheme.weights) * _left_by_rounding(algorithm)
    if not recipe.symmetric and FORMATS[name].takes_zero_points:
        total *= _ZERO_POINTS
    if inputs := scheme.activations:
        total += _rounding_noise(inputs) * (_OUTLIERS if inputs.kind == "int" else 1)
    if algorithm.transform and algorithm.applies_to(name):
        total *= 0.9 if algorithm.rounding.needs_text else 0.75
    own, usual = recipe.calibration, search.target.calibration
    if own and algorithm.needs_text:
        total *= (own.tokens / usual.tokens) ** _MORE_TEXT
    return total * _TARGETED_TEXT if own and own.weights != usual.weights else total


def _rounding_noise(args: QuantArgs) -> float:
    """The damage of rounding all the decoder's weights, or all its inputs, to the nearest value."""
    if args.kind == "int":
        return _INT4 * 4.0 ** (4 - args.bits) * float(((args.group or 1024) / 128) ** 0.25)
    if args.bits == 4:
        return 0.2 if args.is_nvfp4 else 0.35
    return 0.014 if args.strategy == "tensor" else 0.012


def _left_by_rounding(algorithm: AlgorithmInfo) -> float:
    """The share of the weights' damage that an algorithm leaves, against rounding to nearest."""
    rounding = algorithm.rounding
    if rounding.is_sequential:
        return 0.3
    if rounding.needs_text:
        return 0.6
    return 0.85 if rounding.chooses_scales else 1
