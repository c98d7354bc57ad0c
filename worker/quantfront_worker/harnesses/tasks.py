"""Describe a harness's task without a model, and score some of its questions in a server."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

import httpx2
from pydantic import Field, JsonValue

from quantfront.core import base
from quantfront.core.base import Frozen
from quantfront.core.evaluation.benchmark import Generation
from quantfront.core.evaluation.harness import HarnessTask
from quantfront.core.evaluation.metrics import Metric
from quantfront.core.evaluation.outcomes import Item
from quantfront.core.evaluation.reasoning import REASONING_MARKS
from quantfront.interop.data.text import storable
from quantfront.interop.errors import ComputationError, FormatError
from quantfront.interop.results.benchmark_scores import readings_of
from quantfront.interop.results.discovery import read_runs, result_files
from quantfront.interop.results.inspect_log import metric_named
from quantfront_worker.harnesses.process import api_key, drive

_TEXT_CHARS = 2000
_REQUEST_SECONDS = 6 * 3600  # 64,000 tokens at 3 a second; both harnesses default to minutes
_RETRIES = 2
_ROUNDING = 1e-4  # NeMo Evaluator rounds its score to four decimals


class Description(Frozen):
    """What a task asks, and how it is scored."""

    questions: tuple[str, ...]  # the ids of its items, in the order of its dataset
    metric: Metric
    digest: str  # changes with the questions, the task's file, its arguments, harness or judge
    texts: tuple[str, ...]  # the start of each question
    generation: Generation  # the task's own settings


class Sampling(Frozen):
    """How the model is asked. A setting that is None is left to the task, or else the server."""

    generation: Generation = Generation()
    chat_template_kwargs: dict[str, JsonValue] = {}
    # Any question in the model's chat template. Its end shows whether that opens the reasoning.
    example_prompt: str = ""
    repeats: int = Field(default=1, ge=1)
    first_repeat: int = Field(default=0, ge=0)  # above 0, to add answers to those of earlier runs

    def seeds(self, question: str) -> list[int]:
        """The seed of each answer to a question, which is the same in any subset."""
        repeats = range(self.first_repeat, self.first_repeat + self.repeats)
        return [int(base.digest(question, each)[:7], 16) for each in repeats]


class ModelServer(Frozen):
    """The inference server that holds the model under test."""

    url: str
    model: str  # the name to ask it for
    concurrency: int
    endpoint: str = ""  # the name under which the operator listed it, if it may need an API key


def describe(
    task: HarnessTask, folder: Path, metric: str | None = None, filter: str | None = None
) -> Description:
    """Load a task without a model. For Inspect, `filter` names a scorer, or one key of its values.

    Raises `FormatError` if the task cannot be loaded, or has no such metric.
    """
    request = _request(task, metric, filter)
    with _scratch(folder) as scratch:
        found = drive(task, request, scratch)
    if len(set(found["ids"])) < len(found["ids"]):
        raise FormatError(f"Two questions of {task.label} have the same id.")
    named = metric_named(found["metric"], found["filter"])
    return Description(
        questions=[f"{task.label}/{each}" for each in found["ids"]],
        metric=named.model_copy(update={"aggregation": "mean"}),  # which `run` makes sure of
        digest=f"{_setup_digest(task, request)}-{found['digest']}",
        texts=[storable(text) for text in found["texts"]],
        generation=found["generation"],
    )


def run(
    task: HarnessTask,
    *,
    digest: str,
    metric: Metric,
    questions: Sequence[str],
    server: ModelServer,
    sampling: Sampling,
    folder: Path,
) -> list[Item]:
    """Have a server answer some of a task's questions, and the harness grade them.

    Returns every answer's outcome, by question and then by repeat.

    `digest`, `metric` and `questions` come from `describe`. Raises `FormatError`, before any
    request, if the task has changed since. Raises `ComputationError` if any answer has no grade.
    """
    request = _request(task, metric.name, metric.filter)
    setup, _, content = digest.partition("-")
    changed = FormatError(
        f"{task.label} has changed since the search read it: its questions, its file, the version "
        f"of {task.tool} or its judge. Restore it, or start a new search."
    )
    if _setup_digest(task, request) != setup:
        raise changed
    settings = sampling.generation.model_dump(
        exclude_none=True, exclude={"until", "think_end_token"}
    )
    if settings.get("top_k") == 0:
        settings["top_k"] = -1  # SGLang's only spelling of "no limit", which vLLM takes too
    if sampling.chat_template_kwargs:
        settings["chat_template_kwargs"] = sampling.chat_template_kwargs
    ids = {question.removeprefix(f"{task.label}/"): question for question in questions}
    request["run"] = {
        "digest": content,
        "url": server.url.rstrip("/"),
        "model": server.model,
        "settings": settings,
        "reasoning": {
            "marks": REASONING_MARKS,
            "end_mark": sampling.generation.think_end_token,
            "prompt": sampling.example_prompt,
        },
        "seeds": {own: sampling.seeds(question) for own, question in ids.items()},
        "repeats": sampling.repeats,
        "concurrency": server.concurrency,
        "retries": _RETRIES,
    }
    with _scratch(folder) as scratch:
        if drive(task, request, scratch, server.endpoint)["digest"] != content:
            raise changed
        return _read(task, metric, ids, sampling, scratch / "results")


def _read(
    task: HarnessTask, metric: Metric, ids: dict[str, str], sampling: Sampling, folder: Path
) -> list[Item]:
    """Read a harness's result files. `ids` maps the harness's ids of questions to ours."""
    (results,) = read_runs(result_files(folder))
    ((name, samples),) = results.sources.items()
    if samples.faults:
        raise ComputationError(f"{task.tool} ran {task.label}. {samples.faults[0].message}")
    readings = readings_of(results, name, metric.name, metric.filter)
    if not readings or readings[0].value is None:
        raise ComputationError(f"{task.tool} gave no {metric.label} for {task.label}.")
    items = list(samples.read(readings[0], None, True))
    answers = {(item.id.removeprefix(f"{name}/"), item.repeat): item for item in items}
    wanted = [(own, repeat) for own in ids for repeat in range(sampling.repeats)]
    if len(items) != len(wanted) or answers.keys() != set(wanted):
        raise ComputationError(
            f"{task.tool} was asked for {len(wanted):,} answers on {task.label}, and graded "
            f"{len(answers.keys() & set(wanted)):,} of them, with {len(items):,} in all."
        )
    ours, theirs = fmean(item.value for item in items), readings[0].value
    if not math.isclose(ours, theirs, rel_tol=_ROUNDING, abs_tol=_ROUNDING):
        raise ComputationError(
            f"{task.tool} scores {theirs:.4g} on {task.label}, but its grades average {ours:.4g}. "
            "Only a metric that is their plain mean can be paired."
        )
    return [
        answers[own, repeat].model_copy(
            update={"id": ids[own], "repeat": sampling.first_repeat + repeat}
        )
        for own, repeat in wanted
    ]


def _request(task: HarnessTask, metric: str | None, filter: str | None) -> dict[str, Any]:
    """What a driver needs in order to load a task."""
    judge = task.harness.judge
    model = judge and (judge.model or _listed_model(task, api_key(judge.endpoint)))
    return {
        "file": task.file,
        "name": task.name,
        "args": task.harness.args,
        "metric": metric,
        "filter": filter,
        "judge": judge and {"url": task.judge_url, "model": model},
        "judge_argument": judge and judge.argument,
        "may_run_answers": task.may_run_answers,
        "text_chars": _TEXT_CHARS,
        "timeout": _REQUEST_SECONDS,
    }


def _listed_model(task: HarnessTask, key: str) -> str:
    """The only model that the judge's server lists."""
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    try:
        answer = httpx2.get(f"{task.judge_url}/v1/models", headers=headers, timeout=60)
        (model,) = answer.raise_for_status().json()["data"]
        return str(model["id"])
    except (httpx2.HTTPError, ValueError, LookupError, TypeError) as error:
        raise FormatError(
            f"The judge of {task.label} is down, or does not list exactly one model. Start it, or "
            "give `harness.judge.model`."
        ) from error


def _setup_digest(task: HarnessTask, request: dict[str, Any]) -> str:
    """A digest of what defines a task besides its questions and its harness's version."""
    try:
        code = Path(task.file).read_bytes() if task.file else b""
    except OSError as error:
        raise FormatError(f"This worker cannot read {task.file}: {error.strerror}.") from error
    judge = request["judge"] and [request["judge"]["model"], request["judge_argument"]]
    parts = task.harness.name, task.name, task.harness.args, judge
    return base.digest(hashlib.sha256(code).hexdigest(), *parts)[:32]


@contextmanager
def _scratch(folder: Path) -> Iterator[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix="harness-", dir=folder) as name:
        yield Path(name).resolve()
