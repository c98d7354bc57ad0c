"""What people do to a search's course: add candidates, approve or dismiss, report figures."""

from collections.abc import Callable, Mapping
from functools import cache

from sqlalchemy.orm import Session

from quantfront.core.base import errors_in
from quantfront.core.drafts import Draft
from quantfront.core.recipe import Calibration
from quantfront.core.recipe_spec import CalibrationSpec, Sweep
from quantfront.core.spec import MAX_CANDIDATES, Target
from quantfront.core.states import EventKind, Mode
from quantfront.redaction import redact
from quantfront.services import admission, events, loop, requests, views
from quantfront.services.actors import Actor
from quantfront.services.drafting import Drafter
from quantfront.services.errors import Conflict, InvalidInput, Problem
from quantfront.services.inputs import Inputs
from quantfront.services.mixing import Mixer
from quantfront.services.workspace import Workspace, find, lock_search, lock_search_of
from quantfront.store.models import CandidateRow, SearchRow
from quantfront.store.portfolio import Portfolio


def add_candidate(
    workspace: Workspace, actor: Actor, search_id: int, new: requests.NewCandidate
) -> views.Admission:
    reason = redact(new.reason)
    drafts = _draft(
        workspace, actor, search_id, lambda each, _: each.one(new.recipe, "recipe", reason)
    )
    with workspace.db.write() as session:
        return take_one(session, lock_search(session, search_id), drafts[0])


def take_one(session: Session, search: SearchRow, draft: Draft) -> views.Admission:
    (outcome,) = take_in(session, search, [draft])
    if errors := errors_in(outcome.findings):  # raising here stores nothing
        problems = [Problem(field="recipe", message=f"{e.message} {e.fix}") for e in errors]
        raise InvalidInput("The recipe cannot be built for this search.", problems)
    return outcome


def sweep(
    workspace: Workspace, actor: Actor, search_id: int, asked: Sweep
) -> list[views.Admission]:
    drafts = _draft(
        workspace, actor, search_id, lambda each, to: each.sweep(asked, to.preset, "sweep")
    )
    with workspace.db.write() as session:
        return take_in(session, lock_search(session, search_id), drafts)


def take_in(session: Session, search: SearchRow, drafts: list[Draft]) -> list[views.Admission]:
    """Call this with the search locked."""
    must_go_on(search)
    portfolio = Portfolio(session, search, with_recipes=True)
    must_hold(len(portfolio.candidates) + len(search.drafts) + len(drafts))
    outcomes, waiting = [admission.pending() for _ in drafts], drafts
    if portfolio.candidates:
        outcomes, waiting = admission.admit(
            session, portfolio, loop.knowledge(session, portfolio), drafts
        )
    search.drafts = [*search.drafts, *(draft for draft in waiting if draft not in search.drafts)]
    loop.advance(session, search)
    return outcomes


def approve(workspace: Workspace, actor: Actor, candidate_id: int) -> None:
    """Build a proposal, or a candidate that was skipped or dismissed."""
    with workspace.db.write() as session:
        candidate, search = _unstarted(session, candidate_id)
        must_go_on(search)
        candidate.stage, candidate.exempt = "waiting", True
        _log(session, "candidate.approved", candidate, actor)
        loop.advance(session, search)


def dismiss(workspace: Workspace, actor: Actor, candidate_id: int) -> None:
    with workspace.db.write() as session:
        candidate, search = _unstarted(session, candidate_id)
        candidate.stage = "dismissed"
        _log(session, "candidate.dismissed", candidate, actor)
        loop.advance(session, search)


def set_mode(workspace: Workspace, actor: Actor, search_id: int, mode: Mode) -> None:
    with workspace.db.write() as session:
        switch_mode(session, actor, lock_search(session, search_id), mode)


def switch_mode(session: Session, actor: Actor, search: SearchRow, mode: Mode) -> None:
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
    workspace: Workspace, actor: Actor, candidate_id: int, figures: Mapping[str, float]
) -> None:
    with workspace.db.write() as session:
        candidate = find(session, CandidateRow, candidate_id)
        search = lock_search_of(session, candidate)
        if not (candidate.checkpoint or candidate.is_imported or candidate.selection == "baseline"):
            raise Conflict(f"{candidate.name} has no checkpoint that could have been measured.")
        candidate.reported = dict(figures)
        shown = ", ".join(f"{name} {value:g}" for name, value in figures.items())
        _log(session, "candidate.reported", candidate, actor, f": {shown or 'none'}")
        loop.advance(session, search)


def _draft(
    workspace: Workspace,
    actor: Actor,
    search_id: int,
    make: Callable[[Drafter, Target], list[Draft]],
) -> list[Draft]:
    """Files and data sets are read before the search is locked."""
    with workspace.db.read() as session:
        search = find(session, SearchRow, search_id)
    must_build(search)
    target = search.target
    inputs = Inputs(workspace, base=None)
    mixer = cache(lambda: Mixer.of(inputs, target, workspace.artifacts))

    def pin(spec: CalibrationSpec, field: str) -> Calibration:
        return mixer().pin(spec, field, target.calibration)

    drafts = make(Drafter(inputs, actor.name, pin), target)
    inputs.finish("recipe")
    # They would be admitted with a mix that was never checked against the tasks' questions.
    if any(draft.calibration for draft in drafts) and not all(b.text for b in target.benchmarks):
        raise Conflict(f"Search {search.id} has not read its tasks yet. Add this once it has.")
    return drafts


def must_build(search: SearchRow) -> None:
    if search.mode == "track":
        raise Conflict(f"Search {search.id} only tracks imported results, and builds nothing.")


def must_hold(candidates: int) -> None:
    if candidates > MAX_CANDIDATES:
        raise Conflict(f"A search holds {MAX_CANDIDATES:,} candidates at most.")


def must_go_on(search: SearchRow) -> None:
    if search.state == "cancelled":
        raise Conflict(f"Search {search.id} is cancelled. Resume it first.")


def _unstarted(session: Session, candidate_id: int) -> tuple[CandidateRow, SearchRow]:
    candidate = find(session, CandidateRow, candidate_id)
    search = lock_search_of(session, candidate)
    if candidate.stage in ("started", "refused"):
        raise Conflict(f"{candidate.name} was {candidate.stage} already.")
    return candidate, search


def _log(
    session: Session, kind: EventKind, row: CandidateRow, actor: Actor, more: str = ""
) -> None:
    events.emit(
        session, row.search_id, kind, row.name + more, author=actor.name, candidate_id=row.id
    )
