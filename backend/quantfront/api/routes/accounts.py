from fastapi import APIRouter

from quantfront.api.routes.common import Caller, Work
from quantfront.services import accounts, views

router = APIRouter(tags=["accounts"])


@router.get("/me")
def get_me(actor: Caller) -> views.User:
    return views.User(name=actor.name, role=actor.role)


@router.get("/tokens")
def list_tokens(workspace: Work, actor: Caller) -> views.Page[views.Token]:
    """All of your own bearer tokens, without their secrets."""
    tokens = accounts.list_tokens(workspace, actor.name)
    return views.Page(items=tokens, total=len(tokens))


@router.delete("/tokens/{token_id}", status_code=204)
def revoke_token(workspace: Work, actor: Caller, token_id: int) -> None:
    """Revoke one of your own tokens."""
    accounts.revoke_token(workspace, actor.name, token_id)
