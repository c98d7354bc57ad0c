"""A whole checkpoint in memory, as an ordinary model that a test can call."""

from pathlib import Path

import torch

from quantfront_worker.engine.checkpoint.loader import ReferenceModel
from quantfront_worker.engine.model.loading import Model, device


def load_checkpoint(folder: Path) -> Model:
    """Load all of the model in `folder`, quantized or not, onto the first device."""
    reference = ReferenceModel(folder)
    reference.streamed.load(reference.streamed.everything)
    if reference.streamed.weights.contents.files.quant_config:
        with torch.no_grad():
            reference.model(torch.zeros(1, 2, dtype=torch.long, device=device()), use_cache=False)
        reference.must_have_rounded_the_cache()
    return reference.model


def mean_kl(reference: torch.Tensor, other: torch.Tensor) -> float:
    """The mean KL per token between two tables of log-probabilities."""
    return (reference.exp() * (reference - other)).sum(-1).mean().item()
