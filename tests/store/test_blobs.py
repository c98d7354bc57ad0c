"""The contract that every storage backend must meet. Add a new backend to `BACKENDS`."""

import io
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from quantfront.store.artifacts.blobs import DigestMismatch, read
from quantfront.store.artifacts.cache import sha256
from quantfront.store.artifacts.local import LocalBlobs, temporary_in
from quantfront.store.artifacts.location import Location
from tests.support.memory_blobs import MemoryBlobs
from tests.support.waiting import until

BACKENDS = ["folder", "memory", pytest.param("s3", marks=pytest.mark.slow)]


@pytest.fixture
def work_folder(tmp_path):
    return tmp_path / "work"


@pytest.fixture(params=BACKENDS)
def blobs(request, work_folder):
    if request.param == "s3":
        url = request.getfixturevalue("s3").new_url()
        return Location(root=work_folder, bucket_url=url, cache_bytes=10**9).blobs()
    return {"folder": LocalBlobs, "memory": MemoryBlobs}[request.param](work_folder)


def keys(blobs, prefix=""):
    return [blob.key for blob in blobs.list_blobs(prefix)]


def fill(blobs, *names):
    for name in names:
        blobs.write(name, name.encode())


def test_a_blob_is_read_as_it_was_last_written(blobs):
    with pytest.raises(FileNotFoundError):
        blobs.open("a/Prüfung 100%.csv")
    for content in (b"first", b"", b"0123456789"):
        blobs.write("a/Prüfung 100%.csv", content)
        assert read(blobs, "a/Prüfung 100%.csv") == content
    with blobs.open("a/Prüfung 100%.csv") as stream:
        stream.seek(stream.seek(0, os.SEEK_END) - 3)
        assert stream.read() == b"789"


def test_a_large_blob_is_streamed_in_and_read_from_any_place(blobs):
    content = os.urandom(9 * 2**20)  # more than one part of a multipart upload
    blobs.write_from("a/large", lambda: io.BytesIO(content))
    with blobs.open("a/large") as stream:
        for start in (0, 5_000_000, 7, len(content) - 10, len(content)):
            stream.seek(start)
            assert stream.read(2**20) == content[start : start + 2**20]
    assert read(blobs, "a/large") == content


def test_a_local_file_has_the_digest_that_was_asked_for(blobs):
    for content in (b"one", b"two"):
        blobs.write("blocks/b", content)
        assert blobs.get("blocks/b", {"blocks/b": sha256(content)}).read_bytes() == content
    with pytest.raises(DigestMismatch):
        blobs.get("blocks/b", {"blocks/b": sha256(b"one")})
    with pytest.raises(FileNotFoundError):
        blobs.get("blocks", {"blocks/b": sha256(b"two"), "blocks/c": sha256(b"")})


def test_a_reader_never_sees_a_part_of_a_write(blobs):
    versions = [bytes([number]) * 200_000 for number in range(8)]

    def write_and_read(content):
        blobs.write("a/b", content)
        return read(blobs, "a/b"), keys(blobs)

    with ThreadPoolExecutor(8) as pool:
        seen = list(pool.map(write_and_read, versions))
    assert all(content in versions and listed == ["a/b"] for content, listed in seen)


def test_a_listing_takes_a_literal_prefix_and_is_sorted(blobs):
    assert (keys(blobs), blobs.list_folders("a")) == ([], [])
    fill(blobs, "b/x", "a/k/deep/z", "a/k.json", "a/k2/y", "a/[k]")
    assert keys(blobs) == ["a/[k]", "a/k.json", "a/k/deep/z", "a/k2/y", "b/x"]
    assert keys(blobs, "a/k") == ["a/k.json", "a/k/deep/z", "a/k2/y"]
    assert keys(blobs, "a/k/") == ["a/k/deep/z"]
    assert keys(blobs, "a/[") == ["a/[k]"]
    assert keys(blobs, "a/k.json/") == keys(blobs, "c/") == []
    assert blobs.list_folders("a") == ["k", "k2"]


def test_a_listing_tells_size_and_time_and_a_version_that_follows_the_content(blobs):
    def listed():
        (blob,) = blobs.list_blobs("a/b")
        return blob

    before = time.time()
    blobs.write("a/b", b"one")
    until(lambda: listed().version)
    first = listed()
    assert (first.size, listed().version) == (3, first.version)
    assert before - 2 <= first.written_at <= time.time()
    blobs.write("a/b", b"two")
    assert listed().version != first.version


def test_deleting_takes_a_blob_or_a_folder_and_nothing_with_a_longer_name(blobs):
    fill(blobs, "a/k/x", "a/k/deep/y", "a/k.json", "a/k2/z", "a/k2/zz")
    for key in ("a/k", "a/k", "a/k2/z", "never/there"):
        blobs.delete(key)
    assert keys(blobs) == ["a/k.json", "a/k2/zz"]
    assert "k2" in blobs.list_folders("a")
    blobs.delete("a/k2/zz")
    assert keys(blobs) == ["a/k.json"]
    if not blobs.address("").startswith("s3://"):  # SeaweedFS removes empty folders later
        assert blobs.list_folders("a") == []


def test_a_folder_that_is_put_comes_back_as_a_local_folder(blobs, work_folder, tmp_path):
    (tmp_path / "export" / "deep").mkdir(parents=True)
    files = {"config.json": b"{}", "deep/weights": bytes(1000)}
    for name, content in files.items():
        (tmp_path / "export" / name).write_bytes(content)
    blobs.put("checkpoints/c", tmp_path / "export")
    assert keys(blobs) == [f"checkpoints/c/{name}" for name in files]
    folder = blobs.get("checkpoints/c")
    assert folder == work_folder / "checkpoints" / "c"
    assert {name: (folder / name).read_bytes() for name in files} == files
    assert blobs.address("checkpoints/c").endswith("/checkpoints/c")
    blobs.delete("checkpoints/c")
    assert not blobs.get("checkpoints/c").exists()


def test_a_file_in_the_work_folder_can_be_put_again_as_it_grows(blobs, work_folder):
    (work_folder / "jobs").mkdir(parents=True)
    with (work_folder / "jobs" / "log").open("wb", buffering=0) as log:
        for expected in (b"x", b"xx"):
            log.write(b"x")
            blobs.put("jobs/log", work_folder / "jobs" / "log")
            assert read(blobs, "jobs/log") == expected


def test_finished_writes_are_not_deleted_as_unfinished(blobs):
    fill(blobs, "a/b", "a/.hidden")
    assert blobs.delete_unfinished(time.time() + 60) == []
    assert keys(blobs) == ["a/.hidden", "a/b"]


def test_a_folder_backend_hides_unfinished_writes_and_deletes_only_old_ones(work_folder):
    blobs = LocalBlobs(work_folder)
    fill(blobs, "a/b")
    (unfinished := temporary_in(work_folder / "a")).touch()
    assert (keys(blobs), blobs.delete_unfinished(time.time() - 60)) == (["a/b"], [])
    assert blobs.delete_unfinished(time.time() + 60) == [str(unfinished)]
    assert not unfinished.exists()


def test_a_folder_backend_reads_a_linked_folder_but_does_not_list_it(work_folder, tmp_path):
    blobs = LocalBlobs(work_folder)
    fill(blobs, "a/moved/x")
    (work_folder / "a" / "moved").rename(tmp_path / "other-disk")
    (work_folder / "a" / "moved").symlink_to(tmp_path / "other-disk")
    assert (blobs.list_folders("a"), keys(blobs, "a/moved/")) == ([], ["a/moved/x"])
