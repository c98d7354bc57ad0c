"""Parse the quantization config of a ModelOpt, compressed-tensors or other checkpoint."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, ValidationError

from quantfront.core.base import Finding, warning
from quantfront.core.checkpoints.patterns import MatchBudget, PatternError, Patterns
from quantfront.core.checkpoints.quant_config import (
    EVERY_LINEAR,
    NATIVE_SIDECARS,
    ConfigGroup,
    OtherMethod,
    QuantConfig,
)
from quantfront.core.quantization.formats import GROUP_SIZES, scheme_of
from quantfront.core.quantization.schemes import FP8_PER_TENSOR, NVFP4, QuantArgs, Scheme
from quantfront.interop.checkpoints.native_config import Lower, Names, read_other_config
from quantfront.interop.errors import FormatError
from quantfront.interop.model_source import QUANTIZATION_KEYS

SIDECAR = "hf_quant_config.json"

_MIXED = "MIXED_PRECISION"
_SMOOTHED_INT4 = replace(scheme_of("int4", GROUP_SIZES[0]), smoothed=True)
# The scheme that each value of ModelOpt's `quant_algo` stands for.
_ALGORITHMS = {
    "FP8": scheme_of("fp8"),
    "FP8_PER_CHANNEL_PER_TOKEN": scheme_of("fp8-channel"),
    "FP8_PB_WO": scheme_of("fp8-block"),
    "MXFP8": scheme_of("mxfp8"),
    "W8A16_FP8": Scheme(FP8_PER_TENSOR),
    "NVFP4": scheme_of("nvfp4"),
    "NVFP4_AWQ": replace(scheme_of("nvfp4"), smoothed=True),
    "W4A16_NVFP4": scheme_of("w4a16-nvfp4"),
    "W4A16_AWQ": _SMOOTHED_INT4,
    "W4A8_AWQ": replace(_SMOOTHED_INT4, activations=FP8_PER_TENSOR),
    "W8A16": Scheme(QuantArgs("int", 8, "channel")),
    "W8A8_SQ_PER_CHANNEL": Scheme(
        QuantArgs("int", 8, "channel"), QuantArgs("int", 8, "tensor"), smoothed=True
    ),
}
_CACHES = {"FP8": FP8_PER_TENSOR, "INT8": QuantArgs("int", 8, "tensor"), "NVFP4": NVFP4}
_IS_PACKED: dict[str | None, bool] = {
    "pack-quantized": True,
    "int-quantized": False,
    "naive-quantized": False,
}
_MOST_GROUPS = 4096

_Size = Annotated[int, Field(ge=-1, le=2**20)]
_Block = BeforeValidator(lambda value: value.split("x") if isinstance(value, str) else value)


class _Args(BaseModel):
    num_bits: int = Field(default=8, ge=1, le=32)
    type: Annotated[Literal["int", "float"], Lower] = "int"
    strategy: Annotated[str | None, Lower] = None
    group_size: _Size | None = None
    block_structure: Annotated[tuple[_Size, _Size] | None, _Block] = None
    symmetric: bool = True
    dynamic: bool | Literal["local"] = False
    actorder: Annotated[bool | str | None, Lower] = None

    def to_args(self) -> QuantArgs | None:
        """Convert a compressed-tensors `weights` or activations entry. None if 16 bits or more."""
        if self.num_bits >= 16:
            return None
        size = self.group_size or 0
        if self.strategy:
            strategy = self.strategy
        elif size > 0:
            strategy = "group"
        else:  # compressed-tensors writes a group size of -1 for a whole row
            strategy = "channel" if size else "tensor"
        rows, group = None, size if strategy in ("group", "tensor_group") else None
        if strategy == "block":
            rows, group = self.block_structure or (0, 0)
        if min(each for each in (rows, group, 1) if each is not None) < 1:
            raise FormatError(
                f"A scheme has the strategy {strategy}, but no size for it. It needs a group_size "
                "or a block_structure."
            )
        args = QuantArgs(
            self.type,
            self.num_bits,
            strategy[:40],
            group,
            rows,
            self.symmetric,
            self.dynamic is True,
        )
        # Runtimes infer the scales' type from these arguments, and older configs do not state it.
        if (nvfp4 := replace(args, scale_type="e4m3")).is_nvfp4:
            return nvfp4
        if (mx := replace(args, scale_type="e8m0")).is_mx:
            return mx
        return args


class _Scheme(BaseModel):
    targets: Names = ()
    format: Annotated[str | None, Lower] = None
    weights: _Args | None = None
    input_activations: _Args | None = None
    output_activations: _Args | None = None


class _CompressedTensors(BaseModel):
    config_groups: dict[str, _Scheme] = Field(default={}, max_length=_MOST_GROUPS)
    ignore: Names = ()
    kv_cache_scheme: _Args | None = None
    format: Annotated[str | None, Lower] = None
    version: str | None = None
    sparsity_config: dict[str, Any] | None = None
    transform_config: dict[str, Any] | None = None


class _Layer(BaseModel):
    quant_algo: str = Field(max_length=100)
    group_size: _Size | None = None


class _ModelOpt(_Layer):
    quantized_layers: dict[str, _Layer] | None = None
    ignore: Names = Field(default=(), validation_alias=AliasChoices("ignore", "exclude_modules"))
    kv_cache_quant_algo: str | None = None
    kv_cache_scheme: _Args | str | None = None
    config_groups: dict[str, _Scheme] = {}
    producer: dict[str, Any] = {}

    @property
    def kv_cache(self) -> QuantArgs | None:
        given = self.kv_cache_scheme or self.kv_cache_quant_algo
        if not isinstance(given, str):
            return given.to_args() if given else None
        if given.upper() not in _CACHES:
            raise FormatError(f"The config's KV cache type, {given:.40}, is unknown to Quantfront.")
        return _CACHES[given.upper()]

    @property
    def version(self) -> str:
        return f"{self.producer.get('version', '')}"[:40]


def read_quant_config(
    config: Mapping[str, Any], sidecar: Mapping[str, Any] | None, sidecar_name: str = SIDECAR
) -> QuantConfig | OtherMethod | None:
    """Parse the quantization config in config.json, or else in a file beside it.

    `sidecar` is the content of that file, by default ModelOpt's hf_quant_config.json.
    Returns None if neither declares quantization.
    """
    parts = [part for part in (config, config.get("text_config")) if isinstance(part, Mapping)]
    beside = sidecar
    if sidecar is not None and sidecar_name in NATIVE_SIDECARS:
        beside, sidecar = {"quant_method": NATIVE_SIDECARS[sidecar_name], **sidecar}, None
    key, declared = next(
        ((key, part[key]) for part in parts for key in QUANTIZATION_KEYS if part.get(key)),
        (sidecar_name, beside),
    )
    if declared is None:
        return None
    if not isinstance(declared, Mapping):
        raise FormatError(f"The checkpoint's {key} is not an object.")
    method = str(declared.get("quant_method") or "").lower().replace("_", "-")
    try:
        # ModelOpt writes config_groups too, so that key does not show which tool made the config.
        if method.startswith("modelopt") or declared is sidecar or "quant_algo" in declared:
            return _modelopt(key, declared, None if declared is sidecar else sidecar)
        if method in ("compressed-tensors", "sparseml"):
            return _compressed_tensors(key, _CompressedTensors.model_validate(declared))
        if isinstance(declared.get("quant_method"), str) and method:
            return read_other_config(key, declared, config)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"]))
        raise FormatError(f"In the checkpoint's {key}, {place:.200}: {fault['msg']}.") from error
    except PatternError as error:
        raise FormatError(str(error)) from error
    raise FormatError(f"The checkpoint's {key} names no quant_method.")


def _compressed_tensors(key: str, declared: _CompressedTensors) -> QuantConfig:
    groups, sparsity, budget = [], declared.sparsity_config or {}, MatchBudget()
    for name, group in declared.config_groups.items():
        if group.weights and (weights := group.weights.to_args()):
            inputs = group.input_activations.to_args() if group.input_activations else None
            if inputs and inputs.is_mx and weights.rows:  # FP8 blocks that happen to be 32 wide
                inputs = replace(inputs, scale_type="float")
            reordered = bool(weights.group) and group.weights.actorder in (True, "group", "dynamic")
            packing = group.format or declared.format
            scheme = Scheme(weights, inputs, packed=_IS_PACKED.get(packing), reordered=reordered)
            patterns = Patterns(group.targets, budget, globs=False)
            groups.append(ConfigGroup(name, group.targets, scheme, patterns, packing))
    # The ignore list is matched later, by callers that expect only a `FormatError` from here.
    Patterns(declared.ignore, MatchBudget(), globs=False)
    schemes = declared.config_groups.values()
    extras = {
        "transform_config": declared.transform_config,
        "sparsity_config": sparsity.get("format", "dense") != "dense",
        "scheme for outputs": any(group.output_activations for group in schemes),
        "scheme for inputs alone": any(g.input_activations and not g.weights for g in schemes),
    }
    return QuantConfig(
        "compressed-tensors",
        "compressed-tensors",
        key,
        tuple(groups),
        declared.ignore,
        declared.kv_cache_scheme.to_args() if declared.kv_cache_scheme else None,
        f"compressed-tensors {declared.version or '':.40}".strip(),
        extras=tuple(name for name, is_there in extras.items() if is_there),
        budget=budget,
    )


def _modelopt(key: str, given: Mapping[str, Any], sidecar: Mapping[str, Any] | None) -> QuantConfig:
    """Parse a ModelOpt config. As in the runtimes, hf_quant_config.json only fills its gaps."""
    declared, beside = _parse_modelopt(given), sidecar and _parse_modelopt(sidecar)
    layers = declared.quantized_layers or (beside.quantized_layers if beside else None)
    by_algorithm: dict[tuple[str, int | None], list[str]] = defaultdict(list)
    is_mixed = declared.quant_algo.upper() == _MIXED
    if not is_mixed:
        sizes = [g.weights.group_size for g in declared.config_groups.values() if g.weights]
        size = (
            declared.group_size
            or next(iter(sizes), None)
            or (beside.group_size if beside else None)
        )
        by_algorithm[declared.quant_algo.upper(), size] = [EVERY_LINEAR]
    elif not layers:
        raise FormatError(f"The config is {_MIXED}, but lists no quantized_layers.")
    else:
        for name, layer in layers.items():
            by_algorithm[layer.quant_algo.upper(), layer.group_size].append(name)
    if len(by_algorithm) > _MOST_GROUPS:
        raise FormatError(f"The config has more than {_MOST_GROUPS:,} schemes.")
    budget = MatchBudget()
    groups = tuple(
        ConfigGroup(
            algorithm, tuple(names), _scheme(algorithm, size), Patterns(names, budget, globs=False)
        )
        for (algorithm, size), names in by_algorithm.items()
    )
    return QuantConfig(
        "modelopt",
        "modelopt",
        key,
        groups,
        declared.ignore,
        declared.kv_cache or (beside.kv_cache if beside else None),
        f"ModelOpt {declared.version}".strip(),
        is_mixed,
        findings=(
            *_check_config_groups(declared, groups),
            *(_check_sidecar(declared, beside) if beside else ()),
        ),
        budget=budget,
    )


def _parse_modelopt(given: Mapping[str, Any]) -> _ModelOpt:
    inner = given.get("quantization")
    return _ModelOpt.model_validate({**given, **inner} if isinstance(inner, Mapping) else given)


def _scheme(algorithm: str, group_size: int | None) -> Scheme | None:
    scheme = _ALGORITHMS.get(algorithm)
    if (
        scheme
        and scheme.weights.strategy == "group"
        and scheme.weights.kind == "int"
        and group_size
        and group_size > 0
    ):
        return replace(scheme, weights=replace(scheme.weights, group=group_size))
    return scheme


def _check_config_groups(declared: _ModelOpt, groups: tuple[ConfigGroup, ...]) -> Iterator[Finding]:
    """Warn where `config_groups` quantizes activations that `quant_algo` leaves in floats."""
    for name, stated in declared.config_groups.items():
        inputs = stated.input_activations
        for group in groups:
            is_weight_only = group.scheme and not group.scheme.activations
            if inputs and is_weight_only and not group.patterns.exact.isdisjoint(stated.targets):
                yield warning(
                    "config-groups",
                    f"{name:.40} declares {inputs.num_bits}-bit inputs for layers that are "
                    f"{group.name}.",
                    "Runtimes follow quant_algo. Tools that read config_groups may not. No "
                    "action is needed to serve the checkpoint.",
                )


def _check_sidecar(declared: _ModelOpt, sidecar: _ModelOpt) -> Iterator[Finding]:
    """Warn where config.json and ModelOpt's hf_quant_config.json disagree."""

    def facts(side: _ModelOpt) -> dict[str, object]:
        return {
            "quant_algo": side.quant_algo.upper(),
            "the KV cache": side.kv_cache.element if side.kv_cache else "none",
            "the producer's version": side.version,
            "quantized_layers": side.quantized_layers,
            "the exclusions": set(side.ignore),
        }

    for (what, ours), theirs in zip(facts(declared).items(), facts(sidecar).values(), strict=True):
        if ours != theirs and ours is not None:
            values = f": {ours} here, {theirs} there" if isinstance(ours, str) else ""
            yield warning(
                "sidecar",
                f"config.json and {SIDECAR} disagree on {what}{values}.",
                "Runtimes differ in which file they read. Ask the producer to make the two agree.",
            )
