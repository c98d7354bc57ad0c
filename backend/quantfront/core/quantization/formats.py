"""The registry of formats: named ways to quantize weights and activations, such as `fp8`."""

import re
from dataclasses import dataclass, replace
from math import lcm
from typing import Annotated, Literal

from quantfront.core.quantization.registry import RegisteredIn
from quantfront.core.quantization.schemes import (
    FP8_PER_TENSOR,
    INT8_PER_TOKEN,
    MXFP4,
    MXFP8,
    NVFP4,
    QuantArgs,
    Scheme,
    UnsupportedScheme,
)

CheckpointFormat = Literal["modelopt", "compressed-tensors"]
KvCache = Literal["bf16", "fp8"]

FLOAT_BYTES = 2
GROUP_SIZES = (128, 64, 32)  # the sizes that the runtimes' integer kernels take, cheapest first

_TYPICAL_ROW = 1600  # weights; one 16-bit scale for such a row adds 0.01 bits to each


@dataclass(frozen=True)
class NumberFormat:
    """A format's display label and its quantization scheme.

    Two settings have no scheme of their own: unquantized `bf16`, and `source`, which keeps each
    module as the source model has it.
    """

    label: str
    scheme: Scheme | None

    @property
    def bits(self) -> float:
        """Bits per weight, scales included, for a typical matrix. Formats are ranked by this.

        `source` ranks with `bf16`, as it loses nothing. Its real bits depend on the module.
        """
        return typical_bits(self.scheme)

    @property
    def weight_bits(self) -> int:
        """The bits of one weight, without its scales."""
        return self.scheme.weights.bits if self.scheme else 8 * FLOAT_BYTES

    @property
    def takes_group_size(self) -> bool:
        """True if the weights are in groups whose size the recipe chooses."""
        weights = self.scheme.weights if self.scheme else None
        return weights is not None and weights.strategy == "group" and weights.group is None

    @property
    def takes_zero_points(self) -> bool:
        """True for weight-only integers in groups, which `symmetric: false` applies to."""
        if not self.scheme or self.scheme.activations:
            return False
        return (self.scheme.weights.kind, self.scheme.weights.strategy) == ("int", "group")

    @property
    def quantizes_activations(self) -> bool:
        return self.scheme is not None and self.scheme.activations is not None

    @property
    def has_static_activations(self) -> bool:
        """True if the activations have a stored scale, which takes calibration data to find."""
        return self.scheme is not None and self.scheme.has_static_activations


FORMATS: dict[str, NumberFormat] = {
    "bf16": NumberFormat("BF16", None),
    "source": NumberFormat("as released", None),
}

FormatName = Annotated[str, RegisteredIn(FORMATS)]


def register_format(name: str, label: str, scheme: Scheme) -> None:
    """Add a format, so that specs, stored recipes and the API accept its name.

    Weights in groups with no `group` take the recipe's group size. No runtime loads the format
    until `runtimes.register_support` lists it. Raises `UnsupportedScheme` if the scheme's arguments
    contradict each other, or if its size could not be computed.
    """
    if not re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", name):
        raise ValueError(f"The format name '{name}' must be lower-case words joined by hyphens.")
    if name in FORMATS:
        raise ValueError(f"A format named '{name}' is already registered. Choose another name.")
    if twin := next((other for other, each in FORMATS.items() if each.scheme == scheme), None):
        raise ValueError(f"The format '{name}' has the same scheme as '{twin}'.")
    if fault := _fault_in(scheme):
        raise UnsupportedScheme(f"The format '{name}' cannot be registered: {fault}.")
    FORMATS[name] = NumberFormat(label, scheme)


def scheme_of(name: FormatName, group_size: int | None = None, symmetric: bool = True) -> Scheme:
    """The scheme of a quantized format, with a recipe's settings wherever the format takes them."""
    number_format = FORMATS[name]
    if not (scheme := number_format.scheme):
        raise ValueError(f"'{name}' is not a quantized format, so it has no scheme.")
    if number_format.takes_group_size:
        scheme = replace(scheme, weights=replace(scheme.weights, group=group_size))
    if number_format.takes_zero_points and not symmetric:
        scheme = replace(scheme, weights=replace(scheme.weights, symmetric=False))
    return scheme


def format_with(scheme: Scheme) -> FormatName | None:
    """The format that has this scheme's weight and activation arguments, if one is registered."""
    wanted = Scheme(scheme.weights, scheme.activations)
    any_group_size = Scheme(replace(scheme.weights, group=None), scheme.activations)
    names = {each.scheme: name for name, each in FORMATS.items()}
    return names.get(wanted) or names.get(any_group_size)


def typical_bits(scheme: Scheme | None) -> float:
    """Bits per weight, scales included, for a typical matrix. Without a scheme, it is in floats."""
    if not scheme:
        return 8 * FLOAT_BYTES
    weights = scheme.weights
    if weights.strategy == "tensor":
        return weights.bits
    columns = weights.group or (GROUP_SIZES[0] if weights.strategy == "group" else _TYPICAL_ROW)
    return weights.bits + scale_bits(scheme, FLOAT_BYTES) / (columns * (weights.rows or 1))


def scale_bits(scheme: Scheme, float_bytes: int) -> int:
    """The bits that each weight scale takes, with its zero point if the weights are asymmetric."""
    weights = scheme.weights
    bits = 8 * float_bytes if weights.scale_type == "float" else 8
    if weights.symmetric:
        return bits
    return bits + (weights.bits if scheme.packs_into_words else 8)


def width_multiple(name: FormatName, group_size: int | None) -> int:
    """The number that must divide a matrix's input width, so that it holds whole groups."""
    if not FORMATS[name].scheme:
        return 1
    scheme = scheme_of(name, group_size or GROUP_SIZES[0])
    return lcm(*(args.group or 1 for args in (scheme.weights, scheme.activations) if args))


def cheapest_first(names: set[FormatName]) -> tuple[FormatName, ...]:
    """Sort formats by their bits per weight. Ties keep the order of registration."""
    return tuple(sorted((n for n in FORMATS if n in names), key=lambda name: FORMATS[name].bits))


def _fault_in(scheme: Scheme) -> str | None:
    """Why a quantization scheme cannot be registered as a format, as a clause. None if it can."""
    weights, activations = scheme.weights, scheme.activations
    if scheme != Scheme(weights, activations):
        return "`smoothed`, `packed` and `reordered` only describe other tools' checkpoints"
    if weights.dynamic:
        return "its weights have dynamic scales"
    if fault := _fault_in_args(weights, ("tensor", "channel", "group", "tensor_group", "block")):
        return f"its weights {fault}"
    if not activations:
        return None
    if fault := _fault_in_args(activations, ("tensor", "token", "group", "tensor_group")):
        return f"its activations {fault}"
    if activations.strategy == "group" and not activations.group:
        return "its activations need a group size"
    if activations.strategy in ("token", "group") and not activations.dynamic:
        return f"its activations are scaled per {activations.strategy}, so they must be dynamic"
    if activations.has_global_scale and activations.dynamic:
        return "its activations have a global scale, so they must be static"
    return None


def _fault_in_args(args: QuantArgs, strategies: tuple[str, ...]) -> str | None:
    if not args.number_type:
        return "must be FP8, FP4 or integers of 2 to 8 bits"
    if args.strategy not in strategies:
        return f"must have one of the strategies {', '.join(strategies)}"
    needs_group = args.strategy in ("tensor_group", "block")
    if args.strategy != "group" and needs_group != (args.group is not None):
        return f"{'need a' if needs_group else 'take no'} `group` for the strategy {args.strategy}"
    if (args.strategy == "block") != (args.rows is not None):
        return "need `rows` for the strategy block, and take none for any other"
    if any(size is not None and size < 1 for size in (args.group, args.rows)):
        return "need a positive group size"
    if args.kind == "float" and not args.symmetric:
        return "are floats, which have no zero point"
    has_float_scales = args.scale_type == "float" and args.strategy != "tensor_group"
    if not (has_float_scales or args.is_nvfp4 or args.is_mx):
        return "must have float scales of one level, or those of NVFP4 or of an MX type"
    if has_float_scales and replace(args, scale_type="e8m0").is_mx:
        return "would be read from a checkpoint as an MX type, which has e8m0 scales"
    return None


_FP8_PER_TOKEN = QuantArgs("float", 8, "token", dynamic=True)
register_format("fp8", "FP8", Scheme(FP8_PER_TENSOR, FP8_PER_TENSOR))
register_format(
    "fp8-channel", "per-channel FP8", Scheme(QuantArgs("float", 8, "channel"), _FP8_PER_TOKEN)
)
register_format("nvfp4", "NVFP4", Scheme(NVFP4, NVFP4))
register_format("w4a16-nvfp4", "W4A16 NVFP4", Scheme(NVFP4))
register_format("int4", "INT4", Scheme(QuantArgs("int", 4, "group")))
register_format("int8", "INT8", Scheme(QuantArgs("int", 8, "channel"), INT8_PER_TOKEN))
register_format(
    "fp8-block",
    "block FP8",
    Scheme(
        QuantArgs("float", 8, "block", 128, 128), QuantArgs("float", 8, "group", 128, dynamic=True)
    ),
)
register_format("mxfp4", "MXFP4", Scheme(MXFP4, replace(MXFP4, dynamic=True)))
register_format("mxfp8", "MXFP8", Scheme(MXFP8, replace(MXFP8, dynamic=True)))
register_format("w4a8", "W4A8", Scheme(QuantArgs("int", 4, "group", 128), _FP8_PER_TOKEN))
register_format("w4a8-int8", "W4A8 INT8", Scheme(QuantArgs("int", 4, "group"), INT8_PER_TOKEN))
for _bits in (2, 3, 5, 6, 8):
    register_format(f"w{_bits}a16", f"W{_bits}A16", Scheme(QuantArgs("int", _bits, "group")))
