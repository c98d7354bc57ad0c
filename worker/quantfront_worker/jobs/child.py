"""Start a job's child process, log its output without secrets, and clean it up.

The process runs under guard.py, which kills it if the worker dies or hangs.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from quantfront.redaction import ENDPOINT_KEY, redact
from quantfront.server_commands import COMMANDS
from quantfront.settings import CPU_TUNING
from quantfront_worker.jobs import guard
from quantfront_worker.jobs.attempt import ENDED, LINGER_SECONDS

_POLL_SECONDS = 0.02
# The starts of the QUANTFRONT_ variables that a step gets.
_PASSED_ON = (
    ENDPOINT_KEY,
    CPU_TUNING,
    *(variable for variable, _ in COMMANDS.values()),
    "QUANTFRONT_INSPECT_PYTHON",
    "QUANTFRONT_NEMO_PYTHON",
)


def allocator_settings(cap_bytes: int | None) -> dict[str, str]:
    """The environment variables that say how much freed memory a job keeps for reuse.

    By default glibc returns each large tensor to the system, and CPU scoring is a fifth slower.
    Memory that is kept counts against a cap, so a job under a cap keeps only a small share of it.
    """
    kept = min(max(cap_bytes // 64, 2**26), 2**30) if cap_bytes else 2**30
    return {
        "MALLOC_MMAP_THRESHOLD_": str(kept // 4),
        "MALLOC_TRIM_THRESHOLD_": str(kept),
        "MALLOC_ARENA_MAX": "1",  # a thread's own arena holds nothing over 64 MB
    }


class Child:
    """The process that runs a step. It may be reused for the next job, to import torch once."""

    def __init__(
        self,
        command: Sequence[str],
        log_file: Path,
        visible_devices: str,
        patience: float,
        cap_bytes: int | None = None,
    ) -> None:
        # A step has no use for the database's or the broker's password.
        inherited = {
            key: value
            for key, value in os.environ.items()
            if "QUANTFRONT_" not in key or key.startswith(_PASSED_ON)
        }
        self._log = log_file.open("wb", buffering=0)
        self._ended: tuple[int, float] | None = None  # the last job's exit status and end time
        reading, writing = os.pipe()
        self._next_jobs = os.fdopen(writing, "wb", buffering=0)
        with os.fdopen(reading, "rb"):
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", guard.__file__, str(patience), str(reading), *command],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=[reading],
                env=allocator_settings(cap_bytes)
                | inherited
                | {"CUDA_VISIBLE_DEVICES": visible_devices},
                start_new_session=True,
            )
        self._copier = threading.Thread(target=self._copy, daemon=True)
        self._copier.start()

    @property
    def is_waiting(self) -> bool:
        """True if the process has finished a job cleanly, and will wait a while for another."""
        if not self._ended or self._process.poll() is not None:
            return False
        status, when = self._ended
        return status == 0 and time.time() - when < LINGER_SECONDS / 3

    def run_next(self, attempt_folder: Path, log_file: Path) -> None:
        """Give a waiting process its next job."""
        self._log.close()
        self._log, self._ended = log_file.open("wb", buffering=0), None
        with suppress(BrokenPipeError):  # the process has died, which `allow` will report
            self._next_jobs.write(os.fsencode(attempt_folder).hex().encode() + b"\n")

    def allow(self, seconds: float) -> int | None:
        """Let the job run for up to `seconds`, and return its exit status, or None if it runs on.

        Each call sends a heartbeat to guard.py, which kills the job when the heartbeats stop.
        """
        assert self._process.stdin
        with suppress(BrokenPipeError):
            os.write(self._process.stdin.fileno(), b".")
        deadline = time.monotonic() + seconds
        while not self._ended and self._process.poll() is None and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        return self._ended[0] if self._ended else self._process.returncode

    def close(self) -> None:
        """Kill the whole process group. Even a step that exited cleanly may have left children."""
        with self._process, self._log, self._next_jobs:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._copier.join()

    def _copy(self) -> None:
        assert self._process.stdout
        for line in self._process.stdout:
            text, has_ended, status = line.decode(errors="replace").partition(ENDED)
            # On a full disk, keep reading so that the step is not blocked.
            with suppress(OSError, ValueError):
                self._log.write(redact(text).encode())
            if has_ended and status.strip().isdigit():
                self._ended = int(status), time.time()
