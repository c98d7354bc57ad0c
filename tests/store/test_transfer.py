"""Copying a store between folders. test_on_a_bucket.py has the command, and a real bucket."""

import os
import shutil

import pytest

from quantfront.store.artifacts import Artifacts, Location, StoreUnavailable
from quantfront.store.artifacts.blobs import ArtifactError, read
from quantfront.store.artifacts.local import LocalBlobs
from quantfront.store.artifacts.transfer import copy_store

WEIGHTS, LOG, BLOCK = "checkpoints/c/weights", "jobs/1/1/log.txt", "blocks/m/progress/1"
FILES = {key: key.encode() for key in (WEIGHTS, LOG, BLOCK, "text/t.json")}


@pytest.fixture
def source(tmp_path):
    blobs = LocalBlobs(tmp_path / "source")
    for key, content in FILES.items():
        blobs.write(key, content)
    return blobs


@pytest.fixture
def destination(tmp_path):
    return LocalBlobs(tmp_path / "destination")


def contents(blobs):
    return {key: read(blobs, key) for key in FILES}


@pytest.mark.parametrize("linked", ["checkpoints", "checkpoints/c"])
def test_a_move_never_deletes_what_the_source_only_links_to(source, destination, linked):
    (destination.root / linked).parent.mkdir(parents=True)
    (source.root / linked).symlink_to((source.root / linked).rename(destination.root / linked))
    with pytest.raises(ArtifactError, match="their only copy"):
        copy_store(source, destination, merge=True, delete_source=True)
    copy_store(source, destination, merge=True)
    assert contents(source) == contents(destination) == FILES


def test_a_move_never_deletes_a_bucket_that_is_also_mounted(source):
    class SameFiles:
        def __getattr__(self, name):
            return getattr(source, name)

        def address(self, key):
            return f"s3://bucket/{key}"

    with pytest.raises(ArtifactError, match="their only copy"):
        copy_store(source, SameFiles(), merge=True, delete_source=True)
    assert [blob.key for blob in source.list_blobs("")] == sorted(FILES)


def test_hard_links_may_be_moved(source, destination):
    shutil.copytree(source.root, destination.root, copy_function=os.link)
    copy_store(source, destination, merge=True, delete_source=True)
    assert (contents(source), contents(destination)) == (dict.fromkeys(FILES), FILES)


def test_an_emptied_folder_says_where_its_files_went_until_they_are_back(source, destination):
    copy_store(source, destination, delete_source=True)
    with pytest.raises(StoreUnavailable, match=f"QUANTFRONT_ARTIFACTS={destination.root} "):
        Artifacts.at(Location(root=source.root))
    copy_store(destination, source, delete_source=True)
    assert contents(Artifacts.at(Location(root=source.root)).inventory.blobs) == FILES


def test_a_running_service_stops_a_move_but_not_a_backup(source, destination, monkeypatch):
    def as_a_job_goes_on(key, stream):
        if key == BLOCK:
            source.delete(BLOCK)
        write_from(key, stream)
        if key == LOG:
            source.write(LOG, read(source, LOG) + b" and a line more")

    write_from = destination.write_from
    monkeypatch.setattr(destination, "write_from", as_a_job_goes_on)
    assert copy_store(source, destination).files == 2
    assert contents(destination) == FILES | {BLOCK: None}
    with pytest.raises(ArtifactError, match="Stop Quantfront"):
        copy_store(source, destination, delete_source=True)
    assert read(source, WEIGHTS) == FILES[WEIGHTS]
