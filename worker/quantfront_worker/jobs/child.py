"""A step's process: under a guard, with its output redacted into a log, and never left behind."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from quantfront.redaction import redact
from quantfront_worker.jobs import guard

# glibc otherwise returns each large tensor to the system, and CPU scoring is a fifth slower.
_MALLOC = {"MALLOC_MMAP_THRESHOLD_": str(2**28), "MALLOC_TRIM_THRESHOLD_": str(2**30)}


class Child:
    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self._process = process

    def allow(self, seconds: float) -> int | None:
        """Tell the guard that the worker is alive, and wait. Returns the status once it ends."""
        assert self._process.stdin
        with suppress(BrokenPipeError):
            os.write(self._process.stdin.fileno(), b".")
        with suppress(subprocess.TimeoutExpired):
            return self._process.wait(seconds)
        return None


@contextmanager
def guarded(
    command: Sequence[str], log_file: Path, visible_devices: str, patience: float
) -> Iterator[Child]:
    # A step has no use for the database's or the broker's password.
    inherited = {key: value for key, value in os.environ.items() if "QUANTFRONT_" not in key}
    with (
        log_file.open("wb", buffering=0) as log,
        subprocess.Popen(
            [sys.executable, "-I", "-S", guard.__file__, str(patience), *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=_MALLOC | inherited | {"CUDA_VISIBLE_DEVICES": visible_devices},
            start_new_session=True,
        ) as process,
    ):
        copier = threading.Thread(target=_copy, args=(process.stdout, log), daemon=True)
        copier.start()
        try:
            yield Child(process)
        finally:
            # Also after a clean exit: the step may have left processes of its own.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            copier.join()


def _copy(output: IO[bytes], log: IO[bytes]) -> None:
    for line in output:
        with suppress(OSError):  # on a full disk, keep reading so that the step is not blocked
            log.write(redact(line.decode(errors="replace")).encode())
