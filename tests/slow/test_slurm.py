"""Workers from a real one-node Slurm."""

import json
import math
import shutil
import sys
import time
from pathlib import Path

import pytest
from sqlalchemy import select

from quantfront.schemas import JobFilter, PageParams
from quantfront.services.actors import local_user
from quantfront.services.jobs import queries as job_queries
from quantfront.services.jobs import slots
from quantfront.services.jobs import state as job_state
from quantfront.services.jobs.reconciler import reconciling
from quantfront.services.searches import lifecycle
from quantfront.services.searches import queries as search_queries
from quantfront.services.slurm import queries as slurm_queries
from quantfront.services.slurm.checks import check_slurm
from quantfront.services.validation import parse_spec
from quantfront.services.workspace import Workspace
from quantfront.settings import Settings
from quantfront.store.models import JobRow
from tests.support import slurm_worker
from tests.support.slurm_cluster import slurm_cluster
from tests.support.waiting import until
from tests.support.workers import drain

PARTITION = {"name": "main", "cpus": 1, "memory_gb": 16}


@pytest.fixture(scope="module")
def running_cluster():
    with slurm_cluster() as cluster:
        yield cluster


@pytest.fixture
def cluster(running_cluster, monkeypatch):
    monkeypatch.setenv("SLURM_CONF", str(running_cluster.config))
    yield running_cluster
    running_cluster.clear()


@pytest.fixture
def on_slurm(cluster, tmp_path, monkeypatch):
    """Opens a workspace that gets its workers from the cluster. They run `step` as each job."""

    def opened(step=None, **changes):
        described = {"partitions": [PARTITION], "time_limit": "30m", "most_at_once": 1}
        described |= {"idle_seconds": 3, "poll_seconds": 0.5}
        if step:
            described["command"] = [sys.executable, "-P", slurm_worker.__file__, str(step)]
        (path := tmp_path / "slurm.yaml").write_text(json.dumps(described | changes))
        monkeypatch.setenv("QUANTFRONT_SLURM", str(path))
        monkeypatch.setenv("QUANTFRONT_HOME", str(tmp_path / "the cluster's 100% home"))
        return Workspace(Settings(allowed_paths=(tmp_path.parent,)))

    return opened


def start(workspace, spec):
    return lifecycle.create(workspace, local_user(), parse_spec(spec))


def soon(condition, seconds=90):
    """As `until`, but leaving the processor to the workers."""
    return until(lambda: time.sleep(0.3) or condition(), seconds)


def allocations(workspace):
    return slurm_queries.list_allocations(workspace, PageParams()).items[::-1]


def running_job(workspace):
    return next(iter(job_queries.list_jobs(workspace, JobFilter(state="running")).items), None)


def crashes(workspace):
    with workspace.db.read() as session:
        return sum(session.scalars(select(JobRow.crashes)))


def outcome(workspace):
    search = search_queries.get_search(workspace, 1)
    candidates = [
        (each.name, each.checkpoint_digest, each.verdict, each.kl, each.benchmarks)
        for each in search.candidates
    ]
    return search.state, search.recommended, candidates


@pytest.mark.usefixtures("on_cpu")
def test_a_search_over_several_allocations_ends_as_an_undisturbed_one(
    workspace, cluster, on_slurm, pinned_model, tmp_path
):
    spec = {"model": str(pinned_model), "objective": "memory", "family": "fp8", "limit": 5}
    spec |= {"benchmarks": [{"name": "python-docs", "items": 48}], "budget": {"candidates": 0}}
    spec |= {"recipes": ["fp8"], "calibration": {"data": "python-code", "samples": 4, "length": 64}}
    (pauses := tmp_path / "pauses").mkdir()
    for kind in ("quantize", "evaluate"):
        (pauses / kind).touch()
    disturbed = on_slurm(pauses)
    start(disturbed, spec)
    with reconciling(disturbed):
        soon((pauses / "quantize.paused").exists, 300)
        build, first_gone = running_job(disturbed), time.monotonic()
        cluster.run("scancel", build.slurm_id)

        soon((pauses / "evaluate.paused").exists, 300)
        scoring = running_job(disturbed)
        # Bring the limit near, yet far enough off for the worker to be warned of it.
        minutes = math.ceil((time.monotonic() - first_gone + 45) / 60)
        cluster.run("scontrol", "update", f"JobId={scoring.slurm_id}", f"TimeLimit={minutes}")
        start(workspace, spec)
        drain(workspace)

        soon(lambda: search_queries.get_search(disturbed, 1).state != "running", 400)
        soon(lambda: all(each.ended_at for each in allocations(disturbed)))

    assert outcome(disturbed) == outcome(workspace)
    _, recommended, candidates = outcome(disturbed)
    assert recommended and [bool(each[1]) for each in candidates[1:]] == [True]
    assert [(each.state, each.reason) for each in allocations(disturbed)] == [
        ("ended", "It was cancelled in Slurm."),
        ("ended", "Its worker left ahead of the time limit."),
        ("ended", "Its worker left, as it was idle."),
    ]
    jobs = job_queries.list_jobs(disturbed, JobFilter()).items
    assert {job.id: job.attempt for job in jobs if job.attempt != 1} == {build.id: 2, scoring.id: 2}
    assert ({job.state for job in jobs}, crashes(disturbed)) == ({"succeeded"}, 0)
    assert "Reusing block 1" in job_state.read_log(disturbed, build.id).partition("attempt 2")[2]
    before, _, after = job_state.read_log(disturbed, scoring.id).partition("attempt 2")
    assert ("part 1 of" in before, "part 1 of" in after) == (True, False)
    assert (cluster.queue(), slots.list_workers(disturbed)) == ([], [])


def test_a_pending_allocation_says_why_and_is_cancelled_when_unneeded(cluster, on_slurm, spec):
    workspace = on_slurm()
    running, waiting = cluster.occupy(), cluster.occupy("--job-name=quantfront-of-another")
    start(workspace, spec)
    with reconciling(workspace):
        soon(lambda: "Priority" in (job_queries.get_job(workspace, 1).waiting or ""))
        job = job_queries.get_job(workspace, 1)
        assert job.waiting.startswith(f"Slurm job {job.slurm_id} is pending in main. Priority: ")
        script = cluster.run("scontrol", "write", "batch_script", job.slurm_id, "-")
        assert spec["model"] not in script and " worker --allocation quantfront-" in script
        job_state.cancel(workspace, local_user(), 1)
    assert sorted(cluster.queue()) == sorted([running, waiting])
    assert [each.reason for each in allocations(workspace)] == [
        "It was cancelled, as no job needed it any longer."
    ]


def test_a_pre_empted_celery_worker_hands_its_job_back_and_an_idle_one_leaves(
    cluster, on_slurm, spec, postgres, redis, monkeypatch
):
    monkeypatch.setenv("QUANTFRONT_DATABASE_URL", postgres.new_database())
    monkeypatch.setenv("QUANTFRONT_BROKER_URL", redis.url)
    workspace = on_slurm("hang", idle_seconds=5)
    assert check_slurm(workspace.settings)[0] == "ok"
    start(workspace, spec)
    with reconciling(workspace):
        soon(lambda: job_queries.get_job(workspace, 1).message == "Working")
        urgent = cluster.occupy("--partition=urgent")
        soon(lambda: "pending" in (job_queries.get_job(workspace, 1).waiting or ""))
        assert (allocations(workspace)[0].reason, crashes(workspace)) == ("It was pre-empted.", 0)
        cluster.run("scancel", urgent)
        soon(lambda: job_queries.get_job(workspace, 1).attempt == 2)
        job_state.cancel(workspace, local_user(), 1)
        soon(lambda: allocations(workspace)[1].ended_at)
    assert allocations(workspace)[1].reason == "Its worker left, as it was idle."
    assert cluster.queue() == []
    workspace.db.engine.dispose()


def test_an_allocation_that_fails_at_its_start_is_not_submitted_again_at_once(
    on_slurm, spec, tmp_path
):
    (setup := tmp_path / "set up.sh").write_text("echo no such module; false\n")
    workspace = on_slurm(setup_script=str(setup))
    start(workspace, spec)
    with reconciling(workspace):
        stuck = soon(lambda: job_queries.get_job(workspace, 1).stuck)
        time.sleep(1)  # two more rounds
    [failed] = allocations(workspace)
    assert f"It ended as FAILED before its worker was online. Its log is {failed.log_file}" in stuck
    assert Path(failed.log_file).read_text() == "no such module\n"


def test_a_node_without_the_described_gpus_is_reported(cluster, on_slurm, spec):
    if shutil.which("nvidia-smi"):
        pytest.skip("This machine may have the GPUs that the test describes.")
    with_gpus = PARTITION | {"gpu": "H100", "gpus": 2, "gres_type": "h100"}
    workspace = on_slurm("scripted", partitions=[with_gpus])
    start(workspace, spec)
    with reconciling(workspace):
        stuck = soon(lambda: search_queries.get_search(workspace, 1).jobs[-1].stuck)
    assert "not as the Slurm settings describe it: its worker can use 0 of 2 GPUs" in stuck
    [failed] = allocations(workspace)
    assert "gres:gpu:h100:2" in cluster.run("scontrol", "show", "job", failed.slurm_id)


@pytest.mark.parametrize(
    ("changes", "status", "message"),
    [
        ({"partitions": [PARTITION | {"name": "mian"}]}, "error", "invalid partition"),
        ({"partitions": [PARTITION | {"gpu": "H100", "gpus": 8}]}, "error", "is not available"),
        ({"time_limit": "2h"}, "warning", "allows 60 minutes"),
        ({}, "warning", "the database is SQLite"),
    ],
)
def test_the_check_finds_what_would_not_start(cluster, on_slurm, changes, status, message):
    found, said, _ = check_slurm(on_slurm(**changes).settings)
    assert (found, message in said, cluster.queue()) == (status, True, []), said
