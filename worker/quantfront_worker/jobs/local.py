"""The worker that runs inside the server or the CLI when the database is the embedded SQLite."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from functools import partial

from filelock import FileLock, Timeout

from quantfront.core.jobs.scheduling import Slot
from quantfront.services.jobs import claims
from quantfront.services.jobs.reconciler import in_background, reconciling
from quantfront.services.workspace import Workspace
from quantfront.store.database import OUTAGE
from quantfront_worker.jobs.devices import local_slot, visible_gpus
from quantfront_worker.jobs.runner import STEP_COMMAND, Runner

_PREFIX = "local:"
_POLL_SECONDS = 0.2


def this_machine(memory_gb: float | None = None) -> Slot:
    """Describe the slot that `local_worker` would run jobs on."""
    return local_slot("this machine", visible_gpus(), memory_gb).slot


@contextmanager
def local_worker(
    workspace: Workspace,
    search_id: int | None = None,
    command: Sequence[str] = STEP_COMMAND,
    job_id: int | None = None,
    memory_gb: float | None = None,
) -> Iterator[None]:
    """Run jobs in the background until the block ends, and then requeue an unfinished one.

    `search_id` or `job_id` limits the worker to that search's jobs, or to that one job.
    """
    stop = threading.Event()
    all_devices = local_slot(f"{_PREFIX}{os.getpid()}", visible_gpus(), memory_gb)
    runner = Runner(workspace, all_devices, stop, command)
    work = partial(_work, workspace, partial(runner.take, search_id=search_id, job_id=job_id), stop)
    with (
        reconciling(workspace, [all_devices.slot]),
        nullcontext() if search_id else profiler(workspace, command),
        closing(runner),
        in_background(work, stop),
    ):
        yield


@contextmanager
def profiler(workspace: Workspace, command: Sequence[str] = STEP_COMMAND) -> Iterator[None]:
    """Run the jobs that read a model's structure for cost estimates, until the block ends.

    They get a CPU slot of their own, so that they never wait behind a quantization job.
    """
    stop = threading.Event()
    runner = Runner(workspace, local_slot(f"plans:{os.getpid()}", []), stop, command)

    def work() -> None:
        while runner.take(kind="structure") or not stop.wait(_POLL_SECONDS):
            pass

    with closing(runner), in_background(work, stop):
        yield


@contextmanager
def previewing(workspace: Workspace) -> Iterator[None]:
    """Leave jobs to Slurm until the block ends, except those that a person's preview waits for."""
    with reconciling(workspace), profiler(workspace):
        yield


def _work(workspace: Workspace, take: Callable[[], bool], stop: threading.Event) -> None:
    # Only one of the processes that share a home runs a job at a time. So the holder of this lock
    # knows that a local job marked as running has no worker, and need not wait for its lease.
    turn = FileLock(workspace.settings.home / "worker.lock", blocking=False)
    while not stop.is_set():
        worked = False
        with suppress(Timeout, *OUTAGE), turn:
            claims.recover(workspace, dead_prefix=_PREFIX)
            worked = take()
        if not worked:
            stop.wait(_POLL_SECONDS)
