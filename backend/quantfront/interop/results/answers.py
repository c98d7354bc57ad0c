"""What the readers of per-item results share: JSON lines, and the fields of a generated answer."""

import json
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from quantfront.core.base import Finding, digest
from quantfront.core.evaluation import excerpts
from quantfront.core.evaluation.repetition import ends_in_a_loop
from quantfront.interop.data.text import open_json, storable
from quantfront.interop.errors import FormatError

TokenCounter = Callable[[str], int]

MAX_SAMPLE_CHARS = 50_000_000
NEARLY = 0.98  # decoded text can give slightly fewer tokens when it is tokenized again
_KEPT_REASONING_CHARS = 2000


def json_lines(path: Path, key: str, kind: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield each record with its line number. One without `key` is refused as not being `kind`."""
    with open_json(path) as lines:
        for number in count(1):
            if not (line := lines.readline(MAX_SAMPLE_CHARS)):
                return
            if line.isspace():
                continue
            try:
                record = json.loads(line)
            except (ValueError, RecursionError) as error:
                raise FormatError(
                    f"Line {number} of {path.name} is not JSON, or is cut short."
                ) from error
            if not isinstance(record, dict) or key not in record:
                raise FormatError(
                    f"Line {number} of {path.name} has no {key}, so it is not {kind}."
                )
            yield number, record


def question_fields(prompt: str, expected: str, with_text: bool) -> dict[str, Any]:
    """An item's digest of its question and, if `with_text`, the parts that are shown of it."""
    fields = {"prompt": digest(storable(prompt), storable(expected))[:16] if prompt else ""}
    if with_text:
        fields |= {"excerpt": excerpts.end_of(prompt), "expected": excerpts.end_of(expected)}
    return fields


def answer_fields(
    texts: Sequence[str], reasoning: str, length: float | None, cut_off: bool | None
) -> dict[str, Any]:
    """An item's outputs, from answers whose reasoning the harness kept apart.

    Reasoning that never reached an answer is kept in its place, behind an open think tag, so that
    it counts as unfinished and not as empty.
    """
    outputs = list(map(storable, texts))
    loops = ends_in_a_loop(outputs[0] if outputs[0].strip() else reasoning)
    if reasoning and not outputs[0].strip():
        outputs[0] = f"<think>{storable(reasoning[-_KEPT_REASONING_CHARS:])}"
    return {"outputs": outputs, "length": length, "cut_off": cut_off, "loops": loops}


def text_length(text: str, count_tokens: TokenCounter | None) -> int:
    """A text's length in tokens or, without a tokenizer, in words."""
    return count_tokens(storable(text)) if count_tokens else len(text.split())


def errored(name: str, count: int, total: int, example: str, fix: str) -> Finding:
    """The error for a run in which some answers were never graded, so that its score is skewed."""
    return Finding(
        code="errored-samples",
        message=f"In {name}, {count:,} of {total:,} answers failed or have no grade."
        + (f" The first: {storable(example):.300}" if example else ""),
        fix=fix,
    )
