"""Check a checkpoint's shapes, by the rules that a plan follows where it has the same formats."""

from collections import defaultdict
from collections.abc import Iterator

from quantfront.core.checkpoints.contents import HEAD_COUNTS, CheckpointFiles, Matrix
from quantfront.core.checkpoints.issues import Fault, Issues
from quantfront.core.deployment.destination import Destination
from quantfront.core.deployment.kernel_shapes import cut_by_ranks, kernel_need
from quantfront.core.deployment.runtime_names import FUSED, MATCHING_RUNTIMES, MLA_PROJECTIONS
from quantfront.core.quantization.formats import GROUP_SIZES
from quantfront.core.quantization.schemes import Scheme
from quantfront.core.structure import FUSED_MEMBERS, Module, fused_name

# A runtime joins matrices in this order. Experts' down projections come after the other two.
_PLACES = {leaf: place for leaves in FUSED_MEMBERS.values() for place, leaf in enumerate(leaves)}
_PAD = "Ask the producer to leave this module in floats, or to pad it."


def check_shapes(
    matrices: list[Matrix], files: CheckpointFiles, destination: Destination, issues: Issues
) -> None:
    """Report layers whose scheme the runtime has, in a shape that its kernel or loader refuses."""
    assert files.quant_config
    layers: dict[tuple[str, Scheme], list[Matrix]] = defaultdict(list)
    for matrix in matrices:
        assert matrix.scheme
        layers[matrix.runtime_name, matrix.scheme].append(matrix)
    configs = (files.config, files.text_config)
    is_fp16 = any("float16" in (each.get("dtype"), each.get("torch_dtype")) for each in configs)
    for (_, scheme), held in layers.items():
        weights = scheme.weights
        is_odd_size = weights.kind == "int" and weights.group not in (None, *GROUP_SIZES)
        if is_odd_size and destination.runtime != "ascend":
            message = f"has groups of {weights.group}, which the runtimes' integer kernels refuse."
            fix = f"Quantize the model in groups of one of {', '.join(map(str, GROUP_SIZES))}."
            issues.about(held, Fault("group-size", "L2", message, fix))
        # Runtimes pad experts that are stored as one tensor, each model class in its own way.
        plain = [matrix for matrix in held if len(matrix.shape) == 2]
        for matrix in plain:
            for fault in _width_faults(matrix, scheme, files, destination):
                issues.about([matrix], fault)
        is_compressed_tensors = files.quant_config.dialect == "compressed-tensors"
        has_rules = is_compressed_tensors and destination.runtime in MATCHING_RUNTIMES
        if has_rules and plain and plain[0].family != "embedding":
            _check_kernel(plain, scheme, destination, is_fp16, issues)


def _width_faults(
    matrix: Matrix, scheme: Scheme, files: CheckpointFiles, destination: Destination
) -> Iterator[Fault]:
    """A checkpoint can store a shorter last group or block, which kernels cannot always use."""
    assert files.quant_config
    (rows, columns), weights = matrix.shape, scheme.weights
    is_native = files.quant_config.is_native
    ends_early = is_native and weights.rows and rows % weights.rows
    if weights.group and columns % weights.group and (is_native or not weights.rows):
        message = f"has {columns} inputs, and kernels take only whole groups of {weights.group}."
        yield Fault("width", "L0", message, _PAD)
    elif ends_early and _needs_whole_blocks(matrix, destination):
        message = f"has {rows} outputs, so it cannot be fused in blocks of {weights.rows}."
        yield Fault("width", "L0", message, _PAD)
    elif (ranks := destination.tensor_parallel) > 1:
        kv_heads = files.setting("num_key_value_heads", *HEAD_COUNTS)
        if clause := cut_by_ranks(_as_module(matrix), scheme, ranks, kv_heads):
            fix = "Use a smaller tensor-parallel size, or expert parallelism for routed experts."
            yield Fault("width", "L0", f"{clause}.", fix)


def _needs_whole_blocks(matrix: Matrix, destination: Destination) -> bool:
    """Only the last member of a fused layer may end in a short block, and in SGLang only in MLA."""
    members = FUSED.get(fused_name(matrix.name).rpartition(".")[2], ())
    if matrix.leaf in members[-1:]:
        return destination.runtime != "vllm" and matrix.leaf not in MLA_PROJECTIONS
    return bool(members)


def _check_kernel(
    matrices: list[Matrix], scheme: Scheme, destination: Destination, is_fp16: bool, issues: Issues
) -> None:
    """Check the matrices of one of the runtime's layers against the needs of their kernel."""
    one_of_each = {matrix.leaf: matrix for matrix in matrices}  # a layer's experts are alike
    in_order = sorted(one_of_each.values(), key=lambda matrix: _PLACES.get(matrix.leaf, 3))
    if need := kernel_need(list(map(_as_module, in_order)), scheme, destination, is_fp16):
        message = f"is {scheme.short_label}, which needs {need}."
        fix = "Use another tensor-parallel size, or another scheme for these layers."
        fault = Fault("width", "L0", message, fix)
        if scheme.weights.rows:  # some model classes allow it, and an export may have kept it
            fault = Fault("unverified", "L0", message, fix, severity="warning")
        issues.about(matrices, fault)


def _as_module(matrix: Matrix) -> Module:
    return Module(
        name=matrix.name,
        shape=matrix.shape,
        family=matrix.family,
        block=None,
        group=matrix.runtime_name,
        quantizable=True,
    )
