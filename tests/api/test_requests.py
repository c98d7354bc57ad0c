from itertools import product

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import event

from quantfront import schemas
from quantfront.core.jobs.messages import StepFailure
from quantfront.interop.data.text import BUILT_IN
from quantfront.services.jobs import claims
from quantfront.services.reports.frontier_plot import frontier_plot
from quantfront.services.searches import queries as search_queries
from quantfront.store.models import Row
from tests.support import build
from tests.support.scripted import Scripted
from tests.support.workers import SLOT, drain


@pytest.mark.both_databases
def test_migrations_build_the_tables_of_the_models(workspace):
    with workspace.db.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Row.metadata) == []


def test_a_search_runs_to_a_confirmed_recommendation(client, workspace, started):
    assert client.get(started).json()["state"] == "running"
    queries, counts = [], []
    event.listen(workspace.db.engine, "before_cursor_execute", lambda *args: queries.append(args))
    for most in (1, 100):
        drain(workspace, Scripted(), most=most)
        queries.clear()
        search_queries.get_search(workspace, 1)
        counts.append(len(queries))
    assert counts[1] <= counts[0]  # however many candidates there are
    search = client.get(started).json()
    candidates = {c["id"]: c for c in search["candidates"]}
    best = candidates[search["recommended"]]
    passes = [c["active_bytes"] for c in candidates.values() if c["verdict"] == "pass"]
    assert (search["state"], best["active_bytes"], best["confirmed"]) == (
        "finished",
        min(passes),
        True,
    )
    assert search["headline"].startswith(f"{best['name']} is the cheapest passing recipe")
    assert client.get("/api/v1/searches").json()["items"][0]["headline"] == search["headline"]
    formats = client.get(f"/api/v1/candidates/{best['id']}/formats").json()
    assert set(formats.values()) == {"fp8", "w4a16-nvfp4"}


def test_nothing_is_recommended_when_nothing_passes(client, workspace, started):
    drain(workspace, Scripted(lambda bits, index: (300, 0)))
    search = client.get(started).json()
    assert (search["state"], search["recommended"]) == ("finished", None)
    assert search["headline"] == "No recipe passes, so nothing is recommended."


def test_a_baseline_that_cannot_show_a_loss_stops_the_search(client, workspace, spec):
    address = client.post("/api/v1/searches", json=spec | {"limit": 30}).headers["Location"]
    drain(workspace, Scripted())
    search = client.get(address).json()
    assert (search["state"], len(search["candidates"])) == ("blocked", 1)
    assert "cannot show a loss" in search["headline"]


def test_a_model_that_does_not_fit_the_family_costs_one_job(client, workspace, started):
    worker = Scripted()
    worker.structure = build.structure(mlp=100)
    drain(workspace, worker)
    search = client.get(started).json()
    assert (search["state"], len(search["jobs"])) == ("blocked", 1)
    assert "multiples of 16" in search["headline"]


@pytest.mark.parametrize(
    ("done", "database_url"),
    [(0, "sqlite"), (4, "postgres"), (17, "sqlite")],
    indirect=["database_url"],
)
def test_a_cancelled_search_resumes_to_the_same_end(client, workspace, started, done):
    drain(workspace, Scripted(), most=done)
    running = claims.claim(workspace, SLOT)
    assert client.post(f"{started}/cancel").json()["state"] == "cancelled"
    assert not claims.heartbeat(workspace, running)
    assert claims.claim(workspace, SLOT) is None
    assert client.post(f"{started}/cancel").status_code == 409
    assert client.post(f"{started}/resume").json()["state"] == "running"
    drain(workspace, Scripted())
    assert client.get(started).json()["headline"].startswith("AutoQuantize 6.25 bits is")
    assert client.post(f"{started}/resume").status_code == 409


@pytest.mark.parametrize(
    "done", [0, 1, 12, *(pytest.param(n, marks=pytest.mark.slow) for n in (2, 3, 4, 7, 11, 14, 17))]
)
def test_any_failed_job_is_no_verdict_and_can_be_resumed(client, workspace, started, done):
    drain(workspace, Scripted(), most=done)
    claims.fail(workspace, claims.claim(workspace, SLOT), StepFailure(message="Disk full."))
    drain(workspace, Scripted())
    search = client.get(started).json()
    assert search["state"] in ("failed", "finished")
    assert "did not finish" in search["headline"]
    assert all(c["bits"] < 6 for c in search["candidates"] if c["verdict"] == "fail")
    assert (
        client.get("/searches/1").status_code == client.get("/searches/1/pulse").status_code == 200
    )
    client.post(f"{started}/resume")
    drain(workspace, Scripted())
    search = client.get(started).json()
    assert search["headline"].startswith("AutoQuantize 6.25 bits is")
    assert len(search["candidates"]) == 11  # the failure did not send the search another way


def test_the_plot_shows_each_candidates_worst_benchmark(workspace, client, spec):
    benchmarks = [{"name": name, "items": 20, "limit": 1 + i} for i, name in enumerate(BUILT_IN)]
    client.post("/api/v1/searches", json=spec | {"benchmarks": benchmarks})
    drain(workspace, Scripted())
    plot = frontier_plot(search_queries.get_search(workspace, 1))
    cheapest = plot.points[0]
    assert (plot.limit, cheapest.drop) == (100, 500)  # 5 pp, in percent of a limit of 1 pp
    assert (cheapest.kind, cheapest.on_frontier) == ("fail", True)
    assert [point.kind for point in plot.points if point.recommended] == ["pass"]


@pytest.mark.both_databases
def test_what_does_not_exist_has_the_same_error_shape(client):
    for kind, number in product(("searches", "candidates", "jobs", "other"), (7, 10**30)):
        response = client.get(f"/api/v1/{kind}/{number}")
        assert (response.status_code, response.json()["error"]["code"]) == (404, "not_found")


@pytest.mark.parametrize("headers", [{"Origin": "http://other.example"}, {"Origin": "null"}])
def test_other_sites_are_refused(client, started, headers):
    assert client.post(f"{started}/cancel", headers=headers).status_code == 403
    assert client.get("/", headers=headers).status_code == 403
    assert client.get(started).json()["state"] == "running"


def test_input_past_a_limit_is_refused(client, spec):
    def post(**body):
        return client.post("/api/v1/searches", **body)

    assert post(json={"model": "a" * 200_000}).status_code == 413
    assert post(content=(b" " * 1000 for _ in range(200))).status_code == 413
    assert "nested 10 levels" in post(content="[" * 11 + "]" * 11).text
    assert "nested" not in post(json={"model": '\\"' + "[" * 50}).text
    assert "must match the pattern" in client.get("/api/v1/promoted?model=a&target=a;b").text
    assert "10000" in post(json=spec | {"budget": {"candidates": 10_001}}).text


def test_the_api_documents_itself(client):
    schema = client.get("/openapi.json").json()
    required = schema["components"]["schemas"]["Spec"]["required"]
    assert set(required) == {"model", "objective", "family", "benchmarks"}
    assert all(path.startswith("/api/v1/") for path in schema["paths"])
    assert "https://" not in client.get("/docs").text

    components = schema["components"]["schemas"]
    assert [name for name in components if "__" in name] == []  # no module path from a name clash
    routes = [route for path in schema["paths"].values() for route in path.values()]
    assert [route["operationId"] for route in routes if not route.get("description")] == []
    for name in components.keys() & set(schemas.__all__):
        own_fields = getattr(schemas, name).__annotations__
        described = [components[name], *(components[name]["properties"][f] for f in own_fields)]
        assert all(each.get("description") for each in described), name
