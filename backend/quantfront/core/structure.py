"""A model's modules as data, classified by their place in the module tree."""

import math
import re
from typing import Literal

from quantfront.core.base import Frozen

ModuleFamily = Literal[
    "attention",
    "linear_attention",
    "mlp",
    "routed_experts",
    "shared_experts",
    "router",
    "embedding",
    "head",
    "other",
]
Role = Literal["linear", "embedding", "head", "tensor"]

# The first row that matches any part of a module's dotted name decides.
_FAMILY_BY_PART: tuple[tuple[ModuleFamily, str], ...] = (
    ("router", r"router|gate|shared_expert_gate"),
    ("shared_experts", r"shared_experts?|shared_mlp"),
    ("routed_experts", r"experts|block_sparse_moe"),
    ("other", r"in_proj_(a|b|ba)"),  # decay gates, which ModelOpt's presets keep float too
    ("linear_attention", r"linear_attn|mixer|mamba"),
    ("attention", r"self_attn|self_attention|attn|attention"),
    ("mlp", r"mlp|feed_forward|ffn|fc\d"),
)

FAMILY_LABELS: dict[ModuleFamily, str] = {
    "attention": "attention",
    "linear_attention": "linear attention",
    "mlp": "MLP",
    "shared_experts": "shared experts",
}

# Runtimes load each of these as one matrix, so its members must share a format.
_FUSED = (
    ("q_proj", "k_proj", "v_proj"),
    ("gate_proj", "up_proj"),
    ("w1", "w3"),
    ("in_proj_qkv", "in_proj_z"),
    ("in_proj_b", "in_proj_a"),
    ("q_a_proj", "kv_a_proj_with_mqa"),
)


class Module(Frozen):
    name: str
    shape: tuple[int, ...]
    family: ModuleFamily
    block: int | None
    group: str
    quantizable: bool
    active_share: float = 1.0

    @property
    def parameters(self) -> int:
        return math.prod(self.shape)


class Structure(Frozen):
    modules: tuple[Module, ...]
    vector_parameters: int  # norms and biases
    vocabulary: int
    float_label: Literal["BF16", "FP16"] = "BF16"
    multimodal: bool = False

    def groups(self) -> dict[str, list[Module]]:
        """The quantizable modules by fused group, in model order."""
        groups: dict[str, list[Module]] = {}
        for module in self.modules:
            if module.quantizable:
                groups.setdefault(module.group, []).append(module)
        return groups


def classify(name: str, shape: tuple[int, ...], role: Role, expert_share: float = 1.0) -> Module:
    """Describe the module `name`. `expert_share` is top-k over the number of routed experts."""
    parts = name.split(".")
    family = role if role in ("embedding", "head") else _family(parts)
    shares: dict[ModuleFamily, float] = {"embedding": 1 / shape[0], "routed_experts": expert_share}
    return Module(
        name=name,
        shape=shape,
        family=family,
        block=next((int(part) for part in parts if part.isdigit()), None),
        group=_fused_group(name),
        quantizable=role == "linear" and family in FAMILY_LABELS,
        active_share=shares.get(family, 1.0),
    )


def _family(parts: list[str]) -> ModuleFamily:
    for family, pattern in _FAMILY_BY_PART:
        if any(re.fullmatch(pattern, part) for part in parts):
            return family
    return "other"


def _fused_group(name: str) -> str:
    parent, _, leaf = name.rpartition(".")
    for members in _FUSED:
        if leaf in members:
            return f"{parent}.{'+'.join(members)}"
    return name
