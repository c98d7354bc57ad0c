"""Which events become webhooks, and what they say."""

import pytest

from quantfront.core.jobs.messages import StepFailure
from quantfront.services.jobs import claims
from quantfront.services.webhooks import sender
from tests.support.decisions import candidate, decide
from tests.support.runs import outcomes, write_run
from tests.support.scripted import Scripted
from tests.support.workers import SLOT, drain

API = "/api/v1"


@pytest.fixture
def news(workspace, receiver):
    """Sends what is queued, and returns each new message's type and data."""

    def read():
        sender.flush(workspace)
        messages = receiver.messages()
        receiver.requests.clear()
        return [(each["type"], each["data"]) for each in messages]

    return read


@pytest.mark.both_databases
def test_a_search_is_announced_from_its_end_to_a_promotion_that_stops_passing(
    news, client, workspace, started
):
    drain(workspace, Scripted())
    best, search = candidate(client, started, "best"), client.get(started).json()
    (first, ended), (second, waiting) = news()
    assert (first, second) == ("search.finished", "decision.waiting")
    assert (ended["message"], ended["url"]) == (
        search["headline"],
        "https://quantfront.example/searches/1",
    )
    assert (ended["search"]["state"], ended["search"]["recommended"]) == ("finished", best["id"])
    assert waiting["waiting_for"] == "promotion"

    client.post(f"{started}/notes", json={"text": "Looks fine."}).raise_for_status()
    assert news() == []

    decide(client, best, "promote", reason='Größe "ok"').raise_for_status()
    ((kind, data),) = news()
    promotion = data["promotion"]
    assert (kind, promotion["candidate_id"]) == ("candidate.promoted", best["id"])
    assert (promotion["reason"], promotion["verdict"]) == ('Größe "ok"', "pass")
    assert promotion["checkpoint_digest"] == best["checkpoint_digest"]

    decide(client, candidate(client, started, "best"), "rerun").raise_for_status()
    drain(workspace, Scripted(lambda bits, index: (2000, 0)))
    assert [data["waiting_for"] for kind, data in news() if kind != "search.finished"] == ["review"]


def test_proposals_are_announced_once(news, client, workspace, spec):
    started = client.post(f"{API}/searches", json=spec | {"mode": "review"}).headers["Location"]
    drain(workspace, Scripted())
    proposed = [
        c["id"] for c in client.get(started).json()["candidates"] if c["stage"] == "proposed"
    ]
    assert len(proposed) > 1
    assert [(kind, data["waiting_for"]) for kind, data in news()] == [
        ("decision.waiting", "approval")
    ]
    client.post(f"{started}/pause").raise_for_status()
    client.post(f"{started}/resume").raise_for_status()
    assert news() == []


def test_each_failure_of_a_job_is_announced(news, client, workspace, started):
    for attempt in (1, 2):
        failure = StepFailure(message=f"No access with hf_{'x' * 34}.")
        claims.fail(workspace, claims.claim(workspace, SLOT), failure)
        (first, failed), (second, ended) = news()
        assert (first, second) == ("job.failed", "search.finished")
        assert (failed["job"]["attempt"], ended["search"]["state"]) == (attempt, "failed")
        assert failed["message"].endswith("failed. No access with [hidden].")
        client.post(f"{started}/resume").raise_for_status()


def test_an_import_that_is_rolled_back_sends_nothing(news, client, tmp_path):
    spec = {"model": "org/bf16", "objective": "memory", "family": "fp8", "benchmarks": ["quiz"]}
    client.post(f"{API}/searches", json=spec | {"mode": "track"}).raise_for_status()
    runs = {"baseline": tmp_path / "bf16", "candidate": tmp_path / "fp8"}
    files = [
        (side, (path.name, path.read_bytes()))
        for side, folder in runs.items()
        for path in write_run(folder, outcomes(n=1000)).iterdir()
    ]
    client.post(f"{API}/searches/1/imports", files=files, data={"preview": True}).raise_for_status()
    assert news() == []
    client.post(f"{API}/searches/1/imports", files=files).raise_for_status()
    assert [data["waiting_for"] for _, data in news()] == ["figures"]
