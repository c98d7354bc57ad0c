"""The storage backend for a folder, in which a blob's key is its relative path."""

import io
import os
import re
import shutil
import stat
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from quantfront.store.artifacts.blobs import BlobInfo, DigestMismatch
from quantfront.store.checkpoint_files import describe_file

_TEMPORARY_GLOB = "." + "[0-9a-f]" * 32
_TEMPORARY_NAME = re.compile(r"\.[0-9a-f]{32}")
_SECOND_NS = 10**9


class LocalBlobs:
    """Stores blobs as files in a local folder. Jobs work there too, so nothing is copied."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def write(self, key: str, content: bytes) -> None:
        self.write_from(key, lambda: io.BytesIO(content))

    def write_from(self, key: str, source: Callable[[], BinaryIO]) -> None:
        path = self.root / key
        path.parent.mkdir(parents=True, exist_ok=True)
        with (
            replacing(path, temporary_in(path.parent)) as temporary,
            source() as stream,
            temporary.open("wb") as file,
        ):
            shutil.copyfileobj(stream, file)

    def open(self, key: str) -> BinaryIO:
        return (self.root / key).open("rb")

    def list_blobs(self, prefix: str) -> list[BlobInfo]:
        folder, slash, start = prefix.rpartition("/")
        return sorted(self._walk(folder + slash, start), key=lambda blob: blob.key)

    def list_folders(self, key: str) -> list[str]:
        """List subfolders, but not symlinks: those are a person's, and clean-up must skip them."""
        entries = _entries_of(self.root / key)
        return sorted(entry.name for entry in entries if entry.is_dir(follow_symlinks=False))

    def delete(self, key: str) -> None:
        """Of a folder that a person has moved elsewhere and linked, only the link is deleted."""
        path = self.root / key
        with suppress(FileNotFoundError):
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
                return
            path.unlink()
            if key.count("/") > 1:  # top-level folders stay, with their modes
                with suppress(OSError):  # the folder holds other files
                    path.parent.rmdir()

    def put(self, key: str, path: Path) -> None:
        """Move `path` into place, readable by an inference server that runs as another user."""
        destination = self.root / key
        if path == destination:
            return
        destination.parent.mkdir(parents=True, exist_ok=True)
        self.allow_access_to(key)
        make_readable(path)
        path.rename(destination)

    def get(self, key: str, digests: Mapping[str, str] | None = None) -> Path:
        for each, digest in (digests or {}).items():
            if describe_file(self.root / each).sha256 != digest:
                raise DigestMismatch(each)
        return self.root / key

    def address(self, key: str) -> str:
        return str(self.root / key)

    def delete_unfinished(self, before: float) -> list[str]:
        deleted = []
        for folders in ("*", "*/*", "*/*/*"):
            for path in self.root.glob(f"{folders}/{_TEMPORARY_GLOB}"):
                with suppress(OSError):  # its writer has finished, or another process deleted it
                    if path.lstat().st_mtime < before:
                        path.unlink()
                        deleted.append(str(path))
        return deleted

    def allow_access_to(self, key: str) -> None:
        """Let other users traverse the folders that lead to `key`, whatever the umask was."""
        for parent in Path(key).parents:
            folder = self.root / parent
            with suppress(PermissionError):  # another user owns the folder, and sets its mode
                folder.chmod(folder.stat().st_mode | stat.S_IXGRP | stat.S_IXOTH)

    def _walk(self, folder: str, start: str = "") -> Iterator[BlobInfo]:
        """Yield the blobs in or under those entries of `folder` whose names begin with `start`."""
        for entry in _entries_of(self.root / folder):
            if not entry.name.startswith(start) or _TEMPORARY_NAME.fullmatch(entry.name):
                continue
            key, now_ns = folder + entry.name, time.time_ns()
            try:
                status = entry.stat()
            except OSError:  # a broken link, or a file that was deleted meanwhile
                continue
            if stat.S_ISREG(status.st_mode):
                yield BlobInfo(key, status.st_size, status.st_mtime, _version(status, now_ns))
            elif entry.is_dir(follow_symlinks=False):
                yield from self._walk(f"{key}/")


def temporary_in(folder: Path) -> Path:
    """Return a new path for a file that is being written. Listings leave such files out."""
    return folder / f".{uuid.uuid4().hex}"


@contextmanager
def replacing(path: Path, temporary: Path) -> Iterator[Path]:
    """Let the block write `temporary`, then flush that file to disk and rename it to `path`."""
    try:
        yield temporary
        with temporary.open("rb") as stream:
            os.fsync(stream.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def make_readable(top: Path) -> None:
    """Let every user read a file or a whole folder, and only its owner write."""
    for path in (top, *top.rglob("*")):
        mode = path.lstat().st_mode
        wanted = 0o755 | (mode & stat.S_ISGID) if stat.S_ISDIR(mode) else 0o644
        if not stat.S_ISLNK(mode) and stat.S_IMODE(mode) != wanted:
            path.chmod(wanted)


def _entries_of(folder: Path) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return []


def _version(status: os.stat_result, now_ns: int) -> tuple[int, ...] | None:
    """Identify a file's content by its stat. Every write changes the ctime; no tool can reset it.

    Two writes within one tick of the file system's clock leave the same ctime, so a file that was
    only just written has no version yet. Some file systems count in whole seconds.
    """
    tick_ns = _SECOND_NS // 20 if status.st_ctime_ns % _SECOND_NS else 2 * _SECOND_NS
    if now_ns - status.st_ctime_ns <= tick_ns:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
