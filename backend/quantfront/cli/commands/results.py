"""`compare` and `import`: judge evaluation results that other tools produced."""

from pathlib import Path
from typing import Annotated

import typer

from quantfront.cli import exit_codes
from quantfront.cli.backend import Backend
from quantfront.cli.command import OTHER_TOOLS_PANEL, command
from quantfront.cli.options import (
    Allow,
    BaselineName,
    CheckpointLocation,
    CostFigures,
    EvaluatedCandidate,
    Json,
    Scale,
    SearchId,
    TokenizerFile,
)

app = typer.Typer()

_RESULTS = "An evaluation tool's results, as a file or a folder, or a CSV of scores."

CandidateName = Annotated[
    str | None, typer.Option(help="The candidate's name or, in a table of scores, its row's.")
]


@command(app, panel=OTHER_TOOLS_PANEL)
def compare(
    baseline: Annotated[Path, typer.Argument(help=_RESULTS)],
    candidate: Annotated[Path, typer.Argument(help="The quantized model's results.")],
    limit: Annotated[
        float,
        typer.Option(help="The largest acceptable drop, in pp, or in % for other metrics."),
    ] = 1,
    rule: Annotated[
        str,
        typer.Option(
            help="measured passes a drop under the limit whose 95% interval rules out twice the "
            "limit, and leaves a close call undecided. certified passes or fails only by the "
            "whole interval."
        ),
    ] = "measured",
    length_limit: Annotated[
        float, typer.Option(help="How much longer the candidate's answers may be, in percent.")
    ] = 5,
    benchmark: Annotated[
        list[str] | None, typer.Option(help="Compare only this benchmark. Repeatable.")
    ] = None,
    metric: Annotated[
        str | None,
        typer.Option(
            metavar="NAME[,FILTER]", help="The metric to compare. The default is each task's first."
        ),
    ] = None,
    published: Annotated[
        list[str] | None,
        typer.Option(metavar="BENCHMARK=SCORE", help="A published score to check the baseline by."),
    ] = None,
    name: CandidateName = None,
    baseline_name: BaselineName = None,
    scale: Scale = None,
    allow: Allow = None,
    tokenizer: TokenizerFile = None,
    as_json: Json = False,
) -> None:
    """Judge a quantized model's evaluation results against its baseline's.

    Exits with 0 for a pass, 1 for a fail, 2 for bad input, 3 if the verdict is undecided, and 4 if
    the runs are incomparable.
    """
    from quantfront import schemas
    from quantfront.cli.output.imports import print_comparison
    from quantfront.cli.output.terminal import report
    from quantfront.interop.results.discovery import result_files
    from quantfront.services.imports import comparisons
    from quantfront.services.validation import parse

    given = {
        "limit": limit,
        "rule": rule,
        "length_limit": length_limit,
        "benchmark": benchmark,
        "metric": metric,
        "published": published,
        "name": name,
        "baseline_name": baseline_name,
        "scale": scale,
        "allow": allow,
    }
    options = parse(schemas.CompareOptions, given, "comparison")
    files = comparisons.ResultFiles(
        result_files(baseline, look_around=True),
        result_files(candidate, look_around=True),
        _tokenizer_file(tokenizer),
    )
    result = comparisons.compare(files, options)
    report(result, as_json, print_comparison)
    raise typer.Exit(exit_codes.BY_VERDICT[result.verdict])


@command(app, "import", panel=OTHER_TOOLS_PANEL)
def import_results(
    backend: Backend,
    search: SearchId,
    candidate: Annotated[Path | None, typer.Argument(help=_RESULTS)] = None,
    baseline: Annotated[
        Path | None, typer.Option(help="The baseline's results. They are kept for later imports.")
    ] = None,
    candidate_id: EvaluatedCandidate = None,
    name: CandidateName = None,
    checkpoint: CheckpointLocation = None,
    figure: CostFigures = None,
    baseline_name: BaselineName = None,
    scale: Scale = None,
    allow: Allow = None,
    tokenizer: TokenizerFile = None,
    preview: Annotated[
        bool, typer.Option("--preview", help="Show what would be added, and store nothing.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Add evaluation results to a search, as new candidates or to one that it built.

    Either all are stored, or none. Exits with 0 once they are stored, whatever their verdicts, and
    2 if they are refused.
    """
    from quantfront import schemas
    from quantfront.cli.output.imports import report_import
    from quantfront.cli.output.next_steps import say_next_steps
    from quantfront.services.validation import parse

    given = {
        "name": name,
        "candidate_id": candidate_id,
        "checkpoint": checkpoint,
        "figures": figure,
        "allow": allow,
        "baseline_name": baseline_name,
        "scale": scale,
        "preview": preview,
    }
    options = parse(schemas.ImportOptions, given, "import").model_dump(exclude_defaults=True)
    result = backend.api.import_results(
        search, candidate, baseline=baseline, tokenizer=_tokenizer_file(tokenizer), **options
    )
    report_import(result, as_json, is_preview=preview)
    say_next_steps(backend.api.search(search))


def _tokenizer_file(path: Path | None) -> Path | None:
    """Resolve `--tokenizer`, which may name the folder that holds tokenizer.json."""
    from quantfront.interop.results.discovery import TOKENIZER

    return path / TOKENIZER if path and path.is_dir() else path
