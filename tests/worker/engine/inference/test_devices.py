"""Scoring on simulated GPUs, which raise when a tensor is on the wrong device."""

import shutil

import pytest
import torch
from accelerate import dispatch_model

from quantfront.core.quantization.recipe import Recipe
from quantfront_worker.engine.checkpoint import stored_matrices
from quantfront_worker.engine.checkpoint.loader import ReferenceModel
from quantfront_worker.engine.evaluation.next_token import score_passages
from quantfront_worker.engine.inference import activation_sizes
from quantfront_worker.engine.inference.activation_sizes import ActivationSizes, GenerationBatch
from quantfront_worker.engine.inference.calls import first_choices_after
from quantfront_worker.engine.inference.runner import Runner
from quantfront_worker.engine.model.loading import empty_model, read_config
from quantfront_worker.engine.model.tokenizer import load_tokenizer
from tests.support.engine import EVERY_FORMAT, exported
from tests.support.models import save_architecture, save_tiny_model
from tests.support.needs import shared_file
from tests.support.released import RELEASES, save_release
from tests.support.scoring import (
    PASSAGES,
    every_outcome,
    held,
    random_requests,
    runner_of,
    scorer_of,
)
from tests.support.simulated_devices import simulated_devices

pytestmark = pytest.mark.usefixtures("on_cpu")

GB = 10**9


@pytest.fixture(scope="module")
def export(pinned_model, tmp_path_factory):
    recipe, folder = (
        EVERY_FORMAT.model_copy(update={"kv_cache": "fp8"}),
        tmp_path_factory.mktemp("x"),
    )
    exported(pinned_model, recipe, folder)
    return folder


def outcomes_on(count, residency, folder, **options):
    with simulated_devices(count) as gpus, held(residency):
        found = every_outcome(folder, **options)
    assert all(gpus.peak)
    return found


def test_a_model_spread_over_two_gpus_scores_as_on_one(export):
    expected = outcomes_on(1, "resident", export)
    assert expected["shares prefixes"]  # a fault in its probe would only switch sharing off
    assert outcomes_on(2, "packed", export) == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["mxfp4", "deepseek-v4", "llama4", "nemotron_h", "dense export", "MoE export"]
)
def test_each_kind_of_model_scores_alike_in_every_placement(export, model_of, tmp_path, name):
    folder = export if name == "dense export" else tmp_path
    if name == "MoE export":
        exported(model_of("mixtral"), Recipe(format="nvfp4"), folder)
    elif name != "dense export":
        (save_release if name in RELEASES else save_architecture)(folder, name)
    assert outcomes_on(2, "resident", folder) == outcomes_on(1, "streamed", folder)


def test_the_simulation_catches_logits_to_keep_on_a_spread_model(model_of, monkeypatch):
    """accelerate's hooks send that index to the first GPU, and the hidden states to the last."""

    def run_under_accelerate(runner, calls, **_):
        streamed, last = runner.reference.streamed, torch.cuda.device_count() - 1
        if not hasattr(runner.model, "hf_device_map"):
            streamed.load(streamed.everything)
            first = ["model.embed_tokens", "model.rotary_emb", "model.layers.0"]
            rest = ["model.layers.1", "model.norm", "lm_head"]
            places = dict.fromkeys(first, 0) | dict.fromkeys(rest, last)
            dispatch_model(runner.model, places, force_hooks=True)
        results = []
        for call in calls:
            tokens, kept = torch.tensor(call.tokens, device="cuda"), torch.tensor(call.positions)
            logits = runner.model(tokens, logits_to_keep=kept).logits
            results.append(call.read(iter([logits[0].float()])))
        return results

    monkeypatch.setattr(Runner, "run", run_under_accelerate)
    folder = model_of("qwen2")
    tokenizer, passages = load_tokenizer(folder), [[5, 6, 7, 8]]
    with simulated_devices(1):
        assert len(score_passages(runner_of(folder), tokenizer, passages).passages[0]) == 3
    with simulated_devices(2), pytest.raises(RuntimeError, match="indices should be either on cpu"):
        score_passages(runner_of(folder), tokenizer, passages)


def test_weights_are_dequantized_on_the_gpu_and_scales_are_copied_once(export, monkeypatch):
    places, dequantize = set(), stored_matrices.dequantize_as_served

    def spy(scheme, parts, shape):
        places.update(each.device.type for each in parts.values())
        return dequantize(scheme, parts, shape)

    monkeypatch.setattr(stored_matrices, "dequantize_as_served", spy)
    with simulated_devices() as gpus:
        runner, call = runner_of(export), first_choices_after([[5, 6, 7]], [1])
        runner.run([call])
        gpus.syncs.clear()
        runner.run([call])
    assert places == {"cuda"}
    assert gpus.syncs["to"] == 2  # the best logits and their tokens, on their way to the host


def test_a_gpu_never_gets_a_mask_with_grouped_query_attention(pinned_model, monkeypatch):
    masked, attend = [], torch.nn.functional.scaled_dot_product_attention

    def spy(*inputs, attn_mask=None, **options):
        if attn_mask is not None:
            masked.append(options.get("enable_gqa", False))
        return attend(*inputs, attn_mask=attn_mask, **options)

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", spy)
    with simulated_devices():
        scorer_of(pinned_model).likelihoods(random_requests(2))
    assert set(masked) == {False}


@pytest.mark.parametrize("recipe", [None, Recipe(format="fp8-channel")], ids=["float", "fp8"])
def test_a_blocks_experts_run_together(model_of, tmp_path, recipe):
    if recipe:
        exported(model_of("mixtral"), recipe, tmp_path)
    with simulated_devices() as gpus:
        runner = runner_of(tmp_path if recipe else model_of("mixtral"))
        runner.run([first_choices_after([list(range(40))], [1])])
    assert sum(count for name, count in gpus.calls.items() if "grouped_mm" in name) == 2 * 2


def test_passages_that_share_a_pass_keep_their_own_outcomes(pinned_model):
    tokenizer = load_tokenizer(pinned_model)
    passages = [ids[: 30 + 20 * i] for i, ids in enumerate(tokenizer(PASSAGES[:4]).input_ids)]
    runner = runner_of(pinned_model)
    together, *alone = runner.run(
        [first_choices_after(rows, [1] * len(rows)) for rows in (passages, *zip(passages))]
    )
    assert together == [row for (row,) in alone]
    with simulated_devices() as gpus:
        chunk = score_passages(runner_of(pinned_model), tokenizer, passages)
    assert [len(each) + 1 for each in chunk.passages] == [len(each) for each in passages]
    assert gpus.calls["scaled_dot_product_attention"] == 2


def test_batches_follow_the_gpus_memory(tmp_path):
    shutil.copyfile(shared_file("files/config_llama31_8b.json"), tmp_path / "config.json")
    config = read_config(tmp_path)

    def sizes(gigabytes):
        with simulated_devices(memory_bytes=gigabytes * GB):
            tokens = ActivationSizes.of(empty_model(config)).pass_tokens()
            return tokens, GenerationBatch.of(config).rows(200, 8192)

    assert [sizes(24), sizes(80)] == [(3072, 3), (8192, 26)]


@pytest.mark.slow
def test_a_model_keeps_to_the_gpus_that_it_is_given(tmp_path, monkeypatch):
    """The simulated GPUs raise when they are full. The export has 38 MB as floats."""
    monkeypatch.setitem(activation_sizes._LOGITS_AT_ONCE, "cuda", 2**14)
    source = save_tiny_model(
        tmp_path / "source", hidden_size=256, intermediate_size=768, num_hidden_layers=24
    )
    exported(source, Recipe(format="fp8-channel"), folder := tmp_path / "export")

    def score(count, megabytes):
        with simulated_devices(count, megabytes * 10**6):
            said = []
            runner = Runner(ReferenceModel(folder), say=said.append)
            found = runner.run([first_choices_after([list(range(i, i + 32))], [1]) for i in (0, 9)])
        return found, said[-1].split()[3].rstrip(":"), "2 GPUs" in said[-1]

    found = [score(1, 60), score(2, 34), score(1, 38), score(1, 12)]
    assert [each[1:] for each in found] == [
        ("resident", False),
        ("resident", True),
        ("packed", False),
        ("streamed", False),
    ]
    assert all(each[0] == found[0][0] for each in found)
