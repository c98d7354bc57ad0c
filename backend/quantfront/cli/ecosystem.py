"""The commands for other tools' work: ModelOpt's files, MLflow and NeMo Evaluator Launcher."""

from pathlib import Path
from typing import Annotated

import typer

from quantfront.cli.options import (
    Allow,
    CandidateId,
    Checkpoint,
    Figures,
    Json,
    Scale,
    SearchId,
    Server,
    Token,
)

app = typer.Typer()
_PANEL = "Other tools"
mlflow_app = typer.Typer(help="Export a search to MLflow, or import a run.", no_args_is_help=True)
app.add_typer(mlflow_app, name="mlflow", rich_help_panel=_PANEL)

TrackingUri = Annotated[str, typer.Option(envvar="MLFLOW_TRACKING_URI", help="MLflow's address.")]
ClusterPath = Annotated[str | None, typer.Option(help="As the cluster sees it, if that differs.")]


@app.command(rich_help_panel=_PANEL)
def survey(
    folder: Annotated[
        str, typer.Argument(help="Exports, recipes, results and AutoQuantize state.")
    ],
    as_json: Json = False,
    server: Server = None,
    token: Token = None,
) -> None:
    """List what a folder of earlier work holds. A spec's `earlier_work` goes on from it."""
    from quantfront.cli import planning, setup

    with setup.command():
        planning.survey(folder, as_json, server, token)


@app.command(rich_help_panel=_PANEL)
def launcher(
    candidate: CandidateId,
    task: Annotated[list[str], typer.Option(help="One of the launcher's tasks. Repeatable.")],
    out: Annotated[Path, typer.Option(help="The folder to write the configs into.")],
    slurm_host: Annotated[
        str | None, typer.Option(help="Without it, Docker runs them here.")
    ] = None,
    slurm_account: str | None = None,
    checkpoint_path: ClusterPath = None,
    baseline_path: ClusterPath = None,
    output_dir: ClusterPath = None,
    temperature: float = 0,
    max_tokens: Annotated[int | None, typer.Option(help="By default each task's own.")] = None,
    server: Server = None,
    token: Token = None,
) -> None:
    """Write matched NeMo Evaluator Launcher configs for a candidate and its baseline."""
    from quantfront.cli import launching, setup

    options = {"tasks": task, "slurm_host": slurm_host, "slurm_account": slurm_account}
    paths = {"checkpoint_path": checkpoint_path, "baseline_path": baseline_path}
    sampling = {"temperature": temperature, "max_tokens": max_tokens}
    with setup.command():
        asked = {**options, **paths, **sampling, "output_dir": output_dir}
        launching.write_launch(candidate, out, asked, server, token)


@mlflow_app.command("export")
def export_search(
    search: SearchId,
    tracking_uri: TrackingUri,
    experiment: Annotated[str | None, typer.Option(help="By default one for this search.")] = None,
    as_json: Json = False,
    server: Server = None,
    token: Token = None,
) -> None:
    """Write a run for each candidate. Repeating it updates them."""
    from quantfront.cli import mlflow, setup

    with setup.command():
        mlflow.export(search, tracking_uri, experiment, as_json, server, token)


@mlflow_app.command("import")
def import_run(
    search: SearchId,
    tracking_uri: TrackingUri,
    run: Annotated[str | None, typer.Argument(help="The id of the candidate's run.")] = None,
    baseline: Annotated[str | None, typer.Option(help="The id of the baseline's run.")] = None,
    name: Annotated[str | None, typer.Option(help="The candidate's.")] = None,
    metric: Annotated[str | None, typer.Option(help="Read this metric, and no file.")] = None,
    checkpoint: Checkpoint = None,
    figure: Figures = None,
    scale: Scale = None,
    allow: Allow = None,
    as_json: Json = False,
    server: Server = None,
    token: Token = None,
) -> None:
    """Add an evaluation run to a portfolio, from its files of results or else its metrics."""
    from quantfront.cli import mlflow, setup

    options = {
        "name": name,
        "checkpoint": checkpoint,
        "figures": figure,
        "scale": scale,
        "allow": allow,
    }
    with setup.command():
        mlflow.import_runs(
            search, (baseline, run), tracking_uri, metric, options, as_json, server, token
        )
