"""Ask the user before something is deleted."""

import sys
from collections.abc import Callable
from contextlib import redirect_stdout

import typer

from quantfront.cli import exit_codes
from quantfront.cli.output.terminal import say
from quantfront.services.errors import InvalidInput


def can_ask() -> bool:
    """Return True if a person is at the terminal, and False in a script or a pipe."""
    return sys.stdin.isatty()


def confirm(print_effect: Callable[[], None], question: str) -> None:
    """Show an action's effect on standard error, and return only if the user agrees to it."""
    with redirect_stdout(sys.stderr):
        print_effect()
        if not can_ask():
            raise InvalidInput("Nothing was deleted. To go ahead, add --yes.")
        if typer.confirm(question, err=True):
            return
    say("Nothing was deleted.")
    raise typer.Exit(exit_codes.FAILURE)
