"""Promote, rerun or reject a candidate."""

from quantfront.core.base import digest, errors_in
from quantfront.core.states import Action
from quantfront.redaction import redact
from quantfront.services import events, loop
from quantfront.services.actors import Actor
from quantfront.services.errors import Conflict, InvalidInput, Problem
from quantfront.services.idempotency import Once
from quantfront.services.queueing import Queue
from quantfront.services.requests import NewDecision
from quantfront.services.workspace import Workspace, find, lock_search_of
from quantfront.store.models import CandidateRow, DecisionRow
from quantfront.store.portfolio import Portfolio


def decide(
    workspace: Workspace,
    actor: Actor,
    candidate_id: int,
    decision: NewDecision,
    key: str | None = None,
) -> None:
    if decision.override:
        actor.must_be_admin("override a verdict")
        if decision.action != "promote" or not decision.reason:
            raise InvalidInput(
                "Only a promotion can be an override, and it needs a written reason."
            )
    # Hashing a large checkpoint takes a while, so it is done before the search is locked.
    with workspace.db.read() as session:
        checkpoint = find(session, CandidateRow, candidate_id).checkpoint
    is_promotion = decision.action == "promote"
    damaged = is_promotion and checkpoint and not workspace.artifacts.is_intact(checkpoint)

    once = Once(actor, key, ("decision", candidate_id, decision))
    with workspace.db.write() as session:
        if once.earlier(session):
            return
        candidate = find(session, CandidateRow, candidate_id)
        search = lock_search_of(session, candidate)
        if decision.evidence != candidate.evidence or checkpoint != candidate.checkpoint:
            raise Conflict(
                f"{candidate.name} has new evidence or a new decision. Review it and decide again."
            )
        portfolio = Portfolio(session, search)
        found = obstacles(portfolio, candidate, decision.action, override=decision.override)
        if damaged and not found:
            fix = f"POST /api/v1/candidates/{candidate_id}/rebuild builds them again."
            found = [f"Its files are missing, or have changed since they were scored. {fix}"]
        if found:
            problems = [Problem(message=message) for message in found]
            raise Conflict(f"You cannot {decision.action} {candidate.name}.", problems)
        row = DecisionRow(
            search_id=search.id,
            candidate_id=candidate.id,
            action=decision.action,
            author=actor.name,
            reason=redact(decision.reason),
            override=decision.override and bool(_shortfalls(candidate)),
            checkpoint=checkpoint.digest if checkpoint else None,
            assessment=candidate.assessment,
        )
        session.add(row)
        candidate.evidence = digest(candidate.evidence, decision.action)
        once.remember(session, candidate.id)
        message = f"{candidate.name}: {row.action}{', as an override' * row.override}. {row.reason}"
        events.emit(
            session,
            search.id,
            "candidate.decided",
            message,
            author=actor.name,
            candidate_id=candidate.id,
        )
        if decision.action == "rerun":
            benchmarks = list(rerun_passages(portfolio, candidate))
            Queue(session, search).rerun(candidate, benchmarks, "requested")
        loop.advance(session, search)


def obstacles(
    portfolio: Portfolio, candidate: CandidateRow, action: Action, *, override: bool = False
) -> list[str]:
    """Why the action is refused. Empty if it is allowed."""
    if candidate.selection == "baseline":
        return ["The baseline is what candidates are compared with."]
    if action == "reject":
        return ["It is already rejected."] if portfolio.is_rejected(candidate.id) else []
    if portfolio.is_busy(candidate.id):
        return ["A job for it is still queued or running."]
    if candidate.pruned:
        return ["Its weights were pruned. Rebuild it first."]
    if action == "promote":
        if not candidate.checkpoint:
            return ["It has no checkpoint."]
        if portfolio.promoted_id == candidate.id:
            return ["It is already promoted."]
        return [] if override else _shortfalls(candidate)
    if portfolio.search.state == "cancelled":
        return ["The search is cancelled. Resume it first."]
    if not candidate.assessment or not candidate.assessment.benchmarks:
        return ["It has no scores to add to."]
    if not rerun_passages(portfolio, candidate):
        return ["Every passage is scored, and repeating one would add no evidence."]
    return []


def rerun_passages(portfolio: Portfolio, candidate: CandidateRow) -> dict[str, int]:
    """How many unseen passages of each benchmark a rerun would score."""
    size = {benchmark.name: benchmark.passages for benchmark in portfolio.search.target.benchmarks}
    results = candidate.assessment.benchmarks if candidate.assessment else ()
    return {r.name: min(size[r.name], r.passages_left) for r in results if r.passages_left}


def _shortfalls(candidate: CandidateRow) -> list[str]:
    """What only an override gets past."""
    findings = errors_in(candidate.checkpoint.findings) if candidate.checkpoint else ()
    found = [f"Its checkpoint failed a gate: {finding.message}" for finding in findings]
    if not candidate.assessment:
        found.append("It has no verdict.")
    elif candidate.assessment.verdict != "pass":
        found.append(f"Its verdict is {candidate.assessment.verdict}, and promotion needs a pass.")
    return found
