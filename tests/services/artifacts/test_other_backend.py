"""The services and the job runner work on a backend that is not a folder."""

import shutil
import sys
import threading
import time
from contextlib import closing

import pytest
from sqlalchemy import select

from quantfront.services.artifacts import orphan_sweep, upkeep
from quantfront.services.jobs import claims
from quantfront.services.workspace import lock_search
from quantfront.store.artifacts.store import Artifacts
from quantfront.store.models import RoundRow
from quantfront_worker.jobs.devices import LocalSlot
from quantfront_worker.jobs.runner import Runner
from tests.support import lock_watch
from tests.support.decisions import candidate, decide
from tests.support.memory_blobs import MemoryBlobs
from tests.support.scripted import Scripted
from tests.support.workers import SLOT, drain


@pytest.fixture(autouse=True)
def blobs(workspace):
    blobs = MemoryBlobs(workspace.artifacts.root)
    workspace.artifacts = Artifacts(workspace.artifacts.root, blobs)
    return blobs


def clear_work_folder(workspace):
    """Leave the workspace with only the backend, as on another machine."""
    shutil.rmtree(workspace.artifacts.root)
    workspace.artifacts = Artifacts(workspace.artifacts.root, workspace.artifacts.inventory.blobs)
    workspace.artifacts.work.create()


def test_a_search_is_promoted_pruned_verified_and_rebuilt(client, workspace, started, blobs):
    drain(workspace, Scripted())
    clear_work_folder(workspace)
    best = decide(client, candidate(client, started, "best"), "promote").json()
    assert best["decision"] == "promoted"
    assert best["checkpoint_path"].startswith("memory://checkpoints/")
    page = client.get(f"/candidates/{best['id']}").text
    assert (f"quantfront pull {best['id']}" in page, "/inspect?path=" in page) == (True, False)
    assert "<h4>Location</h4>" in client.get("/promoted").text

    before = set(blobs.list_folders("checkpoints"))
    removed = client.post(f"{started}/prune").json()["removed"]
    gone = before - set(blobs.list_folders("checkpoints"))
    assert gone == {each["checkpoint_path"].rpartition("/")[2] for each in removed} != set()

    blobs.write(f"{best['checkpoint_path'].removeprefix('memory://')}/model.safetensors", b"edit")
    assert "model.safetensors has changed" in candidate(client, started, "best")["files_problem"]
    assert list(workspace.artifacts.root.iterdir()) == []
    client.post(f"/api/v1/candidates/{best['id']}/rebuild").raise_for_status()
    drain(workspace, Scripted())
    assert candidate(client, started, "best")["files_problem"] is None


def test_the_sweep_deletes_only_what_nothing_owns(client, workspace, spec, blobs):
    blobs.clock = lambda: time.time() - 30 * 86400
    questions = "question,answer\n" + "".join(f"What is {n} + 1?,{n + 1}\n" for n in range(200))
    used = workspace.artifacts.save_upload("used.csv", questions.encode())
    unused = workspace.artifacts.save_upload("unused.csv", b"question,answer")
    client.post("/api/v1/searches", json=spec).raise_for_status()
    drain(workspace, Scripted(), most=3)
    lost = claims.claim(workspace, SLOT, kind="quantize")
    orphan = Scripted()(lost.request, workspace.artifacts).checkpoint
    clear_work_folder(workspace)
    client.post("/api/v1/searches", json=spec | {"benchmarks": [str(used)]}).raise_for_status()

    assert set(orphan_sweep.sweep(workspace)) == {
        f"memory://checkpoints/{orphan.folder}",
        f"memory://uploads/{unused.parent.name}/unused.csv",
    }
    upkeep.repair_exports(workspace)
    assert len(blobs.list_folders("checkpoints")) == 1
    assert blobs.list_folders("uploads") == [used.parent.name]


def test_a_result_whose_scores_were_not_all_read_ahead_is_recorded_once(
    workspace, started, monkeypatch
):
    drain(workspace, Scripted(), most=1)
    claim = claims.claim(workspace, SLOT, kind="evaluate")
    result, read_ahead = Scripted()(claim.request, workspace.artifacts), Artifacts.read_ahead
    tries = []

    def missing_the_first_time(artifacts, refs):
        tries.append(refs)
        return read_ahead(artifacts, refs if len(tries) > 1 else ())

    monkeypatch.setattr(Artifacts, "read_ahead", missing_the_first_time)
    assert claims.complete(workspace, claim, result)
    with workspace.db.read() as session:
        assert (len(tries), len(session.scalars(select(RoundRow)).all())) == (2, 1)


def test_the_watch_on_locks_notices_a_use_of_the_store(workspace, started, monkeypatch, tmp_path):
    folder = Artifacts(tmp_path / "folder")
    monkeypatch.undo()  # the watch that every test has
    with lock_watch.watching(monkeypatch) as offences:
        with workspace.db.write() as session:
            lock_search(session, 1)
            folder.has_chunk("under a lock")
        folder.has_chunk("after the commit")
    assert ["under a lock" in each for each in offences] == [True]


def test_a_jobs_log_is_read_from_the_backend(client, workspace, started):
    command = [sys.executable, "-S", "-c", "print('some output'); raise SystemExit(3)"]
    with closing(Runner(workspace, LocalSlot(SLOT, ""), threading.Event(), command)) as runner:
        assert runner.take()
    clear_work_folder(workspace)
    assert "some output" in client.get("/api/v1/jobs/1/log").text
    assert workspace.artifacts.log_size(1, 1) == len("some output\n")
