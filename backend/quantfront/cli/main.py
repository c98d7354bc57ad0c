"""The commands. Each imports what it needs when it runs, so that --help answers at once."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(
    help="Find the cheapest quantization recipe that stays within an accuracy limit.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

DEFAULT_PORT = 8000
DEMO_SPEC = {
    "model": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "objective": "memory",
    "family": "w4a16-nvfp4",
    "benchmarks": ["python-code", "python-docs"],
}

Json = Annotated[bool, typer.Option("--json", help="Print the result as one JSON document.")]
Host = Annotated[str, typer.Option(help="A loopback address to listen on.")]


@app.command()
def demo(
    as_json: Json = False,
    host: Host = "127.0.0.1",
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="By default 8000, or any free one.")
    ] = None,
) -> None:
    """Search SmolLM2-135M-Instruct and serve the result. With --json, exit when the search ends."""
    from quantfront.cli import run

    with run.exit_codes():
        run.demo(DEMO_SPEC, host, [DEFAULT_PORT, 0] if port is None else [port], as_json)


@app.command()
def search(
    spec: Annotated[Path, typer.Argument(help="A YAML file that describes the search.")],
    as_json: Json = False,
) -> None:
    """Run a search to its end. The same spec again resumes it.

    Exits with 0 if a recipe is recommended, 1 if none is, 2 for bad input, 3 if a candidate is
    left undecided and 4 if the evidence is incomparable.
    """
    from quantfront.cli import run

    with run.exit_codes():
        run.search(spec, as_json)


@app.command()
def serve(
    host: Host = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = DEFAULT_PORT,
) -> None:
    """Serve the pages and the API, and run queued jobs."""
    from quantfront.cli import run

    with run.exit_codes():
        run.serve(host, port)
