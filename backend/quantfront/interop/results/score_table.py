"""Read a spreadsheet of scores.

It may have a row for each model, a row for each benchmark, or (in long form) a row for each pair of
model and benchmark.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from quantfront.core.base import Finding, warning
from quantfront.core.imports.scores import ImportedScore
from quantfront.interop.data.tables import column_key, read_table
from quantfront.interop.data.workbook import refuse_unsaved_formula
from quantfront.interop.errors import FormatError
from quantfront.interop.results.numbers import Notation, marks_in
from quantfront.interop.results.run import Run
from quantfront.interop.results.score_cells import (
    MISSING,
    Cell,
    Scale,
    is_numeric,
    is_only_an_average,
    mentions_an_average,
    number_in,
    read_cell,
)

# Patterns for normalized column headings. If several columns could name the model, the one that is
# listed first here is used, since it is the likeliest to differ from row to row.
_MODEL = re.compile(
    r"recipe|candidate|quantization|precision|format|variant|checkpoint|model|model_name|model_id|run|name"
)
_BENCHMARK = re.compile(r"(benchmark|task)(s|_name)?|eval|dataset")
_SCORE = re.compile(r"score|value|result")
_COUNT = "n|(n_|num_)?samples|items|count"
_STDERR = "stderr|std_err|se|standard_error"
_SETTINGS = {"num_fewshot": "(num_)?fewshot|n_shot|shots", "version": "version"}
_FIGURE = re.compile(r".+_gb|(.+_)?(token|prefill|decode|latency|ttft|tpot)(_.+)?_ms")
_NO_SCORES = re.compile(
    rf"|date|year|notes?|id|rank|bits|metric|filter|{'|'.join(_SETTINGS.values())}"
    rf"|(.+_)?({_COUNT}|{_STDERR}|recovery|delta|change|diff|gap)"
)
_PERCENT_MARK = re.compile(r"[(\[]? ?% ?[)\]]?")
_STARTS_AS_A_NUMBER = re.compile(r"[-+−~≈<>($ ]*\d")
_HUNDREDS = re.compile(r"\d{3}")
_MOST_CELLS = 200_000


def read_scores(path: Path, scale: Scale | None) -> list[Run]:
    """Read a table of scores into one run for each model."""
    sheet = _Sheet(path)
    by_model: dict[str, list[Cell]] = defaultdict(list)
    highest: dict[tuple[str, str], float] = defaultdict(float)
    for cell in sheet.cells():
        if cell.score.lower() not in MISSING and not (cell.model and cell.benchmark):
            raise FormatError(
                f"{cell.place} has a score, but no {'benchmark' if cell.model else 'model'}."
            )
        if cell.model:
            by_model[unicodedata.normalize("NFKC", cell.model).casefold()].append(cell)
            highest[cell.score_key] = max(highest[cell.score_key], number_in(cell.score) or 0)
    findings = sheet.ignored()
    if averages := [key for key in by_model if is_only_an_average(key)]:
        names = ", ".join(by_model.pop(key)[0].model for key in averages)
        message = f"In {path.name}, {names} is taken for an average over models, and is left out."
        findings.append(warning("summary", message, "If it is a model, give it another name."))
    if repeated := [cells[0].model for cells in by_model.values() if _has_repeats(cells)]:
        message = f"{path.name} lists {len(repeated)} of its models more than once: "
        message += f"{', '.join(repeated):.600}."
        findings.append(
            warning("repeated-names", message, "Give each model in the table a name of its own.")
        )
    runs = [_run(cells, scale, highest) for cells in by_model.values()]
    for run in runs:
        run.findings, run.is_row = findings, sheet.names_models
    return runs


class _Sheet:
    """A table of scores, with the role of each column worked out from its heading and cells."""

    def __init__(self, path: Path) -> None:
        self._path = path
        table = read_table(
            path,
            _is_header,
            "a `model` or a `benchmark` column",
            is_note=lambda cells: not any(map(is_numeric, cells)),
        )
        if len(table.rows) * len(table.header) > _MOST_CELLS:
            raise FormatError(
                f"{path.name} is over the limit of {_MOST_CELLS:,} cells for a table of scores."
            )
        self._table, self._header, self._rows = table, table.header, table.rows
        self._keys = keys = [column_key(name) for name in table.header]
        self._remove_units()
        numeric = {i for i in range(len(keys)) if any(map(is_numeric, self._column(i)))}
        naming = (i for pattern in _MODEL.pattern.split("|") for i in self._all(pattern))
        self._model = next((i for i in naming if i not in numeric), None)
        self._benchmark = self._first(_BENCHMARK.pattern)
        if self._model is None and self._benchmark is None:
            self._model = self._first(_MODEL.pattern) or 0
        self._scored = [
            i for i in sorted(numeric) if i != self._model and not _NO_SCORES.fullmatch(keys[i])
        ]
        # In long form, each row names its benchmark, and each column of numbers is a metric.
        self._is_long = self._benchmark is not None and any(
            _is_metric(keys[i]) for i in self._scored
        )
        self.names_models = self._model is not None or not self._is_long
        self._settings = {key: self._first(pattern) for key, pattern in _SETTINGS.items()}
        self._metric = [self._first("metric"), self._first("filter")]
        counts, errors = self._companions(_COUNT), self._companions(_STDERR)
        self._beside = {
            i: [each.get(keys[i], each.get("")) for each in (counts, errors)] for i in self._scored
        }

    def cells(self) -> Iterator[Cell]:
        """Yield every cell that may hold a score or a cost figure, with its model and benchmark."""
        marks = {index: marks_in(self._column(index)) for index in self._scored}
        table_marks = frozenset().union(*marks.values())
        for index in self._scored:
            heading, key = self._header[index], self._keys[index]
            label = _PERCENT_MARK.sub("", heading).strip()
            notation = Notation()  # a workbook's numeric cells do not reveal a decimal mark
            if separator := self._table.separator:
                # A point may group thousands if the separator suggests a locale with a decimal
                # comma, or if the column also has three-digit numbers, as with 1.010 beside 671.
                may_group = separator != "," or any(map(_HUNDREDS.fullmatch, self._column(index)))
                notation = Notation(marks[index], table_marks, may_group)
            for number, row in self._rows:
                model, benchmark, n, stderr, *named = (
                    "" if i is None else row[i]
                    for i in (self._model, self._benchmark, *self._beside[index], *self._metric)
                )
                metric_name = ",".join(filter(None, named))
                if self._is_long:
                    model = self._path.stem if self._model is None else model
                    benchmark = label if _FIGURE.fullmatch(key) else benchmark
                    metric_name = metric_name or ("" if _SCORE.fullmatch(key) else key)
                else:
                    model, benchmark = (label, benchmark) if self._model is None else (model, label)
                yield Cell(
                    place=f"Row {number} of {self._path.name}, under {heading},",
                    model=model,
                    benchmark=_PERCENT_MARK.sub("", benchmark).strip(),
                    score=row[index],
                    has_percent_heading="%" in heading + benchmark + metric_name,
                    notation=notation,
                    metric=metric_name,
                    n=n,
                    stderr=stderr,
                    settings={
                        name: row[i].removesuffix(".0")
                        for name, i in self._settings.items()
                        if i is not None and row[i]
                    },
                )

    def ignored(self) -> list[Finding]:
        """Warn of columns that hold numbers but are not used."""
        beside = (index for pair in self._beside.values() for index in pair)
        used = {self._model, self._benchmark, *self._scored, *self._metric, *beside}
        used.update(self._settings.values())
        names = [
            self._table.heading(index)
            for index in range(len(self._header))
            if index not in used and any(map(_STARTS_AS_A_NUMBER.match, self._column(index)))
        ]
        if not names:
            return []
        message = (
            f"These columns of {self._path.name} are not read as scores: {', '.join(names):.300}."
        )
        fix = (
            "If one holds scores, use the benchmark's name as its heading, and put only a number "
            "in each cell."
        )
        return [warning("ignored-columns", message, fix)]

    def _remove_units(self) -> None:
        """Strip the unit from cost figures such as "15 GB", if the heading has the same unit."""
        for index, key in enumerate(self._keys):
            if _FIGURE.fullmatch(key):
                for _, row in self._rows:
                    row[index] = row[index].lower().removesuffix(key[-2:]).rstrip()

    def _column(self, index: int) -> Iterator[str]:
        return (row[index] for _, row in self._rows)

    def _companions(self, pattern: str) -> dict[str, int]:
        """Find columns of item counts or standard errors, such as `mmlu_n`, keyed by score column.

        A column without a prefix, such as `n`, has the key "" and applies to every score.
        """
        found: dict[str, int] = {}
        for index, key in enumerate(self._keys):
            if parts := re.fullmatch(f"(?:(.+?)_)??(?:{pattern})", key):
                found.setdefault(parts[1] or "", index)
        return found

    def _all(self, pattern: str) -> list[int]:
        return [index for index, key in enumerate(self._keys) if re.fullmatch(pattern, key)]

    def _first(self, pattern: str) -> int | None:
        return next(iter(self._all(pattern)), None)


def _is_header(keys: list[str]) -> bool:
    """Whether a row is the header: it names a model or benchmark column, or starts with a blank."""
    has_corner = not keys[0] and all(key[:1].isalpha() for key in keys[1:] if key)
    return has_corner or any(_MODEL.fullmatch(key) or _BENCHMARK.fullmatch(key) for key in keys)


def _is_metric(key: str) -> bool:
    return bool(
        _SCORE.fullmatch(key)
        or re.fullmatch(r"acc(uracy|_norm)?|exact_match|em|f1|perplexity|ppl", key)
    )


def _with_averages_marked(readings: list[ImportedScore]) -> list[ImportedScore]:
    """Mark a score such as "OpenLLM Average" as a summary if it is the mean of the others."""
    scores = [each for each in readings if not (each.is_summary or mentions_an_average(each.task))]
    if len(scores) < 2:
        return readings
    mean = fmean(each.value or 0 for each in scores)
    slack = max(each.rounding for each in scores) + 1e-12
    return [
        each.model_copy(update={"is_summary": True})
        if mentions_an_average(each.task) and abs((each.value or 0) - mean) <= slack + each.rounding
        else each
        for each in readings
    ]


def _figure(cell: Cell) -> float:
    refuse_unsaved_formula(cell.score, cell.place)
    if (value := cell.notation.value(cell.score, cell.place)) is None:
        raise FormatError(f"{cell.place} '{cell.score:.40}' is not a number.")
    if value < 0:
        raise FormatError(f"{cell.place} '{cell.score:.40}' is negative, and a cost cannot be.")
    return float(value)


def _has_repeats(cells: list[Cell]) -> bool:
    keys = [cell.score_key for cell in cells if not _FIGURE.fullmatch(cell.score_key[0])]
    return len(set(keys)) < len(keys)


def _run(cells: list[Cell], scale: Scale | None, highest: dict[tuple[str, str], float]) -> Run:
    """Build one model's run from its cells."""
    run = Run(cells[0].model)
    readings: dict[tuple[str, str], ImportedScore] = {}
    for cell in (cell for cell in cells if cell.score.lower() not in MISSING):
        if _FIGURE.fullmatch(key := cell.score_key[0]):
            try:
                figure = _figure(cell)
                if run.figures.setdefault(key, figure) != figure:
                    run.problem = f"{cell.place} {run.name} has a second, different {key}."
            except FormatError as error:
                run.problem = str(error)
            continue
        reading = read_cell(cell, scale, highest[cell.score_key])
        earlier = readings.setdefault(cell.score_key, reading)
        if (earlier.value, earlier.protocol) != (reading.value, reading.protocol):
            run.problem = (
                f"{cell.place} {run.name} has a second, different score on {cell.benchmark}."
            )
    run.readings = _with_averages_marked(list(readings.values()))
    return run
