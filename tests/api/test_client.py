"""What other tools rely on: lists, repeats, events, tags, notes and the typed client."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from quantfront.cli.server import serving
from quantfront.client import ApiError, Client
from quantfront.services.accounts import users
from tests.support.scripted import Scripted
from tests.support.servers import free_port
from tests.support.workers import drain

SEARCHES = "/api/v1/searches"


@pytest.fixture
def api(workspace, app, monkeypatch):
    monkeypatch.setattr("quantfront.cli.server.build_app", lambda _: app)
    users.add_user(workspace, "script", "member", "a long password")
    token = users.create_token(workspace, "script")
    with serving(workspace, "127.0.0.1", [0]) as address, Client(address, token) as client:
        yield client


@pytest.mark.both_databases
def test_lists_are_paged_and_filtered(client, workspace, spec):
    for _ in range(3):
        client.post(SEARCHES, json=spec)
    client.post(f"{SEARCHES}/1/cancel")
    assert client.put(f"{SEARCHES}/2/tags", json={"tags": [" Q3 ", "q3"]}).json() == {
        "tags": ["q3"]
    }

    def listed(path=SEARCHES, **query):
        page = client.get(path, params=query).json()
        return [item["id"] for item in page["items"]], page["total"]

    assert listed(limit=2, offset=1) == ([2, 1], 3)
    assert listed(state="cancelled") == ([1], 1)
    assert listed(tag="Q3", model=spec["model"].upper()) == ([2], 1)
    assert listed(owner="' OR 1=1 --") == ([], 0)
    assert listed("/api/v1/jobs", state="queued", search_id=3) == ([3], 1)
    assert client.get(SEARCHES, params={"stat": "failed"}).status_code == 422
    client.post(f"{SEARCHES}/3/cancel")
    drain(workspace, Scripted(), most=2)
    assert listed(f"{SEARCHES}/2/candidates", selection="baseline") == ([1], 1)
    ids, total = listed(f"{SEARCHES}/2/candidates", limit=1, offset=1)
    assert (ids, total > 2) == ([2], True)
    assert "offset=2" in client.get("/?limit=2").text


@pytest.mark.both_databases
def test_one_key_makes_one_search_even_at_once(client, client_of, spec):
    def post(sender=client, body=spec):
        return sender.post(SEARCHES, json=body, headers={"Idempotency-Key": "k"})

    with ThreadPoolExecutor(4) as pool:
        assert [answer.json()["id"] for answer in pool.map(lambda _: post(), range(4))] == [1] * 4
    assert "different request" in post(body=spec | {"limit": 2}).text
    assert post(client_of("other", "member")).json()["id"] == 2


def test_the_stream_resumes_after_an_event(client, workspace, started):
    def stream(after=0):
        text = client.get(f"{started}/events?wait=0", headers={"Last-Event-ID": str(after)}).text
        return [json.loads(line[6:]) for line in text.splitlines() if line.startswith("data: ")]

    (created,) = stream()
    drain(workspace, Scripted(), most=2)
    client.post(f"{started}/cancel")
    assert stream() == [created, *stream(created["id"])]
    assert (created["kind"], stream()[-1]["kind"]) == ("search.created", "search.state")


@pytest.mark.both_databases
def test_a_script_follows_a_search_and_fetches_what_it_promoted(api, workspace, spec):
    search = api.create_search(spec)
    worker = threading.Timer(0.2, drain, (workspace, Scripted()))
    worker.start()
    kinds = [event.kind for event in api.events(search.id)]
    worker.join()
    assert kinds.count("job.succeeded") == len(list(api.jobs(search_id=search.id))) > 10

    best = api.candidate(api.search(search.id).recommended)
    with pytest.raises(ApiError, match="No checkpoint") as refused:
        api.promoted(spec["model"])
    assert refused.value.status == 404
    promoted = api.decide(best, "promote", "ship", key="once")
    assert api.decide(best, "promote", "ship", key="once") == promoted
    promotion = api.promoted(spec["model"])
    assert (promotion.checkpoint_path, promotion.decision.author) == (
        best.checkpoint_path,
        "script",
    )
    assert list(promotion.files) == ["model.safetensors"]
    assert list(api.candidates(search.id, decision="promoted")) == [promoted]
    assert set(api.formats(best.id).values()) == {"fp8", "w4a16-nvfp4"}


def test_the_latest_promotion_counts_and_no_older_one_returns(api, workspace, spec):
    ids = [api.create_search(spec | {"budget": {"candidates": 1}}).id for _ in range(2)]
    drain(workspace, Scripted())
    for search_id in reversed(ids):
        latest = api.decide(api.candidate(api.search(search_id).recommended), "promote")
    assert api.promoted(spec["model"]).candidate.search_id == ids[0]
    api.decide(latest, "reject")
    with pytest.raises(ApiError, match="rejected since"):
        api.promoted(spec["model"])


def test_the_rest_of_the_client(api, workspace, spec):
    search_id = api.create_search(spec | {"budget": {"candidates": 2}}).id
    assert api.set_tags(search_id, ["B", "a"]) == ["a", "b"] == next(api.searches(tag="a")).tags
    note = api.add_note(search_id, "<b>why</b>", key="n")
    assert list(api.notes(search_id)) == [note] == [api.add_note(search_id, "<b>why</b>", key="n")]
    assert (api.cancel_job(1).state, api.retry_job(1).state) == ("cancelled", "queued")
    assert (api.cancel(search_id).state, api.resume(search_id).state) == ("cancelled", "running")
    assert (api.workers(), api.me().role, api.job(1).attempt) == ([], "member", 0)
    assert "no output yet" in api.log(1)
    drain(workspace, Scripted())
    assert api.rebuild(api.prune(search_id).candidates[0]).pruned
    with pytest.raises(ApiError) as refused:
        api.create_search({"model": "a/b"})
    assert [problem.field for problem in refused.value.problems] == [
        "objective",
        "family",
        "benchmarks",
    ]


def test_waiting_times_out_and_outlasts_a_restart(workspace, app, spec, monkeypatch):
    monkeypatch.setattr("quantfront.cli.server.build_app", lambda _: app)
    port, pauses = free_port(), []
    with ExitStack() as server, Client(f"http://127.0.0.1:{port}") as api:
        server.enter_context(serving(workspace, "127.0.0.1", [port]))
        search_id = api.create_search(spec | {"budget": {"candidates": 1}}).id
        with pytest.raises(TimeoutError):
            api.wait(search_id, timeout=0.05)

        def stop_and_then_restart(seconds):
            pauses.append(seconds)
            if len(pauses) == 1:
                server.close()
            else:
                drain(workspace, Scripted())
                server.enter_context(serving(workspace, "127.0.0.1", [port]))

        clock = SimpleNamespace(monotonic=time.monotonic, sleep=stop_and_then_restart)
        for module in ("searches", "connection"):
            monkeypatch.setattr(f"quantfront.client.{module}.time", clock)
        assert (api.wait(search_id).state, len(pauses)) == ("finished", 2)


def test_a_token_with_a_pasted_ellipsis_is_refused_clearly():
    with pytest.raises(ApiError, match="Copy it again"):
        Client("http://127.0.0.1", "qf_abc…")


def test_a_mistyped_url_is_refused_clearly():
    with pytest.raises(ApiError, match="URL is not valid"):
        Client("http://127.0.0.1:80o0")


def test_a_server_that_is_down_is_named():
    with Client(f"http://127.0.0.1:{free_port()}") as api, pytest.raises(ApiError, match="reached"):
        api.me()


def test_notes_and_tags_stay_text_on_the_page(client, started):
    client.put(f"{started}/tags", json={"tags": ["<i>&"]})
    client.post(f"{started}/notes", json={"text": "<b>why</b>"})
    page = client.get("/searches/1").text
    assert "&lt;b&gt;why" in page
    assert "&lt;i&gt;&amp;" in page
