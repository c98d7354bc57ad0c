"""The stored log and answer of each attempt at a job."""

import errno
import logging
import os
import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from quantfront.store.artifacts.base import StoreBase
from quantfront.store.artifacts.blobs import StoreUnavailable, read
from quantfront.store.artifacts.workdir import ANSWER, LOG, attempt_key, job_key

log = logging.getLogger(__name__)

JOB_PATIENCE_SECONDS = 1800  # how long a job waits for a bucket that is down
_LOG_SECONDS = 2  # between two uploads of a running job's log, and a second more for each megabyte
_LAST_LOG_SECONDS = 10


class JobLogs(StoreBase):
    """The part of the artifact store that copies logs and answers from the work folder."""

    @contextmanager
    def saving_attempt(self, job_id: int, attempt: int) -> Iterator[None]:
        """Store an attempt's log as it grows, and its answer when the block ends.

        A thread does this, so that a slow bucket delays no heartbeat. If the bucket is down at the
        end, that thread keeps trying.
        """
        if not self.is_remote:
            yield
            return
        ended = threading.Event()
        thread = threading.Thread(
            target=self._keep_saving, args=(job_id, attempt, ended), daemon=True
        )
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join(_LAST_LOG_SECONDS)

    def _keep_saving(self, job_id: int, attempt: int, ended: threading.Event) -> None:
        saved = 0
        while not ended.wait(_LOG_SECONDS + saved / 1e6):
            with suppress(OSError):  # the log is not there yet
                size = self.work.log_file(job_id, attempt).stat().st_size
                if size != saved and self.save_attempt(job_id, attempt):
                    saved = size
        with suppress(OSError):
            self.evict_for(0)  # the job no longer holds its downloads
        deadline = time.monotonic() + JOB_PATIENCE_SECONDS
        while not self.save_attempt(job_id, attempt):
            if time.monotonic() > deadline:
                log.warning("The log of job %d could not be stored in %s.", job_id, self.address)
                return
            time.sleep(_LOG_SECONDS)

    def save_attempt(self, job_id: int, attempt: int) -> bool:
        """Store an attempt's log so far, and any result. Returns False if the bucket is down."""
        try:
            for name in (LOG, ANSWER):
                if (path := self.work.attempt_folder(job_id, attempt) / name).exists():
                    self._blobs.put(f"{attempt_key(job_id, attempt)}/{name}", path)
        except (OSError, StoreUnavailable):
            return False
        return True

    def remove_job(self, job_id: int) -> None:
        """Delete a job's logs, answers and scratch folders."""
        self._blobs.delete(job_key(job_id))
        shutil.rmtree(self.work.root / job_key(job_id), ignore_errors=True)

    def log_size(self, job_id: int, attempt: int) -> int:
        logs = self._blobs.list_blobs(f"{attempt_key(job_id, attempt)}/{LOG}")
        return sum(blob.size for blob in logs)

    def log_tail(self, job_id: int, attempt: int, max_bytes: int) -> str | None:
        """Return the end of an attempt's log, or None if the attempt has no log."""
        while True:
            try:
                with self._blobs.open(f"{attempt_key(job_id, attempt)}/{LOG}") as stream:
                    stream.seek(max(stream.seek(0, os.SEEK_END) - max_bytes, 0))
                    return stream.read().decode(errors="replace")
            except FileNotFoundError:
                return None
            except OSError as error:  # unless its worker has just uploaded a longer log
                if not (self.is_remote and error.errno == errno.ESTALE):
                    raise

    def answer_text(self, job_id: int, attempt: int) -> str:
        """Return an attempt's result or failure as JSON, or "" if it has written neither."""
        answer = read(self._blobs, f"{attempt_key(job_id, attempt)}/{ANSWER}")
        return (answer or b"").decode(errors="replace")
