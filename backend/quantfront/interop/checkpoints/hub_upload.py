"""Upload a checkpoint to a model repository on the Hugging Face Hub, as one verified commit.

The token is the one that huggingface_hub finds in this process: HF_TOKEN, or that of
`hf auth login`. The hub keeps the large files of an upload that stopped, so repeating it sends only
the rest.
"""

import hashlib
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from io import BufferedIOBase
from typing import BinaryIO, NamedTuple, Protocol, cast

import httpx2
from huggingface_hub import (
    CommitOperation,
    CommitOperationAdd,
    CommitOperationDelete,
    HfApi,
    get_token,
)
from huggingface_hub.errors import HfHubHTTPError, HFValidationError
from huggingface_hub.hf_api import RepoFile
from huggingface_hub.utils import validate_repo_id  # type: ignore[attr-defined]
from huggingface_hub.utils.tqdm import disable_progress_bars

from quantfront.core.jobs.messages import StoredFile
from quantfront.interop.checkpoints.licence import MODEL_CARD
from quantfront.interop.errors import FormatError

_HUBS_OWN = ".gitattributes"
_URL_QUERY = re.compile(r"(https?://[^\s?]*)\?\S*")  # an upload URL's query is a credential


class HubError(FormatError):
    """The hub refused an upload, could not be reached, or holds other files than were sent."""


class Upload(Protocol):
    """The files to upload. Any of its methods may raise to stop the upload."""

    @property
    def files(self) -> Mapping[str, StoredFile]: ...

    def open(self, name: str) -> BufferedIOBase:
        """Return a seekable stream of a file."""

    def arrived(self, name: str) -> None:
        """Note that a file has been sent, or is small enough to go with the commit."""

    def confirm(self) -> None:
        """Have the last word before the commit makes the files visible."""


class Commit(NamedTuple):
    url: str
    revision: str


def check_request(repo_id: str) -> None:
    """Refuse a repository id that is not OWNER/NAME, and a process that has no token."""
    try:
        validate_repo_id(repo_id)
        is_valid = "/" in repo_id
    except HFValidationError:
        is_valid = False
    if not is_valid:
        raise HubError(f"{repo_id[:100]!a} is not a repository id on the hub. Give OWNER/NAME.")
    _token()


def upload(repo_id: str, source: Upload, summary: str, *, public: bool, replace: bool) -> Commit:
    """Make a repository hold exactly the given files, and check that the hub says it does."""
    token = _token()
    api = HfApi(token=token)
    disable_progress_bars()
    with _explaining_errors(repo_id, token), ExitStack() as streams:
        parent = _prepare_repository(api, repo_id, public)
        held = _files_at(api, repo_id, parent) if parent else {}
        foreign = [name for name in held if name != MODEL_CARD and not _is_same(held, name, source)]
        if foreign and not replace:
            raise HubError(
                f"{repo_id} holds other files than this checkpoint's, such as {foreign[0]}. Use "
                "another repository, or ask to replace its content."
            )
        operations: list[CommitOperation] = [
            CommitOperationDelete(name) for name in held if name not in source.files
        ]
        for name in source.files:
            stream = cast(BinaryIO, streams.enter_context(source.open(name)))
            addition = CommitOperationAdd(name, stream)
            api.preupload_lfs_files(repo_id, [addition])
            operations.append(addition)
            source.arrived(name)
        source.confirm()
        commit = api.create_commit(
            repo_id, operations, commit_message=summary, parent_commit=parent
        )
        held = _files_at(api, repo_id, commit.oid)
        for name in sorted({*held, *source.files}):
            if not _is_same(held, name, source):
                raise HubError(
                    f"After the commit {commit.oid}, {name} in {repo_id} is missing or is not the "
                    "file that was sent. Do not deploy that commit."
                )
    return Commit(commit.commit_url, commit.oid)


def _token() -> str:
    if not (token := get_token()):
        raise HubError(
            "There is no token for the hub. Set HF_TOKEN to one with write access, or run "
            "`hf auth login`. With a server, its operator does that there."
        )
    return token


def _prepare_repository(api: HfApi, repo_id: str, public: bool) -> str | None:
    """Create the repository if need be, and return its latest commit.

    An existing repository's visibility is never changed, since that would cover its history too.
    """
    api.create_repo(repo_id, private=not public, exist_ok=True)
    info = api.model_info(repo_id)
    if public and info.private:
        raise HubError(f"{repo_id} is private. Make it public on the hub, or use another name.")
    if not (public or info.private):
        raise HubError(f"{repo_id} is public. Ask for a public publication, or use another name.")
    return info.sha


def _files_at(api: HfApi, repo_id: str, revision: str) -> dict[str, RepoFile]:
    entries = api.list_repo_tree(repo_id, recursive=True, revision=revision)
    return {
        each.path: each for each in entries if isinstance(each, RepoFile) and each.path != _HUBS_OWN
    }


def _is_same(held: Mapping[str, RepoFile], name: str, source: Upload) -> bool:
    """True if the hub and the source both have this file, with the same content."""
    theirs, ours = held.get(name), source.files.get(name)
    if not (theirs and ours and theirs.size == ours.size):
        return False
    if theirs.lfs:
        return theirs.lfs.sha256 == ours.sha256
    # For a small file the hub gives only its Git object id, a hash of a header and the content.
    algorithm = "sha1" if len(theirs.blob_id) == 40 else "sha256"
    with source.open(name) as stream:
        blob = b"blob %d\0%b" % (ours.size, stream.read())
    return hashlib.new(algorithm, blob, usedforsecurity=False).hexdigest() == theirs.blob_id


@contextmanager
def _explaining_errors(repo_id: str, token: str) -> Iterator[None]:
    """Turn huggingface_hub's errors into a `HubError` that holds no credential."""
    try:
        yield
    except HubError:
        raise
    except (OSError, RuntimeError, ValueError, httpx2.HTTPError) as wrapper:
        # huggingface_hub wraps whatever stops the upload of a large file in a RuntimeError.
        error = (isinstance(wrapper, RuntimeError) and wrapper.__cause__) or wrapper
        if not isinstance(error, OSError | RuntimeError | ValueError | httpx2.HTTPError):
            raise error from None
        if isinstance(error, HfHubHTTPError):
            status = error.response.status_code
            cause = f"The hub answered {status}. {error.server_message or ''}".strip()
            if status in (401, 403):
                cause = f"The hub's token may not write to it. {cause}"
        else:
            cause = f"{error} Publish it again to send only what is left."
        cause = _URL_QUERY.sub(r"\1", cause.replace(token, "[hidden]"))
        raise HubError(f"The upload to {repo_id} failed. {cause}") from None
