"""The commands that delete things. Each shows what it would remove before it does."""

from functools import partial

import typer

from quantfront.cli.backend import Backend
from quantfront.cli.command import SEARCHES_PANEL, command
from quantfront.cli.options import DryRun, Json, SearchId, Yes

app = typer.Typer()


@command(app, panel=SEARCHES_PANEL)
def prune(
    backend: Backend,
    search: SearchId,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Delete the weights of rejected, failing and beaten candidates.

    Their records stay, and `rebuild` makes the weights again. At a terminal, this asks first.
    """
    from quantfront.cli.output.removal import print_pruning
    from quantfront.cli.output.terminal import report
    from quantfront.cli.questions import can_ask, confirm

    preview = backend.api.preview_pruning(search)
    if dry_run:
        report(preview, as_json, partial(print_pruning, is_done=False))
        return
    if (preview.removed or preview.cache_bytes) and not yes and can_ask():
        confirm(partial(print_pruning, preview, is_done=False), "Delete them?")
    pruned = backend.api.prune(search, preview.candidates)
    report(pruned, as_json, partial(print_pruning, is_done=True))
