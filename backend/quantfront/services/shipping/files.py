"""List a candidate's checkpoint files, and stream them out of the artifact store."""

import hashlib
import io
import os
import tarfile
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from quantfront.core.jobs.messages import Checkpoint, StoredFile
from quantfront.interop.checkpoints import download
from quantfront.schemas.shipping import CheckpointFiles, Pull
from quantfront.services.errors import Conflict, NotFound
from quantfront.services.workspace import Workspace, find
from quantfront.store.artifacts import ArtifactError, Artifacts
from quantfront.store.models import CandidateRow


@dataclass(frozen=True)
class StoredCheckpoint:
    """A candidate's checkpoint in the artifact store. No method holds a whole file in memory."""

    artifacts: Artifacts
    candidate: CandidateRow
    checkpoint: Checkpoint

    def listing(self) -> CheckpointFiles:
        return CheckpointFiles(
            candidate_id=self.candidate.id,
            name=self.candidate.name,
            checkpoint_digest=self.checkpoint.digest,
            checkpoint_bytes=self.checkpoint.size,
            files=self.checkpoint.files,
        )

    def file(self, name: str) -> StoredFile:
        """Return the size and digest that a file had when it was evaluated."""
        if name not in self.checkpoint.files:
            raise NotFound(f"The checkpoint of {self.candidate.name} has no such file.")
        return self.checkpoint.files[name]

    def read(self, name: str, start: int, stop: int | None = None) -> Generator[bytes, None, None]:
        """Yield a part of a file, unverified. Whoever joins the parts checks the digest."""
        left = (self.file(name).size if stop is None else stop) - start
        with self.artifacts.open_checkpoint_file(self.checkpoint, name) as stream:
            stream.seek(start)
            while left > 0:
                if not (chunk := stream.read(min(left, download.CHUNK_BYTES))):
                    raise _changed(name)
                left -= len(chunk)
                yield chunk

    def open(self, name: str, on_read: Callable[[int], None] | None = None) -> "VerifiedStream":
        stream = self.artifacts.open_checkpoint_file(self.checkpoint, name)
        return VerifiedStream(stream, name, self.file(name), on_read)

    def read_verified(self, name: str) -> Iterator[bytes]:
        """Yield a whole file. If it has changed, raise instead of yielding its last part."""
        with self.open(name) as stream:
            while chunk := stream.read(download.CHUNK_BYTES):
                yield chunk

    def archive(self, top: str) -> tuple[int, Iterator[bytes]]:
        """Return the size and the content of a tar file with the checkpoint in the folder `top`.

        tarfile writes a whole member in one call, so only its headers are used here.
        """
        members = []
        for name, file in self.checkpoint.files.items():
            info = tarfile.TarInfo(f"{top}/{name}")
            info.size, info.mtime = file.size, int(self.candidate.created_at.timestamp())
            members.append((name, info.tobuf(), bytes(-file.size % tarfile.BLOCKSIZE)))
        ending = bytes(2 * tarfile.BLOCKSIZE)

        def content() -> Iterator[bytes]:
            for name, header, padding in members:
                yield header
                yield from self.read_verified(name)
                yield padding
            yield ending

        framing = sum(len(header) + len(padding) for _, header, padding in members) + len(ending)
        return self.checkpoint.size + framing, content()


class VerifiedStream(io.BufferedIOBase):
    """A stored file that is hashed each time it is read from its start to its end.

    The read that reaches the end raises `ArtifactError` if the digest is not the expected one.
    `on_read` is told the position after each read.
    """

    def __init__(
        self,
        stream: BinaryIO,
        name: str,
        expected: StoredFile,
        on_read: Callable[[int], None] | None = None,
    ) -> None:
        self._stream, self._name, self._expected, self.on_read = stream, name, expected, on_read
        self._sha256, self._hashed = hashlib.sha256(), 0

    def read(self, size: int | None = -1) -> bytes:
        if (start := self.tell()) == 0:
            self._sha256, self._hashed = hashlib.sha256(), 0
        chunk = self._stream.read(-1 if size is None else size)
        end, expected = start + len(chunk), self._expected
        if start <= self._hashed < end:  # a retry may read a part again
            self._sha256.update(memoryview(chunk)[self._hashed - start :])
            self._hashed = end
        ends_early = size != 0 and not chunk and end < expected.size
        differs = self._hashed == expected.size and self._sha256.hexdigest() != expected.sha256
        if end > expected.size or ends_early or differs:
            raise _changed(self._name)
        if self.on_read:
            self.on_read(end)
        return chunk

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._stream.seek(offset, whence)

    def tell(self) -> int:
        return self._stream.tell()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def close(self) -> None:
        self._stream.close()
        super().close()


def stored_checkpoint(workspace: Workspace, candidate_id: int) -> StoredCheckpoint:
    """Find a candidate's checkpoint, or raise `Conflict` if any of its files is not there."""
    with workspace.db.read() as session:
        row = find(session, CandidateRow, candidate_id)
    if row.kind == "imported":
        where = f" The import gave its location as {row.location}." if row.location else ""
        raise Conflict(f"{row.name} was evaluated elsewhere, so its files are not here.{where}")
    if row.selection == "baseline":
        raise Conflict("The baseline is the source model itself, and has no checkpoint here.")
    if not row.checkpoint:
        raise Conflict(f"{row.name} has no checkpoint, since it has not been built.")
    if row.pruned:
        raise Conflict(f"The weights of {row.name} were deleted to free space. Rebuild it first.")
    if problem := workspace.artifacts.incompleteness(row.checkpoint):
        raise Conflict(f"The checkpoint of {row.name} is damaged. {problem} Rebuild it first.")
    return StoredCheckpoint(workspace.artifacts, row, row.checkpoint)


def list_files(workspace: Workspace, candidate_id: int) -> CheckpointFiles:
    """Return the size and digest of each of a candidate's files. No file is read."""
    return stored_checkpoint(workspace, candidate_id).listing()


def pull(
    workspace: Workspace,
    candidate_id: int,
    folder: Path,
    *,
    overwrite: bool = False,
    progress: download.Progress | None = None,
) -> Pull:
    """Copy a candidate's checkpoint to a folder on this machine, and verify every file."""
    stored = stored_checkpoint(workspace, candidate_id)
    return download.pull(
        stored.listing(), stored.read, folder, overwrite=overwrite, progress=progress
    )


def _changed(name: str) -> ArtifactError:
    return ArtifactError(f"{name} has changed since it was evaluated. Rebuild the checkpoint.")
