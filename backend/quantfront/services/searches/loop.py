"""The search loop: ask the planner, queue the jobs that it wants, and update the search's state.

Planning can take seconds on a large model, so it never runs under a search's lock. A change sets
`plan_due_at` in its own transaction. After the commit, the planner reads a snapshot, and its plan
is applied only if the search has not changed again. If the process dies before that, a reconciler
finds `plan_due_at` set, and plans instead.
"""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from sqlalchemy import select
from sqlalchemy.orm import Session

from quantfront.core.planning.planner import PlannerStep, Stop, next_step
from quantfront.core.planning.recipe_drafts import RecipeDraft, refusal_of_model, resolve_draft
from quantfront.core.planning.state import PlannerInput
from quantfront.core.search.recipe_spec import MAX_SWEEP
from quantfront.core.states import ACTIVE, HELD, SearchState, Stage
from quantfront.services import events
from quantfront.services.candidates import create as candidate_creation
from quantfront.services.candidates import repricing
from quantfront.services.imports import track_mode
from quantfront.services.jobs.enqueue import JobQueue
from quantfront.services.recipes.first_guesses import earlier_passes
from quantfront.services.searches import overviews, rescoring
from quantfront.services.searches.planner_input import planner_input_of
from quantfront.services.workspace import lock_search
from quantfront.store.columns import DatabaseClock
from quantfront.store.database import OUTAGE, Database, after_commit
from quantfront.store.models import SearchRow
from quantfront.store.portfolio import Portfolio

# How long the process that changed a search has to run the planner, before another may take over.
_PLANNING_SECONDS = 60


def advance(
    session: Session, search: SearchRow, state: SearchState | None = None, author: str | None = None
) -> None:
    """Schedule the planner to run on a search after this transaction commits.

    Call this after any change, with the search locked. Pass `state` to pause, cancel or resume the
    search.
    """
    session.info["jobs_changed"] = True
    search.version += 1
    if search.mode == "track":
        portfolio = Portfolio(session, search)
        _conclude(session, portfolio, track_mode.conclude(portfolio), state, author)
        return
    search.plan_due_at = DatabaseClock() + _PLANNING_SECONDS
    after_commit(session, partial(_plan_unless_down, search_id=search.id))
    if state or search.recommended_id:
        portfolio = Portfolio(session, search)
        # No reader may see a recommendation that this change has made wrong.
        best = search.recommended_id if _recommendation_holds(portfolio) else None
        if state or not best:
            _conclude(session, portfolio, PlannerStep(recommended=best), state, author)


def catch_up(database: Database, search_id: int | None = None) -> None:
    """Run the planner on the given search now or, without an id, on every overdue search."""
    due = SearchRow.id == search_id if search_id else SearchRow.plan_due_at < DatabaseClock()
    with database.read() as session:
        search_ids = session.scalars(select(SearchRow.id).where(due)).all()
    for each in search_ids:
        while _take_step(database, each):
            pass


def _plan_unless_down(database: Database, search_id: int) -> None:
    """Run the planner on a search. Ignores a database outage, as planning is retried later."""
    with suppress(*OUTAGE):
        catch_up(database, search_id)


def _take_step(database: Database, search_id: int) -> bool:
    """Run the planner once and queue the jobs it asks for. Returns True if it must run again."""
    with database.read() as session:
        seen = session.get(SearchRow, search_id)
        if not seen or seen.plan_due_at is None:  # it may have been deleted
            return False
        snapshot = Portfolio(session, seen, with_recipes=True)
        planner_input = planner_input_of(session, snapshot) if seen.structure else None
        if planner_input and _opens(planner_input):
            passes = earlier_passes(session, planner_input.structure, before=search_id)
            planner_input = replace(planner_input, earlier=passes)
        drafts = seen.drafts
        fresh = repricing.fresh_times(snapshot)
    if fresh:
        repricing.store(database, search_id, fresh)
        return True
    if (
        planner_input
        and planner_input.entries
        and _admit_drafts(database, search_id, planner_input, drafts)
    ):
        return True
    step = _plan(planner_input, drafts) if planner_input else _while_preparing(snapshot)
    # Text is sampled only for a search that the planner would start.
    needs_text = bool(step.proposals and seen.target.calibration.awaits)
    if needs_text:
        step = _while_preparing(snapshot)
    proposals = [(p, planner_input.resolve(p.recipe)) for p in step.proposals if planner_input]

    with database.write() as session:
        search = lock_search(session, search_id)
        if search.version != seen.version:
            return True
        session.info["jobs_changed"] = True
        search.version += 1
        portfolio, queue = Portfolio(session, search), JobQueue(session, search)
        scores_sensitivity = step.needs_sensitivity and not portfolio.is_busy(None)
        samples = needs_text and not any(job.kind == "sample" for job in portfolio.jobs)
        for_candidates = step.proposals or step.reruns or step.builds or step.scores
        has_work = for_candidates or scores_sensitivity or samples
        if search.state in HELD or not has_work:
            search.plan_due_at = None
            _conclude(session, portfolio, step)
            return False
        for proposal, resolved in proposals:
            is_baseline = proposal.selection == "baseline"
            stage: Stage = "started" if is_baseline or search.mode == "auto" else "proposed"
            if stage == "started" and proposal.waits:
                stage = "waiting"
            findings = () if is_baseline else resolved.findings
            candidate = candidate_creation.add_candidate(
                session, search, proposal, resolved, stage, findings
            )
            if is_baseline:
                queue.first_look(candidate)
            elif stage == "started":
                queue.build(candidate)
        for rerun in step.reruns:
            queue.rerun(portfolio.candidates[rerun.candidate], rerun.benchmarks, rerun.purpose)
        for candidate_id in step.builds[:MAX_SWEEP]:  # the next step queues the rest
            rescoring.start(queue, portfolio, portfolio.candidates[candidate_id])
        for candidate_id in step.scores:
            queue.first_look(portfolio.candidates[candidate_id])
        if scores_sensitivity:
            queue.sensitivity()
        if samples:
            queue.sample()
    return True


def _admit_drafts(
    database: Database, search_id: int, planner_input: PlannerInput, drafts: list[RecipeDraft]
) -> bool:
    """Turn some of a search's waiting recipes into candidates. Returns False if none is ready."""
    ready = [
        i
        for i, draft in enumerate(drafts)
        if planner_input.sensitivity or not draft.needs_sensitivity
    ]
    if not (batch := set(ready[:MAX_SWEEP])):
        return False
    resolved = candidate_creation.resolve_all(planner_input, [drafts[i] for i in sorted(batch)])
    with database.write() as session:
        search = lock_search(session, search_id)
        if search.drafts[: len(drafts)] == drafts:  # or another process has admitted them
            candidate_creation.admit(session, Portfolio(session, search), resolved)
            search.drafts = [draft for i, draft in enumerate(search.drafts) if i not in batch]
            search.version += 1
    return True


def _opens(planner_input: PlannerInput) -> bool:
    """True if the baseline is scored, and the planner's next proposals may be first guesses."""
    entries = planner_input.entries
    return bool(entries and entries[0].assessment and planner_input.takes_guesses)


def _plan(planner_input: PlannerInput, drafts: list[RecipeDraft]) -> PlannerStep:
    if not planner_input.entries and (error := refusal_of_model(planner_input, drafts)):
        return PlannerStep(stop=Stop("blocked", f"{error.message} {error.fix}"))
    if drafts and not planner_input.entries and planner_input.errors(planner_input.target.preset):
        # The standard recipe cannot be built, so the search starts only if a user's recipe can.
        can_start = any(
            draft.origin or not resolve_draft(draft, planner_input).errors for draft in drafts
        )
        planner_input = replace(planner_input, drafts_wait=can_start)
    return next_step(planner_input)


def _while_preparing(portfolio: Portfolio) -> PlannerStep:
    what = "The model could not be profiled. The job that reads its layers and the benchmarks"
    if portfolio.search.structure:
        what = "The model's text could not be sampled. The job that prepares the calibration text"
    failed = Stop("failed", f"{what} did not finish: see that job's log, then resume the search.")
    return PlannerStep(stop=failed if portfolio.is_halted(None) else None)


def _recommendation_holds(portfolio: Portfolio) -> bool:
    best = portfolio.candidates.get(portfolio.search.recommended_id or 0)
    return bool(best and best.verdict == "pass" and not portfolio.is_rejected(best.id))


def _conclude(
    session: Session,
    portfolio: Portfolio,
    step: PlannerStep,
    state: SearchState | None = None,
    author: str | None = None,
) -> None:
    """Store a search's state and the planner's recommendation, and log any change of state."""
    search = portfolio.search
    before, search.state = search.state, state or search.state
    search.recommended_id = step.recommended
    if search.state not in HELD:
        stop = None if any(job.state in ACTIVE for job in portfolio.jobs) else step.stop
        search.state, search.stop_reason = (stop.state, stop.reason) if stop else ("running", None)
    search.archived = search.archived and search.state != "running"
    overviews.update(portfolio)
    if search.state != before:
        message = f"{search.state}: {search.headline}"
        events.emit(session, search.id, "search.state", message, author=author)
