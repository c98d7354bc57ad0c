"""CSV, as spreadsheets save it, and JSON lines."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from quantfront.formats.errors import FormatError
from quantfront.formats.text import read_text

RowTest = Callable[[list[str]], bool]

_SEPARATORS = ",;\t|"
_MOST_TITLE_ROWS = 50

csv.field_size_limit(10_000_000)


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[tuple[int, list[str]]]  # by number in the file, each as long as the header


def column_key(name: object) -> str:
    return re.sub(r"[\W_]+", "_", str(name).casefold()).strip("_")


def read_table(
    path: Path, is_header: RowTest, wanted: str, is_note: RowTest = lambda cells: False
) -> Table:
    """The header is the widest row whose keys `is_header` accepts. Rows above it are a title."""
    text = read_text(path)
    found = [
        (*row, each) for each in _SEPARATORS if (row := _header(text, each, is_header, is_note))
    ]
    if not found:
        raise FormatError(f"{path.name} has no header row with {wanted}.")
    start, header, separator = max(found, key=lambda each: _width(each[1]))
    rows, number = [], 0
    try:
        for number, cells in _rows(text, separator, strict=True):
            if number <= start or not any(cells) or cells == header:
                continue
            if any(cells[len(header) :]):
                if is_note(cells):
                    continue
                raise FormatError(
                    f"Row {number} of {path.name} has more cells than the header. Quote a cell "
                    f"that holds '{separator}'."
                )
            rows.append((number, (cells + [""] * len(header))[: len(header)]))
    except csv.Error as error:
        raise FormatError(
            f"Row {number + 1} of {path.name} has a stray quote. Put quotes round its whole cell, "
            "and double those inside."
        ) from error
    return Table(header, rows)


def read_json_lines(path: Path) -> Iterator[tuple[str, Any]]:
    """Each value with its place, for messages."""
    for number, line in enumerate(read_text(path).split("\n"), 1):
        try:
            if line.strip():
                yield f"Line {number} of {path.name}", json.loads(line)
        except (ValueError, RecursionError) as error:
            raise FormatError(f"Line {number} of {path.name} is not JSON.") from error


def _rows(text: str, separator: str, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    for number, cells in enumerate(reader, 1):
        yield number, [cell.strip() for cell in cells]


def _header(
    text: str, separator: str, is_header: RowTest, is_note: RowTest
) -> tuple[int, list[str]] | None:
    found: dict[tuple[str, ...], tuple[int, list[str]]] = {}
    last_data = 0
    for number, cells in islice(_rows(text[:1_000_000], separator), _MOST_TITLE_ROWS):
        if sum(map(bool, cells)) > 1 and is_header([column_key(cell) for cell in cells]):
            found.setdefault(tuple(cells), (number, cells))
        elif any(cells) and not is_note(cells):
            last_data = number
    # A title can look like a header too, but it comes first. So can a note, with no data below it.
    headers = [each for each in found.values() if each[0] < last_data] or list(found.values())
    return max(reversed(headers), key=lambda each: _width(each[1]), default=None)


def _width(header: list[str]) -> int:
    """A blank corner is a column too."""
    return 1 + sum(map(bool, header[1:]))
