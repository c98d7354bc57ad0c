"""What a search takes is said beforehand, and its time left while it runs."""

import json
import re

import pytest
import yaml
from sqlalchemy import update

from quantfront.core.jobs.messages import Progress, StepFailure
from quantfront.core.jobs.scheduling import Slot
from quantfront.core.search.spec import Target
from quantfront.services.jobs import claims, slots
from quantfront.store.artifacts.workdir import WorkDir
from quantfront.store.models import JobRow
from tests.support import build
from tests.support.scripted import Scripted
from tests.support.workers import SLOT, drain

CARD = Slot(name="card", devices=("RTX5090",), memory_bytes=32e9, gpu_bytes=32e9, versions={})


@pytest.fixture
def worker():
    scripted = Scripted()
    scripted.structure = build.structure(blocks=20, width=8192, mlp=24576)
    return scripted


@pytest.fixture
def ask(client, workspace, worker):
    def answer(route, body):
        client.post(f"/api/v1/{route}", json=body)
        drain(workspace, worker)
        return client.post(f"/api/v1/{route}", json=body).raise_for_status().json()

    return answer


def test_a_plan_says_what_the_build_needs_and_who_can_do_it(ask, workspace, monkeypatch):
    def plan():
        return ask("plans", {"config": {"model_type": "llama"}, "recipe": {"base": "fp8"}})

    alone = plan()
    needs = alone["build"]
    assert (alone["baseline_format"], needs["device"], needs["worker"]) == ("bf16", "gpu", None)
    assert "No worker is online" in needs["obstacle"]
    assert needs["device_bytes"] < 8e9 < 35e9 < alone["generation"]["device_bytes"]
    assert needs["download_bytes"] == alone["unquantized"]["checkpoint_bytes"]
    assert needs["disk_bytes"] > needs["download_bytes"] + 2 * alone["checkpoint_bytes"]
    slots.announce(workspace, [CARD])
    monkeypatch.setattr(WorkDir, "free_bytes", lambda _: 10**12)
    assert [plan()[work]["worker"] for work in ("build", "generation")] == ["card", None]
    monkeypatch.setattr(WorkDir, "free_bytes", lambda _: 10**10)
    assert "The artifact folder has 10.00 GB free" in plan()["build"]["obstacle"]


def test_a_preview_warns_of_later_jobs_that_would_not_fit(ask, workspace, spec, monkeypatch):
    monkeypatch.setattr(WorkDir, "free_bytes", lambda _: 10**12)

    def warnings(slot):
        slots.announce(workspace, [slot])
        findings = ask("previews", spec | {"benchmarks": ["python-docs", "arc_easy"]})["findings"]
        return " ".join(f["message"] for f in findings if f["code"] == "later-work-does-not-fit")

    small = warnings(CARD.model_copy(update={"memory_bytes": 8 * 10**9, "gpu_bytes": 8 * 10**9}))
    assert "Hessian GPTQ" in small
    large = warnings(CARD)
    assert ("Hessian GPTQ" in large, "it will not run: arc_easy" in large) == (False, True)


def test_a_cap_that_is_too_small_is_refused_with_the_least_one(cli, inline_jobs, spec, tmp_path):
    inline_jobs(Scripted())
    (path := tmp_path / "spec.yaml").write_text(
        yaml.safe_dump(spec | {"family": "fp8", "budget": {"candidates": 1}})
    )
    refused = cli("search", path, "--memory-gb", 0.1)
    least = re.search(r"needs at least ([\d.]+) GB", " ".join(refused.stderr.split()))[1]
    assert (
        refused.exit_code == cli("search", path, "--memory-gb", float(least) - 0.01).exit_code == 2
    )
    accepted = cli("search", path, "--memory-gb", least, "--json")
    assert (accepted.exit_code, json.loads(accepted.stdout)["id"]) == (0, 1)


def test_a_gpu_gets_a_larger_batch_until_it_runs_out_of_memory(client, workspace, spec):
    client.post("/api/v1/searches", json=spec | {"family": "fp8"}).raise_for_status()
    drain(workspace, Scripted(), most=2)
    batches = []
    for _ in range(3):
        claim = claims.claim(workspace, CARD, kind="quantize")
        batches.append(claim.request.batch_tokens)
        claims.fail(workspace, claim, StepFailure(message="Full.", out_of_memory=True))
    assert batches == [4096, 2048, 1024]


def test_a_running_search_shows_its_time_left_and_its_cpu(client, workspace, started):
    drain(workspace, Scripted(), most=1)
    claim = claims.claim(workspace, SLOT)
    assert client.get(started).json()["time_left"] is None
    claims.heartbeat(workspace, claim, Progress(fraction=0.25, message="Scoring", rate=1 / 800))
    search = client.get(started).json()
    assert search["time_left"]["seconds"] == 600
    assert "runs on a CPU" in search["jobs"][-1]["placement"]
    for page in (
        client.get("/searches/1").text,
        client.get("/searches/1/pulse").json()["progress"],
    ):
        assert ("10 min</strong> left" in page, "runs on a CPU" in page) == (True, True)
    claims.release(workspace, claim)
    assert client.get(started).json()["time_left"] is None


def test_a_screen_is_not_taken_for_the_scoring_that_follows_it(
    client, workspace, spec, monkeypatch
):
    def finish(seconds, **wanted):
        claim = claims.claim(workspace, SLOT, **wanted)
        claims.complete(workspace, claim, Scripted(kl=0.01)(claim.request, workspace.artifacts))
        with workspace.db.write() as session:
            session.execute(update(JobRow).filter_by(id=claim.job_id).values(seconds=seconds))
        return client.get("/api/v1/searches/1").json()["time_left"]

    monkeypatch.setattr(Target, "screens_first", True)
    given = {"recipes": ["fp8", "w4a16-nvfp4"], "budget": {"candidates": 0}}
    client.post("/api/v1/searches", json=spec | given).raise_for_status()
    slots.announce(workspace, [SLOT])
    drain(workspace, Scripted(), most=1)
    finish(36_000, kind="evaluate")  # the baseline
    finish(600, kind="quantize")
    # One candidate is screened. The other has to be built and screened, and both to be scored.
    assert finish(60, kind="evaluate")["seconds"] == 600 + 60 + 2 * 36_000
