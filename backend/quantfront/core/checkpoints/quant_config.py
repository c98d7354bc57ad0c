"""A checkpoint's quantization config: which modules it declares in which scheme."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, get_args

from quantfront.core.base import Finding
from quantfront.core.checkpoints.patterns import MatchBudget, Patterns
from quantfront.core.checkpoints.tensors import Layout
from quantfront.core.quantization.formats import CheckpointFormat
from quantfront.core.quantization.schemes import QuantArgs, Scheme
from quantfront.core.structure import ModuleFamily

# The values of `quant_method` that are read besides ModelOpt's and compressed-tensors'.
NativeMethod = Literal["fp8", "mxfp4", "gptq", "awq", "auto-round"]
Dialect = Literal[CheckpointFormat, NativeMethod]

EVERY_LINEAR = "Linear"
# The files in which early AutoGPTQ and AutoAWQ kept the config, with the method that each implies.
NATIVE_SIDECARS: dict[str, NativeMethod] = {
    "quantize_config.json": "gptq",
    "quant_config.json": "awq",
}
OTHER_DIALECT = "other-dialect"  # the code of findings about a quant_method that is not read


@dataclass(frozen=True, eq=False)
class ConfigGroup:
    """A quantization scheme, and the modules that a checkpoint's config applies it to."""

    name: str
    targets: tuple[str, ...]
    scheme: Scheme | None  # None for a ModelOpt algorithm that is not known here
    patterns: Patterns
    packing: str | None = None  # compressed-tensors' `format`

    @property
    def label(self) -> str:
        return self.scheme.label if self.scheme else self.name


@dataclass(frozen=True)
class Rule:
    """One entry of a native config: the modules that it covers, and their group."""

    group: ConfigGroup | None  # None leaves the modules in floats
    patterns: Patterns | None = None  # None covers any name
    families: frozenset[ModuleFamily] | None = None  # None covers any family

    def covers(self, names: Sequence[str], family: ModuleFamily) -> bool:
        if self.families is not None and family not in self.families:
            return False
        return not self.patterns or any(map(self.patterns.match, names))


@dataclass(frozen=True)
class OtherMethod:
    """A config in a `quant_method` or a packing whose tensors are not read, as bitsandbytes'."""

    name: str


@dataclass(frozen=True)
class QuantConfig:
    """A quantization config, in one shape for every tool that writes one."""

    dialect: Dialect
    layout: Layout
    key: str  # the config key or the file that it was read from
    groups: tuple[ConfigGroup, ...]
    ignore: tuple[str, ...]
    kv_cache: QuantArgs | None = None
    producer: str = ""
    is_mixed: bool = False  # True for ModelOpt's MIXED_PRECISION, which lists each layer
    extras: tuple[str, ...] = ()  # what else changes the arithmetic: transforms, sparsity
    findings: tuple[Finding, ...] = ()
    budget: MatchBudget = field(default_factory=MatchBudget)  # shared by all of its patterns
    rules: tuple[Rule, ...] = ()  # of a native config; the first that covers a module decides
    packing: str | None = None  # AutoRound's `packing_format`
    only: tuple[str, ...] = ()  # GPTQ's `modules_in_block_to_quantize`: parts of modules' names

    @property
    def is_native(self) -> bool:
        return self.dialect in get_args(NativeMethod)

    @property
    def loaded_as(self) -> str:
        """The key under which the table of runtimes lists what they load of such a checkpoint."""
        return self.packing or self.dialect

    def rule_for(self, names: Sequence[str], family: ModuleFamily) -> Rule | None:
        return next((rule for rule in self.rules if rule.covers(names, family)), None)

    @cached_property
    def ignored(self) -> Patterns:
        return Patterns(self.ignore, self.budget, globs=self.dialect == "modelopt")

    def ignores(self, names: Sequence[str], classes: Sequence[str]) -> bool:
        """True if the config excludes a module, by any of its names or its classes."""
        return any(map(self.ignored.match, names)) or not self.ignored.exact.isdisjoint(classes)

    def naming(self, names: Sequence[str]) -> list[ConfigGroup]:
        """The config groups that target a module by any of its names, in the config's order."""
        return [group for group in self.groups if any(map(group.patterns.match, names))]

    def deciding(self, naming: list[ConfigGroup], names: Sequence[str]) -> ConfigGroup:
        """The group that wins when several target a module, by compressed-tensors' rule.

        Exact names come first, and then regular expressions in alphabetical order.
        """
        if exact := [group for group in naming if not group.patterns.exact.isdisjoint(names)]:
            return exact[0]
        return min(
            naming,
            key=lambda g: min(g.patterns.first_expression(n) for n in names if g.patterns.match(n)),
        )

    def of_class(self, classes: Sequence[str]) -> ConfigGroup | None:
        """The config group that targets the first of these classes, such as Linear, if any does."""
        return next((g for each in classes for g in self.groups if each in g.patterns.exact), None)
