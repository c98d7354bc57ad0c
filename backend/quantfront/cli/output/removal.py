"""Print what a command deletes, or would delete."""

from collections.abc import Sequence

from quantfront import schemas
from quantfront.cli.output.terminal import write, write_table
from quantfront.core.units import counted, format_bytes


def print_pruning(pruning: schemas.Pruning, is_done: bool) -> None:
    _write_weights(pruning.removed, "Why it is not needed")
    parts = []
    if pruning.removed:
        checkpoints = counted(len(pruning.removed), "checkpoint")
        parts.append(f"{checkpoints} ({format_bytes(pruning.checkpoint_bytes)})")
    if pruning.cache_bytes:
        parts.append(f"the model's cached blocks ({format_bytes(pruning.cache_bytes)})")
    verb = "Deleted" if is_done else "This would delete"
    write(f"{verb} {' and '.join(parts)}." if parts else "There is nothing to delete.")
    _write_weights(pruning.kept, "Why it is kept")


def print_deletion(deletion: schemas.Deletion, is_done: bool) -> None:
    write_table(
        ("#", "Recipe", "Size"),
        [
            (str(each.candidate_id), each.name, format_bytes(each.checkpoint_bytes))
            for each in deletion.removed
        ],
    )
    records = [
        counted(deletion.candidates, "candidate"),
        counted(deletion.jobs, "job"),
        counted(deletion.decisions, "decision"),
        counted(deletion.notes, "note"),
    ]
    checkpoints = counted(len(deletion.removed), "checkpoint")
    write(
        f"{'Deleted' if is_done else 'This would delete'} search {deletion.search_id}, with "
        f"{', '.join(records)} and {checkpoints} ({format_bytes(deletion.checkpoint_bytes)})."
    )
    for obstacle in deletion.obstacles:
        write(f"It would be refused: {obstacle}")


def _write_weights(weights: Sequence[schemas.StoredWeights], why: str) -> None:
    write_table(
        ("#", "Recipe", "Size", why),
        [
            (str(each.candidate_id), each.name, format_bytes(each.checkpoint_bytes), each.reason)
            for each in weights
        ],
    )
