"""The local folder in which jobs work with real files."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from quantfront.core.units import format_bytes
from quantfront.store.artifacts.blobs import ArtifactError

SCRATCH = "scratch"
LOG = "log.txt"
ANSWER = "answer.json"


def job_key(job_id: int) -> str:
    return f"jobs/{job_id}"


def attempt_key(job_id: int, attempt: int) -> str:
    """Return the folder of one attempt at a job, in both the work folder and the store."""
    return f"{job_key(job_id)}/{attempt}"


@dataclass(frozen=True)
class WorkDir:
    """A folder on this machine, with a subfolder for each attempt at a job.

    The subfolder holds the attempt's request, progress, answer and log, and a scratch folder.
    """

    root: Path

    def create(self) -> None:
        self.root.mkdir(parents=True, exist_ok=True)

    def is_writable(self) -> bool:
        return os.access(self.root, os.W_OK)

    def free_bytes(self) -> int:
        return shutil.disk_usage(self.root).free

    def upkeep_lock(self) -> FileLock:
        """Return the artifact clean-up lock. Acquiring it raises `Timeout` if it is held."""
        return FileLock(self.root / "upkeep.lock", blocking=False)

    def attempt_folder(self, job_id: int, attempt: int) -> Path:
        return self.root / attempt_key(job_id, attempt)

    def log_file(self, job_id: int, attempt: int) -> Path:
        return self.attempt_folder(job_id, attempt) / LOG

    def start_attempt(self, job_id: int, attempt: int) -> Path:
        """Return an attempt's folder, emptied, and remove earlier attempts' scratch folders."""
        for earlier in range(1, attempt):
            self.remove_scratch(job_id, earlier)
        folder = self.attempt_folder(job_id, attempt)
        shutil.rmtree(folder, ignore_errors=True)
        (folder / SCRATCH).mkdir(parents=True)
        return folder

    def remove_scratch(self, job_id: int, attempt: int) -> str | None:
        """Remove an attempt's scratch folder. Returns its path, or None if some of it remains."""
        scratch = self.attempt_folder(job_id, attempt) / SCRATCH
        shutil.rmtree(scratch, ignore_errors=True)
        return None if scratch.exists() else str(scratch)

    def remove_attempt(self, job_id: int, attempt: int) -> None:
        """Remove an attempt's whole folder. Do this only if the store is somewhere else."""
        folder = self.attempt_folder(job_id, attempt)
        shutil.rmtree(folder, ignore_errors=True)
        with suppress(OSError):  # the job has other attempts
            folder.parent.rmdir()

    def idle_attempts(self, since: float, holding: str = SCRATCH) -> Iterator[tuple[int, int]]:
        """Yield (job id, attempt) for each folder that holds an entry, and is idle since a time."""
        for entry in self.root.glob(f"jobs/*/*/{holding}"):
            folder = entry.parent
            if folder.name.isdecimal() and folder.parent.name.isdecimal():
                with suppress(OSError):  # a file has just been removed, so the attempt is not idle
                    if max(path.lstat().st_mtime for path in (folder, *folder.rglob("*"))) < since:
                        yield int(folder.parent.name), int(folder.name)


def check_space(folder: Path, needed: int) -> None:
    """Raise `ArtifactError` unless the folder's disk has `needed` bytes free."""
    if (free := shutil.disk_usage(folder).free) < needed:
        raise ArtifactError(
            f"The job needs up to {format_bytes(needed)} of disk space, and the artifact "
            f"folder has {format_bytes(free)} free. Prune a search or free some space, then retry."
        )
