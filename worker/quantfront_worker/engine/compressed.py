"""Turn a ModelOpt export into compressed-tensors. Only the packing changes, not the codes."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor

from quantfront.core.number_formats import FORMATS, FormatName
from quantfront.formats.declaration import compressed_tensors_scheme, read_declaration
from quantfront_worker.engine.numerics import unpack_int4

Tensors = dict[str, Tensor]

_GLOBAL_SCALES = {"weight_scale_2": "weight_global_scale", "input_scale": "input_global_scale"}
_KV_SCHEME = {"type": "float", "num_bits": 8, "strategy": "tensor", "symmetric": True}


def convert_export(folder: Path, group_size: int | None, dtype: torch.dtype) -> None:
    """A shard at a time. Each tensor is converted alone, since a module may span two shards."""
    declaration = read_declaration(folder)
    shards = sorted(folder.glob("model*.safetensors"))
    shapes = {key: shape for shard in shards for key, shape in _shapes(shard).items()}
    matrices = [
        k.removesuffix(".weight")
        for k, s in shapes.items()
        if k.endswith(".weight") and len(s) == 2
    ]
    formats = {
        name: declaration.format_of(name) for name in matrices if f"{name}.weight_scale" in shapes
    }
    places: dict[str, str] = {}
    size = 0
    for shard in shards:
        converted: Tensors = {}
        with safe_open(shard, "pt") as stored:
            for key in stored.keys():  # noqa: SIM118
                module, _, part = key.rpartition(".")
                tensor = stored.get_tensor(key).clone()
                if part in ("k_scale", "v_scale"):
                    attention = module.removesuffix(f".{part[0]}_proj")
                    converted[f"{attention}.{part}"] = tensor.reshape(1).to(dtype)
                elif name := formats.get(module):
                    parts = _convert(name, part, tensor, dtype)
                    converted |= {f"{module}.{leaf}": each for leaf, each in parts.items()}
                else:
                    converted[key] = tensor
        save_file(converted, shard, {"format": "pt"})
        places |= dict.fromkeys(converted, shard.name)
        size += sum(tensor.nbytes for tensor in converted.values())
    if (index := folder / "model.safetensors.index.json").exists():
        _write_json(index, {"metadata": {"total_size": size}, "weight_map": places})
    targets: dict[FormatName, list[str]] = defaultdict(list)
    for module, name in formats.items():
        targets[name or "bf16"].append(module)
    ignore = sorted({"lm_head", *matrices} - formats.keys())
    config = json.loads((folder / "config.json").read_bytes())
    config["quantization_config"] = _config(
        targets, ignore, group_size, declaration.kv_cache == "fp8"
    )
    _write_json(folder / "config.json", config)
    (folder / "hf_quant_config.json").unlink()


def _convert(name: FormatName, part: str, tensor: Tensor, dtype: torch.dtype) -> Tensors:
    from compressed_tensors.compressors.pack_quantized.helpers import pack_to_int32

    match FORMATS[name].scales, part:
        case "block", "weight":
            return {"weight_packed": tensor}
        case "block", "weight_scale_2" | "input_scale":
            return {_GLOBAL_SCALES[part]: 1 / tensor.reshape(1)}
        case "group", "weight":
            codes = unpack_int4(tensor)
            packed = pack_to_int32(codes, 4).contiguous()
            return {"weight_packed": packed, "weight_shape": torch.tensor(codes.shape)}
        case scales, "weight_scale" | "input_scale" if scales != "block":
            shape = {"tensor": (1,), "channel": (-1, 1)}.get(scales or "", tuple(tensor.shape))
            smallest = torch.finfo(dtype).tiny * torch.finfo(dtype).eps
            return {part: tensor.reshape(shape).clamp(min=smallest).to(dtype)}
    return {part: tensor}


def _config(
    targets: dict[FormatName, list[str]], ignore: list[str], group_size: int | None, kv_cache: bool
) -> dict[str, Any]:
    from compressed_tensors import __version__
    from compressed_tensors.quantization import QuantizationConfig

    groups = [compressed_tensors_scheme(n, group_size) | {"targets": t} for n, t in targets.items()]
    packings = {group["format"] for group in groups}
    config = QuantizationConfig.model_validate(
        {
            "config_groups": {f"group_{index}": group for index, group in enumerate(groups)},
            "format": packings.pop() if len(packings) == 1 else "mixed-precision",
            "quantization_status": "compressed",
            "ignore": ignore,
            "kv_cache_scheme": _KV_SCHEME if kv_cache else None,
        }
    )
    return dict(config.model_dump()) | {"version": __version__}


def _shapes(shard: Path) -> dict[str, list[int]]:
    with safe_open(shard, "pt") as stored:
        return {key: stored.get_slice(key).get_shape() for key in stored.keys()}  # noqa: SIM118


def _write_json(path: Path, content: object) -> None:
    path.write_text(json.dumps(content, indent=2), encoding="utf-8")
