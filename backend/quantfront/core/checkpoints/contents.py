"""A checkpoint's tensors, grouped into weight matrices and matched to its quantization config."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

from quantfront.core.base import Finding
from quantfront.core.checkpoints.patterns import template_of
from quantfront.core.checkpoints.quant_config import (
    EVERY_LINEAR,
    ConfigGroup,
    OtherMethod,
    QuantConfig,
)
from quantfront.core.checkpoints.tensors import (
    FLOATS,
    INTEGER_LAYOUTS,
    Layout,
    Part,
    Shape,
    Tensor,
    parts_of,
    shape_of,
    weight_of,
)
from quantfront.core.deployment.model_support import model_types
from quantfront.core.draft_blocks import draft_tensor_names
from quantfront.core.quantization.schemes import Scheme
from quantfront.core.structure import (
    DECODER,
    ModuleFamily,
    classify,
    fused_group,
    fused_name,
    splits_input,
)

DEPLOY_DOCUMENT = "deploy_quantization.md"
EXPERT_COUNTS = ("num_local_experts", "num_experts", "n_routed_experts", "moe_num_experts")
HEAD_COUNTS = ("num_attention_heads", "n_head", "n_heads")
EXPERT = re.compile(r"(.+\.experts)\.(\d{1,9})\.(\w+)")
# The class names by which a config can target experts on Ascend, in the order that it tries them.
EXPERT_CLASSES = ("MoEGMMUpGate", "MoEGMM")

# The names under which vLLM reads the codes of one of gpt-oss's experts from compressed-tensors.
VLLM_EXPERT_NAMES = {"gate_up_proj": "w13_weight_packed", "down_proj": "w2_weight_packed"}
_VLLM_PROJECTIONS = {name: projection for projection, name in VLLM_EXPERT_NAMES.items()}

# Pairs of prefixes under which the same module of a multimodal model may be named.
_EQUIVALENT_PREFIXES = (
    *(
        (f"{each}.", f"model.{each}.")
        for each in ("visual", "vision_tower", "multi_modal_projector")
    ),
    ("language_model.model.", "model.language_model."),
    ("model.language_model.", "language_model.model."),
    ("model.layers.", "model.language_model.layers."),
)
_FUSED_EXPERTS = re.compile(r"(.+\.experts\.(?:gate_up|gate|up|down)_proj)(?:_(\w+))?")
_CACHE_PART = re.compile(r"[kvq]_(scale|zero_point|bias)|\w*(kv|cache)\w*scale\w*")
_EMBEDDING = re.compile(r"embed|wte|wpe|(^|_)emb$")
_QUANTIZATION_PART = re.compile(r"(weight|input)_(\w+_)?scale\w*|qzeros")
# The model types whose fused experts have a row for each input, where others have one per output.
_TRANSPOSED_EXPERTS = frozenset(("gpt_oss", "llama4", "llama4_text"))
_COMPRESSOR = re.compile(r".*\.compressor\.(?!indexer\.q_b_proj).*")


@dataclass(frozen=True)
class CheckpointFiles:
    """What was read from a checkpoint's folder: configs, tensor headers and read errors."""

    config: Mapping[str, Any]
    quant_config: QuantConfig | None
    tensors: Mapping[str, Tensor]
    shards: tuple[str, ...] = ()
    has_index: bool = False
    document: str | None = None  # the text of the deploy document
    findings: tuple[Finding, ...] = ()  # problems that were found while reading the files
    is_whole: bool = True  # True if every shard could be read
    fingerprint: str = ""
    other_method: OtherMethod | None = None  # set if the tensors of its `quant_method` are not read

    @property
    def text_config(self) -> Mapping[str, Any]:
        """The language model's config, which a multimodal model nests under `text_config`."""
        inner = self.config.get("text_config")
        return inner if isinstance(inner, dict) else self.config

    @property
    def model_types(self) -> tuple[str, ...]:
        inner = None if self.text_config is self.config else self.text_config.get("model_type")
        return model_types(self.config.get("model_type"), inner)

    def setting(self, *keys: str) -> int | None:
        """Return the first positive integer found under these config keys, or None."""
        inner = self.config.get("text_config")
        parts = (inner, self.config) if isinstance(inner, dict) else (self.config,)
        found = (part.get(key) for part in parts for key in keys)
        return next((each for each in found if type(each) is int and 0 < each < 2**31), None)


@dataclass(eq=False)
class Matrix:
    """A module's weight matrix, with the scales and other tensors that are stored for it."""

    name: str
    parts: dict[str, Tensor]  # by the last part of each tensor's name, such as weight_scale
    family: ModuleFamily
    group: ConfigGroup | None = None  # the config group that quantizes it, if any
    is_ignored: bool = False  # True if the config's ignore list covers it
    naming: list[ConfigGroup] = field(default_factory=list)  # groups that target it by name
    shape: Shape = ()  # unpacked, with the outputs before the inputs
    layout: Layout = "compressed-tensors"
    is_transposed: bool = False  # True for quantized fused experts whose floats have inputs first

    @property
    def scheme(self) -> Scheme | None:
        return self.group.scheme if self.group else None

    def expected_parts(self) -> dict[str, Part]:
        """The tensors that its scheme needs or allows, each under the name that it is stored by."""
        if not self.scheme:
            return {}
        expected = parts_of(self.layout, self.scheme, *(self.shape or (0, 0))[-2:])
        return {
            next((each for each in part.aliases if each in self.parts), name): part
            for name, part in expected.items()
        }

    @property
    def leaf(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def is_fused_experts(self) -> bool:
        """True for fused experts: one 3D tensor that holds all experts of a layer."""
        return len(self.shape) > 2

    @property
    def splits_input(self) -> bool:
        """True if tensor parallelism splits this matrix along its input dimension."""
        return splits_input(self.leaf, self.family)

    @cached_property
    def is_float(self) -> bool:
        """True if the weight is stored in a float dtype, whatever the config declares."""
        weight = weight_of(self.parts)
        return bool(weight and weight.dtype in FLOATS)

    @property
    def renames_weight(self) -> bool:
        """True if the codes are stored as `qweight`, in a layout that calls them `weight`."""
        return "qweight" in self.parts and self.layout not in INTEGER_LAYOUTS

    @property
    def has_weight_scales(self) -> bool:
        """True if any tensor is named like a scale of the weights. Routers may have a `scale`."""
        return any(
            (part.startswith("weight") and "scale" in part)
            or (part in ("scale", "scales", "scale_inv") and self.family in DECODER)
            for part in self.parts
        )

    @property
    def parameters(self) -> int:
        return math.prod(self.shape) if self.shape else 0

    @property
    def size(self) -> int:
        return sum(tensor.size for tensor in self.parts.values())

    @property
    def capability(self) -> str:
        """The part of the model that an inspection lists this matrix under, such as `experts`."""
        if self.family == "routed_experts":
            return "experts"
        return "indexer" if "indexer" in self.name else "linear"

    @property
    def runtime_name(self) -> str:
        """The name of the fused layer, or MoE layer, into which a runtime loads this matrix."""
        if self.family == "routed_experts":
            return fused_group(self.name, self.family)
        return fused_name(self.name)


class Contents:
    """A checkpoint's tensors, sorted into weight matrices and KV-cache scales."""

    def __init__(self, files: CheckpointFiles) -> None:
        self.files = files
        self.cache_scales: dict[str, Tensor] = {}
        self.matrices: list[Matrix] = []
        modules: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for key, tensor in files.tensors.items():
            name, part = split_key(key)
            if _CACHE_PART.fullmatch(part) or key.endswith(
                ("k_proj.output_scale", "v_proj.output_scale")
            ):
                self.cache_scales[key] = tensor
            else:
                modules[name][part] = tensor
        for name, parts in modules.items():
            family, weight = _family_of(template_of(name)), weight_of(parts)
            if family == "head" and name in self._draft_modules:
                family = "other"  # a draft (MTP) block's head is exempt from the main head's rules
            ranks = (2, 3) if family == "routed_experts" else (2,)
            if weight:
                is_matrix = len(weight.shape) - ("blocks" in parts) in ranks
            else:  # scales without a weight still mark a matrix, whose weight is missing
                is_matrix = any(map(_QUANTIZATION_PART.fullmatch, parts)) or (
                    family == "routed_experts" and "scales" in parts
                )
            if is_matrix:
                self.matrices.append(self._matrix(name, parts, family))

    @cached_property
    def quantized(self) -> list[Matrix]:
        return [matrix for matrix in self.matrices if not matrix.is_float]

    @cached_property
    def draft_tensors(self) -> set[str]:
        return draft_tensor_names(self.files.tensors, self.files.config)

    @cached_property
    def _draft_modules(self) -> set[str]:
        return {split_key(key)[0] for key in self.draft_tensors}

    def is_draft(self, matrix: Matrix) -> bool:
        return matrix.name in self._draft_modules

    @cached_property
    def fused(self) -> list[list[Matrix]]:
        """The groups of matrices that runtimes load as one layer, such as q, k and v."""
        groups = defaultdict(list)
        for matrix in self.matrices:
            groups[fused_group(matrix.name, matrix.family)].append(matrix)
        return [members for members in groups.values() if len(members) > 1]

    def _matrix(self, name: str, parts: dict[str, Tensor], family: ModuleFamily) -> Matrix:
        matrix, weight = Matrix(name, parts, family), weight_of(parts)
        if quant_config := self.files.quant_config:
            matrix.layout = quant_config.layout
            _match_to_config(matrix, quant_config)
            # A native config need not list what stays in floats, so the tensors decide.
            if quant_config.is_native and matrix.is_float and not matrix.has_weight_scales:
                matrix.group = None
        if weight and len(weight.shape) > 2 and not matrix.is_float:
            is_known = not _TRANSPOSED_EXPERTS.isdisjoint(self.files.model_types)
            matrix.is_transposed = "blocks" in parts or (is_known and matrix.layout == "modelopt")
            if matrix.is_transposed and "weight" in parts:
                *experts, inputs, outputs = weight.shape
                parts = parts | {"weight": weight._replace(shape=(*experts, outputs, inputs))}
        matrix.shape = shape_of(matrix.layout, matrix.scheme, parts)
        return matrix


def declared_scheme(quant_config: QuantConfig, name: str, family: ModuleFamily) -> Scheme | None:
    """A module's scheme by the config alone, or None if it is taken to be in floats.

    `name` is the module's name in transformers. Configs leave most modules outside the decoder's
    linear layers unlisted, so such a module counts as quantized only if the config names it.
    """
    matrix = Matrix(name, {}, family)
    _match_to_config(matrix, quant_config)
    is_usual = family in DECODER and not is_never_quantized(name)
    return matrix.scheme if is_usual or matrix.naming else None


def is_never_quantized(name: str) -> bool:
    """True for DeepSeek-V4's compressors, which runtimes build in floats whatever a config says."""
    return bool(_COMPRESSOR.fullmatch(name))


def _match_to_config(matrix: Matrix, quant_config: QuantConfig) -> None:
    names, classes = _config_names(matrix), _config_classes(matrix)
    if quant_config.is_native:
        if rule := quant_config.rule_for(names, matrix.family):
            matrix.group, matrix.is_ignored = rule.group, not rule.group
            matrix.naming = [rule.group] if rule.group and rule.patterns else []
        return
    matrix.is_ignored = quant_config.ignores(names, classes)
    if matrix.is_ignored:
        return
    naming = quant_config.naming(names)
    matrix.naming = naming or quant_config.naming([matrix.runtime_name])
    if len(naming) > 1 and quant_config.dialect != "modelopt":
        matrix.group = quant_config.deciding(naming, names)
    else:
        matrix.group = next(iter(matrix.naming), None) or quant_config.of_class(classes)


def split_key(key: str) -> tuple[str, str]:
    """Split a tensor's name into its module and its last part, such as `weight_scale`.

    The weight of fused experts is stored without `.weight`, and still gets the part `weight`.
    """
    if fused := _FUSED_EXPERTS.fullmatch(key):
        return fused[1], fused[2] or "weight"
    name, _, part = key.rpartition(".")
    if part in _VLLM_PROJECTIONS:
        return f"{name}.{_VLLM_PROJECTIONS[part]}", "weight_packed"
    return name, part


@lru_cache(maxsize=4096)
def _family_of(template: str) -> ModuleFamily:
    leaf = template.rpartition(".")[2]
    if leaf in ("head", "lm_head", "embed_out") or template == "output":
        return "head"
    return "embedding" if _EMBEDDING.search(leaf) else classify(template, (1,), "linear").family


def spellings(name: str) -> list[str]:
    """Return a module's name and its equivalents under other prefixes.

    A multimodal model's modules are named differently in its files than in transformers.
    """
    return [
        name,
        *(new + name[len(old) :] for old, new in _EQUIVALENT_PREFIXES if name.startswith(old)),
    ]


def _config_names(matrix: Matrix) -> list[str]:
    """Return the names by which a quantization config may refer to this matrix.

    An expert may be listed by its MoE layer, and fused experts by their first expert.
    """
    if matrix.family != "routed_experts":
        return [*spellings(matrix.name), *(["lm_head"] if matrix.family == "head" else [])]
    layer = matrix.runtime_name
    if EXPERT.fullmatch(matrix.name):
        return [matrix.name, layer]
    return [matrix.name, layer, f"{layer}.0.{matrix.leaf.replace('gate_up', 'gate')}"]


def _config_classes(matrix: Matrix) -> tuple[str, ...]:
    """Return the module classes by which a quantization config may target this matrix."""
    if matrix.family == "routed_experts":
        down = ("MoEGMMDown",) if matrix.leaf in ("down_proj", "w2") else ()
        return (*down, *EXPERT_CLASSES, EVERY_LINEAR)
    return ("Embedding",) if matrix.family == "embedding" else (EVERY_LINEAR,)
