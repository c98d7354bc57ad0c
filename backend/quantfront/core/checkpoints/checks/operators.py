"""A runtime's fused operators, and what each needs in order to run a quantized checkpoint."""

from collections import defaultdict
from collections.abc import Collection
from typing import Literal

from pydantic import Field

from quantfront.core.base import Frozen
from quantfront.core.checkpoints.checks.fused_groups import (
    concatenated,
    minority_schemes,
    smooth_differently,
)
from quantfront.core.checkpoints.contents import EXPERT_CLASSES, Contents, Matrix
from quantfront.core.checkpoints.issues import Fallback, Fault, Issues
from quantfront.core.checkpoints.quant_config import EVERY_LINEAR, QuantConfig
from quantfront.core.deployment.destination import Destination

Grade = Literal["A", "B", "C", "D"]

_ACTIONS: dict[Grade, str] = {
    "A": "Keep the operator, and pass it the scales.",
    "B": "Keep the operator, if its dtypes and tensor layout still fit.",
    "C": "Replace the operator with its quantized version.",
    "D": "Check the operator's own input requirements first.",
}
# Each operator's name, the model trait that needs it ("" for every model), and its grade.
_ASCEND: tuple[tuple[str, str, Grade], ...] = (
    ("grouped matmul", "moe", "A"),
    ("routing init", "moe", "A"),
    ("dispatch and combine", "moe", "A"),
    ("MLA prolog", "mla", "A"),
    ("fused q/k/v", "", "B"),
    ("fused gate/up", "", "B"),
    ("fused attention", "", "B"),
    ("RMSNorm", "", "B"),
    ("rope cache", "", "B"),
    ("top-k gating", "moe", "B"),
    ("finalize routing", "moe", "B"),
    ("SwiGLU", "", "C"),
    ("indexer", "indexer", "D"),
    ("sparse attention", "indexer", "D"),
)
_ON_GPUS: tuple[tuple[str, str, Grade], ...] = (
    ("fused q/k/v", "", "A"),
    ("fused gate/up", "", "A"),
    ("grouped matmul", "moe", "A"),
    ("fused attention", "", "B"),
    ("indexer", "indexer", "D"),
)
_FUSED_BY = {"q_a_proj": "MLA prolog", "kv_a_proj_with_mqa": "MLA prolog"}
_MLPS = ("mlp", "shared_experts")


class Operator(Frozen):
    """A fused kernel of the runtime, graded A to D by the change that quantization needs in it."""

    name: str = Field(description="The operator's name.")
    grade: Grade = Field(
        description="What the operator needs for a quantized model. A: pass it the scales. B: "
        "check dtypes and layout. C: replace it with its quantized version. D: check its input "
        "requirements first."
    )
    action: str = Field(description="What to do with the operator, in words.")
    conflicts: tuple[str, ...] = Field(
        description="The ids of the fallbacks that replace this operator."
    )


def operators(
    destination: Destination, traits: Collection[str], fallbacks: list[Fallback]
) -> list[Operator]:
    """List the fused kernels that the runtime uses for a model with traits such as MoE or MLA."""
    return [
        Operator(
            name=name,
            grade=grade,
            action=_ACTIONS[grade],
            conflicts=tuple(each.id for each in fallbacks if each.operator == name),
        )
        for name, trait, grade in (_ASCEND if destination.runtime == "ascend" else _ON_GPUS)
        if not trait or trait in traits
    ]


def check_ascend_fusion(contents: Contents, issues: Issues) -> None:
    """Record a fallback for each Ascend operator that cannot run the checkpoint fused.

    The fallback runs the modules separately, and keeps their quantization.
    """

    def unfuse(matrices: list[Matrix], operator: str, rejects: str, instead: str) -> None:
        key = operator.lower().removeprefix("fused ").replace("/", "-").replace(" ", "-")
        need = f"A {operator} that takes these, or a checkpoint made to fit it."
        issues.fall_back(matrices, f"unfuse-{key}", operator, rejects, instead, need)

    for members in concatenated(contents):
        first = members[0]
        if first.family == "routed_experts" or all(matrix.is_float for matrix in members):
            continue
        is_int8 = all(m.scheme and m.scheme.method == "int8" and not m.is_float for m in members)
        if not is_int8 or smooth_differently(members):
            usual = "fused gate/up" if first.family in _MLPS else "fused q/k/v"
            rejects = "Members that are not all INT8 with equal smooth scales."
            unfuse(members, _FUSED_BY.get(first.leaf, usual), rejects, "Run each member alone.")
    for members in contents.fused:
        if members[0].family == "routed_experts" and minority_schemes(members):
            rejects = "A layer whose experts differ in scheme."
            unfuse(members, "grouped matmul", rejects, "Run each expert as a Linear layer.")
    mlps = defaultdict(list)
    for matrix in contents.matrices:
        if matrix.family in _MLPS:
            mlps[matrix.name.rpartition(".")[0]].append(matrix)
    for members in mlps.values():
        if minority_schemes(members):
            rejects = "An MLP whose projections differ in scheme."
            unfuse(members, "SwiGLU", rejects, "Dequantize, and use the plain SwiGLU.")
    if indexers := [matrix for matrix in contents.quantized if matrix.capability == "indexer"]:
        rejects = "Quantized projections, until its Hadamard and its q/k scales are checked."
        unfuse(indexers, "indexer", rejects, "Run its projections as Linear layers.")


def check_grouped_matmul(
    matrices: list[Matrix], quant_config: QuantConfig, destination: Destination, issues: Issues
) -> None:
    """Check that Ascend's grouped matmul gets the scheme that the experts are stored in.

    Ascend takes the experts' scheme from a class target, and ignores targets that name them.
    """
    scheme = matrices[0].scheme
    assert scheme
    classes = ("MoEGMMDown", *EXPERT_CLASSES, EVERY_LINEAR)
    chosen = [quant_config.of_class(classes[1:]), quant_config.of_class(classes)]
    has_method = destination.loads(quant_config.loaded_as, scheme, "routed_experts")
    if has_method and any(group and group.scheme == scheme for group in chosen):
        return
    if not destination.loads(quant_config.loaded_as, scheme, "mlp"):
        message = f"is {scheme.short_label}, but no MoEGMM target gives the experts that scheme."
        fix = "Ask the producer for a config group that targets MoEGMM, Ascend's class for experts."
        issues.about(
            matrices, Fault("expert-group", "L3", message, fix, "A MoEGMM group", scheme.label)
        )
        return
    cause = (
        "that no MoEGMM or Linear target declares" if has_method else "for which it has no kernel"
    )
    issues.fall_back(
        matrices,
        f"per-expert-linear-{scheme.method}",
        "grouped matmul",
        f"Experts in {scheme.short_label}, {cause}.",
        "Run each expert as a Linear layer.",
        "A group that targets MoEGMM, in a scheme that it takes.",
    )
