"""The storage backend for an S3 bucket. boto3 finds the endpoint, region and credentials."""

import errno
import io
import os
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import boto3
import botocore.exceptions
import urllib3
from boto3.exceptions import Boto3Error, RetriesExceededError, S3UploadFailedError
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from quantfront.redaction import redact
from quantfront.store.artifacts.blobs import (
    BlobInfo,
    DigestMismatch,
    StoreUnavailable,
    in_parallel,
)
from quantfront.store.artifacts.copies import LocalCopies, is_within
from quantfront.store.artifacts.local import LocalBlobs
from quantfront.store.artifacts.workdir import check_space
from quantfront.store.checkpoint_files import describe_file, files_in

Result = TypeVar("Result")

_CONFIG = Config(
    connect_timeout=5,
    read_timeout=60,
    retries={"mode": "standard", "total_max_attempts": 3},
    max_pool_connections=64,  # `in_parallel` moves 4 files at once, and boto3 10 parts of each
)
_IN_MEMORY_BYTES = 2**20
_LONGEST_PAUSE_SECONDS = 15
_NETWORK_ERRORS = (
    botocore.exceptions.ConnectionError,
    botocore.exceptions.HTTPClientError,
    botocore.exceptions.IncompleteReadError,
    botocore.exceptions.FlexibleChecksumError,
    urllib3.exceptions.HTTPError,
    RetriesExceededError,
)
# Besides the statuses 429 and 5xx, these mean that the same request may well succeed later.
_TRANSIENT_CODES = (
    "BadDigest",
    "IncompleteBody",
    "InvalidPart",
    "NoSuchUpload",
    "RequestTimeout",
    "SlowDown",
)


class S3Blobs:
    """Stores blobs as the objects under a prefix of a bucket, and caches the files that jobs read.

    While the bucket cannot be reached, a call keeps trying for `patience` seconds.
    """

    def __init__(self, url: str, copies: LocalCopies, patience: float = 0) -> None:
        self._url, self.copies, self._patience = url.rstrip("/"), copies, patience
        self._bucket, _, self._prefix = f"{self._url}/".removeprefix("s3://").partition("/")
        try:
            session = boto3.Session(region_name=os.environ.get("AWS_REGION") or None)
            self._client = session.client("s3", config=_CONFIG)
        except BotoCoreError as error:
            raise self._unavailable(str(error)) from None
        except ValueError:  # its text shows the endpoint, which may hold a password
            raise self._unavailable("AWS_ENDPOINT_URL is not a valid URL") from None

    def write(self, key: str, content: bytes) -> None:
        self._call(key, partial(self._client.put_object, Body=content, **self._object(key)))

    def write_from(self, key: str, source: Callable[[], BinaryIO]) -> None:
        def upload() -> None:
            with source() as stream:
                self._client.upload_fileobj(stream, **self._object(key))

        self._call(key, upload)

    def open(self, key: str) -> BinaryIO:
        def start() -> BinaryIO:
            answer = self._client.get_object(**self._object(key))
            if answer["ContentLength"] <= _IN_MEMORY_BYTES:
                return io.BytesIO(answer["Body"].read())
            rest = partial(self._client.get_object, IfMatch=answer["ETag"], **self._object(key))
            return io.BufferedReader(_Download(answer, rest, partial(self._call, key)))

        return self._call(key, start)

    def list_blobs(self, prefix: str) -> list[BlobInfo]:
        blobs = [
            BlobInfo(
                each["Key"].removeprefix(self._prefix),
                each["Size"],
                each["LastModified"].timestamp(),
                (each["ETag"], each["Size"], each["LastModified"].isoformat()),
            )
            for each in self._list("list_objects_v2", "Contents", prefix)
        ]
        return sorted((blob for blob in blobs if _is_path(blob.key)), key=lambda blob: blob.key)

    def list_folders(self, key: str) -> list[str]:
        folders = self._list("list_objects_v2", "CommonPrefixes", f"{key}/", Delimiter="/")
        return sorted({each["Prefix"].split("/")[-2] for each in folders})

    def delete(self, key: str) -> None:
        def delete_one(blob: BlobInfo) -> None:
            with suppress(FileNotFoundError):
                self._call(key, partial(self._client.delete_object, **self._object(blob.key)))

        in_parallel(delete_one, self._blobs_at(key))
        self.copies.drop(key)

    def put(self, key: str, path: Path) -> None:
        """Upload `path`, and then move it into the cache, since a job is likely to read it next."""
        files = {key: path}
        if path.is_dir():
            files = {f"{key}/{name}": file for name, file in files_in(path).items()}

        def upload(each: str) -> None:
            send = partial(self._client.upload_file, str(files[each]), **self._object(each))
            self._call(each, send)

        in_parallel(upload, files)
        if path != self.copies.root / key:
            sizes = {each: file.stat().st_size for each, file in files.items()}
            self.copies.hold(sizes, are_on_disk=True)
            for each, file in files.items():
                self.copies.place(each, file)
            shutil.rmtree(path, ignore_errors=True)

    def get(self, key: str, digests: Mapping[str, str] | None = None) -> Path:
        blobs = self._blobs_at(key)
        if digests is not None:
            blobs = [blob for blob in blobs if blob.key in digests]
            if missing := digests.keys() - {blob.key for blob in blobs}:
                raise _not_found(min(missing))
        if not blobs:
            self.copies.drop(key)
        sizes = {blob.key: blob.size for blob in blobs}
        self.copies.hold(sizes)
        for stray in LocalBlobs(self.copies.root).list_blobs(f"{key}/"):
            if stray.key not in sizes:
                self.copies.drop(stray.key)
        absent = [size for each, size in sizes.items() if not (self.copies.root / each).exists()]
        check_space(self.copies.root, sum(absent))
        in_parallel(lambda each: self._copy(each, (digests or {}).get(each)), sizes)
        return self.copies.root / key

    def address(self, key: str) -> str:
        return f"{self._url}/{key}".rstrip("/")

    def delete_unfinished(self, before: float) -> list[str]:
        """Abort old multipart uploads, whose parts are billed though no listing shows them."""
        aborted = []
        for upload in self._list("list_multipart_uploads", "Uploads", ""):
            key = upload["Key"].removeprefix(self._prefix)
            names = self._object(key) | {"UploadId": upload["UploadId"]}
            with suppress(FileNotFoundError):
                if self._call(key, partial(self._is_older, upload, names, before)):
                    self._call(key, partial(self._client.abort_multipart_upload, **names))
                    aborted.append(self.address(key))
        return aborted

    def _is_older(self, upload: dict[str, Any], names: dict[str, str], before: float) -> bool:
        """True if an upload began before a time. Some servers date only an upload's parts."""
        times = [upload["Initiated"]] if "Initiated" in upload else []
        with suppress(self._client.exceptions.NoSuchUpload):
            parts = self._client.list_parts(**names).get("Parts", ())
            times += [part["LastModified"] for part in parts]
        return bool(times) and max(times).timestamp() < before

    def _copy(self, key: str, digest: str | None) -> None:
        """Download a blob into the cache, unless a copy with the expected digest is there."""
        with suppress(OSError):
            if digest and describe_file(self.copies.root / key).sha256 == digest:
                return
        temporary = self.copies.temporary()
        download = partial(self._client.download_file, Filename=str(temporary), **self._object(key))
        try:
            self._call(key, download)
            if digest and describe_file(temporary).sha256 != digest:
                raise DigestMismatch(key)
            self.copies.place(key, temporary)
        finally:
            temporary.unlink(missing_ok=True)

    def _object(self, key: str) -> dict[str, str]:
        return {"Bucket": self._bucket, "Key": self._prefix + key}

    def _blobs_at(self, key: str) -> list[BlobInfo]:
        return [blob for blob in self.list_blobs(key) if is_within(blob.key, key)]

    def _list(self, operation: str, field: str, prefix: str, **options: str) -> list[Any]:
        def entries() -> Iterator[Any]:
            pages = self._client.get_paginator(operation)
            for page in pages.paginate(
                Bucket=self._bucket, Prefix=self._prefix + prefix, **options
            ):
                yield from page.get(field, ())

        return self._call(prefix, lambda: list(entries()))

    def _call(self, key: str, request: Callable[[], Result]) -> Result:
        """Make a request about `key`, and turn boto3's errors into those that `Blobs` names."""
        deadline, pause = None, 1
        while True:
            try:
                return request()
            except (BotoCoreError, Boto3Error, ClientError, *_NETWORK_ERRORS) as error:
                problem = self._transient(key, error)
            if deadline is None and self._patience:
                print(f"{problem} The job waits for it.", flush=True)  # into the job's log
            deadline = deadline or time.monotonic() + self._patience
            if time.monotonic() >= deadline:
                raise problem
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    def _transient(self, key: str, error: BaseException) -> StoreUnavailable:
        """Describe an error that is worth a retry. Raise any other."""
        if isinstance(error, S3UploadFailedError):
            error = error.__context__ or error
        if isinstance(error, _NETWORK_ERRORS):  # their text shows the endpoint's whole URL
            return self._unavailable(f"the connection failed ({type(error).__name__})")
        if not isinstance(error, ClientError):
            raise self._unavailable(str(error)) from None
        code = error.response.get("Error", {}).get("Code", "")
        if code in ("NoSuchKey", "404"):
            raise _not_found(key) from None
        if code == "PreconditionFailed":
            raise OSError(errno.ESTALE, "It was replaced while it was read", key) from None
        problem = self._unavailable(f"the server answered {code} to {error.operation_name}")
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        if status == 429 or status >= 500 or code in _TRANSIENT_CODES:
            return problem
        raise problem from None

    def _unavailable(self, cause: str) -> StoreUnavailable:
        message = f"The artifact store {self._url} cannot be used: {cause.rstrip('.')}."
        return StoreUnavailable(redact(message))


class _Download(io.RawIOBase):
    """One version of an object. After a seek or a broken connection, it asks for the rest."""

    def __init__(
        self,
        answer: dict[str, Any],
        request: Callable[..., dict[str, Any]],
        call: Callable[[Callable[[], bytes]], bytes],
    ) -> None:
        self._body, self._size = answer["Body"], int(answer["ContentLength"])
        self._request, self._call, self._position = request, call, 0

    def readinto(self, buffer: Any) -> int:
        chunk = self.read(len(buffer))
        buffer[: len(chunk)] = chunk
        return len(chunk)

    def readall(self) -> bytes:
        return b"".join(iter(partial(self.read, self._size), b""))

    def read(self, size: int = -1) -> bytes:
        if size < 0:
            return self.readall()
        if self._position >= self._size or not size:
            return b""
        chunk = b""
        if self._body:
            with suppress(*_NETWORK_ERRORS):
                chunk = self._body.read(size)
        chunk = chunk or self._call(partial(self._resume, size))
        self._position += len(chunk)
        return chunk

    def _resume(self, size: int) -> bytes:
        self._disconnect()
        self._body = self._request(Range=f"bytes={self._position}-")["Body"]
        return bytes(self._body.read(size))

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        offset += {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}[whence]
        if offset != self._position:
            self._disconnect()
            self._position = offset
        return offset

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def close(self) -> None:
        self._disconnect()
        super().close()

    def _disconnect(self) -> None:
        if self._body:
            self._body.close()
        self._body = None


def _is_path(key: str) -> bool:
    """False for a console's folder marker, and for a key that would lead out of a local folder."""
    return not {"", ".", ".."} & set(key.split("/"))


def _not_found(key: str) -> FileNotFoundError:
    return FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), key)
