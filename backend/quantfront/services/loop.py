"""The search loop: ask the planner, queue what it wants, and say where the search stands."""

from sqlalchemy.orm import Session

from quantfront.core import headline
from quantfront.core.base import digest
from quantfront.core.cost import cost_of
from quantfront.core.number_formats import FORMATS
from quantfront.core.planner import Entry, Plan, Proposal, Stop, plan
from quantfront.core.recipe import coverage, identity
from quantfront.core.states import ACTIVE, SearchState
from quantfront.services import events
from quantfront.services.queueing import Queue
from quantfront.store.models import CandidateRow, SearchRow
from quantfront.store.portfolio import Portfolio


def advance(
    session: Session, search: SearchRow, state: SearchState | None = None, author: str | None = None
) -> None:
    """Call this, with the search locked, after any change. `state` cancels or resumes it."""
    session.info["jobs_changed"] = True
    before, search.state = search.state, state or search.state
    while True:
        portfolio = Portfolio(session, search)
        step = _plan(portfolio)
        if search.state == "cancelled" or not _carry_out(session, step, portfolio):
            break
    search.recommended_id = step.recommended
    if search.state != "cancelled":
        stop = None if any(job.state in ACTIVE for job in portfolio.jobs) else step.stop
        search.state, search.stop_reason = (stop.state, stop.reason) if stop else ("running", None)
    search.headline = _headline(portfolio)
    if search.state != before:
        message = f"{search.state}: {search.headline}"
        events.emit(session, search.id, "search.state", message, author=author)


def _plan(portfolio: Portfolio) -> Plan:
    search = portfolio.search
    halted = portfolio.is_halted(None)
    if search.structure is None:
        return Plan(stop=Stop("failed", "The model could not be profiled.") if halted else None)
    entries = [
        Entry(
            id=row.id,
            identity=row.identity,
            active_bytes=row.active_bytes,
            assessment=row.assessment,
            busy=portfolio.is_busy(row.id),
            halted=portfolio.is_halted(row.id),
            rejected=portfolio.is_rejected(row.id),
            pruned=row.pruned,
        )
        for row in portfolio.candidates.values()
    ]
    return plan(
        search.target, search.structure, search.sensitivity, entries, sensitivity_halted=halted
    )


def _carry_out(session: Session, step: Plan, portfolio: Portfolio) -> bool:
    """Whether anything was queued."""
    queue = Queue(session, portfolio.search)
    for proposal in step.proposals:
        candidate = _add_candidate(session, portfolio.search, proposal)
        if proposal.selection == "baseline":
            queue.first_look(candidate)
        else:
            queue.build(candidate)
    for rerun in step.reruns:
        queue.rerun(portfolio.candidates[rerun.candidate], rerun.benchmarks, rerun.purpose)
    if step.rebuild:
        queue.build(portfolio.candidates[step.rebuild])
    if step.proposals or step.reruns or step.rebuild:
        return True
    if step.needs_sensitivity and not portfolio.is_busy(None):
        queue.sensitivity()
        return True
    return False


def _add_candidate(session: Session, search: SearchRow, proposal: Proposal) -> CandidateRow:
    structure, recipe = search.structure, proposal.recipe
    assert structure
    key = identity(recipe, structure, search.target.calibration)
    cost = cost_of(recipe, structure)
    candidate = CandidateRow(
        search_id=search.id,
        identity=key,
        name=proposal.name,
        selection=proposal.selection,
        reason=proposal.reason,
        parent_id=proposal.parent,
        axis=proposal.axis,
        recipe=recipe,
        coverage={
            structure.float_label if name == "bf16" else FORMATS[name].label: share
            for name, share in coverage(recipe, structure).items()
        },
        active_bytes=cost.active_bytes,
        bits=cost.bits,
        evidence=digest(search.id, key),
    )
    session.add(candidate)
    session.flush()
    message = f"{proposal.name}: {proposal.reason}"
    events.emit(session, search.id, "candidate.added", message, candidate_id=candidate.id)
    return candidate


def _headline(portfolio: Portfolio) -> str:
    search = portfolio.search
    halted = portfolio.halted_jobs()
    rows = list(portfolio.candidates.values())
    if search.recommended_id:
        baseline, best = rows[0], portfolio.candidates[search.recommended_id]
        assert best.assessment
        text = headline.recommendation(
            best.name, best.active_bytes, best.assessment, baseline.name, baseline.active_bytes
        )
        return text + (" Some jobs did not finish, so a cheaper pass may exist." if halted else "")
    verdicts = [row.verdict for row in rows if row.verdict]
    match search.state:
        case "running" if verdicts:
            passes = verdicts.count("pass")
            return f"Searching. Recipes scored so far: {len(verdicts)}, with {passes} passing."
        case "running":
            return "Searching. No recipe is scored yet."
        case "cancelled":
            return "The search was cancelled before it could recommend a recipe."
        case "blocked":
            return f"The search cannot go on. {search.stop_reason}"
        case "failed":
            cause = f"{halted[0].title}: {halted[0].message}"
            return f"Nothing is recommended, as a job did not finish. {cause}"
    if "pass" in verdicts:
        return "Every passing recipe was rejected, so nothing is recommended."
    return "No recipe passes, so nothing is recommended."
