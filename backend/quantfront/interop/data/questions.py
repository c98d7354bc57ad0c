"""Read a user's own questions, with choices or free-text answers, from JSON lines or a table."""

import ast
import json
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from quantfront.core.base import Finding, digest, warning
from quantfront.interop.data import tables
from quantfront.interop.data.tables import column_key, numbered_json_lines, place_in, read_table
from quantfront.interop.data.text import storable
from quantfront.interop.data.workbook import refuse_unsaved_formula
from quantfront.interop.errors import FormatError

_MOST_FAULTS = 10  # how many bad rows one error names
SUFFIXES = (".jsonl", *tables.SUFFIXES)
FINAL_MARK = "####"  # stands before the result in a worked answer, as in GSM8K

# Normalized column names, in order of preference.
_QUESTION = ("question", "query", "prompt", "input", "problem", "instruction")
_CONTEXT = ("instruction", "context", "passage")  # these are put before the question
_INDEX = ("gold", "answer_index", "answer_idx")  # by convention, these count choices from 0
_ANSWER = (
    "answer",
    "answers",
    "answerkey",
    "answer_key",
    "correct_answer",
    "correct",
    "target",
    "label",
    *_INDEX,
    "right_answer",
    "best_answer",
    "correct_option",
    "correct_choice",
)
_CHOICES = ("choices", "options")
_CHOICE_COLUMN = re.compile(
    r"(?:(?:choice|option|answer)_?(\d{1,2})|(?:(?:choice|option|answer|op)_?)?([a-z]))"
)
# As in GPQA and SciQ, which give the right answer and the wrong ones apart.
_WRONG_COLUMN = re.compile(
    r"(?:(?:incorrect|wrong|false|bad)(?:_?(?:answer|option|choice))?|distractor)(s|_?\d{1,2}|_[a-z])?"
)
_MOST_CHOICES = 100


class Question(TypedDict):
    """One question: multiple choice if it has `choices`, else graded by exact match."""

    question: str
    choices: list[str]
    gold: int  # an index into `choices`, if there are any
    answers: list[str]  # without choices, the answers that count as right
    solution: NotRequired[str]  # a worked answer, which few-shot examples show


@dataclass(frozen=True)
class QuestionFile:
    questions: list[Question]
    findings: tuple[Finding, ...]
    # Each question's first row or line, as a spreadsheet or an editor numbers it. The numbers are
    # kept apart so that the digest of the questions does not depend on the file's layout.
    rows: list[int]


@dataclass(frozen=True)
class _Row:
    """A question as it was written, before its answer is resolved to the index of a choice."""

    place: str
    question: str
    choices: list[str]
    labels: list[str]
    answers: list[str]
    is_index: bool  # whether the answer's column counts choices from 0
    has_spare_columns: bool  # whether other columns exist that could have held choices
    unused: tuple[str, ...]  # the columns that are filled but not read
    solution: str = ""
    gold: int | None = None  # known already if the choices were put in order here


def read_question_file(path: Path) -> QuestionFile:
    """Read a file of benchmark questions, with any warnings about it.

    Repeated questions are dropped, as they would make confidence intervals falsely narrow.
    """
    by_number = _rows_of(path)
    rows = list(by_number.values())
    if odd := next((row for row in rows if bool(row.choices) != bool(rows[0].choices)), None):
        has = "has" if odd.choices else "lacks"
        raise FormatError(
            f"{odd.place} {has} choices, unlike the first question. Put multiple-choice and "
            "free-text questions in separate files."
        )
    lettered = (
        not r.choices and r.has_spare_columns and re.fullmatch("[A-E]", r.answers[0]) for r in rows
    )
    if rows and all(lettered):
        raise FormatError(
            f"The answers in {path.name} are letters, but it has no choices. "
            "Name the columns that hold the choices A, B, C and so on."
        )
    open_rows = [row for row in rows if row.choices and row.gold is None]
    golds = iter(_golds(open_rows) if open_rows else ())
    unique: dict[str, Question] = {}
    numbers: dict[str, int] = {}
    for number, row in by_number.items():
        question = Question(question=row.question, choices=row.choices, gold=0, answers=[])
        if row.choices:
            question["gold"] = next(golds) if row.gold is None else row.gold
        else:
            question["answers"] = row.answers
        key = digest(question)
        if row.solution:
            question["solution"] = row.solution
        unique[key] = question
        numbers.setdefault(key, number)
    keys = sorted(unique)
    findings = _unused_columns(path.name, rows)
    return QuestionFile([unique[key] for key in keys], findings, [numbers[key] for key in keys])


def _rows_of(path: Path) -> dict[int, _Row]:
    """Read each row by its number. Raises `FormatError` with the faults of the first bad rows."""
    rows, faults = {}, []
    for number, cells in _records(path):
        try:
            rows[number] = _row(place_in(path.name, number), cells)
        except FormatError as error:
            faults.append(str(error))
            if len(faults) == _MOST_FAULTS:
                break
    if faults:
        raise FormatError(" ".join(faults))
    return rows


def _unused_columns(name: str, rows: list[_Row]) -> tuple[Finding, ...]:
    if not (unused := dict.fromkeys(key for row in rows for key in row.unused)):
        return ()
    message = f"These columns of {name} are not used: {', '.join(unused):.300}."
    fix = "If one holds choices or context, call it A, B, C and so on, or `context`."
    return (warning("ignored-columns", message, fix),)


def metrics_of(questions: list[Question]) -> tuple[str, ...]:
    """The lm-eval metrics that can grade these questions. The first is the default."""
    return ("acc", "acc_norm") if questions[0]["choices"] else ("exact_match",)


def _records(path: Path) -> Iterator[tuple[int, Any]]:
    """Yield each line's or row's number in the file, and its content as a mapping."""
    if path.suffix.lower() == ".jsonl":
        yield from numbered_json_lines(path)
        return
    table = read_table(
        path,
        lambda keys: bool(set(keys) & set(_QUESTION) and set(keys) & set(_ANSWER)),
        "a `question` and an `answer` column",
    )
    headings = [table.heading(index) for index in range(len(table.header))]
    counts = Counter(map(column_key, headings))
    if twice := next((key for key, count in counts.items() if key and count > 1), None):
        raise FormatError(f"{path.name} has two columns called {twice}. Rename or remove one.")
    # A blank cell matters only in a column that is read.
    is_read = [_is_known(column_key(name)) for name in headings]
    for number, cells in table.rows:
        columns = zip(headings, cells, is_read, strict=True)
        record = {name: cell for name, cell, is_needed in columns if cell or is_needed}
        yield number, record


def _is_known(key: str) -> bool:
    """Whether a column holds a question, an answer or a choice."""
    return key in _QUESTION + _ANSWER or bool(_CHOICE_COLUMN.fullmatch(key))


def _row(place: str, record: Any) -> _Row:
    if not isinstance(record, Mapping):
        raise FormatError(f"{place} is not an object with a `question` and an `answer`.")
    cells = {column_key(key): value for key, value in record.items()}
    question_key, answer_key = (
        next((k for k in keys if k in cells), "") for keys in (_QUESTION, _ANSWER)
    )
    question, answer = _text(place, cells.get(question_key)), cells.get(answer_key)
    if answer_key == "answers":
        answer = _listed(answer)
    answers = [_text(place, each) for each in (answer if isinstance(answer, list) else [answer])]
    if not question or not any(answers):
        raise FormatError(f"{place} has no `{'answer' if question else 'question'}`.")
    above = (_text(place, cells.get(key)) for key in _CONTEXT if key != question_key)
    question = "\n\n".join([*filter(None, above), question])
    spare = {k: v for k, v in cells.items() if k not in (question_key, answer_key, *_CONTEXT)}
    has_spare = len(spare) > 1
    choices, labels = _take_choices(place, spare)
    wrong = [] if choices else _take_wrong_answers(place, spare)
    if (choices or wrong) and len(answers) > 1:
        raise FormatError(
            f"{place} has several answers. With choices, give one: a multiple-choice question has "
            "one right answer."
        )
    answers = list(filter(None, answers))
    unused = tuple(key for key, value in spare.items() if key and value not in ("", None))
    row = _Row(place, question, choices, labels, answers, answer_key in _INDEX, has_spare, unused)
    if wrong:
        return _with_wrong_answers(row, wrong)
    return row if choices else _with_final_answers(row)


def _take_wrong_answers(place: str, cells: dict[str, Any]) -> list[str]:
    """Return the wrong answers in columns such as `distractor1`, and remove those from `cells`."""
    wrong = []
    for key in list(cells):
        if found := _WRONG_COLUMN.fullmatch(key):
            given = cells.pop(key)
            if found[1] == "s":
                is_semicolon_list = isinstance(given, str) and not re.search(r"^\[|\||\n", given)
                given = given.split(";") if is_semicolon_list else _listed(given)
            wrong += [
                _text(place, each) for each in (given if isinstance(given, list) else [given])
            ]
    return list(filter(None, wrong))


def _with_wrong_answers(row: _Row, wrong: list[str]) -> _Row:
    """Turn a right answer and its distractors into choices, shuffled the same way on every read."""
    (right,) = row.answers
    choices = sorted({right, *wrong}, key=lambda choice: digest(row.question, choice))
    if not 2 <= len(choices) <= _MOST_CHOICES:
        raise FormatError(
            f"{row.place} needs 1 to {_MOST_CHOICES - 1} wrong answers that differ from the right "
            "one."
        )
    return replace(row, choices=choices, gold=choices.index(right))


def _with_final_answers(row: _Row) -> _Row:
    """Reduce each worked answer to its result after ####, and keep the first as the solution."""
    if FINAL_MARK not in "".join(row.answers):
        return row
    results = [each.rpartition(FINAL_MARK)[2].strip() for each in row.answers]
    if not all(results):
        raise FormatError(f"{row.place} has no result after {FINAL_MARK}.")
    return replace(row, answers=results, solution=row.answers[0])


def _take_choices(place: str, cells: dict[str, Any]) -> tuple[list[str], list[str]]:
    """Return a row's choices and their labels, and remove their columns from `cells`."""
    given = _listed(next((cells.pop(key) for key in _CHOICES if cells.get(key)), None))
    labels: Any = []
    if isinstance(given, Mapping):
        is_split = isinstance(given.get("text"), list)
        labels, given = (
            (given.get("label"), given["text"]) if is_split else (list(given), list(given.values()))
        )
    elif given is None:
        parts = {key: found for key in cells if (found := _CHOICE_COLUMN.fullmatch(key))}
        order = sorted(parts, key=lambda key: (int(parts[key][1] or 0), parts[key][2] or ""))
        # Letters count only from A on without a gap, since a column such as N is no choice.
        order = [k for i, k in enumerate(order) if parts[k][2] in (None, chr(ord("a") + i))]
        given = [cells.pop(key) for key in order] if len(order) > 1 else []
        while given and not _text(place, given[-1]):
            given.pop()
    if not isinstance(given, list) or not isinstance(labels, list | None):
        raise FormatError(f"{place} has choices that are not a list.")
    choices = [_text(place, each) for each in given]
    if choices and not (all(choices) and 2 <= len(choices) <= _MOST_CHOICES):
        raise FormatError(
            f"{place} needs 2 to {_MOST_CHOICES} choices, none of them empty: in columns A, B, C "
            "and so on, as a JSON list, or with | between them."
        )
    return choices, [_text(place, each).casefold() for each in labels or ()]


def _listed(value: Any) -> Any:
    """Parse a list in one cell: as JSON, as a Python literal, or split at | or line breaks."""
    if not isinstance(value, str):
        return value
    if value.startswith(("[", "{")):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return parse(value)
        return [value]
    parts = re.split(r"\||\n", value)
    return parts if all(part.strip() for part in parts) else [value]


def _text(place: str, value: Any) -> str:
    if isinstance(value, Mapping | list):
        raise FormatError(f"{place} has a list or an object where text belongs.")
    refuse_unsaved_formula(value, place)
    is_blank = value is None or (isinstance(value, float) and math.isnan(value))
    return "" if is_blank else "\n".join(storable(value).strip().splitlines())


def _position(options: list[str], answer: str) -> int | None:
    return options.index(answer) if answer in options else None


def _by_text(row: _Row) -> int | None:
    exact = _position(row.choices, row.answers[0])
    folded = [choice.casefold() for choice in row.choices]
    return _position(folded, row.answers[0].casefold()) if exact is None else exact


def _by_letter(row: _Row) -> int | None:
    letters = row.labels or [chr(ord("a") + index) for index in range(len(row.choices))]
    return _position(letters[: len(row.choices)], row.answers[0].strip("().").casefold())


def _by_number(first: int) -> Callable[[_Row], int | None]:
    def read(row: _Row) -> int | None:
        numbers = [str(first + index) for index in range(len(row.choices))]
        return _position(numbers, row.answers[0].removesuffix(".0"))

    return read


_FROM_ZERO = "numbers from 0"
_ANSWER_NOTATIONS = {
    "the choice's text": _by_text,
    "letters": _by_letter,
    _FROM_ZERO: _by_number(0),
    "numbers from 1": _by_number(1),
}


def _golds(rows: list[_Row]) -> list[int]:
    """Find the index of each row's right choice, from answers given as text, letters or numbers.

    One notation must fit every row, and any other that fits must give the same indices.
    """
    tried = {name: [read(row) for row in rows] for name, read in _ANSWER_NOTATIONS.items()}
    fitting = {name: golds for name, golds in tried.items() if None not in golds}
    if not fitting:
        nearest, golds = min(tried.items(), key=lambda each: each[1].count(None))
        row, *more = (row for row, gold in zip(rows, golds, strict=True) if gold is None)
        others = f" The others use {nearest}." if golds.count(None) < len(rows) else ""
        if more:
            others += f" See also: {'; '.join(each.place for each in more[:_MOST_FAULTS])}."
        raise FormatError(
            f"{row.place} has the answer '{row.answers[0]:.60}', "
            f"which is none of its choices.{others}"
        )
    if rows[0].is_index and _FROM_ZERO in fitting:
        fitting = {_FROM_ZERO: fitting[_FROM_ZERO]}
    if len(set(map(tuple, fitting.values()))) > 1:
        raise FormatError(
            f"The answers could be {' or '.join(fitting)}. "
            "Use letters, or a `gold` column that counts from 0."
        )
    return [gold or 0 for gold in next(iter(fitting.values()))]
