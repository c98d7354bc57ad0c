import re

import pytest

from quantfront.services.accounts import sessions, users
from quantfront.services.errors import Unauthorized
from quantfront.services.webhooks import outbox
from tests.fixtures.api import PASSWORD
from tests.support.webhook_receiver import SECRET, Receiver


def test_users_and_tokens(cli, monkeypatch):
    assert cli("user", "add", "First", "--role", "viewer", typed="long enough\n" * 2).exit_code == 0
    assert cli("user", "add", "second", "--password-stdin", typed="short\n").exit_code == 2
    assert re.fullmatch(r"qf_\S{43}\n", cli("token", "first", "--label", "nightly").stdout)
    assert cli("token", "first", "--list").stdout.endswith("\tactive\tnightly\n")
    cli("user", "set", "first", "--role", "admin", "--disable")
    monkeypatch.setenv("QUANTFRONT_SERVER", "http://127.0.0.1:1")
    listed = cli("user", "list")
    assert listed.stdout == "first\tadmin\tdisabled\n"
    assert "not QUANTFRONT_SERVER" in listed.stderr


def test_a_missing_token_is_asked_for_by_its_option(cli, served, workspace):
    users.add_user(workspace, "member", "member", PASSWORD)
    with served() as address:
        assert "--token" in cli("list", "--server", address).stderr


def test_an_admin_revokes_a_token_and_lifts_a_lock(run, invoke, workspace, monkeypatch):
    for name, role in (("a.d.min", "admin"), ("member", "member")):
        users.add_user(workspace, name, role, PASSWORD)
    monkeypatch.setenv("QUANTFRONT_TOKEN", users.create_token(workspace, "a.d.min"))
    users.create_token(workspace, "member", "laptop")
    for _ in range(5):
        with pytest.raises(Unauthorized):
            sessions.log_in(workspace, "member", "mistyped", "127.0.0.1")

    assert "member\tmember\tlocked\n" in invoke("user", "list").stdout
    invoke("user", "unlock", "member", "--address", "127.0.0.1")
    assert sessions.log_in(workspace, "member", PASSWORD, "127.0.0.1")
    (token,) = run("token", "member", "--list")["items"]
    invoke("token", "member", "--revoke", token["id"])
    assert run("token", "member", "--list")["items"][0]["revoked"]
    assert run("token", "a.d.min", "--list")["total"] == 1
    invoke("user", "unlock", "..", exits=2)


def test_webhooks_are_tested_listed_and_sent_again(cli, served, workspace, monkeypatch):
    with Receiver() as receiver:
        monkeypatch.setenv("QUANTFRONT_WEBHOOKS", f"ci={receiver.url}")
        monkeypatch.setenv("QUANTFRONT_WEBHOOK_SECRET", SECRET)
        outbox.register(workspace.db, ["ci"])
        receiver.answers.append((500, {}))
        cli("webhooks", "--test", "ci")
        assert len(receiver.messages("webhook.test")) == 1  # with no server running
        with served() as address:
            assert "500" in cli("webhooks", "--state", "pending", "--server", address).stdout
            assert cli("webhooks", "--retry", 1, "--server", address).exit_code == 0
            assert cli("webhooks", "--test", "other", "--server", address).exit_code == 2
        cli("list")
        assert "delivered, after 2 attempts" in cli("webhooks").stdout
