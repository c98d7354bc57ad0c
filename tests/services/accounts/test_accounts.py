import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from itertools import cycle

import pytest
from argon2 import PasswordHasher
from fastapi.routing import iter_route_contexts
from fastapi.testclient import TestClient
from sqlalchemy import update

from quantfront.cli.server import serving
from quantfront.services.accounts import users
from quantfront.services.errors import Conflict, InvalidInput
from quantfront.store.columns import now
from quantfront.store.models import LoginAttemptRow, TokenRow, UserRow
from tests.fixtures.api import PASSWORD
from tests.support.database import everything_stored
from tests.support.scripted import Scripted
from tests.support.workers import drain

OPEN = {"/healthz", "/readyz", "/login", "/static", "/static/plotly.min.js"}

FOR_ADMINS = re.compile(r"(/api/v1)?/(users|locked-addresses|webhooks)")


def every_route(app):
    routes = {
        (method, re.sub(r"\{.*?\}", "1", route.path))
        for route in iter_route_contexts(app.routes)
        for method in getattr(route, "methods", None) or ["GET"]
        if route.path not in OPEN
    }
    assert {("POST", "/api/v1/searches"), ("GET", "/searches/1/pulse"), ("GET", "/docs")} < routes
    return sorted(routes)


def log_in(browser, name="member", password=PASSWORD, to="/"):
    csrf = re.search(r'name="csrf" value="(\w+)"', browser.get("/login").text)[1]
    form = {"name": name, "password": password, "csrf": csrf}
    return browser.post("/login", params={"next": to}, data=form)


@pytest.fixture
def member(client_of):
    return client_of("member", "member")


@pytest.fixture
def finished_search(member, workspace, spec):
    one_of_each = {"budget": {"candidates": 2}}  # FP8 passes, and NVFP4 fails
    member.post("/api/v1/searches", json=spec | one_of_each).raise_for_status()
    drain(workspace, Scripted())


def test_every_route_refuses_a_stranger(app, stranger, member):
    guesses = [{}, {"Authorization": "Bearer qf_guess"}, {"Cookie": "quantfront_session=guess"}]
    for (method, path), headers in zip(every_route(app), cycle(guesses)):
        assert stranger.request(method, path, headers=headers).status_code == 401, path
    page = stranger.get("/searches/1", headers={"Accept": "text/html"})
    assert page.headers["Location"] == "/login?next=/searches/1"


@pytest.mark.usefixtures("finished_search")
def test_a_viewer_reads_everything_and_writes_nothing(app, workspace, member, client_of):
    viewer = client_of("viewer", "viewer")
    before = everything_stored(workspace)
    own_account = {("POST", "/logout"), ("POST", "/api/v1/tokens"), ("PUT", "/api/v1/me/password")}
    for method, path in sorted(set(every_route(app)) - own_account):
        status = viewer.request(method, path, json={}).status_code
        if method in ("GET", "HEAD") and not FOR_ADMINS.match(path):
            assert status not in (401, 403, 500), path
        else:  # another user's token is not theirs to see
            assert status == (404 if path == "/api/v1/tokens/1" else 403), path
    assert everything_stored(workspace) == before


def test_a_member_is_refused_on_every_route_for_admins(app, member):
    routes = [route for route in every_route(app) if FOR_ADMINS.match(route[1])]
    assert ("PATCH", "/api/v1/users/1") in routes
    for method, path in routes:
        assert member.request(method, path, json={}).status_code == 403, path


def test_a_name_that_could_never_log_in_is_refused(workspace):
    with pytest.raises(InvalidInput, match="A name has"):
        users.add_user(workspace, "İpek", "member", PASSWORD)  # lower case adds a combining dot


@pytest.mark.both_databases
def test_only_postgres_needs_a_login_before_the_first_user(workspace, stranger):
    embedded = workspace.db.is_embedded
    assert stranger.get("/api/v1/me").status_code == (200 if embedded else 401)
    if embedded:
        assert stranger.get("/", headers={"Host": "other.example"}).status_code == 403
        with pytest.raises(InvalidInput, match="loopback"), serving(workspace, "0.0.0.0", [0]):
            pass


def test_with_accounts_any_host_name_will_do(member):
    assert member.get("/api/v1/me", headers={"Host": "team.example"}).json()["name"] == "member"


@pytest.mark.usefixtures("finished_search")
def test_only_an_admin_overrides(member, client_of):
    failing = member.get("/api/v1/searches/1/candidates?verdict=fail").json()["items"][0]
    body = {"action": "promote", "evidence": failing["evidence"], "override": True, "reason": "a"}
    address = f"/api/v1/candidates/{failing['id']}/decisions"
    assert member.post(address, json=body).status_code == 403
    (decision,) = client_of("root", "admin").post(address, json=body).json()["decisions"]
    assert (decision["author"], decision["override"]) == ("root", True)


@pytest.mark.both_databases
@pytest.mark.usefixtures("finished_search")
def test_two_people_decide_at_once_and_one_gets_409(member, client_of):
    people = {"promote": member, "reject": client_of("second", "member")}
    for seen in member.get("/api/v1/searches/1/candidates?verdict=pass").json()["items"]:

        def decide(action, seen=seen):
            body = {"action": action, "evidence": seen["evidence"]}
            return people[action].post(f"/api/v1/candidates/{seen['id']}/decisions", json=body)

        with ThreadPoolExecutor(2) as pool:
            assert sorted(answer.status_code for answer in pool.map(decide, people)) == [201, 409]
        assert len(member.get(f"/api/v1/candidates/{seen['id']}").json()["decisions"]) == 1


def test_secrets_are_stored_only_as_hashes(workspace, member, stranger):
    log_in(stranger)
    log_in(stranger, name=PASSWORD)
    stored = everything_stored(workspace)
    token = member.headers["Authorization"].removeprefix("Bearer ")
    assert "$argon2id$" in stored
    assert not any(s in stored for s in (PASSWORD, token, stranger.cookies["quantfront_session"]))


def test_a_token_is_revoked_only_by_its_owner(member, client_of):
    (token,) = member.get("/api/v1/tokens").json()["items"]
    address = f"/api/v1/tokens/{token['id']}"
    assert client_of("other", "member").delete(address).status_code == 404
    assert member.delete(address).status_code == 204
    assert member.get("/api/v1/me").status_code == 401


@pytest.mark.both_databases
def test_changes_to_a_user_apply_at_once(workspace, member, stranger):
    log_in(stranger)
    users.change_user(workspace, "Member", role="viewer")
    assert member.get("/api/v1/me").json()["role"] == "viewer"
    users.change_user(workspace, "member", password="another password")
    assert stranger.get("/api/v1/me").status_code == 401
    users.change_user(workspace, "member", disabled=True)
    assert member.get("/api/v1/me").status_code == 401
    assert log_in(stranger, password="another password").status_code == 401
    with pytest.raises(Conflict):
        users.add_user(workspace, "MEMBER", "admin", PASSWORD)


@pytest.mark.parametrize("change", [{"disabled": True}, {"password": "another password"}])
def test_disabling_or_a_reset_ends_logins_and_tokens_for_good(member, stranger, client_of, change):
    admin, viewer = client_of("chief", "admin"), client_of("viewer", "viewer")
    log_in(stranger)
    for body in (change, {"disabled": False}):
        admin.patch("/api/v1/users/member", json=body).raise_for_status()
    assert [each.get("/api/v1/me").status_code for each in (member, stranger)] == [401, 401]
    first = admin.get("/api/v1/events?kind=user.changed").json()["items"][-1]
    what = "disabled" if "disabled" in change else "password reset"
    assert (first["author"], first["search_id"], first["message"]) == (
        "chief",
        None,
        f"member: {what}. Revoked 1 login and 1 token.",
    )
    assert viewer.get("/api/v1/events?kind=user.changed").json()["total"] == 0
    assert [what in each.get("/activity").text for each in (admin, viewer)] == [True, False]


def test_tokens_that_were_stored_with_a_disabled_user_do_not_come_back(workspace, member):
    with workspace.db.write() as session:
        session.execute(update(UserRow).values(disabled=True))
    users.change_user(workspace, "member", disabled=False)
    assert member.get("/api/v1/me").status_code == 401


@pytest.mark.both_databases
def test_a_login_that_is_under_way_does_not_outlive_a_reset(
    workspace, member, stranger, monkeypatch
):
    verify = PasswordHasher.verify

    def verify_then_reset(*given):
        verify(*given)
        users.change_user(workspace, "member", password="another password")

    monkeypatch.setattr(PasswordHasher, "verify", verify_then_reset)
    assert log_in(stranger).status_code == 401


def test_a_browser_needs_its_csrf_token_to_log_in_and_to_write(member, stranger, spec):
    member.post("/api/v1/searches", json=spec).raise_for_status()
    form = {"name": "member", "password": PASSWORD}
    assert stranger.post("/login", data=form).status_code == 403
    entered = log_in(stranger, to="/searches/1")
    assert entered.headers["Location"] == "/searches/1"
    assert "HttpOnly" in entered.headers["Set-Cookie"]
    csrf = re.search(r'csrf-token" content="(\w+)"', stranger.get("/").text)[1]

    def tag(**headers):
        return stranger.put(
            "/api/v1/searches/1/tags", json={"tags": []}, headers=headers
        ).status_code

    assert (tag(), tag(**{"X-CSRF-Token": "0" * 64}), tag(**{"X-CSRF-Token": csrf})) == (
        403,
        403,
        200,
    )
    cookie = stranger.cookies["quantfront_session"]
    stranger.post("/logout", headers={"X-CSRF-Token": csrf})
    assert stranger.get("/", headers={"Cookie": f"quantfront_session={cookie}"}).status_code == 401


def test_a_login_never_leads_to_another_site(member, stranger):
    for to in ("//other.example", "https://other.example", "/\\other.example"):
        stranger.cookies.clear()
        assert log_in(stranger, to=to).headers["Location"] == "/", to


def test_a_session_expires(workspace, member, stranger):
    log_in(stranger)
    with workspace.db.write() as session:
        session.execute(update(TokenRow).values(created_at=now() - timedelta(days=15)))
    assert (stranger.get("/").status_code, member.get("/").status_code) == (401, 200)


@pytest.mark.both_databases
def test_guessing_is_throttled_without_locking_the_user_out(app, workspace, member, stranger):
    stranger.get("/login")
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(lambda i: log_in(stranger, password=f"guess {i}"), range(8))
    assert sorted(answer.status_code for answer in answers) == [401] * 5 + [429] * 3
    assert log_in(stranger).status_code == 429
    elsewhere = TestClient(app, "http://127.0.0.1", client=("127.0.0.2", 1), follow_redirects=False)
    assert log_in(elsewhere).status_code == 303
    with workspace.db.write() as session:
        session.execute(update(LoginAttemptRow).values(created_at=now() - timedelta(minutes=16)))
    assert log_in(stranger).status_code == 303
