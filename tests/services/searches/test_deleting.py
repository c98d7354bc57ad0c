"""Deleting a search shows what goes first, and loses nothing that is promoted or adopted."""

from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import func, select

from quantfront.schemas.amendments import NewAmendment, NewClone
from quantfront.services.actors import local_user
from quantfront.services.artifacts import ownership
from quantfront.services.jobs import claims
from quantfront.services.searches import amendments, cloning, deletion, lifecycle
from quantfront.store.artifacts.store import Artifacts
from quantfront.store.models import Row
from tests.stored.homes import restored
from tests.support.decisions import candidate, decide
from tests.support.inspectable import Inspectable
from tests.support.integrations import adapt, verify
from tests.support.scripted import Scripted
from tests.support.workers import SLOT, drain


@pytest.fixture
def spec(spec):
    return spec | {"budget": {"candidates": 2}}


def counts(workspace):
    with workspace.db.read() as session:
        tables = Row.metadata.sorted_tables
        return {t.name: session.scalar(select(func.count()).select_from(t)) for t in tables}


@pytest.mark.both_databases
def test_all_of_a_search_goes_and_nothing_else(client, workspace, started, spec):
    drain(workspace, Scripted())
    kept, before = client.get(started).json(), counts(workspace)
    keyed = {"json": spec, "headers": {"Idempotency-Key": "k"}}
    address = client.post("/api/v1/searches", **keyed).headers["Location"]
    drain(workspace, Scripted())
    best = candidate(client, address, "best")
    workspace.settings.endpoints["staging"] = "http://127.0.0.1:1/v1/"  # which is never called
    listed = {"endpoint": "staging", "baseline_endpoint": "staging#bf16"}
    client.post(f"/api/v1/candidates/{best['id']}/checks", json=listed).raise_for_status()
    client.put(f"{address}/tags", json={"tags": ["old"]}).raise_for_status()
    client.post(f"{address}/amendments", json={"limit": 2}).raise_for_status()
    drain(workspace, Scripted())
    decide(client, candidate(client, address, "best"), "reject").raise_for_status()
    drain(workspace, Scripted())
    gone = client.get(address).json()
    log = workspace.artifacts.start_attempt(gone["jobs"][0]["id"], 1)

    outdated = client.get(f"{address}/deletion").json()["version"]
    client.post(f"{address}/notes", json={"text": "Keep?"}).raise_for_status()
    assert client.delete(address, params={"version": outdated}).status_code == 409
    listed = client.get(f"{address}/deletion").json()
    paths = [Path(each["checkpoint_path"]) for each in listed["removed"]]
    assert (len(paths), listed["obstacles"], listed["decisions"], listed["notes"]) == (2, [], 1, 1)
    assert listed["checkpoint_bytes"] == sum(f.stat().st_size for p in paths for f in p.iterdir())
    assert ownership.recognise_database(workspace)
    assert client.delete(address, params={"version": listed["version"]}).json() == listed

    assert not any(path.exists() for path in (*paths, log))
    assert (client.get(address).status_code, client.get(started).json()) == (404, kept)
    assert counts(workspace) == before | {"events": before["events"] + 1, "idempotency_keys": 1}
    (event,) = client.get("/api/v1/events", params={"kind": "search.deleted"}).json()["items"]
    assert event["message"].startswith("Search 2, ")
    assert ownership.recognise_database(workspace)
    assert "was deleted" in client.post("/api/v1/searches", **keyed).json()["error"]["message"]

    address = client.post("/api/v1/searches", json=spec).headers["Location"]
    drain(workspace, Scripted(), most=1)
    new = client.get(address).json()
    assert new["id"] == 3
    for part in ("jobs", "candidates"):
        assert new[part][0]["id"] > gone[part][-1]["id"]


@pytest.mark.slow
@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_a_released_home_can_be_amended_and_cloned_and_frees_no_id(request, database):
    postgres = request.getfixturevalue("postgres") if database == "postgres" else None
    with restored("0005", postgres) as home:
        actor = local_user()
        with home.db.engine.connect() as connection:
            assert compare_metadata(MigrationContext.configure(connection), Row.metadata) == []
        done = amendments.amend(home, actor, 1, NewAmendment(limit=20))
        assert done.loosened and done.scored
        first = cloning.clone(home, actor, 1, NewClone())
        lifecycle.cancel(home, actor, first)
        deletion.delete(home, actor, first)
        assert cloning.clone(home, actor, 1, NewClone()) == first + 1


def test_every_table_that_refers_to_a_search_is_deleted_from(app):
    tables = [each.__table__ for each in (*deletion.OF_CANDIDATES, *deletion.OF_SEARCHES)]
    names = {"searches", *(table.name for table in tables)}
    others = {
        table.name
        for table in Row.metadata.sorted_tables
        for key in table.foreign_keys
        if key.column.table.name in names and not key.ondelete
    }
    assert others - names == {"integrations", "profiles"}  # whose jobs belong to no search


def test_what_is_promoted_or_adopted_prevents_it(client, workspace, started):
    drain(workspace, Inspectable())
    best, other = (client.get(f"/api/v1/candidates/{key}").json() for key in (2, 3))
    decide(client, best, "promote").raise_for_status()
    integration = adapt(client, other["checkpoint_path"])
    verify(client, workspace, integration, "passed")
    client.post(f"{integration}/choice", json={"outcome": "adopt"}).raise_for_status()
    before, listed = client.get(started).json(), client.get(f"{started}/deletion").json()
    assert "promoted" in listed["obstacles"][0] and "adopted" in listed["obstacles"][1]
    refusal = client.delete(started)
    assert refusal.status_code == 409
    assert [each["message"] for each in refusal.json()["error"]["problems"]] == listed["obstacles"]
    assert client.get(started).json() == before
    assert all(Path(each["checkpoint_path"]).exists() for each in (best, other))


@pytest.mark.slow
def test_it_takes_its_owner_and_an_end_to_its_jobs(workspace, client_of, spec):
    owner, other = client_of("olga", "member"), client_of("otto", "member")
    address = owner.post("/api/v1/searches", json=spec).headers["Location"]
    drain(workspace, Scripted(), most=2)
    claim = claims.claim(workspace, SLOT, kind="quantize")
    assert "Cancel it first" in owner.delete(address).json()["error"]["message"]
    owner.post(f"{address}/cancel").raise_for_status()
    assert other.delete(address).status_code == 403
    assert "olga" in other.get(f"{address}/deletion").json()["obstacles"][0]
    assert owner.delete(address).status_code == 200
    late = Scripted()(claim.request, workspace.artifacts)
    assert not claims.complete(workspace, claim, late)
    assert not workspace.artifacts.has_checkpoint(late.checkpoint)


@pytest.mark.slow
def test_an_interrupted_deletion_can_be_repeated(client, workspace, started, monkeypatch):
    def fail(*_):
        raise OSError("The disk is gone.")

    drain(workspace, Scripted())
    folder = Path(candidate(client, started, "best")["checkpoint_path"])
    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(Artifacts, "remove_checkpoint", fail)
        client.delete(started)
    assert folder.exists() and candidate(client, started, "FP8")["pruned"]
    assert client.delete(started).status_code == 200
    assert not folder.exists()
