"""`inspect`, `adapt`, `verify` and `choose`: take any checkpoint into a runtime."""

from typing import Annotated

import typer

from quantfront.cli import exit_codes
from quantfront.cli.backend import Backend
from quantfront.cli.command import CHECKPOINTS_PANEL, command
from quantfront.cli.options import (
    CheckpointFolder,
    Endpoint,
    GpuName,
    Json,
    Revision,
    ServerFlags,
    TensorParallel,
)

app = typer.Typer()

RuntimeOption = Annotated[str, typer.Option(help="vllm, sglang, trtllm or ascend.")]
ContextLength = Annotated[
    int | None, typer.Option(help="Tokens of KV cache to count. The default is 8,192.")
]
DeviceMemory = Annotated[
    float | None, typer.Option(help="One device's memory in GB. The default follows from --gpu.")
]
IntegrationId = Annotated[int, typer.Argument(help="The id that `adapt` printed.")]


@command(app, panel=CHECKPOINTS_PANEL)
def inspect(
    backend: Backend,
    folder: CheckpointFolder,
    runtime: RuntimeOption = "vllm",
    gpu: GpuName = "H100",
    tp: TensorParallel = 1,
    context_length: ContextLength = None,
    memory_gb: DeviceMemory = None,
    as_json: Json = False,
) -> None:
    """Assess whether a runtime can load a checkpoint, from its headers. Nothing is changed.

    Exits with 0 if no finding is an error, 1 if one is, and 2 for bad input.
    """
    from quantfront import schemas
    from quantfront.cli.output.checkpoints import print_inspection
    from quantfront.cli.output.terminal import report
    from quantfront.services.validation import parse

    given = {"path": folder, "runtime": runtime, "gpu": gpu, "tensor_parallel": tp}
    given |= {"context_length": context_length, "memory_gb": memory_gb}
    inspection = backend.inspect(parse(schemas.NewInspection, given, "request"))
    report(inspection, as_json, print_inspection)
    raise typer.Exit(exit_codes.SUCCESS if inspection.ok else exit_codes.FAILURE)


@command(app, panel=CHECKPOINTS_PANEL)
def adapt(
    backend: Backend,
    folder: CheckpointFolder,
    reason: Annotated[str, typer.Option(help="Why you decided to go on, for the record.")],
    accept: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ID", help="Accept a slower fallback path that `inspect` listed. Repeatable."
        ),
    ] = None,
    runtime: RuntimeOption = "vllm",
    gpu: GpuName = "H100",
    tp: TensorParallel = 1,
    context_length: ContextLength = None,
    memory_gb: DeviceMemory = None,
    as_json: Json = False,
) -> None:
    """Start bringing an inspected checkpoint into a runtime, and print the plan for loading it."""
    from quantfront import schemas
    from quantfront.cli.output.hints import command_line
    from quantfront.cli.output.terminal import report, say
    from quantfront.services.validation import parse

    given = {"path": folder, "runtime": runtime, "gpu": gpu, "tensor_parallel": tp}
    given |= {"context_length": context_length, "memory_gb": memory_gb}
    request = parse(schemas.NewIntegration, given | {"reason": reason, "accept": accept}, "request")
    integration = backend.api.adapt(request.model_dump(mode="json"))
    plan = backend.api.integration_plan(integration.id)
    report(integration, as_json, lambda _: typer.echo(plan, nl=False))
    for finding in integration.findings:
        say(f"{finding.message} {finding.fix}")
    next_step = command_line(f"verify {integration.id} --baseline MODEL")
    say(f"This is integration {integration.id}. Next: {next_step}")


@command(app, panel=CHECKPOINTS_PANEL)
def verify(
    backend: Backend,
    integration: IntegrationId,
    baseline: Annotated[
        str | None,
        typer.Option(help="The model that the checkpoint was made from: a hub id or a folder."),
    ] = None,
    revision: Revision = None,
    start: Annotated[bool, typer.Option("--start", help="Start the runtime on a worker.")] = False,
    endpoint: Endpoint = None,
    flags: ServerFlags = "",
    as_json: Json = False,
) -> None:
    """Check that a checkpoint's quantization takes effect, in the reference loader and a server.

    Exits with 0 if checks passed and none failed, 1 if one failed, 3 if none could run, and 5 if
    the job failed.
    """
    from quantfront.cli.output.checkpoints import print_verification
    from quantfront.cli.output.hints import command_line
    from quantfront.cli.output.terminal import report, say

    given = {"baseline": baseline, "revision": revision, "start": start, "endpoint": endpoint}
    job = backend.follow_job(backend.api.verify(integration, given | {"flags": flags}).id)
    result = backend.api.integration(integration)
    report(result, as_json, print_verification)
    if job.state != "succeeded" or not result.verification:
        say(f"The checkpoint was not verified. {job.stuck or job.message}")
        raise typer.Exit(exit_codes.of_job_without_result(job))
    say(f"Next: {command_line(f'choose {result.id} adopt|skip|revise --note TEXT')}")
    if result.verification.failures:
        raise typer.Exit(exit_codes.FAILURE)
    if not result.verification.having("passed"):
        raise typer.Exit(exit_codes.UNDECIDED)


@command(app, panel=CHECKPOINTS_PANEL)
def choose(
    backend: Backend,
    integration: IntegrationId,
    outcome: Annotated[str, typer.Argument(help="adopt, skip or revise.")],
    note: Annotated[
        str, typer.Option(help="A note to show when the next model of this structure is inspected.")
    ] = "",
    as_json: Json = False,
) -> None:
    """End what `adapt` began: adopt the checkpoint, skip quantization, or revise and retry."""
    from quantfront import schemas
    from quantfront.cli.output.checkpoints import print_choice
    from quantfront.cli.output.terminal import report
    from quantfront.services.validation import parse

    choice = parse(schemas.NewChoice, {"outcome": outcome, "note": note}, "choice")
    report(backend.api.choose(integration, choice.outcome, choice.note), as_json, print_choice)
