"""`add`, `check` and `import-speed`: give a search a checkpoint, or evidence from a server."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from quantfront.cli import exit_codes
from quantfront.cli.backend import Backend
from quantfront.cli.command import CHECKPOINTS_PANEL, command
from quantfront.cli.options import (
    CandidateId,
    CheckpointFolder,
    Endpoint,
    Json,
    SearchId,
    ServerFlags,
)

if TYPE_CHECKING:
    from quantfront import schemas

app = typer.Typer()


@command(app, panel=CHECKPOINTS_PANEL)
def add(
    backend: Backend,
    search: SearchId,
    folder: CheckpointFolder,
    name: Annotated[
        str | None, typer.Option(help="The candidate's name. The default is the folder's.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Validate and score a checkpoint that was quantized elsewhere, as a search's candidate.

    Exits with 0 if it passes, 1 if it fails or is blocked, 3 if undecided, 4 if incomparable, and 5
    if its job failed.
    """
    from quantfront.cli.output.candidates import print_candidate
    from quantfront.cli.output.terminal import report, say

    admission = backend.api.add_checkpoint(search, folder, name=name)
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
    endpoint: Endpoint = None,
    endpoint_gpu: Annotated[
        str | None,
        typer.Option(
            metavar="GPU",
            help="The GPU behind --endpoint. FP8 and FP4 activations need it to pass.",
        ),
    ] = None,
    baseline_endpoint: Endpoint = None,
    current_endpoint: Annotated[
        str | None,
        typer.Option(metavar="NAME[#MODEL]", help="The deployment in use today, to compare speed."),
    ] = None,
    flags: ServerFlags = "",
    evaluate: Annotated[bool, typer.Option(help="Score the benchmarks in the server.")] = True,
    speed: Annotated[bool, typer.Option(help="Time the search's workload in the server.")] = True,
    as_json: Json = False,
) -> None:
    """Run a candidate in an inference server. Without --endpoint, a worker starts one.

    Exits with 1 if the server cannot run the checkpoint correctly, 2 if any server cannot be
    reached, and 5 if the job failed. Otherwise the verdict decides: 0 for a pass, 1 for a fail, 3
    if undecided and 4 if incomparable.
    """
    from quantfront.cli.output.candidates import print_candidate
    from quantfront.cli.output.terminal import report, say
    from quantfront.core.evaluation.serving import UNREACHABLE

    given = {"endpoint": endpoint, "flags": flags, "evaluate": evaluate, "speed": speed}
    given |= {"baseline_endpoint": baseline_endpoint, "current_endpoint": current_endpoint}
    given["endpoint_gpu"] = endpoint_gpu
    job = backend.api.check(candidate, given)
    assert job.search_id is not None  # a candidate's job belongs to its search
    search = backend.follow_search(job.search_id, own_job_id=job.id)
    checked = next(each for each in search.candidates if each.id == candidate)
    report(checked, as_json, print_candidate)
    result = next((each for each in backend.api.checks(candidate) if each.job_id == job.id), None)
    if not result:
        say(f"The candidate was not checked. The search is {search.state}.")
        raise typer.Exit(exit_codes.of_job_without_result(backend.api.job(job.id)))
    if result.fault:
        raise typer.Exit(exit_codes.FAILURE)
    if result.was_interrupted or not result.answered:  # the verdict may still be a simulated one
        causes = (f for f in result.findings if f.severity == "error" or f.code == UNREACHABLE)
        say(" ".join(f"{each.message} {each.fix}" for each in causes))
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

    if not (result or baseline or current):
        raise InvalidInput(
            "Give a result for the candidate, the baseline or the current deployment."
        )
    changed = backend.api.import_speeds(candidate, result, baseline=baseline, current=current)
    report(changed, as_json, print_candidate)


def _exit_code(search: "schemas.Search", candidate: "schemas.Candidate") -> int:
    if candidate.verdict:
        return exit_codes.BY_VERDICT[candidate.verdict]
    if search.state == "paused":
        return exit_codes.UNDECIDED
    own_jobs = [job for job in search.jobs if job.candidate_id == candidate.id]
    return exit_codes.of_job_without_result(own_jobs[-1]) if own_jobs else exit_codes.FAILURE
