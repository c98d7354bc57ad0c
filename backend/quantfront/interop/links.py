"""Follow symbolic links only into the folders that a caller may read."""

import errno
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from quantfront.interop.errors import FormatError


def resolved(path: Path) -> Path:
    """Return `path` with every link followed, or raise for a loop. The path need not exist."""
    target = Path(os.path.realpath(path))
    # Before Python 3.13, realpath stops following links at a loop, so `loop/../link` stays a link.
    if _is_link_loop(path) or _is_link_loop(target) or Path(os.path.realpath(target)) != target:
        raise FormatError(f"{path} leads through a loop of links.")
    return target


def _is_link_loop(path: Path) -> bool:
    """Ask the system, since `Path.resolve` reports a loop only before Python 3.13."""
    try:
        path.stat()
    except OSError as error:
        return error.errno == errno.ELOOP
    return False


def check_links(folder: Path, names: Iterable[str], within: Sequence[str] | None) -> None:
    """Refuse any of these files that is a loop of links, or a link out of the allowed folders.

    `within` lists the allowed folders, and is None for a caller who may read any path.
    """
    for name in names:
        if not may_follow(folder, resolved(folder / name), within):
            raise FormatError(
                f"{name} is a link to a place that this server may not read. Put a copy of the "
                "file in the folder, or ask the operator to add that place to "
                "QUANTFRONT_ALLOWED_PATHS."
            )


def may_follow(folder: Path, target: Path, within: Sequence[str] | None) -> bool:
    """True if a link in `folder` may lead to `target`, which must already be resolved."""
    allowed = [*map(Path, within or ()), *_blob_folders(folder)]
    return within is None or any(map(target.is_relative_to, allowed))


def _blob_folders(folder: Path) -> list[Path]:
    """For a snapshot in the Hugging Face cache, return the `blobs` folders that its links lead to.

    These paths are not resolved, so a `blobs` that is itself a link gives no access to its target.
    """
    repository = folder.parent.parent
    if folder.parent.name == "snapshots" and repository.name.startswith("models--"):
        return [repository / "blobs", repository.parent / "blobs"]
    return []
