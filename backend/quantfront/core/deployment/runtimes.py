"""The table of which runtime loads which scheme, for which module family and GPU.

Planning, the checks on an export and the inspection of any checkpoint all ask this table. A runtime
loads only what is listed here. The entries follow the source of vLLM 0.36, SGLang 1.0.1 and
Ascend's cann-recipes-infer, and the docs of TensorRT-LLM. `model_support` has the rules that also
depend on the model type.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from quantfront.core.deployment.model_support import names
from quantfront.core.deployment.runtime_names import SGLANG_MOVES_ENTRIES
from quantfront.core.quantization.formats import (
    FORMATS,
    CheckpointFormat,
    FormatName,
    format_with,
    scheme_of,
)
from quantfront.core.quantization.packing import is_packed_directly
from quantfront.core.quantization.schemes import QuantMethod, Scheme
from quantfront.core.structure import ModuleFamily

RuntimeName = Literal["vllm", "sglang", "trtllm"]


class Use(NamedTuple):
    """A kind of layer, and a quantized format that a recipe gives it."""

    family: ModuleFamily
    format: FormatName
    released: Scheme | None = None  # the source's scheme, if the format is `source`
    in_draft: bool = False  # True for a layer of a draft (MTP) block
    has_zero_points: bool = False  # True for asymmetric integers


Families = frozenset[ModuleFamily]
LINEAR: Families = frozenset(
    (
        "attention",
        "linear_attention",
        "mlp",
        "shared_experts",
        "router",
        "adapter",
        "vision",
        "other",
    )
)
HEAD: Families = frozenset(("head",))
EXPERTS: Families = frozenset(("routed_experts",))
EMBEDDING: Families = frozenset(("embedding",))
MATMULS = LINEAR | HEAD | EXPERTS


def from_sm(sm: int) -> range:
    """The compute capabilities from `sm` up, where 90 stands for 9.0."""
    return range(sm, 1000)


@dataclass(frozen=True)
class Support:
    """The GPUs and module families for which a runtime loads a scheme."""

    sm: range  # compute capabilities, including those that fall back to weight-only kernels
    families: Families
    with_zero_points: Families = frozenset()  # those for which it loads asymmetric integers too

    def covers(self, family: ModuleFamily, sm: int | None, symmetric: bool = True) -> bool:
        """True if the family and the GPU are listed. With no `sm`, the GPU is not checked."""
        families = self.families if symmetric else self.with_zero_points
        return family in families and (sm is None or sm in self.sm)


@dataclass(frozen=True)
class Loader:
    """What one runtime loads from one checkpoint format, such as ModelOpt's or GPTQ."""

    formats: dict[FormatName, Support] = field(default_factory=dict)  # what a recipe may use
    # Schemes that are not formats, and that only a checkpoint from another tool can hold.
    methods: dict[QuantMethod, Support] = field(default_factory=dict)
    reorders: bool = False  # True if it loads GPTQ's `actorder: group`
    # A "mix" is a checkpoint with several formats, whose ModelOpt config lists every layer.
    vision_needs_a_mix: bool = False
    mix_needs_nvfp4: bool = False
    no_mix_in: frozenset[str] = frozenset()  # model types

    def loads_format(
        self, name: FormatName, family: ModuleFamily, sm: int | None, symmetric: bool = True
    ) -> bool:
        return name in self.formats and self.formats[name].covers(family, sm, symmetric)

    def loads_scheme(self, scheme: Scheme, family: ModuleFamily, sm: int | None) -> bool:
        """True if the runtime loads a checkpoint's scheme for this module family and GPU."""
        symmetric = scheme.weights.symmetric
        name = None if scheme.smoothed else format_with(scheme)
        if name and self.loads_format(name, family, sm):
            return True
        if not (method := scheme.method):
            return False
        if method in self.methods and self.methods[method].covers(family, sm, symmetric):
            return True
        # If a format has the name of this class of schemes, as "int4" does, support for the format
        # covers the whole class, such as INT4 with any group size.
        is_listed = self.loads_format(method, family, sm, symmetric)
        return is_listed and scheme_of(method).method == method

    def loads(self, use: Use, sm: int | None) -> bool:
        if use.released:
            return self.loads_scheme(use.released, use.family, sm)
        return self.loads_format(use.format, use.family, sm, symmetric=not use.has_zero_points)

    def loads_all(self, uses: Collection[Use], sm: int | None, model_type: str | None) -> bool:
        """True if the runtime loads one checkpoint that holds all of these formats."""
        if not all(self.loads(use, sm) for use in uses):
            return False
        formats = {use.format for use in uses if not use.released}
        if len(formats) <= 1:
            return not (self.vision_needs_a_mix and any(use.family == "vision" for use in uses))
        if self.mix_needs_nvfp4 and not any(scheme_of(name).weights.is_nvfp4 for name in formats):
            return False
        return model_type not in self.no_mix_in


@dataclass(frozen=True)
class Runtime:
    label: str
    loaders: dict[CheckpointFormat, Loader]  # the preferred checkpoint format first
    # What it loads of other tools' checkpoints, by `quant_method` or by AutoRound's packing format.
    native: dict[str, Loader]
    other_methods: frozenset[str]  # each `quant_method` that it loads but Quantfront cannot read
    weight_only: frozenset[QuantMethod] = frozenset()  # it runs these with float activations

    def ignores_activations(self, scheme: Scheme) -> bool:
        """True if the runtime by default leaves this scheme's activations in floats."""
        return scheme.activations is not None and scheme.method in self.weight_only

    def dialect_for(
        self, uses: Collection[Use], sm: int | None, model_type: str | None = None
    ) -> CheckpointFormat | None:
        """The preferred checkpoint format in which the runtime can load a recipe, or None."""
        writable = dialects_for(uses)
        able = (d for d, each in self.loaders.items() if each.loads_all(uses, sm, model_type))
        return next((dialect for dialect in able if dialect in writable), None)


def dialects_for(uses: Collection[Use]) -> tuple[CheckpointFormat, ...]:
    """The checkpoint formats in which an export with these layers can be written.

    Only compressed-tensors can describe the source's schemes beside others. Quantized draft blocks
    need it too, since SGLang builds the draft blocks of a ModelOpt NVFP4 checkpoint in floats. So
    do the schemes that ModelOpt does not export.
    """

    def is_direct(use: Use) -> bool:
        return is_packed_directly(scheme_of(use.format, symmetric=not use.has_zero_points))

    if any(use.released or use.in_draft or is_direct(use) for use in uses):
        return ("compressed-tensors",)
    return ("modelopt", "compressed-tensors")


def register_support(
    runtime: RuntimeName, checkpoint_format: CheckpointFormat, name: FormatName, support: Support
) -> None:
    """Declare that a runtime loads a registered format from this checkpoint format."""
    if name not in FORMATS or not FORMATS[name].scheme:
        raise ValueError(f"'{name}' is not a quantized format. Call register_format first.")
    listed = RUNTIMES[runtime].loaders[checkpoint_format].formats
    if name in listed:
        raise ValueError(f"{runtime} already has an entry for '{name}' in {checkpoint_format}.")
    listed[name] = support


def _each(sm: int, families: Families, *methods: QuantMethod) -> dict[QuantMethod, Support]:
    return dict.fromkeys(methods, Support(from_sm(sm), families))


_FP8_METHODS: tuple[QuantMethod, ...] = ("fp8", "fp8-channel", "fp8-block")
_MARLIN_METHODS: tuple[QuantMethod, ...] = ("int4", "w8a16-int8")
_MXFP4_EXPERTS = _each(80, EXPERTS, "mxfp4")
_AWQ = Loader(methods={"int4": Support(from_sm(75), MATMULS, MATMULS)})

RUNTIMES: dict[RuntimeName, Runtime] = {
    "vllm": Runtime(
        "vLLM",
        {
            "modelopt": Loader(
                {
                    "fp8": Support(from_sm(80), MATMULS),
                    "fp8-channel": Support(from_sm(80), LINEAR | HEAD),
                    "nvfp4": Support(from_sm(75), MATMULS),
                    "w4a16-nvfp4": Support(from_sm(75), MATMULS),
                },
                {
                    "fp8-block": Support(from_sm(80), MATMULS),
                    "mxfp8": Support(from_sm(80), MATMULS),
                    "w8a16-fp8": Support(from_sm(80), LINEAR | HEAD),
                },
                vision_needs_a_mix=True,
            ),
            "compressed-tensors": Loader(
                {
                    "fp8": Support(from_sm(75), MATMULS),
                    "fp8-channel": Support(from_sm(75), MATMULS),
                    "nvfp4": Support(from_sm(75), MATMULS),
                    "w4a16-nvfp4": Support(from_sm(75), MATMULS),
                    # Its embedding has no zero points, and would leave stored ones out.
                    "int4": Support(from_sm(75), MATMULS | EMBEDDING, MATMULS),
                    "w8a16": Support(from_sm(75), MATMULS | EMBEDDING, MATMULS),
                    **dict.fromkeys(
                        ("w2a16", "w3a16", "w5a16", "w6a16"), Support(from_sm(75), MATMULS, MATMULS)
                    ),
                    "int8": Support(from_sm(75), MATMULS),
                    # Its output head loads only scales that have a row for each token.
                    "fp8-block": Support(from_sm(75), LINEAR | EXPERTS),
                    "mxfp4": Support(from_sm(80), MATMULS),
                    "mxfp8": Support(from_sm(80), MATMULS),
                    "w4a8": Support(range(90, 91), LINEAR | EXPERTS),
                    # It has a kernel for such experts only on a CPU.
                    "w4a8-int8": Support(from_sm(75), LINEAR | HEAD, LINEAR | HEAD),
                },
                {
                    "w8a16-fp8": Support(from_sm(75), MATMULS),
                    "w8a16-int8": Support(from_sm(75), MATMULS | EMBEDDING, MATMULS),
                    "int8-static": Support(from_sm(75), MATMULS),
                    "wna16": Support(from_sm(75), MATMULS, MATMULS),
                },
            ),
        },
        {
            "fp8": Loader(methods=_each(75, LINEAR | EXPERTS, *_FP8_METHODS) | _MXFP4_EXPERTS),
            "mxfp4": Loader(methods=_MXFP4_EXPERTS),
            "gptq": Loader(methods=_each(75, MATMULS, *_MARLIN_METHODS)),
            "awq": _AWQ,
            "auto_round:auto_gptq": Loader(methods=_each(75, MATMULS, *_MARLIN_METHODS, "wna16")),
            "auto_round:auto_awq": _AWQ,
            "auto_round:fp8": Loader(methods=_each(75, LINEAR | EXPERTS, "fp8-block")),
            "auto_round:llm_compressor": Loader(
                methods=_each(80, LINEAR | EXPERTS, "mxfp4", "mxfp8")
            ),
        },
        names("experts_int8 fbgemm_fp8 humming mxfp8 quark torchao w4afp8"),
        # Marlin and Machete come before Humming, the only kernel that rounds these activations.
        weight_only=frozenset(("w4a8-int8",)),
    ),
    "sglang": Runtime(
        "SGLang",
        {
            "modelopt": Loader(
                {
                    "fp8": Support(from_sm(89), MATMULS),
                    "nvfp4": Support(from_sm(80), MATMULS),
                    "w4a16-nvfp4": Support(from_sm(80), MATMULS),
                },
                {
                    "nvfp4-awq": Support(from_sm(80), MATMULS),
                    "mxfp8": Support(from_sm(80), MATMULS),
                },
                mix_needs_nvfp4=True,
                # For these model types SGLang rewrites plain layer names, and a mixed-format
                # ModelOpt config cannot use patterns instead.
                no_mix_in=SGLANG_MOVES_ENTRIES,
            ),
            "compressed-tensors": Loader(
                {
                    "fp8": Support(from_sm(80), MATMULS),
                    "fp8-channel": Support(from_sm(80), MATMULS),
                    "nvfp4": Support(from_sm(80), MATMULS),
                    "w4a16-nvfp4": Support(from_sm(80), MATMULS),
                    # Its experts expect zero points in another shape than the files have.
                    "int4": Support(from_sm(80), MATMULS, LINEAR | HEAD),
                    "w8a16": Support(from_sm(80), MATMULS),  # Marlin has 4-bit zero points only
                    "int8": Support(from_sm(80), LINEAR | HEAD),
                    "fp8-block": Support(from_sm(80), LINEAR | EXPERTS),
                    "mxfp4": Support(from_sm(80), MATMULS),
                    "w4a8": Support(range(90, 91), EXPERTS),
                    # It has a scheme for MXFP8 too, which refuses every device but Intel's.
                },
                {
                    "w8a16-fp8": Support(from_sm(80), LINEAR | HEAD),
                    "w8a16-int8": Support(from_sm(80), MATMULS),
                    "int8-static": Support(from_sm(80), LINEAR | HEAD),
                },
                reorders=True,
            ),
        },
        {
            "fp8": Loader(methods=_each(80, LINEAR | EXPERTS, *_FP8_METHODS) | _MXFP4_EXPERTS),
            "mxfp4": Loader(methods=_MXFP4_EXPERTS),
            "gptq": Loader(methods=_each(80, MATMULS, *_MARLIN_METHODS), reorders=True),
            "awq": _AWQ,
            "auto_round:auto_gptq": Loader(methods=_each(80, MATMULS, *_MARLIN_METHODS)),
            "auto_round:auto_awq": _AWQ,
        },
        names("bitsandbytes blockwise_int8 humming mxfp8 quark w4afp8 w8a8_fp8 w8a8_int8"),
        weight_only=frozenset(("mxfp4",)),
    ),
    "trtllm": Runtime(
        "TensorRT-LLM",
        {
            "modelopt": Loader(
                {
                    "fp8": Support(from_sm(89), MATMULS),
                    "nvfp4": Support(from_sm(100), MATMULS),
                    "int4": Support(range(80, 91), MATMULS),
                },
                {
                    "mxfp4": Support(from_sm(100), MATMULS),
                    "w4a8-fp8": Support(range(89, 91), MATMULS),
                },
            ),
            "compressed-tensors": Loader(
                {
                    "fp8-channel": Support(from_sm(89), MATMULS),
                    "nvfp4": Support(from_sm(100), MATMULS),
                    "fp8-block": Support(from_sm(89), MATMULS),
                },
                {"mxfp4": Support(from_sm(100), MATMULS)},
            ),
        },
        {
            "fp8": Loader(methods=_each(90, LINEAR | EXPERTS, "fp8-block")),
            "mxfp4": Loader(methods=_each(90, EXPERTS, "mxfp4")),
        },
        frozenset(),
    ),
}

_NO_GPU = range(0)
# A checkpoint can be inspected for Ascend NPUs, but a search cannot target them.
ASCEND = Runtime(
    "Ascend",
    {
        "modelopt": Loader(),
        "compressed-tensors": Loader(
            methods={
                "int8": Support(_NO_GPU, MATMULS),
                "mxfp4": Support(_NO_GPU, MATMULS),
                "fp8-block": Support(_NO_GPU, LINEAR | HEAD),
                "mxfp8": Support(_NO_GPU, LINEAR | HEAD),
                "w4a8-int8": Support(_NO_GPU, EXPERTS),
                "int4": Support(_NO_GPU, EXPERTS),
            },
        ),
    },
    {},
    frozenset(),
)
