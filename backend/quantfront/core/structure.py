"""A model's weight matrices as plain data, each classed by name as attention, MLP and so on."""

import math
import re
from collections import Counter
from functools import lru_cache
from typing import Literal

from quantfront.core.base import Frozen
from quantfront.core.draft_blocks import DraftMatrix, DraftSize
from quantfront.core.quantization.releases import (
    RELEASE_LABELS,
    BaselineFormat,
    ReleasedScheme,
    ReleaseFormat,
    release_format_of,
)

ModuleFamily = Literal[
    "attention",
    "linear_attention",
    "mlp",
    "routed_experts",
    "shared_experts",
    "router",
    "embedding",
    "head",
    "adapter",
    "vision",
    "draft",
    "other",
]
ModuleKind = Literal["linear", "experts", "embedding", "head", "tensor"]

# The modules that project image or audio features into the language model.
_BRIDGE = r"multi_modal_projector|mm_projector|connector|embed_(vision|audio)"
# The first row that matches any part of a module's dotted name decides.
_FAMILY_BY_PART: tuple[tuple[ModuleFamily, str], ...] = (
    ("vision", r"visual|(vision|audio|image)(_\w+)?"),
    ("adapter", rf"{_BRIDGE}|lora_[AB]|\w*adapter\w*"),
    ("router", r"router|gate|shared_expert_gate"),
    ("shared_experts", r"shared_experts?|shared_mlp"),
    ("routed_experts", r"experts|block_sparse_moe"),
    # ModelOpt's presets keep these float too. Runtimes build DeepSeek-V4's compressor in floats.
    ("other", r"in_proj_(a|b|ba)|conv1d|indexer|compressor"),
    ("linear_attention", r"linear_attn|mixer|mamba"),
    ("attention", r"self_attn|self_attention|attn|attention"),
    ("mlp", r"mlp|feed_forward|ffn|fc\d"),
    ("head", r"lm_head"),
    ("embedding", r"embed_tokens"),
)

FAMILY_LABELS: dict[ModuleFamily, str] = {
    "attention": "attention",
    "linear_attention": "linear attention",
    "mlp": "MLP",
    "routed_experts": "routed experts",
    "shared_experts": "shared experts",
    "router": "routers",
    "embedding": "embeddings",
    "head": "output head",
    "adapter": "adapters",
    "vision": "vision",
    "draft": "draft blocks",
    "other": "other tensors",
}
# A recipe's main format applies to these module families. The others stay as released unless the
# recipe names them.
DECODER: tuple[ModuleFamily, ...] = (
    "attention",
    "linear_attention",
    "mlp",
    "routed_experts",
    "shared_experts",
)

# Runtimes load each of these as one matrix, so its members must share a format.
FUSED_MEMBERS = {
    "qkv_proj": ("q_proj", "k_proj", "v_proj"),
    "gate_up_proj": ("gate_proj", "up_proj"),
    "w13": ("w1", "w3"),
    "in_proj_qkvz": ("in_proj_qkv", "in_proj_z"),
    "in_proj_ba": ("in_proj_b", "in_proj_a"),
    "fused_qkv_a_proj": ("q_a_proj", "kv_a_proj_with_mqa"),
    "fused_wqa_wkv": ("wq_a", "wkv"),
}
_FUSED_INTO = {leaf: fused for fused, members in FUSED_MEMBERS.items() for leaf in members}
# Nemotron-H calls every kind of block a mixer.
_MIXERS: dict[str, ModuleFamily] = {
    **dict.fromkeys(("q_proj", "k_proj", "v_proj", "o_proj"), "attention"),
    **dict.fromkeys(("up_proj", "down_proj", "fc1_latent_proj", "fc2_latent_proj"), "mlp"),
}
# Matrices of a draft block that are inside its attention or MLP, but are no plain linear layer.
_NOT_LINEAR = re.compile(r"(^|[._])(eh_proj|bias|ape|wo_a)$")
# The row-parallel layers.
SPLIT_BY_INPUT = (
    *("o_proj", "o_b_proj", "wo_b", "out_proj"),
    *("down_proj", "w2", "fc2", "dense", "dense_4h_to_h"),
)
# The column-parallel layers.
_SPLIT_BY_OUTPUT = (
    *("q_proj", "q_b_proj", "kv_b_proj"),
    *("gate_proj", "up_proj", "gate_up_proj", "w1", "w3"),
)


class Module(Frozen):
    """One weight matrix of a model, or one projection of all of a block's routed experts."""

    name: str
    shape: tuple[int, ...]
    family: ModuleFamily
    block: int | None  # the index of its decoder block
    group: str  # shared by the modules that a runtime loads as one matrix, such as q, k and v
    quantizable: bool
    active_share: float = 1.0  # the fraction of its weights that one text token reads
    # How the source quantizes it, as `releases.as_kept` states that. None if it is in floats.
    released: ReleasedScheme | None = None

    @property
    def layer_family(self) -> ModuleFamily:
        """The kind of layer that a runtime builds for it, such as attention in a draft block."""
        return _layer_family(self.name) if self.family == "draft" else self.family

    @property
    def parameters(self) -> int:
        return math.prod(self.shape)

    @property
    def is_fused_experts(self) -> bool:
        """True for fused experts: one 3-D tensor with a projection of each routed expert."""
        return len(self.shape) == 3 and self.layer_family == "routed_experts"

    @property
    def matrices(self) -> int:
        """How many 2-D matrices an export writes for this module."""
        if not self.is_fused_experts:
            return 1
        return self.shape[0] * (2 if self.name.endswith("gate_up_proj") else 1)

    @property
    def splits_input(self) -> bool:
        """True if tensor parallelism divides this module's input width, not its output."""
        return splits_input(self.name, self.layer_family)

    @property
    def split_outputs(self) -> int | None:
        """The outputs that tensor parallelism divides among the ranks. None if it divides none.

        Keys and values are left out: with more ranks than heads, each rank holds a whole head.
        """
        leaf = self.name.rpartition(".")[2]
        if self.layer_family not in DECODER or leaf not in _SPLIT_BY_OUTPUT:
            return None
        return self.shape[-2] // (2 if leaf == "gate_up_proj" else 1)


class CacheLayer(Frozen):
    """The size of what one attention layer caches for each token."""

    width: int  # keys and values together
    query_width: int
    window: int | None = None  # tokens, for sliding-window attention


class Structure(Frozen):
    """All that planning needs to know about a model, without its weights."""

    modules: tuple[Module, ...]
    vector_parameters: int  # norms and biases
    vocabulary: int
    float_label: Literal["BF16", "FP16"] = "BF16"
    multimodal: bool = False
    vectors: int = 0  # how many tensors hold `vector_parameters` and buffers
    # What the files hold beyond 16 bits for each parameter: buffers, and the rest of float32 ones.
    extra_bytes: int = 0
    tied_head: bool = False  # an export that quantizes such a head stores it as a matrix of its own
    heads: int | None = None
    kv_heads: int | None = None
    cache: tuple[CacheLayer, ...] = ()
    latent_cache: bool = False  # True for multi-head latent attention (MLA)
    # Draft (MTP) blocks are not among `modules`, since transformers does not build them.
    draft_blocks: int = 0  # the number of draft blocks that config.json declares
    draft_size: DraftSize | None = None  # None if the weights' headers could not be read
    quantized_as: str | None = None  # set if the source model is already quantized
    baseline_fault: str | None = None  # why a quantized source cannot be a baseline, as a clause
    model_type: str | None = None  # as config.json has it
    text_model_type: str | None = None  # as its text_config has it, if there is one

    @property
    def draft_modules(self) -> tuple[Module, ...]:
        """The matrices of the draft (MTP) blocks, under the names that the source stores them."""
        return _draft_modules(self.draft_size.matrices) if self.draft_size else ()

    @property
    def all_modules(self) -> tuple[Module, ...]:
        """Every module that a recipe can set: the model's own, then those of its draft blocks."""
        return self.modules + self.draft_modules

    @property
    def release_formats(self) -> list[ReleaseFormat]:
        """The formats of the source's quantized modules, the one with the most weights first."""
        weights: Counter[ReleaseFormat] = Counter()
        for module in self.modules:
            if module.released:
                weights[release_format_of(module.released)] += module.parameters
        return [name for name, _ in weights.most_common()]

    @property
    def is_quantized(self) -> bool:
        """True if the baseline, the model as released, has quantized modules."""
        return any(module.released for module in self.all_modules)

    @property
    def baseline_format(self) -> BaselineFormat:
        """The baseline's format, for scripts. Of several, the one that holds the most weights."""
        if formats := self.release_formats:
            return formats[0]
        return "fp16" if self.float_label == "FP16" else "bf16"

    @property
    def baseline_label(self) -> str:
        """The baseline's name for people, such as "BF16" or "MXFP4 release"."""
        labels = [RELEASE_LABELS[name] for name in self.release_formats]
        return f"{' + '.join(labels)} release" if labels else self.float_label

    @property
    def stored(self) -> list[Module]:
        """The modules that have a tensor in the source's files. A tied output head has none."""
        return [m for m in self.modules if not (self.tied_head and m.family == "head")]

    @property
    def parameters(self) -> int:
        return sum(module.parameters for module in self.stored) + self.vector_parameters

    @property
    def decoder(self) -> list[Module]:
        """The decoder's linear layers that can be quantized."""
        return [m for m in self.modules if m.quantizable and m.family in DECODER]

    def groups(self) -> dict[str, list[Module]]:
        """The decoder's linear layers by fused group, in model order."""
        groups: dict[str, list[Module]] = {}
        for module in self.decoder:
            groups.setdefault(module.group, []).append(module)
        return groups


def classify(
    name: str, shape: tuple[int, ...], role: ModuleKind, expert_share: float = 1.0
) -> Module:
    """Describe a module from its name and shape.

    `expert_share` is the fraction of the routed experts that each token uses.
    """
    parts = name.split(".")
    family = _layer_family(name)
    if role in ("embedding", "head") and family not in ("vision", "adapter"):
        family = role
    share = 1 / shape[0] if role == "embedding" else 1.0
    if family == "routed_experts":
        share = expert_share
    elif family == "vision" or any(re.fullmatch(_BRIDGE, part) for part in parts):
        share = 0
    return Module(
        name=name,
        shape=shape,
        family=family,
        block=next((int(part) for part in parts if part.isdigit()), None),
        group=fused_group(name, family),
        quantizable=family != "other" and role in ("linear", "experts", family),
        active_share=share,
    )


@lru_cache(maxsize=16)
def _draft_modules(matrices: tuple[DraftMatrix, ...]) -> tuple[Module, ...]:
    """Describe draft (MTP) matrices as modules. Decoding without speculation reads none of them.

    Only the layers that a decoder block has too can be quantized. Embeddings, the head, routers and
    the projection of the block's input (`eh_proj` or `fc`) stay as released.
    """
    return tuple(
        Module(
            name=matrix.name,
            shape=matrix.shape,
            family="draft",
            block=None,
            group=fused_group(matrix.name, _layer_family(matrix.name)),
            quantizable=_layer_family(matrix.name) in DECODER
            and not _NOT_LINEAR.search(matrix.name),
            active_share=0,
            released=matrix.released,
        )
        for matrix in matrices
    )


@lru_cache(maxsize=8192)
def _layer_family(name: str) -> ModuleFamily:
    parts = name.split(".")
    family = family_named(parts)
    if parts[-2:-1] == ["mixer"] and family == "linear_attention":
        return _MIXERS.get(parts[-1], family)
    return family


def splits_input(name: str, family: ModuleFamily) -> bool:
    """True if tensor parallelism divides the module's input width, rather than its output."""
    return family in DECODER and name.rpartition(".")[2] in SPLIT_BY_INPUT


def family_named(parts: list[str]) -> ModuleFamily:
    """The family of a module whose dotted name has these parts."""
    for family, pattern in _FAMILY_BY_PART:
        if any(re.fullmatch(pattern, part) for part in parts):
            return family
    return "other"


def fused_group(name: str, family: ModuleFamily) -> str:
    """The name of a module's fused group: the modules that runtimes load as one matrix."""
    parent, _, leaf = name.rpartition(".")
    if family == "routed_experts":
        return re.sub(r"(?<=experts)\.\d+$", "", parent)
    if (leaf, family) == ("kv_proj", "attention"):  # DeepSeek-V4's, which is fused with q_a_proj
        leaf = "kv_a_proj_with_mqa"
    if leaf not in _FUSED_INTO:
        return name
    return f"{parent}.{'+'.join(FUSED_MEMBERS[_FUSED_INTO[leaf]])}"


def family_of_group(group: str) -> ModuleFamily:
    """The family of the modules in the fused group of this name."""
    return _layer_family(group.partition("+")[0])


def fused_name(name: str) -> str:
    """vLLM's name for the fused matrix that a module joins, or the module's own name."""
    parent, _, leaf = name.rpartition(".")
    return f"{parent}.{_FUSED_INTO[leaf]}" if leaf in _FUSED_INTO else name
