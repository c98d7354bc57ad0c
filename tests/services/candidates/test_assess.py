"""Screens, early stops and the certified rule, as a search goes through them."""

import pytest

from tests.support.scripted import Scripted
from tests.support.workers import drain


def start(client, spec, **changes):
    body = spec | {"family": "fp8", "budget": {"candidates": 1}} | changes
    return client.post("/api/v1/searches", json=body).headers["Location"]


def decide(client, action):
    decision = {"action": action, "evidence": client.get("/api/v1/candidates/2").json()["evidence"]}
    return client.post("/api/v1/candidates/2/decisions", json=decision)


def test_a_rerun_of_a_stopped_loser_finishes_its_first_round(client, workspace, spec):
    start(client, spec)
    drain(workspace, Scripted(lambda *_: (400, 0), stops_after=16))
    stopped = client.get("/api/v1/candidates/2").json()
    (result,) = stopped["benchmarks"]
    assert (stopped["verdict"], result["stopped_early"], result["n"]) == ("fail", True, 3200)
    assert (stopped["rerun_items"], decide(client, "promote").status_code) == (4, 409)
    decide(client, "rerun")
    drain(workspace, Scripted(lambda *_: (400, 0), stops_after=16))
    (result,) = client.get("/api/v1/candidates/2").json()["benchmarks"]
    assert (result["stopped_early"], result["n"], result["reruns"]) == (False, 4000, 0)


def test_a_partial_run_never_passes(client, workspace, spec):
    address = start(client, spec)
    drain(workspace, Scripted(lambda *_: (0, 0), stops_after=16))
    search = client.get(address).json()
    assert (search["recommended"], search["candidates"][1]["verdict"]) == (None, "incomparable")


def test_a_collapse_has_no_verdict_until_a_person_has_it_scored(client, workspace, spec):
    address = start(client, spec)
    drain(workspace, Scripted(kl=7))
    search = client.get(address).json()
    collapsed = search["candidates"][1]
    assert (search["state"], collapsed["verdict"]) == ("finished", None)
    assert "KL" in collapsed["verdict_reason"]
    decide(client, "rerun")
    drain(workspace, Scripted(kl=7))
    assert client.get(address).json()["recommended"] == collapsed["id"]


@pytest.mark.parametrize(
    ("rule", "lost", "verdict"),
    [("measured", 46, "pass"), ("certified", 46, "undecided"), ("certified", 12, "pass")],
)
def test_only_a_certified_pass_needs_its_whole_interval_under_the_limit(
    client, workspace, spec, rule, lost, verdict
):
    address = start(client, spec, rule=rule)
    drain(workspace, Scripted(lambda *_: (lost, 10)))
    search = client.get(address).json()
    assert (search["state"], search["candidates"][1]["verdict"]) == ("finished", verdict)
    assert search["recommended"] == (2 if verdict == "pass" else None)


@pytest.mark.parametrize(
    ("benchmark", "words"),
    [
        ({"name": "python-docs", "fewshot": 5}, "`fewshot` does not apply"),
        ("arc_esy", "Did you mean 'arc_easy'?"),
        ("{folder}/task.yaml", "QUANTFRONT_TASK_FOLDERS"),
        ({"name": "{folder}/few.csv"}, "has 1 different questions"),
    ],
)
def test_a_benchmark_that_cannot_be_used_is_refused(client, spec, tmp_path, benchmark, words):
    (tmp_path / "task.yaml").write_text("task: mine")
    (tmp_path / "few.csv").write_text("question,answer\n" + "What?,This\n" * 20)
    asked = {"name": benchmark} if isinstance(benchmark, str) else benchmark
    body = spec | {"benchmarks": asked | {"name": asked["name"].format(folder=tmp_path)}}
    response = client.post("/api/v1/searches", json=body)
    assert (response.status_code, words in response.text) == (422, True), response.text
    assert client.get("/api/v1/searches").json()["total"] == 0


@pytest.mark.parametrize(("limit", "is_warned"), [(0.2, True), (2, False)])
def test_a_benchmark_too_small_to_decide_is_named_up_front(client, spec, limit, is_warned):
    findings = client.get(start(client, spec, limit=limit)).json()["findings"]
    assert ("benchmark-too-small" in [finding["code"] for finding in findings]) == is_warned


def test_a_benchmark_that_gave_a_clear_pass_is_no_longer_called_too_small(client, workspace, spec):
    address = start(client, spec, limit=0.2)
    drain(workspace, Scripted(lambda *_: (0, 0)))
    search = client.get(address).json()
    assert search["recommended"]
    assert "benchmark-too-small" not in [finding["code"] for finding in search["findings"]]


def test_an_imprecise_result_is_promoted_only_with_an_acknowledgement(client, workspace, spec):
    address = start(client, spec, limit=0.2)
    drain(workspace, Scripted(lambda *_: (200, 200)))
    noisy = client.get("/api/v1/candidates/2").json()
    assert (noisy["verdict"], noisy["unverified"]) == ("undecided", ["accuracy"])
    assert client.get(address).json()["recommended"] is None
    refused = decide(client, "promote")
    assert (refused.status_code, "twice the limit" in refused.text) == (409, True)
    assert "too noisy" in client.get("/candidates/2/decide/promote").text

    decision = {"action": "promote", "evidence": noisy["evidence"], "acknowledge": True}
    (made,) = client.post("/api/v1/candidates/2/decisions", json=decision).json()["decisions"]
    assert (made["verdict"], made["acknowledged"], made["override"]) == (
        "undecided",
        ["accuracy"],
        False,
    )
    assert client.get("/api/v1/searches", params={"awaiting": True}).json()["total"] == 0


def test_no_acknowledgement_promotes_an_undecided_drop_over_the_limit(client, workspace, spec):
    start(client, spec, limit=0.2, rule="certified")
    drain(workspace, Scripted(lambda *_: (212, 200)))
    over = client.get("/api/v1/candidates/2").json()
    assert (over["verdict"], over["unverified"]) == ("undecided", [])
    decision = {"action": "promote", "evidence": over["evidence"], "acknowledge": True}
    assert client.post("/api/v1/candidates/2/decisions", json=decision).status_code == 409


def test_a_file_on_which_nothing_could_pass_is_refused(client, spec, tmp_path):
    rows = "".join(f"{i} times 2?,{2 * i}\n" for i in range(30))
    (path := tmp_path / "few.csv").write_text(f"question,answer\n{rows}")
    refused = client.post("/api/v1/searches", json=spec | {"benchmarks": [str(path)]})
    assert (refused.status_code, "at least 189 items" in refused.text) == (422, True)
    assert client.get("/api/v1/searches").json()["total"] == 0
