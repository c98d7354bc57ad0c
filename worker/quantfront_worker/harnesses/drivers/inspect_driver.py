"""Describe an Inspect task, or run some of its samples. See this package's docstring."""

import hashlib
import json
import os
import random
import sys
from collections import Counter
from importlib.metadata import packages_distributions, version
from pathlib import Path
from typing import Any
from unittest.mock import patch

import inspect_ai
from inspect_ai._eval.loader import load_task_spec
from inspect_ai._eval.task.task import task_score_names
from inspect_ai._util.registry import registry_info, registry_lookup, registry_unqualified_name
from inspect_ai.model import GenerateConfig, get_model, modelapi
from inspect_ai.model._providers.openai_compatible import OpenAICompatibleAPI
from inspect_ai.scorer import mean
from inspect_ai.scorer._scorer import scorer_metrics, unique_scorer_name
from inspect_ai.solver._task_state import sample_state
from reasoning_split import split_reasoning  # type: ignore[import-not-found]

FOLDER = Path(sys.argv[1])
REQUEST = json.loads((FOLDER / "request.json").read_text())
RUN = REQUEST.get("run")
KEYS = {whose: os.environ.pop(f"QUANTFRONT_{whose}_KEY") for whose in ("MODEL", "JUDGE")}

JUDGE = "quantfront-judge/judge/judge"
MEANS = ("accuracy", "mean")
# The sampling settings that Inspect's OpenAI client sends. Others go into the request's body.
NATIVE = ("max_tokens", "temperature", "top_p", "presence_penalty")
CALLS: Counter[tuple[str, int]] = Counter()  # by sample and epoch


class Refused(Exception):
    """The task cannot be run as asked. The message is for the user."""


class Endpoint(OpenAICompatibleAPI):
    """An OpenAI-compatible server, asked for a model name that may hold any characters."""

    def __init__(self, model_name: str, server: dict[str, str] | None, key: str) -> None:
        self.server = server or {"url": "http://127.0.0.1", "model": ""}  # then never asked
        super().__init__(
            model_name, self.server["url"] + "/v1", key or "none", client_timeout=REQUEST["timeout"]
        )

    def service_model_name(self) -> str:
        return self.server["model"]


@modelapi("quantfront-judge")
class Judge(Endpoint):
    def __init__(self, model_name: str, **_: Any) -> None:
        super().__init__(model_name, REQUEST["judge"], KEYS["JUDGE"])

    async def generate(self, input: Any, tools: Any, tool_choice: Any, config: Any) -> Any:
        if not REQUEST["judge"]:
            raise Refused("The task asks a model to grade its answers. Give `harness.judge`.")
        if config.temperature is None:
            config = config.model_copy(update={"temperature": 0})
        return await super().generate(input, tools, tool_choice, config)


@modelapi("quantfront")
class Evaluated(Endpoint):
    """The model under test. Inspect has one seed for a whole run, so each answer's is set here."""

    def __init__(self, model_name: str, **_: Any) -> None:
        super().__init__(model_name, RUN, KEYS["MODEL"])

    async def generate(self, input: Any, tools: Any, tool_choice: Any, config: Any) -> Any:
        state = sample_state()
        if state.completed:  # a scorer is asking, and a model must not grade its own answers
            return await get_model(JUDGE).api.generate(input, tools, tool_choice, GenerateConfig())
        key = str(state.sample_id), state.epoch
        seed = RUN["seeds"][key[0]][state.epoch - 1] + CALLS[key]
        CALLS[key] += 1
        settings = RUN["settings"]
        body = (config.extra_body or {}) | {k: v for k, v in settings.items() if k not in NATIVE}
        if config.top_k is not None:
            body.setdefault("top_k", config.top_k)
        changes = {k: v for k, v in settings.items() if k in NATIVE}
        config = config.model_copy(update=changes | {"seed": seed, "extra_body": body})
        return await super().generate(input, tools, tool_choice, config)

    def chat_choices_from_completion(self, completion: Any, tools: Any) -> Any:
        for choice in completion.choices:
            message = choice.message
            if any(getattr(message, key, None) for key in ("reasoning", "reasoning_content")):
                continue  # the server has split it
            is_cut_off = choice.finish_reason == "length"
            reasoning, answer = split_reasoning(message.content or "", is_cut_off, RUN["reasoning"])
            if answer != (message.content or ""):
                message.reasoning_content, message.content = reasoning, answer
        return super().chat_choices_from_completion(completion, tools)


def load() -> Any:
    """Create the task, with the same shuffles on every load."""
    file, name, args = REQUEST["file"], REQUEST["name"], REQUEST["args"]
    if not file and not registry_lookup("task", name):
        raise Refused(f"Inspect has no task {name}. Install its package beside Inspect.")
    if REQUEST["judge_argument"]:
        args = args | {REQUEST["judge_argument"]: JUDGE}
    spec = "@".join(filter(None, (file and Path(file).name, name)))
    seed = random.Random.seed
    random.seed(0)
    # Tasks such as GPQA shuffle their choices with an unseeded generator.
    with patch.object(random.Random, "seed", lambda self, a=None, *more: seed(self, a or 0, *more)):
        tasks = load_task_spec(spec, args)
    if len(tasks) != 1:
        names = ", ".join(task.name for task in tasks) or "none"
        raise Refused(f"The file must have one task, or name one as FILE.py@TASK. It has: {names}.")
    (task,) = tasks
    passed = getattr(task, "__task_all_params__", None) or {}
    accepted = registry_info(registry_lookup("task", task.registry_name)).metadata["params"]
    if unknown := [key for key in args if key not in accepted and key not in passed]:
        raise Refused(f"The task has no argument `{unknown[0]}`, only: {', '.join(accepted)}.")
    for number, sample in enumerate(task.dataset, 1):
        sample.id = number if sample.id is None else sample.id
    if getattr(task, "sample_source", None):
        raise Refused("The task makes its samples as it runs, so two runs cannot be paired.")
    if task.sandbox or any(sample.sandbox for sample in task.dataset):
        require_permission_to_run_code()
    return task


def require_permission_to_run_code() -> None:
    if not REQUEST["may_run_answers"]:
        raise Refused(
            "The task runs code that the model writes. The operator allows that with "
            "QUANTFRONT_RUN_GENERATED_CODE=1."
        )


def choose_metric(task: Any) -> tuple[str, str]:
    """Return the names of the deciding metric and of its score, and make the task compute it."""
    scorers = task.scorer or []
    names = task_score_names(task) or []
    for scorer in scorers[len(names) :]:
        names.append(unique_scorer_name(scorer, names))
    declared = []
    for name, scorer in zip(names, scorers, strict=True):
        metrics = task.metrics or scorer_metrics(scorer)
        for entry in metrics if isinstance(metrics, list) else [metrics]:
            for score, own in (entry if isinstance(entry, dict) else {name: [entry]}).items():
                declared += [(registry_unqualified_name(each), score) for each in own]
    metric, score = REQUEST["metric"], REQUEST["filter"]
    if not (metric or score) and (headline := getattr(task, "headline_metric", None)):
        metric, score = headline.metric, headline.score or headline.scorer
    means = [each for each in declared if each[0] in MEANS and "*" not in each[1]]
    for each in means:
        if metric in (None, each[0]) and score in (None, each[1]):
            return each
    if metric == "mean" and score and len(scorers) == 1:
        task.metrics = [mean()] if score == names[0] else {score: [mean()]}
        registry_info(scorers[0]).metadata["metrics"] = task.metrics
        return metric, score
    listed = "; ".join(f"metric: {each}, filter: {of}" for each, of in means) or "none"
    raise Refused(
        f"Only a mean over samples can be paired, and the task has these: {listed}. For one key "
        "of a scorer's values, give `metric: mean` and `filter: KEY`."
    )


def text_of(sample: Any) -> str:
    if isinstance(sample.input, str):
        return sample.input
    return "\n\n".join(message.text for message in sample.input)


def describe(task: Any) -> dict[str, Any]:
    metric, score = choose_metric(task)
    package = "" if REQUEST["file"] else REQUEST["name"].partition("/")[0]
    packages = ["inspect_ai", *packages_distributions().get(package, ())]
    digest = hashlib.sha256(json.dumps([task.version, *map(version, packages)]).encode())
    for sample in task.dataset:
        parts = [sample.id, text_of(sample), sample.choices, sample.target, sample.metadata]
        digest.update(json.dumps(parts, default=lambda each: type(each).__name__).encode())
    settings = task.config.model_dump(include={*NATIVE, "top_k"}, exclude_none=True)
    return {
        "ids": [str(sample.id) for sample in task.dataset],
        "texts": [text_of(sample)[: REQUEST["text_chars"]] for sample in task.dataset],
        "metric": metric,
        "filter": score,
        "digest": digest.hexdigest(),
        "generation": settings,
    }


def run(task: Any) -> None:
    model, judge = get_model("quantfront/evaluated/model"), get_model(JUDGE)
    roles = ["grader", "judge", *(task.model_roles or ())]
    # A task's own model would answer for the baseline and the candidate alike.
    inspect_ai.task_with(task, model=model, early_stopping=None)
    task.dataset = task.dataset.filter(lambda sample: str(sample.id) in RUN["seeds"])
    judge.config = GenerateConfig(max_retries=RUN["retries"], max_connections=RUN["concurrency"])
    (log,) = inspect_ai.eval(
        task,
        model=model,
        model_roles=dict.fromkeys(roles, judge),
        epochs=inspect_ai.Epochs(RUN["repeats"], "mean"),
        max_connections=RUN["concurrency"],
        max_samples=RUN["concurrency"],
        max_retries=RUN["retries"],
        fail_on_error=True,
        continue_on_fail=False,
        log_dir=str(FOLDER / "results"),
        log_format="eval",
        log_realtime=False,
        ctl_server=False,
        display="none",
    )
    if log.status != "success":
        raise Refused(log.error.message if log.error else f"The run's status is {log.status}.")
    if not CALLS:
        raise Refused("The task never asked the model under test. It must not name its own model.")


def main() -> None:
    task = load()
    description = describe(task)
    (FOLDER / "description.json").write_text(json.dumps(description))
    if RUN and description["digest"] == RUN["digest"]:
        run(task)


if __name__ == "__main__":
    try:
        main()
    except Exception as error:
        kind = "" if isinstance(error, Refused) else f"{type(error).__name__}: "
        (FOLDER / "error.txt").write_text(f"{kind}{error}", errors="replace")
        raise
