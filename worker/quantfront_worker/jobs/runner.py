"""Runs one claimed job in a guarded child process, and reports how it ended."""

import logging
import os
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress

from sqlalchemy.exc import OperationalError

from quantfront.core.steps import StepFailure
from quantfront.services import jobs
from quantfront.services.jobs import Claim
from quantfront.services.workspace import Workspace
from quantfront_worker.attempt import Attempt
from quantfront_worker.jobs import guard

log = logging.getLogger(__name__)

# -P keeps the working directory, which may hold anything, off the import path.
STEP_COMMAND = (sys.executable, "-P", "-u", "-m", "quantfront_worker.steps")
_HEARTBEAT_SECONDS = 1
# glibc otherwise returns each large tensor to the system, and CPU scoring is a fifth slower.
_MALLOC = {"MALLOC_MMAP_THRESHOLD_": str(2**28), "MALLOC_TRIM_THRESHOLD_": str(2**30)}


class Runner:
    def __init__(
        self, workspace: Workspace, stop: threading.Event, command: Sequence[str] = STEP_COMMAND
    ) -> None:
        self._workspace = workspace
        self._stop = stop
        self._command = command

    def run(self, claim: Claim) -> None:
        attempt = Attempt(self._workspace.artifacts.attempt_folder(claim.job_id, claim.attempt))
        try:
            self._prepare(attempt, claim)
            self._report(attempt, claim, self._supervise(attempt, claim))
        except Exception as error:
            log.exception("Job %d could not be run or recorded.", claim.job_id)
            jobs.fail(self._workspace, claim, f"It could not be run or recorded: {error}")
        finally:
            shutil.rmtree(attempt.scratch, ignore_errors=True)

    def _prepare(self, attempt: Attempt, claim: Claim) -> None:
        for earlier in attempt.folder.parent.glob(f"*/{attempt.scratch.name}"):
            shutil.rmtree(earlier, ignore_errors=True)
        # A database that was deleted or restored hands out the same job ids again.
        shutil.rmtree(attempt.folder, ignore_errors=True)
        attempt.scratch.mkdir(parents=True)
        attempt.write_request(claim.request)

    def _supervise(self, attempt: Attempt, claim: Claim) -> int | None:
        """The child's exit status, or None if it was stopped from here."""
        artifacts, lease = self._workspace.artifacts, self._workspace.settings.lease_seconds
        guarded = [sys.executable, "-I", "-S", guard.__file__, str(lease), *self._command]
        with (
            artifacts.log_file(claim.job_id, claim.attempt).open("wb") as output,
            subprocess.Popen(
                [*guarded, str(artifacts.root), str(attempt.folder)],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=subprocess.STDOUT,
                bufsize=0,
                env=_MALLOC | dict(os.environ),
                start_new_session=True,
            ) as child,
        ):
            assert child.stdin
            try:
                while not self._stop.is_set() and self._still_ours(attempt, claim):
                    with suppress(BrokenPipeError):
                        child.stdin.write(b".")
                    with suppress(subprocess.TimeoutExpired):
                        return child.wait(_HEARTBEAT_SECONDS)
                return None
            finally:
                # Also after a clean exit: the step may have left processes of its own.
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(child.pid, signal.SIGKILL)

    def _still_ours(self, attempt: Attempt, claim: Claim) -> bool:
        try:
            return jobs.heartbeat(self._workspace, claim, attempt.progress())
        except OperationalError:
            log.warning("The database missed a heartbeat. Job %d goes on.", claim.job_id)
            return True

    def _report(self, attempt: Attempt, claim: Claim, status: int | None) -> None:
        answer = attempt.answer()
        if isinstance(answer, StepFailure):
            jobs.fail(self._workspace, claim, answer.message)
        elif answer:
            jobs.complete(self._workspace, claim, answer)
        elif status is None:
            jobs.release(self._workspace, claim)
        elif status in (-signal.SIGKILL, 128 + signal.SIGKILL):
            cause = "Its process was killed, most likely for lack of memory."
            jobs.report_crash(self._workspace, claim, cause)
        else:
            cause = f"Its process ended with status {status}; see its log."
            jobs.report_crash(self._workspace, claim, cause)
