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
    verb = "Deleted" if is_done else "Pruning would delete"
    write(f"{verb} {' and '.join(parts)}." if parts else "There is nothing to prune.")
    _write_weights(pruning.kept, "Why it is kept")


def _write_weights(weights: Sequence[schemas.StoredWeights], why: str) -> None:
    write_table(
        ("#", "Recipe", "Size", why),
        [
            (str(each.candidate_id), each.name, format_bytes(each.checkpoint_bytes), each.reason)
            for each in weights
        ],
    )
