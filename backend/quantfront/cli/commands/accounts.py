"""`user` and `token`: manage accounts.

These commands work on this machine's database, whatever QUANTFRONT_SERVER says. An admin can give
--server to those that list, revoke and unlock.
"""

import os
import sys
from typing import Annotated

import typer

from quantfront.cli.backend import open_backend
from quantfront.cli.command import OPERATIONS_PANEL, command
from quantfront.cli.options import Json, Token
from quantfront.core.states import Role

app = typer.Typer()
user_app = typer.Typer(help="Add, change, list and unlock users.", no_args_is_help=True)
app.add_typer(user_app, name="user", rich_help_panel=OPERATIONS_PANEL)


UserName = Annotated[str, typer.Argument(help="The user's login name.")]
NamedServer = Annotated[
    str | None, typer.Option(help="Act as an admin of the Quantfront server at this URL.")
]
PasswordStdin = Annotated[
    bool, typer.Option("--password-stdin", help="Read the password from standard input.")
]


@command(user_app)
def add(
    name: UserName,
    role: Annotated[Role, typer.Option(case_sensitive=False)] = "member",
    password_stdin: PasswordStdin = False,
) -> None:
    """Add a user. Once there is one, the server requires a login."""
    from quantfront.cli.workspace import open_workspace
    from quantfront.services.accounts import users

    _say_if_local()
    users.add_user(open_workspace(), name, role, _read_password(password_stdin))
    typer.echo(f"Added {name} as {role}.", err=True)


@command(user_app, "set")
def change(
    name: UserName,
    role: Annotated[Role | None, typer.Option(case_sensitive=False)] = None,
    password: Annotated[bool, typer.Option("--password", help="Ask for a new password.")] = False,
    password_stdin: PasswordStdin = False,
    disabled: Annotated[bool | None, typer.Option("--disable/--enable")] = None,
) -> None:
    """Change a user's role or password, or disable the account.

    Setting a password or disabling the account permanently revokes its logins and tokens.
    """
    from quantfront.cli.workspace import open_workspace
    from quantfront.services.accounts import users

    if not (role or password or password_stdin or disabled is not None):
        raise typer.BadParameter("Give --role, --password, --disable or --enable.")
    _say_if_local()
    users.change_user(
        open_workspace(),
        name,
        role=role,
        password=_read_password(password_stdin) if password or password_stdin else None,
        disabled=disabled,
    )
    revoked = (
        " Their logins and tokens are revoked." if disabled or password or password_stdin else ""
    )
    typer.echo(f"Changed {name}.{revoked}", err=True)


@command(user_app, "list")
def list_users(as_json: Json = False, server: NamedServer = None, token: Token = None) -> None:
    """Print each user's name and role, and any lock after failed logins."""
    from quantfront import schemas
    from quantfront.cli.output.accounts import print_users
    from quantfront.cli.output.terminal import report, say
    from quantfront.core.units import moment

    _say_if_local(server)
    with open_backend(server, token) as backend:
        users = backend.api.users()
        report(schemas.Page(items=users, total=len(users)), as_json, print_users)
        for lock in backend.api.locked_addresses():
            say(f"Logins from {lock.address} are locked until {moment(lock.locked_until)}.")


@command(user_app)
def unlock(
    name: Annotated[str | None, typer.Argument(help="The user's login name.")] = None,
    address: Annotated[
        str | None, typer.Option(metavar="IP", help="Lift the lock on this address.")
    ] = None,
    server: NamedServer = None,
    token: Token = None,
) -> None:
    """Lift the lock that failed logins put on a user, or on an address."""
    if not (name or address):
        raise typer.BadParameter("Give a user's name, or --address.")
    _say_if_local(server)
    with open_backend(server, token) as backend:
        if name:
            backend.api.unlock(name)
            typer.echo(f"{name} is not locked now.", err=True)
        if address:
            backend.api.unlock_address(address)
            typer.echo(f"{address} is not locked now.", err=True)


@command(app, "token", panel=OPERATIONS_PANEL)
def manage_tokens(
    name: UserName,
    label: Annotated[str, typer.Option(help="What the new token is for.")] = "",
    listing: Annotated[
        bool, typer.Option("--list", help="List the user's tokens instead.")
    ] = False,
    revoke: Annotated[
        int | None, typer.Option(metavar="ID", help="Revoke this token instead.")
    ] = None,
    as_json: Json = False,
    server: NamedServer = None,
    token: Token = None,
) -> None:
    """Create a bearer token for a user and print it. The token is shown only this once."""
    from quantfront import schemas
    from quantfront.cli.output.accounts import print_tokens
    from quantfront.cli.output.terminal import report
    from quantfront.cli.workspace import open_workspace
    from quantfront.services.accounts import users

    _say_if_local(server)
    if revoke is not None:
        with open_backend(server, token) as backend:
            backend.api.revoke_token(revoke, name)
        typer.echo(f"Revoked token {revoke}.", err=True)
    elif listing:
        with open_backend(server, token) as backend:
            tokens = backend.api.tokens(name)
        report(schemas.Page(items=tokens, total=len(tokens)), as_json, print_tokens)
    elif server:
        raise typer.BadParameter("With --server, give --list or --revoke.")
    else:
        created = schemas.Secret(secret=users.create_token(open_workspace(), name, label))
        report(created, as_json, lambda _: typer.echo(created.secret))


def _say_if_local(server: str | None = None) -> None:
    if not server and os.environ.get("QUANTFRONT_SERVER"):
        typer.echo("Note: This uses this machine's database, not QUANTFRONT_SERVER.", err=True)


def _read_password(from_stdin: bool) -> str:
    if from_stdin:
        return sys.stdin.readline().rstrip("\r\n")
    return str(typer.prompt("Password", hide_input=True, confirmation_prompt=True, err=True))
