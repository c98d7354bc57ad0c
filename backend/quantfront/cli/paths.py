"""Make the paths that a user typed mean the same to a server that shares this machine's files."""

import os
from contextlib import suppress
from pathlib import Path


def absolute(entry: str, start: Path) -> Path:
    """Return the path that `entry` names, where a relative one begins at `start`."""
    return start / (Path(entry).expanduser() if entry.startswith("~/") else Path(entry))


def model_name(entry: str, start: Path | None = None) -> str:
    """Return a model's hub id as it is, and a relative folder as an absolute one.

    OWNER/NAME is left alone, since it may be a hub id whatever folders there are.
    """
    may_be_hub_id = entry.count("/") == 1 and not entry.endswith("/")
    path = absolute(entry, start or Path.cwd())
    with suppress(OSError, ValueError):  # too long to be a path, say: the request is refused later
        is_folder = entry.startswith((".", "~/")) or (not may_be_hub_id and path.is_dir())
        if is_folder and not entry.startswith("/"):
            return os.path.realpath(path)
    return entry
