"""Pack a calibrated part of a model into exported tensors, and read them back.

A packed part is one safetensors file, with the names that transformers uses in memory. It has only
the modules that differ from the source's, and does not depend on the checkpoint format. Its tensors
are as ModelOpt exports them, except for those that `direct_packing` makes.
"""

from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

import torch
from modelopt.torch.export.layer_utils import sync_moe_gate_up_amax
from modelopt.torch.export.quant_utils import (
    get_quantization_format,
    get_weight_block_size,
    preprocess_linear_fusion,
)
from modelopt.torch.quantization.utils import weight_attr_names
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from quantfront.core.base import Frozen
from quantfront.core.deployment.resolved_recipe import ResolvedRecipe
from quantfront.core.quantization.formats import FormatName
from quantfront.core.structure import fused_group
from quantfront_worker.engine import compat
from quantfront_worker.engine.checkpoint.dequantize import dequantize
from quantfront_worker.engine.checkpoint.streamed_model import StreamedModel
from quantfront_worker.engine.export.direct_packing import (
    by_torch_module,
    direct_matrices,
    exported_matrices,
)
from quantfront_worker.engine.model import experts
from quantfront_worker.engine.model.loading import Model, storage_dtype

_RECORD = "quantfront"


class PartRecord(Frozen):
    """What an export needs to know about a packed part, besides its tensors."""

    # The format of each quantized torch module. Fused experts are one such module.
    formats: dict[str, FormatName]
    # ModelOpt's own name and block size for each of those formats that it exports.
    in_modelopt: dict[FormatName, tuple[str, int]]
    is_transformed: bool  # True if a transform, such as AWQ, changed its weights

    def format_of(self, key: str) -> FormatName | None:
        """The format of the module that a tensor belongs to, or None if that is not quantized.

        The biases of fused experts count as a float module of their own.
        """
        if key.endswith("_proj_bias"):
            return None
        while key and key not in self.formats:
            key = key.rpartition(".")[0]
        return self.formats.get(key)


class PackedPart:
    """Reads a file that `pack` wrote."""

    def __init__(self, path: Path) -> None:
        self._file = safe_open(path, "pt", backend="pread")
        self.record = PartRecord.model_validate_json(self._file.metadata()[_RECORD])
        self.keys: list[str] = self._file.offset_keys()

    def read(self, key: str) -> Tensor:
        tensor: Tensor = self._file.get_tensor(key)
        return tensor


@torch.no_grad()
def pack(
    fragment: Model,
    recipe: ResolvedRecipe,
    dtypes: dict[str, torch.dtype],
    path: Path,
    transformed: Collection[str] = (),
) -> None:
    """Write a calibrated fragment to `path`. This uses up the fragment's weights.

    `recipe` lists the fragment's quantized modules, and `transformed` the modules that a transform
    changed. `dtypes` has the stored type of each weight.
    """
    modules = dict(fragment.named_modules())
    every = by_torch_module(modules, recipe)
    formats = {name: each for name, each in every.items() if not direct_matrices(modules[name])}
    record = PartRecord(
        formats=every,
        in_modelopt={each: _in_modelopt(modules[name]) for name, each in formats.items()},
        is_transformed=bool(transformed),
    )

    def is_changed(key: str) -> bool:
        return bool(record.format_of(key)) or key.rpartition(".")[0] in transformed

    dtype = storage_dtype(fragment.config)
    tensors: dict[str, Tensor] = {}
    for name in every.keys() - formats.keys():
        tensors |= _take_packed(modules, name, dtypes.get(f"{name}.bias", dtype))
    for name, parameter in fragment.named_parameters():
        if is_changed(name):
            parameter.data = parameter.data.to(dtypes.get(name, dtype))
    _share_global_scales(fragment, formats, recipe)
    for name in formats:
        if experts.is_fused_experts(module := modules[name]) and module.is_transposed:
            tensors |= module.packed_by_expert(dtype).state_dict(prefix=f"{name}.")
            parent, _, leaf = name.rpartition(".")
            delattr(modules[parent], leaf)  # or ModelOpt would export them again, in its own layout
    tensors |= compat.export_with_modelopt(fragment, dtype)
    on_host = {key: each.contiguous().cpu() for key, each in tensors.items() if is_changed(key)}
    save_file(on_host, path, {_RECORD: record.model_dump_json()})


def _take_packed(modules: dict[str, nn.Module], name: str, dtype: torch.dtype) -> dict[str, Tensor]:
    """Return a directly packed module's tensors, and remove it from what ModelOpt will export."""
    module = modules[name]
    tensors: dict[str, Tensor] = {}
    for matrix in direct_matrices(module):
        assert matrix.tensors, f"the algorithm did not round {name}"
        tensors |= matrix.tensors
    if isinstance(bias := getattr(module, "bias", None), Tensor):
        tensors[f"{name}.bias"] = bias.data.to(dtype)
    parent, _, leaf = name.rpartition(".")
    delattr(modules[parent], leaf)
    return tensors


def _in_modelopt(module: nn.Module) -> tuple[str, int]:
    sizes = (get_weight_block_size(module, name) for name in weight_attr_names(module))
    return get_quantization_format(module), max(sizes)


def _share_global_scales(
    fragment: Model, formats: dict[str, FormatName], recipe: ResolvedRecipe
) -> None:
    """Give the layers that a runtime fuses, such as q, k and v, the same global NVFP4 scales."""
    groups = defaultdict(list)
    for name, each in formats.items():
        if recipe.scheme_of(each).weights.has_global_scale:
            # As attention, DeepSeek-V4's kv_proj joins q_a_proj, and each expert stays apart.
            groups[fused_group(name, "attention"), each].append(fragment.get_submodule(name))
    for members in groups.values():
        if len(members) > 1:
            preprocess_linear_fusion(members)
    sync_moe_gate_up_amax(fragment)


@torch.no_grad()
def overwrite_weights(source: StreamedModel, part: PackedPart, recipe: ResolvedRecipe) -> None:
    """Replace the weights of a loaded block by those that were packed for it, dequantized."""
    model, stored = source.model, defaultdict[str, list[str]](list)
    for key in part.keys:
        module, _, leaf = key.rpartition(".")
        stored[module].append(leaf)
        if key in source.stored_dtypes and not (leaf == "weight" and part.record.format_of(key)):
            model.get_parameter_or_buffer(key).copy_(part.read(key))

    def overwrite(weight: Tensor, matrix: str, name: FormatName) -> None:
        parts = {leaf: part.read(f"{matrix}.{leaf}").to(weight.device) for leaf in stored[matrix]}
        weight.copy_(dequantize(recipe.scheme_of(name), parts, tuple(weight.shape)))

    for path, name in part.record.formats.items():
        for weight, names in exported_matrices(model.get_submodule(path), path):
            for matrix, rows in names.items():
                overwrite(weight[rows], matrix, name)
