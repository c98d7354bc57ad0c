"""Checks in servers, imported speeds and checkpoints from elsewhere, with scripted steps."""

import json

import pytest

from quantfront.core.base import Finding
from quantfront.core.evaluation.serving import Served
from quantfront.core.jobs import messages
from quantfront.services.jobs import claims, slots
from tests.support import workers
from tests.support.build import speed
from tests.support.checkpoints import made
from tests.support.decisions import decide
from tests.support.needs import shared_file
from tests.support.scripted import SERVED, Scripted
from tests.support.workers import drain

LISTED = {"endpoint": "staging", "baseline_endpoint": "Staging#bf16"}
UNIDENTIFIED = SERVED.model_copy(update={"identified": False, "decides": False})


def losing(*flips):
    return lambda bits, index: flips


def faulty(code):
    return Served(
        server="vLLM 1", identified=True, findings=[Finding(code=code, message="It loops.", fix="")]
    )


@pytest.fixture
def spec(spec):
    return spec | {"family": "fp8", "budget": {"candidates": 1}, "gpu": "H100"}


@pytest.fixture
def team(client, workspace, started):
    class Team:
        def __init__(self):
            workspace.settings.endpoints["staging"] = "http://127.0.0.1:1/v1/"
            drain(workspace, Scripted())
            self.address = f"/api/v1/candidates/{self.search['recommended']}"

        @property
        def search(self):
            return client.get(started).json()

        @property
        def candidate(self):
            return client.get(self.address).json()

        def check(self, body=LISTED, **script):
            response = client.post(f"{self.address}/checks", json=body)
            assert response.status_code == 202, response.text
            drain(workspace, Scripted(**script))
            return self.candidate

        def rerun(self, **script):
            body = {"action": "rerun", "evidence": self.candidate["evidence"]}
            assert client.post(f"{self.address}/decisions", json=body).status_code == 201
            drain(workspace, Scripted(**script))
            return self.candidate

        def promote(self, **more):
            body = {"action": "promote", "evidence": self.candidate["evidence"], **more}
            return client.post(f"{self.address}/decisions", json=body)

        def add(self, folder, **script):
            response = client.post(f"{started}/checkpoints", json={"path": str(folder)})
            assert response.status_code == 202, response.text
            drain(workspace, Scripted(**script))
            return client.get(f"/api/v1/candidates/{response.json()['candidate_id']}").json()

    return Team()


def codes(found):
    return [finding["code"] for finding in found["findings"]]


def test_served_evidence_outranks_simulated(team):
    before = team.candidate
    assert (before["evidence_kind"], "not-served" in codes(team.search)) == ("simulated", True)
    failed = team.check(flips=losing(300, 100))
    assert (failed["verdict"], failed["evidence_kind"]) == ("fail", "served")
    assert (failed["scored_on"], failed["benchmarks"][0]["n"]) == (
        ["vLLM 1"],
        before["benchmarks"][0]["n"],
    )
    assert (team.search["recommended"], team.promote().status_code) == (None, 409)
    assert (team.check()["confirmed"], team.search["recommended"]) == (True, before["id"])
    assert "not-served" not in codes(team.search)


def test_one_served_promotion_does_not_vouch_for_another(team, client, tmp_path):
    theirs = team.add(made(tmp_path / "theirs-9"))
    decide(client, theirs, "promote", target="canary").raise_for_status()
    team.check()
    team.promote().raise_for_status()
    assert "not-served" in codes(team.search)
    theirs = client.get(f"/api/v1/candidates/{theirs['id']}").json()
    decide(client, theirs, "reject").raise_for_status()
    assert "not-served" not in codes(team.search)


def test_a_server_that_may_hold_other_weights_can_only_make_it_worse(team):
    assert team.check(served=UNIDENTIFIED)["evidence_kind"] == "simulated"
    assert team.check(served=UNIDENTIFIED, flips=losing(300, 100))["verdict"] == "fail"
    assert team.check(served=UNIDENTIFIED)["verdict"] == "pass"
    team.check(flips=losing(300, 100))
    team.rerun(served=UNIDENTIFIED, flips=losing(300, 100))
    assert team.check(served=UNIDENTIFIED)["verdict"] == "fail"


def test_a_rerun_of_served_scores_goes_to_the_same_servers(team, client, workspace):
    before = team.check()
    client.post(
        f"{team.address}/decisions", json={"action": "rerun", "evidence": before["evidence"]}
    )
    claim = claims.claim(workspace, workers.SLOT)
    endpoint = claim.request.servers.endpoints["baseline"]
    assert (endpoint.url, endpoint.model, claim.request.rounds[0].index) == (
        "http://127.0.0.1:1",
        "bf16",
        2,
    )
    claims.complete(workspace, claim, Scripted(losing(600, 0))(claim.request, workspace.artifacts))
    assert (team.candidate["verdict"], team.candidate["benchmarks"][0]["reruns"]) == ("fail", 2)


def test_a_deployment_fault_keeps_the_recipe_and_can_be_rechecked(
    team, client, monkeypatch, started
):
    found = team.check(served=faulty("smoke"))
    assert (found["fault"], found["verdict"], found["decision"]) == ("deployment", "pass", None)
    assert "its deployment is faulty" in team.search["headline"]
    assert "deployment fault" in client.get(started.removeprefix("/api/v1")).text
    assert "It loops. Acknowledge" in team.promote().json()["error"]["message"]
    assert team.check(served=faulty("unreachable"))["fault"] == "deployment"
    assert team.check(served=UNIDENTIFIED)["fault"] == "deployment"
    assert team.promote(acknowledge=True).json()["decisions"][0]["acknowledged"] == ["deployment"]
    monkeypatch.setattr(workers, "SLOT", workers.SLOT.model_copy(update={"has_vllm": True}))
    found = team.check({"flags": "--enforce-eager --dtype float16"})
    assert (found["fault"], found["unverified"]) == (None, [])
    assert found["serve_command"] == (
        f"vllm serve {found['checkpoint_path']} --tensor-parallel-size 1 --enforce-eager "
        "--dtype=float16"
    )
    checks = client.get(f"{team.address}/checks").json()["items"]
    unscored = team.check({"flags": "--dtype float32", "evaluate": False})
    assert unscored["serve_command"] == found["serve_command"]
    assert [each["answered"] for each in checks] == [True, True, False, False]


def test_a_fault_in_a_served_rerun_is_kept_and_halts_it(team):
    team.check()
    assert team.rerun(served=faulty("smoke"))["fault"] == "deployment"
    assert (team.search["jobs"][-1]["state"], team.promote().status_code) == ("failed", 409)


def test_only_a_worker_with_vllm_starts_it(team, workspace):
    slots.announce(workspace, [workers.SLOT])
    team.check({})
    job = team.search["jobs"][-1]
    assert (job["state"], "No worker online has vLLM" in job["stuck"]) == ("queued", True)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"endpoint": "http://127.0.0.1:1"}, "is not an endpoint that the operator lists"),
        ({"endpoint": "stagin"}, "Did you mean 'staging'"),
        ({"endpoint": "staging", "baseline_endpoint": "staging"}, "the same endpoint"),
        ({"endpoint": "staging", "flags": "--enforce-eager"}, "not for an endpoint"),
        ({"flags": "--trust-remote-code"}, "is not allowed"),
        ({"flags": ["--dtype", "a;b"]}, "is not allowed"),
    ],
)
def test_a_check_that_is_refused_queues_nothing(team, client, body, words):
    response = client.post(f"{team.address}/checks", json=body)
    assert (response.status_code, team.search["state"]) == (422, "finished")
    assert words in response.json()["error"]["message"]


def test_a_slower_checkpoint_is_shown_as_measured(team, client, started):
    speeds = {"candidate": (speed(80),), "baseline": (speed(100),), "current": (speed(40),)}
    found = team.check(served=SERVED.model_copy(update={"speeds": speeds}))
    assert (found["speed"]["to_baseline"], found["speed"]["to_current"]) == (0.8, 2)
    estimates = (each["estimates"]["throughput"] for each in team.search["candidates"])
    before, after = (each["token_ms"] for each in estimates)
    assert found["speed"]["estimated_to_baseline"] == pytest.approx(before / after)
    assert "slower" in codes(found)
    assert "But it serves slower, at 0.80×" in team.search["headline"]
    assert "0.80× the baseline" in client.get(started.removeprefix("/api/v1")).text
    alone = SERVED.model_copy(update={"speeds": {"candidate": (speed(300),)}})
    assert team.check(served=alone)["speed"]["to_baseline"] is None


def test_imported_speeds(team, client, started):
    ours = shared_file("files/vllm_bench_serve.json").read_bytes()
    theirs = json.dumps(json.loads(ours) | {"output_throughput": 372.82})
    files = {"candidate": ("a.json", ours), "baseline": ("b.json", theirs)}
    address = f"{team.address}/speeds"
    refused = client.post(address, files=files | {"current": ("c.json", "{}")})
    assert (refused.status_code, team.candidate["speed"]) == (422, None)
    assert client.post(address, files=files).json()["speed"]["to_baseline"] == pytest.approx(
        2, 1e-4
    )
    events = client.get(f"{started}/events").text
    assert client.post(address, files=files).status_code == 200
    assert client.get(f"{started}/events").text == events


def test_a_checkpoint_from_elsewhere_competes_like_ours(team, client, tmp_path, started):
    folder = made(tmp_path / "theirs-6.5")
    found = team.add(folder)
    assert (found["selection"], found["bits"], found["confirmed"]) == ("external", 6.5, True)
    assert (team.search["recommended"], found["unverified"]) == (found["id"], [])
    assert team.add(folder)["id"] == found["id"]
    assert team.add(made(tmp_path / "theirs-4.5"))["verdict"] == "fail"
    assert "theirs-6.5" in client.get(started.removeprefix("/api/v1")).text
    assert client.get(f"/api/v1/candidates/{found['id']}/modelopt-recipe").status_code == 409
    team.address = f"/api/v1/candidates/{found['id']}"
    assert team.promote().status_code == 201


@pytest.mark.parametrize(
    ("code", "fault"), [("missing-scale", "checkpoint"), ("runtime", "recipe")]
)
def test_a_blocked_checkpoint_is_neither_scored_nor_served(team, client, tmp_path, code, fault):
    found = team.add(made(tmp_path / "theirs-4"), findings=[Finding(code=code, message="", fix="")])
    assert (found["fault"], found["verdict"], found["cost"], found["serve_command"]) == (
        fault,
        None,
        None,
        None,
    )
    assert client.post(f"/api/v1/candidates/{found['id']}/checks", json=LISTED).status_code == 409
    assert team.search["recommended"] == team.candidate["id"]


def test_garbage_from_a_loaded_checkpoint_withdraws_its_pass(team, client, workspace):
    body = {"action": "rerun", "evidence": team.candidate["evidence"]}
    client.post(f"{team.address}/decisions", json=body)
    findings = [Finding(code="generation", message="It loops.", fix="")]
    drain(
        workspace,
        lambda *_: messages.EvaluateResult(source_folder="", rounds=(), findings=findings),
    )
    found = team.candidate
    assert (found["fault"], found["verdict"], team.search["recommended"]) == (
        "checkpoint",
        None,
        None,
    )
    assert (found["verdict_reason"], bool(found["obstacles"]["rerun"])) == (
        "Blocked by a gate: It loops.",
        True,
    )


def test_a_folder_that_cannot_be_read_adds_nothing(team, client, tmp_path, started):
    next(made(tmp_path / "cut").glob("*.safetensors")).unlink()
    for path, words in ((tmp_path / "cut", "is missing"), ("/models", "may read")):
        response = client.post(f"{started}/checkpoints", json={"path": str(path)})
        assert words in response.json()["error"]["message"]
    assert len(team.search["candidates"]) == 2
