"""Copy a whole artifact store between folders and buckets, and verify the copy.

Each file is read back from the destination, and compared by its SHA-256 digest. A file that is
already there is not sent again, so repeating an interrupted copy finishes it.
"""

import os
import threading
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from quantfront.core.base import Frozen
from quantfront.store.artifacts.blobs import ArtifactError, BlobInfo, Blobs, in_parallel, read
from quantfront.store.artifacts.cache import sha256_of_blob
from quantfront.store.artifacts.file_digests import FileDigests
from quantfront.store.artifacts.inventory import BLOCKS, CHECKPOINTS
from quantfront.store.artifacts.local import LocalBlobs
from quantfront.store.artifacts.workdir import SCRATCH

_ORIGIN = "copied-from"  # the key under which a destination names its source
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

    Unless `merge` is set, the destination must be empty, or an earlier copy of this source.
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
    if there and not merge and read(destination, _ORIGIN) != origin.encode():
        raise ArtifactError(
            f"{target} is not empty, and is not a copy of {origin}. Name an empty place, or add "
            "--merge to replace the files there that differ."
        )
    destination.write(_ORIGIN, origin.encode())
    digest_here, digest_there = _digests_in(source), _digests_in(destination)
    done, total, counting = 0, sum(blob.size for blob in blobs), threading.Lock()

    def copy(blob: BlobInfo) -> bool:
        nonlocal done
        earlier = there.get(blob.key)
        is_there = (
            earlier is not None
            and earlier.size == blob.size
            and digest_there(earlier, delete_source) == digest_here(blob, delete_source)
        )
        if not is_there:
            destination.write_from(blob.key, partial(source.open, blob.key))
            written = [each for each in destination.list_blobs(blob.key) if each.key == blob.key]
            if not written or digest_there(written[0], True) != digest_here(blob, True):
                raise ArtifactError(
                    f"{destination.address(blob.key)} differs from its source after it was copied. "
                    "Stop Quantfront's servers and workers, and run the command again."
                )
        with counting:
            done += blob.size
            progress(done, total)
        return not is_there

    sent = [blob for blob, is_sent in zip(blobs, in_parallel(copy, blobs), strict=True) if is_sent]
    if delete_source:
        if _stamps(_contents(source, with_blocks)) != _stamps(blobs):
            raise ArtifactError(
                f"{origin} changed while it was copied, so nothing was deleted. Stop Quantfront's "
                "servers and workers, and run the command again."
            )
        in_parallel(source.delete, [blob.key for blob in blobs])
        source.delete("digests")
    return Transfer(
        source=origin,
        destination=target,
        files=len(blobs),
        total_bytes=total,
        sent_files=len(sent),
        sent_bytes=sum(blob.size for blob in sent),
        source_deleted=delete_source,
    )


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
    left_out = {_ORIGIN, "upkeep.lock", "digests", *(() if with_blocks else (BLOCKS,))}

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


def _stamps(blobs: list[BlobInfo]) -> list[tuple[str, int, float]]:
    return [(blob.key, blob.size, blob.written_at) for blob in blobs]
