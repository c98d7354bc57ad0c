"""The protocol that a storage backend implements.

A blob is a file's content, stored under a key such as "checkpoints/NAME/config.json". A folder is
the set of blobs whose keys start with the folder's key and a slash. A backend reports a problem
with one blob as an `OSError`, and one with the whole store as `StoreUnavailable`.
tests/store/test_blobs.py holds the tests that every backend must pass.
"""

import errno
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Protocol, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_AT_ONCE = 4


class ArtifactError(Exception):
    """A stored file is missing or damaged, or there is no room to store one."""


class StoreUnavailable(Exception):
    """The bucket is unreachable, or refuses requests. That says nothing about any file in it.

    It is neither an `OSError` nor an `ArtifactError`, since those count as damage or a cache miss.
    """


class DigestMismatch(OSError):
    """A blob's content is not the expected one."""

    def __init__(self, key: str) -> None:
        super().__init__(errno.EIO, "Its content has changed", key)


@dataclass(frozen=True)
class BlobInfo:
    """What a listing reports about one blob."""

    key: str
    size: int
    written_at: float  # seconds since 1970
    # Changes whenever the content does, like an ETag. None if the backend cannot promise that yet.
    version: tuple[int | str, ...] | None


class Blobs(Protocol):
    """Storage for blobs. Any number of threads and processes may use it at once."""

    def write(self, key: str, content: bytes) -> None:
        """Create or replace a blob atomically, so that no reader sees a part of it."""

    def write_from(self, key: str, source: Callable[[], BinaryIO]) -> None:
        """As `write`, from the stream that `source` opens. It may be opened again for a retry."""

    def open(self, key: str) -> BinaryIO:
        """Return a seekable stream of a blob's content, or raise `FileNotFoundError`."""

    def list_blobs(self, prefix: str) -> list[BlobInfo]:
        """Return every blob whose key starts with `prefix`, at any depth, sorted by key."""

    def list_folders(self, key: str) -> list[str]:
        """Return the sorted names of the folders directly inside the folder `key`.

        Some S3 servers go on listing a folder for a while after its last blob is deleted.
        """

    def delete(self, key: str) -> None:
        """Delete a blob, or a folder with all of its blobs. A missing key is not an error."""

    def put(self, key: str, path: Path) -> None:
        """Store a local file, or a local folder under a new key, without reading it into memory.

        The backend may move `path` away, unless it is already at the key's place in the local work
        folder.
        """

    def get(self, key: str, digests: Mapping[str, str] | None = None) -> Path:
        """Return a local path for reading a blob or folder, after downloading it if necessary.

        The path is the key's place in the local work folder. If nothing is stored under `key`, the
        path does not exist. The files stay until this process ends, or deletes the key.

        `digests` gives the SHA-256 of the blobs that are wanted, by their keys. Raises
        `FileNotFoundError` or `DigestMismatch` unless the local files have these digests.
        """

    def address(self, key: str) -> str:
        """Return the path or URL at which a person finds `key`. Does no I/O."""

    def delete_unfinished(self, before: float) -> list[str]:
        """Delete half-written files older than the given time. Returns their paths or URLs."""


def in_parallel(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Map `work` over items in a few threads, so that their waits for the network overlap."""
    if len(items := list(items)) < 2:
        return list(map(work, items))
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        return list(pool.map(work, items))


def read(blobs: Blobs, key: str) -> bytes | None:
    """Return a blob's content, or None if there is no such blob."""
    try:
        with blobs.open(key) as stream:
            return stream.read()
    except FileNotFoundError:
        return None
