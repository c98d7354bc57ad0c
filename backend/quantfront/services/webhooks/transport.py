"""Sign one webhook and post it, as https://www.standardwebhooks.com specifies.

A receiver's URL may hold a token. So no log record, no library's error text and no part of the
answer but its status leaves this module.
"""

import asyncio
import base64
import hmac
import logging
import socket
import ssl
import time
from collections.abc import Sequence
from contextvars import ContextVar

import httpx2

from quantfront.services.webhooks.outbox import Outcome

TIMEOUT_SECONDS = 15.0  # for the whole attempt, however slowly the receiver's bytes come

_is_posting = ContextVar("is_posting", default=False)
# httpx logs the URL of each request at the INFO level.
logging.getLogger("httpx2").addFilter(lambda record: not _is_posting.get())


def post(url: str, keys: Sequence[bytes], message_id: str, body: bytes) -> Outcome:
    """Make one attempt at a delivery, signed with each of `keys`. Redirects are not followed."""
    timestamp = str(int(time.time()))
    signed = f"{message_id}.{timestamp}.".encode() + body
    signatures = (base64.b64encode(hmac.digest(key, signed, "sha256")).decode() for key in keys)
    headers = {
        "content-type": "application/json",
        "user-agent": "Quantfront",
        "webhook-id": message_id,
        "webhook-timestamp": timestamp,
        "webhook-signature": " ".join(f"v1,{each}" for each in signatures),
    }
    try:
        return _outcome(asyncio.run(_request(url, headers, body)))
    except TimeoutError:
        return Outcome(error=f"The receiver did not answer within {TIMEOUT_SECONDS:g} s.")
    except Exception as error:
        return Outcome(error=_describe(error))


async def _request(url: str, headers: dict[str, str], body: bytes) -> httpx2.Response:
    """Post, and return the answer without reading its body.

    This is asynchronous because httpx's own timeouts limit each read, and not their sum.
    """
    _is_posting.set(True)
    async with (
        httpx2.AsyncClient(follow_redirects=False, timeout=None) as client,
        asyncio.timeout(TIMEOUT_SECONDS),
        client.stream("POST", url, headers=headers, content=body) as response,
    ):
        return response


def _outcome(response: httpx2.Response) -> Outcome:
    status = response.status_code
    if response.is_success:
        return Outcome(status)
    error = f"The receiver answered with HTTP status {status}."
    if response.is_redirect:
        error += " Redirects are not followed, so list the final URL."
    asked = response.headers.get("retry-after", "")
    seconds = float(asked) if asked.isascii() and asked.isdecimal() else 0
    return Outcome(status, error, is_final=status == httpx2.codes.GONE, retry_after=seconds)


def _describe(error: Exception) -> str:
    """Say why a request failed, from the types of the error and its causes."""
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, ssl.SSLCertVerificationError):
            return "The receiver's TLS certificate is expired, untrusted or for another host."
        if isinstance(cause, socket.gaierror):
            return "The receiver's host name was not found."
        cause = cause.__cause__ or cause.__context__
    if isinstance(error, httpx2.ConnectError):
        return "No connection to the receiver could be made."
    return f"The request to the receiver failed with {type(error).__name__}."
