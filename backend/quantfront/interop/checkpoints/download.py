"""Copy a checkpoint's files into a folder, resuming where a copy stopped and verifying each one.

A file gets its name only once its SHA-256 digest matches. Until then it waits in a hidden
subfolder, named for that digest, so that only a copy of the same content resumes it.
"""

import hashlib
import os
import shutil
import time
from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from pathlib import Path, PureWindowsPath
from urllib.parse import quote

import httpx2
from filelock import FileLock, Timeout
from pydantic import ValidationError

from quantfront.core.jobs.messages import StoredFile
from quantfront.core.units import format_bytes
from quantfront.interop.checkpoints.carried_files import RECIPE_FILE, SUPPORT_FILES
from quantfront.interop.errors import FormatError
from quantfront.schemas import ErrorResponse
from quantfront.schemas.shipping import CheckpointFiles, Pull

UNFINISHED = ".quantfront-partial"
CHUNK_BYTES = 1 << 20
RETRY_SECONDS = (0, 1, 2, 4, 8, 15, 30, 60)  # the waits between tries that gain no byte
# Files that change what a runtime loads from a folder, even if its config does not name them.
_LOADED = ("*.safetensors", "model.safetensors.index.json", "hf_quant_config.json", *SUPPORT_FILES)

Progress = Callable[[int, int], None]  # the bytes that are done, and the total
Reader = Callable[[str, int], Generator[bytes, None, None]]  # a file's content from an offset on


class DownloadError(FormatError):
    """A checkpoint could not be copied whole. The files that were verified stay in the folder."""


class Interrupted(DownloadError):
    """A file's source failed in a way that may pass, such as a lost connection."""


def pull_over_http(
    http: httpx2.Client,
    listed: CheckpointFiles,
    folder: Path,
    *,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Pull:
    """Download a checkpoint from a server. `http` has the API's base URL and the user's token."""

    def read(name: str, offset: int) -> Generator[bytes, None, None]:
        path = f"/candidates/{listed.candidate_id}/files/{quote(name)}"
        headers = {
            "Range": f"bytes={offset}-",
            "If-Match": f'"{listed.files[name].sha256}"',
            "Accept-Encoding": "identity",
        }
        try:
            with http.stream("GET", path, headers=headers) as response:
                if not response.is_success:
                    raise _refusal(response)
                # A proxy may ignore Range, and send the whole file.
                unwanted = 0 if response.status_code == 206 else offset
                for chunk in response.iter_bytes():
                    yield chunk[unwanted:]
                    unwanted = max(unwanted - len(chunk), 0)
        except httpx2.TransportError as error:
            raise Interrupted(f"The connection failed: {error}") from error

    return pull(listed, read, folder, overwrite=overwrite, progress=progress)


def pull(
    listed: CheckpointFiles,
    read: Reader,
    folder: Path,
    *,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Pull:
    """Download a candidate's checkpoint from any source, and describe the result."""
    folder = folder.expanduser().absolute()
    fetched = download(listed.files, read, folder, overwrite=overwrite, progress=progress)
    return Pull(**dict(listed), folder=str(folder), fetched_bytes=fetched)


def download(
    files: Mapping[str, StoredFile],
    read: Reader,
    folder: Path,
    *,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> int:
    """Make `folder` hold `files`, and return how many bytes had to be fetched.

    Files that are already there are verified and kept. One with other content is replaced only if
    `overwrite` is set, and the folder holds a checkpoint from Quantfront.
    """
    try:
        _check_folder(files, folder)
        copy = _Download(files, read, folder, progress)
        missing = copy.missing_files(overwrite)
        if not (missing or (folder / UNFINISHED).exists()):
            return 0  # nothing is written, so a read-only folder can be verified
        (folder / UNFINISHED).mkdir(parents=True, exist_ok=True)
        with FileLock(folder / UNFINISHED / "lock", blocking=False):
            fetched = copy.fetch_all(missing)
    except Timeout:
        raise DownloadError(f"Another download is writing to {folder}.") from None
    except OSError as error:
        place = error.filename or folder
        raise DownloadError(f"{place} cannot be used: {error.strerror or error}.") from error
    shutil.rmtree(folder / UNFINISHED, ignore_errors=True)
    return fetched


class _Download:
    def __init__(
        self, files: Mapping[str, StoredFile], read: Reader, folder: Path, progress: Progress | None
    ) -> None:
        self._files, self._read, self._folder, self._progress = files, read, folder, progress
        self._total = sum(file.size for file in files.values())
        self._done = 0  # the size of the files that are verified and in place
        self._fetched = 0

    def missing_files(self, overwrite: bool) -> list[str]:
        """Verify the files that the folder has, and return the names of those to fetch."""
        return [name for name in self._files if not self._is_in_place(name, overwrite)]

    def fetch_all(self, missing: list[str]) -> int:
        self._check_space(missing)
        # No runtime loads a folder without its config, so an unfinished one has none.
        if missing and "config.json" in self._files and "config.json" not in missing:
            config = self._files["config.json"]
            (self._folder / "config.json").replace(self._partial(config))
            self._done -= config.size
            missing.append("config.json")
        elif "config.json" in missing:
            (self._folder / "config.json").unlink(missing_ok=True)
        for name in sorted(missing, key=lambda name: name == "config.json"):
            self._fetch(name)
        return self._fetched

    def _is_in_place(self, name: str, overwrite: bool) -> bool:
        path, file = self._folder / name, self._files[name]
        if not path.exists():
            return False
        if path.stat().st_size == file.size and self._hash(path).hexdigest() == file.sha256:
            self._done += file.size
            return True
        if not self._holds_a_checkpoint():
            raise DownloadError(
                f"{self._folder} has another {name}, whose SHA-256 digest differs, and holds no "
                "checkpoint from Quantfront, so nothing in it is replaced. Use another folder, or "
                "delete that file."
            )
        if not overwrite:
            raise DownloadError(
                f"{path} is not the checkpoint's {name}: its SHA-256 digest differs. Use another "
                "folder, delete the file, or overwrite it with pull --overwrite or publish "
                "--replace."
            )
        return False

    def _holds_a_checkpoint(self) -> bool:
        """True if the folder is one of our exports, an unfinished download, or a damaged copy."""
        if any((self._folder / name).exists() for name in (RECIPE_FILE, UNFINISHED)):
            return True
        path, config = self._folder / "config.json", self._files.get("config.json")
        return bool(config and path.is_file() and self._hash(path).hexdigest() == config.sha256)

    def _check_space(self, names: list[str]) -> None:
        wanted = [self._files[name] for name in names]
        needed = sum(file.size - _size_of(self._partial(file)) for file in wanted)
        if needed > (free := shutil.disk_usage(self._folder).free):
            raise DownloadError(
                f"The checkpoint needs {format_bytes(needed)} more of disk space, and "
                f"{self._folder} has {format_bytes(free)} free."
            )

    def _fetch(self, name: str) -> None:
        file = self._files[name]
        partial = self._partial(file)
        # If a resumed file is wrong, the fault may be in its old part, so it is fetched once more.
        for _ in range(2 if _size_of(partial) else 1):
            if self._complete(name, partial) == file.sha256:
                (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
                partial.replace(self._folder / name)
                self._done += file.size
                return
            partial.unlink()
        raise DownloadError(
            f"{name} is not the file that was evaluated: its SHA-256 digest differs, so it was not "
            "kept. If this happens again, the stored checkpoint is damaged. Rebuild it."
        )

    def _complete(self, name: str, partial: Path) -> str:
        """Append the rest of a file to `partial`, and return the digest of the whole."""
        size, waits = self._files[name].size, iter(RETRY_SECONDS)
        with partial.open("ab") as stream:
            sha256 = self._hash(partial)
            while (offset := stream.tell()) < size:
                cause = "The file ended early."
                try:
                    with closing(self._read(name, offset)) as chunks:
                        for chunk in chunks:
                            stream.write(chunk)
                            sha256.update(chunk)
                            self._fetched += len(chunk)
                            self._report(stream.tell())
                            if stream.tell() > size:
                                break
                except Interrupted as error:
                    cause = str(error)
                if stream.tell() > offset:
                    waits = iter(RETRY_SECONDS)
                elif (seconds := next(waits, None)) is not None:
                    time.sleep(seconds)
                else:
                    raise DownloadError(
                        f"The download of {name} stopped, and resumes if you repeat it. {cause}"
                    )
            stream.flush()
            os.fsync(stream.fileno())
        return sha256.hexdigest()

    def _hash(self, path: Path) -> "hashlib._Hash":
        sha256 = hashlib.sha256()
        with path.open("rb") as stream:
            while chunk := stream.read(CHUNK_BYTES):
                sha256.update(chunk)
                self._report(stream.tell())
        return sha256

    def _partial(self, file: StoredFile) -> Path:
        return self._folder / UNFINISHED / quote(file.sha256, safe="")

    def _report(self, of_this_file: int) -> None:
        if self._progress:
            self._progress(min(self._done + of_this_file, self._total), self._total)


def _check_folder(files: Mapping[str, StoredFile], folder: Path) -> None:
    """Refuse names that lead out of the folder, and a folder with another model's files."""
    if folder.exists() and not folder.is_dir():
        raise DownloadError(f"{folder} is a file. Name a folder.")
    for name in (*files, f"{UNFINISHED}/lock"):
        parts = PureWindowsPath(name)  # which splits at both kinds of slash
        if parts.anchor or ".." in parts.parts or not parts.parts:
            raise DownloadError(f"The checkpoint has a file named {name!a}, outside its folder.")
        if any((folder / parent).is_symlink() for parent in Path(name).parents[:-1]):
            raise DownloadError(f"{folder / name} would be written through a link. Remove that.")
    for pattern in _LOADED:
        for path in folder.glob(pattern):
            if (name := path.relative_to(folder).as_posix()) not in files:
                raise DownloadError(
                    f"{folder} holds {name}, which is no part of this checkpoint and would be "
                    "loaded with it. Use another folder, or delete that file."
                )


def _size_of(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _refusal(response: httpx2.Response) -> DownloadError:
    try:
        message = ErrorResponse.model_validate_json(response.read()).error.message
    except ValidationError:
        message = f"The server answered with status {response.status_code}."
    return Interrupted(message) if response.status_code >= 500 else DownloadError(message)
