"""Print users and tokens, one on each line with tabs between its fields."""

import typer

from quantfront import schemas
from quantfront.services.validation import printable


def print_users(page: schemas.Page[schemas.User]) -> None:
    for user in page.items:
        states = ("disabled" if user.disabled else "", "locked" if user.locked_until else "")
        typer.echo("\t".join(filter(None, (user.name, user.role, *states))))


def print_tokens(page: schemas.Page[schemas.Token]) -> None:
    typer.echo("Id\tCreated\tState\tLabel", err=True)
    for each in page.items:
        state = "revoked" if each.revoked else "active"
        typer.echo(f"{each.id}\t{each.created_at:%Y-%m-%d}\t{state}\t{printable(each.label)}")
