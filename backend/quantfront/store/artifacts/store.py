"""Save and read text, outcomes, checkpoints, uploads and job logs, on any storage backend.

Everything but a log is checked, when it is read, against the digest that it was written with.
"""

import errno
import json
import logging
import os
import shutil
import threading
import time
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from quantfront.core.base import digest
from quantfront.core.evaluation.outcomes import Chunk, ChunkRef, Evaluation, Item, Outcomes
from quantfront.core.evaluation.passages import Document, as_text
from quantfront.core.jobs.messages import Checkpoint
from quantfront.core.search.spec import ModelSource
from quantfront.store.artifacts.blobs import (
    ArtifactError,
    BlobInfo,
    Blobs,
    DigestMismatch,
    StoreUnavailable,
    in_parallel,
    read,
)
from quantfront.store.artifacts.cache import (
    CacheEntry,
    FileEntry,
    read_verified,
    sha256,
)
from quantfront.store.artifacts.copies import LocalCopies
from quantfront.store.artifacts.file_digests import FileDigests
from quantfront.store.artifacts.inventory import (
    CHECKPOINTS,
    GENERATED_NAME,
    UPLOADS,
    Inventory,
    StoredItem,
    blocks_key,
    build_record,
    checkpoint_key,
)
from quantfront.store.artifacts.local import LocalBlobs
from quantfront.store.artifacts.location import Location
from quantfront.store.artifacts.workdir import (
    ANSWER,
    LOG,
    WorkDir,
    attempt_key,
    job_key,
)
from quantfront.store.checkpoint_files import describe_file, describe_files

log = logging.getLogger(__name__)

_UPLOAD_DIGEST_CHARS = 16
_UPLOAD_RENEWAL_SECONDS = 3600
_LOCATION = "store.json"  # in an attempt's folder, for its child process
_JOB_PATIENCE_SECONDS = 1800  # how long a job waits for a bucket that is down
_LOG_SECONDS = 2  # between two uploads of a running job's log, and a second more for each megabyte
_LAST_LOG_SECONDS = 10


class Artifacts:
    """The artifact store: checkpoints, per-item scores, text, uploads, caches and job logs.

    Jobs work in the local folder `root`. Files are stored there too, unless `blobs` gives another
    storage backend.
    """

    def __init__(self, root: Path, blobs: Blobs | None = None) -> None:
        self.root = root
        self.work = WorkDir(root)
        self._blobs = LocalBlobs(root) if blobs is None else blobs
        self.inventory = Inventory(self._blobs)
        self.is_remote = not isinstance(self._blobs, LocalBlobs)
        self._location = Location(root=root)
        self._copies: LocalCopies | None = None
        self._hashing: dict[str, threading.Lock] = {}
        # For each checkpoint that this process has downloaded, its files when they were verified.
        self._downloaded: dict[str, dict[str, BlobInfo]] = {}

    @classmethod
    def at(cls, location: Location, patience: float = 0) -> "Artifacts":
        """Open a store. Its calls wait up to `patience` seconds for a bucket that is down."""
        copies = LocalCopies(location.root, location.cache_bytes) if location.bucket_url else None
        artifacts = cls(location.root, location.blobs(copies, patience))
        artifacts._location, artifacts._copies = location, copies
        return artifacts

    @classmethod
    def for_attempt(cls, root: Path, attempt_folder: Path) -> "Artifacts":
        """Open, in a job's child process, the store whose `start_attempt` made the folder."""
        if not (path := attempt_folder / _LOCATION).exists():
            return cls(root)
        return cls.at(Location.model_validate_json(path.read_bytes()), _JOB_PATIENCE_SECONDS)

    @property
    def address(self) -> str:
        """The path or URL of the whole store."""
        return self._blobs.address("")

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
        self._blobs.write(key := f"probe-{uuid.uuid4().hex}", b"probe")
        try:
            if len(self._blobs.list_blobs(key)) != 1 or read(self._blobs, key) != b"probe":
                raise StoreUnavailable(f"{self.address} does not show a file once it is written.")
        finally:
            self._blobs.delete(key)

    def evict_for(self, needed: int) -> None:
        """Evict unused downloads, as far as that takes to have `needed` bytes free on this disk."""
        if self._copies:
            self._copies.make_room(needed)

    # Jobs' logs and answers

    def start_attempt(self, job_id: int, attempt: int) -> Path:
        """Return an empty work folder for an attempt at a job."""
        # A database that was deleted or restored hands out the same job ids again.
        with suppress(OSError, StoreUnavailable):
            self._blobs.delete(attempt_key(job_id, attempt))
        folder = self.work.start_attempt(job_id, attempt)
        if self._location.bucket_url:
            (folder / _LOCATION).write_text(self._location.model_dump_json(), encoding="utf-8")
        return folder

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
        if self._copies:
            with suppress(OSError):
                self._copies.make_room()
        deadline = time.monotonic() + _JOB_PATIENCE_SECONDS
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

    # Per-item outcomes, stored in chunks

    def save_chunk(self, key: str, chunk: Chunk) -> ChunkRef:
        return ChunkRef(key=key, digest=self._chunk_entry(key).write(_as_json(chunk)))

    def save_items(self, items: Sequence[Item]) -> ChunkRef:
        """Store a batch (chunk) of imported per-item scores, keyed by their content."""
        return self.save_chunk(digest(items), Chunk(items=tuple(items), finite=True))

    def has_chunk(self, key: str) -> bool:
        """True if an undamaged batch (chunk) of per-item scores is stored under `key`."""
        return self._chunk_entry(key).read() is not None

    def has_damaged_chunk(self, key: str) -> bool:
        return self._chunk_entry(key).is_damaged()

    def chunk_ref(self, key: str) -> ChunkRef:
        """Return the key and digest of the batch (chunk) of per-item scores stored under `key`."""
        if (content := self._chunk_entry(key).read()) is None:
            raise ArtifactError(
                f"The outcomes {key} in {self._blobs.address(_chunk_folder(key))} are missing or "
                "damaged."
            )
        return ChunkRef(key=key, digest=sha256(content))

    def chunk(self, ref: ChunkRef) -> Chunk:
        """Return the per-item scores with this key and digest, or raise `ArtifactError`."""
        entry = self._chunk_entry(ref.key)
        key_0005 = f"{entry.stem}.json"  # older releases put no digest in the name
        if content := entry.version(ref.digest) or read_verified(self._blobs, key_0005, ref.digest):
            return Chunk.model_validate_json(content)
        raise ArtifactError(
            f"The file of outcomes {ref.key} in {self._blobs.address(_chunk_folder(ref.key))} is "
            "missing, or was changed after it was stored. Score or import the candidate again in a "
            "new search, or restore the file from a backup."
        )

    def outcomes(self, evaluation: Evaluation) -> Outcomes:
        """Read all the stored per-item scores of an evaluation."""
        chunks = tuple(self._chunks(evaluation.chunks))
        return Outcomes(protocol=evaluation.protocol, chunks=chunks, folds=evaluation.folds)

    def items(self, refs: Iterable[ChunkRef]) -> Iterator[Item]:
        """Yield stored per-item scores, reading one batch (chunk) at a time."""
        return (item for ref in refs for item in self.chunk(ref).items)

    def _chunks(self, refs: Sequence[ChunkRef]) -> Iterable[Chunk]:
        return in_parallel(self.chunk, refs) if self.is_remote else map(self.chunk, refs)

    def _chunk_entry(self, key: str) -> CacheEntry:
        return CacheEntry(self._blobs, f"{_chunk_folder(key)}/{key}")

    # Checkpoints

    def keep_checkpoint(self, folder: Path, checkpoint: Checkpoint) -> None:
        """Move a finished checkpoint from a scratch folder into the store."""
        build_record(self._blobs, checkpoint.folder).write(checkpoint.model_dump_json())
        self._blobs.put(checkpoint_key(checkpoint.folder), folder)
        if self.is_remote:  # or the first page that shows the checkpoint would download it
            digests, stored = (
                FileDigests(self._blobs, checkpoint.folder),
                self._files_of(checkpoint),
            )
            in_parallel(
                lambda name: digests.note(stored[name], checkpoint.files[name].sha256),
                stored.keys() & checkpoint.files.keys(),
            )

    def checkpoint_folder(self, checkpoint: Checkpoint) -> Path:
        """Return a local folder with the checkpoint's files, for reading.

        Files from a bucket are verified, whether they are downloaded or cached. Raises
        `ArtifactError` if the bucket does not have them intact.
        """
        key = checkpoint_key(checkpoint.folder)
        if not self.is_remote:
            return self._blobs.get(key)
        digests = {f"{key}/{name}": file.sha256 for name, file in checkpoint.files.items()}
        try:
            folder = self._blobs.get(key, digests)
        except (FileNotFoundError, DigestMismatch):
            if damage := self._stored_damage(checkpoint, afresh=True):
                address = self.checkpoint_address(checkpoint)
                raise ArtifactError(
                    f"The checkpoint in {address} is damaged. {damage} Rebuild the candidate."
                ) from None
            folder = self._blobs.get(key, digests)  # it was damaged on its way
        self._downloaded[checkpoint.folder] = self._files_of(checkpoint, LocalBlobs(self.root))
        return folder

    def open_checkpoint_file(self, checkpoint: Checkpoint, name: str) -> BinaryIO:
        """Return a seekable stream of one of a checkpoint's files. Its content is not verified."""
        try:
            return self._blobs.open(f"{checkpoint_key(checkpoint.folder)}/{name}")
        except FileNotFoundError:
            raise ArtifactError(f"{name} is missing. Rebuild the checkpoint.") from None

    def incompleteness(self, checkpoint: Checkpoint) -> str | None:
        """Return a sentence on a file that is missing or has another size. Reads no file."""
        found = self._files_of(checkpoint)
        for name, file in checkpoint.files.items():
            if name not in found:
                return f"{name} is missing."
            if found[name].size != file.size:
                return f"{name} has changed since the export."
        return None

    def checkpoint_address(self, checkpoint: Checkpoint) -> str:
        """Return the path or URL of a checkpoint, to show to people. Does no I/O."""
        return self._blobs.address(checkpoint_key(checkpoint.folder))

    def has_checkpoint(self, checkpoint: Checkpoint) -> bool:
        """True if any file of the checkpoint is still stored. Nothing is verified."""
        return bool(self._files_of(checkpoint))

    def copy_checkpoint(self, checkpoint: Checkpoint, destination: Path) -> bool:
        """Copy a checkpoint to a new local folder. If the copy differs, remove it and return False.

        The files are not hard-linked, since an edit through one link would change both checkpoints.
        """
        with suppress(OSError, ArtifactError):  # the checkpoint may be pruned at any moment
            shutil.copytree(self.checkpoint_folder(checkpoint), destination)
            if describe_files(destination) == checkpoint.files:
                return True
        shutil.rmtree(destination, ignore_errors=True)
        return False

    def remove_checkpoint(self, checkpoint: Checkpoint) -> None:
        self.inventory.remove(StoredItem.checkpoint(checkpoint.folder))

    def earlier_builds(self, prefix: str) -> Iterator[Checkpoint]:
        """Yield the intact checkpoints whose names start with `prefix`."""
        for name in self._blobs.list_folders(CHECKPOINTS):
            if name.startswith(prefix) and (record := build_record(self._blobs, name).read()):
                earlier = Checkpoint.model_validate_json(record)
                if not self.damage(earlier):
                    yield earlier

    def checkpoints_linked_from(self, folder: Path) -> set[str]:
        """Return the names of the stored checkpoints that a person's folder has symlinks into."""
        checkpoints = (self.root / CHECKPOINTS).resolve()
        targets = [
            link.resolve() for link in folder.glob("*") if link.is_symlink() and link.exists()
        ]
        return {target.parent.name for target in targets if target.parent.parent == checkpoints}

    def damage(self, checkpoint: Checkpoint, *, afresh: bool = False) -> str | None:
        """Return a sentence on how the stored files differ from the export, or None if they don't.

        Unless `afresh` is set, only files that were touched since their last check are read. If
        this process has downloaded the checkpoint, its copy is checked too. That was verified as it
        arrived, so `afresh` reads nothing again.
        """
        if checkpoint.folder not in self._downloaded:
            return self._stored_damage(checkpoint, afresh=afresh)
        return self._stored_damage(checkpoint, afresh=False) or self._copy_damage(checkpoint)

    def _copy_damage(self, checkpoint: Checkpoint) -> str | None:
        verified = self._downloaded[checkpoint.folder]
        found = self._files_of(checkpoint, LocalBlobs(self.root))
        for name in sorted(found.keys() | checkpoint.files.keys()):
            copy = found.get(name)
            is_untouched = copy and copy.version and copy == verified.get(name)
            expected = checkpoint.files.get(name)
            if not (copy and (is_untouched or describe_file(self.root / copy.key) == expected)):
                return f"This worker's copy of {name!a} has changed. A retry downloads it again."
            verified[name] = copy
        return None

    def _stored_damage(self, checkpoint: Checkpoint, *, afresh: bool) -> str | None:
        # Requests that arrive during a long hash wait for its result instead of repeating it.
        lock = threading.Lock()
        with lock if afresh else self._hashing.setdefault(checkpoint.folder, lock):
            found = self._files_of(checkpoint)
            if missing := sorted(checkpoint.files.keys() - found.keys()):
                return (
                    f"{missing[0]} is missing." if found else "The checkpoint's files are missing."
                )
            if added := sorted(found.keys() - checkpoint.files.keys()):
                return f"{added[0]!a} was added after the export."
            digests = FileDigests(self._blobs, checkpoint.folder)
            for name, file in sorted(checkpoint.files.items(), key=lambda each: each[1].size):
                if not afresh and digests.is_known(found[name], file.sha256):
                    continue
                try:
                    if (
                        found[name].size != file.size
                        or digests.sha256(found[name], afresh=afresh) != file.sha256
                    ):
                        return f"{name} has changed since the export."
                except OSError as error:
                    return f"{name} cannot be read: {error.strerror}."
        return None

    def is_intact(self, checkpoint: Checkpoint) -> bool:
        """True if the store holds exactly the files that were exported. Reads all of them."""
        return not self._stored_damage(checkpoint, afresh=True)

    def _files_of(self, checkpoint: Checkpoint, blobs: Blobs | None = None) -> dict[str, BlobInfo]:
        prefix = f"{checkpoint_key(checkpoint.folder)}/"
        found = (blobs or self._blobs).list_blobs(prefix)
        return {blob.key.removeprefix(prefix): blob for blob in found}


class _PreviewArtifacts(Artifacts):
    """The artifact store for previewing an import: per-item scores are read, but never saved."""

    def save_chunk(self, key: str, chunk: Chunk) -> ChunkRef:
        return ChunkRef(key=key, digest=sha256(_as_json(chunk)))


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


def _chunk_folder(key: str) -> str:
    return f"outcomes/{key[:2]}"


def _as_json(chunk: Chunk) -> str:
    return chunk.model_dump_json(exclude_defaults=True)
