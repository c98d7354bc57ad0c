"""How a command that starts or joins a search ends: at once, at a timeout, or with the search."""

import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, NoReturn

import typer

from quantfront.cli import exit_codes
from quantfront.cli.backend import Backend

if TYPE_CHECKING:
    from quantfront import schemas


@dataclass(frozen=True)
class Following:
    """The options `--detach`, `--timeout` and `--memory-gb`. Make this before starting anything."""

    backend: Backend
    detach: bool
    timeout: float | None
    memory_gb: float | None

    def __post_init__(self) -> None:
        if self.detach and (self.timeout is not None or self.memory_gb is not None):
            raise typer.BadParameter(
                "--detach exits at once. Give --timeout and --memory-gb to `quantfront wait`."
            )
        if self.memory_gb is not None:
            self.backend.must_run_jobs_here()

    def announce(self, search: "schemas.Search") -> None:
        """Say which search the command has started, before it is followed."""
        from quantfront.cli.output.terminal import say

        say(f"Search {search.id}: {search.model}, for {search.target.objective}.")

    def finish(self, search_id: int, as_json: bool) -> NoReturn:
        """Follow the search, and exit with its code."""
        raise typer.Exit(self.follow(search_id, as_json)[1])

    def follow(self, search_id: int, as_json: bool) -> tuple["schemas.Search", int]:
        """Follow the search, and print it with what to do next. Returns it and its exit code."""
        from quantfront.cli.output.next_steps import say_next_steps
        from quantfront.cli.output.progress import deadline_after
        from quantfront.cli.output.searches import report_search
        from quantfront.cli.output.terminal import report, say, write

        backend = self.backend
        if self.detach:
            search = backend.api.search(search_id)
            report(search, as_json, lambda _: write(str(search_id)))
            say_next_steps(search)
            return search, exit_codes.SUCCESS
        deadline = deadline_after(self.timeout)
        search = backend.follow_search(search_id, timeout=self.timeout, memory_gb=self.memory_gb)
        timed_out = search.state == "running" and time.monotonic() >= deadline
        report_search(search, as_json)
        if timed_out:
            say(f"Search {search_id} has not ended within {self.timeout:g} s.")
        if search.state == "running" and not timed_out:
            say(f"Search {search_id} cannot go on: this machine cannot run its next job.")
        else:
            say_next_steps(search)
        say(backend.how_to_review(search_id))
        return search, exit_codes.TIMED_OUT if timed_out else exit_codes.of_search(search)
