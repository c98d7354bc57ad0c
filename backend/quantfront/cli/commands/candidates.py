"""The commands that show a candidate, have it built, and decide on it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from quantfront.cli.backend import Backend
from quantfront.cli.command import CANDIDATES_PANEL, command
from quantfront.cli.options import (
    Acknowledge,
    CandidateId,
    Json,
    Override,
    Reason,
    Target,
    not_blank,
)

if TYPE_CHECKING:
    from quantfront import schemas

app = typer.Typer()

Evidence = Annotated[
    str | None,
    typer.Option(
        metavar="TAG",
        callback=not_blank,
        help="The `evidence` of the candidate's JSON as you reviewed it. The decision is refused "
        "if the scores have changed since.",
    ),
]


@command(app, "candidate", panel=CANDIDATES_PANEL)
def show_candidate(backend: Backend, candidate: CandidateId, as_json: Json = False) -> None:
    """Show a candidate's recipe, scores and decisions."""
    from quantfront.cli.output.candidates import print_candidate_in_full
    from quantfront.cli.output.terminal import report

    report(backend.api.candidate(candidate), as_json, print_candidate_in_full)


@command(app, panel=CANDIDATES_PANEL)
def diff(
    backend: Backend,
    candidates: Annotated[list[int], typer.Argument(metavar="ID ID...", help="2 to 8 ids.")],
    as_json: Json = False,
) -> None:
    """Show candidates of one model side by side, from any of its searches."""
    from quantfront.cli.output.comparison import print_candidate_comparison
    from quantfront.cli.output.terminal import report

    report(backend.api.compare_candidates(candidates), as_json, print_candidate_comparison)


@command(app, panel=CANDIDATES_PANEL)
def recipe(
    backend: Backend,
    candidate: CandidateId,
    exact: Annotated[
        bool,
        typer.Option(
            "--exact", help="Print it for a spec's `recipes`, with its allocation and calibration."
        ),
    ] = False,
    output: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Write it to this file instead.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Print a candidate's recipe as YAML for ModelOpt, or exactly as it was built."""
    from quantfront.cli.output.files import write_new_files

    if exact:
        saved = backend.api.saved_recipe(candidate)
        text = f"{saved.model_dump_json(indent=2)}\n" if as_json else saved.yaml
    elif as_json:
        raise typer.BadParameter("ModelOpt's recipe is YAML. --json needs --exact.")
    else:
        text = backend.api.modelopt_recipe(candidate)
    if output:
        write_new_files({output: text}, "--output")
    else:
        typer.echo(text, nl=False)


@command(app, panel=CANDIDATES_PANEL)
def approve(backend: Backend, candidate: CandidateId, as_json: Json = False) -> None:
    """Have a proposed, skipped or dismissed candidate built."""
    _report(backend, backend.api.approve(candidate), "Approved", as_json)


@command(app, panel=CANDIDATES_PANEL)
def dismiss(backend: Backend, candidate: CandidateId, as_json: Json = False) -> None:
    """Decline to build a proposal. The search then makes its next one."""
    _report(backend, backend.api.dismiss(candidate), "Dismissed", as_json)


@command(app, panel=CANDIDATES_PANEL)
def promote(
    backend: Backend,
    candidate: CandidateId,
    reason: Reason = "",
    target: Target = None,
    acknowledge: Acknowledge = False,
    override: Override = False,
    evidence: Evidence = None,
    as_json: Json = False,
) -> None:
    """Make a candidate the checkpoint to ship for its model and target."""
    from quantfront.client import ApiError
    from quantfront.services.errors import ServiceError

    seen = _as_reviewed(backend, candidate, evidence)
    try:
        promoted = backend.api.decide(
            seen, "promote", reason, acknowledge=acknowledge, override=override, target=target
        )
    except (ApiError, ServiceError) as error:
        is_unverified = seen.unverified and (override or not seen.obstacles.get("promote"))
        if error.status == 409 and is_unverified and not acknowledge:
            error.add_note("To accept what is unverified, add --acknowledge.")
        raise
    added = [each for each in promoted.promoted_for if each not in seen.promoted_for]
    _report(backend, promoted, "Promoted", as_json, f", for {', '.join(added)}")


@command(app, panel=CANDIDATES_PANEL)
def rerun(
    backend: Backend,
    candidate: CandidateId,
    reason: Reason = "",
    evidence: Evidence = None,
    as_json: Json = False,
) -> None:
    """Queue the scoring of a candidate on more items."""
    decided = backend.api.decide(_as_reviewed(backend, candidate, evidence), "rerun", reason)
    _report(backend, decided, "Queued a rerun of", as_json)


@command(app, panel=CANDIDATES_PANEL)
def reject(
    backend: Backend,
    candidate: CandidateId,
    reason: Reason = "",
    evidence: Evidence = None,
    as_json: Json = False,
) -> None:
    """Rule a candidate out. Its search goes on without it."""
    seen = _as_reviewed(backend, candidate, evidence)
    targets = ", ".join(seen.promoted_for)
    detail = f". Nothing is promoted for {targets} now" if targets else ""
    _report(backend, backend.api.decide(seen, "reject", reason), "Rejected", as_json, detail)


@command(app, panel=CANDIDATES_PANEL)
def figures(
    backend: Backend,
    candidate: CandidateId,
    figures: Annotated[
        list[str], typer.Argument(metavar="NAME=NUMBER...", help="As in p99_ms=41.")
    ],
    as_json: Json = False,
) -> None:
    """Report cost figures that you measured. The candidate's others stay."""
    from quantfront import schemas
    from quantfront.services.validation import parse

    changes = parse(schemas.ImportOptions, {"figures": figures}, "request").figures
    changed = backend.api.change_figures(candidate, changes)
    _report(backend, changed, f"Recorded {', '.join(changes)} for", as_json)


@command(app, panel=CANDIDATES_PANEL)
def rebuild(backend: Backend, candidate: CandidateId, as_json: Json = False) -> None:
    """Queue a new build of weights that were pruned or damaged."""
    _report(backend, backend.api.rebuild(candidate), "Queued a new build of", as_json)


def _as_reviewed(backend: Backend, candidate_id: int, evidence: str | None) -> "schemas.Candidate":
    candidate = backend.api.candidate(candidate_id)
    return candidate.model_copy(update={"evidence": evidence}) if evidence else candidate


def _report(
    backend: Backend, candidate: "schemas.Candidate", done: str, as_json: bool, detail: str = ""
) -> None:
    """Print what was done to a candidate, and what its search needs next."""
    from quantfront.cli.output.next_steps import say_next_steps
    from quantfront.cli.output.terminal import report, write

    report(
        candidate, as_json, lambda _: write(f"{done} #{candidate.id}, {candidate.name}{detail}.")
    )
    say_next_steps(backend.api.search(candidate.search_id))
