"""`webhooks`: see what was sent to the listed receivers, and send again."""

from typing import Annotated

import typer

from quantfront.cli.backend import Backend
from quantfront.cli.command import OPERATIONS_PANEL, command
from quantfront.cli.options import Json

app = typer.Typer()


@command(app, panel=OPERATIONS_PANEL)
def webhooks(
    backend: Backend,
    state: Annotated[str | None, typer.Option(help="pending, delivered or failed.")] = None,
    limit: Annotated[int, typer.Option(help="The most deliveries to list.")] = 20,
    test: Annotated[
        str | None, typer.Option(metavar="NAME", help="Send this receiver a test instead.")
    ] = None,
    retry: Annotated[
        int | None, typer.Option(metavar="ID", help="Send this delivery again instead.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List the deliveries of webhooks, newest first. Only an admin may."""
    from quantfront import schemas
    from quantfront.cli.output.terminal import report, say, write
    from quantfront.cli.output.webhooks import print_deliveries
    from quantfront.services.validation import parse

    if test is not None and retry is not None:
        raise typer.BadParameter("Give --test or --retry, not both.")
    if test is not None:
        queued = backend.api.test_webhook(test)
        report(queued, as_json, lambda _: write(f"Queued a test as delivery {queued.id}."))
    elif retry is not None:
        backend.api.retry_delivery(retry)
        say(f"Queued delivery {retry} again.")
    else:
        wanted = parse(schemas.DeliveryFilter, {"state": state, "limit": limit}, "filter")
        report(backend.api.page_of_deliveries(wanted), as_json, print_deliveries)
        if not backend.api.webhook_receivers():
            say("No receiver is listed. Set QUANTFRONT_WEBHOOKS and QUANTFRONT_WEBHOOK_SECRET.")
