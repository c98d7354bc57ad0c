"""Store, fetch, verify and remove checkpoints."""

import shutil
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from quantfront.core.jobs.messages import Checkpoint
from quantfront.store.artifacts.base import StoreBase
from quantfront.store.artifacts.blobs import (
    ArtifactError,
    BlobInfo,
    Blobs,
    DigestMismatch,
    in_parallel,
)
from quantfront.store.artifacts.file_digests import FileDigests
from quantfront.store.artifacts.inventory import (
    CHECKPOINTS,
    StoredItem,
    build_record,
    checkpoint_key,
)
from quantfront.store.artifacts.local import LocalBlobs
from quantfront.store.checkpoint_files import describe_file, describe_files


class Checkpoints(StoreBase):
    """The part of the artifact store that holds checkpoints, each with a record of its build."""

    def __init__(self, root: Path, blobs: Blobs | None = None) -> None:
        super().__init__(root, blobs)
        self._hashing: dict[str, threading.Lock] = {}
        # For each checkpoint that this process has downloaded, its files when they were verified.
        self._downloaded: dict[str, dict[str, BlobInfo]] = {}

    def keep_checkpoint(self, folder: Path, checkpoint: Checkpoint) -> None:
        """Move a finished checkpoint from a scratch folder into the store."""
        build_record(self._blobs, checkpoint.folder).write(checkpoint.model_dump_json())
        self._blobs.put(checkpoint_key(checkpoint.folder), folder)
        if self.is_remote:  # or the first page that shows the checkpoint would download it
            digests = FileDigests(self._blobs, checkpoint.folder)
            stored = self._files_of(checkpoint)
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
