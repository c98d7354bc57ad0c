"""Quantize and export through ModelOpt."""

import copy
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import modelopt.torch.quantization as mtq
import torch
from modelopt.torch.export import export_hf_checkpoint
from modelopt.torch.quantization.nn.modules.tensor_quantizer import register_quant_backend
from torch import Tensor

from quantfront.core.number_formats import FORMATS, Element, FormatName
from quantfront_worker.engine.models import Model, cast_weights, device, storage_dtype
from quantfront_worker.engine.numerics import E2M1_MAX, E4M3_MAX, fake_quantize_nvfp4

Report = Callable[[float, str], None]

PORTABLE_BACKEND = "quantfront-nvfp4"
_EXPORTED = ("model*.safetensors*", "config.json", "hf_quant_config.json")
_PRESETS = {"e4m3": mtq.FP8_DEFAULT_CFG, "e2m1": mtq.NVFP4_DEFAULT_CFG}


def _portable_nvfp4(inputs: Tensor, quantizer: Any) -> Tensor:
    """Stands in for ModelOpt's NVFP4 kernels, which need CUDA."""
    values = inputs.detach()
    amax = values.abs().amax() if quantizer.amax is None else quantizer.amax
    global_scale = amax.float().clamp(min=1e-30) / (E2M1_MAX * E4M3_MAX)
    rounded = fake_quantize_nvfp4(values, global_scale).to(inputs.dtype)
    # A straight-through gradient, which AutoQuantize needs.
    return rounded + (inputs - values) if inputs.requires_grad else rounded


register_quant_backend(PORTABLE_BACKEND, _portable_nvfp4)


def modelopt_config(formats: dict[str, FormatName]) -> dict[str, Any]:
    """A config for `mtq.quantize` from module names, or patterns, and their formats."""
    entries: list[dict[str, Any]] = [{"quantizer_name": "*", "enable": False}]
    for module, name in formats.items():
        prefix = module if module.endswith("*") else f"{module}."
        for role, element in (("weight", FORMATS[name].weights), ("input", FORMATS[name].inputs)):
            if element:
                entries.append(
                    {"quantizer_name": f"{prefix}{role}_quantizer", "cfg": _attributes(element)}
                )
    return {"quant_cfg": entries, "algorithm": "max"}


def quantize(
    model: Model, formats: dict[str, FormatName], batches: list[Tensor], report: Report
) -> None:
    @torch.no_grad()
    def calibrate(model: Model) -> None:
        for index, batch in enumerate(batches):
            report(0.2 + 0.6 * index / len(batches), f"Calibrating, batch {index + 1}")
            model(batch, use_cache=False, logits_to_keep=1)

    mtq.quantize(model, modelopt_config(formats), calibrate if batches else None)


def export(model: Model, folder: Path) -> None:
    """Write the weights and their config. This uses the model up."""
    dtype = storage_dtype(model.config)
    cast_weights(model, dtype)
    export_hf_checkpoint(model, dtype=dtype, export_dir=folder)
    # ModelOpt also copies whatever lies in the source's folder, private files included.
    for path in folder.iterdir():
        if path.is_dir():
            shutil.rmtree(path)
        elif not any(map(path.match, _EXPORTED)):
            path.unlink()


def _attributes(element: Element) -> dict[str, Any]:
    entries = _PRESETS[element]["quant_cfg"]
    stock = next(entry for entry in entries if entry["quantizer_name"] == "*weight_quantizer")
    attributes: dict[str, Any] = copy.deepcopy(stock["cfg"])
    if element == "e2m1" and device().type != "cuda":
        attributes["backend"] = PORTABLE_BACKEND
    return attributes
