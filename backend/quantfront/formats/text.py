"""Benchmark and calibration text: the built-in corpora and users' files."""

import sysconfig
import tokenize
from collections.abc import Callable
from functools import cache
from pathlib import Path

from quantfront.core.passages import to_passages
from quantfront.formats.errors import FormatError

MAX_TEXT_BYTES = 20_000_000
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")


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
    return to_passages(BUILT_IN[name]())


def refuse_workbook(name: str) -> None:
    if name.lower().endswith(_WORKBOOKS):
        raise FormatError(f"{name} is a workbook. Save its sheet as CSV, in UTF-8.")


def read_text(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> str:
    if not path.is_file():
        raise FormatError(f"There is no file {path}.")
    if path.stat().st_size > max_bytes:
        raise FormatError(f"{path} is larger than the limit of {max_bytes:,} bytes.")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise FormatError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except OSError as error:
        raise FormatError(f"{path} cannot be read: {error.strerror}.") from error
    if "\0" in text:
        raise FormatError(f"{path} holds NUL characters, so it is not text. Save it as UTF-8.")
    return text
