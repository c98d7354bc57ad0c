"""What an export takes from its source: the tensors' names, kept modules, and draft blocks."""

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM

from quantfront.core.checkpoints.contents import split_key
from quantfront.core.quantization.recipe import Recipe
from quantfront_worker.engine.checkpoint.stored_weights import StoredWeights
from tests.support.engine import exported, gate_errors, kl, log_probs
from tests.support.loading import load_checkpoint
from tests.support.models import add_draft_block, all_tensors, save_architecture, save_tiny_model
from tests.support.released import save_release, to_block_fp8
from tests.support.upstream import in_stock_transformers

pytestmark = pytest.mark.usefixtures("on_cpu")
CPU = torch.device("cpu")
WIDE = {"hidden_size": 128, "intermediate_size": 256, "moe_intermediate_size": 128}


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


def test_a_tied_weight_may_be_stored_under_the_heads_name(tmp_path):
    usual, other = (save_tiny_model(tmp_path / n, tie_word_embeddings=True) for n in "ab")
    tensors = load_file(usual / "model.safetensors")
    tensors["lm_head.weight"] = tensors.pop("model.embed_tokens.weight")
    save_file(tensors, other / "model.safetensors", {"format": "pt"})
    for source in (usual, other):
        exported(source, Recipe(format="fp8"), source / "out")
    first, second = (log_probs(load_checkpoint(each / "out"), usual) for each in (usual, other))
    assert first.equal(second)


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


def draft_weights(folder):
    drafts = StoredWeights(folder).drafts
    return drafts.by_name, {
        n: drafts.weight(m, CPU, torch.float32) for n, m in drafts.by_name.items()
    }


@pytest.mark.parametrize(
    ("is_released", "draft", "element", "error"),
    [
        (False, "w2a16", "INT2", 0.8),
        (False, "w4a16-nvfp4", "NVFP4", 0.12),
        (True, "int4", "INT4", 0.15),
        (True, "source", "FP8", 0),
        (True, "bf16", None, 2**-8),
    ],
)
def test_a_draft_block_gets_the_format_that_it_is_given(
    tmp_path, is_released, draft, element, error
):
    source, out = save_architecture(tmp_path / "source", "deepseek_v3", **WIDE), tmp_path / "out"
    add_draft_block(source)
    if is_released:
        to_block_fp8(source)
    resolved = exported(source, Recipe(format="int4", families={"draft": draft}), out)
    assert gate_errors(out, source, resolved) == ()
    (matrices, after), (_, before) = draft_weights(out), draft_weights(source)
    assert after.keys() == before.keys()
    for name, weights in before.items():
        assert (after[name] - weights).norm() <= error * weights.norm()
    expert = matrices["model.layers.2.mlp.experts.1.down_proj"]
    assert (None if expert.is_float else expert.scheme.weights.element) == element
    assert matrices["model.layers.2.eh_proj"].is_float


def test_fused_experts_of_a_draft_block_are_rounded_one_by_one(tmp_path):
    source, out = save_architecture(tmp_path / "source", "qwen3_5_moe"), tmp_path / "out"
    add_draft_block(source, "mtp.safetensors", listed=False)
    tensors, layer = load_file(source / "mtp.safetensors"), "mtp.layers.0.mlp.experts"
    if f"{layer}.gate_up_proj" not in tensors:

        def stacked(leaf):
            count = sum(key.endswith(f"{leaf}.weight") and layer in key for key in tensors)
            return torch.stack([tensors.pop(f"{layer}.{e}.{leaf}.weight") for e in range(count)])

        tensors[f"{layer}.gate_up_proj"] = torch.cat([stacked("gate_proj"), stacked("up_proj")], 1)
        tensors[f"{layer}.down_proj"] = stacked("down_proj")
        save_file(tensors, source / "mtp.safetensors", {"format": "pt"})
    resolved = exported(source, Recipe(format="int8", families={"draft": "int8"}), out)
    assert gate_errors(out, source, resolved) == ()
    up = tensors[f"{layer}.gate_up_proj"][2].chunk(2)[1].float()
    assert (draft_weights(out)[1][f"{layer}.2.up_proj"] - up).norm() < 0.01 * up.norm()
