"""`mlflow export` and `mlflow import`: copy a search to MLflow, and evaluation runs from it."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer

from quantfront.cli.backend import Backend
from quantfront.cli.command import OTHER_TOOLS_PANEL, command
from quantfront.cli.options import (
    Allow,
    CheckpointLocation,
    CostFigures,
    EvaluatedCandidate,
    Json,
    Scale,
    SearchId,
)

if TYPE_CHECKING:
    from quantfront import schemas
    from quantfront.interop.mlflow_server import MlflowServer

app = typer.Typer()
mlflow_app = typer.Typer(help="Export a search to MLflow, or import a run.", no_args_is_help=True)
app.add_typer(mlflow_app, name="mlflow", rich_help_panel=OTHER_TOOLS_PANEL)

TrackingUri = Annotated[
    str, typer.Option(envvar="MLFLOW_TRACKING_URI", help="The MLflow tracking server's address.")
]


@command(mlflow_app, "export")
def export_search(
    backend: Backend,
    search: SearchId,
    tracking_uri: TrackingUri,
    experiment: Annotated[
        str | None, typer.Option(help="The experiment's name. The default is named for the search.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Write an MLflow run for each candidate of a search. Exporting again updates those runs."""
    from quantfront.cli.output.mlflow import ExportedRun, MlflowExport, print_export
    from quantfront.cli.output.terminal import report
    from quantfront.services.reports.mlflow_runs import record_of

    with _connect(tracking_uri) as tracking:
        exported = backend.api.search(search)
        records = [
            record_of(exported, each, _recipe_of(backend, each)) for each in exported.candidates
        ]
        experiment = experiment or f"Quantfront search {exported.id}: {exported.model}"
        written = tracking.write_runs(experiment, records)
    runs = [
        ExportedRun(candidate_id=candidate.id, run_id=run_id, created=created)
        for candidate, (run_id, created) in zip(exported.candidates, written, strict=True)
    ]
    report(MlflowExport(experiment=experiment, runs=runs), as_json, print_export)


@command(mlflow_app, "import")
def import_run(
    backend: Backend,
    search: SearchId,
    tracking_uri: TrackingUri,
    run: Annotated[str | None, typer.Argument(help="The id of the candidate's run.")] = None,
    baseline: Annotated[str | None, typer.Option(help="The id of the baseline's run.")] = None,
    name: Annotated[str | None, typer.Option(help="The candidate's name.")] = None,
    metric: Annotated[
        str | None, typer.Option(help="Read this metric, instead of the run's files.")
    ] = None,
    checkpoint: CheckpointLocation = None,
    figure: CostFigures = None,
    candidate_id: EvaluatedCandidate = None,
    scale: Scale = None,
    allow: Allow = None,
    as_json: Json = False,
) -> None:
    """Add an MLflow run to a search, from the run's files of results or else its metrics."""
    from quantfront import schemas
    from quantfront.cli.output.imports import report_import
    from quantfront.services.errors import InvalidInput
    from quantfront.services.reports.mlflow_runs import score_table
    from quantfront.services.validation import parse

    given = {
        "name": name,
        "checkpoint": checkpoint,
        "figures": figure,
        "candidate_id": candidate_id,
    }
    options = parse(schemas.ImportOptions, given | {"scale": scale, "allow": allow}, "import")
    benchmarks = [each.name for each in backend.api.search(search).target.all_benchmarks]
    with _connect(tracking_uri) as tracking, TemporaryDirectory() as scratch:

        def download(run_id: str, side: str, row_name: str | None = None) -> Path:
            """Return a folder with the run's results files, or with its metrics as a table."""
            folder = Path(scratch, side)
            folder.mkdir()
            fetched = tracking.fetch(run_id, None if metric else folder)
            if fetched.is_from_quantfront:
                raise InvalidInput(
                    f"Quantfront exported run {run_id}, so it is no new evidence. Import a run "
                    "that an evaluation tool logged."
                )
            if not fetched.has_files:
                table = score_table(row_name or fetched.name, fetched.metrics, benchmarks, metric)
                (folder / "scores.csv").write_text(table, "utf-8")
            return folder

        result = backend.api.import_results(
            search,
            baseline=download(baseline, "baseline") if baseline else None,
            candidate=download(run, "candidate", name) if run else None,
            **options.model_dump(exclude_defaults=True),
        )
    report_import(result, as_json)


@contextmanager
def _connect(uri: str) -> Iterator["MlflowServer"]:
    """Yield the MLflow server at `uri`. Its errors within the block are reported as bad input."""
    from quantfront.cli.extras import how_to_install
    from quantfront.interop.mlflow_server import MlflowServer, TrackingError
    from quantfront.services.errors import InvalidInput

    if not find_spec("mlflow"):
        raise InvalidInput(f"This command needs the mlflow extra. {how_to_install('mlflow')}")
    if not uri.startswith(("http://", "https://", "databricks")):
        raise InvalidInput("--tracking-uri must start with http:// or https://.")
    try:
        yield MlflowServer(uri)
    except TrackingError as error:
        raise InvalidInput(str(error)) from error


def _recipe_of(backend: Backend, candidate: "schemas.Candidate") -> str | None:
    """Return the ModelOpt recipe of a candidate that Quantfront builds, and None for any other."""
    if not candidate.setup or candidate.selection == "baseline" or candidate.stage == "refused":
        return None
    return backend.api.modelopt_recipe(candidate.id)
