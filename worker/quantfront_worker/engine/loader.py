"""The reference loader: runs a checkpoint from its files, with its quantization reproduced.

Plain transformers ignores a ModelOpt export's scales without an error, and computes garbage.
Here weights are dequantized once, and inputs are quantized on every call as a runtime would.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from quantfront.core.gates import StoredModule
from quantfront.core.number_formats import FORMATS, FormatName
from quantfront.formats.errors import FormatError
from quantfront.formats.modelopt_config import read_declaration
from quantfront_worker.engine import numerics
from quantfront_worker.engine.models import (
    Model,
    build,
    compute_dtype,
    load_source,
    read_config,
)

_SCALES = frozenset({"weight_scale", "weight_scale_2", "input_scale"})
# A module's weight type and its set of scales say which format it is in.
_LAYOUTS: dict[tuple[torch.dtype, frozenset[str]], FormatName] = {
    (torch.bfloat16, frozenset()): "bf16",
    (torch.float16, frozenset()): "bf16",
    (torch.float8_e4m3fn, frozenset({"weight_scale", "input_scale"})): "fp8",
    (torch.uint8, _SCALES): "nvfp4",
    (torch.uint8, _SCALES - {"input_scale"}): "w4a16-nvfp4",
}
_INPUT_QUANTIZERS = {"e4m3": numerics.fake_quantize_fp8, "e2m1": numerics.fake_quantize_nvfp4}

Tensors = dict[str, Tensor]


def load_checkpoint(folder: Path) -> Model:
    config = read_config(folder)
    if not hasattr(config, "quantization_config"):
        return load_source(folder)
    del config.quantization_config
    dtype = compute_dtype(config)
    tensors = _read_tensors(folder)
    input_quantizers = {}
    for name, parts, module in _inspect(folder, tensors):
        if module.stored is None or module.stored != module.declared or not module.scales_valid:
            raise FormatError(f"The tensors of {name} do not fit the format that is declared.")
        number_format = FORMATS[module.stored]
        if number_format.weights:
            tensors[f"{name}.weight"] = _dequantize(parts).to(dtype)
        if number_format.inputs:
            quantizer = _INPUT_QUANTIZERS[number_format.inputs]
            input_quantizers[name] = partial(_quantize_input, quantizer, parts["input_scale"])
        for scale in _SCALES & parts.keys():
            del tensors[f"{name}.{scale}"]
    model = build(config, dtype, tensors=tensors)
    for name, hook in input_quantizers.items():
        model.get_submodule(name).register_forward_pre_hook(hook)
    return model


def describe_modules(folder: Path) -> dict[str, StoredModule]:
    return {name: module for name, _, module in _inspect(folder, _read_tensors(folder))}


def _read_tensors(folder: Path) -> Tensors:
    shards = sorted(folder.glob("model*.safetensors"))
    return {name: tensor for shard in shards for name, tensor in load_file(shard).items()}


def _inspect(folder: Path, tensors: Tensors) -> Iterator[tuple[str, Tensors, StoredModule]]:
    declaration = read_declaration(folder)
    modules: dict[str, Tensors] = defaultdict(dict)
    for key, tensor in tensors.items():
        name, _, part = key.rpartition(".")
        modules[name][part] = tensor
    for name, parts in modules.items():
        if "weight" not in parts or parts["weight"].dim() != 2:
            continue
        scales = {part: parts[part].float() for part in _SCALES & parts.keys()}
        module = StoredModule(
            stored=_LAYOUTS.get((parts["weight"].dtype, frozenset(scales))),
            declared=declaration.format_of(name),
            scales_valid=all(bool((s.isfinite() & (s > 0)).all()) for s in scales.values()),
        )
        yield name, parts, module


def _dequantize(parts: Tensors) -> Tensor:
    weight, scale = parts["weight"], parts["weight_scale"]
    if weight.dtype == torch.uint8:
        return numerics.dequantize_nvfp4(weight, scale, parts["weight_scale_2"])
    return weight.float() * scale


def _quantize_input(
    quantizer: numerics.FakeQuantizer, scale: Tensor, _: nn.Module, inputs: tuple[Tensor]
) -> tuple[Tensor]:
    return (quantizer(inputs[0], scale).to(inputs[0].dtype),)
