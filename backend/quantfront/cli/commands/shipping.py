"""`pull` and `publish`: get a checkpoint to where it is served."""

from pathlib import Path
from typing import Annotated

import typer

from quantfront.cli import exit_codes
from quantfront.cli.backend import Backend
from quantfront.cli.command import SHIPPING_PANEL, command
from quantfront.cli.commands.promotions import must_have_one_target
from quantfront.cli.options import Json

app = typer.Typer()

CandidateOrModel = Annotated[
    str,
    typer.Argument(
        metavar="ID", help="A candidate's id, or a model's name for its promoted checkpoint."
    ),
]
PromotedFor = Annotated[
    str | None,
    typer.Option(help="With a model's name, the promotion's target, if it has several."),
]


@command(app, panel=SHIPPING_PANEL)
def pull(
    backend: Backend,
    candidate: CandidateOrModel,
    folder: Annotated[Path, typer.Argument(help="The folder to fill, on this machine.")],
    target: PromotedFor = None,
    overwrite: Annotated[
        bool,
        typer.Option(
            "--overwrite", help="Replace another checkpoint from Quantfront, or repair a copy."
        ),
    ] = False,
    as_json: Json = False,
) -> None:
    """Download a checkpoint and verify every file. If it stops, the same command resumes it."""
    from quantfront.cli.output import shipping
    from quantfront.cli.output.terminal import report

    _refuse_the_artifact_store(folder)
    candidate_id = _candidate_id(backend, candidate, target)
    with shipping.transfer_bar("Pulling") as progress:
        pulled = backend.api.pull(candidate_id, folder, overwrite=overwrite, progress=progress)
    report(pulled, as_json, shipping.print_pull)


@command(app, panel=SHIPPING_PANEL)
def publish(
    backend: Backend,
    candidate: CandidateOrModel,
    hub: Annotated[
        str | None,
        typer.Option(metavar="OWNER/NAME", help="A repository on the Hugging Face Hub."),
    ] = None,
    folder: Annotated[
        str | None, typer.Option(help="A folder. With --server, one on the server.")
    ] = None,
    target: PromotedFor = None,
    public: Annotated[
        bool, typer.Option("--public", help="Publish to a public repository, not a private one.")
    ] = False,
    replace: Annotated[
        bool,
        typer.Option(
            "--replace",
            help="Replace a repository's files, or a folder's checkpoint from Quantfront.",
        ),
    ] = False,
    detach: Annotated[
        bool, typer.Option("--detach", help="With --server, do not wait for it to end.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Publish a promoted checkpoint with its licence and a model card. Exits with 5 if it fails."""
    from quantfront.cli.output import shipping
    from quantfront.cli.output.terminal import report
    from quantfront.core.states import HALTED
    from quantfront.schemas import NewPublication
    from quantfront.services.validation import parse

    options = {"hub": hub, "folder": folder, "public": public, "replace": replace}
    request = parse(NewPublication, options, "request")
    candidate_id = _candidate_id(backend, candidate, target)
    with shipping.transfer_bar("Publishing") as progress:
        publication = backend.publish(candidate_id, request, progress)
        if not detach:
            publication = shipping.follow(publication, backend.api.publication, progress)
    report(publication, as_json, shipping.print_publication)
    if publication.state in HALTED:
        raise typer.Exit(exit_codes.JOB_FAILED)


@command(app, panel=SHIPPING_PANEL)
def publications(
    backend: Backend,
    candidate: Annotated[
        int | None, typer.Argument(metavar="[ID]", help="Only this candidate's publications.")
    ] = None,
    cancel: Annotated[
        int | None, typer.Option(metavar="N", help="Stop the publication with this number.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List publications with their progress, newest first, or stop one."""
    from quantfront import schemas
    from quantfront.cli.output import shipping
    from quantfront.cli.output.terminal import report

    if cancel is not None:
        report(backend.api.cancel_publication(cancel), as_json, shipping.print_publication)
        return
    found = list(backend.api.publications(candidate))
    report(schemas.Page(items=found, total=len(found)), as_json, shipping.print_publications)


def _refuse_the_artifact_store(folder: Path) -> None:
    """A stored checkpoint looks like any pulled one, so --overwrite would replace it."""
    from quantfront.cli.workspace import read_settings
    from quantfront.interop.links import resolved
    from quantfront.services.errors import InvalidInput
    from quantfront.store.artifacts import Location

    if resolved(folder.expanduser()).is_relative_to(resolved(Location.of(read_settings()).root)):
        raise InvalidInput(f"{folder} is inside the artifact store. Name a folder outside it.")


def _candidate_id(backend: Backend, given: str, target: str | None) -> int:
    from quantfront.cli.output.terminal import say
    from quantfront.cli.paths import model_name
    from quantfront.services.errors import InvalidInput

    if not given.isdecimal():
        model = model_name(given)
        must_have_one_target(given, backend.api.promotions(model, target, current=True))
        promotion = backend.api.promoted(model, target)
        verdict = promotion.candidate.verdict or "none"
        say(f"#{promotion.candidate.id} is promoted for {promotion.target}. Verdict: {verdict}.")
        return promotion.candidate.id
    if target:
        raise InvalidInput("--target chooses among a model's promotions. Give a model, not an id.")
    return int(given)
