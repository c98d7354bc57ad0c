"""Start a worker."""

import logging
from pathlib import Path

from quantfront.cli.setup import NO_WORKER, can_run_jobs, open_workspace
from quantfront.services.errors import InvalidInput
from quantfront_worker.jobs.devices import plan_stations
from quantfront_worker.jobs.worker import work


def worker(
    name: str | None, slots: list[str], cpu: bool, memory_gb: float | None, alive_file: Path | None
) -> None:
    if not can_run_jobs():
        raise InvalidInput(NO_WORKER)
    logging.getLogger("quantfront_worker").setLevel(logging.INFO)
    stations = plan_stations(name, slots, cpu=cpu, memory_gb=memory_gb)
    work(open_workspace(), stations, alive_file=alive_file)
