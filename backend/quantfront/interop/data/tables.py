"""Read tables from CSV files and workbooks, and values from JSON lines."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from quantfront.interop.data import workbook
from quantfront.interop.data.text import read_text
from quantfront.interop.errors import FormatError

RowTest = Callable[[list[str]], bool]
_Row = tuple[int, list[str]]  # a row's number in the file, and its cells

SUFFIXES = (".csv", ".tsv", *workbook.SUFFIXES)
MAX_COLUMNS = 2000

_SEPARATORS = ",;\t|"
_MOST_TITLE_ROWS = 50
_MOST_CELLS = 10_000_000
_CACHED_KEY_CHARS = 200

csv.field_size_limit(10_000_000)


@dataclass(frozen=True)
class Table:
    """A table's header and rows as text, without the rows and columns that are wholly empty."""

    header: list[str]
    rows: list[_Row]  # each as long as the header
    positions: list[int]  # each column's position in the file, from 0
    separator: str  # empty for a workbook

    def heading(self, index: int) -> str:
        """What to call a column in a message."""
        return self.header[index] or f"column {self.positions[index] + 1} (no heading)"


@dataclass(frozen=True)
class _Header:
    """A row that could be the table's header, and whether any data follows it."""

    number: int
    cells: list[str]
    has_data: bool

    @property
    def width(self) -> int:
        """The number of named columns. The first column counts even if its heading is blank."""
        return 1 + sum(map(bool, self.cells[1:]))


def column_key(name: object) -> str:
    """Normalize a heading for matching, so that "Active GB" becomes "active_gb"."""
    text = str(name)
    return _cached_key(text) if len(text) <= _CACHED_KEY_CHARS else _key(text)


def _key(text: str) -> str:
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", text).casefold()).strip("_")


_cached_key = lru_cache(maxsize=2 * MAX_COLUMNS)(_key)


def read_table(
    path: Path, is_header: RowTest, wanted: str, is_note: RowTest = lambda cells: False
) -> Table:
    """Read a table from a CSV file or a workbook, skipping any title rows above its header.

    The header is the widest row for whose normalized cells `is_header` returns true. If there is
    none, the error names the expected columns with the text in `wanted`. `is_note` returns true for
    rows that are remarks rather than data.
    """
    read = _read_workbook if path.suffix.lower() in workbook.SUFFIXES else _read_csv
    if table := read(path, is_header, is_note):
        return table
    raise FormatError(f"{path.name} has no header row with {wanted}.")


def place_in(name: str, number: int) -> str:
    """Name a line of JSON lines, or a table's row, as in "Row 3 of a.csv"."""
    return f"{'Line' if name.lower().endswith('.jsonl') else 'Row'} {number} of {name}"


def numbered_json_lines(path: Path) -> Iterator[tuple[int, Any]]:
    """Yield each line's number, counted from 1 with the empty lines, and its parsed value."""
    for number, line in enumerate(read_text(path).split("\n"), 1):
        try:
            if line.strip():
                yield number, json.loads(line)
        except (ValueError, RecursionError) as error:
            raise FormatError(f"Line {number} of {path.name} is not JSON.") from error


def _read_workbook(path: Path, is_header: RowTest, is_note: RowTest) -> Table | None:
    sheets = workbook.read_sheets(path)
    found = {
        name: header
        for name, rows in sheets.items()
        if (header := _find_header(rows, is_header, is_note))
    }
    names = [name for name, header in found.items() if header.has_data] or list(found)[:1]
    if not names:
        return None
    if len(names) > 1:
        raise FormatError(
            f"{path.name} has a table on each of these sheets: {', '.join(names):.300}. "
            "Delete or hide all but one."
        )
    header = found[names[0]]
    return _table(path.name, header, _below(header, sheets[names[0]]), "")


def _read_csv(path: Path, is_header: RowTest, is_note: RowTest) -> Table | None:
    """Read a CSV file with whichever separator gives the widest header. None if none gives one."""
    # Excel takes a first line such as "sep=;" as a setting, and numbers the rows below it from 1.
    text = re.sub(r"\Asep=.\n", "", read_text(path))
    found = {
        separator: header
        for separator in _SEPARATORS
        if (header := _find_header(_csv_rows(text[:1_000_000], separator), is_header, is_note))
    }
    if not found:
        return None
    separator, header = max(found.items(), key=lambda each: each[1].width)

    def within_header() -> Iterator[_Row]:
        for number, cells in _below(header, _strict_csv_rows(text, separator, path.name)):
            if len(cells) <= len(header.cells):
                yield number, cells
            elif not is_note(cells):
                raise FormatError(
                    f"Row {number} of {path.name} has more cells than the header. Quote a cell "
                    f"that holds '{separator}'."
                )

    return _table(path.name, header, within_header(), separator)


def _csv_rows(text: str, separator: str, strict: bool = False) -> Iterator[_Row]:
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    for number, cells in enumerate(reader, 1):
        yield number, [cell.strip() for cell in cells]


def _strict_csv_rows(text: str, separator: str, name: str) -> Iterator[_Row]:
    number = 0
    try:
        for number, cells in _csv_rows(text, separator, strict=True):
            yield number, cells
    except csv.Error as error:
        raise FormatError(
            f"Row {number + 1} of {name} has a stray quote. Put quotes round its whole cell, "
            "and double those inside."
        ) from error


def _find_header(rows: Iterable[_Row], is_header: RowTest, is_note: RowTest) -> _Header | None:
    found: dict[tuple[str, ...], _Row] = {}
    last_data = 0
    for number, cells in islice(rows, _MOST_TITLE_ROWS):
        if sum(map(bool, cells)) > 1 and is_header([column_key(cell) for cell in cells]):
            found.setdefault(tuple(cells), (number, cells))
        elif any(cells) and not is_note(cells):
            last_data = number
    # A title can look like a header too, but it comes first. So can a note, with no data below it.
    headers = [_Header(number, cells, number < last_data) for number, cells in found.values()]
    return max(reversed(headers), key=lambda each: (each.has_data, each.width), default=None)


def _below(header: _Header, rows: Iterable[_Row]) -> Iterator[_Row]:
    """Yield the rows under the header, skipping blank rows and repeats of the header."""
    names = _trimmed(list(header.cells))
    for number, cells in rows:
        if number > header.number and _trimmed(cells) and cells != names:
            yield number, cells


def _trimmed(cells: list[str]) -> list[str]:
    """Remove the blank cells at the end of a row, in place."""
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _table(name: str, header: _Header, below: Iterable[_Row], separator: str) -> Table:
    used = {index for index, cell in enumerate(header.cells) if cell}
    _check_size(name, 0, len(used))
    rows = []
    for number, cells in below:
        used.update(index for index, cell in enumerate(cells) if cell)
        rows.append((number, cells))
        _check_size(name, len(rows), len(used))
    positions = sorted(used)

    def picked(cells: list[str]) -> list[str]:
        return [cells[index] if index < len(cells) else "" for index in positions]

    for _, cells in rows:
        cells[:] = picked(cells)
    return Table(picked(header.cells), rows, positions, separator)


def _check_size(name: str, rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise FormatError(f"{name} has {columns:,} columns, over the limit of {MAX_COLUMNS:,}.")
    if rows * columns > _MOST_CELLS:
        raise FormatError(f"{name} is over the limit of {_MOST_CELLS:,} cells.")
