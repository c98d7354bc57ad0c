"""Print messages, tables and JSON. Names from users' files are never read as markup."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from pydantic import BaseModel
from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from quantfront.core.base import Finding
from quantfront.core.evaluation.metrics import UNIT_SIGNS
from quantfront.core.evaluation.verdict import BenchmarkResult
from quantfront.core.units import signed

ResultT = TypeVar("ResultT", bound=BaseModel)

VERDICT_COLOURS = {"pass": "green", "fail": "red", "undecided": "yellow", "incomparable": "magenta"}

standard_error = Console(stderr=True, markup=False, highlight=False, emoji=False)


def standard_output() -> Console:
    """Return a console for results. In a pipe it is wide, so that tables are not wrapped."""
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 200
    return console


def say(text: str) -> None:
    """Print a message on standard error, where it does not mix with the result."""
    standard_error.print(without_controls(text), soft_wrap=True)


def write(text: str) -> None:
    """Print a line of the result on standard output."""
    standard_output().print(without_controls(text), soft_wrap=True)


def report(result: ResultT, as_json: bool, print_text: Callable[[ResultT], None]) -> None:
    """Print a command's result as JSON, or else as text with `print_text`."""
    if as_json:
        print(result.model_dump_json(indent=2))
    else:
        print_text(result)


def new_table(*headings: str) -> Table:
    """Return an empty table in the style that all commands use."""
    columns = (Column(plain(heading), overflow="fold") for heading in headings)
    return Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False)


def plain(text: str) -> Text:
    """Return a table's cell that shows all of `text`, and reads none of it as markup."""
    return Text(without_controls(text), overflow="fold")


def fits(table: Table) -> bool:
    """Return True if no cell of the table would have to be wrapped."""
    console = standard_output()
    unlimited = console.options.update_width(10_000)
    return console.measure(table, options=unlimited).maximum <= console.width


def write_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Print a table of plain text, or nothing if it has no rows."""
    table = new_table(*headings)
    for row in rows:
        table.add_row(*map(plain, row))
    if rows:
        standard_output().print(table)


def write_page(
    headings: Sequence[str], rows: Sequence[Sequence[str]], total: int, if_empty: str
) -> None:
    """Print the first rows of a list as a table, and say so if there are none, or more."""
    write_table(headings, rows)
    if not rows:
        say(if_empty)
    elif total > len(rows):
        say(f"These are the first {len(rows):,} of {total:,}. --limit shows more.")


def write_findings(findings: Iterable[Finding]) -> None:
    for finding in findings:
        label = "Error" if finding.severity == "error" else "Note"
        write(f"{label}: {finding.message} {finding.fix}")


def drop_cell(result: BenchmarkResult) -> str:
    """Format a benchmark's accuracy drop with its confidence interval, for a table."""
    details = [" to ".join(map(signed, result.interval_pp)) if result.interval_pp else "unknown"]
    if result.method == "unpaired":
        details.append("unpaired")
    if result.stopped_early:
        details.append("stopped early")
    return f"{signed(result.drop_pp)}{UNIT_SIGNS[result.unit]} ({', '.join(details)})"


def without_controls(text: str) -> str:
    """Replace control characters, so that a name in a checkpoint cannot send escape codes."""
    return "".join(char if char.isprintable() or char == "\n" else "?" for char in text)
