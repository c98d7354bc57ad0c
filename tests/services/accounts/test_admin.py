"""What an admin can do about other users' tokens and locks."""

from datetime import UTC, datetime

import pytest

from quantfront.services.accounts import sessions
from quantfront.services.errors import Throttled, Unauthorized
from tests.fixtures.api import PASSWORD

API = "/api/v1"
HOME, OFFICE = "192.0.2.1", "2001:db8::1"  # only labels of attempts: nothing connects to them


@pytest.fixture
def admin(client_of):
    return client_of("admin", "admin")


@pytest.fixture
def member(client_of):
    return client_of("member", "member")


def mistype(workspace, names, address):
    for name in names:
        with pytest.raises(Unauthorized):
            sessions.log_in(workspace, name, "mistyped", address)


def locked_users(admin):
    listed = admin.get(f"{API}/users").json()["items"]
    return {each["name"]: each["locked_until"] for each in listed if each.get("locked_until")}


def changes(admin):
    events = admin.get(f"{API}/events?kind=user.changed").json()["items"]
    return [(each["author"], each["message"]) for each in events]


def test_an_admin_sees_and_revokes_a_users_token(admin, member):
    (token,) = admin.get(f"{API}/users/Member/tokens").json()["items"]
    assert token == member.get(f"{API}/tokens").json()["items"][0]
    assert admin.get(f"{API}/users/nobody/tokens").status_code == 404
    assert admin.delete(f"{API}/users/admin/tokens/{token['id']}").status_code == 404
    for _ in range(2):
        admin.delete(f"{API}/users/member/tokens/{token['id']}").raise_for_status()
    assert member.get(f"{API}/me").status_code == 401
    assert changes(admin) == [("admin", f"member: token {token['id']} revoked.")]


def test_an_admin_lifts_one_users_lock(admin, member, workspace):
    mistype(workspace, ["Member"] * 4 + ["admin"] * 5, HOME)
    assert list(locked_users(admin)) == ["admin"]
    mistype(workspace, ["member"], HOME)
    left = datetime.fromisoformat(locked_users(admin)["member"]) - datetime.now(UTC)
    assert left.total_seconds() == pytest.approx(900, abs=30)
    with pytest.raises(Throttled):
        sessions.log_in(workspace, "member", PASSWORD, HOME)

    admin.delete(f"{API}/users/member/lock").raise_for_status()
    assert sessions.log_in(workspace, "member", PASSWORD, HOME)
    assert list(locked_users(admin)) == ["admin"]
    assert changes(admin) == [("admin", "member: the lock after failed logins was lifted.")]


def test_resetting_a_password_lifts_the_lock(admin, member, workspace):
    mistype(workspace, ["member"] * 5, HOME)
    admin.patch(f"{API}/users/member", json={"password": "a new password"}).raise_for_status()
    assert sessions.log_in(workspace, "member", "a new password", HOME)


def test_an_admin_lifts_the_lock_on_an_address(admin, member, workspace):
    mistype(workspace, [f"user{number}" for number in range(30)], OFFICE)
    (lock,) = admin.get(f"{API}/locked-addresses").json()["items"]
    assert (lock["address"], locked_users(admin)) == (OFFICE, {})
    with pytest.raises(Throttled):
        sessions.log_in(workspace, "member", PASSWORD, OFFICE)
    admin.delete(f"{API}/locked-addresses/{OFFICE}").raise_for_status()
    assert sessions.log_in(workspace, "member", PASSWORD, OFFICE)
