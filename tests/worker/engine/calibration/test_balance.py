"""Channel balancing undoes the harm that outlier channels do to 4-bit activations."""

import shutil

import torch
from safetensors.torch import load_file

from quantfront.core.quantization.recipe import Recipe
from tests.support.engine import edit_tensors, exported, gate_errors, kl, log_probs
from tests.support.loading import load_checkpoint


def with_outliers(model, folder):
    """The same function, with every 16th input of the attention and the MLP 16 times as large."""
    shutil.copytree(model, folder)
    factors = torch.where(torch.arange(64) % 16 == 0, 16, 1)
    changes = {}
    for key, tensor in load_file(folder / "model.safetensors").items():
        if "layernorm" in key:
            changes[key] = tensor * factors
        elif key.split(".")[-2] in ("q_proj", "k_proj", "v_proj", "gate_proj", "up_proj"):
            changes[key] = tensor / factors
    edit_tensors(folder, changes)
    return folder


def test_balancing_lowers_the_kl_of_w4a4(pinned_model, tmp_path):
    folder = with_outliers(pinned_model, tmp_path / "model")
    reference, found = log_probs(load_checkpoint(folder), folder), {}
    for algorithm in ("hessian-gptq", "balance+hessian-gptq"):
        (out := tmp_path / algorithm).mkdir()
        resolved = exported(folder, Recipe(format="nvfp4", algorithm=algorithm), out)
        found[algorithm] = kl(reference, log_probs(load_checkpoint(out), folder))
    assert not gate_errors(out, folder, resolved)
    assert found["balance+hessian-gptq"] < 0.5 * found["hessian-gptq"]
