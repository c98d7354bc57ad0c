"""Naming, finding and cloning searches, and comparing their candidates."""

from pathlib import Path

import pytest

from quantfront.services.actors import local_user
from quantfront.services.searches import lifecycle
from quantfront.services.validation import parse_spec
from tests.support.scripted import Scripted, scripted_spec
from tests.support.workers import drain

SEARCHES = "/api/v1/searches"


@pytest.fixture
def spec(spec):
    return spec | {"budget": {"candidates": 2}}


@pytest.mark.both_databases
def test_a_search_is_found_by_its_name_in_any_case(client, started, spec):
    def found(**filters):
        page = client.get(SEARCHES, params=filters).json()
        return [each["name"] for each in page["items"]], page["archived_matches"]

    client.post(SEARCHES, json=spec | {"name": "Größe für H100"}).raise_for_status()
    assert (
        client.put(f"{started}/name", json={"name": " GRÖSSE 50% "}).json()["name"] == "GRÖSSE 50%"
    )
    assert found(text="größe", state="Running") == (["Größe für H100", "GRÖSSE 50%"], 0)
    assert found(text="%") == (["GRÖSSE 50%"], 0)
    client.post(f"{started}/cancel").raise_for_status()
    client.put(f"{started}/archived", json={"archived": True}).raise_for_status()
    assert (found(text="50"), found(text="h100")) == (([], 1), (["Größe für H100"], 0))
    assert found(text="50", archived=True) == (["GRÖSSE 50%"], 0)
    assert client.put(f"{started}/name", json={"name": ""}).json() == {"name": None}
    refusal = client.put(f"{started}/name", json={"name": "a\nb"}).json()["error"]
    assert refusal["problems"][0]["field"] == "name"


@pytest.mark.slow
def test_a_spec_resumes_its_search_under_a_new_name_and_never_a_clone(client, workspace, spec):
    def run(name):
        named = parse_spec(spec | {"name": name})
        return lifecycle.create_or_resume(workspace, local_user(), named, Path.cwd())

    assert run("first") == 1
    assert client.post(f"{SEARCHES}/1/clones").json()["cloned_from"] == 1
    assert run("second") == 1
    assert client.get(f"{SEARCHES}/1").json()["name"] == "second"
    drain(workspace, Scripted())
    assert client.get(f"{SEARCHES}/2").json()["recommended"]


@pytest.mark.slow
def test_a_clone_asks_for_the_same_work_and_can_be_compared(client, workspace, spec, tmp_path):
    def builds():
        def answer(request, artifacts):
            asked.append(request)
            return Scripted()(request, artifacts)

        asked = []
        drain(workspace, answer)
        return {request.model_dump_json() for request in asked if request.kind == "quantize"}

    mine = {"name": "Mine", "format": "nvfp4", "families": {"attention": "fp8"}}
    first = client.post(SEARCHES, json=spec | {"recipes": [mine]}).headers["Location"]
    built = builds()
    body = {
        "name": "Loose",
        "changes": {"limit": 8, "gpu": "B200", "budget": {"worker_minutes": 9}},
    }
    once = {"json": body, "headers": {"Idempotency-Key": "k"}}
    assert [client.post(f"{first}/clones", **once).json()["id"] for _ in "ab"] == [2, 2]
    assert builds() == built
    one, two = (client.get(f"{SEARCHES}/{key}").json() for key in (1, 2))
    assert (two["name"], two["target"]["budget"]["candidates"]) == ("Loose", 2)
    assert "Mine" in [each["name"] for each in two["candidates"]]

    ids = [one["recommended"], two["recommended"]]
    compared = client.get("/api/v1/candidate-comparison", params={"ids": ids}).json()
    assert [(c["candidate"]["id"], c["search"]["id"]) for c in compared["columns"]] == [
        (ids[0], 1),
        (ids[1], 2),
    ]
    assert compared["benchmarks"] == [
        {"name": "python-docs", "same_items": True, "same_limit": False}
    ]
    codes = [each["code"] for each in compared["findings"]]
    assert codes == ["other-limits", "other-deployment", "loosened-after-results"]
    more = {"add": [{"name": "python-docs", "items": 30}]}
    client.post(f"{first}/amendments", json=more).raise_for_status()
    compared = client.get("/api/v1/candidate-comparison", params={"ids": ids}).json()
    codes = [each["code"] for each in compared["findings"]]
    assert ("other-items" in codes, codes.count("loosened-after-results")) == (True, 2)

    (tmp_path / "other").mkdir()
    other = client.post(SEARCHES, json=scripted_spec(tmp_path / "other")).headers["Location"]
    drain(workspace, Scripted(), most=20)
    ids[1] = client.get(other).json()["candidates"][0]["id"]
    refusal = client.get("/api/v1/candidate-comparison", params={"ids": ids})
    assert refusal.status_code == 422 and "candidates of one model" in refusal.text


@pytest.mark.slow
@pytest.mark.both_databases
def test_a_clone_hides_no_loosening(client, workspace, spec):
    def clone(search_id, **changes):
        return client.post(f"{SEARCHES}/{search_id}/clones", json={"changes": changes}).json()

    def loosened(search):
        return [each["text"] for row in search["history"] for each in row["changes"]]

    client.post(SEARCHES, json=spec | {"limit": 3, "rule": "certified"}).raise_for_status()
    early = clone(1, limit=4)
    assert loosened(early) == []  # no result has come yet
    client.post(f"{SEARCHES}/{early['id']}/cancel").raise_for_status()
    drain(workspace, Scripted())
    same = clone(1, limit=2.5, gpu="B200")
    assert loosened(same) == []
    assert loosened(clone(1, reruns=0)) == ["The number of planned reruns goes from 1 to 0."]

    looser = clone(1, limit=8, rule="measured")
    changes = [
        "The limit on python-docs is loosened from 3 pp to 8 pp.",
        "The rule goes from certified to measured.",
    ]
    second = clone(looser["id"])
    assert loosened(looser) == loosened(second) == changes
    report = client.get(f"{SEARCHES}/{second['id']}/report.md").text
    assert "**Loosened after the results came.**" in report
    # This clone has no results of its own yet.
    assert client.post(f"{SEARCHES}/{same['id']}/amendments", json={"limit": 8}).json()["loosened"]


def test_a_bad_clone_names_its_fields(client, started):
    def fields(**changes):
        refusal = client.post(f"{started}/clones", json={"changes": changes}).json()["error"]
        return [each["field"] for each in refusal["problems"]]

    assert fields(model="org/other") == ["changes.model"]
    assert fields(limit=0.001) == ["changes.limit"]
    assert fields(limit=-1, budget={"candidates": "x"}) == [
        "changes.limit",
        "changes.budget.candidates",
    ]
    assert client.get(SEARCHES).json()["total"] == 1


def test_a_clone_is_refused_a_runtime_that_cannot_score_it(client, spec):
    client.post(SEARCHES, json=spec | {"score_in": "runtime"}).raise_for_status()
    refusal = client.post(f"{SEARCHES}/1/clones", json={"changes": {"runtime": "trtllm"}})
    (problem,) = refusal.json()["error"]["problems"]
    assert (problem["field"], "needs a server" in problem["message"]) == ("changes.runtime", True)
