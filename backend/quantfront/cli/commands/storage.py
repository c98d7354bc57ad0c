"""`copy-artifacts`: move the artifact store into a bucket, back it up, or restore it."""

from typing import TYPE_CHECKING, Annotated

import typer

from quantfront.cli.command import OPERATIONS_PANEL, command
from quantfront.cli.options import Json

if TYPE_CHECKING:
    from quantfront.store.artifacts.transfer import Transfer

app = typer.Typer()

_PLACE = "A folder, or s3://BUCKET/PREFIX."


@command(app, panel=OPERATIONS_PANEL)
def copy_artifacts(
    source: Annotated[str, typer.Argument(help=_PLACE)],
    destination: Annotated[str, typer.Argument(help=_PLACE)],
    move: Annotated[
        bool, typer.Option("--move", help="Delete the source's files once all are verified.")
    ] = False,
    skip_blocks: Annotated[
        bool, typer.Option("--skip-blocks", help="Leave out the cache of quantized blocks.")
    ] = False,
    merge: Annotated[
        bool, typer.Option("--merge", help="Allow a destination that holds other files.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Copy an artifact store to a bucket or a folder, and verify every file.

    If it is interrupted, run it again: files that have arrived are not sent twice.
    """
    from quantfront.cli.output.shipping import transfer_bar
    from quantfront.cli.output.terminal import report
    from quantfront.services.artifacts import copying

    with transfer_bar("Copying") as progress:
        done = copying.copy_artifacts(
            source,
            destination,
            with_blocks=not skip_blocks,
            merge=merge,
            delete_source=move,
            progress=progress,
        )
    report(done, as_json, _print_transfer)


def _print_transfer(done: "Transfer") -> None:
    from quantfront.cli.output.terminal import write
    from quantfront.core.units import counted, format_bytes

    write(
        f"{done.destination} holds {counted(done.files, 'verified file')}, "
        f"{format_bytes(done.total_bytes)}. This run sent {done.sent_files:,} of them, "
        f"{format_bytes(done.sent_bytes)}."
    )
    if done.source_deleted:
        write(f"They were deleted from {done.source}.")
    write(f"To work from the copy, set QUANTFRONT_ARTIFACTS={done.destination} on each machine.")
