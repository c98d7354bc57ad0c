import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from sqlalchemy import update

from quantfront.core.jobs.messages import StepFailure
from quantfront.services.jobs import claims
from quantfront.services.jobs import queries as job_queries
from quantfront.services.searches import queries as search_queries
from quantfront.store.models import JobRow
from quantfront_worker.jobs.local import local_worker
from tests.support import stand_in_step
from tests.support.scripted import Scripted
from tests.support.waiting import until
from tests.support.workers import SLOT, drain

pytestmark = pytest.mark.usefixtures("started")


WORKER = """
import sys, time
from quantfront.services.workspace import Workspace
from quantfront.settings import Settings
from quantfront_worker.jobs.local import local_worker

with local_worker(Workspace(Settings(home=sys.argv[1], lease_seconds=3)), command=sys.argv[2:]):
    time.sleep(120)
"""


def step(behaviour):
    return [sys.executable, stand_in_step.__file__, behaviour]


def job(workspace):
    return job_queries.get_job(workspace, 1)


def is_working(workspace):
    return (job(workspace).message, job(workspace).attempt) == ("Working", 1)


def none_left(workspace):
    def is_alive(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    files = workspace.artifacts.root.rglob("pids")
    pids = [int(pid) for file in files for pid in file.read_text().split()]
    return pids and not any(map(is_alive, pids))


def end_leases(workspace):
    with workspace.db.write() as session:
        session.execute(update(JobRow).filter_by(state="running").values(lease_until=0))


@pytest.mark.both_databases
def test_each_job_is_claimed_once(workspace):
    drain(workspace, Scripted(), most=2)
    with ThreadPoolExecutor(8) as pool:
        taken = list(pool.map(lambda i: claims.claim(workspace, SLOT), range(16)))
    assert sorted(claim.job_id for claim in taken if claim) == [4, 5]


@pytest.mark.both_databases
def test_a_lapsed_claim_can_write_nothing(workspace):
    first = claims.claim(workspace, SLOT)
    claims.recover(workspace)
    assert job(workspace).state == "running"
    end_leases(workspace)
    claims.recover(workspace)
    second = claims.claim(workspace, SLOT)
    result = Scripted()(first.request, workspace.artifacts)

    assert not claims.heartbeat(workspace, first)
    assert not claims.complete(workspace, first, result)
    claims.fail(workspace, first, StepFailure(message="late"))
    claims.release(workspace, first)
    assert (job(workspace).state, job(workspace).attempt) == ("running", 2)
    assert claims.complete(workspace, second, result)
    assert not claims.complete(workspace, second, result)


def test_cancel_ends_the_step_and_all_that_it_started(client, workspace):
    with local_worker(workspace, command=step("hang")):
        until(lambda: is_working(workspace))
        assert client.get("/api/v1/jobs/1").json()["progress"] == 0.25
        assert "some output" in client.get("/api/v1/jobs/1/log").text
        assert client.post("/api/v1/jobs/1/cancel").json()["state"] == "cancelled"
        until(lambda: none_left(workspace))
    assert client.post("/api/v1/jobs/1/cancel").status_code == 409
    assert list(workspace.artifacts.root.rglob("half-made")) == []


def test_shutting_down_hands_the_job_back_without_a_crash(workspace):
    with local_worker(workspace, command=step("hang")):
        until(lambda: is_working(workspace))
    with workspace.db.read() as session:
        assert (job(workspace).state, session.get(JobRow, 1).crashes) == ("queued", 0)
    until(lambda: none_left(workspace))


@pytest.mark.parametrize(
    ("behaviour", "attempts", "cause"), [("fail", 1, "No such tensor."), ("die", 3, "was killed")]
)
def test_an_error_is_final_and_a_crash_is_tried_again(workspace, behaviour, attempts, cause):
    with local_worker(workspace, command=step(behaviour)):
        until(lambda: job(workspace).state == "failed")
    assert job(workspace).attempt == attempts
    assert cause in search_queries.get_search(workspace, 1).headline
    until(lambda: none_left(workspace))


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP])
def test_a_killed_or_frozen_worker_leaves_no_process_and_loses_no_job(workspace, blow):
    command = [sys.executable, "-c", WORKER, str(workspace.settings.home), *step("hang")]
    with subprocess.Popen(command) as worker:
        try:
            until(lambda: is_working(workspace))
            worker.send_signal(blow)
            until(lambda: none_left(workspace))
        finally:
            worker.kill()
    with local_worker(workspace, command=step("hang")):
        until(lambda: job(workspace).attempt == 2)


def test_a_second_process_on_the_same_home_waits_its_turn(workspace, client, spec):
    with local_worker(workspace, command=step("hang")):
        until(lambda: is_working(workspace))
        client.post("/api/v1/searches", json=spec)
        with local_worker(workspace, command=step("fail")):
            with pytest.raises(pytest.fail.Exception):
                until(lambda: job_queries.get_job(workspace, 2).attempt, seconds=1)
            assert is_working(workspace)
