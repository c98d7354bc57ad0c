"""Server checks and verifications against `transformers serve`, a real server on loopback."""

import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx2
import pytest
from lm_eval.api.instance import Instance

from quantfront.core.evaluation.benchmark import Task
from quantfront.core.evaluation.serving import Endpoint
from quantfront.core.evaluation.smoke import PROMPTS
from quantfront.core.quantization.recipe import Recipe
from quantfront_worker.engine.model.loading import read_config
from quantfront_worker.engine.model.tokenizer import load_tokenizer
from quantfront_worker.serving.answers import AnswerPool
from quantfront_worker.serving.responder import ServedResponder
from quantfront_worker.serving.server import Server
from tests.support.engine import exported
from tests.support.scoring import responder_of
from tests.support.served import fluent_model, search_on_text, statuses, verified
from tests.support.servers import free_port
from tests.support.waiting import until

pytestmark = pytest.mark.usefixtures("on_cpu")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return fluent_model(tmp_path_factory)


@pytest.fixture(scope="module")
def search(model, tmp_path_factory):
    return search_on_text(model, tmp_path_factory.mktemp("served"))


@pytest.fixture(scope="module")
def transformers_serve():
    """It loads whichever folder a request names."""
    port = free_port()
    command = [Path(sys.executable).with_name("transformers"), "serve", "--device", "cpu"]
    process = subprocess.Popen([*command, "--host", "127.0.0.1", "--port", str(port)])

    def is_up():
        assert process.poll() is None
        with suppress(httpx2.TransportError):
            return httpx2.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success

    try:
        until(is_up, 180)
        yield f"http://127.0.0.1:{port}"
    finally:
        process.kill()
        process.wait()


def test_a_real_server_that_garbles_a_sound_checkpoint(search, transformers_serve):
    found, _ = search.check("fp8", endpoint=transformers_serve)
    assert (found.fault, found.served.fault.code, found.speed) == ("deployment", "smoke", None)
    assert (found.verdict, found.evidence_kind, found.decision) == ("pass", "simulated", None)


def test_a_real_server_is_timed_against_the_baseline(search, model, transformers_serve):
    other = f"{transformers_serve}#{model}"
    found, _ = search.check(
        "int8", endpoint=transformers_serve, baseline_endpoint=other, current_endpoint=other
    )
    speed = found.speed
    assert (found.fault, speed.candidate.requests, speed.candidate.output_tokens) == (None, 10, 6)
    rates = speed.candidate.output_tokens_per_second, speed.baseline.output_tokens_per_second
    assert (speed.to_baseline, bool(speed.to_current)) == (rates[0] / rates[1], True)
    assert {"not-scored", "doubtful-server"} <= {finding.code for finding in found.findings}
    assert found.evidence_kind == "simulated"


def test_answers_from_a_real_server_are_the_loaders(search, transformers_serve):
    folder, task = Path(search.rows["int8"].checkpoint_path), Task(source="")
    asked = [
        Instance("generate_until", {}, (prompt, {"until": [stop], "max_gen_toks": 24}), 0)
        for prompt in PROMPTS[:2]
        for stop in ("nobody", "never said")
    ]
    tokenizer, server = (
        load_tokenizer(folder),
        Server(Endpoint(name="", url=transformers_serve), folder),
    )
    served = ServedResponder(server, AnswerPool(2), read_config(folder), tokenizer, task).respond(
        "generate_until", asked
    )
    local = responder_of(folder, tokenizer, task).respond("generate_until", asked)
    assert [(each.text, each.cut_off) for each in served] == [(e.text, e.cut_off) for e in local]
    assert [each.cut_off for each in served] == [False, True] * 2


def test_a_server_that_garbles_a_checkpoint_fails_its_verification(
    workspace, model, tmp_path, transformers_serve
):
    exported(model, Recipe(format="fp8"), folder := tmp_path / "fp8")
    _, runtime = verified(workspace, folder, baseline=str(model), endpoint=transformers_serve)
    assert statuses(runtime) == "ufuuu"  # it does not say what it loaded, so it can only fail
