"""Read text from the built-in corpora and from users' files."""

import json
import math
import sysconfig
import tokenize
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TextIO

from charset_normalizer import from_bytes

from quantfront.core.evaluation.passages import to_passages
from quantfront.interop.errors import FormatError

MAX_TEXT_BYTES = 20_000_000
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
# If several fit, the first is used. charset-normalizer's `best()` can take UTF-8 for cp1252.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
# By charset-normalizer's measure, Western text that is dense with symbols reaches about 0.8, and
# Cyrillic, Greek or East Asian text that is taken for Windows-1252 is at 1.7 or more.
_MOST_CHAOS = 1.2


def _python_code() -> str:
    texts = []
    for path in sorted(Path(sysconfig.get_path("stdlib")).glob("[a-z]*.py")):
        with tokenize.open(path) as source:
            texts.append(source.read())
    return "\n\n".join(texts)


def _python_docs() -> str:
    from pydoc_data.topics import topics

    return "\n\n".join(topics[name] for name in sorted(topics))


BUILT_IN: dict[str, Callable[[], str]] = {"python-code": _python_code, "python-docs": _python_docs}


@cache
def built_in_passages(name: str) -> list[str]:
    """The passages of `python-code` or `python-docs`, which come from Python's own files."""
    return to_passages(BUILT_IN[name]())


def refuse_workbook(name: str) -> None:
    """Raise if the file name is a spreadsheet's. Call this where a file of plain text is needed."""
    if name.lower().endswith(_WORKBOOKS):
        raise FormatError(f"{name} is a workbook. Give the text as a .txt or .jsonl file.")


def read_bytes(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> bytes:
    """Read a file. Raises `FormatError` if it is missing, unreadable or over `max_bytes`."""
    if not path.is_file():
        raise FormatError(f"There is no file {path}.")
    if path.stat().st_size > max_bytes:
        raise FormatError(f"{path} is larger than the limit of {max_bytes:,} bytes.")
    try:
        return path.read_bytes()
    except OSError as error:
        raise FormatError(f"{path} cannot be read: {error.strerror}.") from error


def read_text(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> str:
    """Read a user's file in UTF-8, UTF-16 or Windows-1252, and normalize its line endings."""
    content = read_bytes(path, max_bytes)
    fits = from_bytes(
        content, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    match = min(fits, key=lambda each: _ENCODINGS.index(each.encoding), default=None)
    if match is None or (match.encoding == "cp1252" and match.chaos > _MOST_CHAOS):
        raise FormatError(
            f"{path} is not text in UTF-8, in Windows-1252, or in UTF-16 with a byte-order mark. "
            "Save it as UTF-8."
        )
    text = str(match)
    if "\0" in text:
        raise FormatError(
            f"{path} holds NUL characters, so it is not text, or is UTF-16 without a byte-order "
            "mark. Save it as UTF-8."
        )
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def read_utf8(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> str:
    """Read a file strictly as UTF-8, as runtimes read the files of a checkpoint."""
    try:
        return read_bytes(path, max_bytes).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise FormatError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def open_json(path: Path) -> TextIO:
    """Open a large file of JSON for streaming, in the encoding that `json.loads` would read."""
    with path.open("rb") as stream:
        return path.open(encoding=json.detect_encoding(stream.read(4)), errors="replace")


def storable(text: object) -> str:
    """`text` without halves of surrogate pairs, which JSON allows and UTF-8 does not."""
    return str(text).encode(errors="replace").decode()
