"""Inspect AI and NeMo Evaluator really run, against a scripted server on loopback."""

import os
import shutil
import subprocess
from collections import Counter
from statistics import fmean

import pytest

from quantfront.core.evaluation.benchmark import Generation
from quantfront.core.evaluation.harness import Harness, HarnessTask
from quantfront.interop.errors import ComputationError, FormatError
from quantfront.interop.results.benchmark_scores import readings_of, side_of
from quantfront.interop.results.discovery import read_runs, result_files
from quantfront_worker.harnesses import ModelServer, Sampling, describe, run
from tests.support.harnesses import TASKS, adds, chat_server, needs_harnesses

both = pytest.mark.parametrize("tool", TASKS)
SETTINGS = {
    "max_tokens": 500,
    "temperature": 0.6,
    "top_p": 0.95,
    "top_k": 20,
    "repetition_penalty": 1.05,
}


@pytest.fixture(autouse=True)
def python(monkeypatch):
    return needs_harnesses(monkeypatch)


def task_of(tool, name, file=None, judge=None, **harness):
    return HarnessTask(
        harness=Harness(name=tool, judge=judge and "judge", **harness),
        file=str(file or TASKS[tool]),
        name=name,
        judge_url=judge.url if judge else "",
    )


def scored(task, found, server, folder, questions=None, **sampling):
    return run(
        task,
        digest=found.digest,
        metric=found.metric,
        questions=questions or found.questions,
        server=ModelServer(url=server.url, model=server.model, concurrency=32),
        sampling=Sampling(**sampling),
        folder=folder,
    )


@pytest.fixture
def sums(tool, tmp_path, described={}):  # noqa: B006, since loading a task takes seconds
    task = task_of(tool, "sums")
    if tool not in described:
        described[tool] = describe(task, tmp_path)
    return task, described[tool]


@both
def test_every_answer_is_asked_for_with_its_settings_and_its_own_seed(sums, tmp_path):
    task, found = sums
    assert (len(found.questions), found.texts[3]) == (40, "What is 3 + 4?")
    questions, thinking = found.questions[30:9:-2], {"enable_thinking": True}
    sampling = {"generation": Generation(**SETTINGS), "chat_template_kwargs": thinking}
    sampling |= {"repeats": 3, "first_repeat": 2}
    refused = []

    def answer(body):
        return 404 if body["messages"][-1]["content"] in refused else adds()(body)

    with chat_server(answer) as server:
        items = scored(task, found, server, tmp_path, questions, **sampling)
        asked = list(server.requests)
        # The task's own cache has that answer, and NeMo Evaluator alone would score it as wrong.
        refused.append("What is 30 + 31?")
        with pytest.raises(ComputationError, match="404"):
            scored(task, found, server, tmp_path, questions[:2], **sampling)
    assert [(i.id, i.repeat) for i in items] == [(q, r) for q in questions for r in (2, 3, 4)]
    by_seed = {body["seed"]: body for body in asked}
    assert len(by_seed) == len(asked) == 33
    for item in items:
        (seed,) = Sampling(first_repeat=item.repeat).seeds(item.id)
        assert by_seed[seed]["messages"][-1]["content"] == item.excerpt
        assert item.value == ("unknown" not in adds()(by_seed[seed])["content"])
    assert {item.value for item in items} == {0, 1}
    wanted = SETTINGS | {"model": "acme/adder", "chat_template_kwargs": thinking}
    assert all({key: body[key] for key in wanted} == wanted for body in asked)
    assert (items[0].expected, items[0].length, items[0].cut_off) == ("61", 4, False)
    assert not list(tmp_path.iterdir())


@both
def test_only_what_follows_the_reasoning_is_graded(sums, tmp_path):
    replies = {
        "0": {"content": "It is not 7.</think>The sum is 1"},
        "1": {"content": " Wait, it is 3" * 20, "finish_reason": "length"},
        "2": {"content": None, "reasoning": "Hmm, maybe 5. " * 20, "finish_reason": "length"},
        "3": {"content": "The sum is 7", "reasoning": "Three and four."},
        "4": {"content": "I never stop to answer, but it is 9"},
    }
    task, found = sums
    with chat_server(lambda body: replies[body["messages"][-1]["content"][8]]) as server:
        result = scored(
            task, found, server, tmp_path, found.questions[:5], example_prompt="Q<think>\n"
        )
    assert [(i.value, i.cut_off, i.length) for i in result] == [
        (1, False, 7),
        (0, True, 80),
        (0, True, 60),
        (1, False, 7),
        (0, False, 9),
    ]
    assert [i.loops for i in result] == [False, True, True, False, False]
    assert [i.outputs[0][:10] for i in result] == [
        "The sum is",
        "<think> Wa",
        "<think>Hmm",
        "The sum is",
        "<think>I n",
    ]


@both
def test_a_judged_task_is_graded_by_the_judge_and_never_by_the_model(tool, tmp_path):
    def grade(body):
        is_right = "unknown" not in body["messages"][-1]["content"]
        texts = {"inspect": ("GRADE: I", "GRADE: C"), "nemo": ('{"score": 0}', '{"score": 5}')}
        return {"content": texts[tool][is_right]}

    with chat_server() as server, chat_server(grade) as judge:
        judge.model = "acme/judge"
        task = task_of(tool, "judged_sums", judge=judge)
        found = describe(task, tmp_path)
        result = scored(task, found, server, tmp_path, found.questions[:10])
        assert Counter(body["model"] for body in judge.requests) == {"acme/judge": 10}
        assert len(server.requests) == 10
        assert {item.value for item in result} == {0, 1}
        assert all(i.value == ("unknown" not in i.outputs[0]) for i in result)
        assert {item.length for item in result} == {4}
        judge.model = "acme/another"
        with pytest.raises(FormatError, match="has changed"):
            scored(task, found, server, tmp_path)
        task = task_of(tool, "judged_sums")
        found = describe(task, tmp_path)
        with pytest.raises(ComputationError, match=r"Give `harness\.judge`"):
            scored(task, found, server, tmp_path, found.questions[:2])


@both
def test_code_runs_only_with_the_operator_s_consent(tool, tmp_path):
    with pytest.raises(FormatError, match="QUANTFRONT_RUN_GENERATED_CODE"):
        describe(task_of(tool, "sandboxed"), tmp_path)


def test_changed_questions_are_refused_before_any_request(tmp_path):
    file, data = tmp_path / "quiz.py", tmp_path / "quiz.jsonl"
    source = TASKS["nemo"].read_text().replace("lambda: ROWS", '"quiz.jsonl"')
    file.write_text(source)
    data.write_text('{"question": "1 + 1", "target": 2}\n')
    task = task_of("nemo", "sums", file)
    found = describe(task, tmp_path / "work")
    data.write_text('{"question": "1 + 1", "target": 3}\n')
    with chat_server() as server, pytest.raises(FormatError, match="has changed"):
        scored(task, found, server, tmp_path / "work")
    assert not server.requests


def test_an_inspect_task_with_its_own_shuffles_model_and_metric(tmp_path):
    task = task_of("inspect", "awkward", args={"count": 20})
    found = describe(task, tmp_path, "mean", "right")
    with chat_server(lambda _: {"content": "ANSWER: A"}) as server:
        result = scored(task, found, server, tmp_path)
    assert len(server.requests) == 20  # and not the task's own four epochs
    assert 0 < fmean(item.value for item in result) < 0.7
    assert all(item.value == (item.expected == "A") for item in result)


def test_an_inspect_task_takes_only_its_own_arguments(tmp_path):
    with pytest.raises(FormatError, match="no argument `cuont`, only: count"):
        describe(task_of("inspect", "sums", args={"cuont": 5}), tmp_path)


@both
def test_what_their_own_commands_write_is_imported(tool, python, tmp_path):
    flips = iter(range(1000))

    def answer(body):
        return adds()(body | {"seed": next(flips)})

    with chat_server(answer) as server:
        if tool == "nemo":
            command = f"nel eval run -b sums_nemo.py:sums -n 2 --model-id {server.model} -o out"
            command += f" --model-url {server.url}/v1/chat/completions"
        else:
            command = "inspect eval sums_inspect.py@sums --epochs 2"
            command += f" --model openai-api/local/{server.model} --model-base-url {server.url}/v1"
            command += " --log-dir out --display none --no-log-realtime"
        for file in TASKS.values():
            shutil.copy(file, tmp_path)
        program, *words = command.split()
        variables = {"LOCAL_API_KEY": "none", "INSPECT_CACHE_DIR": "cache", "HOME": str(tmp_path)}
        path = python.removesuffix("python") + program
        subprocess.run([path, *words], cwd=tmp_path, env=os.environ | variables, check=True)
    (results,) = read_runs(result_files(tmp_path / "out"))
    side = side_of(results, readings_of(results, "sums"))
    reading, right = side.reading, side.scores.values
    assert (results.name, reading.n, reading.repeats, len(right)) == ("acme/adder", 40, 2, 80)
    assert 0.5 < reading.value < 0.9
    assert right.mean() == pytest.approx(reading.value, abs=5e-5)
    assert (side.report.findings, side.report.length_unit) == ((), "tokens")
    assert (set(side.scores.lengths), side.scores.output_stats.cut_off) == ({4}, 0)
