import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from quantfront.core.base import Finding
from quantfront.services.candidates import decisions
from quantfront.store.artifacts.local import LocalBlobs
from tests.support.decisions import candidate, decide
from tests.support.scripted import Scripted
from tests.support.workers import drain


@pytest.fixture
def finished(workspace, started):
    drain(workspace, Scripted())
    return started


def test_promotion_is_recorded_and_never_automatic(client, finished):
    assert client.get(finished).json()["promoted"] is None
    best = candidate(client, finished, "best")
    promoted = decide(client, best, "promote", reason="ship it").json()
    assert (promoted["decision"], promoted["decisions"][0]["reason"]) == ("promoted", "ship it")
    assert client.get(finished).json()["promoted"] == best["id"]
    assert decide(client, promoted, "promote").status_code == 409


def test_a_later_promotion_replaces_an_earlier_one_for_good(client, finished):
    decide(client, candidate(client, finished, "best"), "promote")
    second = decide(client, candidate(client, finished, "FP8"), "promote").json()
    assert candidate(client, finished, "best")["decision"] == "replaced"
    decide(client, second, "reject")
    assert client.get(finished).json()["promoted"] is None


def test_a_fail_is_promoted_only_as_an_override_with_a_reason(client, finished):
    failing = candidate(client, finished, "W4A16 NVFP4 preset")
    refused = decide(client, failing, "promote")
    assert refused.status_code == 409
    assert "verdict is fail" in refused.json()["error"]["message"]
    assert decide(client, failing, "promote", override=True, reason=" ").status_code == 422
    forced = decide(client, failing, "promote", override=True, reason="offline use").json()
    assert (forced["verdict"], forced["decisions"][0]["override"]) == ("fail", True)
    assert "It does not pass" in client.get("/searches/1").text
    decide(client, forced, "reject")
    assert ">override<" in client.get("/searches/1").text


def test_the_baseline_takes_no_decision(client, workspace, started):
    drain(workspace, Scripted(), most=2)
    baseline = candidate(client, started, "BF16")
    for action in ("promote", "rerun", "reject"):
        assert decide(client, baseline, action).status_code == 409


def test_a_checkpoint_that_changed_on_disk_is_not_promoted(client, finished):
    best = candidate(client, finished, "best")
    weights = Path(best["checkpoint_path"], "model.safetensors")
    weights.write_text("9" * len(weights.read_text()))
    refused = decide(client, best, "promote")
    assert (refused.status_code, "changed" in refused.text) == (409, True)


def test_promoting_a_large_checkpoint_reads_only_what_was_written(client, finished, monkeypatch):
    time.sleep(0.06)  # a file that was only just written has no version to cache its digest under
    best, opened, real_open = candidate(client, finished, "best"), [], LocalBlobs.open
    weights = Path(best["checkpoint_path"], "model.safetensors")
    decide(client, best, "promote", target="small").raise_for_status()
    monkeypatch.setattr(decisions, "MOST_BYTES_TO_REHASH", 0)
    monkeypatch.setattr(
        LocalBlobs, "open", lambda blobs, key: opened.append(key) or real_open(blobs, key)
    )
    promoted = decide(client, candidate(client, finished, "best"), "promote")
    assert promoted.status_code == 201
    assert not [key for key in opened if key.endswith(weights.name)]
    weights.write_text("9" * len(weights.read_text()))
    refused = decide(client, promoted.json(), "promote", target="other")
    assert (refused.status_code, "changed after scoring" in refused.text) == (409, True)
    assert [key for key in opened if key.endswith(weights.name)]


def test_a_checkpoint_that_fails_a_gate_is_never_scored(client, workspace, started):
    drain(workspace, Scripted(findings=(Finding(code="scale", message="Bad.", fix="-"),)))
    blocked = candidate(client, started, "FP8")
    assert (blocked["verdict"], blocked["verdict_reason"]) == (None, "Blocked by a gate: Bad.")
    assert "failed a gate" in decide(client, blocked, "promote").text
    search = client.get(started).json()
    assert (search["state"], "failed a gate" in search["headline"]) == ("blocked", True)


def test_a_rejected_candidates_failed_job_no_longer_matters(client, workspace, started):
    drain(workspace, Scripted(), most=2)
    client.post("/api/v1/jobs/5/cancel")
    drain(workspace, Scripted())
    decide(client, candidate(client, started, "W4A16 NVFP4 preset"), "reject")
    search = client.get(started).json()
    assert (search["resumable"], "did not finish" in search["headline"]) == (False, False)


def test_a_rerun_adds_unseen_passages_and_outdates_earlier_views(client, workspace, finished):
    before = candidate(client, finished, "FP8")
    waiting = decide(client, before, "rerun").json()
    assert client.get(finished).json()["state"] == "running"
    assert "still queued or running" in decide(client, waiting, "promote").text
    drain(workspace, Scripted())
    after = candidate(client, finished, "FP8")
    was, now = before["benchmarks"][0], after["benchmarks"][0]
    assert (now["n"] - was["n"], now["unseen"]["n"]) == (4000, 4000)
    assert "new evidence" in decide(client, waiting, "promote").text
    assert decide(client, after, "promote").status_code == 201


def test_a_rerun_can_withdraw_a_promoted_recommendation(client, workspace, finished):
    best = decide(client, candidate(client, finished, "best"), "promote").json()
    decide(client, best, "rerun")
    drain(workspace, Scripted(lambda bits, index: (400, 0) if bits == best["bits"] else (0, 0)))
    after = client.get(f"/api/v1/candidates/{best['id']}").json()
    assert (after["verdict"], after["decisions"][0]["stale"]) == ("fail", True)
    assert client.get(finished).json()["recommended"] not in (None, best["id"])


def test_a_rerun_is_refused_once_the_passages_run_out(client, workspace, spec):
    body = spec | {"benchmarks": [{"name": "python-docs", "items": 2000}]}
    address = client.post("/api/v1/searches", json=body).headers["Location"]
    drain(workspace, Scripted())
    refused = decide(client, candidate(client, address, "best"), "rerun")
    assert (refused.status_code, "add no evidence" in refused.text) == (409, True)


def test_rejecting_the_finalist_confirms_the_next_before_recommending_it(
    client, workspace, finished
):
    best = candidate(client, finished, "best")
    decide(client, best, "reject")
    assert client.get(finished).json()["recommended"] is None
    drain(workspace, Scripted())
    runner_up = candidate(client, finished, "best")
    assert runner_up["active_bytes"] > best["active_bytes"]
    assert runner_up["confirmed"]


@pytest.mark.both_databases
def test_of_two_decisions_at_once_one_wins(client, finished):
    best = candidate(client, finished, "best")
    with ThreadPoolExecutor(8) as pool:
        answers = pool.map(lambda action: decide(client, best, action), ["promote", "reject"] * 4)
    assert sorted(answer.status_code for answer in answers) == [201] + [409] * 7
