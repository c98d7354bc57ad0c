"""Describe what an amendment changes, or would change."""

from collections.abc import Iterator

from quantfront import schemas
from quantfront.cli.output.terminal import write


def describe_amendment(amendment: schemas.Amendment) -> Iterator[str]:
    for change in amendment.changes:
        yield change.text
    for each in amendment.verdicts:
        promoted = " It is promoted, and stays so." if each.promoted else ""
        verdicts = f"{each.before or 'no verdict'} → {each.after or 'no verdict'}"
        yield f"#{each.candidate_id} {each.name}: {verdicts}.{promoted}"
    if amendment.loosened:
        yield "Note: This makes passing easier after results have come. The report will say so."
    if amendment.state == "pending":
        yield "The amendment takes effect once a worker has read the added benchmarks."


def print_amendment(amendment: schemas.Amendment) -> None:
    for line in describe_amendment(amendment):
        write(line)
    if amendment.state == "preview":
        if not amendment.verdicts:
            write("No verdict would change at once.")
        write("This is a preview. Nothing was changed.")
