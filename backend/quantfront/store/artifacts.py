"""The artifact folder: text, outcomes, checkpoints and job logs. Files in it never change."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from quantfront.core.base import digest
from quantfront.core.evidence import Chunk, ChunkRef, Evaluation, Item, Outcomes
from quantfront.core.passages import Document, as_text
from quantfront.core.steps import Checkpoint, StoredFile
from quantfront.core.units import format_bytes


class ArtifactError(Exception):
    """A stored file is missing, or is not what was recorded."""


class Artifacts:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.checkpoints = root / "checkpoints"
        self.uploads = root / "uploads"

    def attempt_folder(self, job_id: int, attempt: int) -> Path:
        return self.root / "jobs" / str(job_id) / str(attempt)

    def log_file(self, job_id: int, attempt: int) -> Path:
        return self.attempt_folder(job_id, attempt) / "log.txt"

    def sensitivity_file(self, key: str) -> Path:
        return self.root / "sensitivity" / f"{key}.json"

    def ranges_folder(self, key: str) -> Path:
        return self.root / "ranges" / key

    def screen_file(self, key: str) -> Path:
        return self.root / "screens" / f"{key}.json"

    def save_text(self, entries: Sequence[Any]) -> str:
        """Passages, chats, questions or prompts."""
        key = digest(entries)
        write_once(self._text_file(key), json.dumps(entries))
        return key

    def text(self, key: str) -> list[str]:
        return [as_text(document) for document in self.documents(key)]

    def documents(self, key: str) -> list[Document]:
        return self.stored(key)

    def stored(self, key: str) -> list[Any]:
        entries: list[Any] = json.loads(_read(self._text_file(key)))
        if digest(entries) != key:
            raise ArtifactError(f"{self._text_file(key)} was changed after it was stored.")
        return entries

    def save_chunk(self, key: str, chunk: Chunk) -> None:
        write_once(self._chunk_file(key), chunk.model_dump_json(exclude_defaults=True))

    def has_chunk(self, key: str) -> bool:
        return self._chunk_file(key).exists()

    def chunk_ref(self, key: str) -> ChunkRef:
        return ChunkRef(key=key, digest=hashlib.sha256(_read(self._chunk_file(key))).hexdigest())

    def chunk(self, ref: ChunkRef) -> Chunk:
        content = _read(self._chunk_file(ref.key))
        if hashlib.sha256(content).hexdigest() != ref.digest:
            raise ArtifactError(f"{self._chunk_file(ref.key)} was changed after it was stored.")
        return Chunk.model_validate_json(content)

    def outcomes(self, evaluation: Evaluation) -> Outcomes:
        chunks = tuple(map(self.chunk, evaluation.chunks))
        return Outcomes(protocol=evaluation.protocol, chunks=chunks, folds=evaluation.folds)

    def items(self, refs: Iterable[ChunkRef]) -> Iterator[Item]:
        return (item for ref in refs for item in self.chunk(ref).items)

    def save_items(self, items: Sequence[Item]) -> ChunkRef:
        """For outcomes from elsewhere, which are known by their content alone."""
        self.save_chunk(key := digest(items), Chunk(items=tuple(items), finite=True))
        return self.chunk_ref(key)

    def checkpoint_folder(self, checkpoint: Checkpoint) -> Path:
        return self.checkpoints / checkpoint.folder

    def is_complete(self, checkpoint: Checkpoint) -> bool:
        """Whether every file is there at its size. Reads none of them."""
        folder = self.checkpoint_folder(checkpoint)
        return all(
            (folder / name).is_file() and (folder / name).stat().st_size == file.size
            for name, file in checkpoint.files.items()
        )

    def is_intact(self, checkpoint: Checkpoint) -> bool:
        """Whether the folder holds exactly the files that were exported. Reads all of them."""
        return describe_files(self.checkpoint_folder(checkpoint)) == checkpoint.files

    def remove_checkpoint(self, checkpoint: Checkpoint) -> None:
        folder = self.checkpoint_folder(checkpoint)
        folder.with_suffix(".json").unlink(missing_ok=True)
        with suppress(FileNotFoundError):
            shutil.rmtree(folder)

    def _text_file(self, key: str) -> Path:
        return self.root / "text" / f"{key}.json"

    def _chunk_file(self, key: str) -> Path:
        return self.root / "outcomes" / key[:2] / f"{key}.json"


class UnkeptArtifacts(Artifacts):
    """For a preview: it reads what is stored, and keeps no items."""

    def save_items(self, items: Sequence[Item]) -> ChunkRef:
        content = Chunk(items=tuple(items), finite=True).model_dump_json(exclude_defaults=True)
        return ChunkRef(key=digest(items), digest=hashlib.sha256(content.encode()).hexdigest())


def describe_files(folder: Path) -> dict[str, StoredFile]:
    files = {}
    for path in sorted(filter(Path.is_file, folder.rglob("*"))):
        with path.open("rb") as stream:
            sha256 = hashlib.file_digest(stream, "sha256").hexdigest()
        name = path.relative_to(folder).as_posix()
        files[name] = StoredFile(size=path.stat().st_size, sha256=sha256)
    return files


def check_space(folder: Path, needed: int) -> None:
    if (free := shutil.disk_usage(folder).free) < needed:
        raise ArtifactError(
            f"The checkpoint needs up to {format_bytes(needed)} of disk space, and the artifact "
            f"folder has {format_bytes(free)} free. Prune a search or free some space, then retry."
        )


def write_once(path: Path, content: str | bytes) -> None:
    """Publish a file whole or not at all. Of two writers, the first wins."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}")
    try:
        with draft.open("wb") as stream:
            stream.write(content.encode() if isinstance(content, str) else content)
            stream.flush()
            os.fsync(stream.fileno())
        with suppress(FileExistsError):
            os.link(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise ArtifactError(f"{path} cannot be read: {error.strerror}.") from error
