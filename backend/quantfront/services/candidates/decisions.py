"""Promote, rerun or reject a candidate."""

from sqlalchemy.orm import Session

from quantfront.core.base import digest
from quantfront.core.evaluation.assessment import next_rounds
from quantfront.core.states import Action
from quantfront.redaction import redact
from quantfront.schemas import NewDecision, Problem
from quantfront.services import events
from quantfront.services.actors import Actor
from quantfront.services.errors import Conflict, InvalidInput
from quantfront.services.idempotency import IdempotencyKey
from quantfront.services.jobs.enqueue import JobQueue
from quantfront.services.searches import loop, overviews
from quantfront.services.workspace import Workspace, find, lock_search, lock_search_of
from quantfront.store.database import advisory_lock
from quantfront.store.models import CandidateRow, DecisionRow
from quantfront.store.portfolio import Portfolio, latest_promotion

# Reading more would outlast a client's timeout. In a larger checkpoint, a promotion hashes only the
# files that were written since they were scored. Pulling and publishing hash every byte.
MOST_BYTES_TO_REHASH = 4 * 10**9


def decide(
    workspace: Workspace,
    actor: Actor,
    candidate_id: int,
    decision: NewDecision,
    key: str | None = None,
) -> int | None:
    """Record a person's decision to promote, rerun or reject a candidate.

    Returns the decision's id, or None if an earlier request with the same key made it.

    Raises `Conflict` if the action is not allowed, or if the candidate has changed since the person
    saw it.
    """
    if decision.override:
        actor.must_be_admin("override a verdict")
        if decision.action != "promote" or not decision.reason:
            raise InvalidInput(
                "Only a promotion can be an override, and it needs a written reason."
            )
    if decision.target and decision.action != "promote":
        raise InvalidInput("Only a promotion has a target.")
    # Hashing a large checkpoint takes a while, so it is done before the search is locked.
    with workspace.db.read() as session:
        checkpoint = find(session, CandidateRow, candidate_id).checkpoint
    is_promotion = decision.action == "promote"
    damaged = False
    if is_promotion and checkpoint:
        afresh = checkpoint.size <= MOST_BYTES_TO_REHASH
        damaged = bool(workspace.artifacts.damage(checkpoint, afresh=afresh))

    idempotency = IdempotencyKey(actor, key, ("decision", candidate_id, decision))
    with workspace.db.write() as session:
        if idempotency.earlier(session):
            return None
        if is_promotion:  # a promotion replaces the one before, which may be in another search
            advisory_lock(session, "promotions")
        candidate = find(session, CandidateRow, candidate_id)
        search = lock_search_of(session, candidate)
        if decision.evidence != candidate.evidence_version or checkpoint != candidate.checkpoint:
            raise Conflict(
                f"{candidate.name} has new evidence or a new decision. Review it and decide again."
            )
        portfolio = Portfolio(session, search)
        target = (decision.target or portfolio.default_target) if is_promotion else None
        before = _replaced_by(session, search.model, target, decision.replaces) if target else None
        found = obstacles(
            portfolio, candidate, decision.action, override=decision.override, target=target
        )
        unverified = candidate.unverified if is_promotion else ()
        if unverified and not (found or decision.acknowledge):
            cause = why_unverified(candidate)
            found = [f"{cause} Acknowledge that these are unverified: {', '.join(unverified)}."]
        if damaged and not found:
            fix = f"POST /api/v1/candidates/{candidate_id}/rebuild builds them again."
            found = [f"The checkpoint's files are missing, or changed after scoring. {fix}"]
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
            acknowledged=unverified,
            checkpoint=checkpoint.digest if checkpoint else None,
            assessment=candidate.assessment,
            reported=candidate.reported,
            location=candidate.location,
            target=target,
        )
        session.add(row)
        if before:
            before.replaced = True
        candidate.evidence_version = digest(candidate.evidence_version, decision.action)
        idempotency.remember(session, candidate.id)
        action = f"{row.action} for {target}" if target else row.action
        if row.override:
            action += ", as an override"
        message = f"{candidate.name}: {action}. {row.reason}"
        events.emit(
            session,
            search.id,
            "candidate.decided",
            message,
            author=actor.name,
            candidate_id=candidate.id,
        )
        if decision.action == "rerun":
            JobQueue(session, search).rerun(
                candidate, rerun_items(portfolio, candidate), "requested"
            )
        if is_promotion and search.state == "finished" and not portfolio.is_rejected(candidate.id):
            # This tells the planner nothing new. Running it could reopen a search that an earlier
            # version finished, with moves that that version did not have.
            search.version += 1
            overviews.update(Portfolio(session, search))
        else:
            loop.advance(session, search)
    if before and before.search_id != search.id:  # never lock two searches at once
        with workspace.db.write() as session:
            replaced = lock_search(session, before.search_id)
            replaced.version += 1  # so that open dashboard pages refresh
            overviews.update(Portfolio(session, replaced))
    return row.id


def _replaced_by(
    session: Session, model: str, target: str, expected: int | None
) -> DecisionRow | None:
    """Return the promotion that a new one replaces. `expected` is a request's `replaces`."""
    before = latest_promotion(session, model, target)
    # Whoever has seen the model's latest promotion has missed none, for this or any other target.
    latest = (before, latest_promotion(session, model))
    if expected not in (None, *(each.candidate_id if each else 0 for each in latest)):
        raise Conflict(
            "The model's promotion has changed. Review the candidate that is promoted now, "
            "and decide again."
        )
    return before


def obstacles(
    portfolio: Portfolio,
    candidate: CandidateRow,
    action: Action,
    *,
    override: bool = False,
    target: str | None = None,
) -> list[str]:
    """Return the reasons why an action on a candidate is refused. Empty if it is allowed.

    `target` is what a promotion is for, by default the search's runtime and GPU.
    """
    if candidate.selection == "baseline":
        return [
            "The baseline is what candidates are compared with. It cannot be promoted, rerun or "
            "rejected."
        ]
    if action == "reject":
        return ["The candidate is already rejected."] if portfolio.is_rejected(candidate.id) else []
    if portfolio.is_busy(candidate.id):
        return ["A job for this candidate is still queued or running."]
    if candidate.pruned:
        return ["The candidate's weights were pruned. Rebuild it first."]
    if action == "promote":
        if not (candidate.checkpoint or candidate.kind == "imported"):
            return ["The candidate has no checkpoint."]
        target = target or portfolio.default_target
        current = portfolio.promotions_of(candidate.id).get(target)
        if current and has_same_figures(current, candidate):
            return [f"The candidate is already promoted for {target}."]
        return [] if override else _shortfalls(candidate)
    if portfolio.search.state == "cancelled":
        return ["The search is cancelled. Resume it first."]
    if candidate.kind == "imported":
        return [
            "The candidate was evaluated elsewhere. Run it again there, and import that under a "
            "new name."
        ]
    if not _has_scores(candidate):
        return ["The candidate has no scores that a rerun could add to."]
    if not rerun_items(portfolio, candidate):
        return ["Every item is scored, and repeating one would add no evidence."]
    return []


def has_same_figures(decision: DecisionRow, candidate: CandidateRow) -> bool:
    """True if a candidate's reported costs and checkpoint path are unchanged since a decision."""
    return (decision.reported or {}, decision.location) == (candidate.reported, candidate.location)


def rerun_items(portfolio: Portfolio, candidate: CandidateRow) -> dict[str, int]:
    """Return how many items a rerun would add, keyed by benchmark."""
    if candidate.kind == "imported" or not _has_scores(candidate):
        return {}
    benchmarks = portfolio.search.target.benchmarks
    due = next_rounds(benchmarks, candidate.assessment)
    results = candidate.assessment.benchmarks if candidate.assessment else ()
    left = {result.name: result.items_left for result in results if result.stopped_early}
    items = {}
    for benchmark in benchmarks:
        if (name := benchmark.name) in due:
            items[name] = benchmark.size(due[name])
            if name in left:  # a first round that was stopped early has scored some of its items
                items[name] -= benchmark.items_left(0) - left[name]
    return items


def why_unverified(candidate: CandidateRow) -> str:
    """Return why promoting a candidate needs an acknowledgement, or "" if it does not."""
    if not candidate.unverified:
        return ""
    causes = []
    if candidate.assessment and candidate.assessment.is_imprecise:
        causes.append(f"The verdict is undecided. {candidate.assessment.reason}")
    if candidate.served and candidate.served.fault:
        causes.append(candidate.served.fault.message)
    if candidate.kind == "imported":
        causes.append("The candidate's results are imported.")
    elif candidate.assessment and candidate.assessment.unverified:
        causes.append("Some of the candidate's results are imported.")
    return " ".join(causes)


def _has_scores(candidate: CandidateRow) -> bool:
    """True if a candidate has benchmark scores, or a KL screen, that a rerun can add to."""
    is_screened = candidate.screen and not candidate.gate_errors
    return bool(candidate.assessment.benchmarks if candidate.assessment else is_screened)


def _shortfalls(candidate: CandidateRow) -> list[str]:
    """Return the obstacles to a promotion that an admin can override."""
    found = [
        f"The checkpoint failed a gate: {finding.message}" for finding in candidate.gate_errors
    ]
    if not candidate.assessment:
        found.append("The candidate has no verdict.")
    elif candidate.assessment.verdict != "pass" and not candidate.assessment.is_imprecise:
        found.append(f"The verdict is {candidate.assessment.verdict}, and promotion needs a pass.")
    return found
