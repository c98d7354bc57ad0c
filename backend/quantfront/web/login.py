"""The pages and cookies for logging in and out."""

import re
import secrets
from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response
from fastapi.responses import RedirectResponse

from quantfront.services.accounts import sessions, users
from quantfront.services.errors import Forbidden, ServiceError
from quantfront.services.workspace import Workspace
from quantfront.web.rendering import page

_FORM_COOKIE = "quantfront_login"

Field = Annotated[str, Form()]
NextPage = Annotated[str, Query(alias="next")]


def login_routes(workspace: Workspace) -> APIRouter:
    router = APIRouter(include_in_schema=False)

    @router.get("/login")
    def login_form(request: Request, to: NextPage = "/") -> Response:
        if users.login_is_required(workspace):
            return _form(request)
        return RedirectResponse(_on_this_site(to))

    @router.post("/login")
    def log_in(
        request: Request,
        name: Field = "",
        password: Field = "",
        csrf: Field = "",
        to: NextPage = "/",
    ) -> Response:
        try:
            if not sessions.csrf_matches(request.cookies.get(_FORM_COOKIE, ""), csrf):
                raise Forbidden("The form has expired. Try again.")
            address = request.client.host if request.client else ""
            secret = sessions.log_in(workspace, name, password, address)
        except ServiceError as error:
            return _form(request, error.status, str(error), name)
        response = RedirectResponse(_on_this_site(to), 303)
        _set_cookie(request, response, sessions.SESSION_COOKIE, secret)
        return response

    @router.post("/logout", status_code=204)
    def log_out(request: Request, response: Response) -> None:
        sessions.log_out(workspace, request.cookies.get(sessions.SESSION_COOKIE, ""))
        response.delete_cookie(sessions.SESSION_COOKIE)

    return router


def _on_this_site(address: str) -> str:
    """Return `address` if it is a path on this site, and else "/", so that no link leads away.

    Browsers read "//host" as another site, take a backslash for a slash, and drop tabs.
    """
    is_local = address.startswith("/") and not address.startswith(("//", "/\\"))
    return address if is_local and address.isprintable() else "/"


def _form(request: Request, status: int = 200, error: str = "", name: str = "") -> Response:
    """Render the login form. Its CSRF token is tied to a cookie, as there is no session yet."""
    cookie = request.cookies.get(_FORM_COOKIE, "")
    cookie = cookie if re.fullmatch("[0-9a-f]{64}", cookie) else secrets.token_hex(32)
    response = page(
        request, "login", status, error=error, name=name, csrf=sessions.csrf_token(cookie)
    )
    _set_cookie(request, response, _FORM_COOKIE, cookie)
    return response


def _set_cookie(request: Request, response: Response, name: str, value: str) -> None:
    lifetime = int(users.SESSION_LIFETIME.total_seconds())
    secure = request.scope["scheme"] == "https"
    response.set_cookie(name, value, lifetime, httponly=True, samesite="lax", secure=secure)
