"""Read lighteval's details, a Parquet file for each task, a few rows at a time.

lighteval grades all samples of a question together, so each question is one item.
"""

import ast
from collections.abc import Iterator
from functools import partial
from itertools import groupby
from pathlib import Path
from statistics import fmean
from typing import Any

from quantfront.core.evaluation.outcomes import Item
from quantfront.core.evaluation.repetition import ends_in_a_loop
from quantfront.core.imports.scores import ImportedScore
from quantfront.interop.errors import FormatError
from quantfront.interop.results import answers
from quantfront.interop.results.run import Samples, mapping

SUFFIX = ".parquet"

_BATCH_ROWS = 8
_BUFFER_BYTES = 1 << 20
# Each field's column in today's layout, and in the flat one that lighteval 0.9 writes.
_COLUMNS = {
    "metrics": ("metric", "metrics"),
    "id": ("doc.id",),
    "question": ("doc.query", "example"),
    "prompt": ("model_response.input", "full_prompt"),
    "choices": ("doc.choices", "choices"),
    "right": ("doc.gold_index", "gold_index"),
    "gold": ("gold",),
    "texts": ("model_response.text", "predictions"),
    "reasonings": ("model_response.reasonings",),
    "tokens": ("model_response.output_tokens", "cont_tokens"),
}
_STRUCTURED = ("metrics", "choices", "right", "gold", "texts", "tokens")


def details_in(path: Path) -> Samples:
    first = next(_rows(path), {})
    has_tokens = bool(_texts(first) and _token_lists(first))
    return Samples(partial(_items, path, has_tokens), counts_tokens=has_tokens)


def _rows(path: Path) -> Iterator[dict[str, Any]]:
    """Yield each row by the names in `_COLUMNS`. Other columns, such as logits, are not read."""
    import pyarrow  # takes a while, and few imports need it
    from pyarrow import parquet

    columns = [column for names in _COLUMNS.values() for column in names]
    try:
        with parquet.ParquetFile(path, buffer_size=_BUFFER_BYTES, pre_buffer=False) as file:
            if {"metric", "metrics"}.isdisjoint(file.schema_arrow.names):
                raise FormatError(f"{path.name} has no metrics, so it is not lighteval's details.")
            for batch in file.iter_batches(_BATCH_ROWS, columns=columns, use_threads=False):
                for row in pyarrow.Table.from_batches([batch]).flatten().to_pylist():
                    yield _named(row)
    except (pyarrow.ArrowException, OSError, UnicodeError) as error:
        raise FormatError(f"{path.name} is not a Parquet file, or is cut short.") from error


def _named(row: dict[str, Any]) -> dict[str, Any]:
    found = {
        name: next((row[column] for column in columns if row.get(column) is not None), None)
        for name, columns in _COLUMNS.items()
    }
    # Early versions wrote each value as its `str`.
    if isinstance(found["metrics"], str):
        return found | {key: _literal(found[key]) for key in found if key in _STRUCTURED}
    prefixes = tuple(f"{column}." for column in _COLUMNS["metrics"])
    own = {key.partition(".")[2]: value for key, value in row.items() if key.startswith(prefixes)}
    return found | {"metrics": own}


def _literal(text: Any) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return None


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _texts(row: dict[str, Any]) -> list[str]:
    """The generated answers. A task that is scored by likelihood has none."""
    listed = (text for each in _as_list(row.get("texts")) for text in _as_list(each))
    return [text for text in listed if isinstance(text, str)]


def _token_lists(row: dict[str, Any]) -> list[list[int]]:
    """The tokens of each answer, however deeply the backend nested them."""
    lists = [_as_list(row.get("tokens"))]
    while lists and all(isinstance(each, list) for outer in lists for each in outer):
        lists = [each for outer in lists for each in outer]
    return lists


def _items(
    path: Path,
    has_tokens: bool,
    reading: ImportedScore,
    count_tokens: answers.TokenCounter | None,
    with_answers: bool,
) -> Iterator[Item]:
    """Yield each question's score, unless the metric is not a mean of one number for each."""
    if reading.metric.aggregation != "mean":
        return
    for index, row in enumerate(_rows(path)):
        value = mapping(row["metrics"]).get(reading.metric.name)
        if not isinstance(value, int | float):
            continue
        fields = answers.question_fields(_prompt(row), _expected(row), with_answers)
        if with_answers and _texts(row):
            fields |= _answer(row, has_tokens, count_tokens, reading.token_cap)
        yield Item(id=f"{reading.task}/{row['id'] or index}", value=value, **fields)


def _prompt(row: dict[str, Any]) -> str:
    given = row["prompt"] or row["question"]
    return "\n".join(str(mapping(each).get("content", each)) for each in _as_list(given))


def _expected(row: dict[str, Any]) -> str:
    choices = dict(enumerate(_as_list(row["choices"])))
    right = [choices.get(each) for each in _as_list(row["right"]) if isinstance(each, int)]
    return " or ".join(str(each) for gold in row["gold"] or right for each in _as_list(gold))


def _answer(
    row: dict[str, Any],
    has_tokens: bool,
    count_tokens: answers.TokenCounter | None,
    cap: int | None,
) -> dict[str, Any]:
    texts = _texts(row)
    reasonings = [each or "" for each in _as_list(row["reasonings"])] + [""] * len(texts)
    if has_tokens:
        tokens = _token_lists(row) or [[]] * len(texts)
        lengths = [_unpadded_length(*each) for each in zip(tokens, texts, strict=False)]
    else:
        wholes = (f"{each[0]} {each[1]}".strip() for each in zip(reasonings, texts, strict=False))
        lengths = [answers.text_length(each, count_tokens) for each in wholes]
    cut_off = None
    if cap and (has_tokens or count_tokens or lengths[0] >= cap):  # a word is at least one token
        cut_off = lengths[0] >= (cap if has_tokens else int(answers.NEARLY * cap))
    return answers.answer_fields(texts, str(reasonings[0]), fmean(lengths), cut_off)


def _unpadded_length(tokens: list[int], text: str) -> int:
    """An answer's length. The transformers backend pads each to the longest of its batch."""
    if not tokens or ends_in_a_loop(text):
        return len(tokens)
    _, padding = next(groupby(reversed(tokens)))
    return len(tokens) - len(list(padding)) + 1
