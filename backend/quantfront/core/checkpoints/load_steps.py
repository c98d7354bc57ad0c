"""How a runtime loads a quantized matrix, in words, for the inspection report."""

from quantfront.core.checkpoints.contents import Matrix
from quantfront.core.checkpoints.quant_config import Dialect
from quantfront.core.deployment.destination import Destination
from quantfront.core.structure import fused_name

_FUSED_CLASSES = {"qkv_proj": "QKVParallelLinear", "gate_up_proj": "MergedColumnParallelLinear"}
_EXPERT_CLASSES = {
    "vllm": "RoutedExperts",
    "sglang": "FusedMoE",
    "trtllm": "MoE",
    "ascend": "FusedMoEGMM",
}
_TOOLS = {"modelopt": "ModelOpt", "auto-round": "AutoRound"}


def runtime_object(destination: Destination, dialect: Dialect, matrix: Matrix) -> str:
    """Name the runtime's layer class for the matrix, and the checkpoint format that it reads."""
    if matrix.family == "routed_experts":
        layer = _EXPERT_CLASSES[destination.runtime]
    elif destination.runtime == "trtllm":
        layer = "Linear"
    elif matrix.family in ("head", "embedding"):
        layer = "ParallelLMHead" if matrix.family == "head" else "VocabParallelEmbedding"
    elif matrix.splits_input:
        layer = "RowParallelLinear"
    else:
        fused = matrix.runtime_name.rpartition(".")[2]
        layer = _FUSED_CLASSES.get(fused, "Linear" if fused == matrix.leaf else "fused Linear")
    return f"{layer}, with its {_TOOLS.get(dialect, dialect)} method"


def post_load(destination: Destination, matrix: Matrix) -> list[str]:
    """List what the runtime does to a matrix's tensors between reading them and using them."""
    assert matrix.scheme
    weights, is_expert = matrix.scheme.weights, matrix.family == "routed_experts"
    fused, steps = fused_name(matrix.name).rpartition(".")[2], []
    if matrix.renames_weight:
        steps.append("Load qweight as weight.")
    if fused != matrix.leaf:
        steps.append(f"Re-fuse it into {fused}.")
    if is_expert:
        steps.append(
            "Split the fused experts by rank."
            if matrix.is_fused_experts
            else "Stack the layer's experts."
        )
    if destination.runtime == "ascend":
        if "weight_packed" in matrix.parts and weights.kind == "int":
            steps.append("Unpack the words, and pack them again along the outputs.")
        steps.append("Transpose to [inputs, outputs], and cast to the NZ format.")
        if weights.number_type == "int8":
            steps.append("Cast the scales to the operator's type: float32 before a fused SwiGLU.")
            if is_expert:
                steps.append("Give each expert-parallel rank its smooth scales.")
        return ["Leave it as it is, if MLA absorbs it."] if matrix.leaf == "kv_b_proj" else steps
    if weights.strategy == "tensor" and fused != matrix.leaf:
        steps.append("Requantize the members under their largest scale.")
    if "weight_global_scale" in matrix.parts:
        steps.append("Invert the global scales.")
    if weights.bits < 8 or not matrix.scheme.activations:
        steps.append("Repack the codes and scales for the kernel.")
    else:
        steps.append("Transpose the weights, and cast the scales to float32.")
    return steps
