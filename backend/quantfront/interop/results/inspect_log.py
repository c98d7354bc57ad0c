"""Read an Inspect AI log. Its epochs are repeats, and a score's name serves as the filter."""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from quantfront.core.evaluation.harness import TOOLS
from quantfront.core.evaluation.metrics import Metric
from quantfront.core.evaluation.outcomes import Item
from quantfront.core.imports.scores import ENDPOINT, ImportedScore
from quantfront.interop.data.text import storable
from quantfront.interop.errors import FormatError
from quantfront.interop.results import answers
from quantfront.interop.results.inspect_files import samples_in
from quantfront.interop.results.run import (
    Run,
    Samples,
    count_in,
    is_score,
    mapping,
    mappings,
    sampling_of,
    seeds_in,
    stated,
    tool_reading,
)

_MEANS = ("accuracy", "mean")
_SPREADS = ("stderr", "std", "var", "bootstrap_stderr", "bootstrap_std", "lower", "upper")
_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_IN_PROCESS = ("hf", "mockllm", "nnterp", "transformer_lens")
_LIMITS = ("message_limit", "token_limit", "turn_limit", "time_limit", "working_limit")


def is_inspect(content: dict[str, Any]) -> bool:
    return "status" in content and {"task", "model"} <= mapping(content.get("eval")).keys()


def metric_named(name: str, score: str) -> Metric:
    """A metric of one of Inspect's scores. What a `mean` measures shows in the score's name."""
    metric = Metric.named(score if name == "mean" else name)
    aggregation = "mean" if name in _MEANS else "corpus"
    return metric.model_copy(update={"name": name, "filter": score, "aggregation": aggregation})


def read_inspect(log: dict[str, Any], path: Path) -> Run:
    """Read a log's scores from its header, `log`. Its samples are read later, from `path`."""
    spec, results = mapping(log.get("eval")), mapping(log.get("results"))
    task = str(spec.get("task")).rpartition("/")[2]
    provider, _, model = str(spec.get("model")).partition("/")
    if provider == "openai-api":  # the name of a service comes next
        model = model.partition("/")[2]
    run = Run(model or path.stem)
    if log.get("status") != "success":
        run.unfinished[task] = (
            f"{path.name} is the log of a run that did not finish. Finish it with `inspect "
            "eval-retry`, and give the new log."
        )
        return run
    dataset, config = mapping(spec.get("dataset")), mapping(spec.get("config"))
    repeats, total = count_in(config.get("epochs")) or 1, count_in(results.get("total_samples"))
    settings = mapping(spec.get("model_generate_config"))
    settings |= mapping(mapping(log.get("plan")).get("config"))
    n = total // repeats if total else None
    protocol = _protocol(log, settings, provider) | {"items": stated(n)}
    scorers, ungraded = {}, 0
    for score in mappings(results.get("scores")):
        name, metrics = str(score.get("name")), mapping(score.get("metrics"))
        if repeats > 1 and score.get("reducer") not in (None, "mean"):
            name += f"/{score['reducer']}"  # such as pass_at_4, which is no mean over answers
        else:
            scorers[name] = str(score.get("scorer"))
        ungraded = max(ungraded, count_in(score.get("unscored_samples")) or 0)
        grading = [score.get("scorer"), score.get("params"), _judges(spec)]
        for key, entry in metrics.items():
            if key in _SPREADS or not is_score(value := mapping(entry).get("value")):
                continue
            metric = metric_named(key, name)
            is_paired = key in _MEANS and name in scorers
            run.readings.append(
                tool_reading(
                    metric if is_paired else metric.model_copy(update={"aggregation": "corpus"}),
                    value,
                    mapping(metrics.get("stderr")).get("value") if key in _MEANS else None,
                    protocol | {"metric": stated(grading)},
                    task=task,
                    n=n,
                    repeats=repeats,
                    available=count_in(dataset.get("samples")),
                    model=model,
                    tool=TOOLS["inspect"],
                )
            )
    headline = mapping(results.get("headline"))
    lead = headline.get("metric"), headline.get("score")
    run.readings.sort(key=lambda each: (each.metric.name, each.metric.filter) != lead)
    completed = count_in(results.get("completed_samples")) or 0
    faults = []
    if total and (failed := max(total - completed, ungraded)):
        fix = "Run those samples again with `inspect eval-retry`, and give the new log."
        faults.append(answers.errored(path.name, failed, total, "", fix))
    has_usage = "stats" not in log or bool(mapping(log["stats"]).get("model_usage"))
    read = partial(_items, path, str(spec.get("model")), scorers, has_usage)
    run.sources[task] = Samples(read, counts_tokens=has_usage, faults=tuple(faults))
    run.seed = seeds_in(settings.get("seed"))
    return run


def _judges(spec: dict[str, Any]) -> dict[str, Any]:
    roles = mapping(spec.get("model_roles")).items()
    return {
        role: [each.get("model") for each in mappings(bound) or [mapping(bound)]]
        for role, bound in roles
    }


def _protocol(log: dict[str, Any], settings: dict[str, Any], provider: str) -> dict[str, str]:
    """Read the settings of an Inspect run that two runs must share to be compared."""
    spec, body = mapping(log.get("eval")), mapping(settings.get("extra_body"))
    steps = mappings(mapping(log.get("plan")).get("steps"))
    config = mapping(spec.get("config"))
    fields = {
        "version": spec.get("task_version"),
        "dataset": PurePosixPath(str(mapping(spec.get("dataset")).get("name") or "")).name,
        "prompts": [
            mapping(spec.get("task_args")),
            [[step.get("solver"), step.get("params")] for step in steps],
        ],
        "system_instruction": settings.get("system_message"),
        "sampling": sampling_of(settings | body),
        "token_cap": settings.get("max_tokens"),
        "chat_template_kwargs": body.get("chat_template_kwargs"),
        "reasoning": {key: settings.get(key) for key in ("reasoning_effort", "reasoning_tokens")},
        "backend": provider if provider in _IN_PROCESS else f"chat {ENDPOINT}",
        "extra": {key: config.get(key) for key in _LIMITS},
    }
    return {key: stated(value) for key, value in fields.items()}


def _items(
    path: Path,
    model: str,
    scorers: dict[str, str],
    has_usage: bool,
    reading: ImportedScore,
    count_tokens: answers.TokenCounter | None,
    with_answers: bool,
) -> Iterator[Item]:
    """Yield each graded sample's score. `scorers` names the scorer that gives each score."""
    if reading.metric.aggregation != "mean":
        return
    name = reading.metric.filter
    for sample in samples_in(path):
        try:
            value = mapping(mapping(sample.get("scores")).get(scorers[name])).get("value")
            value = _as_number(value.get(name) if isinstance(value, dict) else value)
            if math.isnan(value) or sample.get("error") or sample.get("invalidation"):
                continue
            question = [_text(sample["input"]), *map(str, sample.get("choices") or ())]
            target = sample.get("target", "")
            expected = " or ".join(map(str, target)) if isinstance(target, list) else str(target)
            fields = answers.question_fields("\n".join(question), expected, with_answers)
            if with_answers:
                fields |= _answer(sample, model, has_usage, count_tokens)
            yield Item(
                id=f"{reading.task}/{storable(sample['id'])}",
                repeat=int(sample["epoch"]) - 1,
                value=value,
                **fields,
            )
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise FormatError(f"{path.name} holds a sample that is not Inspect's.") from error


def _as_number(value: Any) -> float:
    """A grade as Inspect's `value_to_float` reads it, or NaN if it is not one."""
    if isinstance(value, str):
        value = _GRADES.get(value, _WORDS.get(value.lower(), value))
    try:
        return float(value)
    except (TypeError, ValueError):
        return math.nan


def _text(content: Any, kind: str = "text") -> str:
    """The text or the reasoning in a message's content, or in a list of messages."""
    if isinstance(content, str):
        return content if kind == "text" else ""
    parts = (
        _text(each["content"], kind) if "role" in each else each.get(kind)
        for each in mappings(content)
    )
    return "\n".join(part for part in parts if part and isinstance(part, str))


def _answer(
    sample: dict[str, Any], model: str, has_usage: bool, count_tokens: answers.TokenCounter | None
) -> dict[str, Any]:
    output = mapping(sample.get("output"))
    choice = next(iter(mappings(output.get("choices"))), {})
    content = mapping(choice.get("message")).get("content")
    text, reasoning = _text(content), _text(content, "reasoning")
    length: int | None
    if has_usage:
        length = _output_tokens(sample, model)
    else:
        length = answers.text_length(f"{reasoning} {text}".strip(), count_tokens)
    is_cut_off = (
        choice.get("stop_reason") in ("max_tokens", "model_length")
        or mapping(sample.get("limit")).get("type") == "token"
    )
    return answers.answer_fields([text], reasoning, length, is_cut_off)


def _output_tokens(sample: dict[str, Any], model: str) -> int | None:
    """How many tokens the model wrote in all its turns, without any that it wrote as a judge."""
    outputs = []
    for event in mappings(sample.get("events")):
        if event.get("type") in ("scorers", "scorer"):
            break
        if event.get("event") == "model" and event.get("model") == model:
            outputs.append(event.get("output"))
    usages = [mapping(mapping(each).get("usage")) for each in outputs or [sample.get("output")]]
    if not any(usages):
        return None
    return sum(count_in(usage.get("output_tokens")) or 0 for usage in usages)
