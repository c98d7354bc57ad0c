"""A checkpoint's tensors, by the module that they belong to in transformers."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor
from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.core_model_loading import WeightRenaming, apply_renamings

from quantfront.core.gates import KV_CACHE, StoredModule
from quantfront.core.number_formats import Dialect, FormatName
from quantfront.core.structure import family_named
from quantfront.formats.declaration import read_declaration
from quantfront_worker.engine import numerics
from quantfront_worker.engine.models import empty_model, read_config

Tensors = dict[str, Tensor]

_F8, _U8, _I8 = torch.float8_e4m3fn, torch.uint8, torch.int8
# A matrix's type and the tensors beside it say which format it is in.
_SHARED: dict[tuple[torch.dtype, str], FormatName] = {
    (torch.bfloat16, "weight"): "bf16",
    (torch.float16, "weight"): "bf16",
    (torch.float32, "weight"): "bf16",  # a few routers are kept wider
    (_F8, "input_scale weight weight_scale"): "fp8",
    (_F8, "weight weight_scale"): "fp8-channel",
    (_I8, "weight weight_scale"): "int8",
}
_LAYOUTS: dict[Dialect, dict[tuple[torch.dtype, str], FormatName]] = {
    "modelopt": _SHARED
    | {
        (_U8, "input_scale weight weight_scale weight_scale_2"): "nvfp4",
        (_U8, "weight weight_scale weight_scale_2"): "w4a16-nvfp4",
        (_U8, "weight weight_scale"): "int4",
    },
    "compressed-tensors": _SHARED
    | {
        (_U8, "input_global_scale weight_global_scale weight_packed weight_scale"): "nvfp4",
        (_U8, "weight_global_scale weight_packed weight_scale"): "w4a16-nvfp4",
        (torch.int32, "weight_packed weight_scale weight_shape"): "int4",
    },
}
_PARTS = {part for layouts in _LAYOUTS.values() for _, key in layouts for part in key.split()}
_EXPERT = re.compile(r"(.+\.experts)\.(\d+)\.(\w+)")
# Where each projection goes in its expert's part of a stack.
_STACKED = {
    **dict.fromkeys(("gate_proj", "w1"), ("gate_up_proj", 0)),
    **dict.fromkeys(("up_proj", "w3"), ("gate_up_proj", 1)),
    **dict.fromkeys(("down_proj", "w2"), ("down_proj", 0)),
}


@dataclass(frozen=True)
class Matrix:
    key: str  # its module's name in the files
    parts: Tensors
    stored: FormatName | None
    declared: FormatName | None

    @property
    def group_size(self) -> int | None:
        if self.stored != "int4":
            return None
        width = (
            self.parts["weight_shape"][1]
            if "weight_shape" in self.parts
            else self.parts["weight"].shape[1]
        )
        return int(width) // self.parts["weight_scale"].shape[-1]

    @property
    def input_scale(self) -> Tensor | None:
        inverse = self.parts.get("input_global_scale")
        scale = self.parts.get("input_scale") if inverse is None else 1 / inverse
        return None if scale is None else scale.float().reshape(())

    def dequantize(self) -> Tensor:
        parts = self.parts
        weight: Tensor = parts["weight_packed" if "weight_packed" in parts else "weight"]
        if self.stored == "bf16":
            return weight
        scale = parts["weight_scale"].float()
        if self.stored in ("nvfp4", "w4a16-nvfp4"):
            inverse = parts.get("weight_global_scale")
            return numerics.dequantize_nvfp4(
                weight, scale, parts["weight_scale_2"] if inverse is None else 1 / inverse
            )
        if "weight_shape" in parts:
            from compressed_tensors.compressors.pack_quantized.helpers import unpack_from_int32

            weight = unpack_from_int32(weight, 4, torch.Size(parts["weight_shape"].tolist()))
        elif self.stored == "int4":
            weight = numerics.unpack_int4(weight)
        scale = scale.reshape(1 if self.stored == "fp8" else len(weight), -1, 1)
        blocks: Tensor = weight.float().unflatten(1, (scale.shape[1], -1))
        return (blocks * scale).flatten(1)


class Stored:
    def __init__(self, folder: Path) -> None:
        self.declaration = read_declaration(folder)
        self.model = empty_model(read_config(folder))
        conversions = get_model_conversion_mapping(self.model)
        self._renamings = [each for each in conversions if isinstance(each, WeightRenaming)]
        self.plain: Tensors = {}  # whatever transformers can load as it is
        self.cache_scales: dict[str, dict[str, Tensor]] = defaultdict(dict)
        found: dict[str, Tensors] = defaultdict(dict)
        for shard in sorted(folder.glob("model*.safetensors")):
            for key, tensor in load_file(shard).items():
                name, _, part = key.rpartition(".")
                if part in ("k_scale", "v_scale"):
                    attention = name.removesuffix(f".{part[0]}_proj")
                    self.cache_scales[self._module(attention)][part[0]] = tensor.float().reshape(())
                elif part in _PARTS and (part != "weight" or tensor.dim() == 2):
                    found[name][part] = tensor
                else:
                    self.plain[key] = tensor
        self.matrices = self._by_module(found)

    def describe(self) -> dict[str, StoredModule]:
        """A stack is in a format only if all of its experts are there, and agree."""
        modules = {}
        for name, matrices in self.matrices.items():
            stored = {(matrix.stored, matrix.group_size) for matrix in matrices}
            declared = {matrix.declared for matrix in matrices}
            whole = len(stored) == 1 and len(matrices) == self._expected(name)
            scales = [t for m in matrices for part, t in m.parts.items() if "scale" in part]
            modules[name] = StoredModule(
                stored=matrices[0].stored if whole else None,
                declared=declared.pop() if len(declared) == 1 else None,
                scales_valid=all(map(_is_valid, scales)),
                group_size=matrices[0].group_size,
            )
        layers = list(self.cache_scales.values())
        linears = (n for n, m in self.model.named_modules() if isinstance(m, torch.nn.Linear))
        attention = {
            n.rpartition(".")[0] for n in linears if family_named(n.split(".")) == "attention"
        }
        # A runtime would round the cache of a layer without scales too, and the loader would not.
        complete = all(len(self.cache_scales.get(name, ())) == 2 for name in attention)
        modules[KV_CACHE] = StoredModule(
            stored="bf16" if not layers else "fp8" if complete else None,
            declared=self.declaration.kv_cache,
            scales_valid=all(_is_valid(scale) for layer in layers for scale in layer.values()),
        )
        return modules

    def _by_module(self, found: dict[str, Tensors]) -> dict[str, list[Matrix]]:
        placed: dict[str, list[tuple[tuple[int, int], Matrix]]] = defaultdict(list)
        layouts, stacks = _LAYOUTS[self.declaration.dialect], dict(self.model.named_parameters())
        tables = {n for n, m in self.model.named_modules() if isinstance(m, torch.nn.Embedding)}
        for key, parts in found.items():
            weight = parts.get("weight_packed", parts.get("weight"))
            stored = (
                None if weight is None else layouts.get((weight.dtype, " ".join(sorted(parts))))
            )
            name, place = self._module(key), (0, 0)
            if (expert := _EXPERT.fullmatch(name)) and expert[3] in _STACKED:
                projection, half = _STACKED[expert[3]]
                if (stack := f"{expert[1]}.{projection}") in stacks:
                    name, place = stack, (int(expert[2]), half)
            declared = self.declaration.format_of(key)
            if name in tables and stored == "bf16" and key not in self.declaration.layers:
                declared = stored  # a checkpoint's one format is that of its linear layers
            placed[name].append((place, Matrix(key, parts, stored, declared)))
        return {
            name: [matrix for _, matrix in sorted(members, key=lambda member: member[0])]
            for name, members in placed.items()
        }

    def is_stack(self, name: str) -> bool:
        return name.endswith((".experts.gate_up_proj", ".experts.down_proj"))

    def _expected(self, name: str) -> int:
        if not self.is_stack(name):
            return 1
        return len(self.model.get_parameter(name)) * (1 + name.endswith("gate_up_proj"))

    def _module(self, key: str) -> str:
        """Exports keep the hub's names, some of which transformers changes as it loads."""
        renamed: str = apply_renamings(f"{key}.weight", self._renamings)
        return renamed.removesuffix(".weight")


def _is_valid(scale: Tensor) -> bool:
    return bool((scale.float().isfinite() & (scale.float() > 0)).all())
