"""Scoring on real GPUs."""

import pytest
import torch

from quantfront.core.quantization.recipe import Recipe
from tests.support.engine import exported
from tests.support.scoring import every_outcome, held

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no CUDA device."),
]


@pytest.mark.parametrize("architecture", ["qwen2", "mixtral"])
def test_every_residency_scores_alike_over_all_gpus(model_of, tmp_path, monkeypatch, architecture):
    exported(model_of(architecture), Recipe(format="fp8", kv_cache="fp8"), tmp_path)
    with monkeypatch.context() as patch, held("streamed"):
        patch.setattr(torch.cuda, "device_count", lambda: 1)
        expected = every_outcome(tmp_path)
    assert expected["shares prefixes"]
    for name in ("resident", "packed"):
        with held(name):
            assert every_outcome(tmp_path) == expected
