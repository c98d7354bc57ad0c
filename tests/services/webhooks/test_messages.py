"""Which events become webhooks, and what they say."""

import json
import re
from pathlib import Path

import pytest

from quantfront.core.jobs.messages import StepFailure
from quantfront.schemas.webhooks import WebhookMessage
from quantfront.services.jobs import claims
from quantfront.services.webhooks import sender
from tests.support.decisions import candidate, decide
from tests.support.runs import outcomes, write_run
from tests.support.scripted import Scripted
from tests.support.webhook_receiver import SECRET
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


@pytest.mark.parametrize(
    "database_url", ["sqlite", pytest.param("postgres", marks=pytest.mark.slow)], indirect=True
)
def test_a_search_is_announced_from_its_end_to_a_promotion_that_stops_passing(
    news, client, workspace, spec
):
    spec |= {"budget": {"candidates": 1}}
    started = client.post(f"{API}/searches", json=spec).headers["Location"]
    drain(workspace, Scripted(lambda bits, index: (0, 0)))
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
    assert promotion["target"] == "vllm"
    assert promotion["checkpoint_digest"] == best["checkpoint_digest"]

    decide(client, candidate(client, started, "best"), "rerun").raise_for_status()
    drain(workspace, Scripted(lambda bits, index: (2000, 0)))
    assert [data["waiting_for"] for kind, data in news() if kind != "search.finished"] == ["review"]


def test_the_manual_shows_a_real_message_and_code_that_reads_it(
    receiver, client, workspace, spec, monkeypatch
):
    manual = (Path(__file__).parents[3] / "docs/webhooks.md").read_text()
    examples = dict(re.findall(r"```(json|python)\n(.*?)```", manual, re.DOTALL))
    shown = json.loads(examples["json"])
    assert WebhookMessage.model_validate(shown).model_dump(mode="json") == shown
    client.post(f"{API}/searches", json=spec | {"budget": {"candidates": 1}}).raise_for_status()
    drain(workspace, Scripted(lambda bits, index: (0, 0)))
    decide(client, candidate(client, f"{API}/searches/1", "best"), "promote").raise_for_status()
    sender.flush(workspace)
    monkeypatch.setenv("QUANTFRONT_WEBHOOK_SECRET", SECRET)
    exec(examples["python"], names := {})
    read = [names["promoted_candidate"](body, headers) for headers, body in receiver.requests]
    assert read == [None, None, 2]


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
    assert [data["waiting_for"] for _, data in news()] == ["results"]
