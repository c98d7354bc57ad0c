"""Routes for your own account, bearer tokens and users."""

from typing import Annotated

from fastapi import APIRouter, Depends, Request

from quantfront import schemas
from quantfront.api.routing import CurrentUser, CurrentWorkspace
from quantfront.services.accounts import locks, sessions, users
from quantfront.services.actors import Actor
from quantfront.services.errors import Conflict

router = APIRouter(tags=["accounts"])


def _admin(workspace: CurrentWorkspace, actor: CurrentUser) -> Actor:
    actor.must_be_admin("manage users")
    if not users.login_is_required(workspace):
        raise Conflict("Add the first account with: quantfront user add NAME --role admin")
    return actor


Admin = Annotated[Actor, Depends(_admin)]


@router.get("/me")
def get_me(actor: CurrentUser) -> schemas.User:
    """Return your own name and role."""
    return schemas.User(name=actor.name, role=actor.role)


@router.put("/me/password", status_code=204)
def change_password(
    workspace: CurrentWorkspace, actor: CurrentUser, request: Request, body: schemas.NewPassword
) -> None:
    """Change your own password. This logs you out of every browser, and your tokens stay valid."""
    address = request.client.host if request.client else ""
    sessions.change_password(workspace, actor.name, body.current, body.password, address)


@router.post("/tokens", status_code=201)
def create_token(
    workspace: CurrentWorkspace, actor: CurrentUser, body: schemas.NewToken
) -> schemas.Secret:
    """Create a bearer token that has your rights."""
    return schemas.Secret(secret=users.create_token(workspace, actor.name, body.label))


@router.get("/tokens")
def list_tokens(workspace: CurrentWorkspace, actor: CurrentUser) -> schemas.Page[schemas.Token]:
    """List your own bearer tokens, without their secrets."""
    tokens = users.list_tokens(workspace, actor.name)
    return schemas.Page(items=tokens, total=len(tokens))


@router.delete("/tokens/{token_id}", status_code=204)
def revoke_token(workspace: CurrentWorkspace, actor: CurrentUser, token_id: int) -> None:
    """Revoke one of your own tokens."""
    users.revoke_token(workspace, actor.name, token_id)


@router.get("/users")
def list_users(workspace: CurrentWorkspace, _: Admin) -> schemas.Page[schemas.User]:
    """List all users. Only an admin may."""
    everyone = users.list_users(workspace)
    return schemas.Page(items=everyone, total=len(everyone))


@router.post("/users", status_code=201)
def add_user(workspace: CurrentWorkspace, actor: Admin, body: schemas.NewUser) -> schemas.User:
    """Add a user. Only an admin may."""
    users.add_user(workspace, body.name, body.role, body.password, by=actor)
    return schemas.User(name=body.name.lower(), role=body.role)


@router.patch("/users/{name}", status_code=204)
def change_user(
    workspace: CurrentWorkspace, actor: Admin, name: str, body: schemas.UserChange
) -> None:
    """Change another user's role or password, or disable the account. Only an admin may.

    Setting a password or disabling the account permanently revokes its logins and tokens.
    """
    if name.lower() == actor.name:
        raise Conflict(
            "Another admin must change your account. An admin cannot edit their own, so that one "
            "admin is always left."
        )
    users.change_user(workspace, name, **dict(body), by=actor)


@router.get("/users/{name}/tokens")
def list_user_tokens(
    workspace: CurrentWorkspace, _: Admin, name: str
) -> schemas.Page[schemas.Token]:
    """List a user's bearer tokens, without their secrets. Only an admin may."""
    tokens = users.tokens_of(workspace, name)
    return schemas.Page(items=tokens, total=len(tokens))


@router.delete("/users/{name}/tokens/{token_id}", status_code=204)
def revoke_user_token(workspace: CurrentWorkspace, actor: Admin, name: str, token_id: int) -> None:
    """Revoke one of a user's tokens. Only an admin may."""
    users.revoke_token(workspace, name, token_id, by=actor)


@router.delete("/users/{name}/lock", status_code=204)
def unlock_user(workspace: CurrentWorkspace, actor: Admin, name: str) -> None:
    """Lift the lock that failed logins have put on a user's name. Only an admin may."""
    users.unlock(workspace, name, by=actor)


@router.get("/locked-addresses")
def list_locked_addresses(
    workspace: CurrentWorkspace, _: Admin
) -> schemas.Page[schemas.LockedAddress]:
    """List the IP addresses that are locked after failed logins. Only an admin may."""
    locked = locks.locked_addresses(workspace)
    return schemas.Page(items=locked, total=len(locked))


@router.delete("/locked-addresses/{address}", status_code=204)
def unlock_address(workspace: CurrentWorkspace, actor: Admin, address: str) -> None:
    """Lift the lock on an IP address. Only an admin may."""
    locks.unlock_address(workspace, address, by=actor)
