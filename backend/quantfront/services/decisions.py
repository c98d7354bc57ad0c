"""Promote, rerun or reject a candidate."""

from typing import Annotated

from pydantic import ConfigDict, Field

from quantfront.core.base import Frozen, digest, errors_in
from quantfront.services.errors import Conflict, InvalidInput, Problem
from quantfront.services.loop import Loop
from quantfront.services.workspace import Workspace, find, lock_search_of
from quantfront.store.models import Action, CandidateRow, DecisionRow
from quantfront.store.portfolio import Portfolio

Note = Annotated[str, Field(max_length=2000, pattern=r"^[^\x00]*$")]


class NewDecision(Frozen):
    model_config = ConfigDict(str_strip_whitespace=True)

    action: Action
    evidence: str = Field(description="The candidate's `evidence`, as you last read it.")
    reason: Note = ""
    override: bool = Field(default=False, description="Promote without a pass. Needs a reason.")


def decide(workspace: Workspace, candidate_id: int, decision: NewDecision, author: str) -> None:
    if decision.override and not (decision.action == "promote" and decision.reason):
        raise InvalidInput("Only a promotion can be an override, and it needs a written reason.")
    # Hashing a large checkpoint takes a while, so it is done before the search is locked.
    with workspace.db.read() as session:
        checkpoint = find(session, CandidateRow, candidate_id).checkpoint
    if (
        decision.action == "promote"
        and checkpoint
        and not workspace.artifacts.is_intact(checkpoint)
    ):
        raise Conflict(
            "The checkpoint's files are missing, or have changed since they were scored."
        )

    with workspace.db.write() as session:
        candidate = find(session, CandidateRow, candidate_id)
        search = lock_search_of(session, candidate)
        if decision.evidence != candidate.evidence or checkpoint != candidate.checkpoint:
            raise Conflict(
                f"{candidate.name} has new evidence or a new decision. Review it and decide again."
            )
        portfolio = Portfolio(session, search)
        if found := obstacles(portfolio, candidate, decision.action, override=decision.override):
            problems = [Problem(message=message) for message in found]
            raise Conflict(f"You cannot {decision.action} {candidate.name}.", problems)
        session.add(
            DecisionRow(
                search_id=search.id,
                candidate_id=candidate.id,
                action=decision.action,
                author=author,
                reason=decision.reason,
                override=decision.override and bool(_shortfalls(candidate)),
                assessment=candidate.assessment,
            )
        )
        candidate.evidence = digest(candidate.evidence, decision.action)
        loop = Loop(session, search)
        if decision.action == "rerun":
            loop.queue_rerun(candidate, list(rerun_passages(portfolio, candidate)), "requested")
        loop.advance()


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
