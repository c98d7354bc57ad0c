"""How a matrix's weights and input activations are quantized.

This is the one model of a quantization scheme. A format (see `formats`) is a scheme with a name,
and any checkpoint's config is read into schemes too. Sizes, shape rules, ModelOpt's settings,
packing and the simulated arithmetic all derive from these arguments.
"""

from dataclasses import dataclass
from typing import Literal

# How a scale is stored: as an ordinary 16- or 32-bit float, in FP8, or as an 8-bit power of two.
ScaleType = Literal["float", "e4m3", "e8m0"]
# The type of one quantized value: "e4m3", "e2m1", or "int2" to "int8".
NumberType = str
# A "method" names a class of quantization schemes that runtimes load with the same code.
QuantMethod = Literal[
    "fp8",
    "fp8-channel",
    "fp8-block",
    "w8a16-fp8",
    "nvfp4",
    "nvfp4-awq",
    "w4a16-nvfp4",
    "mxfp4",
    "mxfp8",
    "int4",
    "w8a16-int8",
    "wna16",  # integer weights of 2, 3, 5, 6 or 7 bits
    "int8",
    "int8-static",
    "w4a8-int8",
    "w4a8-fp8",
]

NVFP4_BLOCK = 16
MX_BLOCK = 32
INTEGER_BITS = range(2, 9)

_FLOAT_TYPES = {8: "e4m3", 4: "e2m1"}
# The method for each (weight type, activation type), where those two types alone decide it.
_METHODS: dict[tuple[str, str | None], QuantMethod] = {
    ("FP8", None): "w8a16-fp8",
    ("NVFP4", None): "w4a16-nvfp4",
    ("NVFP4", "NVFP4"): "nvfp4",
    ("INT4", None): "int4",
    ("INT8", None): "w8a16-int8",
    **{(f"INT{bits}", None): "wna16" for bits in (2, 3, 5, 6, 7)},
    ("INT4", "INT8"): "w4a8-int8",
    ("INT4", "FP8"): "w4a8-fp8",
}
_MX_METHODS: dict[int, QuantMethod] = {4: "mxfp4", 8: "mxfp8"}


class UnsupportedScheme(ValueError):
    """Raised by code that cannot size, build, pack or simulate a quantization scheme."""


@dataclass(frozen=True)
class QuantArgs:
    """How either the weights or the activations are quantized, in compressed-tensors' terms."""

    kind: str  # "float" or "int"
    bits: int
    # What shares a scale: tensor, channel, token, group or block. With tensor_group, each group
    # has a scale and the whole tensor has a second, global one.
    strategy: str
    group: int | None = None  # the number of columns in a group or block
    rows: int | None = None  # the number of rows in a block
    symmetric: bool = True
    dynamic: bool = False  # True if scales are computed at run time, so that none is stored
    scale_type: ScaleType = "float"

    @property
    def number_type(self) -> NumberType | None:
        """The data type of one quantized value: "e4m3" (FP8), "e2m1" (FP4), or "int2" to "int8".

        None for any other type or bit width, such as FP6, which Quantfront cannot build or
        simulate.
        """
        if self.kind == "int":
            return f"int{self.bits}" if self.bits in INTEGER_BITS else None
        return _FLOAT_TYPES.get(self.bits) if self.kind == "float" else None

    @property
    def has_global_scale(self) -> bool:
        """True if FP8 group scales are themselves scaled by one float for the whole tensor."""
        return self.strategy == "tensor_group" and self.scale_type == "e4m3"

    @property
    def is_nvfp4(self) -> bool:
        return self.has_global_scale and (self.number_type, self.group) == ("e2m1", NVFP4_BLOCK)

    @property
    def is_mx(self) -> bool:
        """True for the OCP microscaling (MX) types: floats that share a power-of-two scale."""
        arguments = (self.kind, self.strategy, self.group, self.scale_type)
        return arguments == ("float", "group", MX_BLOCK, "e8m0")

    @property
    def element(self) -> str:
        """The usual name of the data type, such as INT4, FP8, NVFP4 or MXFP4."""
        if self.kind == "int":
            return f"INT{self.bits}"
        if self.is_nvfp4:
            return "NVFP4"
        return f"MXFP{self.bits}" if self.is_mx else f"FP{self.bits}"

    @property
    def granularity(self) -> str:
        """What shares a scale, in words: "per channel", or "in groups of 128"."""
        if not self.group:
            return f"per {self.strategy}"
        if self.rows:
            return f"in blocks of {self.rows} × {self.group}"
        return f"in groups of {self.group}"

    @property
    def label(self) -> str:
        label = f"{self.element} {self.granularity}"
        return label if self.symmetric else f"asymmetric {label}"


NVFP4 = QuantArgs("float", 4, "tensor_group", NVFP4_BLOCK, scale_type="e4m3")
MXFP4 = QuantArgs("float", 4, "group", MX_BLOCK, scale_type="e8m0")
MXFP8 = QuantArgs("float", 8, "group", MX_BLOCK, scale_type="e8m0")
FP8_PER_TENSOR = QuantArgs("float", 8, "tensor")
INT8_PER_TOKEN = QuantArgs("int", 8, "token", dynamic=True)


@dataclass(frozen=True)
class Scheme:
    """How one matrix multiplication is quantized. Without `activations`, it is weight-only."""

    weights: QuantArgs
    activations: QuantArgs | None = None
    # The rest describe checkpoints from other tools. A format leaves them at their defaults.
    smoothed: bool = False  # True if a stored per-channel scale may multiply the activations first
    packed: bool | None = None  # True if integers share 32-bit words; None if the config is silent
    reordered: bool = False  # True if a stored index assigns columns to groups (GPTQ's g_idx)

    @property
    def has_static_activations(self) -> bool:
        """True if the activations have a stored scale, which takes calibration data to find."""
        return self.activations is not None and not self.activations.dynamic

    @property
    def multiplies_in_int8(self) -> bool:
        """True if both the weights and the activations are INT8."""
        activations = self.activations.number_type if self.activations else None
        return self.weights.number_type == activations == "int8"

    @property
    def packs_into_words(self) -> bool:
        """True if compressed-tensors packs the weights into 32-bit words.

        Unless a config says otherwise, it packs all integers except INT8 with quantized
        activations, which INT8 kernels read as they are.
        """
        if self.weights.kind != "int":
            return False
        if self.packed is not None:
            return self.packed
        return not (self.weights.bits == 8 and self.activations)

    @property
    def short_label(self) -> str:
        activation_bits = self.activations.bits if self.activations else 16
        return f"{self.weights.element} W{self.weights.bits}A{activation_bits}"

    @property
    def label(self) -> str:
        inputs = "float"
        if self.activations:
            timing = "dynamic" if self.activations.dynamic else "static"
            inputs = f"{timing} {self.activations.label}"
        return f"{self.short_label} (weights {self.weights.label}; inputs {inputs})"

    @property
    def method(self) -> QuantMethod | None:
        """The name of the loading code that a runtime needs for this scheme, such as "fp8-block".

        None if the scheme fits none of the classes in `QuantMethod`.
        """
        weights, inputs = self.weights, self.activations
        pair = (weights.element, inputs.element if inputs else None)
        if not _has_a_kernel(weights, inputs):
            return None
        if weights.is_mx:
            return _MX_METHODS.get(weights.bits)
        if inputs and pair == ("FP8", "FP8"):
            if weights.strategy == "block":
                return "fp8-block"
            return "fp8-channel" if inputs.dynamic or weights.strategy == "channel" else "fp8"
        if inputs and pair == ("INT8", "INT8") and weights.symmetric and not weights.group:
            return "int8" if inputs.dynamic else "int8-static"
        return "nvfp4-awq" if self.smoothed and pair == ("NVFP4", "NVFP4") else _METHODS.get(pair)


def _has_a_kernel(weights: QuantArgs, inputs: QuantArgs | None) -> bool:
    """False if the kernels for these data types take scales at another granularity or time.

    A runtime refuses such a scheme, or runs it as the nearest one that it has, which is not what
    was scored. This follows `_get_scheme_from_parts` in vLLM's compressed_tensors.py.
    """
    if weights.element == "FP8" and (weights.strategy == "group" or not weights.symmetric):
        return False
    if not inputs:
        return weights.kind != "int" or weights.strategy in ("channel", "group")
    if weights.is_mx:
        return inputs.is_mx or (inputs.number_type == "e4m3" and inputs.dynamic)
    if inputs.kind == "int":
        if inputs.dynamic:
            return inputs.strategy == "token"
        return inputs.strategy == "tensor" and weights.bits == 8
    if weights.element == "FP8":
        if weights.strategy == "block":
            return inputs.dynamic
        if inputs.dynamic:
            return not inputs.group
        return inputs.strategy == "tensor" and inputs.symmetric
    return True
