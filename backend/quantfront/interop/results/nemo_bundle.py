"""Read what NeMo Evaluator 0.3 writes for a benchmark: eval-*.json, and a line for each answer."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from quantfront.core.base import warning
from quantfront.core.evaluation.harness import TOOLS
from quantfront.core.evaluation.metrics import Metric
from quantfront.core.evaluation.outcomes import Item
from quantfront.core.imports.scores import ENDPOINT, ImportedScore
from quantfront.interop.data.text import storable
from quantfront.interop.errors import FormatError
from quantfront.interop.results import answers
from quantfront.interop.results.run import (
    Run,
    Samples,
    count_in,
    item_cap_in,
    mapping,
    mappings,
    sampling_of,
    stated,
    tool_reading,
    unquoted,
)

RESULTS = "results.jsonl"

MEAN = "mean_reward"
# NeMo Evaluator's name for the same mean if each reward is 0 or 1, as may hold for only one run.
PASS = "pass@1"
_SCORER = "scorer:"
_KIND = "a result of NeMo Evaluator"
_FIX = "NeMo Evaluator scores those as wrong. Repair the server or the judge, and run it again."


def is_bundle(content: dict[str, Any]) -> bool:
    benchmark = mapping(content.get("benchmark"))
    return bool(benchmark.get("name")) and "scores" in benchmark


def read_bundle(content: dict[str, Any], fallback_name: str) -> Run:
    benchmark, config = mapping(content.get("benchmark")), mapping(content.get("config"))
    listed = mapping(benchmark.get("scores")).items()
    scores = {name: each["value"] for name, each in listed if "value" in mapping(each)}
    if PASS in scores:
        scores[MEAN] = scores.pop(PASS)
    model, n = str(config.get("model") or ""), count_in(benchmark.get("samples"))
    fields = {"dataset": benchmark.get("name"), "items": n, "backend": f"chat {ENDPOINT}"}
    # `nel eval run` records none of these three.
    recorded = {
        "sampling": sampling_of(config),
        "token_cap": config.get("max_tokens"),
        "system_instruction": config.get("system_prompt"),
    }
    fields |= {key: value for key, value in recorded.items() if value}
    protocol = {key: stated(value) for key, value in fields.items()}
    readings = [
        tool_reading(
            _metric(name),
            scores[name],
            None,
            protocol | {"metric": name},
            task=str(benchmark["name"]).rpartition("/")[2],
            n=n,
            repeats=count_in(benchmark.get("repeats")) or 1,
            available=count_in(mapping(config.get("shuffle")).get("ds_full_size")),
            item_cap=item_cap_in(config.get("max_problems")),
            model=model,
            tool=TOOLS["nemo"],
        )
        for name in sorted(scores, key=lambda name: name != MEAN)
    ]
    run = Run(model or fallback_name, readings)
    failures = mapping(mapping(benchmark.get("scores")).get("failures"))
    failed = mapping(mapping(failures.get("categories")).get("infra_error"))
    if readings and (count := count_in(failed.get("count"))):
        total = count_in(content.get("n_results")) or count
        fault = answers.errored(fallback_name, count, total, "", _FIX)
        run.sources[readings[0].task] = Samples(lambda *_: iter(()), faults=(fault,))
    return run


def _metric(name: str) -> Metric:
    is_mean = name == MEAN or name.startswith(_SCORER)
    return Metric.named(name, aggregation="mean" if is_mean else "corpus")


def is_per_answer(path: Path) -> bool:
    """Whether a .jsonl file is NeMo Evaluator's, and not lm-eval's."""
    try:
        return any(answers.json_lines(path, "problem_idx", _KIND))
    except FormatError:
        return False


@dataclass
class _Tally:
    """What one pass over a results.jsonl finds."""

    task: str = "samples"
    count: int = 0
    total: float = 0
    repeats: int = 1
    problems: set[object] = field(default_factory=set)
    has_usage: bool = False
    errors: list[str] = field(default_factory=list)
    given_up: int = 0  # answers that the model itself failed, as when an agent runs out of time


def add_answers(run: Run, results: Path, trajectories: Path | None) -> None:
    """Attach a benchmark's answers to its run. A run without scores gets their mean."""
    tally = _tally(results)
    if not run.readings:
        mean = tool_reading(
            _metric(MEAN),
            tally.total / tally.count,
            None,
            {"metric": MEAN},
            task=tally.task,
            n=len(tally.problems),
            repeats=tally.repeats,
            tool=TOOLS["nemo"],
        )
        run.readings.append(mean)
    task, faults = run.readings[0].task, []
    where = f"the {results.name} of {task}"
    if tally.errors:
        faults.append(answers.errored(where, len(tally.errors), tally.count, tally.errors[0], _FIX))
    if tally.given_up:
        message = f"In {where}, the solver gave up on {tally.given_up:,} answers, which score 0."
        run.findings.append(warning("failed-answers", message, "See their `scoring_details`."))
    read = partial(_items, results, trajectories, tally.has_usage)
    run.sources[task] = Samples(read, counts_tokens=tally.has_usage, faults=tuple(faults))


def _rows(path: Path) -> Iterator[tuple[tuple[int, int], float, dict[str, Any]]]:
    """Yield each line's problem and repeat, its reward, and the whole record."""
    for number, row in answers.json_lines(path, "problem_idx", _KIND):
        try:
            key = int(row["problem_idx"]), int(row.get("repeat", 0))
            reward = unquoted(row["reward"])
            yield key, math.nan if reward is None else float(reward), row
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise FormatError(f"Line {number} of {path.name} is not {_KIND}.") from error


def _tally(path: Path) -> _Tally:
    tally = _Tally()
    for (problem, repeat), reward, row in _rows(path):
        tally.task = storable(mapping(row.get("metadata")).get("benchmark") or tally.task)
        tally.count += 1
        tally.total += reward
        tally.repeats = max(tally.repeats, repeat + 1)
        tally.problems.add(problem)
        tally.has_usage |= _completion_tokens(row) is not None
        details = mapping(row.get("scoring_details"))
        judge = mapping(details.get("judge"))
        if details.get("error_category") == "graceful":
            tally.given_up += 1
        elif error := details.get("error_category") and details.get("error", "an error"):
            tally.errors.append(str(error)[:300])
        elif judge.get("error") or judge.get("parse_error"):
            tally.errors.append(f"the judge gave no grade. {judge.get('error', '')!s:.300}")
    return tally


def _trajectory(row: dict[str, Any]) -> dict[str, Any]:
    return next(iter(mappings(row.get("trajectory"))), {})


def _completion_tokens(row: dict[str, Any]) -> int | None:
    """The length of an answer. The line's own `tokens` also counts the prompt."""
    return count_in(mapping(_trajectory(row).get("final_metrics")).get("total_completion_tokens"))


def _items(
    results: Path,
    trajectories: Path | None,
    has_usage: bool,
    reading: ImportedScore,
    count_tokens: answers.TokenCounter | None,
    with_answers: bool,
) -> Iterator[Item]:
    if reading.metric.aggregation != "mean":
        return
    endings = {}
    for key, _, row in _rows(trajectories) if trajectories and with_answers else ():
        model = mapping(row.get("model"))
        endings[key] = (
            model["finish_reason"] == "length" if model.get("finish_reason") else None,
            count_in(mapping(model.get("tokens")).get("completion")),
        )
    for key, reward, row in _rows(results):
        if (name := reading.metric.name).startswith(_SCORER):
            reward = bool(mapping(mapping(row.get("scoring_details")).get(name)).get("correct"))
        question = str(row.get("prompt") or ""), str(row.get("expected_answer", ""))
        fields = answers.question_fields(*question, with_answers)
        if with_answers and "model_response" in row:
            text = str(row["model_response"] or "")
            last = (mappings(_trajectory(row).get("steps")) or [{}])[-1]
            cut_off, tokens = endings.get(key, (None, None))
            length = _completion_tokens(row) or tokens
            if not has_usage:
                length = answers.text_length(text, count_tokens)
            reasoning = str(last.get("reasoning_content") or "")
            fields |= answers.answer_fields([text], reasoning, length, cut_off)
        yield Item(id=f"{reading.task}/{key[0]}", repeat=key[1], value=reward, **fields)
