"""The digests of checkpoints' files, each cached in the store until its file is next written."""

import json
from contextlib import suppress

from quantfront.core.base import digest
from quantfront.store.artifacts.blobs import BlobInfo, Blobs
from quantfront.store.artifacts.cache import CacheEntry, sha256_of_blob
from quantfront.store.artifacts.inventory import digests_key


class FileDigests:
    """The cached digests of one checkpoint's files. One listing serves all of its files."""

    def __init__(self, blobs: Blobs, name: str) -> None:
        self._blobs, self._folder = blobs, digests_key(name)
        self._keys = [blob.key for blob in blobs.list_blobs(f"{self._folder}/")]

    def is_known(self, blob: BlobInfo, sha256: str) -> bool:
        """True if this version of the file has been found to have this digest, and no other.

        Two digests for one version mean that the disk has corrupted the file.
        """
        entry = self._entry(blob)
        found = [key for key in self._keys if key.startswith(f"{entry.stem}.")]
        return bool(blob.version) and found == [entry.key_for(json.dumps(sha256))]

    def sha256(self, blob: BlobInfo, *, afresh: bool = False) -> str:
        """Return a file's digest. Unless `afresh` is set, a cached one spares reading the file."""
        if blob.version and not afresh:
            cached = {json.loads(each) for each in self._entry(blob).versions()}
            if len(cached) == 1:
                return str(cached.pop())
        found = sha256_of_blob(self._blobs, blob.key)
        self.note(blob, found)
        return found

    def note(self, blob: BlobInfo, sha256: str) -> None:
        if blob.version:
            with suppress(OSError):  # a full disk must not make an intact checkpoint look damaged
                self._entry(blob).write(json.dumps(sha256))

    def _entry(self, blob: BlobInfo) -> CacheEntry:
        return CacheEntry(self._blobs, f"{self._folder}/{digest(blob.version)}")
