"""User accounts, and the bearer and session tokens that authenticate them."""

import hashlib
import re
import secrets
from datetime import timedelta
from typing import Literal

from argon2 import PasswordHasher
from sqlalchemy import or_, select
from sqlalchemy.orm import Session

from quantfront import schemas
from quantfront.core.states import Role
from quantfront.core.units import counted
from quantfront.services import events
from quantfront.services.accounts import locks
from quantfront.services.actors import Actor, local_user
from quantfront.services.errors import Conflict, InvalidInput, NotFound
from quantfront.services.workspace import Workspace, find
from quantfront.store.columns import now
from quantfront.store.database import advisory_lock
from quantfront.store.models import TokenRow, UserRow

TokenKind = Literal["bearer", "session"]

SESSION_LIFETIME = timedelta(days=14)
MIN_PASSWORD_CHARS = 8
_NAME = re.compile(r"\w[\w.@+-]{0,63}")

hasher = PasswordHasher()


def login_is_required(workspace: Workspace) -> bool:
    """True if users must log in: always on Postgres, and on SQLite once an account exists."""
    if not workspace.db.is_embedded:
        return True
    with workspace.db.read() as session:
        return session.scalar(select(UserRow.id).limit(1)) is not None


def add_user(
    workspace: Workspace, name: str, role: Role, password: str, by: Actor | None = None
) -> None:
    if not _NAME.fullmatch(name.lower()):  # the stored form, which every login looks up
        raise InvalidInput("A name has up to 64 letters, digits and the signs . @ + - and _.")
    password_hash = _hash_password(password)
    with workspace.db.write() as session:
        advisory_lock(session, "users")
        if user_named(session, name):
            raise Conflict(f"The user {name} exists. Change that account instead.")
        session.add(UserRow(name=name.lower(), role=role, password_hash=password_hash))
        message = f"{name.lower()}: added as {role}."
        events.emit_for_admins(session, "user.added", message, (by or local_user()).name)


def change_user(
    workspace: Workspace,
    name: str,
    *,
    role: Role | None = None,
    password: str | None = None,
    disabled: bool | None = None,
    by: Actor | None = None,
) -> None:
    """Change a user's account. A new password, or disabling it, revokes all logins and tokens."""
    password_hash = None if password is None else _hash_password(password)
    with workspace.db.write() as session:
        user = _lock_user(session, name)
        changes, revokes = [], False
        if role and role != user.role:
            changes.append(f"role changed from {user.role} to {role}")
            user.role = role
        if disabled is not None and disabled != user.disabled:
            changes.append("disabled" if disabled else "enabled")
            # Enabling also revokes, in case the disabled account still had valid tokens.
            user.disabled, revokes = disabled, True
        if password_hash:
            changes.append("password reset")
            user.password_hash, revokes = password_hash, True
            locks.forget_failures(session, name_hash=hash_secret(user.name))
        if not changes:
            return
        message = f"{user.name}: {', '.join(changes)}."
        if revokes:
            logins, tokens = _revoke(session, user, "session"), _revoke(session, user, "bearer")
            message += f" Revoked {counted(logins, 'login')} and {counted(tokens, 'token')}."
        events.emit_for_admins(session, "user.changed", message, (by or local_user()).name)


def set_own_password(workspace: Workspace, checked: UserRow, password: str) -> None:
    """Set a new password for a user whose current one was just verified.

    The user's browser sessions are logged out. Their API tokens stay valid.
    """
    password_hash = _hash_password(password)
    with workspace.db.write() as session:
        if not (user := lock_unchanged(session, checked)):
            raise Conflict("An admin has just changed your account. Log in again.")
        user.password_hash = password_hash
        _revoke(session, user, "session")
        message = f"{user.name}: changed their own password."
        events.emit_for_admins(session, "user.changed", message, user.name)


def lock_unchanged(session: Session, checked: UserRow) -> UserRow | None:
    """Lock and reload the row of a user whose password was just verified.

    Returns None if the account was disabled, or its password changed, since that check.
    """
    user = find(session, UserRow, checked.id, lock=True)
    return None if user.disabled or user.password_hash != checked.password_hash else user


def list_users(workspace: Workspace) -> list[schemas.User]:
    with workspace.db.read() as session:
        locked = locks.locked_names(session)
        return [
            schemas.User(
                name=row.name,
                role=row.role,
                disabled=row.disabled,
                locked_until=locked.get(hash_secret(row.name)),
            )
            for row in session.scalars(select(UserRow).order_by(UserRow.name))
        ]


def unlock(workspace: Workspace, name: str, by: Actor | None = None) -> None:
    """Forget a user's failed logins, which lifts any lock on their name."""
    with workspace.db.write() as session:
        user = _lock_user(session, name)
        if hash_secret(user.name) in locks.locked_names(session):
            message = f"{user.name}: the lock after failed logins was lifted."
            events.emit_for_admins(session, "user.changed", message, (by or local_user()).name)
        locks.forget_failures(session, name_hash=hash_secret(user.name))


def create_token(workspace: Workspace, name: str, label: str = "") -> str:
    """Create a bearer token for a user, and return its secret."""
    with workspace.db.write() as session:
        user = _lock_user(session, name)
        if user.disabled:
            raise Conflict(
                f"The user {name} is disabled. Enable the account before creating a token."
            )
        return issue_token(session, user, "bearer", label)


def list_tokens(workspace: Workspace, name: str) -> list[schemas.Token]:
    query = select(TokenRow).join(UserRow).where(UserRow.name == name.lower())
    with workspace.db.read() as session:
        rows = session.scalars(query.where(TokenRow.kind == "bearer").order_by(TokenRow.id))
        return [schemas.Token.model_validate(row) for row in rows]


def tokens_of(workspace: Workspace, name: str) -> list[schemas.Token]:
    """List a user's bearer tokens for an admin. Raises `NotFound` if there is no such user."""
    with workspace.db.read() as session:
        _existing_user(session, name)
    return list_tokens(workspace, name)


def revoke_token(workspace: Workspace, name: str, token_id: int, by: Actor | None = None) -> None:
    """Revoke one of a user's tokens. If an admin does this, give them as `by` for the event log."""
    with workspace.db.write() as session:
        token = find(session, TokenRow, token_id, lock=True)
        if session.get_one(UserRow, token.user_id).name != name.lower():
            raise NotFound(f"There is no token {token_id}.")
        if by and not token.revoked:
            message = f"{name.lower()}: token {token_id} revoked."
            events.emit_for_admins(session, "user.changed", message, by.name)
        token.revoked = True


def authenticate(workspace: Workspace, secret: str, kind: TokenKind) -> Actor | None:
    """Return the user that a token belongs to, or None if the token is not valid."""
    unexpired = or_(TokenRow.kind == "bearer", TokenRow.created_at > now() - SESSION_LIFETIME)
    query = (
        select(UserRow.name, UserRow.role)
        .join(TokenRow)
        .where(TokenRow.secret_hash == hash_secret(secret), TokenRow.kind == kind, unexpired)
        .where(~TokenRow.revoked, ~UserRow.disabled)
    )
    with workspace.db.read() as session:
        found = session.execute(query).first()
    return Actor(*found) if found else None


def issue_token(session: Session, user: UserRow, kind: TokenKind, label: str = "") -> str:
    """Store the hash of a new token, and return its secret."""
    secret = f"qf_{secrets.token_urlsafe(32)}"
    session.add(TokenRow(user_id=user.id, kind=kind, secret_hash=hash_secret(secret), label=label))
    return secret


def hash_secret(secret: str) -> str:
    """Hash a token for storage. A token is 256 random bits, so a fast hash is enough."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def user_named(session: Session, name: str) -> UserRow | None:
    if not _NAME.fullmatch(name):
        return None
    return session.scalar(select(UserRow).filter_by(name=name.lower()))


def _lock_user(session: Session, name: str) -> UserRow:
    """Lock a user's row, so that no token can be issued while the account is being disabled."""
    return find(session, UserRow, _existing_user(session, name).id, lock=True)


def _existing_user(session: Session, name: str) -> UserRow:
    if not (user := user_named(session, name)):
        raise NotFound(f"There is no user {name}. Add one with: quantfront user add")
    return user


def _revoke(session: Session, user: UserRow, kind: TokenKind) -> int:
    """Revoke all of a user's tokens of one kind, and return how many there were."""
    query = select(TokenRow).filter_by(user_id=user.id, kind=kind, revoked=False)
    tokens = session.scalars(query).all()
    for token in tokens:
        token.revoked = True
    return len(tokens)


def _hash_password(password: str) -> str:
    if len(password) < MIN_PASSWORD_CHARS:
        raise InvalidInput(f"A password needs at least {MIN_PASSWORD_CHARS} characters.")
    return hasher.hash(password)
