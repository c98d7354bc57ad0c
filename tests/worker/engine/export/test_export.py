"""What an export takes from its source: the tensors' names, and the modules that it keeps."""

import pytest
import torch
from transformers import AutoModelForCausalLM

from quantfront.core.checkpoints.contents import split_key
from quantfront.core.quantization.recipe import Recipe
from tests.support.engine import exported, gate_errors, kl, log_probs
from tests.support.loading import load_checkpoint
from tests.support.models import all_tensors, save_architecture, save_tiny_model
from tests.support.released import save_release, to_block_fp8
from tests.support.upstream import in_stock_transformers

pytestmark = pytest.mark.usefixtures("on_cpu")


def modules_in(folder):
    return {split_key(key)[0] for key in all_tensors(folder)}


def same_bytes(first, second):
    return first.dtype == second.dtype and torch.equal(
        first.view(torch.uint8), second.view(torch.uint8)
    )


@pytest.mark.parametrize("architecture", ["mixtral", "kimi_k25", "nemotron_h"])
@pytest.mark.parametrize("experts", ["int4", "bf16"])
def test_modules_have_the_names_of_the_source(tmp_path, architecture, experts):
    source = save_architecture(tmp_path / "source", architecture)
    exported(source, Recipe(format="int4", families={"routed_experts": experts}), tmp_path / "out")
    assert modules_in(tmp_path / "out") == modules_in(source)


@pytest.mark.parametrize(
    ("release", "recipe", "kept"),
    [
        ("block-fp8", Recipe(format="int4", families={"mlp": "source"}), "mlp.down_proj"),
        ("block-fp8", Recipe(format="source", families={"attention": "int4"}), "experts.3.up_proj"),
        (
            "packed-int4",
            Recipe(format="source", families={"attention": "int4"}),
            "experts.3.up_proj",
        ),
    ],
)
def test_kept_modules_are_the_sources_and_transformers_loads_them(tmp_path, release, recipe, kept):
    source, out = save_release(tmp_path / "source", release), tmp_path / "out"
    resolved = exported(source, recipe, out)
    assert gate_errors(out, source, resolved) == ()
    before, after = all_tensors(source), all_tensors(out)
    keys = [key for key in before if f"{kept}.weight" in key]
    assert keys
    for key in keys:
        assert same_bytes(before[key], after[key.removesuffix("_inv")])
    ours, baseline = (log_probs(load_checkpoint(each), source) for each in (out, source))
    assert kl(log_probs(in_stock_transformers(out), source), ours) < kl(baseline, ours) / 5


def test_modules_of_a_release_can_be_exported_in_floats(tmp_path):
    source, out = save_release(tmp_path / "source", "block-fp8"), tmp_path / "out"
    resolved = exported(source, Recipe(format="fp8", families={"attention": "bf16"}), out)
    assert gate_errors(out, source, resolved) == ()
    theirs = AutoModelForCausalLM.from_pretrained(source, dtype=torch.bfloat16).state_dict()
    key = "model.layers.1.self_attn.o_proj.weight"
    assert same_bytes(all_tensors(out)[key], theirs[key])


def test_awq_folds_no_scale_into_a_kept_module(tmp_path):
    source = to_block_fp8(save_tiny_model(tmp_path / "source", hidden_size=128))
    recipe = Recipe(
        format="int4", algorithm="awq", modules={"*.gate_proj": "source", "*.up_proj": "source"}
    )
    exported(source, recipe, tmp_path / "awq")
    exported(source, recipe.but(algorithm="max"), tmp_path / "max")
    awq, nearest = all_tensors(tmp_path / "awq"), all_tensors(tmp_path / "max")
    changed = {key for key in awq if not same_bytes(awq[key], nearest[key])}
    assert any("input_layernorm" in key for key in changed)
    assert not any(".mlp." in key or "post_attention" in key for key in changed)
