"""The entry point, which gathers the commands in the order that `--help` lists them."""

import os
from typing import Annotated

import typer

from quantfront.cli.commands import (
    accounts,
    amending,
    candidates,
    checkpoints,
    doctor,
    integrations,
    launcher,
    mlflow,
    plan,
    promotions,
    removal,
    results,
    search,
    searches,
    serve,
    shipping,
    storage,
    survey,
    webhooks,
    worker,
)

app = typer.Typer(
    help="Find the cheapest quantization recipe that stays within an accuracy limit.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


@app.callback(invoke_without_command=True)
def main(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", help="Print the version. With --server, that server's too.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", hidden=True)] = False,
    server: Annotated[str | None, typer.Option(hidden=True)] = None,
    token: Annotated[str | None, typer.Option(hidden=True)] = None,
) -> None:
    if version:
        from quantfront.cli.version import print_version

        print_version(as_json, server, token or os.environ.get("QUANTFRONT_TOKEN"))
        raise typer.Exit
    if as_json or server is not None or token is not None:
        context.fail("Put --json, --server and --token after the command's name.")


for group in (
    search,
    plan,
    searches,
    amending,
    candidates,
    promotions,
    shipping,
    removal,
    serve,
    worker,
    doctor,
    storage,
    accounts,
    webhooks,
    integrations,
    checkpoints,
    results,
    survey,
    launcher,
    mlflow,
):
    app.add_typer(group.app)
