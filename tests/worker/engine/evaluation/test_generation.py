"""Repeats, seeds, the model's own sampling settings and reasoning, in the reference loader."""

import json
import shutil

import pytest
import torch
from lm_eval.api.instance import Instance
from scipy.stats import chisquare

from quantfront.core.evaluation.benchmark import Task
from quantfront.core.jobs.messages import InRuntime
from quantfront.interop.errors import FormatError
from quantfront.interop.model_source import pin_folder
from quantfront.store.artifacts.store import Artifacts
from quantfront_worker.engine.evaluation.generation import Decoding
from quantfront_worker.engine.inference.seeded_sampling import SeededSampler
from quantfront_worker.engine.model.tokenizer import load_tokenizer
from tests.support.scoring import responder_of
from tests.support.task_files import write_task
from tests.support.tasks import read_task, request_for, run_lm_eval, score
from tests.support.workers import run_step

pytestmark = pytest.mark.usefixtures("on_cpu")

ROWS = [{"question": f"What is {n} + 1?", "answer": str(n + 1)} for n in range(16)]
GREEDY = {"until": [" ", "e", "t"], "do_sample": False, "max_gen_toks": 8}


@pytest.fixture
def artifacts(tmp_path):
    return Artifacts(tmp_path / "artifacts")


@pytest.fixture
def task(tmp_path):
    return write_task(tmp_path, "gsm8k", ROWS, generation_kwargs=GREEDY)


def variant(model, tmp_path, template=None, **generation):
    folder = shutil.copytree(model, tmp_path / f"model-{len(list(tmp_path.iterdir()))}")
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": 255} | generation))
    if template:
        (folder / "chat_template.jinja").write_text(template)
    return folder


def answers(folder, prompts, **settings):
    responder = responder_of(folder, load_tokenizer(folder), Task(source=""))
    asked = [
        Instance(
            "generate_until", {}, (prompt, {"max_gen_toks": 24} | settings | {"seed": seed}), 0
        )
        for prompt, seed in prompts
    ]
    return responder.respond("generate_until", asked)


def test_repeats_sample_with_the_models_own_settings(pinned_model, artifacts, task, tmp_path):
    own = {"do_sample": True, "temperature": 0.9, "top_k": 20, "max_new_tokens": 6}
    source = pin_folder(variant(pinned_model, tmp_path, **own))
    (plain,) = read_task(source, artifacts, task)
    assert (plain.task.samples, plain.task.sampling["max_tokens"]) == (False, 8)
    (benchmark,) = read_task(source, artifacts, task, repeats=3, generation={"min_p": 0.01})
    assert benchmark.task.sampling == {
        "temperature": 0.9,
        "top_k": 20,
        "min_p": 0.01,
        "max_tokens": 6,
    }
    items = score(source, artifacts, benchmark).items
    assert [item.repeat for item in items] == [0] * 16 + [1] * 16 + [2] * 16
    assert len({item.id for item in items}) == 16 < len({item.outputs for item in items})


def test_repeats_of_one_and_the_same_answer_are_refused(pinned_model, artifacts, task, tmp_path):
    with pytest.raises(FormatError, match=r"Set generation\.temperature"):
        read_task(pin_folder(variant(pinned_model, tmp_path)), artifacts, task, repeats=4)


def test_template_variables_reach_the_prompt_or_are_refused(
    pinned_model, artifacts, task, tmp_path
):
    template = "{{ messages[-1].content }}{% if enable_thinking %}<think>{% endif %}"
    source = pin_folder(variant(pinned_model, tmp_path, template))

    def read(**variables):
        return read_task(
            source, artifacts, task, chat_template=True, chat_template_kwargs=variables
        )

    thinking, direct = (score(source, artifacts, *read(enable_thinking=on)) for on in (True, False))
    assert all(item.outputs[0].startswith("<think>") and item.cut_off for item in thinking.items)
    assert not any("<think>" in item.outputs[0] for item in direct.items)
    for name, words in (("thinking", "does not use thinking"), ("chat_template", "cannot set")):
        with pytest.raises(FormatError, match=words):
            read(**{name: "{{ 1 }}"})


def test_a_stop_string_ends_an_answer_but_not_reasoning(pinned_model):
    direct, reasoning = answers(pinned_model, [("The value", 0), ("The <think>", 0)], until=[" "])
    assert (direct.cut_off, " " in direct.whole) == (False, False)
    assert (reasoning.cut_off, " " in reasoning.whole, reasoning.text) == (True, True, "")


def test_an_answer_depends_on_its_seed_and_not_on_its_batch(pinned_model):
    prompts = [("The value", seed) for seed in range(4)]
    together = [each.text for each in answers(pinned_model, prompts, temperature=1)]
    assert answers(pinned_model, prompts[2:3], temperature=1)[0].text == together[2]
    assert len(set(together)) == 4


@pytest.mark.parametrize(
    ("settings", "weights"),
    [
        ({}, [8, 4, 2, 1]),
        ({"temperature": 0.5}, [64, 16, 4, 1]),
        ({"top_k": 2}, [8, 4, 0, 0]),
        ({"top_p": 0.9}, [8, 4, 2, 0]),
        ({"min_p": 0.3}, [8, 4, 0, 0]),
        ({"presence_penalty": 0.693147}, [8, 2, 2, 1]),  # token 0 is only in the prompt
    ],
)
def test_tokens_are_drawn_as_the_settings_say(settings, weights):
    rows = 3000
    sampler = SeededSampler({"do_sample": True, "temperature": 1} | settings, range(rows), prompt=1)
    logits = torch.tensor([8.0, 4, 2, 1]).log().expand(rows, 4)
    counts = sampler(torch.tensor([[0, 1, 1]] * rows), logits).argmax(1).bincount(minlength=4)
    expected = torch.tensor(weights, dtype=torch.float64) * rows / sum(weights)
    assert not counts[expected == 0].any()
    assert chisquare(counts[expected > 0], expected[expected > 0]).pvalue > 0.001


def test_reasoning_marks_that_are_special_tokens_are_kept(pinned_model):
    tokenizer = load_tokenizer(pinned_model)
    assert not Decoding(tokenizer, None).keeps_special_tokens
    tokenizer = type(tokenizer).from_pretrained(pinned_model)
    tokenizer.add_tokens(["<|channel|>", "<|message|>"], special_tokens=True)
    decoding = Decoding(tokenizer, None)
    text = "<|channel|>analysis<|message|>3?<|channel|>final<|message|>4"
    output = decoding.output(decoding.reader("Q", {"until": []}), text, 99, is_finished=True)
    assert (decoding.keeps_special_tokens, output.text) == (True, "4")


@pytest.mark.slow
def test_seeded_runs_from_the_runtime_stand_in_for_a_baseline_that_is_never_served(
    pinned_model, artifacts, task, tmp_path
):
    template = "{{ messages[-1].content }}{% if enable_thinking %}<think>{% endif %}"
    folder, runs = variant(pinned_model, tmp_path, template), tmp_path / "runs"
    for seed in (1, 2):
        sampling = {"do_sample": True, "temperature": 0.9}
        options = {"gen_kwargs": sampling, "torch_random_seed": seed, "apply_chat_template": True}
        run_lm_eval(
            folder, tmp_path, "gsm8k_local", runs / str(seed), ",enable_thinking=False", **options
        )
    for path in runs.rglob("results*.json"):  # as lm-eval's vllm backend would name itself
        content = json.loads(path.read_text())
        content["config"] |= {"model": "vllm", "model_dtype": "auto"}
        content["config"]["model_args"] = content["config"]["model_args"].replace("float32", "auto")
        path.write_text(json.dumps(content))

    def read(**more):
        settings = {"chat_template": True, "chat_template_kwargs": {"enable_thinking": False}}
        settings |= {"generation": {"temperature": 0.9}, "repeats": 2} | more
        return read_task(pin_folder(folder), artifacts, task, str(runs), **settings)[0]

    benchmark = read()
    assert benchmark.supplied.obstacles == ()
    in_runtime = InRuntime(
        benchmarks=[benchmark.name], servers={}, destination={}, fp8_cache=False, nonce=""
    )
    request = request_for(pin_folder(folder), benchmark, in_runtime=in_runtime)
    result = run_step(request, artifacts)
    assert [each.code for each in result.findings] == ["baseline-reused"]
    assert len(artifacts.outcomes(result.rounds[0].baseline).items) == 32
    in_the_loader = run_step(request_for(pin_folder(folder), benchmark), artifacts)
    assert "backend (vllm against hf)" in in_the_loader.findings[0].message
    assert "the results lack some items or repeats" in read(repeats=3).supplied.obstacles
    assert read(chat_template_kwargs={"enable_thinking": True}).supplied.obstacles
