"""The shapes that a scheme needs of a layer, on each tensor-parallel rank.

Planning and the inspection of a checkpoint share these rules. They follow the compressed-tensors
schemes and the weight loaders of vLLM 0.36 and SGLang 1.0.1.
"""

import math
from collections import defaultdict
from collections.abc import Iterator

from quantfront.core.base import Finding
from quantfront.core.deployment.resolved_recipe import ResolvedRecipe, fits
from quantfront.core.deployment.target import Deployment, ServingSetup
from quantfront.core.quantization.formats import FORMATS
from quantfront.core.quantization.schemes import Scheme
from quantfront.core.structure import Module, Structure

_WORD_BITS = 32
_W4A8_OUTPUTS = 128
_W4A8_EXPERT_INPUTS = 256
_MARLIN_TILE = 64  # SGLang pads the outputs to whole tiles, but not the inputs


def check_kernel_shapes(
    resolved: ResolvedRecipe, structure: Structure, deployment: Deployment
) -> Iterator[Finding]:
    """Report each format whose kernel cannot take some of the layers that the recipe gives it."""
    groups: dict[str, list[Module]] = defaultdict(list)
    for module in structure.all_modules:
        if FORMATS[resolved.format_of(module)].scheme:
            groups[module.group].append(module)
    misfits: dict[tuple[str, str], list[str]] = defaultdict(list)
    for members in groups.values():
        name = resolved.format_of(members[0])
        if need := unmet_need(members, resolved.scheme_of(name), structure, deployment):
            misfits[name, need] += [module.name for module in members]
    for (name, need), modules in misfits.items():
        yield Finding(
            code="width",
            message=f"{FORMATS[name].label} needs {need}, which {modules[0]} does not have.",
            modules=tuple(modules),
            fix="Give those layers another format, such as fp8-channel.",
        )


def unmet_need(
    members: list[Module], scheme: Scheme, structure: Structure, deployment: Deployment
) -> str | None:
    """What a scheme's kernel needs and a fused group lacks, as a phrase. None if it fits."""
    is_fp16 = structure.float_label == "FP16"
    return kernel_need(members, scheme, deployment, is_fp16)


def kernel_need(
    members: list[Module], scheme: Scheme, setup: ServingSetup, is_fp16: bool
) -> str | None:
    """`unmet_need` for a checkpoint, whose model is known only by its 16-bit type."""
    runtime, ranks = setup.runtime, setup.tensor_parallel
    need = _for_blocks(members, scheme) or _for_zero_points(members, scheme, ranks)
    if not need and runtime == "vllm" and scheme.method == "w4a8-fp8":
        return "BF16 activations in vLLM" if is_fp16 else _for_w4a8_in_vllm(members, ranks)
    if not need and runtime == "sglang" and scheme.method in ("int4", "w8a16-int8"):
        return _for_marlin_in_sglang(members, ranks)
    return need


def cut_by_ranks(module: Module, scheme: Scheme, ranks: int, kv_heads: int | None) -> str | None:
    """How tensor parallelism would cut a module's groups or blocks, as a clause. None if not."""
    leaf, weights = module.name.rpartition(".")[2], scheme.weights
    width, size, shards = module.split_outputs or 0, weights.rows, ranks
    if module.splits_input:
        width, size = module.shape[-1], weights.group
    elif module.layer_family == "attention" and leaf in ("k_proj", "v_proj", "qkv_proj"):
        width = module.shape[-2]
        if leaf != "qkv_proj":  # with more ranks than key-value heads, each holds a whole head
            shards = min(ranks, kv_heads or 1)
    if shards == 1 or not size or width % (size * shards) == 0:
        return None
    return (
        f"would be {width / shards:g} wide on each of {ranks} ranks, which is not a multiple of "
        f"{size}, the width that shares a scale"
    )


def _for_blocks(members: list[Module], scheme: Scheme) -> str | None:
    """A block must not span two matrices that a runtime joins, so only the last may end early."""
    if not (size := scheme.weights.rows):
        return None
    joined = [_rows(m) for m in members if m.name.endswith("gate_up_proj")]
    joined += [_rows(m) for m in members[:-1] if not m.is_fused_experts]
    if any(rows % size for rows in joined):
        return f"outputs in multiples of {size} in layers that runtimes fuse"
    return None


def _for_zero_points(members: list[Module], scheme: Scheme, ranks: int) -> str | None:
    """Zero points are packed along the outputs, and loaders place them only by whole words."""
    if scheme.weights.symmetric or not scheme.packs_into_words:
        return None
    size = _WORD_BITS // math.gcd(scheme.weights.bits, _WORD_BITS)
    if any(_rows(m) % (size * _output_ranks(m, ranks)) for m in members):
        return f"outputs in multiples of {size} on each rank to pack its zero points"
    return None


def _for_w4a8_in_vllm(members: list[Module], ranks: int) -> str | None:
    if members[0].layer_family == "routed_experts":
        if not all(fits(module, _W4A8_EXPERT_INPUTS, ranks) for module in members):
            return f"experts with input widths in multiples of {_W4A8_EXPERT_INPUTS} in vLLM"
    elif _outputs_on_a_rank(members, ranks) % _W4A8_OUTPUTS:
        return f"outputs in multiples of {_W4A8_OUTPUTS} on each rank in vLLM"
    return None


def _for_marlin_in_sglang(members: list[Module], ranks: int) -> str | None:
    first, tile = members[0], _MARLIN_TILE
    if first.layer_family == "routed_experts" or fits(first, 2 * tile, ranks):
        return None
    if fits(first, tile, ranks) and math.ceil(_outputs_on_a_rank(members, ranks) / tile) % 2 == 0:
        return None
    return (
        f"inputs in multiples of {tile} on each rank in SGLang, and inputs or outputs in "
        f"multiples of {2 * tile}"
    )


def _rows(module: Module) -> int:
    """The outputs of each projection that a module holds."""
    return module.shape[-2] // (2 if module.name.endswith("gate_up_proj") else 1)


def _output_ranks(module: Module, ranks: int) -> int:
    is_split = module.split_outputs or module.family == "head" or module.name.endswith("qkv_proj")
    return ranks if is_split else 1


def _outputs_on_a_rank(members: list[Module], ranks: int) -> float:
    split = max(_output_ranks(module, ranks) for module in members)
    return sum(module.shape[-2] for module in members) / split
