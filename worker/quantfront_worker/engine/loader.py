"""The reference loader: runs a checkpoint from its files, with its quantization reproduced.

Plain transformers ignores a ModelOpt export's scales without an error, and computes garbage.
Here weights are dequantized once, and inputs are quantized on every call as a runtime would.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn
from transformers import GenerationConfig

from quantfront.core.gates import StoredModule
from quantfront.core.number_formats import FORMATS
from quantfront.formats.errors import FormatError
from quantfront_worker.engine import experts, numerics
from quantfront_worker.engine.kv_cache import quantize_cache
from quantfront_worker.engine.models import Model, build, compute_dtype, load_source, read_config
from quantfront_worker.engine.prefix_tree import enable_sharing
from quantfront_worker.engine.stored import Matrix, Stored

Quantizer = Callable[[Tensor], Tensor]

_CALIBRATED = {"e4m3": numerics.fake_quantize_fp8, "e2m1": numerics.fake_quantize_nvfp4}


def load_checkpoint(folder: Path) -> Model:
    config = read_config(folder)
    if not hasattr(config, "quantization_config"):
        model = load_source(folder)
        enable_sharing(model)
        return model
    del config.quantization_config
    dtype, stored = compute_dtype(config), Stored(folder)
    for name, module in stored.describe().items():
        if module.stored is None or module.stored != module.declared or not module.scales_valid:
            raise FormatError(f"The tensors of {name} do not fit the format that is declared.")
    tensors, quantizers = stored.plain, {}
    for name, matrices in stored.matrices.items():
        weights = [matrix.dequantize().to(dtype) for matrix in matrices]
        if stored.is_stack(name):
            tensors[name] = torch.cat(weights).view(stored.model.get_parameter(name).shape)
        else:
            tensors[f"{matrices[0].key}.weight"] = weights[0]
        if quantizer := _input_quantizer(matrices):
            quantizers[name] = quantizer
    model = build(config, dtype, tensors=tensors)
    if (folder / "generation_config.json").exists():
        model.generation_config = GenerationConfig.from_pretrained(folder)
    enable_sharing(model)
    for name, quantizer in quantizers.items():
        parent = name.rpartition(".")[0]
        if stored.is_stack(name):
            pair = (quantizers.get(f"{parent}.{each}", torch.clone) for each in experts.PROJECTIONS)
            experts.quantize_inputs(model.get_submodule(parent), *pair)
        else:
            model.get_submodule(name).register_forward_pre_hook(partial(_before, quantizer))
    if stored.cache_scales:
        quantize_cache(model, stored.cache_scales)
    return model


def describe_modules(folder: Path) -> dict[str, StoredModule]:
    return Stored(folder).describe()


def _input_quantizer(matrices: list[Matrix]) -> Quantizer | None:
    number_format = FORMATS[matrices[0].stored or "bf16"]
    if not number_format.inputs or not (element := number_format.weights):
        return None
    if number_format.inputs == "token":
        return lambda inputs: numerics.fake_quantize_tokens(inputs, element).to(inputs.dtype)
    # Runtimes give a stack's experts the largest of their scales.
    scale = torch.stack([s for m in matrices if (s := m.input_scale) is not None]).amax()
    return lambda inputs: _CALIBRATED[element](inputs, scale.to(inputs.device)).to(inputs.dtype)


def _before(quantizer: Quantizer, _: nn.Module, inputs: tuple[Tensor]) -> tuple[Tensor]:
    return (quantizer(inputs[0]),)
