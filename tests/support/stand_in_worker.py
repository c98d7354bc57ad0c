"""A real worker with scripted steps, named for its process id. It notes each commit in a file."""

import os
import sys
from pathlib import Path

import typer

from quantfront.cli.errors import reporting_errors
from quantfront.cli.workspace import open_workspace
from quantfront.services.jobs import claims
from quantfront.services.searches import loop
from quantfront_worker.jobs.devices import plan_slots
from quantfront_worker.jobs.worker import work
from tests.support import stand_in_step

LEDGER = Path(sys.argv.pop())
complete = claims.complete


def noting(workspace, claim, result):
    if committed := complete(workspace, claim, result):
        with LEDGER.open("a") as ledger:
            ledger.write(f"{claim.job_id} {claim.attempt}\n")
    return committed


def main():
    claims.complete = noting
    loop._PLANNING_SECONDS = 5  # until another takes over the planning of a worker that was killed
    with reporting_errors():
        workspace = open_workspace()
        behaviour = "forking" if workspace.artifacts.is_remote else "scripted"
        step = [sys.executable, stand_in_step.__file__, behaviour]
        work(workspace, plan_slots(str(os.getpid()), [], cpu=True), step)


if __name__ == "__main__":
    typer.run(main)
