"""Build a recipe with the real engine, and measure what came out."""

import copy
import functools
import tempfile
from pathlib import Path
from unittest.mock import patch

import modelopt.torch.quantization as mtq
import torch
from safetensors.torch import load_file, save_file

from quantfront.core.base import errors_in
from quantfront.core.deployment.destination import Destination
from quantfront.core.deployment.resolved_recipe import resolve_recipe
from quantfront.core.deployment.target import Deployment
from quantfront.core.jobs.cache_keys import PartKeys
from quantfront.core.quantization.recipe import Recipe
from quantfront.interop.checkpoints.export_metadata import add_export_metadata
from quantfront.interop.checkpoints.reader import write_index
from quantfront.interop.data.text import built_in_passages
from quantfront.interop.model_source import pin_folder
from quantfront.store.artifacts.store import Artifacts
from quantfront_worker.context import Context
from quantfront_worker.engine.calibration import pipeline
from quantfront_worker.engine.checkpoint.streamed_model import StreamedModel
from quantfront_worker.engine.export.validate import gate
from quantfront_worker.engine.model.loading import device
from quantfront_worker.engine.model.structure import read_structure
from quantfront_worker.engine.model.tokenizer import calibration_batches
from tests.support.build import CALIBRATION
from tests.support.loading import load_checkpoint

VLLM = Deployment()
# All formats in one checkpoint, which only compressed-tensors can give vLLM.
EVERY_FORMAT = Recipe(
    format="int4",
    modules={
        "*.0.self_attn.[qkv]_proj": "fp8",
        "*.0.self_attn.o_proj": "fp8-channel",
        "*.0.mlp.down_proj": "int8",
        "*.1.self_attn.[qkv]_proj": "w4a16-nvfp4",
        "*.1.self_attn.o_proj": "nvfp4",
    },
)


def balanceable(recipe):
    """For a recipe with `balance`: add W4A4 layers that read a norm, into which scales fold."""
    if not recipe.algorithm.startswith("balance"):
        return recipe
    return recipe.but(modules=recipe.modules | {"*.1.self_attn.[qkv]_proj": "nvfp4"})


@functools.cache
def _tokens(folder, samples, first_passage):
    calibration = CALIBRATION.model_copy(update={"samples": samples})
    passages = built_in_passages("python-docs")[first_passage:]
    return calibration_batches(folder, passages, calibration, 512)


def batches(folder, samples=16):
    return [batch.to(device(), copy=True) for batch in _tokens(folder, samples, 0)]


@torch.no_grad()
def log_probs(model, folder):
    """The model's log-probabilities on text that `batches` does not use."""
    (tokens,) = _tokens(folder, 8, 200)
    return model(tokens.to(model.device), use_cache=False).logits.float().log_softmax(-1).cpu()


def log_probs_with_fp8_queries(model, folder):
    """For a model whose FP8 cache is ModelOpt's or transformers', which leave queries unrounded."""
    attend = torch.nn.functional.scaled_dot_product_attention

    def rounded(query, *inputs, **options):
        query = query.clamp(-448, 448).to(torch.float8_e4m3fn).to(query.dtype)
        return attend(query, *inputs, **options)

    with patch.object(torch.nn.functional, "scaled_dot_product_attention", rounded):
        return log_probs(model, folder)


def kl(reference, other):
    """Mean KL per token, without the worst 2%, where a router's near tie may have flipped."""
    reference, other = reference.double().log_softmax(-1), other.double().log_softmax(-1)
    by_token = (reference.exp() * (reference - other)).sum(-1).flatten().sort().values
    return by_token[: -len(by_token) // 50].mean().item()


def resolved_for(folder, recipe, deployment=VLLM):
    return resolve_recipe(recipe, read_structure(folder), deployment)


def build(folder, resolved, out, store=None, report=lambda *_: None, text=None):
    """Write a resolved recipe's weights and configs. Builds with the same `store` share blocks."""
    with tempfile.TemporaryDirectory() as scratch:
        context = Context(Artifacts(store or Path(scratch)), Path(scratch), report)
        text = (text or batches(folder)) if resolved.needs_text else []
        keys = PartKeys(pin_folder(folder), "this engine", "this text")
        return pipeline.build_checkpoint(StreamedModel(folder), resolved, text, keys, context, out)


def exported(folder, recipe, out, deployment=VLLM, dialect=None):
    """Build a recipe's whole checkpoint, and return the resolved recipe."""
    resolved = resolved_for(folder, recipe, deployment)
    resolved = resolved.model_copy(update={"dialect": dialect or resolved.dialect})
    build(folder, resolved, out)
    add_export_metadata(
        out, folder, resolved, pin_folder(folder), CALIBRATION if resolved.needs_text else None
    )
    return resolved


def exported_and_in_memory(folder, recipe, out, deployment=VLLM):
    """Export a recipe, and return a model of its calibrated parts, as they were before packing."""
    model, pack = load_checkpoint(folder), pipeline.pack

    def keep_and_pack(fragment, *rest):
        for name, module in copy.deepcopy(fragment).named_modules():
            parent = fragment.get_submodule(name.rpartition(".")[0])
            if name and type(module) is not torch.nn.Module and not _is_real(parent, fragment):
                model.set_submodule(name, module)
        pack(fragment, *rest)

    with patch.object(pipeline, "pack", keep_and_pack):
        resolved = exported(folder, recipe, out, deployment)
    if resolved.kv_cache == "fp8":
        _calibrate_the_cache(model, folder)
    return model, resolved


def _is_real(module, fragment):
    return module is not fragment and type(module) is not torch.nn.Module


def _calibrate_the_cache(model, folder):
    """Give `model` the KV cache quantizers that ModelOpt calibrates on the whole source."""
    entries = [
        {"quantizer_name": "*", "enable": False},
        {"quantizer_name": "*[kv]_bmm_quantizer", "cfg": {"num_bits": (4, 3)}},
    ]
    config = {"quant_cfg": entries, "algorithm": "max"}
    whole = mtq.quantize(load_checkpoint(folder), config, lambda m: [*map(m, batches(folder))])
    for name, module in whole.named_modules():
        if name.endswith("_bmm_quantizer") and getattr(module, "amax", None) is not None:
            model.set_submodule(name, module)


def gate_errors(out, folder, resolved=None, deployment=VLLM):
    return errors_in(gate(out, folder, Destination.of(deployment), resolved).findings)


def edit_tensors(folder, changes):
    """Replace some of an export's tensors. A value of None removes one."""
    tensors = {k: v.clone() for k, v in load_file(folder / "model.safetensors").items()} | changes
    save_file({k: v for k, v in tensors.items() if v is not None}, folder / "model.safetensors")
    write_index(folder)
