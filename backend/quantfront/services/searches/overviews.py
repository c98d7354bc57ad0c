"""The summary that lists show for each search: its progress, and what a person must do next."""

from quantfront.core.search.overview import Overview
from quantfront.core.states import ACTIVE
from quantfront.core.units import counted
from quantfront.services.searches.headlines import headline_of
from quantfront.store.models import CandidateRow
from quantfront.store.portfolio import Portfolio


def update(portfolio: Portfolio) -> None:
    """Recompute a search's stored summary: its headline, progress, and what a person must do next.

    Call this with the search locked.
    """
    rows = list(portfolio.candidates.values())
    passes = [row for row in rows if row.verdict == "pass" and not portfolio.is_rejected(row.id)]
    costs = [cost for row in passes if (cost := portfolio.cost(row)) is not None]
    baseline_cost = portfolio.cost(rows[0]) if rows else None
    portfolio.search.headline = headline_of(portfolio)
    portfolio.search.awaits = _awaits(portfolio)
    portfolio.search.overview = Overview(
        scored=sum(row.verdict is not None for row in rows),
        passing=len(passes),
        jobs_done=sum(job.state == "succeeded" for job in portfolio.jobs),
        jobs_left=sum(job.state in ACTIVE for job in portfolio.jobs),
        best_saving=1 - min(costs) / baseline_cost if costs and baseline_cost else None,
        promoted=portfolio.promoted_id,
    )


def doubtful_promotions(portfolio: Portfolio) -> dict[int, str]:
    """Return a sentence on each promoted candidate that needs another look, by its id."""
    found = {}
    for promotion in portfolio.promotions:
        row, accepted = portfolio.candidates[promotion.candidate_id], promotion.acknowledged
        is_accepted = "accuracy" in accepted and "accuracy" in row.unverified
        if row.awaits_scoring and not promotion.override:
            found[row.id] = f"#{row.id} is promoted, and lacks scores since an amendment."
        elif row.verdict != "pass" and not (promotion.override or is_accepted):
            found[row.id] = f"#{row.id} is promoted, and no longer passes."
        elif row.fault == "deployment" and "deployment" not in accepted:
            found[row.id] = f"#{row.id} is promoted, and its deployment is faulty."
    return found


def _awaits(portfolio: Portfolio) -> str | None:
    """Return a sentence on what a person must do next in this search, or None."""
    search, rows = portfolio.search, portfolio.candidates
    best = rows.get(search.recommended_id or 0)
    if doubts := doubtful_promotions(portfolio):
        return next(iter(doubts.values()))
    if best and not was_weighed(portfolio, best):
        return f"Promote or reject #{best.id}."
    if search.state == "cancelled":
        return None
    if proposals := sum(portfolio.stage(row) == "proposed" for row in rows.values()):
        return f"Approve or dismiss {counted(proposals, 'proposal')}."
    is_awaited = any(row.assessment and row.assessment.awaits for row in rows.values())
    if search.state == "waiting" and is_awaited:
        return search.stop_reason
    if failed := sum(job.state == "failed" for job in portfolio.halted_jobs()):
        return f"Look into {counted(failed, 'failed job')}."
    return None


def was_weighed(portfolio: Portfolio, best: CandidateRow) -> bool:
    """True if a person has already considered the recommended candidate.

    That is so if they promoted it, or promoted another after it got its verdict.
    """
    if not (last := portfolio.last_promotion) or portfolio.is_rejected(last.candidate_id):
        return False
    job = portfolio.last_job(best.id)
    scored = job.finished_at if job else best.created_at
    judged = max(filter(None, (scored, portfolio.search.amended_at))) if scored else None
    return best.id == last.candidate_id or bool(judged and judged < last.created_at)
