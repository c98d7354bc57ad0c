"""Describe stored candidates in the planner's terms, and find the best pass so far among them."""

from typing import Any

from quantfront.core.planning.finalist import best_so_far
from quantfront.core.planning.state import CandidateState
from quantfront.store.models import CandidateRow
from quantfront.store.portfolio import Portfolio


def best_so_far_of(portfolio: Portfolio) -> CandidateRow | None:
    """Return the best pass that needs no more confirming, whether or not the search has ended."""
    passes = [
        CandidateState(**state_fields(portfolio, row))
        for row in portfolio.candidates.values()
        if row.verdict == "pass" and row.kind != "imported" and not portfolio.is_rejected(row.id)
    ]
    best = best_so_far(passes)
    return portfolio.candidates[best.id] if best else None


def state_fields(portfolio: Portfolio, row: CandidateRow) -> dict[str, Any]:
    """Return the fields of a candidate's `CandidateState`."""
    target = portfolio.search.target
    may_pass = row.verdict and row.assessment and row.assessment.may_pass
    resolution = target.resolution(row.cost.figures) if may_pass and row.cost else 0
    return {
        "id": row.id,
        "estimate": row.estimate,
        "cost": portfolio.cost(row),
        "cost_resolution": resolution * row.estimate,
        "measured": portfolio.ranking.token_ms.get(row.id) if portfolio.ranking else None,
        "stage": row.stage,
        "selection": row.selection,
        "by_hand": row.author is not None,
        "exempt": row.exempt,
        "assessment": None if row.awaits_scoring else row.assessment,
        "busy": portfolio.is_busy(row.id),
        "halted": portfolio.is_halted(row.id),
        "rejected": portfolio.is_rejected(row.id),
        "built": row.checkpoint is not None,
        "pruned": row.pruned,
        "blocked": bool(row.gate_errors),
        "screen": row.screen,
    }
