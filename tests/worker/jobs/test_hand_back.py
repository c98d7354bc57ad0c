"""Slurm sends SIGTERM to a worker and to its job's processes, in any order."""

import sys
import threading
from contextlib import closing

import pytest

from quantfront.store.models import JobRow
from quantfront_worker.jobs import runner
from quantfront_worker.jobs.devices import LocalSlot
from tests.support.workers import SLOT

TERMINATED_STEP = [sys.executable, "-S", "-c", "import os; os.kill(os.getpid(), 15)"]


class LateSignal(threading.Event):
    """A worker's signal to stop, which comes only once the worker waits for it."""

    def wait(self, timeout=None):
        if timeout:
            self.set()
        return self.is_set()


@pytest.mark.parametrize(("stop", "crashes"), [(LateSignal, 0), (threading.Event, 1)])
def test_a_terminated_step_has_crashed_only_if_its_worker_goes_on(
    workspace, started, monkeypatch, stop, crashes
):
    monkeypatch.setattr(runner, "_OWN_SIGNAL_SECONDS", 0.01)
    with closing(runner.Runner(workspace, LocalSlot(SLOT, ""), stop(), TERMINATED_STEP)) as slot:
        assert slot.take()
    with workspace.db.read() as session:
        job = session.get(JobRow, 1)
        assert (job.state, job.crashes) == ("queued", crashes)
