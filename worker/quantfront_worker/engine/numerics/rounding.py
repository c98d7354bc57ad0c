"""Round and unpack quantized values in plain torch, on any device. Rounded values are float32."""

from typing import Protocol

import torch
from torch import Tensor

from quantfront.core.quantization.schemes import INTEGER_BITS, NVFP4_BLOCK, NumberType

E4M3_MAX = 448.0
E2M1_MAX = 6.0
_E2M1_VALUES = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)
_E8M0_BIAS = 127
_FLOAT32_EXPONENT = 0x7F800000


class Rounder(Protocol):
    """Rounds float32 values to the nearest value of one type, saturating at its range."""

    def __call__(self, values: Tensor, out: Tensor | None = None) -> Tensor: ...


def round_e4m3(values: Tensor, out: Tensor | None = None) -> Tensor:
    return _round(values, out, mantissa_bits=3, smallest_normal=2**-6, largest=E4M3_MAX)


def round_e2m1(values: Tensor, out: Tensor | None = None) -> Tensor:
    return _round(values, out, mantissa_bits=1, smallest_normal=1, largest=E2M1_MAX)


def _integer_rounder(bits: int) -> Rounder:
    limit = 2 ** (bits - 1)
    return lambda values, out=None: torch.round(values, out=out).clamp_(-limit, limit - 1)


# For each type, the function that rounds to its nearest value, and its largest value.
ROUNDERS: dict[NumberType, Rounder] = {
    "e4m3": round_e4m3,
    "e2m1": round_e2m1,
    **{f"int{bits}": _integer_rounder(bits) for bits in INTEGER_BITS},
}
LARGEST: dict[NumberType, float] = {
    "e4m3": E4M3_MAX,
    "e2m1": E2M1_MAX,
    **{f"int{bits}": 2 ** (bits - 1) - 1 for bits in INTEGER_BITS},
}


def fake_quantize_fp8(values: Tensor, scale: Tensor) -> Tensor:
    """Quantize to FP8 under one scale, and dequantize again."""
    return round_e4m3(values.float() / scale).mul_(scale)


def fake_quantize_nvfp4(values: Tensor, global_scale: Tensor, inverted: bool = False) -> Tensor:
    """Quantize to NVFP4 and dequantize again. Each block of 16 values gets an FP8 scale.

    `global_scale` is amax / (6 × 448) as ModelOpt stores it, or with `inverted` its reciprocal, as
    compressed-tensors stores it.
    """
    blocks = values.float().unflatten(-1, (-1, NVFP4_BLOCK))
    largest = blocks.abs().amax(-1, keepdim=True)
    if inverted:
        scale = round_e4m3(largest / E2M1_MAX * global_scale).div_(global_scale)
    else:
        scale = round_e4m3(largest / (E2M1_MAX * global_scale)).mul_(global_scale)
    return round_e2m1(blocks / scale.where(scale > 0, 1)).mul_(scale).flatten(-2)


def pack_e2m1(values: Tensor) -> Tensor:
    """Pack values that are already rounded to FP4, as `unpack_e2m1` reads them."""
    magnitudes = torch.tensor(_E2M1_VALUES, device=values.device)
    codes = torch.bucketize(values.abs().contiguous(), magnitudes, out_int32=True).to(torch.uint8)
    codes |= (values < 0).to(torch.uint8) << 3
    return codes[..., ::2] | codes[..., 1::2] << 4


def unpack_e2m1(packed: Tensor) -> Tensor:
    """Unpack FP4 values, two to a byte, the earlier in the low half. The top bit is the sign."""
    magnitudes = torch.tensor(_E2M1_VALUES, device=packed.device)
    codes = torch.cat([magnitudes, -magnitudes])
    pairs = torch.stack([codes.repeat(16), codes.repeat_interleave(16)], dim=-1)
    return torch.embedding(pairs, packed.int()).flatten(-2)


def pack_e8m0(scales: Tensor) -> Tensor:
    """Store scales that are powers of two as their exponents, one byte each."""
    return scales.log2().round_().add_(_E8M0_BIAS).to(torch.uint8)


def unpack_e8m0(packed: Tensor) -> Tensor:
    return torch.exp2(packed.view(torch.uint8).float() - _E8M0_BIAS)


def unpack_int4(packed: Tensor) -> Tensor:
    """Unpack ModelOpt's INT4: each row of bytes holds two rows, the earlier in the low halves."""
    signed = packed.view(torch.int8)
    return torch.stack([signed << 4 >> 4, signed >> 4], dim=1).flatten(0, 1)


def _round(
    values: Tensor, out: Tensor | None, mantissa_bits: int, smallest_normal: float, largest: float
) -> Tensor:
    """Round to nearest even, saturating. On a CPU this is much faster than a cast to float8."""
    values = torch.clamp(values, -largest, largest, out=out)
    power = (values.view(torch.int32) & _FLOAT32_EXPONENT).view(torch.float32)
    power.clamp_(min=smallest_normal)
    # Adding a number this many times larger pushes the unwanted bits out of float32's mantissa.
    times = 1.5 * 2 ** (23 - mantissa_bits)
    return values.add_(power, alpha=times).sub_(power, alpha=times)
