"""A home made by each release still opens whole. Never make these files again."""

import json
import re

import pytest
from fastapi.testclient import TestClient
from sqlalchemy import select

from quantfront.cli.server import build_app
from quantfront.services.actors import local_user
from quantfront.services.searches import lifecycle
from quantfront.services.validation import parse_spec
from quantfront.store.models import CandidateRow, RoundRow, Row
from tests.stored.homes import PASSWORD, USER, restored
from tests.support.workers import drain

RELEASES = ["0005"]
# These are worked out when they are asked for, and a later release may word them differently.
WORDING = {"headline", "obstacles", "serve_command", "verdict_reason"}


@pytest.fixture(params=[(v, db) for v in RELEASES for db in ("sqlite", "postgres")], ids="-".join)
def home(request):
    version, database = request.param
    postgres = request.getfixturevalue("postgres") if database == "postgres" else None
    with restored(version, postgres) as workspace:
        yield workspace


@pytest.fixture
def client(home):
    token = (home.settings.home / "token.txt").read_text()
    headers = {"Authorization": f"Bearer {token}"}
    return TestClient(build_app(home), base_url="http://127.0.0.1/api/v1", headers=headers)


def read(home, name):
    return json.loads((home.settings.home / name).read_text())


def as_released(now, then):
    """`now`, without the fields that the release lacked and with the release's wording."""
    if isinstance(now, dict) and isinstance(then, dict):
        reworded = WORDING | {"message", "fix"} if "severity" in then else WORDING  # a finding
        return {
            key: then[key] if key in reworded else as_released(now[key], then[key])
            for key in then.keys() & now.keys()
        }
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(as_released, now, then))
    if isinstance(then, float) and now == pytest.approx(then, rel=1e-12):
        return then  # from Python 3.12 on, `sum` rounds less
    return now


def test_every_row_and_file_is_read(home):
    with home.db.read() as session:  # this parses every stored JSON value
        rows = {t.name: session.execute(select(t)).all() for t in Row.metadata.sorted_tables}
        rounds = session.scalars(select(RoundRow)).all()
        built = [row.checkpoint for row in session.scalars(select(CandidateRow)) if row.checkpoint]
    counted = ("searches", "candidates", "decisions", "reports", "integrations", "users")
    assert [len(rows[name]) for name in counted] == [2, 9, 3, 5, 1, 1]
    assert [home.artifacts.is_intact(checkpoint) for checkpoint in built] == [True] * 5
    sides = [side for each in rounds for side in (each.baseline, each.evaluation)]
    assert len(sides) == 42
    assert all(home.artifacts.outcomes(side).chunks for side in sides)


def test_the_api_answers_as_the_release_did(home, client):
    for path, then in read(home, "answers.json").items():
        assert as_released(client.get(path).json(), then) == then, path


def test_its_user_logs_in_and_sees_every_page(home):
    browser = TestClient(build_app(home), base_url="http://127.0.0.1")
    csrf = re.search(r'name="csrf" value="(\w+)"', browser.get("/login").text)[1]
    browser.post("/login", data={"name": USER, "password": PASSWORD, "csrf": csrf})
    pages = ["/", "/promoted", "/activity", "/jobs", "/jobs/1", "/integrations/1"]
    pages += [f"/searches/{i}" for i in (1, 2)] + [f"/candidates/{i}" for i in range(1, 10)]
    pages += [f"/api/v1/searches/1/{name}" for name in ("report.html", "portfolio.csv")]
    answers = {page: browser.get(page, follow_redirects=False) for page in pages}
    assert {page: each.status_code for page, each in answers.items()} == dict.fromkeys(pages, 200)


def test_its_spec_and_recipes_keep_their_identities(home, client):
    spec = read(home, "spec.json")
    again = client.post("/searches", json=spec, headers={"Idempotency-Key": "first"})
    assert again.json()["id"] == 1
    assert lifecycle.create_or_resume(home, local_user(), parse_spec(spec), home.settings.home) == 1
    added = [
        client.post("/searches/1/candidates", json={"recipe": recipe}).json()
        for recipe in (spec["recipes"][1], "fp8", "w4a16-nvfp4")
    ]
    assert [(each["repeat"], each["candidate_id"]) for each in added] == [
        (True, number) for number in (2, 3, 4)
    ]
    assert len(client.get("/searches/1").json()["candidates"]) == 6


def test_a_candidate_is_rerun_and_a_new_one_is_built(home, client):
    before = client.get("/candidates/2").json()
    rerun = {"action": "rerun", "evidence": before["evidence"]}
    assert client.post("/candidates/2/decisions", json=rerun).is_success
    fork = client.post("/candidates/3/fork", json={"axis": "mlp", "value": "bf16"}).json()
    drain(home)

    after = client.get("/candidates/2").json()
    assert (after["verdict"], after["decision"]) == ("pass", "promoted")
    sizes = [{each["name"]: each["n"] for each in side["benchmarks"]} for side in (before, after)]
    assert sizes == [
        {"choices.csv": 128, "answers.jsonl": 32, "text.txt": 4064},
        {"choices.csv": 192, "answers.jsonl": 48, "text.txt": 6096},
    ]
    assert client.get(f"/candidates/{fork['candidate_id']}").json()["verdict"] == "pass"
