"""List and remove stored checkpoints and uploads, and mark those that a database owns."""

import re
from dataclasses import dataclass
from typing import Literal

from quantfront.core.base import digest
from quantfront.core.search.spec import ModelSource
from quantfront.store.artifacts.blobs import BlobInfo, Blobs, read
from quantfront.store.artifacts.cache import CacheEntry

CHECKPOINTS = "checkpoints"
UPLOADS = "uploads"
BLOCKS = "blocks"
# The folder names that Quantfront makes up. A folder with any other name belongs to a person.
GENERATED_NAME = re.compile(r"(external-)?[0-9a-f]{16,}(-[0-9a-f]+)?")
MOVED_TO = "moved-to"  # the key under which an emptied store names the place of its files
_LATEST_EVENT = "owned/latest-event"


def checkpoint_key(name: str) -> str:
    return f"{CHECKPOINTS}/{name}"


def blocks_key(source: ModelSource) -> str:
    """Return the folder of one model's cached blocks, which are swept together."""
    return f"{BLOCKS}/{digest(source.name, source.revision)[:16]}"


def build_record(blobs: Blobs, name: str) -> CacheEntry:
    """Return a checkpoint's build record: its `Checkpoint` as JSON, stored beside its folder."""
    return CacheEntry(blobs, checkpoint_key(name))


def digests_key(name: str) -> str:
    """Return the folder in which the digests of a checkpoint's files are cached."""
    return f"digests/{name}"


@dataclass(frozen=True)
class StoredItem:
    """A checkpoint, an upload, or a checkpoint's JSON build record whose files are missing."""

    kind: Literal["checkpoint", "upload", "record"]
    key: str

    @classmethod
    def checkpoint(cls, name: str) -> "StoredItem":
        return cls("checkpoint", checkpoint_key(name))

    @property
    def names(self) -> list[str]:
        """The folder and file names by which a database row may refer to the item."""
        return self.key.split("/")[1:]

    @property
    def name(self) -> str:
        return self.names[-1]


@dataclass(frozen=True)
class Inventory:
    """What the store holds, and which of it a database has ever owned."""

    blobs: Blobs

    def checkpoints(self) -> list[StoredItem]:
        return [StoredItem.checkpoint(name) for name in self._generated_folders(CHECKPOINTS)]

    def uploads(self) -> list[StoredItem]:
        return [
            StoredItem("upload", blob.key)
            for folder in self._generated_folders(UPLOADS)
            for blob in self.blobs.list_blobs(f"{UPLOADS}/{folder}/")
        ]

    def records_without_checkpoint(self) -> list[StoredItem]:
        """Return the JSON files that describe a checkpoint which a killed worker never stored."""
        folders, found = set(self.blobs.list_folders(CHECKPOINTS)), []
        for blob in self.blobs.list_blobs(f"{CHECKPOINTS}/"):
            name = blob.key.split("/")[1].partition(".")[0]
            is_record = blob.key.count("/") == 1 and blob.key.endswith(".json")
            if not is_record or name in folders or not GENERATED_NAME.fullmatch(name):
                continue
            if not self.blobs.list_blobs(f"{checkpoint_key(name)}/"):  # the folder may be a link
                found.append(StoredItem("record", blob.key))
        return found

    def block_folders(self) -> list[str]:
        """Return the `blocks_key` of every model that has cached blocks."""
        return [f"{BLOCKS}/{name}" for name in self._generated_folders(BLOCKS)]

    def cached_blocks(self, folder: str) -> list[BlobInfo]:
        return self.blobs.list_blobs(f"{folder}/")

    def remove_block(self, block: BlobInfo) -> None:
        self.blobs.delete(block.key)

    def job_ids(self) -> list[int]:
        """Return the id of every job that has stored files, such as a log."""
        return [int(name) for name in self.blobs.list_folders("jobs") if name.isdecimal()]

    def address(self, item: StoredItem) -> str:
        return self.blobs.address(item.key)

    def is_idle(self, item: StoredItem, since: float) -> bool:
        """True if the item exists, and no part of it has been written after the time `since`."""
        related = self.blobs.list_blobs(item.key)
        if item.kind == "checkpoint":
            parts = self.blobs.list_blobs(f"{item.key}/")
            if parts:  # copied files keep their old times, but the build record is new
                parts += [blob for blob in related if blob.key.startswith(f"{item.key}.")]
        else:
            parts = [blob for blob in related if blob.key == item.key]
        return bool(parts) and max(blob.written_at for blob in parts) < since

    def mark_owned(self, item: StoredItem) -> None:
        """Mark a checkpoint or upload as known to a database, so it never counts as an orphan."""
        if not self.is_owned(item):
            self.blobs.write(_mark_key(item), b"")

    def is_owned(self, item: StoredItem) -> bool:
        return read(self.blobs, _mark_key(item)) is not None

    def latest_event(self) -> str | None:
        """Return the id and time of the newest database event recorded in the store, if any."""
        content = read(self.blobs, _LATEST_EVENT)
        return None if content is None else content.decode(errors="replace")

    def note_latest_event(self, stamp: str) -> None:
        self.blobs.write(_LATEST_EVENT, stamp.encode())

    def remove(self, item: StoredItem) -> None:
        """Delete a stored item, with a checkpoint's build record, digests and ownership mark."""
        keys = [item.key]
        if item.kind == "checkpoint":
            records = build_record(self.blobs, item.name).stored_keys()
            record_0005 = f"{item.key}.json"  # older releases put no digest in the name
            keys = [*records, record_0005, item.key, digests_key(item.name), _mark_key(item)]
        for key in keys:
            self.blobs.delete(key)

    def remove_unfinished_writes(self, before: float) -> list[str]:
        """Delete the files that were left half-written before a time. Returns their addresses."""
        return self.blobs.delete_unfinished(before)

    def _generated_folders(self, parent: str) -> list[str]:
        return list(filter(GENERATED_NAME.fullmatch, self.blobs.list_folders(parent)))


def _mark_key(item: StoredItem) -> str:
    return f"owned/{item.key}"
