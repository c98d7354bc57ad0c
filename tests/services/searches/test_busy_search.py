"""A search that is busy, or a process that dies while it plans, holds up nothing else."""

import fnmatch
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx2
import pytest
from sqlalchemy import event, text, update

from quantfront.cli.server import serving
from quantfront.core.planning import planner
from quantfront.core.quantization import recipe as recipes
from quantfront.core.search import resolution
from quantfront.services.jobs import claims, slots
from quantfront.services.searches import loop
from quantfront.services.searches import queries as search_queries
from quantfront.services.workspace import lock_search
from quantfront.store import database
from quantfront.store.models import SearchRow
from tests.support.scripted import Scripted
from tests.support.waiting import until
from tests.support.workers import SLOT, drain


@pytest.fixture
def spec(spec):
    return spec | {"budget": {"candidates": 4}}


@contextmanager
def search_locked(workspace, search_id):
    """As another process would hold it."""
    other = database.Database(workspace.settings)
    with other.write() as session:
        lock_search(session, search_id)
        yield
    other.engine.dispose()


@pytest.fixture
def resolved(workspace, monkeypatch):
    """For each time that a recipe is resolved: the recipe, and whether a write was open."""
    seen, writing, real = [], set(), resolution.resolve_recipe

    def begin(connection):
        if connection.get_execution_options().get("writer"):
            writing.add(connection)

    def record_and_resolve(recipe, *rest):
        seen.append((recipe, bool(writing)))
        return real(recipe, *rest)

    event.listen(workspace.db.engine, "begin", begin)
    for ending in ("commit", "rollback"):
        event.listen(workspace.db.engine, ending, writing.discard)
    monkeypatch.setattr(resolution, "resolve_recipe", record_and_resolve)
    return seen


def test_no_recipe_is_resolved_under_a_lock(client, workspace, spec, resolved):
    own = {"recipes": ["int8"], "sweep": {"grid": {"bits": [5, 6.5]}}}
    address = client.post("/api/v1/searches", json=spec | own).headers["Location"]
    drain(workspace, Scripted())
    client.post(f"{address}/candidates", json={"recipe": "fp8"}).raise_for_status()
    client.post(
        "/api/v1/candidates/2/fork", json={"axis": "mlp", "value": "bf16"}
    ).raise_for_status()
    grid = {"keep_first_blocks": [1, 2, 3], "algorithm": ["mse", "gptq"]}
    client.post(f"{address}/sweeps", json={"grid": grid, "skip_dearer": False}).raise_for_status()
    drain(workspace, Scripted())
    assert client.get(address).json()["recommended"]
    assert not [recipe for recipe, was_writing in resolved if was_writing]
    swept = {r.keep_first_blocks for r, _ in resolved if r.algorithm == "mse"}
    assert swept >= {1, 2, 3}


def test_a_sweep_matches_its_globs_once(client, workspace, started, monkeypatch):
    drain(workspace, Scripted(), most=1)
    matched = []
    monkeypatch.setattr(recipes, "translate", lambda g: matched.append(g) or fnmatch.translate(g))
    globs = {f"*.layers.{block}.*attn.o_p?oj": "fp8" for block in range(6)}
    grid = {"keep_first_blocks": [0, 1, 2], "keep_last_blocks": [0, 1, 2]}
    body = {"recipe": {"format": "nvfp4", "modules": globs}, "grid": grid}
    items = client.post(f"{started}/sweeps", json=body).json()["items"]
    assert [each["outcome"] for each in items] == ["added"] * 9
    assert matched == list(globs)


@pytest.mark.both_databases
def test_a_plan_for_a_search_that_has_changed_is_made_again(
    client, workspace, started, monkeypatch
):
    drain(workspace, Scripted(), most=1)

    def plan_then_cancel(planner_input):
        monkeypatch.setattr(loop, "next_step", planner.next_step)
        client.post(f"{started}/cancel").raise_for_status()
        return planner.next_step(planner_input)

    monkeypatch.setattr(loop, "next_step", plan_then_cancel)
    drain(workspace, Scripted())
    search = client.get(started).json()
    assert (search["state"], len(search["candidates"])) == ("cancelled", 1)


@pytest.mark.both_databases
def test_a_change_that_was_never_planned_for_is_caught_up(client, workspace, started, monkeypatch):
    drain(workspace, Scripted())
    best = client.get(f"/api/v1/candidates/{client.get(started).json()['recommended']}").json()
    with monkeypatch.context() as dead:  # the process dies just after its commit
        dead.setattr(loop, "after_commit", lambda *_: None)
        rejection = {"action": "reject", "evidence": best["evidence"]}
        client.post(f"/api/v1/candidates/{best['id']}/decisions", json=rejection)
    loop.catch_up(workspace.db)  # too early, as that process might still be planning
    search = client.get(started).json()
    assert (search["state"], search["recommended"]) == ("running", None)
    assert not [job for job in search["jobs"] if job["state"] == "queued"]

    with workspace.db.write() as session:
        session.execute(update(SearchRow).values(plan_due_at=SearchRow.plan_due_at - 3600))
    loop.catch_up(workspace.db)
    drain(workspace, Scripted())
    assert client.get(started).json()["recommended"] not in (None, best["id"])


@pytest.mark.both_databases
def test_writers_that_wait_for_a_lock_stop_no_read(client, workspace, started):
    drain(workspace, Scripted(), most=1)
    running, arrived = claims.claim(workspace, SLOT), []
    with (
        serving(workspace, "127.0.0.1", [0]) as url,
        httpx2.Client(base_url=url, headers=client.headers, timeout=25) as http,
        ThreadPoolExecutor(60) as pool,
    ):

        def add_note(number):
            arrived.append(number)
            return http.post(f"{started}/notes", json={"text": f"{number}"}).status_code

        with search_locked(workspace, 1):
            notes = pool.map(add_note, range(60))
            until(lambda: len(arrived) == 60)
            reads = [http.get(path).status_code for path in ("/readyz", started, "/") * 5]
            assert reads == [200] * 15
            if not workspace.db.is_embedded:  # SQLite has one lock for all
                assert claims.heartbeat(workspace, running)
        assert list(notes) == [201] * 60


@pytest.mark.both_databases
def test_a_heartbeat_goes_before_the_writers_that_wait(workspace, started):
    running, order, release = claims.claim(workspace, SLOT), [], threading.Event()

    def write(number):
        with workspace.db.write() as session:
            lock_search(session, 1)
            order.append(number)
            release.wait(0.1)

    with ThreadPoolExecutor(30) as pool:
        writers = pool.map(write, range(30))
        until(lambda: order)
        assert claims.heartbeat(workspace, running)
        slots.announce(workspace, [SLOT])
        passed_by = 30 - len(order)
        release.set()
        list(writers)
    assert passed_by > 0


@pytest.mark.both_databases
def test_a_busy_lock_is_called_busy(workspace, request, spec, monkeypatch):
    monkeypatch.setattr(database, "_WAIT_SECONDS", 1)
    workspace.db = database.Database(workspace.settings)
    client, address = request.getfixturevalue("client"), request.getfixturevalue("started")
    with search_locked(workspace, 1):
        refusal = client.post(f"{address}/pause")
    assert refusal.status_code == 503
    assert refusal.json()["error"]["message"].startswith("The database is busy")


def test_a_full_database_is_called_full(client, workspace, started):
    @event.listens_for(workspace.db.engine, "checkout")
    def leave_no_room(connection: sqlite3.Connection, *_):
        connection.execute("PRAGMA max_page_count = 1")  # it cannot go below the present size

    notes = [client.post(f"{started}/notes", json={"text": "x" * 4000}) for _ in range(5)]
    assert notes[-1].status_code == 503
    assert notes[-1].json()["error"]["message"].startswith("The database's disk is full")


@pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
def test_a_full_postgres_disk_is_called_full(workspace):
    with pytest.raises(database.OUTAGE) as raised, workspace.db.write() as session:
        session.execute(text("DO $$ BEGIN RAISE disk_full; END $$"))
    assert database.describe_outage(raised.value).startswith("The database's disk is full")


def test_the_lists_pulse_changes_with_the_list_alone(client, workspace, spec):
    pulses = [search_queries.list_pulse(workspace)]
    address = client.post("/api/v1/searches", json=spec).headers["Location"]
    for change in (
        lambda: None,
        lambda: drain(workspace, Scripted()),
        lambda: client.put(f"{address}/tags", json={"tags": ["a"]}),
        lambda: client.put(f"{address}/archived", json={"archived": True}),
    ):
        change()
        pulses.append(search_queries.list_pulse(workspace))
    client.get("/")
    assert (len(set(pulses)), search_queries.list_pulse(workspace)) == (5, pulses[-1])
