"""The commands that read what is promoted, and go back to an earlier promotion."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

import typer

from quantfront.cli.backend import Backend
from quantfront.cli.command import SHIPPING_PANEL, command
from quantfront.cli.options import Acknowledge, Json, Override, Reason, Target
from quantfront.cli.paths import model_name

if TYPE_CHECKING:
    from quantfront import schemas

app = typer.Typer()

Model = Annotated[str, typer.Argument(help="A model's hub id or folder.")]


@command(app, panel=SHIPPING_PANEL)
def promoted(backend: Backend, model: Model, target: Target = None, as_json: Json = False) -> None:
    """Show a model's promoted checkpoint. Without --target, the latest for any target."""
    from quantfront.cli.output.promotions import print_promotion
    from quantfront.cli.output.terminal import report

    report(backend.api.promoted(model_name(model), target), as_json, print_promotion)


@command(app, panel=SHIPPING_PANEL)
def promotions(
    backend: Backend,
    model: Annotated[str | None, typer.Argument(help="Only this model's promotions.")] = None,
    target: Target = None,
    current: Annotated[
        bool, typer.Option("--current", help="Only the latest of each model and target.")
    ] = False,
    as_json: Json = False,
) -> None:
    """List promotions, by model and newest first."""
    from quantfront import schemas
    from quantfront.cli.output.promotions import print_promotions
    from quantfront.cli.output.terminal import report

    found = list(backend.api.promotions(model and model_name(model), target, current=current))
    report(schemas.Page(items=found, total=len(found)), as_json, print_promotions)


@command(app, panel=SHIPPING_PANEL)
def rollback(
    backend: Backend,
    model: Model,
    target: Target = None,
    to: Annotated[
        int | None,
        typer.Option(metavar="ID", help="The candidate to go back to, if not the one before."),
    ] = None,
    reason: Reason = "",
    acknowledge: Acknowledge = False,
    override: Override = False,
    as_json: Json = False,
) -> None:
    """Promote again the checkpoint that a model had before, for the same target."""
    from quantfront.cli.output.terminal import report, say, write

    history = list(backend.api.promotions(model_name(model), target))
    earlier, latest = _promotion_to_restore(model, history, to), history[0]
    say(f"Going back means promoting #{earlier.candidate_id}, of search {earlier.search_id}.")
    restored = backend.api.restore(
        earlier.id, reason, acknowledge=acknowledge, override=override, replaces=latest.candidate_id
    )
    done = f"Promoted #{restored.candidate_id}, {restored.name}, for {restored.target} again"
    if latest.standing != "replaced":
        done += f", in place of #{latest.candidate_id}"
    report(restored, as_json, lambda _: write(f"{done}."))


def must_have_one_target(model: str, history: Iterable["schemas.PastPromotion"]) -> None:
    """Refuse to guess among targets, since the latest promotion may be only a canary."""
    from quantfront.services.errors import InvalidInput

    if len(targets := sorted({each.target for each in history})) > 1:
        raise InvalidInput(f"{model} has several targets. Give --target: {', '.join(targets)}.")


def _promotion_to_restore(
    model: str, history: list["schemas.PastPromotion"], candidate_id: int | None
) -> "schemas.PastPromotion":
    """Choose from a model's promotions, which are given newest first."""
    from quantfront.services.errors import InvalidInput

    if not history:
        raise InvalidInput(f"No promotion of {model} matches. `quantfront promotions` lists all.")
    must_have_one_target(model, history)
    target = history[0].target
    if candidate_id is not None:
        found = [each for each in history if each.candidate_id == candidate_id]
        missing = f"#{candidate_id} was never promoted for {target}."
    else:
        # The newest is itself an earlier one if its successor's search has been deleted.
        latest_id = None if history[0].standing == "replaced" else history[0].candidate_id
        others = [each for each in history if each.candidate_id != latest_id]
        found = [each for each in others if each.standing != "rejected"]
        missing = f"{model} has no earlier promotion for {target} to go back to."
    if not found:
        raise InvalidInput(missing)
    return found[0]
