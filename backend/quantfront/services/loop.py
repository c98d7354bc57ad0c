"""The search loop: ask the planner, queue what it wants, and say where the search stands."""

from typing import Any

from sqlalchemy.orm import Session

from quantfront.core import headline
from quantfront.core.knowledge import Contender, Entry, Known
from quantfront.core.layout import identity, layout_of
from quantfront.core.plan_gates import gate_plan
from quantfront.core.planner import Plan, Stop, plan
from quantfront.core.recipe import Recipe
from quantfront.core.states import ACTIVE, HELD, SearchState, Stage
from quantfront.services import admission, events, overviews, slots, tracking
from quantfront.services.queueing import Queue
from quantfront.store.models import CandidateRow, SearchRow
from quantfront.store.portfolio import Portfolio


def advance(
    session: Session, search: SearchRow, state: SearchState | None = None, author: str | None = None
) -> None:
    """Call this, with the search locked, after any change. `state` holds or resumes it."""
    session.info["jobs_changed"] = True
    before, search.state = search.state, state or search.state
    while True:
        portfolio = Portfolio(session, search, with_recipes=True)
        if search.mode == "track":
            step = tracking.conclude(portfolio)
            break
        if search.structure is None:
            failed = Stop("failed", "The model could not be profiled.")
            step = Plan(stop=failed if portfolio.is_halted(None) else None)
            break
        known = knowledge(session, portfolio)
        ready = [d for d in search.drafts if search.sensitivity or not d.needs_sensitivity]
        if ready and portfolio.candidates:
            admission.admit(session, portfolio, known, ready)
            search.drafts = [draft for draft in search.drafts if draft not in ready]
            continue
        step = plan(known)
        if search.state in HELD or not _carry_out(session, step, portfolio, known):
            break
    search.recommended_id = step.recommended
    if search.state not in HELD:
        stop = None if any(job.state in ACTIVE for job in portfolio.jobs) else step.stop
        search.state, search.stop_reason = (stop.state, stop.reason) if stop else ("running", None)
    search.headline = _headline(portfolio)
    search.archived = search.archived and search.state != "running"
    overviews.update(portfolio)
    if search.state != before:
        message = f"{search.state}: {search.headline}"
        events.emit(session, search.id, "search.state", message, author=author)


def knowledge(session: Session, portfolio: Portfolio) -> Known:
    search, structure = portfolio.search, portfolio.search.structure
    assert structure

    def identity_of(row: CandidateRow, recipe: Recipe) -> str:
        if row.setup:
            return row.identity
        # An earlier export has none, and the first stored format had another formula.
        return identity(layout_of(recipe, structure, search.target), search.target.calibration)

    def state_of(row: CandidateRow) -> dict[str, Any]:
        return {
            "id": row.id,
            "estimate": row.estimate,
            "cost": portfolio.cost(row),
            "stage": row.stage,
            "by_hand": row.author is not None,
            "exempt": row.exempt,
            "assessment": row.assessment,
            "busy": portfolio.is_busy(row.id),
            "halted": portfolio.is_halted(row.id),
            "rejected": portfolio.is_rejected(row.id),
            "pruned": row.pruned,
            "screen": row.screen,
        }

    def recipe_of(row: CandidateRow) -> Recipe | None:
        if row.origin:  # one that cannot be scored spares no build
            return None if row.gate_errors or portfolio.is_halted(row.id) else row.origin.likeness
        size = row.setup and row.setup.group_size
        return row.recipe.but(group_size=size) if row.recipe and size else row.recipe

    rows = portfolio.candidates.values()
    entries = [
        Entry(identity=identity_of(row, recipe), recipe=recipe, **state_of(row))
        for row in rows
        if (recipe := recipe_of(row))
    ]
    return Known(
        search.target,
        structure,
        entries,
        search.sensitivity,
        search.shipped,
        sensitivity_halted=portfolio.is_halted(None),
        drafts_wait=bool(search.drafts),
        worker_seconds=portfolio.worker_seconds,
        slots=len(slots.online(session)) or 1,
        foreign=[Contender(**state_of(row)) for row in rows if row.origin and not recipe_of(row)],
    )


def _carry_out(session: Session, step: Plan, portfolio: Portfolio, known: Known) -> bool:
    """Whether anything was added or queued."""
    search = portfolio.search
    queue = Queue(session, search)
    for proposal in step.proposals:
        is_baseline = proposal.selection == "baseline"
        stage: Stage = "started" if is_baseline or search.mode == "auto" else "proposed"
        findings = () if is_baseline else gate_plan(proposal.recipe, known.structure, known.target)
        candidate = admission.add_candidate(session, search, known, proposal, stage, findings)
        if is_baseline:
            queue.first_look(candidate)
        elif stage == "started":
            queue.build(candidate)
    for rerun in step.reruns:
        queue.rerun(portfolio.candidates[rerun.candidate], rerun.benchmarks, rerun.purpose)
    for candidate_id in step.builds:
        portfolio.candidates[candidate_id].stage = "started"
        queue.build(portfolio.candidates[candidate_id])
    if step.proposals or step.reruns or step.builds:
        return True
    if step.needs_sensitivity and not portfolio.is_busy(None):
        queue.sensitivity()
        return True
    return False


def _headline(portfolio: Portfolio) -> str:
    search = portfolio.search
    halted = portfolio.halted_jobs()
    rows = list(portfolio.candidates.values())
    if search.recommended_id:
        baseline, best = rows[0], portfolio.candidates[search.recommended_id]
        assert best.assessment
        costs = headline.saving(
            search.target, portfolio.cost(best) or 0, baseline.name, portfolio.cost(baseline)
        )
        text = headline.recommendation(best.name, costs, best.assessment)
        text += headline.in_service(best.served, portfolio.speed(best))
        is_cut_short = any(job.candidate_id != best.id for job in halted)
        return text + " Some jobs did not finish, so a cheaper pass may exist." * is_cut_short
    verdicts = [row.verdict for row in rows if row.verdict]
    progress = f"Recipes scored so far: {len(verdicts)}, with {verdicts.count('pass')} passing."
    progress = progress if verdicts else "No recipe is scored yet."
    match search.state:
        case "running":
            return f"Searching. {progress}"
        case "paused":
            return f"Paused. {progress}"
        case "waiting":
            return f"{search.stop_reason} {progress}"
        case "cancelled":
            return "The search was cancelled before it could recommend a recipe."
        case "blocked":
            return f"The search cannot go on. {search.stop_reason}"
        case "failed":
            cause = f"{halted[0].title}: {halted[0].message}"
            return f"Nothing is recommended, as a job did not finish. {cause}"
    built = [row.verdict for row in rows if not row.is_imported]
    if "pass" in built:
        return "Every passing recipe was rejected, so nothing is recommended."
    if "undecided" in built:
        return "No recipe could be shown to pass, so nothing is recommended."
    if "pass" in verdicts:
        return "No recipe built here passes, so nothing is recommended."
    return "No recipe passes, so nothing is recommended."
