"""Tell which of a search's own checkpoints an imported run is of, if any."""

from collections.abc import Sequence

from quantfront.core.imports.own_checkpoints import OwnCheckpoint, stated_digests
from quantfront.interop.errors import FormatError
from quantfront.interop.results.run import Run
from quantfront.schemas import ImportOptions
from quantfront.store.portfolio import Portfolio


def checkpoints_of(portfolio: Portfolio) -> list[OwnCheckpoint]:
    return [
        OwnCheckpoint(row.id, row.name, row.checkpoint.digest, row.checkpoint.folder)
        for row in portfolio.candidates.values()
        if row.checkpoint
    ]


def checkpoint_of(
    run: Run, options: ImportOptions, own: Sequence[OwnCheckpoint]
) -> OwnCheckpoint | None:
    """The checkpoint that the options or the run itself name. They must not disagree."""
    names = [*_names(run), *filter(None, [options.checkpoint])]
    named = [each for each in own if any(map(each.is_named_in, names))]
    if options.candidate_id is None:
        if not named:
            return None
        chosen = named[0]
    elif found := [each for each in own if each.candidate_id == options.candidate_id]:
        chosen = found[0]
    else:
        raise FormatError(
            f"This search has no checkpoint for candidate {options.candidate_id}. Name a candidate "
            "that it built or copied, or name none."
        )
    if other := next((each for each in named if each.digest != chosen.digest), None):
        raise FormatError(
            f"The results name the checkpoint of #{other.candidate_id}, so they cannot count for "
            f"#{chosen.candidate_id}. Check the files and the candidate."
        )
    if stated := [each for each in stated_digests(names) if not chosen.digest.startswith(each)]:
        raise FormatError(
            f"The results are of the checkpoint {stated[0]}, and #{chosen.candidate_id} has "
            f"{chosen.digest:.12}. If it was rebuilt with other weights, evaluate it again."
        )
    return chosen


def must_not_be_ours(baseline: Run, own: Sequence[OwnCheckpoint]) -> None:
    """Refuse a baseline's run that is of a quantized checkpoint, which would hide every loss."""
    names = _names(baseline)
    if found := next((each for each in own if any(map(each.is_named_in, names))), None):
        raise FormatError(
            f"The baseline's run is of the checkpoint of #{found.candidate_id}. Give the run of "
            "the model as released. Are the two swapped?"
        )


def _names(run: Run) -> list[str]:
    return list(filter(None, dict.fromkeys([run.name, *(each.model for each in run.readings)])))
