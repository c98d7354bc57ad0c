"""What only a bucket can do to its users: outages, cut transfers, and copies that go bad."""

import os
import time

import pytest
from pydantic import ValidationError

from quantfront.core.jobs.messages import Checkpoint
from quantfront.settings import Settings
from quantfront.store.artifacts import ArtifactError, Artifacts, Location, StoreUnavailable
from quantfront.store.artifacts.blobs import read
from quantfront.store.checkpoint_files import describe_files
from tests.support.cutting_proxy import CuttingProxy
from tests.support.waiting import until

NAME = "0123456789abcdef"


@pytest.fixture
def proxy(s3, monkeypatch):
    with CuttingProxy(s3.port) as running:
        for name, value in running.environment.items():
            monkeypatch.setenv(name, value)
        yield running


@pytest.fixture
def machine(s3, proxy, tmp_path):
    url = s3.new_url()

    def open_store(name, patience=0):
        return Artifacts.at(
            Location(root=tmp_path / name, bucket_url=url, cache_bytes=10**9), patience
        )

    return open_store


@pytest.fixture
def checkpoint(machine, tmp_path):
    (folder := tmp_path / "export").mkdir()
    (folder / "config.json").write_text("{}")
    (folder / "weights").write_bytes(os.urandom(2 * 2**20))
    made = Checkpoint(folder=NAME, files=describe_files(folder), findings=(), calibration_tokens=0)
    machine("builder").keep_checkpoint(folder, made)
    return made


def test_a_cached_checkpoint_is_reused_and_a_damaged_copy_is_replaced(machine, proxy, checkpoint):
    first = machine("scorer")
    folder = first.checkpoint_folder(checkpoint)
    proxy.downloads = 100
    assert machine("scorer").checkpoint_folder(checkpoint) == folder
    assert machine("builder").checkpoint_folder(checkpoint).exists()
    assert first.damage(checkpoint, afresh=True) is machine("server").damage(checkpoint) is None
    assert proxy.cuts == 0  # so nothing large was downloaded

    proxy.downloads = 0
    (folder / "weights").write_bytes(bytes(2 * 2**20))
    (folder / "added").touch()
    assert "copy of 'added' has changed" in first.damage(checkpoint)
    assert first.is_intact(checkpoint)
    assert describe_files(machine("scorer").checkpoint_folder(checkpoint)) == checkpoint.files


def test_another_machine_copies_an_earlier_build(machine, checkpoint, tmp_path):
    other = machine("other")
    assert list(other.earlier_builds(NAME[:8])) == [checkpoint]
    assert other.copy_checkpoint(checkpoint, tmp_path / "copy")
    assert describe_files(tmp_path / "copy") == checkpoint.files


def test_a_checkpoint_that_was_changed_in_the_bucket_is_never_handed_out(machine, checkpoint):
    scorer = machine("scorer")
    scorer.inventory.blobs.write(f"checkpoints/{NAME}/weights", bytes(2 * 2**20))
    with pytest.raises(ArtifactError, match="weights has changed since the export"):
        scorer.checkpoint_folder(checkpoint)
    assert not (scorer.root / "checkpoints" / NAME / "weights").exists()
    assert not scorer.copy_checkpoint(checkpoint, scorer.root / "copy")
    assert list(scorer.earlier_builds(NAME)) == []


def test_a_cut_download_goes_on_from_where_it_was(machine, proxy, checkpoint):
    proxy.downloads = 1
    assert machine("server").is_intact(checkpoint)
    proxy.downloads = 3
    assert machine("job", patience=60).is_intact(checkpoint)
    assert proxy.cuts == 4


def test_a_cut_upload_stores_nothing_and_a_job_tries_again(machine, proxy, tmp_path):
    content, blobs = os.urandom(200_000), machine("server").inventory.blobs
    proxy.uploads = 4
    with pytest.raises(StoreUnavailable, match="connection failed"):
        blobs.write("blocks/b", content)
    assert blobs.list_blobs("") == []
    (tmp_path / "block").write_bytes(content)
    proxy.uploads = 4
    machine("job", patience=60).inventory.blobs.put("blocks/b", tmp_path / "block")
    assert read(blobs, "blocks/b") == content


def test_a_stream_never_joins_two_versions(machine):
    blobs = machine("server").inventory.blobs
    blobs.write("a", bytes(2 * 2**20))
    with blobs.open("a") as stream:
        blobs.write("a", b"x" * 2 * 2**20)
        stream.seek(2**20)
        with pytest.raises(OSError, match="replaced"):
            stream.read()


def test_an_abandoned_multipart_upload_is_aborted_once_it_is_old(machine, s3):
    blobs = machine("server").inventory.blobs
    names = {"Bucket": s3.BUCKET, "Key": blobs.address("a/b").split("/", 3)[3]}
    names["UploadId"] = s3.client.create_multipart_upload(**names)["UploadId"]
    s3.client.upload_part(**names, PartNumber=1, Body=b"part")
    assert blobs.delete_unfinished(time.time() - 60) == []
    assert machine("server").inventory.remove_unfinished_writes(time.time() + 60) == [
        blobs.address("a/b")
    ]
    assert blobs.delete_unfinished(time.time() + 60) == []


def test_a_running_jobs_log_reaches_other_machines(machine):
    worker, server = machine("worker"), machine("server")
    folder = worker.start_attempt(7, 1)
    assert Artifacts.for_attempt(worker.root, folder).address == worker.address
    with worker.saving_attempt(7, 1), worker.work.log_file(7, 1).open("wb", buffering=0) as log:
        log.write(b"first\n")
        until(lambda: server.log_tail(7, 1, 100) == "first\n")
        log.write(bytes(2**21) + b"last\n")
    assert server.log_tail(7, 1, 5) == "last\n"


@pytest.mark.parametrize("variable", ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"])
def test_a_wrong_key_is_no_damage_and_is_not_waited_for(machine, checkpoint, monkeypatch, variable):
    monkeypatch.setenv(variable, "a-mistyped-key")
    job = machine("job", patience=3600)
    for use in (job.damage, job.checkpoint_folder, lambda _: job.has_chunk("ab")):
        with pytest.raises(StoreUnavailable, match="the server answered") as raised:
            use(checkpoint)
        assert "mistyped" not in str(raised.value)
    assert not job.is_usable()


def test_the_setting_is_a_folder_or_a_plain_url(tmp_path):
    def location(artifacts):
        return Location.of(Settings(home=tmp_path, artifacts=artifacts))

    assert location("") == Location(root=tmp_path / "artifacts")
    assert location(f"{tmp_path}/a/../b") == Location(root=tmp_path / "b")
    assert location(" S3://models/a/b/ ").bucket_url == "s3://models/a/b"
    assert location("s3://models").root == tmp_path / "bucket-cache"
    for wrong in ("s3://key:hunter2@models", "gs://models", "s3:/models", "s3://", "s3://abc/../d"):
        with pytest.raises(ValidationError, match="BUCKET/PREFIX") as raised:
            location(wrong)
        assert "hunter2" not in str(raised.value)
