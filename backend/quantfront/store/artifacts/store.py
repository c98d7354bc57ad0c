"""The artifact store as services and steps see it, with its text, uploads and caches.

Everything but a log is checked, when it is read, against the digest that it was written with.
"""

import json
import time
import uuid
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from quantfront.core.base import digest
from quantfront.core.evaluation.outcomes import Chunk, ChunkRef
from quantfront.core.evaluation.passages import Document, as_text
from quantfront.core.search.spec import ModelSource
from quantfront.store.artifacts.blobs import (
    ArtifactError,
    Blobs,
    StoreUnavailable,
    in_parallel,
    read,
)
from quantfront.store.artifacts.cache import CacheEntry, FileEntry, sha256
from quantfront.store.artifacts.checkpoints import Checkpoints
from quantfront.store.artifacts.copies import LocalCopies
from quantfront.store.artifacts.inventory import (
    CHECKPOINTS,
    GENERATED_NAME,
    MOVED_TO,
    UPLOADS,
    StoredItem,
    blocks_key,
)
from quantfront.store.artifacts.job_logs import JOB_PATIENCE_SECONDS, JobLogs
from quantfront.store.artifacts.location import Location
from quantfront.store.artifacts.scores import Scores, chunk_json
from quantfront.store.artifacts.workdir import attempt_key

_UPLOAD_DIGEST_CHARS = 16
_UPLOAD_RENEWAL_SECONDS = 3600
_LOCATION = "store.json"  # in an attempt's folder, for its child process


class Artifacts(Checkpoints, Scores, JobLogs):
    """The artifact store: checkpoints, per-item scores, job logs, text, uploads and caches."""

    _location: Location | None = None

    @classmethod
    def at(cls, location: Location, patience: float = 0) -> "Artifacts":
        """Open a store. Its calls wait up to `patience` seconds for a bucket that is down."""
        copies = LocalCopies(location.root, location.cache_bytes) if location.bucket_url else None
        artifacts = cls(location.root, location.blobs(copies, patience))
        artifacts._location, artifacts._copies = location, copies
        if not artifacts.is_remote:  # opening a bucket makes no request
            with suppress(OSError):  # an unusable folder is reported where it is used
                artifacts._refuse_if_moved()
        return artifacts

    @classmethod
    def for_attempt(cls, root: Path, attempt_folder: Path) -> "Artifacts":
        """Open, in a job's child process, the store whose `start_attempt` made the folder."""
        if not (path := attempt_folder / _LOCATION).exists():
            return cls(root)
        return cls.at(Location.model_validate_json(path.read_bytes()), JOB_PATIENCE_SECONDS)

    @property
    def readable_folders(self) -> tuple[Path, ...]:
        """The resolved local folders of checkpoints and uploads, which any request may name.

        A checkpoint from a bucket cannot be named, since its local copy may be evicted.
        """
        names = (UPLOADS,) if self.is_remote else (CHECKPOINTS, UPLOADS)
        return tuple((self.root / name).resolve() for name in names)

    def for_preview(self) -> "Artifacts":
        """Return a view of this store that saves no per-item scores, for previewing an import."""
        return _PreviewArtifacts(self.root, self._blobs)

    def read_ahead(self, refs: Iterable[ChunkRef]) -> "Artifacts":
        """Read these per-item scores now, and return a view of them that is safe under a lock.

        The view does no I/O for scores. Asking it for any others raises `NotReadAhead`.
        """

        def read_one(ref: ChunkRef) -> tuple[ChunkRef, Chunk | ArtifactError]:
            try:
                return ref, self.chunk(ref)
            except ArtifactError as error:  # it matters only if these scores are used
                return ref, error

        return _ReadAhead(self.root, self._blobs, dict(in_parallel(read_one, set(refs))))

    def is_usable(self) -> bool:
        """True if the local folder can be written, and any bucket answers."""
        try:
            read(self._blobs, "probe")
        except StoreUnavailable:
            return False
        return self.work.is_writable()

    def probe(self) -> None:
        """Write, list, read and delete a small file. Raises `StoreUnavailable` if one fails."""
        self._refuse_if_moved()  # a read comes first, as a write may create a mistyped bucket
        self._blobs.write(key := f"probe-{uuid.uuid4().hex}", b"probe")
        try:
            if len(self._blobs.list_blobs(key)) != 1 or read(self._blobs, key) != b"probe":
                raise StoreUnavailable(f"{self.address} does not show a file once it is written.")
        finally:
            self._blobs.delete(key)

    def _refuse_if_moved(self) -> None:
        if place := read(self._blobs, MOVED_TO):
            raise StoreUnavailable(
                f"The artifact store {self.address} was moved. Set "
                f"QUANTFRONT_ARTIFACTS={place.decode(errors='replace')} on each machine."
            )

    def start_attempt(self, job_id: int, attempt: int) -> Path:
        """Return an empty work folder for an attempt at a job."""
        # A database that was deleted or restored hands out the same job ids again.
        with suppress(OSError, StoreUnavailable):
            self._blobs.delete(attempt_key(job_id, attempt))
        folder = self.work.start_attempt(job_id, attempt)
        if self._location and self._location.bucket_url:
            (folder / _LOCATION).write_text(self._location.model_dump_json(), encoding="utf-8")
        return folder

    # Caches

    def sensitivity(self, key: str) -> CacheEntry:
        """Return the cache entry for a model's sensitivity scores."""
        return CacheEntry(self._blobs, f"sensitivity/{key}")

    def amax_cache(self, key: str) -> CacheEntry:
        """Return the cache entry for a block's activation ranges on one calibration set."""
        return CacheEntry(self._blobs, f"ranges/{key}/ranges")

    def block(self, source: ModelSource, key: str) -> FileEntry:
        """Return the cache entry for one block's result, such as its quantized weights."""
        return FileEntry(self._blobs, f"{blocks_key(source)}/{key}")

    def screen(self, key: str) -> CacheEntry:
        """Return the cache entry for a model's sampled text, KL screen or smoke test."""
        return CacheEntry(self._blobs, f"screens/{key}")

    # Uploads

    def save_upload(self, name: str, content: bytes) -> Path:
        """Store an uploaded file, and return the path by which a spec can name it."""
        key = f"{UPLOADS}/{sha256(content)[:_UPLOAD_DIGEST_CHARS]}/{name}"
        self._blobs.write(key, content)
        return self._blobs.get(key, {key: sha256(content)})

    def use_upload(self, path: Path) -> None:
        """If `path` is an uploaded file, verify its digest and postpone its deletion as unused."""
        folder, uploads = path.parent, (self.root / UPLOADS).resolve()
        if folder.parent != uploads or not GENERATED_NAME.fullmatch(folder.name):
            return
        key, content = f"{UPLOADS}/{folder.name}/{path.name}", None
        with suppress(IsADirectoryError):
            content = read(self._blobs, key)
        if content is None or not sha256(content).startswith(folder.name):
            raise ArtifactError(f"The upload {path.name} is missing or damaged. Upload it again.")
        if self.inventory.is_idle(StoredItem("upload", key), time.time() - _UPLOAD_RENEWAL_SECONDS):
            self._blobs.write(key, content)
        self._blobs.get(key, {key: sha256(content)})

    # Text

    def save_text(self, entries: Sequence[Any]) -> str:
        """Store or repair a list of passages, chats, questions or prompts. Returns its key."""
        key = digest(entries)
        try:
            self.stored(key)
        except ArtifactError:
            self._blobs.write(_text_key(key), json.dumps(entries).encode())
        return key

    def stored(self, key: str) -> list[Any]:
        """Return a stored list of passages, chats, questions or prompts, checking its digest."""
        with suppress(OSError, ValueError), self._blobs.open(_text_key(key)) as stream:
            entries: list[Any] = json.load(stream)
            if digest(entries) == key:
                return entries
        raise ArtifactError(
            f"{self._blobs.address(_text_key(key))} is missing, or was changed after it was "
            "stored. Start a new search with the same spec to store it again, or restore it from a "
            "backup."
        )

    def documents(self, key: str) -> list[Document]:
        """Return stored passages and chats."""
        return self.stored(key)

    def text(self, key: str) -> list[str]:
        """Return stored passages and chats, each as plain text."""
        return [as_text(document) for document in self.documents(key)]


class _PreviewArtifacts(Artifacts):
    """The artifact store for previewing an import: per-item scores are read, but never saved."""

    def save_chunk(self, key: str, chunk: Chunk) -> ChunkRef:
        return ChunkRef(key=key, digest=sha256(chunk_json(chunk)))


class NotReadAhead(Exception):
    """Work under a lock needs something that was not read beforehand. Start it again."""


class _ReadAhead(Artifacts):
    def __init__(
        self, root: Path, blobs: Blobs, chunks: dict[ChunkRef, Chunk | ArtifactError]
    ) -> None:
        super().__init__(root, blobs)
        self._read = chunks

    def chunk(self, ref: ChunkRef) -> Chunk:
        if (found := self._read.get(ref)) is None:
            raise NotReadAhead
        if isinstance(found, ArtifactError):
            raise found
        return found

    def _chunks(self, refs: Sequence[ChunkRef]) -> Iterable[Chunk]:
        return map(self.chunk, refs)


def _text_key(key: str) -> str:
    return f"text/{key}.json"
