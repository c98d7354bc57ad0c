"""A spreadsheet of scores: a row for each model, for each benchmark, or for each score."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from quantfront.core.base import Finding
from quantfront.core.metrics import Metric
from quantfront.core.readings import UNNAMED, Reading
from quantfront.formats.errors import FormatError
from quantfront.formats.results.run import Run
from quantfront.formats.tables import Table, column_key, read_table

Scale = Literal["fraction", "percent"]

_MODEL = (
    "recipe",
    "candidate",
    "checkpoint",
    "model",
    "model_name",
    "model_id",
    "variant",
    "run",
    "name",
)
_BENCHMARK = (
    "benchmark",
    "benchmark_name",
    "benchmarks",
    "task",
    "task_name",
    "tasks",
    "eval",
    "dataset",
)
_SCORE = ("score", "value", "result", "accuracy", "acc")
_COUNT = ("n", "samples", "n_samples", "num_samples", "items", "count")
_STDERR = ("stderr", "std_err", "se", "standard_error")
_NO_SCORES = (
    "date",
    "year",
    "notes",
    "id",
    "rank",
    "bits",
    "fewshot",
    "num_fewshot",
    "n_shot",
    "shots",
    "version",
)
_MISSING = ("", "n/a", "na", "-", "–", "—", "#n/a", "none", "null")
_NOT_FINITE = ("nan", "inf", "infinity", "#num!", "#div/0!", "#value!")
_LEAST_PLAIN_POINTS = 0.15
_FIGURE = re.compile(r".+_(gb|ms)")
_PERCENT_MARK = re.compile(r"\s*[(\[]?\s*%\s*[)\]]?")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?")


@dataclass(frozen=True)
class _Cell:
    place: str
    model: str
    benchmark: str
    heading: str  # it may say that the scores are in percent
    score: str
    metric: str = ""
    n: str = ""
    stderr: str = ""

    @property
    def subject(self) -> tuple[str, str]:
        return column_key(self.benchmark), self.metric.lower()


def read_scores(path: Path, scale: Scale | None) -> list[Run]:
    table = read_table(
        path,
        lambda keys: bool(set(keys) & {*_MODEL, *_BENCHMARK}),
        "a `model` or a `benchmark` column",
    )
    found: dict[str, list[_Cell]] = defaultdict(list)
    for cell in _cells(table, path):
        if cell.score.lower() not in _MISSING:
            if not (cell.model and cell.benchmark):
                raise FormatError(
                    f"{cell.place} has a score, but no {'benchmark' if cell.model else 'model'}."
                )
            found[cell.model.casefold()].append(cell)
    runs = [_run(cells, scale) for cells in found.values()]
    if repeated := [cells[0].model for cells in found.values() if _has_repeats(cells)]:
        warning = Finding(
            code="repeated-names",
            severity="warning",
            message=f"{path.name} lists {len(repeated)} of its models more than once: "
            f"{', '.join(repeated):.600}.",
            fix="Give each a name of its own.",
        )
        for run in runs:
            run.findings = [warning]
    return runs


def _cells(table: Table, path: Path) -> Iterator[_Cell]:
    keys = [column_key(name) for name in table.header]

    def column(*names: str) -> int | None:
        return next((keys.index(name) for name in names if name in keys), None)

    model, benchmark, score = column(*_MODEL), column(*_BENCHMARK), column(*_SCORE)
    apart = {*_MODEL, *_BENCHMARK, *_COUNT, *_STDERR, *_NO_SCORES, "metric", "filter", ""}
    apart |= {f"{key}_{suffix}" for key in keys for suffix in (*_COUNT, *_STDERR)}
    scored = [
        index
        for index, key in enumerate(keys)
        if key not in apart and any(_is_numeric(cells[index]) for _, cells in table.rows)
    ]
    is_long = benchmark is not None and score is not None
    for number, cells in table.rows:

        def at(*names: str, cells: list[str] = cells) -> str:
            return "" if (index := column(*names)) is None else cells[index]

        for index in scored:
            heading, key = table.header[index], keys[index]
            label = _PERCENT_MARK.sub("", heading)
            if is_long:
                if index != score and not _FIGURE.fullmatch(key):
                    continue
                names = (
                    path.stem if model is None else cells[model],
                    at(*_BENCHMARK) if index == score else label,
                )
            else:
                names = (label, at(*_BENCHMARK)) if model is None else (cells[model], label)
            yield _Cell(
                f"Row {number} of {path.name}, under {heading},",
                names[0],
                _PERCENT_MARK.sub("", names[1]),
                heading + names[1] + at("metric"),
                cells[index],
                ",".join(filter(None, [at("metric"), at("filter")])),
                at(*(f"{key}_{suffix}" for suffix in _COUNT), *_COUNT),
                at(*(f"{key}_{suffix}" for suffix in _STDERR), *_STDERR),
            )


def _has_repeats(cells: list[_Cell]) -> bool:
    subjects = [cell.subject for cell in cells if not _FIGURE.fullmatch(cell.subject[0])]
    return len(set(subjects)) < len(subjects)


def _run(cells: list[_Cell], scale: Scale | None) -> Run:
    run = Run(cells[0].model)
    readings: dict[tuple[str, str], Reading] = {}
    for cell in cells:
        if _FIGURE.fullmatch(key := column_key(cell.benchmark)):
            if (figure := _number(cell.score)) is None or not 0 <= figure < 1e15:
                run.problem = f"{cell.place} '{cell.score:.40}' is not a number."
            else:
                run.figures[key] = figure
            continue
        reading = _reading(cell, scale)
        earlier = readings.setdefault(cell.subject, reading)
        if (earlier.value, earlier.n) != (reading.value, reading.n):
            run.problem = (
                f"{cell.place} {run.name} has a second, different score on {cell.benchmark}."
            )
    run.readings = list(readings.values())
    return run


def _reading(cell: _Cell, scale: Scale | None) -> Reading:
    name, _, filter_name = cell.metric.lower().partition(",")
    metric = Metric.named(name or cell.benchmark, filter_name.strip() or "none")
    metric = metric.model_copy(update={"name": name.strip() or UNNAMED})
    try:
        value, stderr = _score(cell, metric, scale)
        n = _count(cell)
    except FormatError as error:
        return Reading(task=cell.benchmark, metric=metric, value=None, problem=str(error))
    protocol = {"items": str(n)} if n else {}
    return Reading(
        task=cell.benchmark, metric=metric, value=value, stderr=stderr, n=n, protocol=protocol
    )


def _score(cell: _Cell, metric: Metric, scale: Scale | None) -> tuple[float | None, float | None]:
    if cell.score.lower().lstrip("-") in _NOT_FINITE:
        return None, None
    text, _, spread = (part.strip() for part in cell.score.partition("±"))
    error = spread or cell.stderr
    value, stderr = _number(text), _number(error)
    if value is None or (error.lower() not in _MISSING and (stderr is None or stderr < 0)):
        raise FormatError(f"{cell.place} '{text if value is None else error:.40}' is not a number.")
    if not metric.is_percentage:
        return value, stderr
    is_signed = "%" in cell.score
    if not (is_signed or scale or "%" in cell.heading) and 0 < value <= 1:
        raise _ambiguous(cell, text, value)
    top = 1 if scale == "fraction" and not is_signed else 100
    if not 0 <= value <= top:
        raise FormatError(
            f"{cell.place} {text} is not a score from 0 to {top}. If that is no benchmark, name "
            "those to use."
        )
    if not stderr or spread or "%" in error:
        return value / top, stderr and stderr / (top if spread else 100)
    # Read as points, a fraction would make the interval a hundred times too narrow.
    if not scale and stderr < _LEAST_PLAIN_POINTS:
        raise _ambiguous(cell, f"the standard error {error}", stderr)
    return value / top, stderr / (1 if scale == "fraction" else 100)


def _ambiguous(cell: _Cell, what: str, value: float) -> FormatError:
    return FormatError(
        f"{cell.place} {what} could be {100 * value:g}% or {value:g}%. Write it with a % sign, or "
        "set the scale to fraction or percent."
    )


def _count(cell: _Cell) -> int | None:
    if cell.n.lower() in _MISSING:
        return None
    digits = re.sub(r"[.,'\s](?=\d{3}(\D|$))|[.,]0{1,2}$", "", cell.n)
    if not re.fullmatch(r"0*[1-9]\d{0,11}", digits, re.ASCII):
        raise FormatError(f"{cell.place} the count '{cell.n:.40}' is not a whole number above 0.")
    return int(digits)


def _number(text: str) -> float | None:
    plain = text.replace("%", "").replace("−", "-").strip().lower()
    value = float(plain.replace(",", ".")) if _NUMBER.fullmatch(plain) else math.nan
    return value if math.isfinite(value) else None


def _is_numeric(text: str) -> bool:
    return text.lower() in _NOT_FINITE or _number(text.partition("±")[0]) is not None
