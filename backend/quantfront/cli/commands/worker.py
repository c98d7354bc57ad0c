"""`worker`: run queued jobs on this machine."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from quantfront.cli.command import OPERATIONS_PANEL, command
from quantfront.cli.options import MemoryCap

app = typer.Typer()


@command(app, panel=OPERATIONS_PANEL)
def worker(
    slot: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=GPUS", help="A set of GPUs for one job, such as big=0,1."),
    ] = None,
    cpu: Annotated[bool, typer.Option("--cpu", help="Use no GPU.")] = False,
    name: Annotated[
        str | None, typer.Option(help="The worker's name. The default is the host name.")
    ] = None,
    memory_gb: MemoryCap = None,
    alive_file: Annotated[
        Path | None,
        typer.Option(
            help="A file to keep touching while the database answers, for a liveness probe."
        ),
    ] = None,
    idle_seconds: Annotated[
        float | None, typer.Option(min=1, help="Exit after this long without a job.")
    ] = None,
    # The name of the Slurm allocation that this worker runs in. Only batch scripts give it.
    allocation: Annotated[str | None, typer.Option(hidden=True)] = None,
) -> None:
    """Run jobs: one at a time on each GPU, or on each --slot, or else on the CPU."""
    from quantfront.cli.extras import NO_WORKER, can_run_jobs
    from quantfront.cli.workspace import open_workspace
    from quantfront.services.errors import InvalidInput
    from quantfront_worker.jobs.allocation import work_in_allocation
    from quantfront_worker.jobs.devices import plan_slots
    from quantfront_worker.jobs.worker import work

    if not can_run_jobs():
        raise InvalidInput(NO_WORKER)
    logging.getLogger("quantfront_worker").setLevel(logging.INFO)
    if allocation:
        work_in_allocation(open_workspace(), allocation, idle_seconds, cpu=cpu)
        return
    slots = plan_slots(name, slot or [], cpu=cpu, memory_gb=memory_gb)
    work(open_workspace(), slots, alive_file=alive_file, idle_seconds=idle_seconds)
