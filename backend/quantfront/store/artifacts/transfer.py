"""Copy a whole artifact store between folders and buckets, and verify the copy.

Each file is read back from the destination, and compared by its SHA-256 digest. A file that is
already there is not sent again, so repeating an interrupted copy finishes it.
"""

import os
import threading
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from quantfront.core.base import Frozen
from quantfront.store.artifacts.blobs import ArtifactError, BlobInfo, Blobs, in_parallel, read
from quantfront.store.artifacts.cache import sha256_of_blob
from quantfront.store.artifacts.file_digests import FileDigests
from quantfront.store.artifacts.inventory import BLOCKS, CHECKPOINTS, MOVED_TO
from quantfront.store.artifacts.local import LocalBlobs
from quantfront.store.artifacts.workdir import SCRATCH

_ORIGIN = "copied-from"  # the key under which a destination names its source
_NOTES = {_ORIGIN, MOVED_TO, "upkeep.lock"}  # these are about a place, and are not its content
_TELLTALE_FOLDERS = ("text/", "outcomes/", "uploads/", "owned/")


class Transfer(Frozen):
    """The outcome of copying a store. Every file that it counts was verified."""

    source: str
    destination: str
    files: int
    total_bytes: int
    sent_files: int  # the others were there already
    sent_bytes: int
    source_deleted: bool


def copy_store(
    source: Blobs,
    destination: Blobs,
    *,
    with_blocks: bool = True,
    merge: bool = False,
    delete_source: bool = False,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Transfer:
    """Copy every stored file. Raises `ArtifactError` if that is unsafe, or a copy differs.

    Unless `merge` is set, the destination must be empty, or an earlier copy of this source. A file
    that a running service rewrites or deletes meanwhile, such as a job's log, is not counted.
    """
    origin, target = source.address(""), destination.address("")
    if f"{origin}/".startswith(f"{target}/") or f"{target}/".startswith(f"{origin}/"):
        raise ArtifactError(f"{origin} and {target} overlap. Name a destination of its own.")
    blobs = _contents(source, with_blocks)
    if not any(blob.key.startswith(_TELLTALE_FOLDERS) for blob in blobs):
        raise ArtifactError(
            f"{origin} is not an artifact store, or is empty. The default one is the folder "
            "`artifacts` in QUANTFRONT_HOME."
        )
    there = {blob.key: blob for blob in destination.list_blobs("")}
    if there.keys() - _NOTES and not merge and read(destination, _ORIGIN) != origin.encode():
        raise ArtifactError(
            f"{target} is not empty, and is not a copy of {origin}. Name an empty place, or add "
            "--merge to replace the files there that differ."
        )
    if delete_source and _share_files(source, destination, blobs):
        raise ArtifactError(
            f"{origin} and {target} lead to the same files, through a link or a mount, so --move "
            "would delete their only copy. Leave out --move."
        )
    destination.write(_ORIGIN, origin.encode())
    digest_here, digest_there = _digests_in(source), _digests_in(destination)
    done, total, counting = 0, sum(blob.size for blob in blobs), threading.Lock()

    def is_there(blob: BlobInfo, twin: BlobInfo | None, afresh: bool) -> bool:
        if not twin or twin.size != blob.size:
            return False
        return digest_there(twin, afresh) == digest_here(blob, afresh)

    def copy(blob: BlobInfo) -> bool:
        if is_there(blob, there.get(blob.key), delete_source):
            return False
        destination.write_from(blob.key, partial(source.open, blob.key))
        if not is_there(blob, _listed(destination, blob.key), True):
            raise ArtifactError(
                f"{destination.address(blob.key)} differs from its source after it was copied. "
                "Stop Quantfront's servers and workers, and run the command again."
            )
        return True

    def copy_unless_changed(blob: BlobInfo) -> None:
        nonlocal done
        try:
            (sent if copy(blob) else found).append(blob)
        except (OSError, ArtifactError):
            latest = _listed(source, blob.key)
            if delete_source or (latest and _stamp(latest) == _stamp(blob)):
                raise
        with counting:
            done += blob.size
            progress(done, total)

    sent: list[BlobInfo] = []
    found: list[BlobInfo] = []
    in_parallel(copy_unless_changed, blobs)
    destination.delete(MOVED_TO)
    if delete_source:
        if set(map(_stamp, _contents(source, with_blocks))) != set(map(_stamp, blobs)):
            raise ArtifactError(
                f"{origin} changed while it was copied, so nothing was deleted. Stop Quantfront's "
                "servers and workers, and run the command again."
            )
        source.write(MOVED_TO, target.encode())
        in_parallel(source.delete, [blob.key for blob in blobs])
        source.delete("digests")
    return Transfer(
        source=origin,
        destination=target,
        files=len(sent + found),
        total_bytes=sum(blob.size for blob in sent + found),
        sent_files=len(sent),
        sent_bytes=sum(blob.size for blob in sent),
        source_deleted=delete_source,
    )


def _share_files(source: Blobs, destination: Blobs, blobs: list[BlobInfo]) -> bool:
    """True if deleting these blobs from the source would delete any from the destination too."""
    if isinstance(source, LocalBlobs) and isinstance(destination, LocalBlobs):
        for blob in blobs:
            ours, theirs = ((each.root / blob.key).resolve() for each in (source, destination))
            # Hard links are safe to delete, so their folders are compared, and not the files.
            with suppress(FileNotFoundError):
                if ours.name == theirs.name and ours.parent.samefile(theirs.parent):
                    return True
        return False
    destination.write(key := f"probe-{uuid.uuid4().hex}", b"")  # a bucket may be mounted
    try:
        return read(source, key) is not None
    finally:
        destination.delete(key)


def _listed(blobs: Blobs, key: str) -> BlobInfo | None:
    return next((blob for blob in blobs.list_blobs(key) if blob.key == key), None)


def _digests_in(blobs: Blobs) -> Callable[[BlobInfo, bool], str]:
    """Return a function from a blob and `afresh` to its digest, which checkpoints have cached."""
    of_checkpoint = cache(partial(FileDigests, blobs))

    def digest(blob: BlobInfo, afresh: bool) -> str:
        top, *names = blob.key.split("/")
        if top == CHECKPOINTS and len(names) > 1:
            return of_checkpoint(names[0]).sha256(blob, afresh=afresh)
        return sha256_of_blob(blobs, blob.key)

    return digest


def _contents(blobs: Blobs, with_blocks: bool) -> list[BlobInfo]:
    """List what is worth copying. Cached digests are not: they describe one store's files."""
    prefixes = ["", *(_linked_folders(blobs.root) if isinstance(blobs, LocalBlobs) else ())]
    left_out = {*_NOTES, "digests", *(() if with_blocks else (BLOCKS,))}

    def is_wanted(key: str) -> bool:
        top, *names = key.split("/")
        return top not in left_out and not (top == "jobs" and names[2:3] == [SCRATCH])

    return [blob for prefix in prefixes for blob in blobs.list_blobs(prefix) if is_wanted(blob.key)]


def _linked_folders(root: Path) -> list[str]:
    """Return the prefix of each folder that was moved to another disk, which listings skip."""

    def refuse(error: OSError) -> None:  # a listing would skip an unreadable folder too
        if not isinstance(error, FileNotFoundError):
            raise ArtifactError(f"{error.filename} cannot be read: {error.strerror}.")

    found = []
    for parent, folders, _ in os.walk(root, onerror=refuse, followlinks=True):
        for link in filter(Path.is_symlink, (Path(parent, name) for name in folders)):
            if link.parent.resolve().is_relative_to(link.resolve()):
                raise ArtifactError(f"{link} is a link to a folder that holds it. Remove the link.")
            found.append(f"{link.relative_to(root).as_posix()}/")
    return found


def _stamp(blob: BlobInfo) -> tuple[str, int, float]:
    return blob.key, blob.size, blob.written_at
