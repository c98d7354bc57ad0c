"""Select a run's scores on one benchmark, and load and check the per-item samples behind them."""

import math
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from quantfront.core.base import Finding, warning
from quantfront.core.evaluation.metrics import Metric, Unit
from quantfront.core.evaluation.outcomes import Item
from quantfront.core.evaluation.output_length import LengthUnit
from quantfront.core.evaluation.paired import Keys, Pairs, Scores
from quantfront.core.imports.scores import UNNAMED, ImportedReport, ImportedScore, Side
from quantfront.interop.data.tables import column_key
from quantfront.interop.data.text import read_text
from quantfront.interop.errors import FormatError
from quantfront.interop.results import nemo_bundle
from quantfront.interop.results.answers import TokenCounter
from quantfront.interop.results.lm_eval_samples import samples_of
from quantfront.interop.results.run import Run, Samples

# Takes a metric's label and its items as they are read, and passes the items on.
ItemHook = Callable[[str, Iterator[Item]], Iterable[Item]]

_ROUNDING = 1e-3
_MAX_TOKENIZER_BYTES = 100_000_000


def choose_run(runs: Sequence[Run], name: str | None, whose: str) -> Run:
    """Pick one model's results, by name, from those that were read from a file.

    No name is needed if there is only one model. `whose` is "baseline" or "candidate", for the
    error message.
    """
    chosen = [run for run in runs if run.name.casefold() == (name or "").casefold()]
    if len(runs) == 1 and not (name and runs[0].is_row):
        chosen = list(runs)
    if not chosen:
        problem = f"has no model '{name}'" if name else f"holds {len(runs)} models"
        names = ", ".join(run.name for run in runs)
        raise FormatError(f"The table {problem}. Give the {whose}'s name, from: {names:.600}.")
    if chosen[0].problem or not chosen[0].readings:
        raise FormatError(chosen[0].problem or f"{chosen[0].name} has no scores.")
    return chosen[0]


def main_tasks(run: Run) -> list[str]:
    """List a run's tasks, without averages or the subtasks of a group that has its own score."""
    readings = [each for each in run.readings if not each.is_member]
    own = [each for each in readings if not each.is_summary]
    return list(dict.fromkeys(each.task for each in own or readings))


def readings_of(
    run: Run, task: str, metric: str | None = None, filter_name: str | None = None
) -> list[ImportedScore]:
    """A run's scores on a task, starting with the one that has the given metric and filter.

    Returns an empty list if no score has them.
    """
    readings = run.by_task.get(column_key(task), [])

    def fits(reading: ImportedScore) -> bool:
        if reading.metric.name == UNNAMED and not reading.model:
            return True
        names = [None, reading.metric.name.lower(), reading.metric.label.lower()]
        if reading.metric.name == nemo_bundle.MEAN:
            names.append(nemo_bundle.PASS)
        is_filter = (filter_name or "").lower() in ("", reading.metric.filter.lower())
        return (None if metric is None else metric.lower()) in names and is_filter

    first = next(filter(fits, readings), None)
    if not first:
        return []
    if problems := [each.problem for each in readings if each.problem]:
        raise FormatError(first.problem or problems[0])
    return [first, *(each for each in readings if each is not first)]


def readings_like(run: Run, lead: ImportedScore) -> list[ImportedScore]:
    """Return a run's scores on the same task as `lead`, another run's score, same metric first.

    If the run lacks that metric, another comes first, and the comparability check reports it.
    """
    name, filter_name = lead.metric.name, lead.metric.filter
    tries = (readings_of(run, lead.task, *wanted) for wanted in ((name, filter_name), (name,), ()))
    return next(filter(None, tries), [])


def unjudged(run: Run, benchmarks: Iterable[str]) -> list[Finding]:
    """Warn of imported scores that get no verdict, because they are on none of these benchmarks."""
    judged = set(map(column_key, benchmarks))
    names = {e.task: e.is_summary for e in run.readings if not e.is_member}
    left = {
        name: is_summary for name, is_summary in names.items() if column_key(name) not in judged
    }
    findings = []
    if averages := [name for name, is_summary in left.items() if is_summary]:
        message = (
            f"These are averages over benchmarks, and are not judged: {', '.join(averages):.300}."
        )
        findings.append(warning("summary", message, "To judge one, name it as a benchmark."))
    if others := [name for name, is_summary in left.items() if not is_summary]:
        message = f"These scores are not judged: {', '.join(others):.300}."
        fix = "To judge one, give the baseline's score on it, and have it among the benchmarks."
        findings.append(warning("not-judged", message, fix))
    return findings


def token_counter(path: Path) -> TokenCounter:
    """Load a tokenizer.json, and return a function that counts the tokens of a text."""
    try:
        tokenizer = Tokenizer.from_str(read_text(path, _MAX_TOKENIZER_BYTES))
    except FormatError:
        raise
    except Exception as error:  # the library raises no narrower kind
        raise FormatError(f"{path.name} is not a tokenizer.json.") from error
    tokenizer.no_truncation()
    return lambda text: len(tokenizer.encode(text, add_special_tokens=False))


def _sources(run: Run, reading: ImportedScore) -> list[tuple[Samples, float]]:
    """The per-item results behind a score, each with the weight of its items."""
    tasks = reading.members or {reading.task: 1}
    return [(found, weight) for task, weight in tasks.items() if (found := samples_of(run, task))]


def _items(
    run: Run,
    reading: ImportedScore,
    count_tokens: TokenCounter | None,
    with_answers: bool,
    repeats: "array[int]",
) -> Iterator[Item]:
    """Yield the items behind a score, and append each one's repeat to `repeats`."""
    for source, weight in _sources(run, reading):
        for item in source.read(reading, count_tokens, with_answers):
            repeats.append(item.repeat if 0 <= item.repeat < reading.repeats else -1)
            yield item if weight == 1 else item.model_copy(update={"weight": item.weight * weight})


def side_of(
    run: Run,
    readings: Sequence[ImportedScore],
    count_tokens: TokenCounter | None = None,
    hook: ItemHook | None = None,
) -> Side:
    """Load the per-item samples behind a run's scores, keeping those that add up to its totals.

    Samples that come without a results file are added up to give the totals.
    """
    checked: list[ImportedScore] = []
    by_metric = {}
    sources = [source for source, _ in _sources(run, readings[0])]
    findings = [fault for source in sources for fault in source.faults]
    for reading in readings:
        is_first, label = not checked, reading.metric.label
        repeats = array("q")
        items = _items(run, reading, count_tokens, is_first, repeats)
        scores = Scores.of(hook(label, items) if hook else items)
        answers = np.stack([scores.ids, np.asarray(repeats)], axis=1)
        scores, faults = scores.sorted(), []
        if not np.isfinite(scores.values).all():
            reading = reading.model_copy(update={"value": None})
        elif not reading.protocol and reading.task in run.samples:
            if not (is_first or scores.weights.any()):
                message = f"The samples of {reading.task} give no {label} for each item."
                findings.append(warning("ignored-metrics", message, "Give their results file too."))
                continue
            reading = _added_up(reading, scores)
        elif len(scores.ids):
            faults = list(_sample_faults(run.name, reading, scores, answers))
        if len(scores.ids) and not faults and reading.value is not None:
            by_metric[label] = scores
        if is_first:
            findings += faults
        checked.append(reading)
    has_counts = bool(sources) and all(source.counts_tokens for source in sources)
    unit: LengthUnit = "tokens" if count_tokens or has_counts else "words"
    return Side(
        ImportedReport(readings=tuple(checked), length_unit=unit, findings=tuple(findings)),
        by_metric,
    )


def _total(metric: Metric, scores: Scores) -> tuple[float, Unit]:
    """Add items up to a total score and its unit. A percentage is returned as a fraction."""
    total = Pairs.of_scores(metric, scores, scores).compare()
    return total.baseline / (100 if total.unit == "pp" else 1), total.unit


def _added_up(reading: ImportedScore, scores: Scores) -> ImportedScore:
    """Fill in a score's value and item count from its samples."""
    if not scores.weights.any() or not np.diff(scores.ids).all():
        raise FormatError(
            f"The samples of {reading.task} repeat an item, or give no {reading.metric.label} for "
            "each. Give their results file too."
        )
    value, unit = _total(reading.metric, scores)
    metric = reading.metric if unit == "pp" else reading.metric.relative()
    n = len(scores.ids)
    available = reading.available if (reading.available or 0) > n else None
    return reading.model_copy(
        update={"metric": metric, "value": value, "n": n, "available": available}
    )


def _sample_faults(
    name: str, reading: ImportedScore, scores: Scores, answers: Keys
) -> Iterator[Finding]:
    """Report samples that are partial, that repeat items, or that do not add up to the total.

    `answers` has a row for each item: its question, and its repeat or -1 if the run has no such.
    """
    held, samples = len(answers), f"The samples of {name} on {reading.task}"
    has_repeats = len(np.unique(answers, axis=0)) < held or answers[:, 1].min() < 0
    questions = len(np.unique(scores.ids))
    n = (reading.n or questions) * reading.repeats
    if has_repeats or held != n or held != questions * reading.repeats:
        fault = f"are {'partial' if held < n else 'too many'}, with {held:,} of {n:,} items"
        fault = "repeat items" if has_repeats else fault
        yield Finding(
            code="repeated-samples" if has_repeats else "partial-samples",
            severity="warning",
            message=f"{samples} {fault}, so only the totals are used.",
            fix="Give the whole samples file of that run.",
        )
    elif scores.weights.any() and reading.value is not None:
        found, _ = _total(reading.metric, scores)
        if not math.isclose(found, reading.value, rel_tol=_ROUNDING, abs_tol=_ROUNDING):
            yield Finding(
                code="samples-disagree",
                message=f"{samples} come to {found:.4g}, but the results say {reading.value:.4g}.",
                fix="Give the results and the samples of one run.",
            )
