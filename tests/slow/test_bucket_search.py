"""A real search of a tiny model, on a server and two workers that share only a bucket."""

import os
import re
import shutil
import subprocess
import time
from contextlib import ExitStack

import torch

from quantfront.client import Client
from quantfront.services.accounts import users
from quantfront.services.workspace import Workspace
from quantfront.settings import Settings
from quantfront.store.checkpoint_files import describe_files
from tests.support.journey import QUANTFRONT
from tests.support.models import load_upstream
from tests.support.waiting import until


def test_one_worker_builds_another_scores_and_a_person_pulls(s3, postgres, pinned_model, tmp_path):
    url, database_url = s3.new_url(), postgres.new_database()
    shared = os.environ | {
        "QUANTFRONT_ARTIFACTS": url,
        "QUANTFRONT_DATABASE_URL": database_url,
        "QUANTFRONT_ALLOWED_PATHS": str(pinned_model),
        "CUDA_VISIBLE_DEVICES": "",
        "OMP_NUM_THREADS": "1",
    }

    def on(machine):
        return shared | {"QUANTFRONT_HOME": str(tmp_path / machine)}

    def start(machine, *arguments):
        with (tmp_path / f"{machine}.log").open("w") as log:
            process = subprocess.Popen([QUANTFRONT, *arguments], env=on(machine), stderr=log)
        exits.callback(lambda: (process.terminate(), process.wait()))
        return process

    def jobs(**filters):
        return list(client.jobs(**filters))

    def wait_for(condition):
        def is_met():
            time.sleep(0.2)
            assert not (failed := jobs(state="failed")), failed[0].message
            return condition()

        until(is_met, seconds=1200)

    admin = Workspace(Settings(home=tmp_path / "admin", database_url=database_url, artifacts=url))
    users.add_user(admin, "first", "admin", "a long password")
    token = users.create_token(admin, "first")
    admin.db.engine.dispose()
    with ExitStack() as exits:
        start("server", "serve", "--port", "0")
        builder = start("builder", "worker", "--cpu")
        log = tmp_path / "server.log"
        address = until(lambda: re.search(r"(http://[\d.:]+),", log.read_text()), seconds=300)[1]
        client = exits.enter_context(Client(address, token))
        spec = {
            "model": str(pinned_model),
            "objective": "memory",
            "family": "int8",
            "gpu": "H100",
            "benchmarks": [{"name": "python-docs", "items": 16}],
            "limit": 5,
            "calibration": {"data": "python-code", "samples": 4, "length": 64},
            "recipes": ["int8"],
            "budget": {"candidates": 0},
        }
        client.create_search(spec)

        # The builder's machine goes away with its disk, and the pause keeps it from scoring.
        wait_for(lambda: [job for job in jobs(kind="quantize") if job.state != "queued"])
        client.pause(1)
        wait_for(lambda: jobs(kind="quantize", state="succeeded"))
        builder.terminate()
        start("scorer", "worker", "--cpu")
        assert builder.wait(60) == 0
        shutil.rmtree(tmp_path / "builder")
        client.resume(1)
        wait_for(lambda: client.search(1).state == "finished")
        best = client.candidate(client.search(1).recommended)
        (build,) = client.jobs(kind="quantize")
        scoring = [job for job in client.jobs(kind="evaluate") if job.candidate_id == best.id]
        assert build.worker not in {job.worker for job in scoring} != set()
        assert "Uploading the checkpoint" in client.log(build.id)

        client.decide(best, "promote")
        promotion = client.promoted(str(pinned_model))
        assert promotion.candidate.verdict == "pass"
        assert promotion.checkpoint_path.startswith(f"{url}/checkpoints/")
        pull = [QUANTFRONT, "pull", str(best.id), tmp_path / "pulled"]
        subprocess.run(pull, env=on("laptop"), check=True)
        assert describe_files(tmp_path / "pulled") == promotion.files

    pulled, source = load_upstream(tmp_path / "pulled"), load_upstream(pinned_model)
    tokens = torch.arange(32, 96)[None]
    similarity = torch.cosine_similarity(pulled(tokens).logits, source(tokens).logits, dim=-1)
    assert 0.99 < similarity.min() < 1
    assert not list(tmp_path.glob("*/artifacts")) + list(tmp_path.glob("server/*/checkpoints"))
    assert not any(s3.SECRET in path.read_text() for path in tmp_path.glob("*.log"))
