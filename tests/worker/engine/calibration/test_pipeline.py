"""A build resumes from its last block, and shares blocks with other recipes, to the byte."""

import contextlib

import pytest
import torch

from quantfront.core.quantization.recipe import Recipe
from quantfront.store.artifacts.cache import CacheEntry
from quantfront.store.checkpoint_files import describe_files
from quantfront_worker.engine.calibration import pipeline, streams
from quantfront_worker.engine.export import shards
from quantfront_worker.engine.model.shelf import Shelf
from tests.support.engine import build, exported, gate_errors, log_probs, resolved_for
from tests.support.loading import load_checkpoint
from tests.support.models import save_architecture

pytestmark = pytest.mark.usefixtures("on_cpu")

HEAD = "the output head"


class Killed(Exception):
    pass


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Three blocks, of which the last two have experts."""
    return save_architecture(tmp_path_factory.mktemp("model"), "deepseek_v3", num_hidden_layers=3)


@pytest.fixture
def built(model, tmp_path_factory):
    """Builds a recipe. Returns its files' digests, and the stages that had to be calibrated."""

    def run(recipe, store=None, killed_at=None, folder=model):
        out, calibrated = tmp_path_factory.mktemp("out"), []

        def report(_, message):
            if message.startswith("Calibrating"):
                if killed_at and killed_at in message:
                    raise Killed
                calibrated.append(message.rpartition(", ")[2].removesuffix(" of 3"))

        with pytest.raises(Killed) if killed_at else contextlib.nullcontext():
            build(folder, resolved_for(folder, recipe), out, store, report)
        return describe_files(out), calibrated

    return run


@pytest.mark.parametrize(
    "recipe",
    [
        Recipe(format="nvfp4", algorithm="hessian-gptq", families={"head": "fp8"}),
        Recipe(format="int4", algorithm="awq"),
        Recipe(format="fp8"),
    ],
    ids=lambda recipe: recipe.algorithm,
)
def test_a_build_that_is_killed_twice_gives_the_same_files(built, tmp_path, recipe, monkeypatch):
    undisturbed, stages = built(recipe)
    monkeypatch.setattr(pipeline, "Shelf", lambda folder, *_: Shelf(folder, device_bytes=0))
    assert built(recipe, tmp_path, killed_at="block 2")[1] == ["block 1"]
    assert built(recipe, tmp_path, killed_at="block 3")[1] == ["block 2"]
    assert built(recipe, tmp_path) == (undisturbed, stages[2:])


def test_only_what_a_change_reaches_is_calibrated_again(built, tmp_path, tmp_path_factory):
    folder = save_architecture(tmp_path_factory.mktemp("dense"), "qwen2", num_hidden_layers=3)
    first = Recipe(format="w4a16-nvfp4", algorithm="hessian-gptq")
    built(first, tmp_path, folder=folder)
    for changes, again in (
        ({"kv_cache": "fp8"}, []),
        ({"families": {"head": "int8"}}, [HEAD]),  # which also changes the checkpoint format
        ({"modules": {"*layers.1.*down_proj": "fp8"}}, ["block 2", "block 3"]),
    ):
        files, calibrated = built(first.but(**changes), tmp_path, folder=folder)
        assert calibrated == again
        assert files == built(first.but(**changes), folder=folder)[0]


def test_blocks_that_do_not_depend_on_earlier_ones_are_reused_after_a_change(built, tmp_path):
    built(Recipe(format="fp8"), tmp_path)
    assert built(Recipe(format="fp8", keep_first_blocks=1), tmp_path)[1] == []
    changed = Recipe(format="fp8", modules={"*layers.0.*.o_proj": "bf16"})
    assert built(changed, tmp_path)[1] == ["block 1"]


def test_ranges_are_measured_once_for_all_recipes(built, tmp_path, monkeypatch):
    recipe = Recipe(format="nvfp4")
    fresh = built(recipe)
    built(Recipe(format="fp8"), tmp_path)
    monkeypatch.delattr(streams, "Activations")
    assert built(recipe, tmp_path) == fresh


def test_a_damaged_block_is_made_again(built, tmp_path):
    recipe = Recipe(format="int8")
    files, _ = built(recipe, tmp_path)
    block = next(path for path in (tmp_path / "blocks").rglob("*") if path.is_file())
    block.write_bytes(block.read_bytes()[:-1] + b"?")
    again, calibrated = built(recipe, tmp_path)
    assert (again, len(calibrated)) == (files, 1)


def test_a_large_export_has_a_shard_for_each_block(model, tmp_path, monkeypatch):
    exported(model, Recipe(format="fp8"), tmp_path / "whole")
    monkeypatch.setattr(shards, "_SHARD_BYTES", 40_000)
    resolved = exported(model, Recipe(format="fp8"), tmp_path / "sharded")
    assert len(list((tmp_path / "sharded").glob("model-0000?-of-0000?.safetensors"))) > 3
    assert gate_errors(tmp_path / "sharded", model, resolved) == ()
    whole, sharded = (log_probs(load_checkpoint(tmp_path / n), model) for n in ("whole", "sharded"))
    assert whole.equal(sharded)


@pytest.mark.parametrize("algorithm", ["hessian-gptq", "awq+gptq"])
def test_each_token_counts_once_for_the_experts_that_it_reaches(
    model, tmp_path, monkeypatch, algorithm
):
    """These algorithms run a block many times, some of them on the first batch alone."""
    text, whole = [torch.full((1, 8), 70), torch.arange(24)[None]], load_checkpoint(model)
    chosen = {f"model.layers.{block}.mlp.experts": [] for block in (1, 2)}
    for name, seen in chosen.items():
        whole.get_submodule(name).register_forward_pre_hook(lambda _, a, s=seen: s.append(a[1]))
    for batch in text:
        whole(batch)
    monkeypatch.setattr(pipeline, "starved_experts", dict)
    resolved = resolved_for(model, Recipe(format="int4", algorithm=algorithm))
    assert build(model, resolved, tmp_path, text=text) == {
        name: torch.cat(seen).flatten().bincount(minlength=4).tolist()
        for name, seen in chosen.items()
    }


def test_a_cache_that_is_swept_during_a_build_changes_nothing(built, model_of, monkeypatch):
    recipe, folder = Recipe(format="fp8", kv_cache="fp8"), model_of("qwen2")
    undisturbed = built(recipe, folder=folder)
    monkeypatch.setattr(CacheEntry, "read", lambda _: None)
    assert built(recipe, folder=folder) == undisturbed
