"""Where a request comes from, which decides the paths and servers that it may name."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from quantfront.interop.links import resolved


@dataclass(frozen=True)
class LocalCaller:
    """A command that runs on this machine, and so is trusted to name any path or server URL."""

    working_directory: Path  # relative paths start here

    def resolve(self, entry: str) -> Path:
        given = Path(entry).expanduser() if entry.startswith("~/") else Path(entry)
        return resolved(self.working_directory / given)


@dataclass(frozen=True)
class RemoteCaller:
    """An HTTP request, which may name only the folders and endpoints that the operator lists."""


Caller = LocalCaller | RemoteCaller
REMOTE = RemoteCaller()


def permitted_path(caller: Caller, entry: str, folders: Iterable[Path]) -> Path | None:
    """Resolve a path. For a remote caller, return None unless it is absolute and in `folders`."""
    if isinstance(caller, LocalCaller):
        return caller.resolve(entry)
    if not Path(entry).is_absolute():
        return None
    path = resolved(Path(entry))
    return path if any(map(path.is_relative_to, folders)) else None
