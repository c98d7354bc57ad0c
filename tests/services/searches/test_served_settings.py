"""What a search that scores in a server hands on to its jobs, its checks and other searches."""

import pytest

from quantfront.core.evaluation.benchmark import Task
from quantfront.core.evaluation.harness import HarnessTask
from quantfront.core.evaluation.serving import Servers
from quantfront.core.jobs.footprints import Footprints
from quantfront.core.search.other_model import for_another_model
from quantfront.interop.errors import FormatError
from quantfront.services.jobs import claims, slots
from quantfront.services.specs.servers import check_servers
from tests.support import build
from tests.support.scripted import SERVED, Scripted
from tests.support.workers import SLOT, drain

WITH_VLLM = SLOT.model_copy(update={"has_vllm": True})
UNVERIFIED = SERVED.model_copy(update={"decides": False})
HARNESS = HarnessTask(harness={"name": "inspect"}, name="sums")
SUMS = build.benchmark("sums", task=Task(source="sums", harness=HARNESS, generates=True, repeats=4))


@pytest.fixture
def start(client, workspace, spec):
    workspace.settings.endpoints["big"] = "http://127.0.0.1:1"

    def start(**more):
        body = spec | {"family": "fp8", "budget": {"candidates": 1}} | more
        return client.post("/api/v1/searches", json=body).raise_for_status().headers["Location"]

    return start


def test_a_harness_task_still_generates_for_another_model():
    target = for_another_model(build.target(benchmarks=[SUMS]), build.CALIBRATION, None)
    assert (target.benchmarks[0].generates, target.screens_first) == (True, True)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"score_in": "reference"}, "`score_in` is `reference`"),
        ({"runtime": "trtllm"}, "only vLLM and SGLang"),
        ({"runtime": "sglang", "servers": Servers(flags=["--enforce-eager"])}, "not a flag of"),
    ],
)
def test_settings_that_leave_a_benchmark_without_its_server_are_refused(changes, words):
    check_servers(target := build.target(benchmarks=[SUMS]))
    with pytest.raises(FormatError, match=words):
        check_servers(target.model_copy(update=changes))


def test_a_baseline_that_is_served_for_likelihoods_needs_room_for_its_weights(workspace, start):
    worker = Scripted()
    worker.structure = build.structure(blocks=20, width=8192, mlp=24576)  # 35 GB in BF16
    start(score_in="runtime")
    drain(workspace, worker, most=1)
    small = WITH_VLLM.model_copy(update={"memory_bytes": 20 * 10**9})
    assert claims.claim(workspace, small) is None
    assert claims.claim(workspace, WITH_VLLM).request.in_runtime.benchmarks == ("python-docs",)


def test_the_screen_of_long_answers_has_room_for_their_attention_scores():
    structure = build.structure().model_copy(update={"model_type": "gpt_oss", "heads": 64})
    task = Task(source="aime", generates=True, sampling={"max_tokens": 64_000})
    needs = Footprints(structure, build.target()).scoring([build.benchmark(task=task)])
    assert needs.gpu_bytes > 16 * 64 * 4096**2


def test_a_check_takes_the_searchs_servers_and_a_worker_that_counts(client, workspace, start):
    search = start(gpu="H100", baseline_server="big", server_flags="--enforce-eager")
    drain(workspace, Scripted())
    old, new = (
        WITH_VLLM.model_copy(update={"name": gpu, "devices": (gpu,), "gpu_bytes": 10**11, "sm": sm})
        for gpu, sm in (("A100", 80), ("H100", 90))
    )
    slots.announce(workspace, [old, new])
    best = client.get(search).json()["recommended"]
    client.post(f"/api/v1/candidates/{best}/checks", json={}).raise_for_status()
    assert claims.claim(workspace, old) is None
    servers = claims.claim(workspace, new).request.servers
    assert (servers.flags, servers.endpoints["baseline"].name) == (("--enforce-eager",), "big")


def test_a_served_rerun_that_does_not_count_fails_and_can_be_retried(client, workspace, start):
    search = start()
    drain(workspace, Scripted())
    address = f"/api/v1/candidates/{client.get(search).json()['recommended']}"
    body = {"endpoint": "big", "baseline_endpoint": "big#bf16"}
    client.post(f"{address}/checks", json=body).raise_for_status()
    drain(workspace, Scripted())
    body = {"action": "rerun", "evidence": client.get(address).json()["evidence"]}
    client.post(f"{address}/decisions", json=body).raise_for_status()
    drain(workspace, Scripted(served=UNVERIFIED))
    job = client.get(search).json()["jobs"][-1]
    assert (job["state"], client.get(address).json()["benchmarks"][0]["reruns"]) == ("failed", 1)
    client.post(f"/api/v1/jobs/{job['id']}/retry").raise_for_status()
    drain(workspace, Scripted())
    assert client.get(address).json()["benchmarks"][0]["reruns"] == 2
