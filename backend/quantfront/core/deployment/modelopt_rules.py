"""Turn a ModelOpt recipe into a Quantfront recipe, by applying its rules as ModelOpt would."""

from collections import Counter
from dataclasses import replace
from fnmatch import fnmatchcase

from pydantic import Field

from quantfront.core.base import Finding, Frozen
from quantfront.core.deployment.preflight import nothing_covered, unmatched_pattern, vision_spared
from quantfront.core.quantization.algorithms import Algorithm
from quantfront.core.quantization.formats import FORMATS, FormatName, cheapest_first, format_with
from quantfront.core.quantization.recipe import Recipe, family_in
from quantfront.core.quantization.schemes import FP8_PER_TENSOR, QuantArgs, Scheme
from quantfront.core.structure import DECODER, Module, ModuleFamily, Structure


class QuantizerRule(Frozen):
    """One entry of a ModelOpt `quant_cfg`: the quantizers that it matches, and their settings."""

    pattern: str
    parent_class: str | None = None
    enable: bool = True
    numerics: str | None = None  # the settings in words; None if the entry leaves them unchanged
    args: QuantArgs | None = None  # the same settings, if `QuantArgs` can express them


class ModelOptRecipe(Frozen):
    """A ModelOpt recipe file as it was read, before it is applied to any model."""

    rules: tuple[QuantizerRule, ...]
    algorithm: Algorithm
    symmetric: bool = Field(default=True, exclude_if=bool)  # from a comment that Quantfront wrote
    findings: tuple[Finding, ...] = ()


class ShippedRecipe(Frozen):
    """A recipe from the `modelopt_recipes` package, resolved for one model."""

    name: str
    specific: bool  # True if it was written for this model or model type
    recipe: Recipe


def to_recipe(source: ModelOptRecipe, structure: Structure) -> tuple[Recipe, tuple[Finding, ...]]:
    """The recipe that quantizes this model as `source` would, with warnings and errors.

    If `source` needs something that Quantfront cannot build, the findings hold an error.
    """
    quantizers = _Quantizers(source.rules)
    findings = list(source.findings)
    formats: dict[Module, FormatName] = {}
    spared: dict[str, list[str]] = {}
    sizes = set()
    for module in structure.modules:
        if not module.quantizable and module.family != "head":
            continue
        weights, inputs = quantizers.of(module)
        if weights and module.family == "vision" and family_in(weights.pattern) != "vision":
            spared.setdefault(weights.pattern, []).append(module.name)
            weights = inputs = None
        if not (name := _format_for(weights, inputs)):
            stated = [rule.numerics if rule else "float" for rule in (weights, inputs)]
            what = f"{stated[0]} weights with {stated[1]} inputs"
            return Recipe(format="bf16"), (_unsupported(f"{what}, in {module.name}"),)
        formats[module] = name
        if weights and weights.args and FORMATS[name].takes_group_size:
            sizes.add(weights.args.group)
    caches = quantizers.of_the_cache(structure)
    if len(sizes) > 1:
        return Recipe(format="bf16"), (_unsupported("more than one group size"),)
    if caches not in ({None}, {FP8_PER_TENSOR}):
        return Recipe(format="bf16"), (_unsupported("a KV cache that is not plain FP8 throughout"),)
    findings += [vision_spared(pattern, names) for pattern, names in spared.items()]
    findings += map(unmatched_pattern, quantizers.unused())
    if set(formats.values()) <= {"bf16"} and any(rule.enable for rule in source.rules):
        findings.append(nothing_covered(structure))
    recipe = _compact(formats, "source" if structure.is_quantized else "bf16").but(
        algorithm=source.algorithm,
        symmetric=source.symmetric,
        group_size=next(iter(sizes), None),
        kv_cache="bf16" if None in caches else "fp8",
    )
    return recipe, tuple(findings)


def _format_for(weights: QuantizerRule | None, inputs: QuantizerRule | None) -> FormatName | None:
    """The format that matches a module's ModelOpt weight and input quantizers, or None."""
    if not weights:
        return None if inputs else "bf16"
    if not weights.args or (inputs and not inputs.args):
        return None
    activations = inputs.args if inputs else None
    if activations and activations.is_mx:  # MX weights and activations have the same settings
        activations = replace(activations, dynamic=True)
    if name := format_with(Scheme(weights.args, activations)):
        return name
    if activations and (activations.kind, activations.strategy) == ("int", "tensor"):
        # ModelOpt's SmoothQuant recipes have one static activation scale, and Quantfront's INT8 has
        # one per token. The code that reads the recipe file warns of this change.
        per_token = replace(activations, strategy="token", dynamic=True)
        return format_with(Scheme(weights.args, per_token))
    return None


class _Quantizers:
    """Works out which rule ends up setting each of a model's ModelOpt quantizers."""

    def __init__(self, rules: tuple[QuantizerRule, ...]) -> None:
        self._rules = rules
        self._used: set[str] = set()

    def of(self, module: Module) -> tuple[QuantizerRule | None, QuantizerRule | None]:
        """The rules that set a module's weight and input quantizers. None for one that is off."""
        if module.is_fused_experts:
            weights = [f"{module.name}_weight_quantizer{end}" for end in ("", "s.0")]
            return self._last(weights, None), self._last([f"{module.name}_input_quantizer"], None)
        kind = "nn.Embedding" if module.family == "embedding" else "nn.Linear"
        inputs = self._last([f"{module.name}.input_quantizer"], kind)
        weight = self._last([f"{module.name}.weight_quantizer"], kind)
        return weight, None if module.family == "embedding" else inputs

    def of_the_cache(self, structure: Structure) -> set[QuantArgs | str | None]:
        """The distinct settings of the key and value quantizers. None stands for off."""
        layers = {m.name.rpartition(".")[0] for m in structure.modules if m.family == "attention"}
        rules = [self._last([f"{name}.{s}_bmm_quantizer"], None) for name in layers for s in "kv"]
        return {(rule.args or rule.numerics) if rule else None for rule in rules} or {None}

    def unused(self) -> list[str]:
        """The patterns of the rules that turn quantizers on, but have matched none so far."""
        enabling = dict.fromkeys(rule.pattern for rule in self._rules if rule.enable)
        return [pattern for pattern in enabling if pattern not in self._used]

    def _last(self, names: list[str], kind: str | None) -> QuantizerRule | None:
        """The last matching rule that has settings, or None if the quantizer ends up off."""
        enabled, setter = False, QuantizerRule(pattern="", numerics="ModelOpt's default numerics")
        for rule in self._rules:
            if rule.parent_class in (None, kind) and any(
                fnmatchcase(n, rule.pattern) for n in names
            ):
                self._used.add(rule.pattern)
                enabled = rule.enable
                if rule.numerics:
                    setter = rule
        return setter if enabled else None


def _compact(formats: dict[Module, FormatName], untouched: FormatName) -> Recipe:
    """Write per-module formats as a recipe: each family's commonest, plus the exceptions.

    `untouched` is the setting for the modules that ModelOpt would leave alone.
    """
    formats = {m: untouched if name == "bf16" else name for m, name in formats.items()}
    counts: dict[ModuleFamily, Counter[FormatName]] = {}
    for module, name in formats.items():
        counts.setdefault(module.family, Counter())[name] += 1
    usual = {family: count.most_common(1)[0][0] for family, count in counts.items()}
    in_decoder = {name for module, name in formats.items() if module.family in DECODER}
    primary = cheapest_first({untouched, *in_decoder})[0]
    return Recipe(
        format=primary,
        families={f: n for f, n in usual.items() if n != (primary if f in DECODER else untouched)},
        modules={m.name: name for m, name in formats.items() if name != usual[m.family]},
    )


def _unsupported(what: str) -> Finding:
    return Finding(
        code="unsupported-recipe",
        message=f"The ModelOpt recipe asks for {what}, which Quantfront cannot build and score.",
        fix=f"Use formats from: {', '.join(name for name in FORMATS if name != 'source')}.",
    )
