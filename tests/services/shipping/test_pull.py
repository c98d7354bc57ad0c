"""Downloads resume, and never leave a file that is not the evaluated one under its name."""

import hashlib
import io
import os
import tarfile
import tracemalloc
from pathlib import Path

import httpx2
import pytest

from quantfront.core.jobs.messages import StoredFile
from quantfront.interop.checkpoints import download
from quantfront.interop.checkpoints.download import DownloadError
from quantfront.schemas.shipping import CheckpointFiles
from quantfront.services.shipping import files
from quantfront.store.artifacts import ArtifactError, Artifacts
from tests.support.memory_blobs import MemoryBlobs
from tests.support.shipping import SHARD, SHARD_BYTES, change_a_byte, contents

HALF = SHARD_BYTES // 2


class Line(httpx2.BaseTransport):
    """A connection to the application, which can fail in the ways that networks do."""

    def __init__(self, client):
        self.client = client
        self.cut_after = None  # bytes of the shard that get through, over all requests
        self.per_request = SHARD_BYTES
        self.drops_range = self.flips_a_bit = False

    def handle_request(self, request):
        headers = {k: v for k, v in request.headers.items() if k != "range" or not self.drops_range}
        answer = self.client.get(str(request.url), headers=headers)
        is_shard = request.url.path.endswith(SHARD) and answer.is_success
        body = self._damaged(answer.content) if is_shard else [answer.content]
        return httpx2.Response(answer.status_code, content=iter(body))

    def _damaged(self, content):
        if self.flips_a_bit:
            content = bytes([content[0] ^ 1]) + content[1:]
        sent = content[: self.per_request][: self.cut_after]
        if self.cut_after is not None:
            self.cut_after -= len(sent)
        yield sent
        if len(sent) < len(content):
            raise httpx2.ReadError("Connection reset")


@pytest.fixture
def built(build):
    return build()[0]


@pytest.fixture
def line(client, monkeypatch):
    monkeypatch.setattr(download, "RETRY_SECONDS", (0,))
    return Line(client)


@pytest.fixture
def pull(client, built, line, tmp_path):
    listed = CheckpointFiles(**client.get(f"/api/v1/candidates/{built['id']}/files").json())
    http = httpx2.Client(base_url="http://127.0.0.1/api/v1", transport=line)
    return lambda **options: download.pull_over_http(http, listed, tmp_path / "out", **options)


def test_a_pull_that_is_cut_half_way_resumes(built, line, pull, tmp_path):
    out, expected = tmp_path / "out", contents(built["checkpoint_path"])
    for line.drops_range in (False, True):
        line.cut_after = HALF
        with pytest.raises(DownloadError, match="resumes if you repeat it"):
            pull()
        assert not (out / SHARD).exists() and not (out / "config.json").exists()
        line.cut_after = None
        assert HALF <= pull().fetched_bytes < HALF + 100
        assert contents(out) == expected
        assert pull().fetched_bytes == 0
        (out / SHARD).unlink()

    line.drops_range, line.per_request = False, 30_000  # it reconnects while it makes progress
    assert pull().fetched_bytes == SHARD_BYTES
    assert contents(out) == expected


def test_a_changed_byte_is_caught_wherever_it_changed(built, line, pull, tmp_path):
    out, expected = tmp_path / "out", contents(built["checkpoint_path"])
    line.flips_a_bit = True
    with pytest.raises(DownloadError, match=f"{SHARD} is not the file that was evaluated"):
        pull()
    assert not (out / SHARD).exists()

    line.flips_a_bit, line.cut_after = False, HALF
    with pytest.raises(DownloadError):
        pull()
    change_a_byte(out / download.UNFINISHED / hashlib.sha256(expected[SHARD]).hexdigest())
    line.cut_after = None
    assert pull().fetched_bytes > HALF + SHARD_BYTES
    assert contents(out) == expected

    change_a_byte(out / SHARD)
    with pytest.raises(DownloadError, match="digest differs"):
        pull()
    assert pull(overwrite=True).fetched_bytes == SHARD_BYTES
    assert contents(out) == expected

    (out / SHARD).unlink()
    change_a_byte(Path(built["checkpoint_path"], SHARD))
    with pytest.raises(DownloadError, match="the stored checkpoint is damaged"):
        pull()
    assert not (out / SHARD).exists()


def test_links_for_a_browser(client, built, monkeypatch):
    address, expected = f"/api/v1/candidates/{built['id']}", contents(built["checkpoint_path"])
    whole = client.get(f"{address}/files/{SHARD}")
    assert (whole.content, whole.headers["content-length"]) == (expected[SHARD], str(SHARD_BYTES))
    for headers, status, content in (
        ({"Range": "bytes=5-9"}, 206, expected[SHARD][5:10]),
        ({"Range": "bytes=5-", "If-Range": whole.headers["etag"]}, 206, expected[SHARD][5:]),
        ({"Range": "bytes=5-", "If-Range": '"older"'}, 200, expected[SHARD]),
        ({"Range": f"bytes={SHARD_BYTES}-"}, 416, b"outside the file"),
        ({"If-Match": '"older"'}, 409, b"was rebuilt"),
    ):
        answer = client.get(f"{address}/files/{SHARD}", headers=headers)
        assert answer.status_code == status
        assert answer.content == content if answer.is_success else content in answer.content
    assert client.get(f"{address}/files/..%2F..%2F..%2Fquantfront.db").status_code == 404
    assert "source model itself" in client.get("/api/v1/candidates/1/files").text

    packed = client.get(f"{address}/checkpoint.tar")
    assert len(packed.content) == int(packed.headers["content-length"])
    with tarfile.open(fileobj=io.BytesIO(packed.content)) as archive:
        found = {each.name: archive.extractfile(each).read() for each in archive}
    assert found == {f"candidate-{built['id']}/{name}": each for name, each in expected.items()}

    change_a_byte(Path(built["checkpoint_path"], SHARD))
    assert "has changed" in client.get(f"{address}/files/{SHARD}").json()["error"]["message"]
    Path(built["checkpoint_path"], SHARD).unlink()
    assert f"{SHARD} is missing" in client.get(f"{address}/files").text


@pytest.mark.slow
def test_a_store_that_is_no_folder_is_streamed(workspace, build, tmp_path, monkeypatch):
    root = workspace.artifacts.root
    workspace.artifacts = Artifacts(root, blobs := MemoryBlobs(root))
    (built,) = build()
    monkeypatch.delattr(MemoryBlobs, "get")  # which would download a whole checkpoint first
    monkeypatch.setattr(download, "CHUNK_BYTES", 1000)
    pulled = files.pull(workspace, built["id"], tmp_path / "out")
    shard = (tmp_path / "out" / SHARD).read_bytes()
    assert hashlib.sha256(shard).hexdigest() == pulled.files[SHARD].sha256

    blobs.write(f"{built['checkpoint_path'].removeprefix('memory://')}/{SHARD}", shard[::-1])
    sent = []
    with pytest.raises(ArtifactError, match="has changed"):
        sent.extend(files.stored_checkpoint(workspace, built["id"]).read_verified(SHARD))
    assert sum(map(len, sent)) == SHARD_BYTES - 1000


def described(content):
    return StoredFile(size=len(content), sha256=hashlib.sha256(content).hexdigest())


def serving(content):
    def read(name, offset):
        for start in range(offset, len(content), 2**16):
            yield content[start : start + 2**16]

    return read


def test_memory_does_not_grow_with_the_file(tmp_path):
    content = bytes(30_000_000)
    wanted = {SHARD: described(content)}
    tracemalloc.start()
    try:
        fetched = [download.download(wanted, serving(content), tmp_path) for _ in range(2)]
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert fetched == [len(content), 0]
    assert peak < 4 * download.CHUNK_BYTES


@pytest.mark.parametrize("name", ["../out", "/tmp/out", "a/../../out", "..\\out", "C:out", "."])
def test_a_name_cannot_lead_out_of_the_folder(tmp_path, name):
    with pytest.raises(DownloadError, match="outside its folder"):
        download.download({name: described(b"x")}, serving(b"x"), tmp_path / "in")
    assert list(tmp_path.iterdir()) == []


def test_a_folder_with_another_model_is_left_alone(tmp_path):
    wanted = dict.fromkeys(("config.json", SHARD), described(b"x"))
    (tmp_path / "config.json").write_text("{}")
    with pytest.raises(DownloadError, match="holds no checkpoint"):
        download.download(wanted, serving(b"x"), tmp_path, overwrite=True)
    (tmp_path / "model.safetensors").write_text("weights")
    with pytest.raises(DownloadError, match="would be loaded with it"):
        download.download(wanted, serving(b"x"), tmp_path, overwrite=True)
    assert contents(tmp_path) == {"config.json": b"{}", "model.safetensors": b"weights"}


@pytest.mark.parametrize("stale", ["chat_template.jinja", "additional_chat_templates/tools.jinja"])
def test_another_models_chat_template_is_not_left_to_be_served(tmp_path, stale):
    (tmp_path / stale).parent.mkdir(exist_ok=True)
    (tmp_path / stale).write_text("{{ other }}")
    with pytest.raises(DownloadError, match=f"holds {stale}, which is no part"):
        download.download({SHARD: described(b"x")}, serving(b"x"), tmp_path, overwrite=True)


def test_verifying_a_whole_folder_writes_nothing(tmp_path):
    wanted = dict.fromkeys(("additional_chat_templates/tools.jinja", SHARD), described(b"x"))
    download.download(wanted, serving(b"x"), tmp_path)
    os.utime(tmp_path, (0, 0))
    assert (download.download(wanted, serving(b"x"), tmp_path), tmp_path.stat().st_mtime) == (0, 0)
