"""The commands that delete things. Each shows what it would remove before it does."""

from functools import partial

import typer

from quantfront.cli.backend import Backend
from quantfront.cli.command import SEARCHES_PANEL, SHIPPING_PANEL, command
from quantfront.cli.options import CandidateId, DryRun, Json, SearchId, Yes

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


@command(app, panel=SEARCHES_PANEL)
def delete(
    backend: Backend,
    search: SearchId,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Delete a search with its candidates, checkpoints and history.

    That is refused while any of it is promoted or in use. In a script, this needs --yes.
    """
    from quantfront.cli.output.removal import print_deletion
    from quantfront.cli.output.terminal import report
    from quantfront.cli.questions import confirm
    from quantfront.schemas import Problem
    from quantfront.services.errors import Conflict

    preview = backend.api.preview_deletion(search)
    if dry_run:
        report(preview, as_json, partial(print_deletion, is_done=False))
        return
    if preview.obstacles:
        problems = [Problem(message=each) for each in preview.obstacles]
        raise Conflict(f"Search {search} cannot be deleted.", problems)
    if not yes:
        confirm(partial(print_deletion, preview, is_done=False), f"Delete search {search}?")
    deleted = backend.api.delete(search, preview.version)
    report(deleted, as_json, partial(print_deletion, is_done=True))


@command(app, panel=SHIPPING_PANEL)
def release(
    backend: Backend,
    candidate: CandidateId,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Delete the files of a promotion that was replaced or rejected.

    Going back to it then needs `rebuild` first. In a script, this needs --yes.
    """
    from quantfront.cli.output.removal import print_pruning
    from quantfront.cli.output.terminal import report
    from quantfront.cli.questions import confirm
    from quantfront.services.errors import Conflict

    preview = backend.api.preview_release(candidate)
    if dry_run:
        report(preview, as_json, partial(print_pruning, is_done=False))
        return
    if preview.kept:
        raise Conflict(f"The files must be kept. {preview.kept[0].reason}")
    if not yes:
        confirm(partial(print_pruning, preview, is_done=False), "Delete these files?")
    report(backend.api.release(candidate), as_json, partial(print_pruning, is_done=True))
