"""Dequantize a stored matrix's weights, and build the function that quantizes its activations.

For compressed-tensors, each step is taken in that library's order. Quantizing activations turns a
difference in the last digit into a whole rounding step, so any other order would disagree with it.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from quantfront.core.checkpoints.tensors import SMOOTHING, WEIGHTS
from quantfront.core.quantization.schemes import NumberType, QuantArgs, Scheme
from quantfront.interop.errors import Irreproducible
from quantfront_worker.engine.checkpoint.bit_packing import unpack_words
from quantfront_worker.engine.numerics import rounding

Parts = dict[str, Tensor]
Quantizer = Callable[[Tensor], Tensor]

# The types that runtimes quantize activations to.
_ACTIVATION_TYPES = ("e4m3", "e2m1", "int8", "int4")
_LARGEST_INT4_CODE = 8  # in magnitude
_ROWS_AT_ONCE = 1024
_WHOLE = 2**63  # more values than any tensor has


def dequantize(scheme: Scheme, parts: Parts, shape: tuple[int, ...]) -> Tensor:
    """A matrix's float32 weights, on the device of its tensors. `shape` is its unpacked shape.

    `parts` is in compressed-tensors' layout or ModelOpt's, as `StoredWeights.parts` gives them.
    """
    weights, (rows, columns) = scheme.weights, shape
    codes, scale = _codes(weights, parts, columns), parts["weight_scale"]
    scale = rounding.unpack_e8m0(scale) if weights.is_mx else scale.float()
    if "weight_scale_2" in parts:
        scale = scale * parts["weight_scale_2"].float()
    elif "weight_global_scale" in parts:
        scale = scale / parts["weight_global_scale"].float()
    scale = scale.reshape(1 if weights.strategy == "tensor" else len(scale), -1)

    def apply(step: Callable[[Tensor, Tensor], Tensor], grid: Tensor) -> None:
        """Change the codes in place by each group's value, without a copy of their size."""
        if weights.rows:
            grid = grid.repeat_interleave(weights.rows, 0)[:rows]
        if scheme.reordered:
            step(codes, grid[:, parts["weight_g_idx"].long()])
            return
        size = weights.group or columns
        whole = columns // size
        if whole:
            step(codes[:, : whole * size].unflatten(1, (whole, size)), grid[:, :whole, None])
        if columns % size:
            step(codes[:, whole * size :], grid[:, whole:])

    if not weights.symmetric:
        zero = parts["weight_zero_point"]
        if zero.dtype == torch.int32:
            zero = _unpack(zero.T, weights.bits, len(scale)).T
        apply(Tensor.sub_, zero.float().reshape(scale.shape))
    apply(Tensor.mul_, scale)
    return codes


def dequantize_as_served(scheme: Scheme, parts: Parts, shape: tuple[int, ...]) -> Tensor:
    """Like `dequantize`, with what vLLM's CUTLASS kernel for W4A8 rounds again.

    vLLM divides a row's group scales by one float, so that the largest is an eighth of FP8's range,
    and rounds them to FP8. The kernel multiplies in FP8, so it rounds each code × scale too.
    """
    weights = scheme.weights
    is_plain = weights.symmetric and weights.group and not shape[1] % weights.group
    if scheme.method != "w4a8-fp8" or not is_plain or scheme.reordered:
        return dequantize(scheme, parts, shape)
    scales = parts["weight_scale"].float()
    unit = scales.abs().amax(1, keepdim=True).clamp_(min=1e-30) / rounding.E4M3_MAX
    in_fp8 = rounding.round_e4m3(rounding.round_e4m3(scales / unit) / _LARGEST_INT4_CODE)
    products = dequantize(scheme, parts | {"weight_scale": in_fp8}, shape)
    for rows in products.split(_ROWS_AT_ONCE):
        rounding.round_e4m3(rows, rows)
    return products.mul_(unit * _LARGEST_INT4_CODE)


def expert_parts(parts: Parts, expert: int) -> Parts:
    """One expert's share of the tensors of fused experts. A single value is shared by all."""
    return {part: each[expert] if each.numel() > 1 else each for part, each in parts.items()}


def input_quantizer(scheme: Scheme, members: list[Parts]) -> Quantizer | None:
    """Return the function that fake-quantizes a module's activations, or None if they stay float.

    `members` has the stored tensors of one matrix, or of each expert in a fused MoE layer. Runtimes
    give all of those experts one activation scale.
    """
    steps = [] if scheme.activations is None else [_rounding(scheme.activations, members)]
    if smoothing := [each[part] for each in members for part in SMOOTHING if part in each]:
        if len(members) > 1:
            raise Irreproducible("The reference loader cannot apply a smoothing scale per expert.")
        steps.insert(0, lambda inputs: inputs * smoothing[0].to(inputs))

    def quantize(inputs: Tensor) -> Tensor:
        values = inputs
        for step in steps:
            values = step(values)
        return values.to(inputs.dtype)

    return quantize if steps else None


def _codes(weights: QuantArgs, parts: Parts, columns: int) -> Tensor:
    stored = next(parts[name] for name in WEIGHTS if name in parts)
    if stored.dtype == torch.int32:
        return _unpack(stored, weights.bits, columns)
    if stored.dtype != torch.uint8:
        return stored.float()
    if weights.kind == "int":
        return rounding.unpack_int4(stored).float()
    return rounding.unpack_e2m1(stored)


def _unpack(words: Tensor, bits: int, count: int) -> Tensor:
    """The signed codes in each row of words, which hold them with half their range added."""
    return unpack_words(words, bits, count).float().sub_(2 ** (bits - 1))


def _rounding(inputs: QuantArgs, members: list[Parts]) -> Quantizer:
    """Return a function that fake-quantizes activations to the format that `inputs` describes.

    `members` has the stored tensors, with any static scales, of one matrix or of each fused expert.
    """
    element = inputs.number_type or ""
    has_usable_scales = inputs.dynamic or inputs.strategy == "tensor" or inputs.is_nvfp4
    if element not in _ACTIVATION_TYPES or not has_usable_scales:
        raise Irreproducible(f"The reference loader cannot round inputs to {inputs.label}.")
    if inputs.dynamic:
        size = _WHOLE if inputs.strategy == "tensor" else None
        step = partial(_round_dynamically, inputs, element)
        return (
            partial(_by_groups, step, inputs.group)
            if inputs.group
            else partial(_by_rows, step, size)
        )

    def each(part: str) -> Tensor:
        return torch.stack([parts[part].float().reshape(()) for parts in members])

    if inputs.is_nvfp4 or "input_global_scale" in members[0]:
        inverted = "input_global_scale" in members[0]
        scale = each("input_global_scale").amin() if inverted else each("input_scale").amax()
        return partial(_by_rows, partial(_round_to_nvfp4, scale, inverted), None)
    zero = None if inputs.symmetric else float(each("input_zero_point")[0])
    return partial(_by_rows, partial(_round, element, each("input_scale").amax(), zero), None)


def _by_rows(step: Callable[[Tensor, Tensor], None], size: int | None, values: Tensor) -> Tensor:
    """Reshape `values` into rows that each share a scale, and round them with `step(rows, out)`.

    A row holds `size` values, or one token's values if `size` is None.
    """
    rows = values.detach().float().reshape(-1, min(size or values.shape[-1], values.numel()))
    rounded = rows.new_empty(rows.shape)
    step(rows, rounded)
    return rounded.view(values.shape)


def _by_groups(step: Callable[[Tensor, Tensor], None], size: int, values: Tensor) -> Tensor:
    """Round each token's values in groups of `size`, of which the last may be shorter."""
    width = values.shape[-1]
    padded = torch.nn.functional.pad(values, (0, -width % size)) if width % size else values
    return _by_rows(step, size, padded)[..., :width]


def _round_to_nvfp4(global_scale: Tensor, inverted: bool, rows: Tensor, out: Tensor) -> None:
    out.copy_(rounding.fake_quantize_nvfp4(rows, global_scale.to(rows.device), inverted))


def _symmetric_scales(element: NumberType, rows: Tensor, scratch: Tensor) -> Tensor:
    """Each row's scale. As in compressed-tensors, INT8's half range is 127.5, and INT4's 7.5."""
    half_range = rounding.LARGEST[element] + (0.5 if element.startswith("int") else 0)
    return (torch.abs(rows, out=scratch).amax(1, keepdim=True) / half_range).clamp_(min=1e-30)


def _round_dynamically(inputs: QuantArgs, element: NumberType, rows: Tensor, out: Tensor) -> None:
    if inputs.symmetric and not inputs.is_mx:
        scale, zero = _symmetric_scales(element, rows, out), None
        if inputs.scale_type == "e8m0":  # DeepSeek's `ue8m0` rounds each scale up to a power of two
            scale = scale.log2_().ceil_().exp2_()
    else:
        from compressed_tensors.quantization import QuantizationArgs
        from compressed_tensors.quantization.utils import calculate_qparams

        mx = {
            "strategy": "group",
            "group_size": rows.shape[1],
            "scale_dtype": torch.uint8,
            "zp_dtype": torch.uint8,
        }
        args = QuantizationArgs(
            num_bits=inputs.bits,
            type=inputs.kind,
            symmetric=inputs.symmetric,
            **(mx if inputs.is_mx else {}),
        )
        scale, zero = calculate_qparams(*rows.aminmax(dim=1, keepdim=True), args)
    _round(element, scale, None if inputs.symmetric else zero, rows, out)


def _round(
    element: NumberType, scale: Tensor, zero: Tensor | float | None, rows: Tensor, out: Tensor
) -> None:
    scale = scale.to(rows.device)
    torch.div(rows, scale, out=out)
    if zero is None:
        rounding.ROUNDERS[element](out, out).mul_(scale)
    else:
        rounding.ROUNDERS[element](out.add_(zero), out).sub_(zero).mul_(scale)
