"""The real step process, which on a CPU runs one job after another in forks."""

import json
import sys

import psutil

from quantfront.core.jobs.messages import StructureRequest
from quantfront.store.artifacts.store import Artifacts
from quantfront_worker.jobs.attempt import Attempt
from quantfront_worker.jobs.child import Child
from quantfront_worker.jobs.runner import STEP_COMMAND
from tests.support.waiting import until


def test_a_step_gets_the_workers_settings_but_not_the_databases(tmp_path, monkeypatch):
    names = ("CPU_TUNING", "INSPECT_PYTHON", "NEMO_PYTHON", "SGLANG_COMMAND", "VLLM_COMMAND")
    passed_on = [f"QUANTFRONT_{name}" for name in names]
    for name in passed_on:
        monkeypatch.setenv(name, "false")
    monkeypatch.setenv("QUANTFRONT_DATABASE_URL", "sqlite:///private.db")
    script = "import os; print(sorted(name for name in os.environ if 'QUANTFRONT_' in name))"
    child = Child([sys.executable, "-S", "-c", script], tmp_path / "log", "", 60)
    status = child.allow(60)
    child.close()
    assert (status, (tmp_path / "log").read_text()) == (0, f"{passed_on}\n")


def test_jobs_share_the_imports_but_not_their_logs_or_failures(tmp_path):
    artifacts, child = Artifacts(tmp_path), None
    before = set(psutil.Process().children(recursive=True))
    answers, lingering = [], []
    for job, model_type in enumerate(["no-such-type", "llama"]):
        attempt = Attempt(artifacts.start_attempt(job, 1))
        config = {"model_type": model_type, "num_hidden_layers": 1}
        attempt.write_request(StructureRequest(config=json.dumps(config)))
        if child:
            child.run_next(attempt.folder, tmp_path / f"{job}.log")
        else:
            command = [*STEP_COMMAND, str(tmp_path), str(attempt.folder)]
            child = Child(command, tmp_path / f"{job}.log", "", 60)
        assert (child.allow(60), child.is_waiting) == (0, True)
        answers.append(attempt.answer().kind)
        lingering.append(set(psutil.Process().children(recursive=True)) - before)
    child.close()
    assert (answers, len(lingering[0]), lingering[1]) == (["failure", "profile"], 2, lingering[0])
    logs = [(tmp_path / f"{job}.log").read_text() for job in (0, 1)]
    assert ["Traceback" in log for log in logs] == [True, False]
    until(lambda: all(not p.is_running() or p.status() == "zombie" for p in lingering[0]))
