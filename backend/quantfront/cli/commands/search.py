"""`demo`, `search`, `wait` and `apply`: run a search and print its result."""

from pathlib import Path
from typing import Annotated

import typer

from quantfront.cli import exit_codes
from quantfront.cli.backend import Backend
from quantfront.cli.command import SEARCHES_PANEL, command
from quantfront.cli.following import Following
from quantfront.cli.options import (
    DEFAULT_PORT,
    CandidateId,
    Detach,
    Host,
    Json,
    MemoryCap,
    RequestKey,
    Revision,
    SearchId,
    SearchName,
    Timeout,
)
from quantfront.cli.paths import model_name

app = typer.Typer()

DEMO_SPEC = {
    "model": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "objective": "memory",
    "family": "w4a16-nvfp4",
    "benchmarks": ["python-code", "python-docs"],
    "budget": {"candidates": 5},
}


@command(app, panel=SEARCHES_PANEL)
def demo(
    as_json: Json = False,
    host: Host = "127.0.0.1",
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="The default is 8000, or a free port if it is taken."),
    ] = None,
    memory_gb: MemoryCap = None,
) -> None:
    """Run an example search on SmolLM2-135M-Instruct, and show it in the dashboard.

    With --json, exit when the search ends.
    """
    from quantfront.cli.backend.local import LocalBackend
    from quantfront.cli.output.searches import report_search
    from quantfront.cli.output.terminal import say
    from quantfront.cli.server import serving, wait_for_interrupt
    from quantfront.cli.workspace import background_work
    from quantfront.services.validation import parse_spec

    backend = LocalBackend()
    if memory_gb is not None:
        backend.must_run_jobs_here()
    ports = [DEFAULT_PORT, 0] if port is None else [port]
    with serving(backend.workspace, host, ports) as address:
        say(f"Quantfront is at {address}")
        search_id = backend.start_search(parse_spec(DEMO_SPEC), Path.cwd(), memory_gb=memory_gb)
        result = backend.follow_search(search_id, memory_gb=memory_gb)
        report_search(result, as_json)
        if as_json:
            raise typer.Exit(exit_codes.of_search(result))
        say(f"\nReview the search at {address}/searches/{result.id}. Ctrl-C stops the server.")
        with background_work(backend.workspace, memory_gb=memory_gb):
            wait_for_interrupt()


@command(app, panel=SEARCHES_PANEL)
def search(
    backend: Backend,
    spec: Annotated[Path, typer.Argument(help="A YAML file that describes the search.")],
    detach: Detach = False,
    key: RequestKey = None,
    timeout: Timeout = None,
    as_json: Json = False,
    memory_gb: MemoryCap = None,
) -> None:
    """Run a search to its end.

    With --server, the spec's questions, text and recipes are sent from this machine. Without it,
    running the same spec again resumes the search. The exit codes are those of `wait`.
    """
    from quantfront.interop.spec_file import read_spec_file
    from quantfront.services.validation import parse_spec

    following = Following(backend, detach, timeout, memory_gb)
    parsed, folder = parse_spec(read_spec_file(spec)), spec.absolute().parent
    search_id = backend.start_search(parsed, folder, key=key, memory_gb=memory_gb)
    following.finish(search_id, as_json)


@command(app, panel=SEARCHES_PANEL)
def wait(
    backend: Backend,
    search: SearchId,
    timeout: Timeout = None,
    as_json: Json = False,
    memory_gb: MemoryCap = None,
) -> None:
    """Follow a search until it stops. Without a server or a team, run its jobs.

    Exits with 0 if a recipe is recommended, 1 if nothing passes, 2 for bad input, 3 if the search
    is undecided or waits for you, 4 if the evidence is incomparable, 5 if a job failed, and 124
    after --timeout.
    """
    Following(backend, False, timeout, memory_gb).finish(search, as_json)


@command(app, panel=SEARCHES_PANEL)
def apply(
    backend: Backend,
    candidate: CandidateId,
    model: Annotated[str, typer.Argument(help="The other model's hub id or folder.")],
    revision: Revision = None,
    name: SearchName = None,
    candidates: Annotated[
        int | None,
        typer.Option(help="How many more to try if the recipe fails. By default, as before."),
    ] = None,
    baseline_server: Annotated[
        str | None,
        typer.Option(
            metavar="NAME[#MODEL]", help="An endpoint that serves MODEL, if that fits no worker."
        ),
    ] = None,
    detach: Detach = False,
    key: RequestKey = None,
    timeout: Timeout = None,
    as_json: Json = False,
    memory_gb: MemoryCap = None,
) -> None:
    """Try a candidate's recipe on another model, such as a fine-tune.

    This starts a search with the same benchmarks and limits, which goes on if the recipe fails. The
    exit codes are those of `wait`.
    """
    following = Following(backend, detach, timeout, memory_gb)
    started = backend.api.apply(
        candidate,
        model_name(model),
        revision=revision,
        name=name,
        candidates=candidates,
        baseline_server=baseline_server,
        key=key,
    )
    following.announce(started)
    following.finish(started.id, as_json)
