"""A machine's bounded cache of downloaded blobs, shared by all of its processes.

A process holds each copy that it uses, until it ends. It lists those in a file of its own, which it
keeps locked, so the holds of a killed process end with it. Copies that nobody holds are evicted,
least recently used first. Held copies are never evicted, even if they pass the limit.
"""

import fcntl
import json
import os
import shutil
import threading
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from quantfront.store.artifacts.blobs import BlobInfo
from quantfront.store.artifacts.inventory import BLOCKS, CHECKPOINTS, UPLOADS
from quantfront.store.artifacts.local import LocalBlobs, temporary_in

_HOLDS = "holds.json"
# A server reads an upload within one request, and never ends. So a time limit stands in for a hold.
_UPLOAD_SECONDS = 600


class LocalCopies:
    """Copies of blobs in a local folder, each at the path of its key."""

    def __init__(self, root: Path, limit_bytes: int) -> None:
        self.root, self.limit_bytes = root, limit_bytes
        self._files, self._holders = LocalBlobs(root), root / "holders"
        self._threads = threading.Lock()
        self._held: dict[str, int] = {}
        self._own: tuple[int, Path, IO[str]] | None = None  # a process id, its folder and its holds

    def hold(self, sizes: Mapping[str, int], *, are_on_disk: bool = False) -> None:
        """Keep the copies with these keys until this process ends, and make room for new ones.

        `are_on_disk` says that the files will be moved in, and so need no more free space.
        """
        with self._exclusively():
            self._own_folder()
            self._held |= {k: size for k, size in sizes.items() if not k.startswith(f"{UPLOADS}/")}
            self._save_holds()
            absent = 0
            for key, size in sizes.items():
                try:
                    os.utime(self.root / key, ns=(time.time_ns(), self._modified_ns(key)))
                except FileNotFoundError:
                    absent += size
            self._evict(0 if are_on_disk else absent)

    def make_room(self, free_bytes: int = 0) -> None:
        """Evict copies until they fit the limit and the disk has `free_bytes` free, if it can."""
        with self._exclusively():
            self._evict(free_bytes)

    def temporary(self) -> Path:
        """Return a path for a download in progress. It is removed if this process is killed."""
        with self._exclusively():
            return temporary_in(self._own_folder())

    def place(self, key: str, path: Path) -> None:
        """Move a file into the cache, in place of any earlier copy."""
        with self._exclusively():
            (self.root / key).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(path, self.root / key)

    def drop(self, key: str) -> None:
        """Delete the copies of a blob or a folder, except those that another process holds."""
        with self._exclusively():
            self._held = {k: size for k, size in self._held.items() if not is_within(k, key)}
            self._save_holds()
            held = self._all_holds()
            for copy in self._files.list_blobs(key):
                if is_within(copy.key, key) and copy.key not in held:
                    self._delete(copy.key)

    def _evict(self, free_bytes: int) -> None:
        held = self._all_holds()
        copies = [
            copy
            for folder in (CHECKPOINTS, BLOCKS, UPLOADS)
            for copy in self._files.list_blobs(f"{folder}/")
            if copy.key not in held
        ]
        excess = max(
            sum(held.values()) + sum(copy.size for copy in copies) - self.limit_bytes,
            free_bytes - shutil.disk_usage(self.root).free,
        )
        for copy in sorted(copies, key=self._used_at) if excess > 0 else ():
            is_fresh = self._used_at(copy) > time.time() - _UPLOAD_SECONDS
            if excess > 0 and not (is_fresh and copy.key.startswith(f"{UPLOADS}/")):
                self._delete(copy.key)
                excess -= copy.size

    def _used_at(self, copy: BlobInfo) -> float:
        try:
            return (self.root / copy.key).stat().st_atime
        except FileNotFoundError:
            return 0

    def _modified_ns(self, key: str) -> int:
        return (self.root / key).stat().st_mtime_ns

    def _delete(self, key: str) -> None:
        (self.root / key).unlink(missing_ok=True)
        with suppress(OSError):  # a folder holds other files
            for folder in Path(key).parents[:-2]:
                (self.root / folder).rmdir()

    def _all_holds(self) -> dict[str, int]:
        """Return the size of each copy that a living process holds, and tidy up after dead ones."""
        held = dict(self._held)
        for folder in self._holders.iterdir():
            if self._own and folder == self._own[1]:
                continue
            with suppress(FileNotFoundError), (folder / _HOLDS).open("r+") as holds:
                try:
                    fcntl.flock(holds, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    with suppress(ValueError):  # a full disk cut the file short, and its job fails
                        held |= json.load(holds)
                    continue
            shutil.rmtree(folder, ignore_errors=True)
        return held

    def _own_folder(self) -> Path:
        if not self._own:
            folder = self._holders / uuid.uuid4().hex
            folder.mkdir()
            holds = (folder / _HOLDS).open("w")
            fcntl.flock(holds, fcntl.LOCK_EX)
            self._own = os.getpid(), folder, holds
        return self._own[1]

    def _save_holds(self) -> None:
        if self._own:
            holds = self._own[2]
            holds.seek(0)
            json.dump(self._held, holds)
            holds.truncate()
            holds.flush()

    @contextmanager
    def _exclusively(self) -> Iterator[None]:
        self._holders.mkdir(parents=True, exist_ok=True)
        with self._threads, (self.root / "copies.lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if self._own and (self._own[0] != os.getpid() or not self._own[1].exists()):
                self._own, self._held = None, {}  # this is a fork, or a person emptied the folder
            yield


def is_within(key: str, folder: str) -> bool:
    """True if `key` is `folder` itself, or lies inside it."""
    return key == folder or key.startswith(f"{folder}/")
