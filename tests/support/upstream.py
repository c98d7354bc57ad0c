"""ModelOpt as it ships, with nothing added but the NVFP4 arithmetic that a CPU needs."""

import copy
import json
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import modelopt.torch.quantization as mtq
import torch
from compressed_tensors.compressors.mxfp8 import base as mxfp8
from compressed_tensors.compressors.nvfp4 import base as nvfp4
from torch import Tensor
from transformers import AutoModelForCausalLM

from quantfront.core.checkpoints.inspection import group_tensors
from quantfront.core.deployment.resolved_recipe import ResolvedRecipe
from quantfront.core.quantization.formats import FORMATS, FormatName, format_with
from quantfront.core.quantization.recipe import Recipe
from quantfront.core.structure import Structure
from quantfront.interop.checkpoints.reader import read_checkpoint
from quantfront.interop.modelopt.recipe_writer import quantizer_entries
from quantfront_worker.engine.calibration.portable_nvfp4 import portable
from quantfront_worker.engine.checkpoint.module_map import StoredModules
from quantfront_worker.engine.model.experts import is_fused_experts
from quantfront_worker.engine.model.loading import Model, device
from tests.support.as_stored import weights_as_stored
from tests.support.engine import log_probs, log_probs_with_fp8_queries
from tests.support.loading import load_checkpoint, mean_kl
from tests.support.models import load_upstream


def autoquantize(
    folder: Path,
    structure: Structure,
    batches: list[Tensor],
    bits: float,
    checkpoint: str | None = None,
) -> tuple[Model, dict[str, Any]]:
    """Run AutoQuantize over the W4A16 NVFP4 and FP8 presets. Returns the model and its state."""
    presets = {n: copy.deepcopy(getattr(mtq, n)) for n in ("W4A16_NVFP4_CFG", "FP8_DEFAULT_CFG")}
    formats = [
        (each | {"quant_cfg": portable(each["quant_cfg"])}, name) for name, each in presets.items()
    ]
    model, state = mtq.auto_quantize(
        load_upstream(folder).to(device()),
        constraints=_constraint(structure, bits),
        quantization_formats=formats,
        data_loader=batches,
        forward_step=lambda model, batch: model(batch, labels=batch, use_cache=False),
        loss_func=lambda output, batch: output.loss,
        disabled_layers=["*lm_head*", "*embed_tokens*"],
        num_calib_steps=len(batches),
        num_score_steps=len(batches),
        checkpoint=checkpoint,
    )
    return model, state


def autoquantize_state(
    model: Model,
    modules: Iterable[str],
    formats: Iterable[FormatName],
    batches: list[Tensor],
    group_size: int | None = None,
    saved: Path | None = None,
    loss_func: Callable[[Any, Tensor], Tensor] = lambda output, batch: output.loss,
) -> dict[str, Any]:
    """Run AutoQuantize over our formats on a whole model's `modules`, and return its state."""

    def config(name: FormatName) -> dict[str, Any]:
        entries = quantizer_entries(ResolvedRecipe(formats={"*": name}, group_size=group_size))
        return {"quant_cfg": portable(entries), "algorithm": "max"}

    scored = {name.rpartition(".")[0] if ".experts." in name else name for name in modules}
    _, state = mtq.auto_quantize(
        model,
        constraints={"effective_bits": 16},
        quantization_formats=[(config(name), name) for name in formats if FORMATS[name].scheme],
        data_loader=batches,
        forward_step=lambda model, batch: model(batch, labels=batch, use_cache=False),
        loss_func=loss_func,
        disabled_layers=[
            name
            for name, module in model.named_modules()
            if (hasattr(module, "weight") or is_fused_experts(module)) and name not in scored
        ],
        num_calib_steps=len(batches),
        num_score_steps=len(batches),
        checkpoint=str(saved) if saved else None,
    )
    return state


def solved_recipe(state: dict[str, Any], structure: Structure, bits: float) -> Recipe:
    """What ModelOpt's own solver makes of its scores at another budget."""
    config = mtq.get_auto_quantize_config(state, _constraint(structure, bits), algorithm="max")
    formats: dict[str, FormatName] = {}
    for entry in config["quant_cfg"]:
        module, _, quantizer = entry["quantizer_name"].rpartition(".")
        if quantizer == "weight_quantizer" and entry["enable"]:
            formats[module] = "fp8" if entry["cfg"]["num_bits"] == (4, 3) else "w4a16-nvfp4"
    return Recipe(format="bf16", modules=formats)


def _constraint(structure: Structure, bits: float) -> dict[str, float]:
    """ModelOpt counts the output head too, at 16 bits."""
    linear = sum(module.parameters for module in structure.decoder)
    head = sum(module.parameters for module in structure.modules if module.family == "head")
    return {"effective_bits": (bits * linear + 16 * head) / (linear + head) + 1e-9}


def stored_formats(folder: Path) -> dict[str, FormatName]:
    """The format of each quantized module of an export."""
    schemes = StoredModules(folder, group_tensors(read_checkpoint(folder))).schemes()
    return {name: found for name, scheme in schemes.items() if (found := format_with(scheme))}


def in_stock_transformers(folder: Path) -> Model:
    """Load an export with transformers alone, in float32.

    compressed-tensors unpacks FP4 and MXFP8 to BF16, whatever is asked, so that is patched.
    """
    to_float32 = partial(nvfp4.unpack_fp4_from_uint8, dtype=torch.float32)
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    scale_of = mxfp8.decompress_mx_scale
    with (
        torch.no_grad(),
        patch.object(nvfp4, "unpack_fp4_from_uint8", to_float32),
        patch.object(mxfp8, "decompress_mx_scale", lambda stored: scale_of(stored).float()),
    ):
        model(torch.zeros(1, 2, dtype=torch.long))  # it unpacks on the first pass
    return model


def assert_stock_agrees(folder, source, model=None):
    declared = json.loads((folder / "config.json").read_text())["quantization_config"]
    as_served = log_probs_with_fp8_queries if declared.get("kv_cache_scheme") else log_probs
    stock = as_served(model or in_stock_transformers(folder), source)
    with weights_as_stored():
        ours, unquantized = (log_probs(load_checkpoint(each), source) for each in (folder, source))
    # The second bound shows that the first is not met by leaving the quantization out.
    assert mean_kl(stock, ours) < min(1e-3, mean_kl(stock, unquantized) / 5)
