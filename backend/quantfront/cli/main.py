"""The commands. Each imports what it needs when it runs, so that --help answers at once."""

from pathlib import Path
from typing import Annotated

import typer

from quantfront.cli import accounts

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
Host = Annotated[str, typer.Option(help="Where to listen. Loopback only, without accounts.")]


@app.command()
def demo(
    as_json: Json = False,
    host: Host = "127.0.0.1",
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="By default 8000, or any free one.")
    ] = None,
) -> None:
    """Search SmolLM2-135M-Instruct and serve the result. With --json, exit when the search ends."""
    from quantfront.cli import searching, setup

    with setup.command():
        searching.demo(DEMO_SPEC, host, [DEFAULT_PORT, 0] if port is None else [port], as_json)


@app.command()
def search(
    spec: Annotated[Path, typer.Argument(help="A YAML file that describes the search.")],
    as_json: Json = False,
    server: Annotated[
        str | None, typer.Option(envvar="QUANTFRONT_SERVER", help="Run it on this server.")
    ] = None,
    token: Annotated[
        str | None, typer.Option(envvar="QUANTFRONT_TOKEN", help="Your token for that server.")
    ] = None,
) -> None:
    """Run a search to its end. Without --server, the same spec again resumes it.

    Exits with 0 if a recipe is recommended, 1 if none is, 2 for bad input, 3 if a candidate is
    left undecided and 4 if the evidence is incomparable.
    """
    from quantfront.cli import searching, setup

    with setup.command():
        if server:
            searching.search_on_server(spec, as_json, server, token)
        else:
            searching.search(spec, as_json)


@app.command()
def serve(
    host: Host = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = DEFAULT_PORT,
    with_worker: Annotated[
        bool, typer.Option("--worker/--no-worker", help="Run jobs too. Never in team mode.")
    ] = True,
) -> None:
    """Serve the pages and the API."""
    from quantfront.cli import server, setup

    with setup.command():
        server.serve(host, port, with_worker)


@app.command()
def worker(
    slot: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=GPUS", help="A set of GPUs for one job, such as big=0,1."),
    ] = None,
    cpu: Annotated[bool, typer.Option("--cpu", help="Use no GPU.")] = False,
    name: Annotated[str | None, typer.Option(help="By default, the machine's.")] = None,
    memory_gb: Annotated[
        float | None, typer.Option(min=0, help="Announce this much memory for each slot.")
    ] = None,
    alive_file: Annotated[
        Path | None, typer.Option(help="Touch this file while in contact with the database.")
    ] = None,
) -> None:
    """Run jobs: one at a time on each GPU, or on each --slot, or else on the CPU."""
    from quantfront.cli import setup, working

    with setup.command():
        working.worker(name, slot or [], cpu, memory_gb, alive_file)


@app.command()
def migrate() -> None:
    """Bring the database up to date, as every other command does when it starts."""
    from quantfront.cli import setup

    with setup.command():
        setup.open_workspace()
        typer.echo("The database is up to date.", err=True)


app.command()(accounts.token)
app.add_typer(accounts.user_app, name="user")
