"""Which tasks, arguments and judges a caller may give to Inspect AI or NeMo Evaluator."""

import pytest
from pydantic import TypeAdapter

from quantfront.core.evaluation.benchmark import BenchmarkSpec
from quantfront.core.evaluation.harness import HarnessKey
from quantfront.interop.errors import FormatError
from quantfront.services.caller import REMOTE, LocalCaller
from quantfront.services.inputs import Inputs
from quantfront.services.specs.harness_tasks import harness_task
from quantfront_worker.harnesses import describe
from tests.support.harnesses import TASK_FOLDER, TASKS


@pytest.fixture
def pin(workspace, monkeypatch):
    monkeypatch.setattr(workspace.settings, "task_folders", (TASK_FOLDER.resolve(),))
    monkeypatch.setattr(workspace.settings, "endpoints", {"big": "http://127.0.0.1:1/v1/"})

    def pin(name, harness="inspect", caller=REMOTE, **settings):
        harness = TypeAdapter(HarnessKey).validate_python(harness)
        asked = BenchmarkSpec(name=name, **settings)
        return harness_task(asked, harness, Inputs(workspace, caller), workspace.settings)

    return pin


@pytest.mark.parametrize(
    ("name", "harness", "label"),
    [
        ("inspect_evals/gpqa_diamond", "Inspect", "gpqa_diamond"),
        (str(TASKS["inspect"]), "inspect", "sums_inspect"),
        (f"{TASKS['inspect']}@sums", "inspect", "sums"),
        (f"{TASKS['nemo']}:sums", "nemo", "sums"),
        ("skills://aime25", "nemo", "aime25"),
        ("gpqa", "nemo", "gpqa"),
    ],
)
def test_a_benchmark_is_named_for_its_task(pin, name, harness, label):
    assert pin(name, harness).label == label


@pytest.mark.parametrize(
    ("name", "harness", "message"),
    [
        ("gym://cmd:true", "nemo", "is not a task"),
        ("container://image", "nemo", "is not a task"),
        ("hf/dataset", "inspect", "is not a task"),
        ("tasks/*", "inspect", "is not a task"),
        ("--help", "inspect", "is not a task"),
        (__file__, "inspect", "QUANTFRONT_TASK_FOLDERS"),
        (f"{TASK_FOLDER}/../harnesses.py", "nemo", "QUANTFRONT_TASK_FOLDERS"),
        ("gpqa", {"name": "nemo", "judge": "http://127.0.0.1:2"}, "QUANTFRONT_ENDPOINTS: big"),
    ],
)
def test_only_what_the_operator_listed_is_used(pin, name, harness, message):
    with pytest.raises(FormatError, match=message):
        pin(name, harness)


@pytest.mark.parametrize("value", ["openai/gpt-4o", "/data/a.csv", "..", "solver.py", ["a", "b:c"]])
def test_only_a_local_caller_s_arguments_may_name_files_and_models(pin, value):
    harness = {"name": "nemo", "args": {"source": value}}
    with pytest.raises(FormatError, match="`source` is not a few plain words"):
        pin("gpqa", harness)
    assert pin("gpqa", harness, LocalCaller(TASK_FOLDER)).harness.args["source"]


def test_plain_arguments_and_a_listed_judge_are_kept(pin):
    args = {"cot": True, "shots": 1, "share": 0.5, "subjects": ("high school", "law"), "cap": None}
    task = pin("inspect_evals/mmlu", {"name": "inspect", "args": args, "judge": "Big"})
    assert repr(task.harness.args) == repr(args)
    assert task.judge_url == "http://127.0.0.1:1"


def test_lm_eval_s_settings_are_refused(pin):
    with pytest.raises(FormatError, match="`fewshot` does not apply"):
        pin("gpqa", "nemo", fewshot=5)


@pytest.mark.parametrize("python", ["", "/no/such/python"])
def test_a_worker_without_the_harness_names_the_setting(pin, python, monkeypatch, tmp_path):
    monkeypatch.setenv("QUANTFRONT_NEMO_PYTHON", python)
    with pytest.raises(FormatError, match=r"did not start.*QUANTFRONT_NEMO_PYTHON"):
        describe(pin("gpqa", "nemo"), tmp_path)
