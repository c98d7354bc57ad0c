"""Send the queued webhooks of the receivers that this process lists, outside any transaction."""

import logging
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial

from quantfront.services.webhooks import outbox
from quantfront.services.workspace import Workspace
from quantfront.store.database import OUTAGE

log = logging.getLogger(__name__)

_POLL_SECONDS = 1
_FLUSH_SECONDS = 3  # how long a process that is about to exit goes on starting attempts
_UPKEEP_SECONDS = 3600


def keep_sending(workspace: Workspace, receiver: str, stop: threading.Event) -> None:
    """Send one receiver's deliveries as they become due, and any last ones once `stop` is set."""
    while not stop.is_set():
        outcome = _send_next(workspace, receiver)
        if not outcome:
            stop.wait(_POLL_SECONDS)
        elif outcome.error and stop.is_set():
            return  # the receiver is down, so another attempt would only delay the exit
    _send_due(workspace, receiver)


def flush(workspace: Workspace) -> None:
    """Send what is due now, before a command exits. What is not accepted stays in the queue."""
    with ThreadPoolExecutor() as pool:
        pool.map(partial(_send_due, workspace), workspace.settings.webhooks)


def keep_up(workspace: Workspace, stop: threading.Event) -> None:
    """Until `stop` is set, renew this process's receivers hourly, and clean up the queue."""
    while True:
        with _tried_again_later():
            outbox.register(workspace.db, workspace.settings.webhooks)
            outbox.clean_up(workspace.db)
        if stop.wait(_UPKEEP_SECONDS):
            return


def _send_due(workspace: Workspace, receiver: str) -> None:
    deadline = time.monotonic() + _FLUSH_SECONDS
    while time.monotonic() < deadline:
        outcome = _send_next(workspace, receiver)
        if not outcome or outcome.error:
            return


def _send_next(workspace: Workspace, receiver: str) -> outbox.Outcome | None:
    """Make one attempt at a receiver's oldest due delivery. Returns None if it made none."""
    from quantfront.services.webhooks import transport  # most commands need no HTTP client

    settings, outcome = workspace.settings, None
    with _tried_again_later():
        if not (delivery := outbox.lease(workspace.db, receiver)):
            return None
        message = delivery.message
        message.data.url = settings.public_url + message.data.url
        outcome = transport.post(
            settings.webhooks[receiver].get_secret_value(),
            settings.webhook_keys(receiver),
            delivery.message_id,
            message.model_dump_json().encode(),
        )
        if outcome.error:
            log.warning(
                "Webhook delivery %d to %s, attempt %d: %s",
                *(delivery.id, receiver, delivery.attempts, outcome.error),
            )
        outbox.record(workspace.db, delivery, outcome)
    return outcome


@contextmanager
def _tried_again_later() -> Iterator[None]:
    """Keep a background thread alive through an error. The reconciler reports database outages."""
    try:
        with suppress(*OUTAGE):
            yield
    except Exception as error:
        log.warning("Handling webhooks failed, and will be tried again: %r", error)
