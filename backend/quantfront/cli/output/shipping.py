"""Show the progress and the result of a pull or a publication."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as bars

from quantfront.cli.output.hints import command_line
from quantfront.cli.output.terminal import say, standard_error, write, write_table
from quantfront.core.states import ACTIVE
from quantfront.core.units import counted, format_bytes
from quantfront.interop.checkpoints.download import Progress
from quantfront.schemas import Page
from quantfront.schemas.shipping import Publication, Pull

_POLL_SECONDS = 0.5


@contextmanager
def transfer_bar(title: str) -> Iterator[Progress]:
    """Yield a function that moves a bar, which is drawn only on a terminal."""
    columns = (bars.DownloadColumn(), bars.TransferSpeedColumn(), bars.TimeRemainingColumn())
    with bars.Progress(
        title,
        bars.BarColumn(),
        *columns,
        console=standard_error,
        transient=True,
        disable=not standard_error.is_terminal,
    ) as bar:
        task = bar.add_task(title, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def follow(
    publication: Publication, read: Callable[[int], Publication], progress: Progress
) -> Publication:
    """Poll a server's publication until it ends."""
    if publication.state in ACTIVE:
        say(f"Publication {publication.id} goes on in the server if you stop this command.")
        say(f"To stop it too, run: {command_line(f'publications --cancel {publication.id}')}")
    while publication.state in ACTIVE:
        progress(publication.sent_bytes, publication.total_bytes)
        time.sleep(_POLL_SECONDS)
        publication = read(publication.id)
    return publication


def print_pull(pulled: Pull) -> None:
    files, size = counted(len(pulled.files), "file"), format_bytes(pulled.checkpoint_bytes)
    write(f"#{pulled.candidate_id} {pulled.name} is in {pulled.folder}")
    write(f"Verified {files}, {size}. Fetched {format_bytes(pulled.fetched_bytes)} of that now.")
    write(f"Checkpoint digest: {pulled.checkpoint_digest}")


def print_publication(publication: Publication) -> None:
    place = publication.destination
    if publication.kind == "hub":
        place += " (public)" if publication.public else " (private)"
    if publication.state == "succeeded":
        write(f"#{publication.candidate_id} is published to {place}, and every file is verified.")
    else:
        write(f"Publication {publication.id} to {place}: {publication.state}.")
    for line in filter(None, (publication.url, publication.message)):
        write(line)


def print_publications(page: Page[Publication]) -> None:
    if not page.items:
        say(f"No publication matches. To make one, run: {command_line('publish ID')}")
        return
    rows = [
        (
            str(each.id),
            f"#{each.candidate_id}",
            each.destination,
            f"{each.state}\n{each.message}".strip(),
            f"{format_bytes(each.sent_bytes)} of {format_bytes(each.total_bytes)}",
        )
        for each in page.items
    ]
    write_table(("N", "Candidate", "Destination", "State", "Sent"), rows)
