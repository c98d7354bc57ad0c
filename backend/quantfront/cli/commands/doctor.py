"""`doctor`: check this machine's installation."""

import typer

from quantfront.cli import exit_codes
from quantfront.cli.command import OPERATIONS_PANEL, command
from quantfront.cli.options import Json

app = typer.Typer()


@command(app, panel=OPERATIONS_PANEL)
def doctor(as_json: Json = False) -> None:
    """Check versions, GPU, disk, artifacts, database, broker and Slurm. An error exits with 1."""
    from quantfront.cli.diagnostics import diagnose, print_diagnosis
    from quantfront.cli.output.terminal import report

    diagnosis = diagnose()
    report(diagnosis, as_json, print_diagnosis)
    raise typer.Exit(exit_codes.SUCCESS if diagnosis.ok else exit_codes.FAILURE)
