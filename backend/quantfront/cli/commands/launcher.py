"""`launcher`: write the files that score a candidate on a team's own cluster."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from quantfront.cli.backend import Backend
from quantfront.cli.command import OTHER_TOOLS_PANEL, command
from quantfront.cli.options import CandidateId

if TYPE_CHECKING:
    from quantfront import schemas
    from quantfront.interop.nemo_launcher import Launch

app = typer.Typer()

ClusterPath = Annotated[
    str | None, typer.Option(help="This path on the cluster, if it differs from the one here.")
]


@command(app, panel=OTHER_TOOLS_PANEL)
def launcher(
    backend: Backend,
    candidate: CandidateId,
    task: Annotated[list[str], typer.Option(help="A NeMo Evaluator Launcher task. Repeatable.")],
    out: Annotated[Path, typer.Option(help="The folder to write the configs into.")],
    slurm_host: Annotated[
        str | None, typer.Option(help="Slurm's login host. Without it, the launcher uses Docker.")
    ] = None,
    slurm_account: Annotated[str | None, typer.Option(help="The Slurm account to charge.")] = None,
    checkpoint_path: ClusterPath = None,
    baseline_path: ClusterPath = None,
    output_dir: ClusterPath = None,
    temperature: Annotated[float, typer.Option(help="The sampling temperature.")] = 0,
    max_tokens: Annotated[
        int | None, typer.Option(help="The most tokens per answer. The default is each task's own.")
    ] = None,
) -> None:
    """Write NeMo Evaluator Launcher configs that score a candidate and its baseline alike."""
    from quantfront.cli.output.files import write_new_files
    from quantfront.core.deployment.destination import Destination
    from quantfront.core.deployment.runtime_rules import MARLIN_FLAGS
    from quantfront.core.imports.own_checkpoints import served_name
    from quantfront.interop.nemo_launcher import Launch, LaunchedCheckpoint, write_configs
    from quantfront.interop.spec_file import write_spec
    from quantfront.services.errors import Conflict
    from quantfront.services.validation import parse

    chosen = backend.api.candidate(candidate)
    search = backend.api.search(chosen.search_id)
    if not (chosen.serve_command and chosen.checkpoint_digest):
        raise Conflict(
            f"{chosen.name} has no quantized files that passed the gates. Choose a candidate "
            "whose checkpoint is built and passed its file checks."
        )
    if checkpoint_path is None and (chosen.checkpoint_path or "").startswith("s3://"):
        raise Conflict(
            f"The checkpoint of {chosen.name} is in a bucket, and the launcher needs a folder. Run "
            f"`quantfront pull {chosen.id} FOLDER` there, and name it with --checkpoint-path."
        )
    folder = out.absolute()
    model_folder = search.model if search.model.startswith("/") else None
    given = {
        "tasks": task,
        "model": search.model,
        "revision": search.revision,
        "output_dir": str(folder / "results") if output_dir is None else output_dir,
        "checkpoint_path": chosen.checkpoint_path if checkpoint_path is None else checkpoint_path,
        "baseline_path": model_folder if baseline_path is None else baseline_path,
        "slurm_host": slurm_host,
        "slurm_account": slurm_account,
        "temperature": temperature,
        "max_tokens": max_tokens,
    }
    launch = parse(Launch, given, "request")
    serve_flags = shlex.split(chosen.serve_command)
    checkpoint = LaunchedCheckpoint(
        served_name(chosen.id, chosen.checkpoint_digest),
        Destination.of(search.target),
        fp8_cache="--kv-cache-dtype" in serve_flags,
        marlin=any(flag in serve_flags for flag, _ in MARLIN_FLAGS.values()),
    )
    texts = write_configs(launch, checkpoint)
    known = {each.name.casefold() for each in search.target.all_benchmarks}
    joins = all(name.casefold() in known for name in _benchmarks_of(launch))
    if not joins:
        texts = texts | {"track": write_spec(_tracking_spec(search, launch))}
    write_new_files({folder / f"{name}.yaml": text for name, text in texts.items()}, "--out")
    _print_next_steps(folder, launch, chosen, joins)


def _benchmarks_of(launch: "Launch") -> list[str]:
    """The launcher names a task HARNESS.TASK, and its results name it TASK."""
    return [task.rpartition(".")[2] for task in launch.tasks]


def _tracking_spec(search: "schemas.Search", launch: "Launch") -> dict[str, Any]:
    """Return a spec for a search that builds nothing, and only takes the launcher's results."""
    target = search.target
    return {
        "model": search.model,
        "objective": "memory",
        "family": target.family if isinstance(target.family, str) else list(target.family),
        "benchmarks": _benchmarks_of(launch),
        "limit": min(each.limit for each in target.all_benchmarks),
        "rule": target.rule,
        "mode": "track",
    }


def _print_next_steps(
    folder: Path, launch: "Launch", candidate: "schemas.Candidate", joins: bool
) -> None:
    """`joins` says that the candidate's own search has the tasks, and so takes their results."""
    from quantfront.cli.output.hints import command_line
    from quantfront.cli.output.terminal import write

    configs, results = shlex.quote(str(folder)), launch.output_dir.rstrip("/")
    files = f"{results}/candidate --baseline {results}/baseline"
    start = "" if joins else "start a search in track mode and "
    write(f"Run both configs, then {start}import their results:")
    for side in ("baseline", "candidate"):
        write(f"  nemo-evaluator-launcher run --config {configs}/{side}.yaml")
    if joins:
        steps = [f"import {candidate.search_id} {files} --candidate {candidate.id}"]
    else:
        steps = [
            f"search {configs}/track.yaml",
            f"import SEARCH {files} --checkpoint {launch.checkpoint_path} "
            f"--figure active_gb={(candidate.active_bytes or 0) / 1e9:.6g}",
        ]
    for step in steps:
        write(f"  {command_line(step)}")
    write("For later candidates, skip the baseline's run and --baseline: the search keeps it.")
