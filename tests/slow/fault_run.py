"""Searches on real Postgres, Redis and Celery workers, under a seeded rain of faults.

The artifacts are in one shared folder, or in a bucket with workers that share no folder. The long
form: python -m tests.slow.fault_run SEARCHES SEED [bucket]. It needs root, to mount a small disk.
"""

import itertools
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import pytest
from sqlalchemy import func, select

from quantfront import schemas
from quantfront.services.actors import Actor
from quantfront.services.artifacts import orphan_sweep
from quantfront.services.errors import Conflict
from quantfront.services.jobs import queries as job_queries
from quantfront.services.jobs import slots
from quantfront.services.jobs import state as job_state
from quantfront.services.searches import lifecycle
from quantfront.services.searches import queries as search_queries
from quantfront.services.validation import parse_spec
from quantfront.services.workspace import Workspace
from quantfront.settings import Settings
from quantfront.store.models import CandidateRow, EventRow, JobRow, RoundRow, SearchRow
from tests.support import servers
from tests.support.cutting_proxy import CuttingProxy
from tests.support.needs import unavailable
from tests.support.scripted import scripted_spec
from tests.support.waiting import until

LEASE = int(os.environ.get("FAULT_RUN_LEASE", 4))  # seconds; a busy machine needs more
WORKERS = 3
AT_ONCE = 10  # searches
JOBS_PER_FAULT = 25
PERSON = Actor("person", "member")
FAULTS = (
    "kill_worker",
    "kill_child",
    "freeze_worker",
    "flush_redis",
    "restart_postgres",
    "duplicate_messages",
    "cancel_at_completion",
    "fill_disk",
    "preempt_worker",
)
BUCKET_FAULTS = ("stop_s3", "cut_uploads", "cut_downloads", "damage_caches")
CACHE_BYTES = 1_000_000  # a few checkpoints, so that eviction goes on all the time
# A job may stop only for a reason that it states. A person then resumes it.
STATED_CAUSES = ("The job was cancelled", "No space", "crash 3 of 3", "worker's copy of")


@contextmanager
def small_disk(folder):
    folder.mkdir(parents=True)
    mount = ["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", folder]
    if subprocess.run(mount, capture_output=True, check=False).returncode:
        unavailable("A small disk cannot be mounted, which needs root.")
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def process_of(slot_name):
    return int(slot_name.partition("-")[0])


class Cluster:
    """Workers that share an artifact folder. Each fault returns whether it hit something."""

    faults, causes = FAULTS, STATED_CAUSES

    def __init__(self, stack, folder, seed):
        self.folder, self.random = folder, random.Random(seed)
        self.disk = folder / "home" / "artifacts"
        stack.enter_context(small_disk(self.disk))
        self.postgres = stack.enter_context(servers.Postgres())
        self.redis = stack.enter_context(servers.Redis())
        self.settings = {
            "home": str(folder / "home"),
            "database_url": self.postgres.new_database(),
            "broker_url": self.redis.url,
            **self.start_store(stack),
        }
        self.workspace = Workspace(Settings(**self.settings, allowed_paths=str(folder)))
        stack.callback(self.workspace.db.engine.dispose)
        self.workers = [self.start_worker() for _ in range(WORKERS)]
        stack.callback(lambda: [(worker.kill(), worker.wait()) for worker in self.workers])

    def start_store(self, stack):
        return {}

    def worker_variables(self):
        settings = self.settings | {"lease_seconds": str(LEASE)}
        return {f"QUANTFRONT_{key.upper()}": value for key, value in settings.items()}

    def start_worker(self):
        settings = self.worker_variables()
        command = [sys.executable, "-m", "tests.support.stand_in_worker", self.folder / "ledger"]
        with (self.folder / "workers.log").open("ab") as log:
            root = Path(__file__).parents[2]
            return subprocess.Popen(command, env=os.environ | settings, stderr=log, cwd=root)

    def supervise(self):
        """A worker that starts while Postgres is down says so and exits. Nothing else ends one."""
        for index, worker in enumerate(self.workers):
            if worker.poll() is not None:
                assert worker.returncode == 2
                self.workers[index] = self.start_worker()

    def jobs(self, **filters):
        return job_queries.list_jobs(
            self.workspace, schemas.JobFilter(limit=10_000, **filters)
        ).items

    def unfinished_searches(self):
        """A search has no job for a while if its worker died between a commit and the plan."""
        with self.workspace.db.read() as session:
            running = session.scalars(select(SearchRow.id).filter_by(state="running")).all()
            busy = session.scalars(select(JobRow.search_id).where(JobRow.state != "succeeded"))
            return len({*running, *busy})

    def succeeded(self):
        with self.workspace.db.read() as session:
            return session.scalar(select(func.count()).where(JobRow.state == "succeeded"))

    def jobs_of(self, worker):
        return [job for job in self.jobs(state="running") if process_of(job.worker) == worker.pid]

    def busy_worker(self):
        busy = [each for each in self.workers if each.poll() is None and self.jobs_of(each)]
        return self.random.choice(busy) if busy else None

    def are_all_online(self):
        self.supervise()
        online = {process_of(slot.name) for slot in slots.list_workers(self.workspace)}
        return online >= {worker.pid for worker in self.workers}

    def kill_worker(self):
        if worker := self.busy_worker():
            worker.kill()
            worker.wait()
            self.workers[self.workers.index(worker)] = self.start_worker()
        return bool(worker)

    def preempt_worker(self):
        """As Slurm does it: SIGTERM to every process of the worker, and SIGKILL a while later."""
        if not (worker := self.busy_worker()):
            return False
        processes = [own := psutil.Process(worker.pid), *own.children(recursive=True)]
        for process in self.random.sample(processes, len(processes)):
            with suppress(psutil.NoSuchProcess):
                process.terminate()
        with suppress(subprocess.TimeoutExpired):
            worker.wait(3 * LEASE)
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        worker.wait()
        self.workers[self.workers.index(worker)] = self.start_worker()
        return True

    def kill_child(self):
        with suppress(psutil.NoSuchProcess, IndexError, AttributeError):
            psutil.Process(self.busy_worker().pid).children()[0].children()[0].kill()
            return True
        return False

    def freeze_worker(self):
        """It wakes with an old claim, while another worker is running the same job."""
        if not (worker := self.busy_worker()):
            return False
        worker.send_signal(signal.SIGSTOP)
        held, overtaken = self.jobs_of(worker), False
        deadline = time.monotonic() + 4 * LEASE
        while held and not overtaken and time.monotonic() < deadline:
            time.sleep(0.05)
            overtaken = job_queries.get_job(self.workspace, held[0].id).attempt > held[0].attempt
        worker.send_signal(signal.SIGCONT)
        return overtaken

    def flush_redis(self):
        with self.redis.client() as client:
            for _ in range(100):
                client.flushall()
                time.sleep(0.01)
        return True

    def restart_postgres(self):
        self.postgres.stop()
        time.sleep(self.random.uniform(0, 1.5 * LEASE))
        self.postgres.start()
        return True

    def duplicate_messages(self):
        known = self.jobs()
        named = self.jobs(state="running") + self.jobs(state="queued")[-2:] + known[-1:]
        for worker in slots.list_workers(self.workspace):
            for job in named * 2:
                self.workspace.broker.send(worker.name, job.id)
        return True

    def cancel_at_completion(self):
        for job in self.jobs(state="running")[:1]:
            deadline = time.monotonic() + LEASE
            while not self.has_answered(job) and time.monotonic() < deadline:
                time.sleep(0.002)
            time.sleep(self.random.uniform(0, 0.3))
            with suppress(Conflict):
                job_state.cancel(self.workspace, PERSON, job.id)
            return self.has_answered(job)
        return False

    def work_folders(self):
        return [self.disk]

    def has_answered(self, job):
        answer = f"jobs/{job.id}/{job.attempt}/answer.json"
        return any((folder / answer).exists() for folder in self.work_folders())

    def fill_disk(self):
        filler, deadline, has_hit = self.disk / "filler", time.monotonic() + 3, False
        with filler.open("wb", buffering=0) as stream:
            while not has_hit and time.monotonic() < deadline:
                try:
                    stream.write(bytes(2**20))
                except OSError:
                    time.sleep(0.01)
                    has_hit = any("No space" in job.message for job in self.jobs(state="failed"))
        filler.unlink()
        return has_hit

    def resume_halted(self):
        halted = self.jobs(state="failed") + self.jobs(state="cancelled")
        for job in halted:
            assert any(cause in job.message for cause in self.causes), job.message
            job_state.retry(self.workspace, PERSON, job.id)
        return len(halted)

    def strays(self):
        processes = psutil.process_iter(["cmdline"])
        return [p for p in processes if str(self.folder) in " ".join(p.info["cmdline"] or ())]


class BucketCluster(Cluster):
    """Workers that each have a folder of their own, and reach a bucket through a proxy."""

    faults = FAULTS + BUCKET_FAULTS
    causes = (*STATED_CAUSES, "of disk space")

    def start_store(self, stack):
        self.s3, self.machines = stack.enter_context(servers.S3()), itertools.count()
        self.proxy = stack.enter_context(CuttingProxy(self.s3.port))
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        for name, value in self.s3.environment.items():
            patch.setenv(name, value)
        return {"artifacts": self.s3.new_url(), "cache_gb": str(CACHE_BYTES / 1e9)}

    def worker_variables(self):
        """Each worker starts on a new machine. The machines of those that have ended are gone."""
        alive = [each for each in getattr(self, "workers", ()) if each.poll() is None]
        if alive:
            in_use = {psutil.Process(each.pid).environ().get("QUANTFRONT_HOME") for each in alive}
            for home in self.disk.glob("machine-*") if None not in in_use else ():
                if str(home) not in in_use:
                    shutil.rmtree(home, ignore_errors=True)
        home = {"QUANTFRONT_HOME": str(self.disk / f"machine-{next(self.machines)}")}
        return super().worker_variables() | self.proxy.environment | home

    def work_folders(self):
        return list(self.disk.glob("machine-*/bucket-cache"))

    def stop_s3(self):
        self.s3.stop()
        time.sleep(self.random.uniform(0, 1.5 * LEASE))
        self.s3.start()
        return True

    def cut_uploads(self):
        return self._cut("uploads")

    def cut_downloads(self):
        return self._cut("downloads")

    def _cut(self, kind):
        """Cut more transfers than boto3 retries by itself."""
        before, deadline = self.proxy.cuts, time.monotonic() + 2 * LEASE
        setattr(self.proxy, kind, 8)
        while getattr(self.proxy, kind) > 0 and time.monotonic() < deadline:
            time.sleep(0.1)
        setattr(self.proxy, kind, 0)
        return self.proxy.cuts > before

    def damage_caches(self):
        """Give cached weights other bytes of the same size, which would change their verdict."""
        damaged = False
        for folder in self.work_folders():
            with suppress(OSError):  # a copy is evicted
                for path in folder.glob("checkpoints/*/model.safetensors"):
                    with path.open("r+b") as file:
                        first = file.read(1)
                        file.seek(0)
                        file.write(b"9" if first < b"6" else b"1")
                    damaged = True
        return damaged


def check_store(workspace):
    """Every recorded file is intact, and the sweep leaves no checkpoint that nothing owns."""
    artifacts = workspace.artifacts
    with workspace.db.read() as session:
        recorded = [each for each in session.scalars(select(CandidateRow.checkpoint)) if each]
        scores = session.execute(select(RoundRow.baseline, RoundRow.evaluation)).all()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(orphan_sweep, "GRACE_SECONDS", -1)
        swept = orphan_sweep.sweep(workspace)
    stored = {
        blob.key.split("/")[1].partition(".")[0]
        for blob in artifacts.inventory.blobs.list_blobs("checkpoints/")
    }
    assert stored == {each.folder for each in recorded}, "A checkpoint is lost, or has no owner."
    assert all(map(artifacts.is_intact, recorded)), "A checkpoint is damaged."
    for evaluation in itertools.chain.from_iterable(scores):
        artifacts.outcomes(evaluation)
    return {"checkpoints": len(recorded), "leftovers swept": len(swept)}


def check_search(workspace, search_id):
    """Each verdict is the one that the script gives the stored weights, and the cheapest pass won.

    Which recipes are tried depends on the order in which results arrive, so that is not compared.
    """
    search = search_queries.get_search(workspace, search_id)
    with workspace.db.read() as session:
        rows = select(CandidateRow.id, CandidateRow.checkpoint).filter_by(search_id=search_id)
        checkpoints = dict(session.execute(rows).all())
    for candidate in search.candidates:
        if checkpoint := checkpoints[candidate.id]:
            with workspace.artifacts.open_checkpoint_file(checkpoint, "model.safetensors") as file:
                expected = ("pass", [0]) if float(file.read()) >= 6 else ("fail", [5])
            found = candidate.verdict, [each.drop_pp for each in candidate.benchmarks]
            assert found == expected, (search_id, candidate.name, found)
    best = min((c for c in search.candidates if c.verdict == "pass"), key=lambda c: c.cost)
    assert (search.state, search.recommended, best.confirmed) == ("finished", best.id, True)


def run(folder, count, seed, kind=Cluster, **settings):
    """Inject the faults in shuffled turns, and add searches until there are `count` and each hit.

    A run of under AT_ONCE searches has one turn. `settings` are added to each search's spec.
    """
    spec, tally = parse_spec(scripted_spec(folder) | settings), Counter()
    with ExitStack() as stack:
        cluster = kind(stack, folder, seed)
        workspace, faults, ids, due, hits = cluster.workspace, cluster.faults, [], [], 0
        until(cluster.are_all_online)
        deadline = time.monotonic() + 600 + 120 * count
        while True:
            unfinished, lacks_a_fault = cluster.unfinished_searches(), hits < len(faults)
            wanted = max(count - len(ids), lacks_a_fault and unfinished < WORKERS)
            if not (unfinished or wanted):
                break
            assert time.monotonic() < deadline, "A job or a plan was lost."
            for _ in range(min(wanted, AT_ONCE - unfinished)):
                ids.append(lifecycle.create(workspace, PERSON, spec))
            cluster.supervise()
            due = due or cluster.random.sample(faults, len(faults))
            # A long run spreads a few turns of faults over all of its jobs, on any machine.
            is_due = lacks_a_fault
            if count >= AT_ONCE:
                is_due = cluster.succeeded() >= JOBS_PER_FAULT * hits
            if is_due and getattr(cluster, due[0])():
                tally[due.pop(0)] += 1
                hits += 1
            elif is_due:
                due.append(due.pop(0))
            tally["jobs resumed"] += cluster.resume_halted()
            time.sleep(cluster.random.uniform(0.2, 0.8))

        until(cluster.are_all_online)
        for worker in cluster.workers:
            worker.terminate()
        assert [worker.wait(30) for worker in cluster.workers] == [0] * WORKERS
        until(lambda: not cluster.strays(), seconds=5)

        done = {job.id: job.attempt for job in cluster.jobs()}
        with workspace.db.read() as session:
            commits = session.scalars(select(EventRow.job_id).filter_by(kind="job.succeeded")).all()
        assert sorted(commits) == sorted(done), "A job was committed twice."
        noted = [
            tuple(map(int, line.split())) for line in (folder / "ledger").read_text().splitlines()
        ]
        assert all(done[job] == attempt for job, attempt in noted), "An old attempt was committed."
        for search_id in ids:
            check_search(workspace, search_id)
        return {"jobs": len(done), "attempts": sum(done.values()), **tally} | check_store(workspace)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        kind = BucketCluster if sys.argv[3:] == ["bucket"] else Cluster
        print(run(Path(temporary), int(sys.argv[1]), int(sys.argv[2]), kind))
