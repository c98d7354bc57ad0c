"""The commands about checkpoints and runtimes. Each imports what it needs when it runs."""

from pathlib import Path
from typing import Annotated

import typer

from quantfront.cli.options import CandidateId, Gpu, Json, Ranks, SearchId, Server, Token

app = typer.Typer()
_PANEL = "Checkpoints and runtimes"

Folder = Annotated[str, typer.Argument(metavar="DIR", help="A quantized checkpoint's folder.")]
Runtime = Annotated[str, typer.Option(help="vllm, sglang, trtllm or ascend.")]
Context = Annotated[int | None, typer.Option(help="Tokens of KV cache to count. By default 8,192.")]
Memory = Annotated[float | None, typer.Option(help="Of one device. By default the GPU's.")]
IntegrationId = Annotated[int, typer.Argument(help="As `adapt` printed it.")]
Endpoint = Annotated[
    str | None,
    typer.Option(metavar="NAME[#MODEL]", help="A listed endpoint or, without --server, a URL."),
]
Flags = Annotated[str, typer.Option(help="For a vLLM that is started, as in '--enforce-eager'.")]
_SPEEDS = "A result of `vllm bench serve` or guidellm"


@app.command(rich_help_panel=_PANEL)
def inspect(
    folder: Folder,
    runtime: Runtime = "vllm",
    gpu: Gpu = "H100",
    tp: Ranks = 1,
    context_length: Context = None,
    memory_gb: Memory = None,
    as_json: Json = False,
    server: Server = None,
    token: Token = None,
) -> None:
    """Assess a checkpoint for a runtime, from its headers. Nothing is changed.

    Exits with 0 if no finding is an error, 1 if one is, and 2 for bad input.
    """
    from quantfront.cli import integrating, setup

    asked = {"path": folder, "runtime": runtime, "gpu": gpu, "tensor_parallel": tp}
    asked |= {"context_length": context_length, "memory_gb": memory_gb}
    with setup.command():
        integrating.inspect(asked, as_json, server, token)


@app.command(rich_help_panel=_PANEL)
def adapt(
    folder: Folder,
    reason: Annotated[str, typer.Option(help="Why you decided to go on. It is recorded.")],
    accept: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Consent to a fallback. Repeatable.")
    ] = None,
    runtime: Runtime = "vllm",
    gpu: Gpu = "H100",
    tp: Ranks = 1,
    context_length: Context = None,
    memory_gb: Memory = None,
    as_json: Json = False,
    server: Server = None,
    token: Token = None,
) -> None:
    """Record your decision to go on with a checkpoint, and print its integration plan."""
    from quantfront.cli import integrating, setup

    asked = {"path": folder, "runtime": runtime, "gpu": gpu, "tensor_parallel": tp}
    asked |= {"context_length": context_length, "memory_gb": memory_gb}
    with setup.command():
        integrating.adapt(asked | {"reason": reason, "accept": accept}, as_json, server, token)


@app.command(rich_help_panel=_PANEL)
def verify(
    integration: IntegrationId,
    baseline: Annotated[
        str | None, typer.Option(help="The model that it was made from: a hub id or a folder.")
    ] = None,
    revision: Annotated[str | None, typer.Option(help="Of a hub model.")] = None,
    start: Annotated[bool, typer.Option("--start", help="Start vLLM on a worker.")] = False,
    endpoint: Endpoint = None,
    flags: Flags = "",
    as_json: Json = False,
    server: Server = None,
    token: Token = None,
) -> None:
    """Show that its quantization takes effect, in the reference loader and in a real server.

    Exits with 0 if checks passed and none failed, 1 if one failed, and 3 if none could run.
    """
    from quantfront.cli import integrating, setup

    asked = {"baseline": baseline, "revision": revision, "start": start, "endpoint": endpoint}
    with setup.command():
        integrating.verify(integration, asked | {"flags": flags}, as_json, server, token)


@app.command(rich_help_panel=_PANEL)
def choose(
    integration: IntegrationId,
    outcome: Annotated[str, typer.Argument(help="adopt, skip or revise.")],
    note: Annotated[str, typer.Option(help="Shown for the next model of this structure.")] = "",
    as_json: Json = False,
    server: Server = None,
    token: Token = None,
) -> None:
    """Adopt an integration with its fallbacks, skip quantization, or revise and iterate."""
    from quantfront.cli import integrating, setup

    with setup.command():
        integrating.choose(integration, {"outcome": outcome, "note": note}, as_json, server, token)


@app.command(rich_help_panel=_PANEL)
def add(
    search: SearchId,
    folder: Folder,
    name: Annotated[str | None, typer.Option(help="By default the folder's.")] = None,
    as_json: Json = False,
    server: Server = None,
    token: Token = None,
) -> None:
    """Gate and score a checkpoint that was made elsewhere, in a search's portfolio.

    Exits with 0 if it passes, 1 if it fails or is blocked, 3 if undecided and 4 if incomparable.
    """
    from quantfront.cli import checking, setup

    with setup.command():
        checking.add(search, {"path": folder, "name": name}, as_json, server, token)


@app.command(rich_help_panel=_PANEL)
def check(
    candidate: CandidateId,
    endpoint: Endpoint = None,
    baseline_endpoint: Endpoint = None,
    current_endpoint: Annotated[
        str | None, typer.Option(metavar="NAME[#MODEL]", help="The deployment in use today.")
    ] = None,
    flags: Flags = "",
    evaluate: Annotated[bool, typer.Option(help="Score the benchmarks there.")] = True,
    speed: Annotated[bool, typer.Option(help="Measure the search's workload there.")] = True,
    as_json: Json = False,
    server: Server = None,
    token: Token = None,
) -> None:
    """Run a candidate in a real server. Without --endpoint, a worker starts vLLM.

    Exits with 1 for a deployment fault, 2 if it cannot be reached, and else by its verdict.
    """
    from quantfront.cli import checking, setup

    asked = {"endpoint": endpoint, "flags": flags, "evaluate": evaluate, "speed": speed}
    asked |= {"baseline_endpoint": baseline_endpoint, "current_endpoint": current_endpoint}
    with setup.command():
        checking.check(candidate, asked, as_json, server, token)


@app.command(rich_help_panel=_PANEL)
def import_speed(
    candidate: CandidateId,
    result: Annotated[
        Path | None, typer.Argument(help=f"{_SPEEDS}.", exists=True, dir_okay=False)
    ] = None,
    baseline: Annotated[
        Path | None, typer.Option(help="The baseline's.", exists=True, dir_okay=False)
    ] = None,
    current: Annotated[
        Path | None,
        typer.Option(help="That of the deployment in use today.", exists=True, dir_okay=False),
    ] = None,
    as_json: Json = False,
    server: Server = None,
    token: Token = None,
) -> None:
    """Add a speed that was measured elsewhere to a candidate."""
    from quantfront.cli import checking, setup

    with setup.command():
        checking.import_speed(candidate, (result, baseline, current), as_json, server, token)
