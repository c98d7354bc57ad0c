"""A storage backend that, like an object store, shares no disk with the work folder."""

import errno
import io
import itertools
import shutil
import time

from quantfront.store.artifacts.blobs import BlobInfo, DigestMismatch
from quantfront.store.artifacts.cache import sha256
from quantfront.store.checkpoint_files import files_in


class MemoryBlobs:
    def __init__(self, work_folder):
        self.work_folder = work_folder
        self.clock = time.time
        self._blobs = {}
        self._versions = itertools.count()

    def write(self, key, content):
        info = BlobInfo(key, len(content), self.clock(), (next(self._versions),))
        self._blobs[key] = content, info

    def write_from(self, key, source):
        with source() as stream:
            self.write(key, stream.read())

    def open(self, key):
        if key not in self._blobs:
            raise FileNotFoundError(errno.ENOENT, "No such blob", key)
        return io.BytesIO(self._blobs[key][0])

    def list_blobs(self, prefix):
        return [info for key, (_, info) in sorted(self._blobs.items()) if key.startswith(prefix)]

    def list_folders(self, key):
        names = (blob.key.removeprefix(f"{key}/") for blob in self.list_blobs(f"{key}/"))
        return sorted({name.partition("/")[0] for name in names if "/" in name})

    def delete(self, key):
        for each in self._keys_at(key):
            del self._blobs[each]

    def put(self, key, path):
        if path.is_file():
            self.write(key, path.read_bytes())
            return
        for name, file in files_in(path).items():
            self.write(f"{key}/{name}", file.read_bytes())
        shutil.rmtree(path)

    def get(self, key, digests=None):
        for each, digest in (digests or {}).items():
            if sha256(self.open(each).read()) != digest:
                raise DigestMismatch(each)
        path = self.work_folder / key
        shutil.rmtree(path, ignore_errors=True)
        path.unlink(missing_ok=True)
        for each in self._keys_at(key):
            (self.work_folder / each).parent.mkdir(parents=True, exist_ok=True)
            (self.work_folder / each).write_bytes(self._blobs[each][0])
        return path

    def address(self, key):
        return f"memory://{key}"

    def delete_unfinished(self, before):
        return []

    def _keys_at(self, key):
        return [each for each in list(self._blobs) if each == key or each.startswith(f"{key}/")]
