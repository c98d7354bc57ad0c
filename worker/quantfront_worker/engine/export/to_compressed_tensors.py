"""Convert ModelOpt's exported tensors to compressed-tensors. The quantized values do not change."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from quantfront.core.checkpoints.contents import EXPERT, Contents
from quantfront.core.checkpoints.quant_config import EVERY_LINEAR
from quantfront.core.quantization.packing import is_packed_directly, packing_name
from quantfront.core.quantization.schemes import QuantArgs, Scheme, UnsupportedScheme
from quantfront_worker.engine.export.expert_matrices import Tensors
from quantfront_worker.engine.numerics.rounding import unpack_int4

_GLOBAL_SCALES = {"weight_scale_2": "weight_global_scale", "input_scale": "input_global_scale"}
_KV_SCHEME = {"type": "float", "num_bits": 8, "strategy": "tensor", "symmetric": True}
# Without a stated type, the activations' block scales would not be rounded.
_SCALE_DTYPES = {"e4m3": torch.float8_e4m3fn, "e8m0": torch.uint8}


def repack(exported: Tensor, scheme: Scheme) -> Tensors:
    """Convert the `weight` that ModelOpt exported. Raises `UnsupportedScheme` without a packing."""
    match packing_name(scheme):
        case "nvfp4-pack-quantized":
            return {"weight_packed": exported}
        case "pack-quantized":
            return _pack_into_words(exported, scheme.weights)
        case "int-quantized" | "float-quantized":
            return {"weight": exported}
    raise UnsupportedScheme(f"No compressed-tensors packing is implemented for {scheme.label}.")


def convert(tensors: Tensors, scheme: Scheme | None, dtype: torch.dtype) -> Tensors:
    """Convert tensors of modules that all have one scheme, or none, with their scales in `dtype`.

    Each is taken out of `tensors` as it is converted.
    """
    converted: Tensors = {}
    for key in list(tensors):
        module, _, part = key.rpartition(".")
        tensor = tensors.pop(key)
        if part in ("k_scale", "v_scale"):
            attention = module.removesuffix(f".{part[0]}_proj")
            converted[f"{attention}.{part}"] = tensor.reshape(1).to(dtype)
        elif scheme and not is_packed_directly(scheme):
            parts = _convert(scheme, part, tensor, dtype)
            converted |= {f"{module}.{leaf}": each for leaf, each in parts.items()}
        else:
            converted[key] = tensor
    return converted


def config_for(contents: Contents, schemes: Mapping[str, Scheme]) -> dict[str, Any]:
    """Return the quantization config. `schemes` has the scheme of each quantized matrix."""
    targets: dict[Scheme, list[str]] = defaultdict(list)
    # transformers loads all experts with the first config group's scheme, so theirs comes first.
    for module in sorted(schemes, key=lambda module: (not EXPERT.fullmatch(module), module)):
        targets[replace(schemes[module], packed=None)].append(module)
    # With a single format, target the class `Linear` rather than module names, as llm-compressor
    # does. The Ascend runtime finds quantized experts only that way.
    if len(targets) == 1:
        apart = [m.name for m in contents.quantized if m.family in ("head", "embedding")]
        targets = {scheme: [EVERY_LINEAR, *apart] for scheme in targets}
    ignore = sorted({matrix.name for matrix in contents.matrices} - schemes.keys())
    if not any(matrix.family == "head" for matrix in contents.quantized):
        ignore = sorted({"lm_head", *ignore})  # transformers has it even if it is tied
    return _config(targets, ignore, bool(contents.cache_scales))


def _convert(scheme: Scheme, part: str, tensor: Tensor, dtype: torch.dtype) -> Tensors:
    """Convert one of a matrix's tensors, such as its `weight` or `weight_scale`."""
    if part == "weight":
        return repack(tensor, scheme)
    args = scheme.activations if part == "input_scale" and scheme.activations else scheme.weights
    if args.has_global_scale and part in _GLOBAL_SCALES:
        return {_GLOBAL_SCALES[part]: 1 / tensor.reshape(1)}
    if args.scale_type == "float" and part in ("weight_scale", "input_scale"):
        shape = {"tensor": (1,), "group": tuple(tensor.shape)}.get(args.strategy, (-1, 1))
        smallest = torch.finfo(dtype).tiny * torch.finfo(dtype).eps  # no scale may round to zero
        return {part: tensor.reshape(shape).clamp(min=smallest).to(dtype)}
    return {part: tensor}


def _pack_into_words(exported: Tensor, weights: QuantArgs) -> Tensors:
    from compressed_tensors.compressors.pack_quantized.helpers import pack_to_int32

    codes = unpack_int4(exported) if weights.bits == 4 else exported
    packed = pack_to_int32(codes, weights.bits).contiguous()
    return {"weight_packed": packed, "weight_shape": torch.tensor(codes.shape)}


def _config(targets: dict[Scheme, list[str]], ignore: list[str], kv_cache: bool) -> dict[str, Any]:
    from compressed_tensors import __version__
    from compressed_tensors.quantization import QuantizationConfig

    groups = [_config_group(scheme) | {"targets": names} for scheme, names in targets.items()]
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


def _config_group(scheme: Scheme) -> dict[str, Any]:
    activations = None
    if scheme.activations:
        activations = _config_args(scheme.activations)
        if scheme.activations.has_global_scale:  # the global scale is static, the others dynamic
            activations["dynamic"] = "local"
    return {
        "format": packing_name(scheme),
        "weights": _config_args(scheme.weights),
        "input_activations": activations,
    }


def _config_args(args: QuantArgs) -> dict[str, Any]:
    stated: dict[str, Any] = {
        "type": args.kind,
        "num_bits": args.bits,
        "symmetric": args.symmetric,
        "strategy": args.strategy,
        "dynamic": args.dynamic,
    }
    if args.rows:
        stated["block_structure"] = [args.rows, args.group]
    else:
        stated["group_size"] = args.group
    if args.scale_type in _SCALE_DTYPES:
        stated["scale_dtype"] = _SCALE_DTYPES[args.scale_type]
    return stated
