"""Print a promotion, and a history of promotions."""

from itertools import groupby

from quantfront import schemas
from quantfront.cli.output.candidates import print_candidate
from quantfront.cli.output.hints import command_line
from quantfront.cli.output.terminal import say, write, write_table
from quantfront.core.units import moment


def print_promotion(promotion: schemas.Promotion) -> None:
    decision = promotion.decision
    how = ", as an override" if decision.override else ""
    write(f"{promotion.model}, for {promotion.target}")
    write(f"Promoted by {decision.author} on {moment(decision.created_at)}{how}.")
    if decision.reason:
        write(f"Reason: {decision.reason}")
    print_candidate(promotion.candidate)
    if promotion.checkpoint_path:
        write(f"Checkpoint: {promotion.checkpoint_path}")
    if promotion.files:
        say(f"To download it, run: {command_line(f'pull {promotion.candidate.id} FOLDER')}")


def print_promotions(page: schemas.Page[schemas.PastPromotion]) -> None:
    for model, theirs in groupby(page.items, lambda each: each.model):
        write(model)
        write_table(("Target", "Candidate", "Standing", "Promoted"), list(map(_row, theirs)))
    if not page.items:
        say(f"No promotion matches. To make one, run: {command_line('promote ID')}")


def _row(promotion: schemas.PastPromotion) -> tuple[str, ...]:
    decision = promotion.decision
    standing = (
        promotion.standing,
        "" if promotion.verdict == "pass" else f"verdict: {promotion.verdict or 'none'}",
        "files released" if promotion.released else promotion.files_problem,
    )
    return (
        promotion.target,
        f"#{promotion.candidate_id} {promotion.name}",
        "\n".join(filter(None, standing)),
        f"{decision.created_at:%Y-%m-%d}, {decision.author}\n{decision.reason}".strip(),
    )
