"""Hessian GPTQ keeps the first token's values nearer to the original's than other tokens'."""

import torch

from quantfront.core.quantization.recipe import Recipe
from quantfront_worker.engine.calibration import sinks
from tests.support.engine import batches, exported
from tests.support.loading import load_checkpoint

VALUES = "model.layers.1.self_attn.v_proj"


@torch.no_grad()
def first_values(folder, tokens):
    model, seen = load_checkpoint(folder), []
    model.get_submodule(VALUES).register_forward_hook(lambda _, __, output: seen.append(output))
    model(tokens[:, :1], use_cache=False)
    return seen[0].float()


def test_the_first_token_gets_more_weight(pinned_model, tmp_path, monkeypatch):
    tokens = torch.cat(batches(pinned_model))

    def error(out):
        out.mkdir()
        exported(pinned_model, Recipe(format="w4a16-nvfp4", algorithm="hessian-gptq"), out)
        return (first_values(out, tokens) - first_values(pinned_model, tokens)).square().sum()

    weighted = error(tmp_path / "weighted")
    monkeypatch.setattr(sinks, "_SHARE", 0)
    assert weighted < 0.7 * error(tmp_path / "plain")
