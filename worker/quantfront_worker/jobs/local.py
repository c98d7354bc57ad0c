"""The worker that runs beside the embedded database, and polls it."""

import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from filelock import FileLock, Timeout

from quantfront.services import jobs
from quantfront.services.workspace import Workspace
from quantfront_worker.jobs.runner import STEP_COMMAND, Runner

log = logging.getLogger(__name__)

NAME = "local"
_POLL_SECONDS = 0.2


@contextmanager
def local_worker(
    workspace: Workspace, search_id: int | None = None, command: Sequence[str] = STEP_COMMAND
) -> Iterator[None]:
    """Run jobs, or those of one search, until the block ends. An unfinished job is handed back."""
    stop = threading.Event()
    runner = Runner(workspace, stop, command)
    thread = threading.Thread(target=_work, args=(workspace, runner, stop, search_id), daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def _work(
    workspace: Workspace, runner: Runner, stop: threading.Event, search_id: int | None
) -> None:
    # Processes that share a home take turns, a job at a time. So whoever holds the lock knows that
    # a job marked as running has no worker, and need not wait for its lease to end.
    turn = FileLock(workspace.settings.home / "worker.lock", blocking=False)
    while not stop.is_set():
        claim = None
        try:
            with turn:
                jobs.recover(workspace, dead_worker=NAME)
                if claim := jobs.claim(workspace, NAME, search_id):
                    runner.run(claim)
        except Timeout:
            pass
        except Exception:
            log.exception("The worker could not reach its database, and will try again.")
            stop.wait(5)
        if not claim:
            stop.wait(_POLL_SECONDS)
