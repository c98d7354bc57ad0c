"""Free the disk space of candidates that are out of the running, and build them again."""

from quantfront.core.base import digest
from quantfront.services import events, loop, steering, views
from quantfront.services.actors import Actor
from quantfront.services.errors import Conflict
from quantfront.services.queueing import Queue
from quantfront.services.workspace import Workspace, find, lock_search, lock_search_of
from quantfront.store.models import CandidateRow
from quantfront.store.portfolio import Portfolio


def prune(workspace: Workspace, actor: Actor, search_id: int) -> views.Pruning:
    with workspace.db.write() as session:
        portfolio = Portfolio(session, lock_search(session, search_id))
        chosen = [row for row in portfolio.candidates.values() if _is_prunable(portfolio, row)]
        for row in chosen:
            row.pruned, row.evidence = True, digest(row.evidence, "pruned")
            events.emit(
                session,
                search_id,
                "candidate.pruned",
                row.name,
                author=actor.name,
                candidate_id=row.id,
            )
    # Files go only after the commit. This also finishes a pruning that was cut short.
    for row in portfolio.candidates.values():
        if row.pruned and row.checkpoint:
            workspace.artifacts.remove_checkpoint(row.checkpoint)
    files = [file for row in chosen if row.checkpoint for file in row.checkpoint.files.values()]
    size = sum(file.size for file in files)
    return views.Pruning(candidates=[row.id for row in chosen], checkpoint_bytes=size)


def rebuild(workspace: Workspace, candidate_id: int) -> None:
    """For weights that were pruned, lost or damaged."""
    with workspace.db.read() as session:
        seen = find(session, CandidateRow, candidate_id)
    if not seen.checkpoint:
        raise Conflict(f"{seen.name} has no checkpoint to rebuild.")
    if not seen.pruned and workspace.artifacts.is_intact(seen.checkpoint):
        raise Conflict(f"The checkpoint of {seen.name} is intact.")
    with workspace.db.write() as session:
        candidate = find(session, CandidateRow, candidate_id)
        search = lock_search_of(session, candidate)
        steering.must_go_on(search)
        if Portfolio(session, search).is_busy(candidate_id) or candidate.evidence != seen.evidence:
            raise Conflict(f"{candidate.name} has an unfinished job, or has just changed.")
        Queue(session, search).build(candidate)
        loop.advance(session, search)


def _is_prunable(portfolio: Portfolio, row: CandidateRow) -> bool:
    # What was ever promoted may be in service somewhere.
    in_use = portfolio.was_promoted(row.id) or portfolio.is_busy(row.id)
    if not row.checkpoint or row.pruned or in_use:
        return False
    if portfolio.is_rejected(row.id) or row.gate_errors:
        return True
    best = portfolio.candidates.get(portfolio.search.recommended_id or 0)
    beaten = best is not None and (portfolio.cost(best) or 0) < (portfolio.cost(row) or 0)
    collapsed = not row.assessment and row.screen is not None and row.screen.stops
    return collapsed or row.verdict == "fail" or (row.verdict == "pass" and beaten)
