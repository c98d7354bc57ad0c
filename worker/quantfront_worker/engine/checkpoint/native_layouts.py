"""Rename and repack a matrix's stored tensors as compressed-tensors has them, losing nothing.

Dequantizing, quantizing activations and exporting then need only that layout and ModelOpt's.
"""

import torch
from torch import Tensor

from quantfront.core.checkpoints.contents import Matrix
from quantfront.core.checkpoints.tensors import FP8_SCALES, INTEGER_LAYOUTS
from quantfront.core.quantization.schemes import Scheme
from quantfront_worker.engine.checkpoint.bit_packing import pack_words, unpack_words
from quantfront_worker.engine.checkpoint.dequantize import Parts
from quantfront_worker.engine.numerics.rounding import unpack_e8m0

# Where each of eight consecutive outputs lies in one of AWQ's words.
_AWQ_PLACES = (0, 4, 1, 5, 2, 6, 3, 7)


def standard_parts(matrix: Matrix, stored: Parts) -> Parts:
    """Convert a matrix's tensors. Those of fused experts get the outputs before the inputs."""
    if matrix.is_float or not (scheme := matrix.scheme):
        return stored
    if matrix.layout == "fp8":
        return _from_fp8(scheme, stored)
    if matrix.layout == "mxfp4":
        return {"weight_packed": stored["blocks"].flatten(-2), "weight_scale": stored["scales"]}
    if matrix.layout in INTEGER_LAYOUTS:
        return _from_integers(matrix, scheme, stored)
    if matrix.is_transposed:
        return {part: _outputs_first(scheme, part, each) for part, each in stored.items()}
    return stored


def _outputs_first(scheme: Scheme, part: str, tensor: Tensor) -> Tensor:
    """Undo ModelOpt's transposition of fused experts, which leaves per-channel scales alone."""
    is_transposed = part == "weight" or (part == "weight_scale" and scheme.weights.group)
    return tensor.transpose(1, 2) if is_transposed else tensor


def _from_fp8(scheme: Scheme, stored: Parts) -> Parts:
    scale = next(stored[name] for name in FP8_SCALES if name in stored)
    if scheme.weights.is_mx:
        codes = stored["weight"].view(torch.uint8)
        return {"weight_packed": codes, "weight_scale": scale.view(torch.uint8)}
    if scale.dtype == torch.float8_e8m0fnu:
        scale = unpack_e8m0(scale)
    parts = {"weight": stored["weight"], "weight_scale": scale}
    if scheme.has_static_activations:
        parts["input_scale"] = stored[
            "input_scale" if "input_scale" in stored else "activation_scale"
        ]
    return parts


def _from_integers(matrix: Matrix, scheme: Scheme, stored: Parts) -> Parts:
    """Like GPTQ and AWQ, compressed-tensors packs unsigned codes: the signed ones plus half."""
    bits, rows = scheme.weights.bits, matrix.shape[0]
    zeros = unpack_words(stored["qzeros"], bits, rows)
    if matrix.layout == "awq":
        codes = _in_awq_order(unpack_words(stored["qweight"], bits, rows))
        words, zeros = pack_words(codes.T, bits), _in_awq_order(zeros)
    else:
        words = stored["qweight"].T.contiguous()
    parts = {
        "weight_packed": words,
        "weight_scale": stored["scales"].T.contiguous(),
        "weight_shape": torch.tensor(matrix.shape),
    }
    # The runtimes' symmetric kernels do not read the stored zero points either.
    if not scheme.weights.symmetric:
        if matrix.layout == "gptq":  # a zero point of 0, less one, wraps around to the largest code
            zeros = (zeros + 1) & (2**bits - 1)
        parts["weight_zero_point"] = pack_words(zeros, bits).T.contiguous()
    if scheme.reordered:
        parts["weight_g_idx"] = stored["g_idx"]
    return parts


def _in_awq_order(codes: Tensor) -> Tensor:
    words: Tensor = codes.unflatten(-1, (-1, len(_AWQ_PLACES)))
    return words[..., _AWQ_PLACES].flatten(-2)
