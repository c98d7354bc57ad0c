"""Cached results, each checked against the SHA-256 digest that it was written with."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from quantfront.store.artifacts.blobs import Blobs, read
from quantfront.store.checkpoint_files import describe_file

_SUFFIX_CHARS = len(".") + 64 + len(".json")
_HASH_BLOCK_BYTES = 2**20


@dataclass(frozen=True)
class CacheEntry:
    """A result that can be computed again, stored under the key STEM.DIGEST.json.

    Computing the result again may give other bytes, as on a GPU. These are stored as a second
    version, so that the first stays readable for any row that recorded its digest.
    """

    blobs: Blobs
    stem: str

    def write(self, content: str | bytes) -> str:
        """Store a version of the cached result, or repair a damaged copy. Returns its digest."""
        digest = sha256(content)
        if self.version(digest) is None:
            self.blobs.write(self._key(digest), _as_bytes(content))
        return digest

    def read(self) -> bytes | None:
        """Return any undamaged version, or None for a cache miss."""
        return next(self.versions(), None)

    def read_or_make(self, make: Callable[[], str | bytes]) -> bytes:
        """Return the cached result. On a miss, call `make` and store what it returns."""
        content = self.read()
        if content is None:
            content = _as_bytes(make())
            self.write(content)
        return content

    def version(self, digest: str) -> bytes | None:
        """Return the version with this digest, or None if it is missing or damaged."""
        return read_verified(self.blobs, self._key(digest), digest)

    def versions(self) -> Iterator[bytes]:
        """Yield the content of every undamaged version."""
        for key in self.stored_keys():
            content = read_verified(self.blobs, key, key.split(".")[-2])
            if content is not None:
                yield content

    def is_damaged(self) -> bool:
        """True if the result was stored, but every version of it is damaged."""
        return bool(self.stored_keys()) and self.read() is None

    def stored_keys(self) -> list[str]:
        """Return the key of every stored version, damaged or not."""
        keys = (blob.key for blob in self.blobs.list_blobs(f"{self.stem}."))
        return [key for key in keys if key[:-_SUFFIX_CHARS] == self.stem]

    def key_for(self, content: str | bytes) -> str:
        """Return the key under which `write` stores this content."""
        return self._key(sha256(content))

    def _key(self, digest: str) -> str:
        return f"{self.stem}.{digest}.json"


@dataclass(frozen=True)
class CachedFile:
    """A verified local copy of a `FileEntry`, for reading."""

    path: Path
    sha256: str


@dataclass(frozen=True)
class FileEntry:
    """A result that can be computed again and is too large for memory, stored as STEM/DIGEST."""

    blobs: Blobs
    stem: str

    def write(self, path: Path) -> CachedFile:
        """Store a local file, which may be moved away."""
        key = self._store(path)
        digest = key.rpartition("/")[2]
        return CachedFile(self.blobs.get(key, {key: digest}), digest)

    def replace(self, path: Path) -> None:
        """Store a local file as the only version. The others go once it is in place."""
        key = self._store(path)
        for blob in self.blobs.list_blobs(f"{self.stem}/"):
            if blob.key != key:
                self.blobs.delete(blob.key)

    def read(self) -> CachedFile | None:
        """Return an undamaged version, or None for a cache miss."""
        for blob in self.blobs.list_blobs(f"{self.stem}/"):
            digest = blob.key.rpartition("/")[2]
            with suppress(OSError):  # the cache may be swept at any moment
                return CachedFile(self.blobs.get(blob.key, {blob.key: digest}), digest)
        return None

    def delete(self) -> None:
        self.blobs.delete(self.stem)

    def _store(self, path: Path) -> str:
        key = f"{self.stem}/{describe_file(path).sha256}"
        self.blobs.put(key, path)
        return key


def sha256_of_blob(blobs: Blobs, key: str) -> str:
    hasher = hashlib.sha256()
    with blobs.open(key) as stream:
        while block := stream.read(_HASH_BLOCK_BYTES):
            hasher.update(block)
    return hasher.hexdigest()


def sha256(content: str | bytes) -> str:
    return hashlib.sha256(_as_bytes(content)).hexdigest()


def read_verified(blobs: Blobs, key: str, digest: str) -> bytes | None:
    """Return a blob's content, or None if it cannot be read or has another digest."""
    try:
        content = read(blobs, key)
    except OSError:
        return None
    return content if content is not None and sha256(content) == digest else None


def _as_bytes(content: str | bytes) -> bytes:
    return content.encode() if isinstance(content, str) else content
