"""Services and commands with the artifacts in a real S3 server."""

import json
import shutil
import socket
from pathlib import Path

import pytest

from quantfront.services.jobs import claims
from quantfront.services.shipping import files, publisher
from quantfront.store.artifacts import Artifacts, Location, StoreUnavailable
from quantfront.store.artifacts.s3 import S3Blobs
from quantfront.store.models import JobRow
from tests.support.decisions import decide
from tests.support.scripted import Scripted
from tests.support.shipping import SHARD, contents
from tests.support.workers import SLOT, drain


@pytest.fixture
def url(s3):
    return s3.new_url()


@pytest.fixture
def switch(workspace, url, tmp_path, monkeypatch):
    """Moves the workspace to the bucket, with an empty cache. `down` makes it unreachable."""

    def to_bucket(down=False):
        shutil.rmtree(tmp_path / "cache", ignore_errors=True)
        with monkeypatch.context() as patch:
            if down:
                patch.setenv("AWS_ENDPOINT_URL_S3", f"http://127.0.0.1:{closed.getsockname()[1]}")
            workspace.artifacts = Artifacts.at(Location(root=tmp_path / "cache", bucket_url=url))
        workspace.artifacts.work.create()

    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # and does not listen
        yield to_bucket


def test_a_folder_is_moved_to_a_bucket_and_ships_from_there(
    client, cli, workspace, promoted, url, switch, shelf, tmp_path, monkeypatch
):
    folder, expected = workspace.artifacts.root, contents(promoted["checkpoint_path"])
    shutil.move(promoted["checkpoint_path"], tmp_path / "other-disk")
    Path(promoted["checkpoint_path"]).symlink_to(tmp_path / "other-disk")
    write_from = S3Blobs.write_from

    def corrupting(blobs, key, source):
        return blobs.write(key, b"?") if key.endswith(SHARD) else write_from(blobs, key, source)

    with monkeypatch.context() as patch:
        patch.setattr(S3Blobs, "write_from", corrupting)
        refused = cli("copy-artifacts", folder, url, "--move")
    assert (refused.exit_code, "differs from its source" in refused.stderr) == (2, True)
    assert contents(promoted["checkpoint_path"]) == expected

    done = json.loads(cli("copy-artifacts", folder, url, "--move", "--json").stdout)
    assert 0 < done["sent_files"] < done["files"]
    assert [path for path in folder.rglob("*") if path.is_file()] == [folder / "moved-to"]
    assert f"QUANTFRONT_ARTIFACTS={url}" in cli("migrate").stderr

    switch()
    address = f"/api/v1/candidates/{promoted['id']}"
    shown, local = client.get(address).json(), f"./candidate-{promoted['id']}"
    assert shown["files_problem"] is None
    assert shown["checkpoint_path"].startswith(f"{url}/checkpoints/")
    pull = f"quantfront pull {promoted['id']} {local}"
    assert shown["serve_command"].startswith(f"{pull} && vllm serve {local}")
    files.pull(workspace, promoted["id"], tmp_path / "pulled")
    assert contents(tmp_path / "pulled") == expected
    part = client.get(f"{address}/files/{SHARD}", headers={"Range": "bytes=10-19"})
    assert part.content == expected[SHARD][10:20]
    client.post(f"{address}/publications", json={"folder": str(shelf / "m")}).raise_for_status()
    assert publisher.run_next(workspace)
    assert contents(shelf / "m")[SHARD] == expected[SHARD]
    assert list(workspace.artifacts.root.glob("checkpoints/*")) == []


def test_a_copy_that_could_do_harm_is_refused(cli, workspace, started, url, tmp_path):
    folder = workspace.artifacts.root
    (tmp_path / "taken").mkdir()
    (tmp_path / "taken" / "notes").touch()
    for source, destination, cause in (
        (folder.parent, url, "not an artifact store"),
        (folder, folder / "copy", "overlap"),
        (folder, tmp_path / "taken", "--merge"),
        (folder, "gs://models", "BUCKET/PREFIX"),
        (folder, "s3://no-such-bucket", "NoSuchBucket"),
    ):
        refused = cli("copy-artifacts", source, destination, "--move")
        assert (refused.exit_code, cause in " ".join(refused.stderr.split())) == (2, True), cause
    assert list(folder.glob("text/*"))


def test_an_outage_is_not_damage_and_loses_no_result(client, workspace, switch, build, spec):
    switch()
    best = decide(client, build()[0], "promote").raise_for_status().json()
    client.post("/api/v1/searches", json=spec).raise_for_status()
    drain(workspace, Scripted(), most=1)
    claim = claims.claim(workspace, SLOT, kind="evaluate")
    result = Scripted()(claim.request, workspace.artifacts)

    switch(down=True)
    with pytest.raises(StoreUnavailable):
        claims.complete(workspace, claim, result)
    with workspace.db.read() as session:
        job = session.get(JobRow, claim.job_id)
    assert (job.state, "The result waits" in job.message) == ("running", True)
    shown = client.get(f"/api/v1/candidates/{best['id']}").json()
    assert "cannot be checked now" in shown["files_problem"]
    assert client.get("/api/v1/promoted", params={"model": spec["model"]}).status_code == 503
    assert client.post(f"/api/v1/candidates/{best['id']}/rebuild").status_code == 503

    switch()
    assert claims.complete(workspace, claim, result)


def test_doctor_tries_the_bucket_and_shows_no_key(cli, s3, url, monkeypatch):
    def check():
        done = cli("doctor", "--json")
        assert s3.KEY not in done.output
        return next(c for c in json.loads(done.stdout)["checks"] if c["name"] == "artifacts")

    monkeypatch.setenv("QUANTFRONT_ARTIFACTS", "s3://mistyped/q")
    assert "NoSuchBucket" in check()["message"]
    monkeypatch.setenv("QUANTFRONT_ARTIFACTS", url)
    assert f"{url} works" in check()["message"]
    assert not s3.client.list_objects_v2(Bucket=s3.BUCKET, Prefix=url[-32:] + "/p").get("Contents")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "a-mistyped-key")
    assert (check()["status"], "SignatureDoesNotMatch" in check()["message"]) == ("error", True)
