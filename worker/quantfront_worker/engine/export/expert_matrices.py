"""Cut experts that a source stores as one tensor into the matrices that an export stores."""

import re
from collections.abc import Iterator

from torch import Tensor

from quantfront.core.checkpoints.contents import VLLM_EXPERT_NAMES, Matrix
from quantfront.interop.errors import FormatError
from quantfront_worker.engine.checkpoint.dequantize import Parts, expert_parts

Tensors = dict[str, Tensor]

_FUSED = re.compile(r"(.+\.experts)\.(gate_up_proj|down_proj)(_bias)?")
_PACKED = re.compile(r"(.+\.experts\.\d+)\.(gate_up_proj|down_proj)\.weight_packed")


def by_expert(matrix: Matrix, parts: Parts) -> Iterator[tuple[str, Parts]]:
    """Yield the name and the tensors of each 2-D matrix in `matrix`. Any other is yielded whole.

    Each of `parts` has the experts first, and then the outputs.
    """
    if not matrix.is_fused_experts:
        yield matrix.name, parts
        return
    layer, _, projection = matrix.name.rpartition(".")
    # gpt-oss is the one release with transposed experts, and its gate and up rows stay together.
    has_halves = projection == "gate_up_proj" and not matrix.is_transposed
    leaves = ("gate_proj", "up_proj") if has_halves else (projection,)
    if any(each.shape[1] % len(leaves) for each in parts.values()):
        raise FormatError(f"{matrix.name} cannot be divided into one matrix for each expert.")
    for expert in range(matrix.shape[0]):
        cut = {part: each.chunk(len(leaves)) for part, each in expert_parts(parts, expert).items()}
        for place, leaf in enumerate(leaves):
            yield f"{layer}.{expert}.{leaf}", {part: each[place] for part, each in cut.items()}


def in_runtime_layout(model_type: str, block: Tensors) -> Tensors:
    """Return a decoder block's tensors, with transposed experts laid out as runtimes read them."""
    if model_type == "llama4_text":
        return dict(_llama4_by_expert(block))
    if model_type == "gpt_oss" and any(map(_PACKED.fullmatch, block)):
        return dict(_gpt_oss_by_expert(block))
    return block


def _llama4_by_expert(block: Tensors) -> Iterator[tuple[str, Tensor]]:
    """Cut float experts too: after one fused tensor, vLLM looks for no single experts any more."""
    for key, tensor in block.items():
        if not (fused := _FUSED.fullmatch(key)):
            yield key, tensor
            continue
        leaves = ("gate_proj", "up_proj") if fused[2] == "gate_up_proj" else (fused[2],)
        for expert, weight in enumerate(tensor.mT):
            for leaf, rows in zip(leaves, weight.chunk(len(leaves)), strict=True):
                yield f"{fused[1]}.{expert}.{leaf}.weight", rows.contiguous()


def _gpt_oss_by_expert(block: Tensors) -> Iterator[tuple[str, Tensor]]:
    """vLLM pads gpt-oss's quantized experts, and can load them padded only one at a time.

    So each expert gets its own bias. Its codes get vLLM's name, since vLLM maps no other to them.
    """
    for key, tensor in block.items():
        if packed := _PACKED.fullmatch(key):
            yield f"{packed[1]}.{VLLM_EXPERT_NAMES[packed[2]]}", tensor
        elif (fused := _FUSED.fullmatch(key)) and fused[3]:
            for expert, bias in enumerate(tensor):
                yield f"{fused[1]}.{expert}.{fused[2]}.bias", bias.clone()
        else:
            yield key, tensor
