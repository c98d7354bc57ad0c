"""Server checks and verifications, with the real steps, against a stand-in for vLLM."""

import itertools
import json
import shlex
import shutil
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import httpx2
import pytest

from quantfront.core.deployment.destination import Destination
from quantfront.core.jobs.messages import ServeRequest
from quantfront.core.quantization.recipe import Recipe
from quantfront.store.models import CandidateRow, SearchRow
from tests.support import vllm_command, workers
from tests.support.engine import exported
from tests.support.needs import shared_file
from tests.support.served import (
    WORKLOAD,
    fluent_model,
    run_command,
    search_on_text,
    stand_in,
    statuses,
    verified,
)

pytestmark = [pytest.mark.usefixtures("on_cpu"), pytest.mark.slow]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return fluent_model(tmp_path_factory)


@pytest.fixture(scope="module")
def search(model, tmp_path_factory):
    return search_on_text(model, tmp_path_factory.mktemp("served"))


def test_scores_through_a_server_are_those_of_what_it_holds(search, model, monkeypatch):
    before = search.rows["int8"]
    monkeypatch.setenv("QUANTFRONT_ENDPOINT_KEY_CANDIDATE", "right-and-secret")
    with (
        stand_in(before.checkpoint_path, key="right-and-secret") as ours,
        stand_in(model) as theirs,
    ):
        found, _ = search.check("int8", endpoint=ours, baseline_endpoint=theirs, speed=False)
        assert (found.evidence_kind, found.scored_on) == ("served", ("vLLM 0.0",))
        for was, now in zip(before.benchmarks, found.benchmarks, strict=True):
            assert (now.served, now.n) == (True, pytest.approx(was.n, rel=0.01))
            assert (now.baseline, now.score) == pytest.approx((was.baseline, was.score), rel=0.01)
        assert found.benchmarks[1].score == pytest.approx(before.benchmarks[1].score, rel=2e-3)
        monkeypatch.setenv("QUANTFRONT_ENDPOINT_KEY_CANDIDATE", "wrong-and-secret")
        found, last = search.check("int8", endpoint=ours)
        assert (found.fault, last.findings[0].code) == (None, "unreachable")
        assert "Bearer [hidden] is not the key" in last.findings[0].message


def test_an_endpoint_that_holds_the_baseline_is_no_evidence_for_the_candidate(search, model):
    with stand_in(model) as wrong, stand_in(model) as theirs:
        found, last = search.check("fp8", endpoint=wrong, baseline_endpoint=theirs, speed=False)
    assert (last.identified, found.evidence_kind) == (False, "simulated")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"context": 64}, "its context holds only"),
        ({"noise": 3}, "from the reference loader's"),
        ({"maker": "sglang"}, "not vLLM"),
    ],
)
def test_a_weakened_baseline_or_another_runtime_decides_nothing(search, model, options, words):
    with (
        stand_in(search.rows["fp8"].checkpoint_path, **options) as ours,
        stand_in(model, **options) as theirs,
    ):
        endpoints = {"endpoint": ours, "endpoint_gpu": "H100", "baseline_endpoint": theirs}
        _, last = search.check("fp8", speed=False, **endpoints)
    assert (last.decides, words in last.findings[-1].message) == (False, True)


def test_a_rerun_in_a_degraded_baseline_s_server_decides_nothing(search, model):
    """The reference loader has not scored a rerun's items, so a fixed text shows the damage."""
    row = search.rows["int8"]
    with search.workspace.db.read() as session:
        checkpoint = session.get_one(CandidateRow, row.id).checkpoint
        stored = session.get_one(SearchRow, row.search_id)
    with stand_in(row.checkpoint_path) as ours, stand_in(model, noise=3) as theirs:
        urls = {"candidate": ours, "baseline": theirs}
        endpoints = {k: {"name": k, "url": url.removesuffix("/v1")} for k, url in urls.items()}
        request = ServeRequest(
            source=stored.source,
            checkpoint=checkpoint,
            servers={"endpoints": endpoints},
            destination=Destination.of(stored.target),
            fp8_cache=False,
            rounds=[{"benchmark": stored.target.benchmarks[0], "index": 1, "purpose": "requested"}],
            workload=None,
            nonce="",
            continues=1,
        )
        served = workers.run_step(request, search.workspace.artifacts).served
    assert (served.identified, served.decides) == (True, False)
    assert "from the reference loader's" in served.findings[0].message


def test_a_server_that_turns_some_requests_away_is_scored_and_timed(search, model, monkeypatch):
    monkeypatch.setattr("quantfront_worker.serving.retries._FIRST_SECONDS", 0.001)
    refusals = {1: (503, 0), 10: (429, 0), 18: (429, 0), 19: (500, 0), 30: (502, 0)}
    count, streams = itertools.count(1), itertools.count(1)

    def turn_away(body):
        if body.get("stream"):
            return (429, 0) if next(streams) == 5 else None
        return refusals.get(next(count))

    with (
        stand_in(search.rows["int8"].checkpoint_path, turn_away=turn_away) as ours,
        stand_in(model) as theirs,
    ):
        found, last = search.check("int8", endpoint=ours, baseline_endpoint=theirs)
    assert (last.decides, last.findings, found.speed.candidate.requests) == (True, (), 10)
    assert next(streams) == 7 * WORKLOAD["batch"] + 2  # the run with a retry in it was repeated


def test_an_interrupted_check_is_no_fault_and_the_next_one_resumes_it(search, model):
    scored, has_quota = [], False

    def turn_away(body):
        if not body.get("echo") or len(body["prompt"]) <= 32:  # the smoke check's
            return None
        if len(scored) >= 16 and not has_quota:
            return 429, 86400
        return scored.append(body)

    def check():
        before = len(scored)
        found, last = search.check("int8", endpoint=ours, baseline_endpoint=theirs, speed=False)
        return found.fault, [each.code for each in last.findings], len(scored) - before

    with (
        stand_in(search.rows["int8"].checkpoint_path, turn_away=turn_away) as ours,
        stand_in(model) as theirs,
    ):
        assert check() == (None, ["unreachable"], 16)
        has_quota = True
        (_, codes, rest), (_, _, whole) = check(), check()
    assert (codes, rest) == ([], whole - 16)


@pytest.mark.parametrize("options", [{"logit_scale": 400}, {"logit_scale": 0.1, "echoes": False}])
def test_a_head_that_is_loaded_without_its_scale_fails_the_smoke_check(search, options):
    folder = search.rows["int8"].checkpoint_path
    with stand_in(folder, **options) as ours:
        found, last = search.check("int8", endpoint=ours, speed=False)
    assert (found.fault, last.fault.code) == ("deployment", "smoke")
    assert "The server's probabilities are wrong" in last.fault.message
    with stand_in(folder) as ours:
        assert search.check("int8", endpoint=ours, speed=False)[0].fault is None


def test_an_endpoint_passes_fp8_only_on_a_gpu_that_multiplies_it(search, model):
    with stand_in(search.rows["fp8"].checkpoint_path) as ours, stand_in(model) as theirs:
        asked = {"endpoint": ours, "baseline_endpoint": theirs, "speed": False, "evaluate": False}
        checks = [
            search.check("fp8", endpoint_gpu=gpu, **asked)[1] for gpu in (None, "A100", "B200")
        ]
    assert [each.decides for each in checks] == [False, False, True]
    assert "does not name its GPU" in checks[0].findings[0].message


@pytest.fixture
def with_vllm(monkeypatch):
    monkeypatch.setenv(
        "QUANTFRONT_VLLM_COMMAND", shlex.join([sys.executable, vllm_command.__file__])
    )
    monkeypatch.setattr(workers, "SLOT", workers.SLOT.model_copy(update={"has_vllm": True}))
    with ExitStack() as running:

        def install(*folders):
            urls = {str(each): running.enter_context(stand_in(each)) for each in folders}
            urls["broken"] = running.enter_context(stand_in(folders[0], broken=True))
            ports = {name: httpx2.URL(url).port for name, url in urls.items()}
            monkeypatch.setenv("STAND_INS", json.dumps(ports))

        yield install


def test_a_worker_starts_the_server_and_a_fault_is_rechecked_with_other_flags(
    search, model, with_vllm, monkeypatch
):
    with_vllm(search.rows["int8"].checkpoint_path, model)
    found, _ = search.check("int8", flags="--block-size 7")
    assert (found.fault, found.served.fault.code) == ("deployment", "server-start")
    assert "unrecognized arguments: --block-size=7" in found.served.fault.message
    found, _ = search.check("int8", flags="--dtype float16")
    assert "are looping, as in '!!!" in found.served.fault.message
    found, _ = search.check("int8", flags="--dtype float32")
    assert "vLLM stopped answering" in found.served.fault.message
    found, _ = search.check("int8", flags="--dtype bfloat16", evaluate=False, speed=False)
    assert (found.fault, found.served.decides) == (None, False)
    assert "it is a CPU, and the search names a GPU" in found.served.findings[0].message
    monkeypatch.setattr("quantfront_worker.steps.serve.other_arithmetic", lambda *_: None)
    found, _ = search.check("int8", flags="--dtype bfloat16")
    assert (found.fault, found.served.decides, found.verdict) == (None, True, "pass")
    assert found.speed.candidate.weights_bytes < found.speed.baseline.weights_bytes


def test_a_verification_says_what_ran_where(workspace, model, tmp_path, with_vllm):
    exported(model, Recipe(format="fp8"), folder := tmp_path / "fp8")
    with_vllm(folder)
    loader, runtime = verified(workspace, folder)
    assert (statuses(loader), statuses(runtime)) == ("puppu", "uuuuu")
    assert "14 quantized matrices, and the plan has 14" in loader["quantized-count"].detail
    loader, runtime = verified(workspace, folder, baseline=str(model), start=True)
    assert (statuses(loader), statuses(runtime)) == ("ppppp", "pppup")
    for each in loader["greedy-output"].divergences:
        assert (each.token is None) == (each.output == each.baseline)


def test_wrong_probabilities_fail_a_verification_of_every_copy(workspace, search, model, tmp_path):
    folder = Path(search.rows["int8"].checkpoint_path)
    for name in ("original", "copy"):
        shutil.copytree(folder, tmp_path / name, copy_function=shutil.copyfile)
        (tmp_path / name / "deploy_quantization.md").write_text(name)
    with stand_in(tmp_path / "original", logit_scale=400) as url:
        _, runtime = verified(workspace, tmp_path / "original", endpoint=url)
    assert (statuses(runtime), "probabilities" in runtime["decode"].detail) == ("pfuuu", True)
    _, runtime = verified(workspace, tmp_path / "copy")
    assert statuses(runtime) == "ufuuu"
    with stand_in(tmp_path / "copy") as url:
        _, runtime = verified(workspace, tmp_path / "copy", endpoint=url, baseline=str(model))
    assert statuses(runtime) == "ppuup"


def test_the_commands(search, model, tmp_path):
    run = partial(run_command, search)
    # Little of it is quantized, so that it passes by a wide margin however the model was trained.
    mild = Recipe(format="nvfp4", keep_first_blocks=1, families={"mlp": "bf16"})
    exported(model, mild, folder := tmp_path / "theirs")
    code, said = run("adapt", folder, "--reason", "Go.")
    assert (code, "weight-only-nvfp4" in said) == (2, True)
    assert (
        "# Integration plan"
        in run("adapt", folder, "--reason", "Go.", "--accept", "weight-only-nvfp4")[1]
    )
    code, said = run("verify", 1, "--baseline", model)
    assert (code, said.count("passed"), said.count("unverified")) == (0, 5, 5)
    assert run("choose", 1, "adopt", "--note", "Wait for B200s.")[0] == 0
    assert "to adopt" in run("inspect", search.rows["int8"].checkpoint_path)[1]
    code, said = run("add", 1, folder, "--name", "Theirs")
    assert (code, "Theirs: pass, simulated" in said) == (0, True), said
    assert "vLLM is not on the PATH" in run("check", search.rows["int8"].id)[1]
    with stand_in(search.rows["fp8"].checkpoint_path, broken=True) as url:
        code, said = run("check", search.rows["fp8"].id, "--endpoint", url)
    assert (code, "its recipe stands" in said) == (1, True)
    code, said = run(
        "import-speed", search.rows["int8"].id, shared_file("files/vllm_bench_serve.json")
    )
    assert (code, "Estimate, for the target's GPU" in said) == (0, True)
