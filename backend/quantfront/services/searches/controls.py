"""Steer a search by hand: add, approve or dismiss candidates, and report measured figures."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from quantfront import schemas
from quantfront.core.base import digest
from quantfront.core.planning.recipe_drafts import RecipeDraft
from quantfront.core.quantization.calibration import Calibration
from quantfront.core.search.recipe_spec import CalibrationSpec, Sweep
from quantfront.core.search.spec import MAX_CANDIDATES, Target
from quantfront.core.states import EventKind, Mode, Stage
from quantfront.redaction import redact
from quantfront.schemas import Problem
from quantfront.services import events
from quantfront.services.actors import Actor
from quantfront.services.caller import REMOTE
from quantfront.services.candidates import create as candidate_creation
from quantfront.services.errors import Conflict, InvalidInput
from quantfront.services.inputs import Inputs
from quantfront.services.searches import loop
from quantfront.services.searches.planner_input import planner_input_of
from quantfront.services.specs.calibration_data import CalibrationMixer, following_default
from quantfront.services.specs.recipe_drafts import Drafter
from quantfront.services.workspace import Workspace, find, lock_search, lock_search_of
from quantfront.store.models import CandidateRow, SearchRow
from quantfront.store.portfolio import Portfolio

_MAX_FIGURES = 32


def add_candidate(
    workspace: Workspace, actor: Actor, search_id: int, new: schemas.NewCandidate
) -> schemas.Admission:
    """Add one recipe to a search, and return what became of it."""
    reason = redact(new.reason)
    drafts = _draft(
        workspace, actor, search_id, lambda each, _: each.one(new.recipe, "recipe", reason)
    )
    return add_one(workspace, search_id, drafts[0])


def add_one(workspace: Workspace, search_id: int, draft: RecipeDraft) -> schemas.Admission:
    """Add one parsed recipe to a search. Raises `InvalidInput` if it cannot be built."""
    batch, is_prepared = _resolve(workspace, search_id, [draft])
    if batch and (errors := batch.drafts[0].errors):
        problems = [Problem(field="recipe", message=f"{e.message} {e.fix}") for e in errors]
        raise InvalidInput("The recipe cannot be built for this search.", problems)
    return _store(workspace, search_id, [draft], batch if is_prepared else None)[0]


def sweep(
    workspace: Workspace, actor: Actor, search_id: int, asked: Sweep
) -> list[schemas.Admission]:
    """Add the recipes of a parameter sweep to a search, and return what became of each."""
    drafts = _draft(
        workspace, actor, search_id, lambda each, to: each.sweep(asked, to.preset, "sweep")
    )
    batch, is_prepared = _resolve(workspace, search_id, drafts)
    # A refusal needs no calibration text, and a blocked search never gets any.
    is_refused = batch and all(each.errors for each in batch.drafts)
    return _store(workspace, search_id, drafts, batch if is_prepared or is_refused else None)


def keep_drafts(session: Session, search: SearchRow, drafts: Sequence[RecipeDraft]) -> None:
    """Store recipes that must wait for the model's structure or sensitivity scores.

    The search loop turns them into candidates later. Call this with the search locked.
    """
    drafts = following_default(drafts, search.target.calibration)
    kept = {draft.model_dump_json(): draft for draft in (*search.drafts, *drafts)}
    rows = select(func.count()).where(CandidateRow.search_id == search.id)
    must_hold(session.scalars(rows).one() + len(kept))
    search.drafts = list(kept.values())
    loop.advance(session, search)


def _resolve(
    workspace: Workspace, search_id: int, drafts: list[RecipeDraft]
) -> tuple[candidate_creation.Batch | None, bool]:
    """Work out the module formats and costs of requested recipes, with no lock held.

    The batch is None if no worker has read the model's layers yet. Also returns True if the
    search's calibration is final, since a recipe has no lasting identity until then.
    """
    with workspace.db.read() as session:
        search = find(session, SearchRow, search_id)
        if not search.structure:
            return None, False
        drafts = following_default(drafts, search.target.calibration)
        planner_input = planner_input_of(session, Portfolio(session, search, with_recipes=True))
    batch = candidate_creation.resolve_all(planner_input, drafts)
    return batch, not search.target.calibration.awaits


def _store(
    workspace: Workspace,
    search_id: int,
    drafts: list[RecipeDraft],
    batch: candidate_creation.Batch | None,
) -> list[schemas.Admission]:
    with workspace.db.write() as session:
        portfolio = Portfolio(session, search := lock_search(session, search_id))
        if obstacle := build_obstacle(portfolio):
            raise Conflict(obstacle)
        if batch:
            outcomes = candidate_creation.admit(session, portfolio, batch)
        else:
            outcomes = [
                candidate_creation.pending(draft.changes.name or draft.reason) for draft in drafts
            ]
        pairs = zip(drafts, outcomes, strict=True)
        keep_drafts(session, search, [draft for draft, each in pairs if each.outcome == "pending"])
    for draft, each in zip(drafts, outcomes, strict=True):
        if each.outcome in ("added", "pending") and (delay := _delay(portfolio, draft)):
            each.message += f" {delay}"
    return outcomes


def _delay(portfolio: Portfolio, draft: RecipeDraft | None = None) -> str | None:
    """Return what a person must do before a new candidate can be built, or None."""
    baseline = next(iter(portfolio.candidates.values()), None)
    if baseline and not baseline.assessment and portfolio.is_halted(baseline.id):
        return "The baseline was not scored. Resume the search to go on."
    if portfolio.is_halted(None) and (not baseline or (draft and draft.needs_sensitivity)):
        return "A job that this recipe needs did not finish. Resume the search to go on."
    if draft and portfolio.search.state == "paused":
        return "The search is paused. Resume it to go on."
    return None


def approve(
    workspace: Workspace, actor: Actor, candidate_id: int, seen: Stage | None = None
) -> None:
    """Approve a proposed, skipped or dismissed candidate, so that the search builds it."""
    with workspace.db.write() as session:
        candidate, search = _unstarted(session, candidate_id, seen)
        if obstacle := approve_obstacle(Portfolio(session, search), candidate):
            raise Conflict(obstacle)
        candidate.stage, candidate.exempt = "waiting", True
        _log(session, "candidate.approved", candidate, actor)
        loop.advance(session, search)


def dismiss(
    workspace: Workspace, actor: Actor, candidate_id: int, seen: Stage | None = None
) -> None:
    """Keep a candidate that has not started from being built."""
    with workspace.db.write() as session:
        candidate, search = _unstarted(session, candidate_id, seen)
        candidate.stage = "dismissed"
        _log(session, "candidate.dismissed", candidate, actor)
        loop.advance(session, search)


def set_mode(workspace: Workspace, actor: Actor, search_id: int, mode: Mode) -> None:
    with workspace.db.write() as session:
        switch_mode(session, actor, lock_search(session, search_id), mode)


def switch_mode(session: Session, actor: Actor, search: SearchRow, mode: Mode) -> None:
    """Set whether a search builds the planner's proposals automatically, or waits for approval.

    Call this with the search locked.
    """
    if mode == search.mode:
        return
    must_build(search)
    search.mode = mode
    for row in Portfolio(session, search).candidates.values():
        if row.stage == "proposed":
            row.stage = "waiting"
    events.emit(session, search.id, "search.mode", mode, author=actor.name)
    loop.advance(session, search)


def report_figures(
    workspace: Workspace,
    actor: Actor,
    candidate_id: int,
    figures: Mapping[str, float | None],
    *,
    merge: bool = False,
) -> None:
    """Store figures that a person measured for a candidate, such as its latency.

    With `merge`, figures that are not named are kept. A value of None removes its figure.
    """
    with workspace.db.write() as session:
        candidate = find(session, CandidateRow, candidate_id)
        search = lock_search_of(session, candidate)
        if not (
            candidate.checkpoint
            or candidate.kind == "imported"
            or candidate.selection == "baseline"
        ):
            raise Conflict(f"{candidate.name} has no checkpoint that could have been measured.")
        given = {**candidate.reported, **figures} if merge else figures
        reported = {name: value for name, value in given.items() if value is not None}
        if len(reported) > _MAX_FIGURES:
            raise InvalidInput(f"A candidate holds {_MAX_FIGURES} reported figures at most.")
        if reported != candidate.reported:  # a decision made on the earlier cost is now refused
            candidate.reported = reported
            candidate.evidence_version = digest(candidate.evidence_version, reported)
        shown = ", ".join(f"{name} {value:g}" for name, value in reported.items())
        _log(session, "candidate.reported", candidate, actor, f": {shown or 'none'}")
        loop.advance(session, search)


def _draft(
    workspace: Workspace,
    actor: Actor,
    search_id: int,
    make: Callable[[Drafter, Target], list[RecipeDraft]],
) -> list[RecipeDraft]:
    """Parse the recipes of a request. This reads files and data sets, so no lock is held."""
    with workspace.db.read() as session:
        search = find(session, SearchRow, search_id)
    must_build(search)
    target = search.target
    inputs = Inputs(workspace, REMOTE)
    mixer = cache(lambda: CalibrationMixer.of(inputs, target, workspace.artifacts))

    def pin(spec: CalibrationSpec, field: str) -> Calibration:
        return mixer().pin(spec, field, target.calibration)

    drafts = make(Drafter(inputs, actor.name, pin), target)
    inputs.finish("recipe")
    # Calibration data cannot be checked for benchmark questions until a worker has read the tasks.
    if any(draft.calibration for draft in drafts) and not all(b.text for b in target.benchmarks):
        raise Conflict(
            f"Search {search.id} has not read its tasks yet. Add a recipe with its own "
            "calibration after the search's first job has finished."
        )
    with workspace.db.read() as session:
        is_amended = find(session, SearchRow, search_id).amended_at != search.amended_at
    if is_amended and any(draft.calibration for draft in drafts):
        raise Conflict(
            f"Search {search.id} was amended while the calibration data was checked against its "
            "benchmarks. Add the recipe again."
        )
    return drafts


def must_build(search: SearchRow) -> None:
    """Raise `Conflict` if the search only tracks imported results."""
    if search.mode == "track":
        raise Conflict(f"Search {search.id} only tracks imported results, and builds nothing.")


def must_hold(candidates: int) -> None:
    """Raise `Conflict` if this number of candidates is more than one search may have."""
    if candidates > MAX_CANDIDATES:
        raise Conflict(f"A search holds {MAX_CANDIDATES:,} candidates at most.")


def must_go_on(search: SearchRow) -> None:
    """Raise `Conflict` if the search is cancelled."""
    if search.state == "cancelled":
        raise Conflict(f"Search {search.id} is cancelled. Resume it first.")


def build_obstacle(portfolio: Portfolio) -> str | None:
    """Return why the search cannot build or score another candidate, or None if it can."""
    search = portfolio.search
    if search.state == "cancelled":
        return f"Search {search.id} is cancelled. Resume it first."
    baseline = next(iter(portfolio.candidates.values()), None)
    if baseline and baseline.assessment and baseline.assessment.verdict == "incomparable":
        return f"Search {search.id} cannot judge any candidate. {baseline.assessment.reason}"
    return None


def approve_obstacle(portfolio: Portfolio, candidate: CandidateRow) -> str | None:
    """Return why approving the candidate would not get it built, or None if it would."""
    if candidate.stage in ("started", "refused"):
        return f"{candidate.name} was {candidate.stage} already."
    if portfolio.is_rejected(candidate.id):
        return f"{candidate.name} was rejected."
    return build_obstacle(portfolio) or _delay(portfolio)


def _unstarted(
    session: Session, candidate_id: int, seen: Stage | None
) -> tuple[CandidateRow, SearchRow]:
    """Lock the search of a candidate that has not started, and return both rows.

    `seen` is the stage that the user was shown. The request is refused if that has changed.
    """
    candidate = find(session, CandidateRow, candidate_id)
    search = lock_search_of(session, candidate)
    if candidate.stage in ("started", "refused"):
        raise Conflict(f"{candidate.name} was {candidate.stage} already.")
    if seen and seen != (stage := Portfolio(session, search).stage(candidate)):
        raise Conflict(f"{candidate.name} is {stage} now, not {seen}. Nothing was changed.")
    return candidate, search


def _log(
    session: Session, kind: EventKind, row: CandidateRow, actor: Actor, more: str = ""
) -> None:
    events.emit(
        session, row.search_id, kind, row.name + more, author=actor.name, candidate_id=row.id
    )
