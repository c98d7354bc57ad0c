"""Claim a job for one slot, run it in a child process, and report how it ended."""

import logging
import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence

from quantfront.core.jobs.messages import StepFailure, StepKind
from quantfront.interop.errors import FormatError
from quantfront.services.jobs import claims
from quantfront.services.jobs.claims import Claim
from quantfront.services.workspace import Workspace
from quantfront.store.database import OUTAGE
from quantfront_worker.jobs.attempt import Attempt
from quantfront_worker.jobs.child import Child
from quantfront_worker.jobs.devices import LocalSlot

log = logging.getLogger(__name__)

# -P keeps the working directory, which may hold anything, off the import path.
STEP_COMMAND = (sys.executable, "-P", "-u", "-m", "quantfront_worker.steps")
_HEARTBEAT_SECONDS = 1
# Slurm and systemd send SIGTERM to all of a worker's processes, and its job's may get it first.
_TERMINATED = (-signal.SIGTERM, 128 + signal.SIGTERM)
_OWN_SIGNAL_SECONDS = 3

HandBack = Callable[[Workspace, Claim], None]


class Runner:
    """Runs one slot's jobs, one at a time."""

    def __init__(
        self,
        workspace: Workspace,
        local_slot: LocalSlot,
        stop: threading.Event,
        command: Sequence[str],
        hand_back: HandBack = claims.release,
    ) -> None:
        self.has_worked = False
        self._idle_since: float | None = time.monotonic()
        self._hand_back = hand_back
        self._workspace = workspace
        self._local_slot = local_slot
        self._stop = stop
        self._command = command
        self._busy = threading.Lock()
        self._child: Child | None = None

    @property
    def idle_seconds(self) -> float:
        """How long the slot has had no job."""
        since = self._idle_since
        return 0 if since is None else time.monotonic() - since

    def take(
        self,
        *,
        job_id: int | None = None,
        search_id: int | None = None,
        kind: StepKind | None = None,
    ) -> bool:
        """Claim and run the given job, or the next one. Returns True if a job was run."""
        # The next job's message can arrive while the last job is still tidying up.
        if self._stop.is_set() or not self._busy.acquire(timeout=_HEARTBEAT_SECONDS):
            return False
        try:
            slot = self._local_slot.slot
            if claim := claims.claim(
                self._workspace, slot, job_id=job_id, search_id=search_id, kind=kind
            ):
                log.info("%s runs job %d, attempt %d.", slot.name, claim.job_id, claim.attempt)
                self._idle_since, self.has_worked = None, True
                try:
                    self._run(claim)
                finally:
                    self._idle_since = time.monotonic()
            elif self._child and not self._child.is_waiting:
                self._dismiss_child()
            return claim is not None
        except OUTAGE:
            return False
        finally:
            self._busy.release()

    def close(self) -> None:
        with self._busy:
            self._dismiss_child()

    def _dismiss_child(self) -> None:
        if child := self._child:
            self._child = None
            child.close()

    def _run(self, claim: Claim) -> None:
        artifacts = self._workspace.artifacts
        try:
            try:
                attempt = Attempt(artifacts.start_attempt(claim.job_id, claim.attempt))
                attempt.write_request(claim.request)
                attempt.write_slot(self._local_slot.slot)
                with artifacts.saving_attempt(claim.job_id, claim.attempt):
                    status = self._supervise(attempt, claim)
            finally:
                artifacts.work.remove_scratch(claim.job_id, claim.attempt)
            self._retry_in_outage(lambda: self._report(attempt, claim, status))
        except FormatError as error:
            refusal = StepFailure(message=str(error))
            self._retry_in_outage(lambda: claims.fail(self._workspace, claim, refusal))
        except Exception as error:
            log.exception("Job %d could not be run or recorded.", claim.job_id)
            failure = StepFailure(message=f"The job could not be run or recorded: {error}")
            self._retry_in_outage(lambda: claims.fail(self._workspace, claim, failure))

    def _supervise(self, attempt: Attempt, claim: Claim) -> int | None:
        """Run the job's child process, while renewing this worker's claim on the job.

        Returns the exit status, or None if the worker is stopping or has lost its claim.
        """
        artifacts = self._workspace.artifacts
        log_file = artifacts.work.log_file(claim.job_id, claim.attempt)
        if self._child and self._child.is_waiting:
            self._child.run_next(attempt.folder, log_file)
        else:
            self._dismiss_child()
            self._child = Child(
                [*self._command, str(artifacts.root), str(attempt.folder)],
                log_file,
                self._local_slot.visible_devices,
                self._workspace.settings.lease_seconds,
                self._local_slot.slot.cap_bytes,
            )
        child = self._child
        try:
            while not self._stop.is_set() and self._renew_lease(attempt, claim):
                if (status := child.allow(_HEARTBEAT_SECONDS)) is not None:
                    return status
            return None
        finally:
            if not child.is_waiting:
                self._dismiss_child()

    def _renew_lease(self, attempt: Attempt, claim: Claim) -> bool:
        try:
            return claims.heartbeat(self._workspace, claim, attempt.progress())
        except OUTAGE:
            return True

    def _report(self, attempt: Attempt, claim: Claim, status: int | None) -> None:
        answer = attempt.answer()
        # A step can also fail because the signal that stops this worker ended its server.
        is_stopping = self._stop.wait(_OWN_SIGNAL_SECONDS if status in _TERMINATED else 0)
        if answer and not isinstance(answer, StepFailure):
            claims.complete(self._workspace, claim, answer)
        elif is_stopping or (status is None and not answer):
            self._hand_back(self._workspace, claim)
            if is_stopping:
                log.info("The worker stops, and has handed job %d back.", claim.job_id)
        elif isinstance(answer, StepFailure):
            claims.fail(self._workspace, claim, answer)
        elif status is not None:
            claims.report_crash(self._workspace, claim, self._crash(status))

    def _crash(self, status: int) -> StepFailure:
        if not self._workspace.artifacts.work.free_bytes():
            return StepFailure(message="No space is left in the artifact folder.")
        if status == 128 + signal.SIGKILL:
            message = "The job's process was killed, most likely for lack of memory."
            return StepFailure(message=message, out_of_memory=True)
        return StepFailure(message=f"The job's process ended with status {status}; see its log.")

    def _retry_in_outage(self, report: Callable[[], None]) -> None:
        """Call `report`, which records how a job ended, until the database is reachable again.

        A repeat is safe, since only an attempt that still holds the job can write to it.
        """
        while True:
            try:
                return report()
            except OUTAGE:
                if self._stop.wait(_HEARTBEAT_SECONDS):
                    return None
