"""A model has one promotion for each target. A team can go back, and release replaced files."""

import json
from pathlib import Path

import pytest
from sqlalchemy import delete, text

from quantfront import schemas
from quantfront.services.candidates import promotions, pruning
from quantfront.services.errors import NotFound
from quantfront.store.database import Database
from quantfront.store.models import DecisionRow, SearchRow
from quantfront.store.portfolio import Portfolio
from tests.stored.homes import restored
from tests.support import decisions
from tests.support.shipping import Sharded
from tests.support.workers import drain

API = "/api/v1"


@pytest.fixture
def decide(client):
    def run(built, action="promote", **more):
        seen = client.get(f"{API}/candidates/{built['id']}").json()
        return decisions.decide(client, seen, action, **more)

    return run


@pytest.fixture
def current(client, spec):
    def run(**target):
        answer = client.get(f"{API}/promoted", params={"model": spec["model"], **target})
        return answer.json()["candidate"]["id"] if answer.is_success else None

    return run


def history(client, **filters):
    return client.get(f"{API}/promotions", params=filters).json()["items"]


def protected(workspace, search_id):
    in_use = pruning.folders_in_use(workspace)
    with workspace.db.read() as session:
        portfolio = Portfolio(session, session.get(SearchRow, search_id))
        return pruning.protected(session, portfolio, in_use)


@pytest.mark.parametrize(
    "database_url", ["sqlite", pytest.param("postgres", marks=pytest.mark.slow)], indirect=True
)
def test_a_promotion_replaces_only_that_of_its_target(client, build, decide, current):
    (hopper, newer), (blackwell,) = build("fp8", "w8a16", gpu="H100"), build(gpu="B200")
    assert decide(hopper).json()["promoted_for"] == ["vllm-h100"]
    assert decide(blackwell, replaces=0).status_code == 201
    assert (current(target="vLLM H100"), current()) == (hopper["id"], blackwell["id"])

    assert "already promoted for vllm-h100" in decide(hopper).text
    assert decide(hopper, target="Canary").json()["promoted_for"] == ["canary", "vllm-h100"]
    preview = client.get(f"{API}/candidates/{newer['id']}/promotion?target=canary").json()
    assert (preview["latest"]["candidate_id"], preview["obstacles"]) == (hopper["id"], [])
    assert decide(newer, target="canary", replaces=blackwell["id"]).status_code == 409
    assert decide(newer, target="canary", replaces=hopper["id"]).status_code == 201
    assert {each["target"]: each["candidate_id"] for each in history(client, current=True)} == {
        "canary": newer["id"],
        "vllm-b200": blackwell["id"],
        "vllm-h100": hopper["id"],
    }
    assert [each["standing"] for each in history(client, target="canary")] == [
        "promoted",
        "replaced",
    ]
    assert decide(hopper, "reject", target="canary").status_code == 422
    assert decide(hopper, target="<b>").status_code == 422

    decide(hopper, "reject")  # which ends all of its promotions, for good
    assert decide(hopper, target="other").json()["promoted_for"] == ["other"]
    assert current(target="vllm-h100") is None


@pytest.mark.slow
def test_going_back_and_releasing(client, workspace, build, decide, current):
    (old,), (new,) = build(), build("w8a16")
    release = f"{API}/candidates/{old['id']}/release"
    assert "never promoted" in client.post(release).text
    decide(old)
    assert "is promoted for vllm" in client.get(release).json()["kept"][0]["reason"]
    assert client.post(release).status_code == 409
    decide(new)
    second, first = history(client)
    assert [(each["can_restore"], each["can_release"]) for each in (first, second)] == [
        (True, True),
        (False, False),
    ]

    def restore(promotion):
        return client.post(f"{API}/promotions/{promotion['id']}/restore", json={"reason": "Back."})

    back = restore(first).json()
    assert (back["standing"], back["decision"]["reason"]) == ("promoted", "Back.")
    assert (current(), restore(first).status_code) == (old["id"], 409)
    restore(second).raise_for_status()
    assert "Release its files" in protected(workspace, old["search_id"])[old["id"]]

    shown = client.get(release).json()
    assert (shown["candidates"], Path(old["checkpoint_path"]).exists()) == ([old["id"]], True)
    assert client.post(release).json() == shown
    assert not Path(old["checkpoint_path"]).exists() and Path(new["checkpoint_path"]).exists()
    assert protected(workspace, old["search_id"]) == {}
    assert (history(client)[-1]["released"], history(client)[-1]["can_restore"]) == (True, False)
    assert "Rebuild it first" in restore(first).text

    client.post(f"{API}/candidates/{old['id']}/rebuild").raise_for_status()
    drain(workspace, Sharded())
    assert (restore(first).status_code, current()) == (201, old["id"])

    with workspace.db.write() as session:  # as deleting a search does
        session.execute(delete(DecisionRow).filter_by(search_id=old["search_id"]))
    assert current() is None


@pytest.mark.slow
def test_pruning_keeps_what_another_search_is_made_from(client, workspace, build, decide):
    (built,) = build()
    decide(built, "reject")
    prune = f"{API}/searches/{built['search_id']}/prune"
    assert built["id"] in client.get(prune).json()["candidates"]
    build(model=built["checkpoint_path"])
    (kept,) = client.post(prune).json()["kept"]
    assert kept["reason"] == "The checkpoint is the model of search 2."
    assert Path(built["checkpoint_path"]).exists()


A10 = {"name": "A10 G", "compute_capability": 8.6, "memory_gb": 24}
A10 |= {"gb_per_second": 600, "bf16_tflops": 125}


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
@pytest.mark.slow
def test_a_promotion_that_was_replaced_before_the_upgrade_stays_replaced(
    database, request, monkeypatch
):
    migrate = Database.migrate

    def give_both_searches_one_model_and_two_gpus(db):
        with db.write() as session:
            for search_id, setup in ((1, {"gpu": "H100"}), (2, {"runtime": "sglang", "gpu": A10})):
                stored = session.scalar(text(f"SELECT target FROM searches WHERE id = {search_id}"))
                change = text("UPDATE searches SET model = 'm', target = :target WHERE id = :id")
                target = json.dumps(json.loads(stored) | setup)
                session.execute(change, {"target": target, "id": search_id})
        migrate(db)

    monkeypatch.setattr(Database, "migrate", give_both_searches_one_model_and_two_gpus)
    postgres = request.getfixturevalue("postgres") if database == "postgres" else None
    with restored("0005", postgres) as home:
        listed = promotions.list_promotions(home, schemas.PromotionFilter()).items
        assert [(each.candidate_id, each.target, each.standing) for each in listed] == [
            (8, "sglang-a10-g", "promoted"),
            (2, "vllm-h100", "replaced"),
        ]
        assert [promotions.preview(home, each.candidate_id).target for each in listed] == [
            each.target for each in listed
        ]
        assert promotions.get_promotion(home, "m").candidate.id == 8
        with pytest.raises(NotFound, match="replaced since"):
            promotions.get_promotion(home, "m", "vllm-h100")
        assert listed[1].can_restore
