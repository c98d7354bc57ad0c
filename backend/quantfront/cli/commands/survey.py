"""`survey`: list the earlier quantization work that a search could start from."""

from typing import Annotated

import typer

from quantfront.cli.backend import Backend
from quantfront.cli.command import OTHER_TOOLS_PANEL, command
from quantfront.cli.options import Json

app = typer.Typer()


@command(app, panel=OTHER_TOOLS_PANEL)
def survey(
    backend: Backend,
    folder: Annotated[
        str, typer.Argument(help="A folder of exports, recipes, results and AutoQuantize state.")
    ],
    as_json: Json = False,
) -> None:
    """List the checkpoints, recipes and results in a folder of earlier quantization work.

    To start a search from them, name the folder under `earlier_work` in its spec.
    """
    from quantfront.cli.output.plans import print_survey
    from quantfront.cli.output.terminal import report

    report(backend.api.survey(folder), as_json, print_survey)
