"""Keeps other websites away from a server without accounts, and bounds request bodies."""

import ipaddress
import re

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from quantfront.api.errors import error_response, refusal
from quantfront.services.errors import Forbidden

MAX_BODY_BYTES = 100_000


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class RequestGuard:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refused = _check(Headers(scope=scope)) if scope["type"] == "http" else None
        await (refused or self._app)(scope, receive, send)


def _check(headers: Headers) -> Response | None:
    host = headers.get("host", "")
    if not is_loopback(re.sub(r":\d+$", "", host)):
        return refusal(Forbidden("This server answers only as localhost."))
    if headers.get("origin") not in (None, f"http://{host}"):
        return refusal(Forbidden("Requests from other sites are refused."))
    if "transfer-encoding" in headers:
        return error_response(411, "length_required", "Send the body with a Content-Length.")
    if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
        return error_response(413, "too_large", f"A body may hold {MAX_BODY_BYTES:,} bytes.")
    return None
