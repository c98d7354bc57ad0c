"""Parse the quantization configs of native FP8, MXFP4, GPTQ, AWQ and AutoRound checkpoints."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field

from quantfront.core.checkpoints.patterns import MatchBudget, PathPatterns, Patterns
from quantfront.core.checkpoints.quant_config import (
    EVERY_LINEAR,
    ConfigGroup,
    NativeMethod,
    OtherMethod,
    QuantConfig,
    Rule,
)
from quantfront.core.checkpoints.tensors import Layout
from quantfront.core.deployment.runtimes import EMBEDDING, EXPERTS, HEAD, Families
from quantfront.core.quantization.schemes import FP8_PER_TENSOR, MXFP4, MXFP8, QuantArgs, Scheme
from quantfront.interop.errors import FormatError

_MOST_RULES = 4096
# The characters by which runtimes tell a regular expression from a name in AutoRound's config.
_REGEX_CHARACTERS = frozenset("*+?^$()[]{}|\\")
_AUTO_ROUND_LAYOUTS: dict[str, Layout] = {
    "auto_round": "gptq_v2",
    "auto_round:gptqmodel": "gptq_v2",
    "auto_round:auto_gptq": "gptq",
    "auto_round:auto_awq": "awq",
    "auto_round:fp8": "fp8",
    "auto_round:llm_compressor": "compressed-tensors",
}

_Size = Annotated[int, Field(ge=1, le=2**20)]
_GroupSize = _Size | Literal[-1]  # -1 stands for a whole row
_Bits = Annotated[int, Field(ge=2, le=32)]
Names = Annotated[tuple[str, ...], BeforeValidator(lambda value: value or ())]
Lower = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
_OrEmpty = BeforeValidator(lambda value: value or {})


# A field without a default is one that the runtimes refuse to start without.
class _Excluding(BaseModel):
    modules_to_not_convert: Names = ()
    ignored_layers: Names = ()


class _Fp8(_Excluding):
    activation_scheme: Annotated[Literal["dynamic", "static"], Lower]
    weight_block_size: tuple[_Size, _Size] | None = None
    fmt: str | None = None
    scale_fmt: str | None = None
    store_dtype: str | None = Field(
        default=None, validation_alias=AliasChoices("store_dtype", "expert_dtype")
    )


class _GptqOverride(BaseModel):
    bits: _Bits | None = None
    group_size: _GroupSize | None = None
    sym: bool | None = None
    desc_act: bool | None = None


class _Gptq(BaseModel):
    bits: _Bits
    group_size: _GroupSize
    sym: bool
    desc_act: bool | None
    lm_head: bool = False
    checkpoint_format: Annotated[str | None, Lower] = Field(
        default=None, validation_alias=AliasChoices("checkpoint_format", "format")
    )
    is_marlin_format: bool = False
    modules_in_block_to_quantize: tuple[str | tuple[str, ...], ...] | None = None
    dynamic: Annotated[dict[str, _GptqOverride | bool | None], _OrEmpty] = {}


class _Awq(_Excluding):
    bits: _Bits = Field(validation_alias=AliasChoices("bits", "w_bit"))
    group_size: _GroupSize = Field(validation_alias=AliasChoices("group_size", "q_group_size"))
    zero_point: bool
    version: Annotated[str | None, Lower] = None
    lm_head: bool = False


class _AutoRoundLayer(BaseModel):
    bits: _Bits | None = None
    group_size: _GroupSize | tuple[_Size, _Size] | None = None
    sym: bool | None = None
    data_type: str | None = None
    act_bits: _Bits | None = None


class _AutoRound(_AutoRoundLayer):
    bits: _Bits
    group_size: _GroupSize | tuple[_Size, _Size]
    packing_format: str = Field(default="auto_round:auto_gptq", max_length=40)
    block_name_to_quantize: str | tuple[str, ...] | None = None
    extra_config: Annotated[dict[str, _AutoRoundLayer], _OrEmpty] = {}
    autoround_version: str = ""


class _Rules:
    """Collects a config's rules in order, with one group for each scheme."""

    def __init__(self) -> None:
        self.budget = MatchBudget()
        self._entries: list[tuple[Scheme | None, Patterns | None, Families | None]]
        self._entries = []
        self._listed: dict[Scheme | None, list[str]] = defaultdict(list)

    def add(self, scheme: Scheme | None, families: Families | None = None) -> None:
        """Cover some families of modules, or all. No scheme leaves them in floats."""
        self._entries.append((scheme, None, families))
        if scheme:
            self._listed[scheme] += sorted(families or [EVERY_LINEAR])

    def add_names(self, scheme: Scheme | None, entries: Sequence[str]) -> None:
        """Cover modules by their whole names, or by `re:` expressions."""
        if len(self._entries) > _MOST_RULES:
            raise FormatError(f"The config has more than {_MOST_RULES:,} rules.")
        self._entries.append((scheme, Patterns(entries, self.budget, globs=False), None))
        self._listed[scheme] += entries

    def exclude(self, declared: _Excluding) -> None:
        if paths := declared.ignored_layers or declared.modules_to_not_convert:
            self._entries.append((None, PathPatterns(paths, self.budget), None))
            self._listed[None] += paths

    def config(self, method: NativeMethod, layout: Layout, key: str) -> QuantConfig:
        nothing = Patterns((), self.budget, globs=False)
        groups = {
            scheme: ConfigGroup(scheme.short_label, tuple(targets), scheme, nothing)
            for scheme, targets in self._listed.items()
            if scheme
        }
        rules = tuple(
            Rule(groups[scheme] if scheme else None, patterns, families)
            for scheme, patterns, families in self._entries
        )
        ignore = tuple(self._listed[None])
        return QuantConfig(
            method, layout, key, tuple(groups.values()), ignore, budget=self.budget, rules=rules
        )


def read_other_config(
    key: str, declared: Mapping[str, Any], config: Mapping[str, Any]
) -> QuantConfig | OtherMethod:
    """Parse what config.json has under `key`, if it is neither ModelOpt's nor compressed-tensors'.

    Raises pydantic's ValidationError or FormatError if it is malformed.
    """
    method = declared["quant_method"].lower()[:40]
    if read := _READERS.get(method):
        return read(key, declared, config)
    return OtherMethod(method)


def _fp8(
    key: str, given: Mapping[str, Any], config: Mapping[str, Any]
) -> QuantConfig | OtherMethod:
    declared, rules = _Fp8.model_validate(given), _Rules()
    if declared.fmt and "e4m3" not in declared.fmt.lower():
        return OtherMethod(f"fp8 in the format {declared.fmt:.40}")
    is_static = declared.activation_scheme == "static"
    if declared.weight_block_size and is_static:
        raise FormatError("FP8 in blocks needs `activation_scheme: dynamic` in every runtime.")
    rules.exclude(declared)
    usual = "fp4" if config.get("model_type") == "deepseek_v4" else None
    if (config.get("expert_dtype") or declared.store_dtype or usual) in ("fp4", "mxfp4"):
        # vLLM's first choices of kernel for these experts, unlike gpt-oss's, take FP8 activations.
        rules.add(Scheme(MXFP4, replace(MXFP8, dynamic=True)), EXPERTS)
    if declared.weight_block_size:
        scheme = _fp8_blocks(*declared.weight_block_size, declared.scale_fmt == "ue8m0")
    elif is_static:
        scheme = Scheme(FP8_PER_TENSOR, FP8_PER_TENSOR)
    else:  # runtimes scale a linear layer's inputs by token, and those of experts all together
        rules.add(Scheme(FP8_PER_TENSOR, replace(FP8_PER_TENSOR, dynamic=True)), EXPERTS)
        scheme = Scheme(FP8_PER_TENSOR, QuantArgs("float", 8, "token", dynamic=True))
    rules.add(scheme)
    return rules.config("fp8", "fp8", key)


def _fp8_blocks(rows: int, columns: int, has_power_of_two_scales: bool = False) -> Scheme:
    inputs = QuantArgs("float", 8, "group", columns, dynamic=True)
    if has_power_of_two_scales:
        inputs = replace(inputs, scale_type="e8m0")
    return Scheme(QuantArgs("float", 8, "block", columns, rows), inputs)


def _mxfp4(key: str, given: Mapping[str, Any], _: Mapping[str, Any]) -> QuantConfig:
    rules = _Rules()
    rules.exclude(_Excluding.model_validate(given))
    rules.add(Scheme(MXFP4), EXPERTS)
    return rules.config("mxfp4", "mxfp4", key)


def _integers(bits: int, group_size: int, symmetric: bool, reordered: bool = False) -> Scheme:
    if bits > 8:
        raise FormatError(f"The config has integers of {bits} bits, and at most 8 are read.")
    group = group_size if group_size > 0 else None
    weights = QuantArgs("int", bits, "group" if group else "channel", group, symmetric=symmetric)
    return Scheme(weights, reordered=reordered and bool(group))


def _gptq(key: str, given: Mapping[str, Any], _: Mapping[str, Any]) -> QuantConfig | OtherMethod:
    declared, rules = _Gptq.model_validate(given), _Rules()
    packing = "marlin" if declared.is_marlin_format else declared.checkpoint_format or "gptq"
    if packing not in ("gptq", "gptq_v2"):
        return OtherMethod(f"gptq in the format {packing:.40}")

    def scheme(each: _Gptq) -> Scheme:
        return _integers(each.bits, each.group_size, each.sym, bool(each.desc_act))

    rules.add(None, EMBEDDING if declared.lm_head else EMBEDDING | HEAD)
    for pattern, override in declared.dynamic.items():
        if pattern.startswith("-:"):
            rules.add_names(None, [f"re:{pattern[2:]}"])
        elif isinstance(override, _GptqOverride):
            changed = declared.model_copy(update=override.model_dump(exclude_none=True))
            rules.add_names(scheme(changed), [f"re:{pattern.removeprefix('+:')}"])
    rules.add(scheme(declared))
    listed = declared.modules_in_block_to_quantize or ()
    only = [name for each in listed for name in ([each] if isinstance(each, str) else each)]
    config = rules.config("gptq", "gptq_v2" if packing == "gptq_v2" else "gptq", key)
    return replace(config, only=tuple(only))


def _awq(key: str, given: Mapping[str, Any], _: Mapping[str, Any]) -> QuantConfig | OtherMethod:
    declared, rules = _Awq.model_validate(given), _Rules()
    if declared.version not in (None, "gemm"):
        return OtherMethod(f"awq in the version {declared.version:.40}")
    if declared.bits != 4:
        return OtherMethod(f"awq in {declared.bits} bits")
    rules.add(None, EMBEDDING if declared.lm_head else EMBEDDING | HEAD)
    rules.exclude(declared)
    # AWQ's kernels subtract the stored zero points whatever `zero_point` says.
    rules.add(_integers(declared.bits, declared.group_size, symmetric=False))
    return rules.config("awq", "awq", key)


def _auto_round(
    key: str, given: Mapping[str, Any], _: Mapping[str, Any]
) -> QuantConfig | OtherMethod:
    declared, rules = _AutoRound.model_validate(given), _Rules()
    if not (layout := _AUTO_ROUND_LAYOUTS.get(declared.packing_format)):
        return OtherMethod(f"auto-round in the packing format {declared.packing_format}")
    schemes: dict[str | None, Scheme | None] = {}
    for name, override in [(None, _AutoRoundLayer()), *declared.extra_config.items()]:
        layer = declared.model_copy(update=override.model_dump(exclude_none=True))
        schemes[name] = _auto_round_scheme(layer, layout)
        if layer.bits < 16 and not schemes[name]:
            kind = f"W{layer.bits}A{layer.act_bits or 16} {layer.data_type or 'int':.20}"
            return OtherMethod(
                f"auto-round's {kind} in the packing format {declared.packing_format}"
            )
    exact, expressions = defaultdict(list), []
    for name, scheme in schemes.items():
        if name and _REGEX_CHARACTERS.isdisjoint(name):
            exact[scheme].append(name)
        elif name:
            expressions.append((scheme, [f"re:.*?(?:{name})"]))
    for scheme, entries in [*exact.items(), *expressions]:
        rules.add_names(scheme, entries)
    rules.add(None, EMBEDDING | HEAD)
    if blocks := declared.block_name_to_quantize:
        prefixes = blocks.split(",") if isinstance(blocks, str) else blocks
        rules.add_names(schemes[None], [f"re:{re.escape(prefix)}" for prefix in prefixes])
    else:
        rules.add(schemes[None])
    return replace(
        rules.config("auto-round", layout, key),
        packing=declared.packing_format,
        producer=f"AutoRound {declared.autoround_version:.40}".strip(),
    )


def _auto_round_scheme(layer: _AutoRound, layout: Layout) -> Scheme | None:
    """The scheme of one of AutoRound's layers. None if it is in floats, or is not known here."""
    kind, size, input_bits = layer.data_type or "int", layer.group_size, layer.act_bits or 16
    if layout == "fp8":
        is_known = kind in ("fp", "fp8") and layer.bits == input_bits == 8
        return _fp8_blocks(*size) if is_known and isinstance(size, tuple) else None
    if layout == "compressed-tensors":
        types = {4: MXFP4, 8: MXFP8}
        if "mx_fp" not in kind or layer.bits not in types or input_bits not in (*types, 16):
            return None
        inputs = replace(types[input_bits], dynamic=True) if input_bits in types else None
        return Scheme(types[layer.bits], inputs)
    if kind != "int" or isinstance(size, tuple) or layer.bits > 8 or input_bits < 16:
        return None
    if layout == "awq":
        return _integers(4, size, symmetric=False) if layer.bits == 4 else None
    return _integers(layer.bits, size, layer.sym is not False)


_Reader = Callable[[str, Mapping[str, Any], Mapping[str, Any]], QuantConfig | OtherMethod]
_READERS: dict[str, _Reader] = {
    "fp8": _fp8,
    "mxfp4": _mxfp4,
    "gptq": _gptq,
    "gptq_marlin": _gptq,
    "awq": _awq,
    "awq_marlin": _awq,
    "auto-round": _auto_round,
}
