"""The model's own text, general KL, and what calibration must avoid or warn of."""

import json
from functools import partial

import pytest
import torch

from quantfront.core.evaluation.benchmark import VerdictPolicy
from quantfront.core.jobs.messages import QuantizeRequest, SampleRequest
from quantfront.core.quantization.calibration_amount import SamplingSize
from quantfront.core.quantization.recipe import Recipe
from quantfront.interop.data.text import built_in_passages
from quantfront.interop.model_source import pin_folder
from quantfront.services.specs.calibration_data import with_tasks
from quantfront.store.artifacts.store import Artifacts
from quantfront_worker.engine.model.tokenizer import calibration_batches, load_tokenizer
from tests.support import build
from tests.support.engine import resolved_for
from tests.support.loading import load_checkpoint
from tests.support.models import ARCHITECTURES, load_upstream, save_architecture
from tests.support.scoring import held
from tests.support.task_files import write_task
from tests.support.tasks import read_task, request_for
from tests.support.workers import run_step

pytestmark = pytest.mark.usefixtures("on_cpu")

SIZE = SamplingSize(samples=4, held_out=2, length=64, batch=3)
PASSAGES = built_in_passages("python-docs")[:20]


@pytest.fixture
def artifacts(tmp_path):
    return Artifacts(tmp_path / "artifacts")


def sample(folder, artifacts, scored=(), size=SIZE):
    keys = [artifacts.save_text(scored)]
    request = SampleRequest(
        source=pin_folder(folder), size=size, length=256, tokens=256, scored=keys
    )
    return run_step(request, artifacts)


def quantize(folder, artifacts, recipe, text=PASSAGES, **changes):
    calibration = build.CALIBRATION.model_copy(update={"text": artifacts.save_text(text)} | changes)
    resolved = resolved_for(folder, recipe)
    request = QuantizeRequest(**dict(resolved), source=pin_folder(folder), calibration=calibration)
    return run_step(request, artifacts).checkpoint


def test_the_text_is_the_models_own_and_is_sampled_once(tiny_model, artifacts, tmp_path):
    first = sample(tiny_model, artifacts)
    assert first.length == 128  # the model's context
    model = load_upstream(tiny_model)
    # A row's first passage has no other before it, so its odds can be computed alone.
    passage = artifacts.stored(first.held_out)[0]
    tokens, start = torch.tensor(passage["tokens"]), passage["start"]
    with torch.no_grad():
        logits = model(tokens[None]).logits[0, start - 1 : -1]
    odds = (logits.gather(1, tokens[start:, None])[:, 0] - logits.amax(1)).exp()
    assert 0.0049 < odds.min() < 1
    with held("packed"):
        assert sample(tiny_model, Artifacts(tmp_path / "elsewhere")) == first
    with held("streamed") as placements:
        assert (sample(tiny_model, artifacts), placements) == (first, [])


def test_a_stopped_job_goes_on_from_its_last_batch(tiny_model, artifacts, tmp_path):
    request = SampleRequest(
        source=pin_folder(tiny_model), size=SIZE, length=256, tokens=256, scored=()
    )
    steps = []

    def count(fraction, message, stop_at=None):
        if message.startswith("Sampling"):
            steps.append(fraction)
        if len(steps) == stop_at:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        run_step(request, artifacts, partial(count, stop_at=SIZE.length + 5))
    steps.clear()
    assert run_step(request, artifacts, count) == sample(tiny_model, Artifacts(tmp_path / "other"))
    assert len(steps) == SIZE.length - 1


def test_a_model_that_does_not_fit_gets_built_in_text_in_its_template(tiny_model, artifacts):
    with held("streamed"):
        result = sample(tiny_model, artifacts)
    assert (result.sampled, result.held_out) == (None, None)
    assert artifacts.text(result.built_in)[1].startswith("[user] My landlord")


def test_general_text_avoids_what_is_scored(tiny_model, artifacts):
    first = sample(tiny_model, artifacts)
    own, built_in = artifacts.text(first.sampled), artifacts.text(first.built_in)
    again = sample(tiny_model, artifacts, scored=[own[0], built_in[0]])
    assert own[0] not in artifacts.text(again.sampled)
    assert artifacts.text(again.built_in)[:3] == built_in[1:4]


def test_sampled_text_is_not_put_in_the_chat_template_again(tiny_model):
    calibration = build.CALIBRATION.model_copy(update={"chat_template": True})
    (batch,) = calibration_batches(tiny_model, [{"verbatim": "[user] Hi"}], calibration, 1024)
    assert load_tokenizer(tiny_model).decode(batch[0]) == "[user] Hi"


def test_general_kl_agrees_with_upstream_on_the_chosen_tokens(tiny_model, artifacts):
    text = sample(tiny_model, artifacts).held_out
    checkpoint = quantize(tiny_model, artifacts, Recipe(format="w4a16-nvfp4"))
    benchmark = build.benchmark(available=20).model_copy(
        update={"text": artifacts.save_text(PASSAGES)}
    )
    policy = VerdictPolicy(rule="measured", reruns=0, finalists=1, benchmarks=1)
    request = request_for(pin_folder(tiny_model), benchmark, checkpoint=checkpoint, stop_by=policy)
    assert run_step(request, artifacts).screen.general_kl is None
    screen = run_step(request.model_copy(update={"general_text": text}), artifacts).screen

    models = load_upstream(tiny_model), load_checkpoint(artifacts.checkpoint_folder(checkpoint))
    each = []
    for passage in artifacts.stored(text):
        with torch.no_grad():
            logits = (model(torch.tensor([passage["tokens"]])).logits[0] for model in models)
            p, q = (rows[passage["start"] - 1 : -1].log_softmax(-1) for rows in logits)
        each.append((p.exp() * (p - q)).sum(1))
    whole = float(torch.cat(each).mean())
    assert 0.6 * whole < screen.general_kl <= whole


def test_short_text_and_starved_experts_are_warned_of(model_of, artifacts):
    folder, recipe = model_of("mixtral"), Recipe(format="fp8")
    assert quantize(folder, artifacts, recipe, samples=16).findings == ()
    short, starved = quantize(folder, artifacts, recipe, ["a" * 30]).findings
    assert short.message == "The calibration text ran out after 32 of 256 tokens."
    assert (starved.code, bool(starved.modules)) == ("starved-experts", True)
    # This recipe reuses every block, so its counts come from the cache.
    reused = quantize(folder, artifacts, recipe.but(kv_cache="fp8"), ["a" * 30])
    assert starved in reused.findings
    solved = Recipe(format="w4a16-nvfp4", algorithm="hessian-gptq")
    *_, little, starved = quantize(folder, artifacts, solved, ["a" * 10]).findings
    assert little.code == "little-calibration"
    assert starved.message.startswith("8 of 8 routed experts got fewer than 32")


def test_a_source_that_others_fill_in_for_is_named(tiny_model, artifacts):
    mix = {"sources": ("few", "many"), "sizes": (1, len(PASSAGES)), "weights": (1, 1)}
    checkpoint = quantize(tiny_model, artifacts, Recipe(format="fp8"), ["a", *PASSAGES], **mix)
    (finding,) = checkpoint.findings
    assert finding.message.startswith("The calibration text of few gave under half")


@pytest.mark.slow
@pytest.mark.parametrize(
    "model_type", ["qwen3_5_moe", "llava", "nemotron_h", "deepseek_v4", "gpt_oss", "llama4"]
)
def test_other_architectures_fill_their_samples(model_type, model_of, artifacts, tmp_path):
    if model_type in ARCHITECTURES:
        folder = model_of(model_type)
    else:
        save_architecture(folder := tmp_path / "model", model_type)
    size = SamplingSize(samples=0, held_out=2, length=16, batch=2)
    passages = artifacts.stored(sample(folder, artifacts, size=size).held_out)
    assert len(passages) >= 2
    assert max(len(each["tokens"]) for each in passages) == 16


@pytest.mark.parametrize("chat_template", [False, True])
def test_nothing_in_a_scored_prompt_is_calibration_text(
    tiny_model, artifacts, tmp_path, chat_template
):
    def row(number):
        choices = [f"The {kind} choice number {number}, which is long enough" for kind in "ab"]
        return {"query": f"What is the meaning of the riddle number {number}?", "choices": choices}

    rows = [row(number) | {"gold": 0} for number in range(100, 200)]
    instruction = "Answer each of these riddles as well as you possibly can."
    path = write_task(tmp_path, "arc", rows[:20], rows[20:], description=instruction + "\n")
    (task,) = read_task(
        pin_folder(tiny_model), artifacts, path, fewshot=2, chat_template=chat_template
    )
    prompts = json.dumps(artifacts.stored(task.task.prompts))
    shown = [each["query"] for each in rows[20:] if each["query"] in prompts]
    unseen = [each["query"] for each in rows[20:] if each["query"] not in prompts]
    assert shown and unseen
    assert sorted(text.split("\n")[0] for text in artifacts.text(task.task.spare)) == unseen

    passage = "A passage of a text benchmark, which a file of the user's repeats."
    text = build.benchmark().model_copy(update={"text": artifacts.save_text([passage])})
    given = [shown[0], rows[0]["query"], rows[0]["choices"][1], instruction, passage, "Other text."]
    own = {"text": artifacts.save_text(given), "sizes": (len(given),), "weights": (1,)}
    calibration = build.CALIBRATION.model_copy(update=own)
    target = build.target(benchmarks=(task, text), calibration=calibration)
    clean = with_tasks(calibration, target, target, artifacts)
    assert clean.by_source(artifacts.documents(clean.text))[-1] == ["Other text."]
