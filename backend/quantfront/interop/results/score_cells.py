"""Read one score from a spreadsheet cell, with its scale and its uncertainty."""

import re
from dataclasses import dataclass, field
from decimal import Decimal
from functools import partial
from typing import Literal

from quantfront.core.evaluation.metrics import Metric
from quantfront.core.imports.scores import UNNAMED, ImportedScore
from quantfront.interop.data.tables import column_key
from quantfront.interop.data.workbook import UNSAVED_FORMULA, refuse_unsaved_formula
from quantfront.interop.errors import FormatError
from quantfront.interop.results.numbers import SPREAD, Notation, possible_values, small_value

Scale = Literal["fraction", "percent"]

MISSING = ("", "n/a", "na", "-", "–", "—", "#n/a", "none", "null")

_NOT_FINITE = ("nan", "inf", "infinity", "#num!", "#div/0!", "#value!", "#ref!", "#name?")
_AVERAGE = re.compile(r"(macro|micro|geo)?(average|avg|mean)|median|total")
_GENERAL_WORD = re.compile(
    rf"{_AVERAGE.pattern}|all|overall|macro|micro|geo|geometric|weighted|of|over|across"
    r"|scores?|acc|accuracy|tasks?|benchmarks?|models?|\d+|shot"
)
_CORPORA = re.compile(r"(wikitext|wiki|c4|ptb|pg19|pile)(_?\d+)?(_raw)?")
_LEAST_PLAIN_POINTS = 0.15  # a smaller standard error could be a fraction rather than points
_LOW_SCORES = 15  # scores that all lie under this may be perplexities, or marks out of 10


@dataclass(frozen=True)
class Cell:
    """A table's cell that holds a score, with what its row and its column say about it."""

    place: str  # the cell's row and column, in words for a message
    model: str
    benchmark: str
    score: str
    has_percent_heading: bool
    notation: Notation
    metric: str = ""
    n: str = ""
    stderr: str = ""
    settings: dict[str, str] = field(default_factory=dict)

    @property
    def score_key(self) -> tuple[str, str]:
        """The normalized benchmark and metric, which together identify one of a model's scores."""
        return column_key(self.benchmark), self.metric.lower()


def number_in(text: str) -> float | None:
    """Parse a number, choosing the smaller value if the decimal mark is ambiguous."""
    return None if (value := small_value(text)) is None else float(value)


def is_numeric(text: str) -> bool:
    """Whether a cell holds a number, or stands in for one as NaN and #DIV/0! do."""
    return text == UNSAVED_FORMULA or text.lower() in _NOT_FINITE or bool(possible_values(text))


def mentions_an_average(name: str) -> bool:
    """Whether a name has a word such as "avg" or "mean". A metric such as avg@8 does not count."""
    return "@" not in name and any(map(_AVERAGE.fullmatch, column_key(name).split("_")))


def is_only_an_average(name: str) -> bool:
    """Whether a name denotes an average and nothing more. "MMLU (avg)" may be a benchmark."""
    words = column_key(name).split("_")
    return mentions_an_average(name) and all(map(_GENERAL_WORD.fullmatch, words))


def _is_summary(benchmark: str) -> bool:
    is_overall = column_key(benchmark) in ("all", "overall", "overall_score")
    return is_overall or is_only_an_average(benchmark)


def read_cell(cell: Cell, scale: Scale | None, highest: float) -> ImportedScore:
    """Read a spreadsheet cell as a score. `highest` is the table's top score on that benchmark.

    An unreadable cell does not raise here. Its error is kept, and raised only if the score is used.
    """
    name, _, filter_name = (part.strip() for part in cell.metric.lower().partition(","))
    is_text = _CORPORA.fullmatch(column_key(cell.benchmark)) and "%" not in cell.score
    metric = Metric.named(
        name or ("perplexity" if is_text else cell.benchmark), filter_name or "none"
    )
    is_unclear = highest < _LOW_SCORES and not metric.is_surely_a_percentage
    metric = metric.model_copy(update={"name": name or UNNAMED})
    known = partial(
        ImportedScore, task=cell.benchmark, metric=metric, is_summary=_is_summary(cell.benchmark)
    )
    try:
        value, stderr, rounding = _score(cell, metric, scale, is_unclear)
        n = _count(cell)
    except FormatError as error:
        return known(value=None, problem=str(error))
    protocol = cell.settings | ({"items": str(n)} if n else {})
    return known(value=value, stderr=stderr, n=n, protocol=protocol, rounding=rounding)


def _score(
    cell: Cell, metric: Metric, scale: Scale | None, is_unclear: bool
) -> tuple[float | None, float | None, float]:
    """Return a cell's value, its standard error, and its largest rounding error."""
    if cell.score.lower().lstrip("-") in _NOT_FINITE:
        return None, None, 0
    refuse_unsaved_formula(cell.score, cell.place)
    text, *spread = (part.strip(" )") for part in SPREAD.split(cell.score, maxsplit=1))
    error = spread[0] if spread else cell.stderr
    written = small_value(text) if metric.is_percentage else cell.notation.value(text, cell.place)
    stderr = number_in(error)
    if written is None or (error.lower() not in MISSING and (stderr is None or stderr < 0)):
        raise FormatError(
            f"{cell.place} '{text if written is None else error:.40}' is not a number."
        )
    value, rounding = float(written), _rounding(written)
    if not metric.is_percentage:
        return value, stderr, rounding
    has_percent_sign = "%" in cell.score
    if value > 0 and not (has_percent_sign or scale or cell.has_percent_heading):
        if value <= 1:
            raise FormatError(
                f"{cell.place} {text} could be {100 * value:g}% or {value:g}%. Write it with a % "
                "sign, or give `--scale fraction` or `--scale percent`."
            )
        if is_unclear:
            raise FormatError(
                f"{cell.place} {text} might not be a percentage. If it is one, write it with a % "
                "sign, or import it with `--scale percent`. If it is a perplexity, say so in its "
                "column's heading."
            )
    top = 1 if scale == "fraction" and not has_percent_sign else 100
    if not 0 <= value <= top:
        raise FormatError(
            f"{cell.place} {text} is not a score from 0 to {top}. If that is no benchmark, name "
            "those to use, so that it is skipped."
        )
    if stderr and "%" not in error:
        if scale == "fraction":
            return value / top, stderr, rounding / top
        if stderr < _LEAST_PLAIN_POINTS:
            raise FormatError(
                f"{cell.place} the standard error {error} could be {100 * stderr:g}% or "
                f"{stderr:g}%. Write it with a % sign."
            )
    return value / top, None if stderr is None else stderr / 100, rounding / top


def _rounding(written: Decimal) -> float:
    """Return the most that rounding can have changed a number: half a unit of its last digit."""
    return 0.5 * 10.0 ** min(int(written.as_tuple().exponent), 0)


def _count(cell: Cell) -> int | None:
    if cell.n.lower() in MISSING:
        return None
    digits = re.sub(r"[.,'’\s](?=\d{3}(\D|$))|[.,]0{1,2}$", "", cell.n)
    if not re.fullmatch(r"0{0,9}[1-9]\d{0,11}", digits, re.ASCII):
        raise FormatError(f"{cell.place} the count '{cell.n:.40}' is not a whole number above 0.")
    return int(digits)
