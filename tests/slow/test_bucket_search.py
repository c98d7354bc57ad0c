"""A real search of a tiny model, on a server and two workers that share only a bucket."""

import json
import os
import re
import shutil
import subprocess
import time
from contextlib import ExitStack

import torch

from quantfront.client import Client
from quantfront.store.checkpoint_files import describe_files
from tests.support.journey import QUANTFRONT
from tests.support.models import load_upstream
from tests.support.waiting import until


def test_one_worker_builds_another_scores_and_a_person_pulls(s3, postgres, pinned_model, tmp_path):
    url = s3.new_url()
    shared = os.environ | {
        "QUANTFRONT_ARTIFACTS": url,
        "QUANTFRONT_DATABASE_URL": postgres.new_database(),
        "QUANTFRONT_ALLOWED_PATHS": str(pinned_model),
        "CUDA_VISIBLE_DEVICES": "",
        "OMP_NUM_THREADS": "1",
    }

    def on(machine):
        return shared | {"QUANTFRONT_HOME": str(tmp_path / machine)}

    def run(*arguments, **options):
        command = [QUANTFRONT, *map(str, arguments)]
        return subprocess.check_output(command, env=on("laptop"), text=True, **options)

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

    run("user", "add", "first", "--role", "admin", "--password-stdin", input="a long password\n")
    token = run("token", "first").strip()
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
        (tmp_path / "spec.yaml").write_text(json.dumps(spec))
        remote = ("--server", address, "--token", token)
        run("search", tmp_path / "spec.yaml", "--detach", *remote)

        # The builder's machine goes away with its disk, and the pause keeps it from scoring.
        wait_for(lambda: [job for job in jobs(kind="quantize") if job.state != "queued"])
        client.pause(1)
        wait_for(lambda: jobs(kind="quantize", state="succeeded"))
        builder.terminate()
        assert builder.wait(60) == 0
        shutil.rmtree(tmp_path / "builder")
        start("scorer", "worker", "--cpu")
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
        run("pull", best.id, tmp_path / "pulled")
        assert describe_files(tmp_path / "pulled") == promotion.files

        # The same recipe in another search is copied from the bucket, and not built again.
        (tmp_path / "spec.yaml").write_text(json.dumps(spec | {"limit": 6}))
        run("search", tmp_path / "spec.yaml", "--detach", *remote)
        wait_for(lambda: len(jobs(kind="quantize", state="succeeded")) == 2)
        again = max(job.id for job in client.jobs(kind="quantize"))
        until(lambda: "Copying an earlier build" in client.log(again))

    pulled, source = load_upstream(tmp_path / "pulled"), load_upstream(pinned_model)
    tokens = torch.arange(32, 96)[None]
    similarity = torch.cosine_similarity(pulled(tokens).logits, source(tokens).logits, dim=-1)
    assert 0.99 < similarity.min() < 1
    assert not list(tmp_path.glob("*/artifacts")) + list(tmp_path.glob("server/*/checkpoints"))
    assert not any(s3.SECRET in path.read_text() for path in tmp_path.glob("*.log"))
