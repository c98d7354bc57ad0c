"""Logging in from a browser: password checks and CSRF tokens."""

import hmac
from functools import cache

from argon2.exceptions import VerificationError
from sqlalchemy import update

from quantfront.services.accounts import locks, users
from quantfront.services.accounts.users import hash_secret, issue_token, user_named
from quantfront.services.errors import Forbidden, Unauthorized
from quantfront.services.workspace import Workspace
from quantfront.store.models import TokenRow, UserRow

SESSION_COOKIE = "quantfront_session"
_WRONG_CREDENTIALS = "The name or the password is wrong."


def log_in(workspace: Workspace, name: str, password: str, address: str) -> str:
    """Check a user's password, and return the secret of a new session for the cookie."""
    checked = _check_password(workspace, name, password, address)
    with workspace.db.write() as session:
        # Checking takes a while, and an admin may have reset the password meanwhile.
        if not (user := users.lock_unchanged(session, checked)):
            raise Unauthorized(_WRONG_CREDENTIALS)
        return issue_token(session, user, "session")


def log_out(workspace: Workspace, secret: str) -> None:
    this_session = update(TokenRow).filter_by(secret_hash=hash_secret(secret), kind="session")
    with workspace.db.write() as session:
        session.execute(this_session.values(revoked=True))


def change_password(
    workspace: Workspace, name: str, current: str, password: str, address: str
) -> None:
    """Change a user's own password. A wrong current password counts as a failed login."""
    try:
        checked = _check_password(workspace, name, current, address)
    except Unauthorized:
        raise Forbidden("The current password is wrong.") from None
    users.set_own_password(workspace, checked, password)


def csrf_token(cookie: str) -> str:
    """Derive the token that a page must send with its writes. Other sites cannot compute it."""
    return hmac.new(cookie.encode(errors="replace"), b"csrf", "sha256").hexdigest()


def csrf_matches(cookie: str, sent: str) -> bool:
    expected = csrf_token(cookie).encode()
    return bool(cookie) and hmac.compare_digest(expected, sent.encode(errors="replace"))


def _check_password(workspace: Workspace, name: str, password: str, address: str) -> UserRow:
    """Return the user if the password is right and the account is enabled, or else raise."""
    name = name.strip().lower()
    name_hash = hash_secret(name)
    locks.count_attempt(workspace, name_hash, address)
    with workspace.db.read() as session:
        user = user_named(session, name)
    try:
        users.hasher.verify(user.password_hash if user else _decoy_hash(), password)
    except VerificationError:
        raise Unauthorized(_WRONG_CREDENTIALS) from None
    if not user or user.disabled:
        raise Unauthorized(_WRONG_CREDENTIALS)
    with workspace.db.write() as session:
        locks.forget_failures(session, name_hash=name_hash, address=address)
    return user


@cache
def _decoy_hash() -> str:
    """Return a hash to verify for an unknown user, so that timing does not reveal who exists."""
    return users.hasher.hash("decoy")
