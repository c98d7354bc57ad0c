"""Authentication and roles. This wraps the whole application, so a new route needs a login too."""

import ipaddress
import re
from urllib.parse import quote

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from quantfront.api.errors import outage_refusal, refusal
from quantfront.services.accounts import sessions, users
from quantfront.services.actors import Actor, local_user
from quantfront.services.errors import Forbidden, ServiceError, Unauthorized
from quantfront.services.workspace import Workspace
from quantfront.store.database import OUTAGE

_PUBLIC_PATHS = re.compile(r"/healthz|/readyz|/static/.+")
# A viewer may write to these paths, since they change only the viewer's own account.
_OWN_ACCOUNT = re.compile(r"/logout|/api/v1/(me/password|tokens(/\d+)?)")
_READ_METHODS = ("GET", "HEAD")


def is_loopback(host: str) -> bool:
    """Return True if a host name or address can be reached only from this machine."""
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class AccessControl:
    """Middleware that refuses a request, or else sets `request.state.actor` to its sender."""

    def __init__(self, app: ASGIApp, workspace: Workspace) -> None:
        self._app = app
        self._workspace = workspace

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        error_response = None
        if scope["type"] == "http" and not _PUBLIC_PATHS.fullmatch(scope["path"]):
            error_response = await run_in_threadpool(self._check, Request(scope))
        await (error_response or self._app)(scope, receive, send)

    def _check(self, request: Request) -> Response | None:
        """Return the response that refuses the request, or None to let it through."""
        try:
            request.state.actor = self._authorize(request)
        except Unauthorized as error:
            if request.method == "GET" and "text/html" in request.headers.get("accept", ""):
                query = request.scope["query_string"].decode(errors="replace")
                path = quote(request.scope["path"])
                wanted = f"{path}?{query}" if query else path
                return RedirectResponse(f"/login?next={quote(wanted)}", 303)
            return refusal(error)
        except ServiceError as error:
            return refusal(error)
        except OUTAGE as error:
            return outage_refusal(error)
        return None

    def _authorize(self, request: Request) -> Actor | None:
        """Return the sender, or None on the login page. Raise if the request is not allowed."""
        host, path = request.headers.get("host", ""), request.scope["path"]
        if request.headers.get("origin") not in (None, f"http://{host}", f"https://{host}"):
            raise Forbidden(
                "Requests from other sites are refused. The Origin header must match this "
                "server's address."
            )
        if not users.login_is_required(self._workspace):
            if not is_loopback(re.sub(r":\d+$", "", host)):
                raise Forbidden(
                    "Without accounts, this server answers only as localhost. Open it at "
                    "localhost, or add an account with: quantfront user add NAME --role admin"
                )
            return local_user()
        if path == "/login":
            return None
        actor = self._identify(request)
        is_writing = request.method not in _READ_METHODS and not _OWN_ACCOUNT.fullmatch(path)
        if actor.role == "viewer" and is_writing:
            raise Forbidden(
                "A viewer can only read. Ask an admin for the member role to make changes."
            )
        return actor

    def _identify(self, request: Request) -> Actor:
        """Return the user of the request's bearer token, or else of its session cookie."""
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            if actor := users.authenticate(self._workspace, token.strip(), "bearer"):
                return actor
            raise Unauthorized(
                "The token is unknown or revoked. Create a new one on your account page."
            )
        cookie = request.cookies.get(sessions.SESSION_COOKIE, "")
        if not (actor := users.authenticate(self._workspace, cookie, "session")):
            raise Unauthorized("Log in, or send a bearer token.")
        sent = request.headers.get("x-csrf-token", "")
        if request.method not in _READ_METHODS and not sessions.csrf_matches(cookie, sent):
            raise Forbidden("The request lacks its CSRF token. Reload the page.")
        request.state.csrf_token = sessions.csrf_token(cookie)
        return actor
