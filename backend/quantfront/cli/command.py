"""The decorator that makes a function a command.

    @command(app)
    def recipe(backend: Backend, candidate: CandidateId) -> None:
        typer.echo(backend.api.modelopt_recipe(candidate), nl=False)

A function with a `backend` parameter gets the options `--server` and `--token` in its place, and
is called with the backend that they select.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import typer

from quantfront.cli.backend import open_backend
from quantfront.cli.options import Server, Token

# Headings under which `--help` lists commands.
SEARCHES_PANEL = "Searches"
CANDIDATES_PANEL = "Candidates and decisions"
SHIPPING_PANEL = "Promotions and shipping"
OPERATIONS_PANEL = "Servers, workers and accounts"
CHECKPOINTS_PANEL = "Checkpoints and runtimes"
OTHER_TOOLS_PANEL = "Other tools"

CommandFunction = Callable[..., None]

_SERVER_OPTIONS = [
    inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
    for name, annotation in (("server", Server), ("token", Token))
]


def command(
    app: typer.Typer, name: str | None = None, *, panel: str | None = None
) -> Callable[[CommandFunction], CommandFunction]:
    """Add the decorated function to `app`. Expected errors become a message and an exit code."""

    def register(function: CommandFunction) -> CommandFunction:
        takes_backend = "backend" in inspect.signature(function).parameters
        body = _with_server_options(function) if takes_backend else function

        @functools.wraps(body)
        def run(**arguments: Any) -> None:
            from quantfront.cli.errors import reporting_errors

            with reporting_errors():
                body(**arguments)

        # Typer keeps a docstring's line breaks, which come out ragged in a narrower terminal.
        paragraphs = (inspect.getdoc(function) or "").split("\n\n")
        text = "\n\n".join(each.replace("\n", " ") for each in paragraphs)
        return app.command(name, help=text, rich_help_panel=panel)(run)

    return register


def _with_server_options(function: CommandFunction) -> CommandFunction:
    """Wrap `function` so that Typer sees `--server` and `--token` instead of `backend`."""

    @functools.wraps(function)
    def run(*, server: str | None, token: str | None, **arguments: Any) -> None:
        with open_backend(server, token) as backend:
            function(backend=backend, **arguments)

    own = inspect.signature(function).parameters.values()
    parameters = [each for each in own if each.name != "backend"] + _SERVER_OPTIONS
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run
