"""The commands about checkpoints and runtimes.

`inspect`, `adapt`, `verify` and `choose` take any checkpoint into a runtime. `add`, `check` and
`import-speed` give a search an outside checkpoint, or evidence from an inference server.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from quantfront.cli import exit_codes
from quantfront.cli.backend import Backend
from quantfront.cli.command import CHECKPOINTS_PANEL, command
from quantfront.cli.options import CandidateId, GpuName, Json, Revision, SearchId, TensorParallel

if TYPE_CHECKING:
    from quantfront import schemas
    from quantfront.core.evaluation.speed import SpeedSide

app = typer.Typer()

Folder = Annotated[str, typer.Argument(metavar="DIR", help="A quantized checkpoint's folder.")]
RuntimeOption = Annotated[str, typer.Option(help="vllm, sglang, trtllm or ascend.")]
ContextLength = Annotated[
    int | None, typer.Option(help="Tokens of KV cache to count. The default is 8,192.")
]
DeviceMemory = Annotated[
    float | None, typer.Option(help="One device's memory in GB. The default follows from --gpu.")
]
IntegrationId = Annotated[int, typer.Argument(help="The id that `adapt` printed.")]
EndpointOption = Annotated[
    str | None,
    typer.Option(
        metavar="NAME[#MODEL]",
        help="A running inference server: its name in QUANTFRONT_ENDPOINTS or, without --server, "
        "its URL.",
    ),
]
VllmFlags = Annotated[
    str, typer.Option(help="Flags for a server that the worker starts, as in '--enforce-eager'.")
]


@command(app, panel=CHECKPOINTS_PANEL)
def inspect(
    backend: Backend,
    folder: Folder,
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
    folder: Folder,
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
    from quantfront.cli.output.terminal import report, say
    from quantfront.services.validation import parse

    given = {"path": folder, "runtime": runtime, "gpu": gpu, "tensor_parallel": tp}
    given |= {"context_length": context_length, "memory_gb": memory_gb}
    request = parse(schemas.NewIntegration, given | {"reason": reason, "accept": accept}, "request")
    integration = backend.adapt(request)
    plan = backend.integration_plan(integration.id)
    report(integration, as_json, lambda _: typer.echo(plan, nl=False))
    for finding in integration.findings:
        say(f"{finding.message} {finding.fix}")
    next_step = f"quantfront verify {integration.id} --baseline MODEL"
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
    endpoint: EndpointOption = None,
    flags: VllmFlags = "",
    as_json: Json = False,
) -> None:
    """Check that a checkpoint's quantization takes effect, in the reference loader and a server.

    Exits with 0 if checks passed and none failed, 1 if one failed, 3 if none could run, and 5 if
    the job failed.
    """
    from quantfront import schemas
    from quantfront.cli.output.checkpoints import print_verification
    from quantfront.cli.output.terminal import report, say
    from quantfront.services.validation import parse

    given = {"baseline": baseline, "revision": revision, "start": start, "endpoint": endpoint}
    request = parse(schemas.NewVerification, given | {"flags": flags}, "request")
    job = backend.follow_job(backend.queue_verification(integration, request))
    result = backend.integration(integration)
    report(result, as_json, print_verification)
    if job.state != "succeeded" or not result.verification:
        say(f"The checkpoint was not verified. {job.stuck or job.message}")
        raise typer.Exit(exit_codes.of_job_without_result(job))
    say(f"Next: quantfront choose {result.id} adopt|skip|revise --note TEXT")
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
    report(backend.choose(integration, choice), as_json, print_choice)


@command(app, panel=CHECKPOINTS_PANEL)
def add(
    backend: Backend,
    search: SearchId,
    folder: Folder,
    name: Annotated[
        str | None, typer.Option(help="The candidate's name. The default is the folder's.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Validate and score a checkpoint that was quantized elsewhere, as a search's candidate.

    Exits with 0 if it passes, 1 if it fails or is blocked, 3 if undecided, 4 if incomparable, and 5
    if its job failed.
    """
    from quantfront import schemas
    from quantfront.cli.output.candidates import print_candidate
    from quantfront.cli.output.terminal import report, say
    from quantfront.services.validation import parse

    request = parse(schemas.NewCheckpoint, {"path": folder, "name": name}, "request")
    admission = backend.add_checkpoint(search, request)
    say(admission.message)
    result = backend.follow_search(search)
    added = next(each for each in result.candidates if each.id == admission.candidate_id)
    report(added, as_json, print_candidate)
    say(result.headline)
    raise typer.Exit(_exit_code(result, added))


@command(app, panel=CHECKPOINTS_PANEL)
def check(
    backend: Backend,
    candidate: CandidateId,
    endpoint: EndpointOption = None,
    endpoint_gpu: Annotated[
        str | None,
        typer.Option(
            metavar="GPU",
            help="The GPU behind --endpoint. FP8 and FP4 activations need it to pass.",
        ),
    ] = None,
    baseline_endpoint: EndpointOption = None,
    current_endpoint: Annotated[
        str | None,
        typer.Option(metavar="NAME[#MODEL]", help="The deployment in use today, to compare speed."),
    ] = None,
    flags: VllmFlags = "",
    evaluate: Annotated[bool, typer.Option(help="Score the benchmarks in the server.")] = True,
    speed: Annotated[bool, typer.Option(help="Time the search's workload in the server.")] = True,
    as_json: Json = False,
) -> None:
    """Run a candidate in an inference server. Without --endpoint, a worker starts one.

    Exits with 1 if the server cannot run the checkpoint correctly, 2 if it cannot be reached, and 5
    if the job failed. Otherwise the verdict decides: 0 for a pass, 1 for a fail, 3 if undecided and
    4 if incomparable.
    """
    from quantfront import schemas
    from quantfront.cli.output.candidates import print_candidate
    from quantfront.cli.output.terminal import report, say
    from quantfront.core.base import errors_in
    from quantfront.services.validation import parse

    given = {"endpoint": endpoint, "flags": flags, "evaluate": evaluate, "speed": speed}
    given |= {"baseline_endpoint": baseline_endpoint, "current_endpoint": current_endpoint}
    given["endpoint_gpu"] = endpoint_gpu
    job = backend.queue_check(candidate, parse(schemas.NewCheck, given, "request"))
    assert job.search_id is not None  # a candidate's job belongs to its search
    search = backend.follow_search(job.search_id, own_job_id=job.id)
    checked = next(each for each in search.candidates if each.id == candidate)
    report(checked, as_json, print_candidate)
    result = next((each for each in backend.checks(candidate) if each.job_id == job.id), None)
    if not result:
        say(f"The candidate was not checked. The search is {search.state}.")
        raise typer.Exit(exit_codes.of_job_without_result(backend.api.job(job.id)))
    if result.fault:
        raise typer.Exit(exit_codes.FAILURE)
    if not result.answered:
        say(" ".join(f"{each.message} {each.fix}" for each in errors_in(result.findings)))
        raise typer.Exit(exit_codes.BAD_INPUT)
    raise typer.Exit(_exit_code(search, checked))


@command(app, panel=CHECKPOINTS_PANEL)
def import_speed(
    backend: Backend,
    candidate: CandidateId,
    result: Annotated[
        Path | None,
        typer.Argument(
            help="The candidate's result from `vllm bench serve` or guidellm.",
            exists=True,
            dir_okay=False,
        ),
    ] = None,
    baseline: Annotated[
        Path | None, typer.Option(help="The baseline's result.", exists=True, dir_okay=False)
    ] = None,
    current: Annotated[
        Path | None,
        typer.Option(
            help="The result of the deployment in use today.", exists=True, dir_okay=False
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Add a speed that was measured elsewhere to a candidate."""
    from quantfront.cli.output.candidates import print_candidate
    from quantfront.cli.output.terminal import report
    from quantfront.services.errors import InvalidInput

    given: dict[SpeedSide, Path | None] = {
        "candidate": result,
        "baseline": baseline,
        "current": current,
    }
    files = {side: path for side, path in given.items() if path}
    if not files:
        raise InvalidInput(
            "Give a result for the candidate, the baseline or the current deployment."
        )
    report(backend.import_speeds(candidate, files), as_json, print_candidate)


def _exit_code(search: "schemas.Search", candidate: "schemas.Candidate") -> int:
    if candidate.verdict:
        return exit_codes.BY_VERDICT[candidate.verdict]
    if search.state == "paused":
        return exit_codes.UNDECIDED
    own_jobs = [job for job in search.jobs if job.candidate_id == candidate.id]
    return exit_codes.of_job_without_result(own_jobs[-1]) if own_jobs else exit_codes.FAILURE
