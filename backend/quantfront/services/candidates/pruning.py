"""Delete weights that are no longer needed, by pruning or releasing them, and rebuild them."""

import math
from collections.abc import Collection
from pathlib import Path

from sqlalchemy import or_, select
from sqlalchemy.orm import Session

from quantfront import schemas
from quantfront.core.base import digest
from quantfront.services import events
from quantfront.services.actors import Actor
from quantfront.services.artifacts import block_cache
from quantfront.services.errors import Conflict
from quantfront.services.jobs.enqueue import JobQueue
from quantfront.services.searches import controls, loop
from quantfront.services.workspace import Workspace, find, lock_search, lock_search_of
from quantfront.store.artifacts.store import Artifacts
from quantfront.store.models import CandidateRow, DecisionRow, IntegrationRow, SearchRow
from quantfront.store.portfolio import IS_LATEST_PROMOTION, Portfolio
from quantfront.store.publications import IS_UNDER_WAY, PublicationRow

_BUSY = "A job for this candidate is queued or running."


def preview(workspace: Workspace, search_id: int) -> schemas.Pruning:
    """Return which checkpoints pruning a search would delete or keep, with reasons."""
    in_use = folders_in_use(workspace)
    with workspace.db.read() as session:
        portfolio = Portfolio(session, find(session, SearchRow, search_id))
    plan = _plan(portfolio, workspace.artifacts, in_use, None)
    plan.cache_bytes = block_cache.prunable_bytes(workspace, portfolio.search.source)
    return plan


def prune(
    workspace: Workspace, actor: Actor, search_id: int, only: Collection[int] | None = None
) -> schemas.Pruning:
    """Delete the weights of a search's candidates that can no longer be recommended.

    If `only` is given, just the candidates with those ids are considered. The model's cached
    blocks are deleted too, unless a job could use them.
    """
    in_use = folders_in_use(workspace)
    with workspace.db.write() as session:
        portfolio = Portfolio(session, lock_search(session, search_id))
        in_use = _updated(session, in_use)
        plan = _plan(portfolio, workspace.artifacts, in_use, only)
        for candidate_id in plan.candidates:
            row = portfolio.candidates[candidate_id]
            _mark_pruned(session, actor, row, row.name)
    # Files are deleted only after the commit. This also finishes an interrupted pruning.
    for row in portfolio.candidates.values():
        if row.pruned and row.checkpoint and row.checkpoint.folder not in in_use:
            workspace.artifacts.remove_checkpoint(row.checkpoint)
    plan.cache_bytes = block_cache.prune(workspace, portfolio.search.source)
    return plan


def preview_release(workspace: Workspace, candidate_id: int) -> schemas.Pruning:
    """Return what releasing a candidate's files would delete, or why they must be kept."""
    in_use = folders_in_use(workspace)
    with workspace.db.read() as session:
        row = find(session, CandidateRow, candidate_id)
        portfolio = Portfolio(session, find(session, SearchRow, row.search_id))
    return _release_plan(portfolio, row, workspace.artifacts, in_use)


def release(workspace: Workspace, actor: Actor, candidate_id: int) -> schemas.Pruning:
    """Delete the files of a candidate whose promotions have all ended. Its record stays."""
    in_use = folders_in_use(workspace)
    with workspace.db.write() as session:
        row = find(session, CandidateRow, candidate_id)
        portfolio = Portfolio(session, lock_search_of(session, row))
        plan = _release_plan(portfolio, row, workspace.artifacts, _updated(session, in_use))
        if plan.kept:
            raise Conflict(f"The files of {row.name} cannot be released. {plan.kept[0].reason}")
        _mark_pruned(session, actor, row, f"{row.name}: its files were released.")
    assert row.checkpoint
    workspace.artifacts.remove_checkpoint(row.checkpoint)
    return plan


def protected(session: Session, portfolio: Portfolio, in_use: dict[str, str]) -> dict[int, str]:
    """Return why each of a search's candidates must not be deleted, keyed by its id.

    Call this with the search locked. `in_use` is what `folders_in_use` returned before that.
    """
    in_use = _updated(session, in_use)
    reasons = {
        row.id: _why_protected(portfolio, row, in_use) for row in portfolio.candidates.values()
    }
    return {candidate_id: why for candidate_id, why in reasons.items() if why}


def folders_in_use(workspace: Workspace) -> dict[str, str]:
    """Return why each checkpoint that is in use must be kept, keyed by its folder's name.

    A checkpoint is also in use if a folder that is in use has symlinks to its files.
    """
    with workspace.db.read() as session:
        users, in_use = folder_users(session), _updated(session, {})
    for folder, why in users.items():
        for name in workspace.artifacts.checkpoints_linked_from(Path(folder)):
            in_use[name] = why
    return in_use


def _updated(session: Session, in_use: dict[str, str]) -> dict[str, str]:
    """Add to `in_use` the checkpoints that rows name now. This reads no file, so a lock is safe."""
    users = {}
    sending = select(PublicationRow.id, CandidateRow.checkpoint).join(CandidateRow)
    for publication_id, checkpoint in session.execute(sending.where(IS_UNDER_WAY)):
        assert checkpoint
        users[checkpoint.folder] = f"Publication {publication_id} is reading the checkpoint."
    # Names still match after the home is moved.
    return in_use | {
        Path(folder).name: why for folder, why in (users | folder_users(session)).items()
    }


def _mark_pruned(session: Session, actor: Actor, row: CandidateRow, message: str) -> None:
    row.pruned, row.evidence_version = True, digest(row.evidence_version, "pruned")
    events.emit(
        session, row.search_id, "candidate.pruned", message, author=actor.name, candidate_id=row.id
    )


def rebuild(workspace: Workspace, candidate_id: int) -> None:
    """Queue a new build of a checkpoint that was pruned, lost or damaged."""
    with workspace.db.read() as session:
        seen = find(session, CandidateRow, candidate_id)
    if not seen.checkpoint:
        raise Conflict(f"{seen.name} has no checkpoint to rebuild.")
    artifacts, checkpoint = workspace.artifacts, seen.checkpoint
    # Every file is read only if nothing quicker shows damage.
    is_damaged = seen.pruned or artifacts.incompleteness(checkpoint) or artifacts.damage(checkpoint)
    if not is_damaged and artifacts.is_intact(checkpoint):
        raise Conflict(f"The checkpoint of {seen.name} is intact. It needs no rebuild.")
    with workspace.db.write() as session:
        candidate = find(session, CandidateRow, candidate_id)
        search = lock_search_of(session, candidate)
        controls.must_go_on(search)
        if (
            Portfolio(session, search).is_busy(candidate_id)
            or candidate.evidence_version != seen.evidence_version
        ):
            raise Conflict(
                f"{candidate.name} has an unfinished job, or has just changed. Try again once its "
                "jobs have ended."
            )
        JobQueue(session, search).build(candidate)
        loop.advance(session, search)


def folder_users(session: Session) -> dict[str, str]:
    """Return why a search, a candidate or an integration needs a folder, keyed by the folder."""
    users = {}
    imported = select(DecisionRow.candidate_id, DecisionRow.location).where(IS_LATEST_PROMOTION)
    for candidate_id, location in session.execute(imported):
        if location:
            users[location] = f"Candidate {candidate_id} was promoted with this checkpoint."
    for search_id, source in session.execute(select(SearchRow.id, SearchRow.source)):
        if source.local:
            users[source.name] = f"The checkpoint is the model of search {search_id}."
    uncopied = select(CandidateRow.id, CandidateRow.origin).where(
        CandidateRow.origin.is_not(None), CandidateRow.checkpoint.is_(None)
    )
    for candidate_id, origin in session.execute(uncopied):
        assert origin
        users[origin.folder] = f"Candidate {candidate_id} has yet to copy this checkpoint."
    outcome = IntegrationRow.outcome
    integrations = select(IntegrationRow.id, IntegrationRow.folder, outcome).where(
        or_(outcome == "adopt", outcome.is_(None))
    )
    for row_id, folder, adopted in session.execute(integrations.order_by(outcome.is_not(None))):
        users[folder] = (
            f"The checkpoint was adopted in integration {row_id}."
            if adopted
            else f"Integration {row_id} awaits a choice."
        )
    return users


def _plan(
    portfolio: Portfolio, artifacts: Artifacts, in_use: dict[str, str], only: Collection[int] | None
) -> schemas.Pruning:
    removed, kept = [], []
    allowed = portfolio.candidates.keys() if only is None else set(only)
    for row in portfolio.candidates.values():
        if not row.checkpoint or row.pruned or not (why_out := _why_out(portfolio, row)):
            continue
        why_kept = _why_protected(portfolio, row, in_use)
        if why_kept or portfolio.is_busy(row.id):
            kept.append(_weights(row, artifacts, why_kept or _BUSY))
        elif row.id in allowed:
            removed.append(_weights(row, artifacts, why_out))
    return _summary(removed, kept)


def _release_plan(
    portfolio: Portfolio, row: CandidateRow, artifacts: Artifacts, in_use: dict[str, str]
) -> schemas.Pruning:
    if not row.checkpoint or row.pruned:
        raise Conflict(f"{row.name} has no files to release.")
    search = portfolio.search
    why_kept = _why_promoted(portfolio, row) or in_use.get(row.checkpoint.folder)
    if not portfolio.was_promoted(row.id):
        why_kept = "The candidate was never promoted. Prune its search instead."
    elif portfolio.is_busy(row.id):
        why_kept = _BUSY
    elif not why_kept and search.state == "running" and search.recommended_id == row.id:
        why_kept = "Its search is running and recommends it, so it would be built again."
    if why_kept:
        return _summary([], [_weights(row, artifacts, why_kept)])
    return _summary([_weights(row, artifacts, "The candidate is no longer promoted.")], [])


def _weights(row: CandidateRow, artifacts: Artifacts, reason: str) -> schemas.StoredWeights:
    assert row.checkpoint
    return schemas.StoredWeights(
        candidate_id=row.id,
        name=row.name,
        reason=reason,
        checkpoint_path=artifacts.checkpoint_address(row.checkpoint),
        checkpoint_bytes=row.checkpoint.size,
    )


def _summary(
    removed: list[schemas.StoredWeights], kept: list[schemas.StoredWeights]
) -> schemas.Pruning:
    return schemas.Pruning(
        candidates=[each.candidate_id for each in removed],
        checkpoint_bytes=sum(each.checkpoint_bytes for each in removed),
        removed=removed,
        kept=kept,
    )


def _why_out(portfolio: Portfolio, row: CandidateRow) -> str | None:
    """Return why a candidate can no longer be recommended, or None if it still can."""
    if portfolio.is_rejected(row.id):
        return "The candidate was rejected."
    if row.stage == "waiting":  # an amendment has put it back, to be scored again
        return None
    if row.gate_errors:
        return "The candidate is blocked by a gate."
    if not row.assessment and row.screen and row.screen.stops:
        return "The candidate was stopped by the KL screen."
    if row.verdict == "fail":
        return "The candidate fails the accuracy limit."
    best = portfolio.candidates.get(portfolio.search.recommended_id or 0)
    if row.verdict == "pass" and best and (portfolio.cost(best) or 0) < (portfolio.cost(row) or 0):
        return f"The candidate passes, but costs more than #{best.id}, which is recommended."
    is_unscored = row.screen and not (row.assessment or row.exempt)
    if is_unscored and best and (portfolio.cost(best) or math.inf) < row.estimate:
        return f"The candidate was not scored, as it costs more than the recommended #{best.id}."
    return None


def _why_protected(portfolio: Portfolio, row: CandidateRow, in_use: dict[str, str]) -> str | None:
    """Return why neither pruning nor deleting its search may remove a candidate, or None."""
    if why := _why_promoted(portfolio, row):
        return why
    if not row.checkpoint or row.pruned:
        return None
    if portfolio.was_promoted(row.id):
        return (
            "The candidate has been promoted, so it may be in service. Release its files once it "
            "is not."
        )
    return in_use.get(row.checkpoint.folder)


def _why_promoted(portfolio: Portfolio, row: CandidateRow) -> str | None:
    targets = ", ".join(sorted(portfolio.promotions_of(row.id)))
    return f"The candidate is promoted for {targets}." if targets else None
