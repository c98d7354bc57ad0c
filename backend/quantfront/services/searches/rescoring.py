"""Get candidates the scores that they lack after an amendment.

A candidate may lack a benchmark that was added, or the items that an early stop or the KL screen
spared it under another limit. It goes back to the stage `waiting`, so that the planner takes the
cheapest first, and skips those that cost more than a pass.
"""

from sqlalchemy.orm import Session

from quantfront.core.base import warning
from quantfront.core.evaluation.verdict import Assessment
from quantfront.services.jobs.enqueue import JobQueue
from quantfront.store.models import CandidateRow, JobRow, SearchRow
from quantfront.store.portfolio import Portfolio

# Since an amendment: one job in the reference loader, one in a server, and one that was in flight.
# If those have not given a candidate all of its scores, more would not either.
_MOST_SCORING_JOBS = 3


def as_unfinished(assessment: Assessment | None) -> Assessment | None:
    """Turn an assessment that lacks scores into an `undecided` one that says so."""
    if not (assessment and assessment.unscored):
        return assessment
    names = ", ".join(assessment.unscored)
    reason = f"The search was amended, and the candidate is not fully scored on {names} yet."
    fix = "The search scores the cheapest candidates first. Approve this one to have it scored."
    findings = (*assessment.findings, warning("unscored", reason, fix))
    update = {"verdict": "undecided", "reason": reason, "findings": findings}
    return assessment.model_copy(update=update)


def lift_ceiling(row: CandidateRow) -> None:
    """Forget the KL ceiling that stopped a candidate, so that the present limits screen it."""
    if row.screen and row.screen.stops and not row.assessment:
        row.screen = row.screen.model_copy(update={"ceiling": None})


def schedule(
    queue: JobQueue, portfolio: Portfolio, row: CandidateRow, *, has_turn: bool = False
) -> None:
    """Schedule the scoring that a built candidate still lacks. Call this with the search locked.

    A candidate with an unfinished job is left alone, as `follow_up` sees it when that job ends.
    With `has_turn`, the planner or a person has chosen the candidate since the amendment.
    """
    if not (row.checkpoint or (row.selection == "baseline" and row.kind == "recipe")):
        return
    if not _lacks_scores(row):
        row.stage = "started"
    elif portfolio.is_busy(row.id) or portfolio.is_halted(row.id) or portfolio.is_rejected(row.id):
        return
    elif has_turn or row.selection in ("baseline", "external") or portfolio.promotions_of(row.id):
        start(queue, portfolio, row)
    elif row.stage == "started":
        row.stage, row.exempt = "waiting", False


def start(queue: JobQueue, portfolio: Portfolio, row: CandidateRow) -> None:
    """Queue a waiting candidate's next job: its build or, if it has its files, what it lacks."""
    row.stage = "started"
    if portfolio.is_busy(row.id):  # a person has asked for a rerun
        return
    if row.pruned or not (row.checkpoint or row.selection == "baseline"):
        queue.build(row)
    elif not row.assessment:
        queue.first_look(row)
    elif row.assessment.unscored:
        queue.rerun(row, [each.name for each in portfolio.search.target.benchmarks], "first")


def follow_up(session: Session, search: SearchRow, job: JobRow) -> None:
    """After a job's result is recorded, schedule what its candidate lacks since an amendment."""
    if not (search.amended_at and job.candidate_id):
        return
    portfolio = Portfolio(session, search)
    row = portfolio.candidates[job.candidate_id]
    since = [each for each in portfolio.jobs_of[row.id] if each.created_at > search.amended_at]
    if sum(each.kind in ("evaluate", "serve") for each in since) >= _MOST_SCORING_JOBS:
        return
    row.assessment = as_unfinished(row.assessment)
    if job not in since:
        lift_ceiling(row)
    schedule(JobQueue(session, search), portfolio, row, has_turn=job in since)


def _lacks_scores(row: CandidateRow) -> bool:
    if row.assessment:
        return row.awaits_scoring
    if row.screen:  # the planner itself scores what has passed the screen, if it has its files
        return row.pruned and not (row.screen.stops or row.gate_errors)
    return not row.gate_errors
