"""`quantfront worker`: woken through Celery if there is a broker, or else polling the database."""

import logging
import os
import signal
import threading
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from quantfront.core.units import format_bytes
from quantfront.services.jobs import claims
from quantfront.services.jobs.reconciler import in_background, reconciling
from quantfront.services.workspace import Workspace
from quantfront_worker.jobs.devices import LocalSlot
from quantfront_worker.jobs.runner import STEP_COMMAND, HandBack, Runner

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.5


@dataclass
class Shift:
    """What a worker did, and why it stopped."""

    has_worked: bool = False
    was_idle: bool = False


def work(
    workspace: Workspace,
    local_slots: Sequence[LocalSlot],
    command: Sequence[str] = STEP_COMMAND,
    alive_file: Path | None = None,
    *,
    idle_seconds: float | None = None,
    hand_back: HandBack = claims.release,
) -> Shift:
    """Run jobs on the given slots until interrupted, and then hand the unfinished ones back.

    With `idle_seconds`, also stop once no slot has had a job for that long.
    """
    stop, shift = threading.Event(), Shift()
    runners = {
        each.slot.name: Runner(workspace, each, stop, command, hand_back) for each in local_slots
    }
    slots = [each.slot for each in local_slots]

    def stop_when_idle() -> None:
        while idle_seconds and not stop.wait(_POLL_SECONDS):
            if min(runner.idle_seconds for runner in runners.values()) > idle_seconds:
                log.info("The worker has had no job for %g s, and leaves.", idle_seconds)
                shift.was_idle = True
                stop.set()
                if workspace.broker:  # Celery has no other public way to be stopped from a thread
                    os.kill(os.getpid(), signal.SIGTERM)

    with (
        ExitStack() as closing,
        suppress(KeyboardInterrupt),
        reconciling(workspace, slots, alive_file),
        in_background(stop_when_idle, stop),
    ):
        for runner in runners.values():
            closing.callback(runner.close)
        for slot in slots:
            devices = " + ".join(slot.devices) or "CPU"
            log.info("%s is online: %s, %s.", slot.name, devices, format_bytes(slot.memory_bytes))
        if workspace.broker:
            from quantfront_worker.jobs.consumer import consume  # needs the team extra

            consume(workspace.broker, runners, stop)
        else:
            _poll(list(runners.values()), stop)
    shift.has_worked = any(runner.has_worked for runner in runners.values())
    return shift


def _poll(runners: list[Runner], stop: threading.Event) -> None:
    def poll(runner: Runner) -> None:
        while not stop.is_set():
            if not runner.take():
                stop.wait(_POLL_SECONDS)

    threads = [threading.Thread(target=poll, args=(runner,), daemon=True) for runner in runners]
    for thread in threads:
        thread.start()
    with suppress(KeyboardInterrupt):
        stop.wait()
    stop.set()
    for thread in threads:
        thread.join()
