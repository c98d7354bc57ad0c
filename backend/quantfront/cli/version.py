"""`quantfront --version`."""

import json
from importlib.metadata import version

import typer


def print_version(as_json: bool, server: str | None, token: str | None) -> None:
    """Print this installation's version and, if a server is named, that server's."""
    versions = {"version": version("quantfront")}
    if server:
        from quantfront.cli.backend.http import connect
        from quantfront.cli.errors import reporting_errors

        with reporting_errors(), connect(server, token) as backend:
            versions["server_version"] = backend.api.version()
    if as_json:
        typer.echo(json.dumps(versions, indent=2))
        return
    typer.echo(f"quantfront {versions['version']}")
    if server:
        typer.echo(f"server {versions['server_version']}")
