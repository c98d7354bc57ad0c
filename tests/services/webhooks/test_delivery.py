"""How webhooks reach a receiver that is slow, down or moved, from several processes."""

import base64
import logging
import ssl
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import update
from standardwebhooks import WebhookVerificationError

from quantfront.cli.workspace import read_settings
from quantfront.services.actors import local_user
from quantfront.services.errors import InvalidInput
from quantfront.services.jobs import slots
from quantfront.services.jobs.reconciler import reconciling
from quantfront.services.searches import lifecycle
from quantfront.services.webhooks import deliveries, outbox, sender, transport
from quantfront.services.workspace import Workspace
from quantfront.store.columns import now
from quantfront.store.webhooks import DeliveryRow, ReceiverRow
from tests.support.database import everything_stored
from tests.support.waiting import until
from tests.support.webhook_receiver import SECRET, TOKEN, Receiver
from tests.support.workers import SLOT

HOOKS = "/api/v1/webhooks"
OTHER_SECRET = "whsec_" + base64.b64encode(b"another secret of 26 bytes").decode()


def queue(workspace, name="ci"):
    deliveries.send_test(workspace, local_user(), name)


def latest(client):
    return client.get(f"{HOOKS}/deliveries").json()["items"][0]


def change(workspace, table, **values):
    with workspace.db.write() as session:
        session.execute(update(table).values(**values))


def seconds_to_wait(delivery):
    due = datetime.fromisoformat(delivery["next_attempt_at"])
    return (due - datetime.now(UTC)).total_seconds()


def test_delays_grow_until_it_is_given_up_and_an_admin_sends_it_again(receiver, workspace, client):
    receiver.answers = [(500, {})] * 11
    client.post(f"{HOOKS}/CI/test").raise_for_status()
    for delay in (5, 30, 120, 600, 1800, 7200, 18_000, 43_200, 86_400, 86_400):
        sender.flush(workspace)
        assert delay - 3 < seconds_to_wait(latest(client)) <= 1.1 * delay
        assert outbox.lease(workspace.db, "ci") is None
        change(workspace, DeliveryRow, due_at=0)
    sender.flush(workspace)
    (failed,) = client.get(f"{HOOKS}/deliveries?state=Failed&receiver=CI").json()["items"]
    assert (failed["attempts"], failed["status"], failed["next_attempt_at"]) == (11, 500, None)
    (listed,) = client.get(HOOKS).json()["items"]
    assert (listed["failed"], listed["last_error"]) == (1, failed["error"])

    client.post(f"{HOOKS}/deliveries/1/retry").raise_for_status()
    sender.flush(workspace)
    assert (latest(client)["state"], latest(client)["error"]) == ("delivered", None)
    assert receiver.ids == [failed["message_id"]] * 12
    assert receiver.messages() == receiver.messages()[:1] * 12
    assert client.post(f"{HOOKS}/deliveries/1/retry").status_code == 409
    assert client.post(f"{HOOKS}/unlisted/test").status_code == 404


def test_a_receiver_may_ask_to_wait_or_to_stop(receiver, workspace, client):
    receiver.answers = [(429, {"Retry-After": "900"}), (410, {})]
    queue(workspace)
    sender.flush(workspace)
    assert seconds_to_wait(latest(client)) == pytest.approx(900, abs=10)
    queue(workspace)
    sender.flush(workspace)
    assert (latest(client)["state"], latest(client)["attempts"]) == ("failed", 1)


@pytest.mark.parametrize("status", [302, 307])
def test_a_redirect_is_a_failure(receiver, workspace, client, status):
    with Receiver() as elsewhere:
        receiver.answers = [(status, {"Location": elsewhere.url})]
        queue(workspace)
        sender.flush(workspace)
    assert (elsewhere.requests, latest(client)["state"]) == ([], "pending")
    assert "Redirects are not followed" in latest(client)["error"]


def test_no_url_or_secret_is_logged_stored_or_shown(list_receivers, workspace, client, caplog):
    caplog.set_level(logging.INFO)
    with Receiver() as up:
        with_password = up.url.replace("//", f"//user:{TOKEN}@")
        list_receivers(up=with_password, tls=up.url.replace("http:", "https:"))
        up.answers = [(500, {})]
        queue(workspace, "up")
        queue(workspace, "tls")
        sender.flush(workspace)
    assert up.requests[0][0]["Authorization"].startswith("Basic ")
    assert all(each["last_error"] for each in client.get(HOOKS).json()["items"])
    assert "to up, attempt 1: The receiver answered with HTTP status 500." in caplog.text
    pages = [client.get(path).text for path in (HOOKS, f"{HOOKS}/deliveries")]
    seen = repr([caplog.text, pages, everything_stored(workspace), workspace.settings])
    assert not [each for each in (TOKEN, SECRET[6:], f":{up.server_port}/") if each in seen]


def test_a_receiver_with_an_untrusted_certificate_gets_nothing(
    list_receivers, workspace, client, tmp_path, monkeypatch
):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = "openssl req -x509 -nodes -newkey ed25519 -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*command.split(), *names], check=True, capture_output=True)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(certificate, key)
    receiver = Receiver()
    receiver.socket = context.wrap_socket(receiver.socket, server_side=True)
    with receiver:
        list_receivers(ci=receiver.url.replace("http:", "https:"))
        queue(workspace)
        sender.flush(workspace)
        assert (receiver.requests, "TLS certificate" in latest(client)["error"]) == ([], True)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        client.post(f"{HOOKS}/deliveries/1/retry").raise_for_status()
        sender.flush(workspace)
    assert len(receiver.messages()) == 1


def test_secrets_can_be_rotated_and_kept_for_one_receiver(list_receivers, workspace):
    with Receiver() as shared, Receiver() as own:
        secrets = f"{SECRET} {OTHER_SECRET} Own={OTHER_SECRET.rstrip('=')}"
        list_receivers(secrets, shared=shared.url, own=own.url)
        queue(workspace, "shared")
        queue(workspace, "own")
        sender.flush(workspace)
    assert shared.messages() == shared.messages(secret=OTHER_SECRET) != []
    assert len(own.messages(secret=OTHER_SECRET)) == 1
    with pytest.raises(WebhookVerificationError):
        own.messages()


def test_an_event_outlives_its_process_which_need_not_list_the_receiver(
    receiver, workspace, client, started
):
    unaware = Workspace(workspace.settings.model_copy(update={"webhooks": {}}))
    with reconciling(unaware):
        lifecycle.cancel(unaware, local_user(), 1)
    unaware.db.engine.dispose()
    assert (receiver.requests, latest(client)["state"]) == ([], "pending")
    with reconciling(restarted := Workspace(workspace.settings)):
        (message,) = until(receiver.messages)
    restarted.db.engine.dispose()
    assert message["data"]["search"]["state"] == "cancelled"


@pytest.mark.both_databases
def test_an_attempt_whose_process_died_is_made_again(receiver, workspace, client):
    queue(workspace)
    abandoned = outbox.lease(workspace.db, "ci")
    sender.flush(workspace)
    assert receiver.requests == []
    assert client.post(f"{HOOKS}/deliveries/1/retry").status_code == 409
    before = deliveries.version(workspace)
    change(workspace, DeliveryRow, lease_until=1)
    sender.flush(workspace)
    outbox.record(workspace.db, abandoned, outbox.Outcome(500, "Late."))
    assert (len(receiver.messages()), latest(client)["error"]) == (1, None)
    assert deliveries.version(workspace) != before


@pytest.mark.both_databases
def test_several_servers_send_each_message_once(receiver, workspace):
    servers = [workspace, Workspace(workspace.settings), Workspace(workspace.settings)]
    for _ in range(12):
        queue(workspace)

    def send(server):
        while deliveries.list_receivers(server, local_user())[0].pending:
            sender.flush(server)
        server.db.engine.dispose()

    with ThreadPoolExecutor() as pool:
        list(pool.map(send, servers))
    assert len(receiver.ids) == len(set(receiver.ids)) == 12


def test_a_slow_receiver_holds_up_nothing(list_receivers, workspace, client):
    with Receiver() as slow, Receiver() as quick:
        list_receivers(slow=slow.url, quick=quick.url)
        slow.is_slow = True
        queue(workspace, "slow")
        with reconciling(workspace, [SLOT]):
            until(lambda: slow.requests)
            slots.withdraw(workspace, [SLOT])  # a write, which an open transaction would block
            workspace.db.jobs_changed.set()
            queue(workspace, "quick")
            until(lambda: quick.requests and slots.list_workers(workspace), 10)
            (waiting,) = client.get(f"{HOOKS}/deliveries?receiver=slow").json()["items"]
            assert (waiting["state"], waiting["error"]) == ("pending", None)
            slow.is_slow = False


def test_an_answer_that_never_ends_is_cut_off(receiver, workspace, client, monkeypatch):
    monkeypatch.setattr(transport, "TIMEOUT_SECONDS", 0.3)
    receiver.is_slow, start = True, time.monotonic()
    queue(workspace)
    sender.flush(workspace)
    assert latest(client)["error"] == "The receiver did not answer within 0.3 s."
    assert time.monotonic() - start < 5


@pytest.mark.both_databases
def test_a_receiver_that_nobody_lists_is_forgotten(receiver, workspace, client):
    queue(workspace)
    outbox.clean_up(workspace.db)
    assert latest(client)["state"] == "pending"
    change(workspace, ReceiverRow, listed_at=now() - timedelta(days=8))
    outbox.clean_up(workspace.db)
    assert (client.get(HOOKS).json()["items"], latest(client)["state"]) == ([], "failed")
    change(workspace, DeliveryRow, created_at=now() - timedelta(days=31))
    outbox.clean_up(workspace.db)
    assert client.get(f"{HOOKS}/deliveries").json()["total"] == 0


@pytest.mark.parametrize(
    ("receivers", "secret", "complaint"),
    [
        (f"https://a.example/{TOKEN}?a=b", SECRET, "WEBHOOKS: give NAME=URL"),
        (f"ci=ftp://a.example/{TOKEN}", SECRET, "WEBHOOKS: give NAME=URL"),
        (f"ci=https://a.example:{TOKEN}", SECRET, "WEBHOOKS: give NAME=URL"),
        ("ci=https://a.example CI=https://b.example", SECRET, "two receivers are called"),
        ("ci=https://a.example", "", "WEBHOOK_SECRET: the receiver ci has no secret"),
        ("ci=https://a.example", TOKEN, "WEBHOOK_SECRET: a secret is whsec_"),
        ("ci=https://a.example", "whsec_c2hvcnQ=", "24 to 64 random bytes"),
        ("ci=https://a.example", f"{SECRET} cj={SECRET}", "does not list"),
    ],
)
def test_bad_settings_are_refused_without_being_quoted(monkeypatch, receivers, secret, complaint):
    monkeypatch.setenv("QUANTFRONT_WEBHOOKS", receivers)
    monkeypatch.setenv("QUANTFRONT_WEBHOOK_SECRET", secret)
    with pytest.raises(InvalidInput, match=complaint) as refusal:
        read_settings()
    assert TOKEN not in f"{refusal.value} {refusal.value.__context__}"


def test_receivers_are_separated_by_spaces_or_commas(monkeypatch):
    listed = "a=https://a.example/?x=1,2,B=http://[::1]:81/b, c=https://c.example\n"
    monkeypatch.setenv("QUANTFRONT_WEBHOOKS", listed)
    monkeypatch.setenv("QUANTFRONT_WEBHOOK_SECRET", SECRET)
    assert {name: url.get_secret_value() for name, url in read_settings().webhooks.items()} == {
        "a": "https://a.example/?x=1,2",
        "b": "http://[::1]:81/b",
        "c": "https://c.example",
    }
