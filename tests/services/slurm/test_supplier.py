import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from sqlalchemy import select, update

from quantfront.core.jobs.allocations import Supply, match, pause_seconds, worker_name
from quantfront.core.jobs.messages import Progress
from quantfront.core.jobs.needs import Needs
from quantfront.services.actors import local_user
from quantfront.services.errors import Conflict
from quantfront.services.jobs import claims, health, slots
from quantfront.services.jobs import queries as job_queries
from quantfront.services.jobs.reconciler import Reconciler, assign, reconciling
from quantfront.services.searches import lifecycle
from quantfront.services.slurm import workers
from quantfront.services.slurm.commands import Slurm
from quantfront.services.slurm.supplier import supply_once
from quantfront.services.validation import parse_spec
from quantfront.store.columns import now
from quantfront.store.models import JobRow
from quantfront.store.slurm import AllocationRow, OfferRow
from tests.support import build
from tests.support.scripted import Scripted
from tests.support.workers import SLOT, drain

ON_A_GPU = Needs(gpu_bytes=10**10, cpu_bytes=10**10)


@pytest.fixture
def large(workspace, started):
    """Five queued jobs of a 70B model, from job 4 on."""
    worker = Scripted()
    worker.structure = build.structure(blocks=80, width=8192, mlp=24576)
    drain(workspace, worker, most=2)
    with workspace.db.write() as session:
        job = session.get(JobRow, 5)
        copied = {name: getattr(job, name) for name in ("kind", "title", "request", "needs")}
        session.add_all(JobRow(**copied) for _ in range(3))


def change_all(workspace, table, **values):
    with workspace.db.write() as session:
        session.execute(update(table).values(**values))


def rows(workspace, table=AllocationRow):
    with workspace.db.read() as session:
        return session.scalars(select(table).order_by(table.id)).all()


def start_worker(workspace, slurm, **differences):
    """Let Slurm start its first pending allocation. Returns that one's name and its slot."""
    name = slurm.names("PENDING")[0]
    slurm.set_state(name, "RUNNING")
    slurm_id, row = slurm.queue[name].id, next(r for r in rows(workspace) if r.name == name)
    slot = row.offer.slot.model_copy(update={"name": worker_name(slurm_id, name), **differences})
    workers.arrive(workspace, name, slurm_id, slot)
    return name, slot


@pytest.mark.parametrize(
    ("needs", "partition"),
    [
        (Needs(), "cpu"),
        (ON_A_GPU, "small"),
        (ON_A_GPU.model_copy(update={"server": "vllm"}), "big"),
        (ON_A_GPU.model_copy(update={"pooled_bytes": 400 * 10**9}), "big"),
        (ON_A_GPU.model_copy(update={"gpu_bytes": 200 * 10**9}), "cpu"),
        (ON_A_GPU.model_copy(update={"server": "sglang"}), None),
    ],
)
def test_a_job_gets_the_smallest_size_that_can_take_it(slurm, needs, partition):
    chosen = match({1: needs}, Supply([], (), [], slurm.cluster.offers)).to_submit.get(1)
    assert (chosen and chosen.partition) == partition


def test_a_full_size_gives_way_to_a_larger_one_but_not_to_a_cpu(slurm):
    offers = [each.model_copy(update={"most_at_once": 1}) for each in slurm.cluster.offers]
    matching = match(dict.fromkeys((1, 2, 3), ON_A_GPU), Supply([], (), [], offers))
    assert [offer.partition for offer in matching.to_submit.values()] == ["small", "big"]
    assert list(matching.blocked) == [3]


@pytest.mark.parametrize(("failures", "chosen"), [(1, []), (3, ["big"])])
def test_only_a_size_that_keeps_failing_gives_way(slurm, failures, chosen):
    name = slurm.cluster.offers[1].name
    supply = Supply([], (), [], slurm.cluster.offers, {name}, {name: failures})
    assert [offer.partition for offer in match({1: ON_A_GPU}, supply).to_submit.values()] == chosen


@pytest.mark.both_databases
def test_a_slow_sbatch_holds_up_no_job(workspace, started, slurm, monkeypatch):
    called, answered = threading.Event(), threading.Event()
    monkeypatch.setattr(Slurm, "of", lambda _: slurm)
    monkeypatch.setattr(slurm, "submit", lambda *_: (called.set(), answered.wait(60), "101")[-1])
    with reconciling(workspace):
        try:
            assert called.wait(60)
            Reconciler(workspace, [SLOT]).tick()
            supply_once(workspace, slurm)  # as another server does
            assert claims.claim(workspace, SLOT).job_id == 1
            assert [row.state for row in rows(workspace)] == ["submitting"]
        finally:
            answered.set()


@pytest.mark.both_databases
def test_servers_together_keep_to_the_most_at_once(client, workspace, large, slurm):
    with ThreadPoolExecutor(4) as servers:
        list(servers.map(lambda _: supply_once(workspace, slurm), range(8)))
    supply_once(workspace, slurm)
    assert slurm.submitted == ["small"] * 3
    jobs = client.get("/api/v1/jobs?state=queued").json()["items"][::-1]
    assert [(job["stuck"], bool(job["slurm_id"])) for job in jobs] == [
        *[(None, True)] * 3,
        *[(None, False)] * 2,
    ]
    assert "is pending in small. Resources: the nodes that it needs are busy." in jobs[0]["waiting"]
    assert "holds 3 Slurm allocations" in jobs[4]["waiting"]
    listed = client.get("/api/v1/allocations").json()["items"]
    assert [(each["state"], each["devices"]) for each in listed] == [("pending", ["H100"])] * 3


def test_pages_say_why_an_allocation_is_pending(client, workspace, started, slurm):
    before = client.get("/jobs/pulse").json()
    assert "submits to: Slurm partition big (8 x H200)" in client.get("/jobs").text
    supply_once(workspace, slurm)
    supply_once(workspace, slurm)
    assert client.get("/jobs/pulse").json() != before
    for path in ("/jobs", "/jobs/1", "/searches/1"):
        assert "Slurm job 101 is pending in cpu. Resources: the nodes" in client.get(path).text


def test_plans_count_what_slurm_can_supply_whichever_allocations_run(workspace, started, slurm):
    def seen():
        with workspace.db.read() as session:
            return slots.online(session), slots.most_running(session)

    expected = ([offer.slot for offer in slurm.cluster.offers], 3)
    assert (seen(), slots.list_workers(workspace)) == (expected, [])
    supply_once(workspace, slurm)
    _, slot = start_worker(workspace, slurm)
    assert (seen(), assign(workspace)) == (expected, [(slot.name, 1)])
    change_all(workspace, OfferRow, offered_until=0)
    assert seen() == ([slot], 1)


def test_an_idle_worker_saves_an_allocation_but_a_cpu_waits_for_a_gpu(workspace, started, slurm):
    slots.announce(workspace, [SLOT])
    supply_once(workspace, slurm)
    assert slurm.submitted == []
    drain(workspace, Scripted())
    supply_once(workspace, slurm)
    assert (slurm.submitted, assign(workspace)) == (["small"], [])


def test_failed_allocations_are_tried_one_at_a_time_after_a_growing_pause(
    workspace, large, offering
):
    slurm = offering(partitions=[{"name": "gpu", "gpu": "H100", "cpus": 8, "memory_gb": 200}])
    supply_once(workspace, slurm)
    for name in slurm.names("PENDING"):
        slurm.set_state(name, "FAILED")
    for _ in range(3):
        supply_once(workspace, slurm)
    assert (len(slurm.submitted), rows(workspace, OfferRow)[0].failures) == (3, 1)
    assert "Slurm job 101 failed. It ended as FAILED" in job_queries.get_job(workspace, 4).stuck
    assert health.queue_stats(workspace).stuck_jobs == 5

    change_all(workspace, OfferRow, paused_until=0)
    slurm.refusal = "sbatch failed: Invalid account."
    for _ in range(3):
        supply_once(workspace, slurm)
    assert (len(slurm.submitted), rows(workspace, OfferRow)[0].failures) == (4, 2)
    assert slurm.refusal in job_queries.get_job(workspace, 4).stuck
    assert [pause_seconds(failures) for failures in (1, 2, 5000)] == [30, 60, 900]

    change_all(workspace, OfferRow, paused_until=0)
    slurm.refusal = None
    supply_once(workspace, slurm)
    name, _ = start_worker(workspace, slurm)
    slurm.set_state(name, "COMPLETED")
    supply_once(workspace, slurm)
    assert (len(slurm.names("PENDING")), rows(workspace, OfferRow)[0].failures) == (3, 0)


def test_a_job_whose_id_was_never_heard_is_cancelled_or_adopted(workspace, started, slurm):
    slurm.loses_answers = True
    supply_once(workspace, slurm)
    [stray] = slurm.names("PENDING")
    with pytest.raises(Conflict, match="given up"):
        workers.arrive(workspace, stray, "101", SLOT)
    slurm.loses_answers = False
    supply_once(workspace, slurm)
    assert (slurm.names("CANCELLED"), slurm.submitted) == ([stray], ["cpu"])
    change_all(workspace, OfferRow, paused_until=0)
    supply_once(workspace, slurm)

    with workspace.db.write() as session:  # as if its server had died just after sbatch
        row = session.get(AllocationRow, 2)
        row.slurm_id, row.state = None, "submitting"
    supply_once(workspace, slurm)
    assert [(row.slurm_id, row.state) for row in rows(workspace)][1:] == [("102", "pending")]


def test_nothing_is_submitted_or_given_up_while_slurm_is_down(workspace, started, spec, slurm):
    supply_once(workspace, slurm)
    slurm.is_down = True
    lifecycle.create(workspace, local_user(), parse_spec(spec | {"limit": 3}))
    supply_once(workspace, slurm)
    assert [row.state for row in rows(workspace)] == ["pending"]
    assert "Unable to contact" in job_queries.get_job(workspace, 1).waiting
    assert "Unable to contact" in job_queries.get_job(workspace, 2).stuck


def test_an_unneeded_allocation_keeps_its_place_for_a_while(workspace, started, slurm):
    supply_once(workspace, slurm)
    claims.claim(workspace, SLOT)
    supply_once(workspace, slurm)
    assert len(slurm.names("PENDING")) == 1
    change_all(workspace, AllocationRow, needed_at=0)
    supply_once(workspace, slurm)
    assert (len(slurm.names("CANCELLED")), rows(workspace)[0].state) == (1, "ended")
    assert {offer.failures for offer in rows(workspace, OfferRow)} == {0}


def test_a_worker_that_never_comes_online_is_cancelled(workspace, started, slurm):
    supply_once(workspace, slurm)
    slurm.set_state(name := slurm.names("PENDING")[0], "RUNNING")
    supply_once(workspace, slurm)
    assert job_queries.get_job(workspace, 1).waiting == "Slurm job 101 is starting its worker."
    change_all(workspace, AllocationRow, state_since=rows(workspace)[0].state_since - 1000)
    supply_once(workspace, slurm)
    supply_once(workspace, slurm)
    assert (slurm.names("CANCELLED"), rows(workspace)[0].state) == ([name], "failed")


@pytest.mark.parametrize(("state", "crashes"), [("PREEMPTED", 0), ("TIMEOUT", 0), ("NODE_FAIL", 1)])
def test_a_killed_worker_s_job_does_not_wait_for_its_lease(
    workspace, started, slurm, state, crashes
):
    supply_once(workspace, slurm)
    name, slot = start_worker(workspace, slurm)
    claims.claim(workspace, slot)
    assert job_queries.get_job(workspace, 1).slurm_id == "101"
    slurm.set_state(name, state)
    supply_once(workspace, slurm)
    [job] = rows(workspace, JobRow)
    assert (job.state, job.crashes, slots.list_workers(workspace)) == ("queued", crashes, [])
    assert len(slurm.names("PENDING")) == 1 - crashes  # a failure pauses that size


def test_a_node_that_is_smaller_than_described_counts_as_a_failure(workspace, large, slurm):
    supply_once(workspace, slurm)
    name, slot = start_worker(workspace, slurm, memory_bytes=10**9)
    workers.leave(workspace, name, slot, is_idle=True, has_worked=False)
    slurm.set_state(name, "COMPLETED")
    supply_once(workspace, slurm)
    assert rows(workspace)[0].state == "failed"
    assert f"of memory on a GPU, and {slot.name} has 1.00 GB" in rows(workspace)[0].reason


@pytest.mark.parametrize(
    ("gain", "ending", "state"),
    [(0.01, "COMPLETED", "queued"), (0, "COMPLETED", "failed"), (0, "TIMEOUT", "failed")],
)
def test_a_job_that_gains_nothing_in_whole_allocations_fails(
    workspace, started, slurm, gain, ending, state
):
    for index in range(4):
        supply_once(workspace, slurm)
        name, slot = start_worker(workspace, slurm)
        claim = claims.claim(workspace, slot)
        claims.heartbeat(workspace, claim, Progress(fraction=0.2 + index * gain, message=""))
        change_all(workspace, JobRow, started_at=now() - timedelta(hours=3.9))
        if ending == "COMPLETED":  # otherwise Slurm's warning never reached the worker
            workers.hand_back(workspace, claim, name)
        slurm.set_state(name, ending)
    supply_once(workspace, slurm)
    [job] = rows(workspace, JobRow)
    assert (job.state, job.crashes) == (state, 0)
    assert ("Raise time_limit" in job.message) == (state == "failed")


def test_an_old_allocation_and_its_log_are_deleted(workspace, started, slurm):
    supply_once(workspace, slurm)
    slurm.log_folder.mkdir()
    for name in ("101.log", "kept.log"):
        (slurm.log_folder / name).touch()
    change_all(workspace, AllocationRow, state="ended", ended_at=now() - timedelta(days=31))
    supply_once(workspace, slurm, is_last=True)
    assert (rows(workspace), [p.name for p in slurm.log_folder.iterdir()]) == ([], ["kept.log"])
