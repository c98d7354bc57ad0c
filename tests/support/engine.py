"""Build a recipe with the real engine, and measure what came out."""

import torch

from quantfront.core.deployment import Deployment
from quantfront.core.layout import layout_of
from quantfront.formats.text import built_in_passages
from quantfront_worker.engine.exporter import export
from quantfront_worker.engine.models import load_source
from quantfront_worker.engine.quantizer import quantize
from quantfront_worker.engine.structure import read_structure
from quantfront_worker.engine.tokens import calibration_batches
from tests.support.build import CALIBRATION

VLLM = Deployment()


def batches(folder, samples=16):
    calibration = CALIBRATION.model_copy(update={"samples": samples})
    return calibration_batches(folder, built_in_passages("python-docs"), calibration, 512)


@torch.no_grad()
def log_probs(model, folder):
    held_out = built_in_passages("python-docs")[200:]
    (tokens,) = calibration_batches(
        folder, held_out, CALIBRATION.model_copy(update={"samples": 8}), 512
    )
    return model(tokens.to(model.device), use_cache=False).logits.float().log_softmax(-1).cpu()


def kl(reference, other):
    """Without the worst fiftieth, where a router's near tie may have tipped."""
    reference, other = reference.double().log_softmax(-1), other.double().log_softmax(-1)
    by_token = (reference.exp() * (reference - other)).sum(-1).flatten().sort().values
    return by_token[: -len(by_token) // 50].mean().item()


def quantized(folder, recipe, deployment=VLLM):
    layout = layout_of(recipe, read_structure(folder), deployment)
    model = load_source(folder)
    quantize(model, layout, batches(folder) if layout.needs_text else [], lambda *_: None)
    return model, layout


def exported(folder, recipe, out, deployment=VLLM):
    model, layout = quantized(folder, recipe, deployment)
    export(model, layout, out)
    return layout
