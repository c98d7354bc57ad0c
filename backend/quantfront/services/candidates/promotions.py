"""Read each model's promoted checkpoints and its history, and go back to an earlier promotion."""

from collections.abc import Sequence

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from quantfront import schemas
from quantfront.core.search.spec import Target
from quantfront.schemas.promotions import PromotionPreview, PromotionStanding, Restoration
from quantfront.services.actors import Actor
from quantfront.services.candidates.decisions import decide, has_same_figures, obstacles
from quantfront.services.candidates.views import files_problem, show, show_decision
from quantfront.services.errors import Conflict, NotFound
from quantfront.services.paging import page_of
from quantfront.services.workspace import Workspace, find
from quantfront.store.models import CandidateRow, DecisionRow, SearchRow
from quantfront.store.portfolio import (
    IS_LATEST_PROMOTION,
    Portfolio,
    has_same_files,
    latest_promotion,
    promotion_standing,
)

_PROMOTIONS = select(DecisionRow).join(SearchRow).where(DecisionRow.action == "promote")
_FATES = {"rejected": "rejected", "replaced": "replaced", "rebuilt": "rebuilt with other weights"}


def get_promotion(workspace: Workspace, model: str, target: str | None = None) -> schemas.Promotion:
    """Return a model's latest promotion for a target, or for any target if none is named.

    If that candidate was rejected since, raise `NotFound`: an older promotion does not come back.
    """
    subject = f"{model} for {target}" if target else model
    with workspace.db.read() as session:
        if not (decision := latest_promotion(session, model, target)):
            known = ", ".join(_targets(session, model))
            hint = f" Its targets are: {known}." if known else ""
            raise NotFound(f"No checkpoint of {subject} is promoted.{hint}")
        portfolio = Portfolio(session, find(session, SearchRow, decision.search_id))
    row = portfolio.candidates[decision.candidate_id]
    if fate := _FATES.get(portfolio.standing_of(decision)):
        raise NotFound(f"The promoted checkpoint of {subject}, {row.name}, was {fate} since.")
    (candidate,) = show(portfolio, [row], workspace.artifacts)
    if problem := candidate.files_problem:
        assert row.checkpoint
        workspace.artifacts.incompleteness(row.checkpoint)  # raises if the bucket is merely down
        raise Conflict(f"The promoted checkpoint, candidate {row.id}, is damaged. {problem}")
    candidate = _as_promoted(candidate, row, decision, portfolio.search.target)
    return schemas.Promotion(
        model=portfolio.search.source.name,
        target=decision.target or "",
        revision=portfolio.search.source.revision,
        candidate=candidate,
        decision=show_decision(decision, row),
        checkpoint_path=candidate.checkpoint_path,
        files=row.checkpoint.files if row.checkpoint else {},
    )


def _as_promoted(
    shown: schemas.Candidate, row: CandidateRow, decision: DecisionRow, target: Target
) -> schemas.Candidate:
    """Return the candidate with the reported costs and checkpoint path it had when promoted."""
    if has_same_figures(decision, row):
        return shown
    figures = decision.reported or {}
    if row.kind == "imported":
        then = {"cost": target.wholly_reported(figures), "checkpoint_path": decision.location}
    else:
        then = {"cost": target.total(row.estimate, figures)}
    return shown.model_copy(update={"reported": figures, **then})


def list_promotions(
    workspace: Workspace, wanted: schemas.PromotionFilter
) -> schemas.Page[schemas.PastPromotion]:
    """Return a page of all promotions, sorted by model and then newest first."""
    query = _PROMOTIONS.where(IS_LATEST_PROMOTION) if wanted.current else _PROMOTIONS
    if wanted.model:
        query = query.where(SearchRow.model == wanted.model.lower())
    if wanted.target:
        query = query.where(DecisionRow.target == wanted.target)
    with workspace.db.read() as session:
        made, total = page_of(
            session, query.order_by(SearchRow.model, DecisionRow.id.desc()), wanted
        )
    return schemas.Page(items=_history(workspace, made), total=total)


def preview(workspace: Workspace, candidate_id: int, target: str | None = None) -> PromotionPreview:
    """Return what promoting a candidate for a target would replace, and why it may be refused."""
    with workspace.db.read() as session:
        row = find(session, CandidateRow, candidate_id)
        portfolio = Portfolio(session, find(session, SearchRow, row.search_id))
        target = target or portfolio.default_target
        latest = latest_promotion(session, portfolio.search.model, target)
        targets = _targets(session, portfolio.search.model)
    found = obstacles(portfolio, row, "promote", target=target)
    return PromotionPreview(
        target=target,
        obstacles=found,
        can_override=found != obstacles(portfolio, row, "promote", target=target, override=True),
        latest=_history(workspace, [latest])[0] if latest else None,
        targets=targets,
    )


def restore(
    workspace: Workspace, actor: Actor, promotion_id: int, request: Restoration
) -> schemas.PastPromotion:
    """Promote an earlier promotion's checkpoint again, for the same target. Returns the new one.

    The candidate must meet the rules of a promotion as it stands now.
    """
    with workspace.db.read() as session:
        is_id = 0 < promotion_id <= schemas.MAX_ID
        earlier = session.get(DecisionRow, promotion_id) if is_id else None
        if not earlier or earlier.action != "promote":
            raise NotFound(f"There is no promotion {promotion_id}.")
        row = find(session, CandidateRow, earlier.candidate_id)
    if not has_same_files(earlier, row):
        raise Conflict(
            f"{row.name} was rebuilt with other weights since that promotion. Review its new "
            "scores, and promote it as a candidate."
        )
    again = schemas.NewDecision(
        action="promote", evidence=row.evidence_version, target=earlier.target, **dict(request)
    )
    decision_id = decide(workspace, actor, row.id, again)
    with workspace.db.read() as session:
        made = session.get_one(DecisionRow, decision_id)
    return _history(workspace, [made])[0]


def _targets(session: Session, model: str) -> list[str]:
    """Return the sorted names of the targets that a model has ever been promoted for."""
    theirs = _PROMOTIONS.where(SearchRow.model == model.lower())
    names = session.scalars(theirs.with_only_columns(DecisionRow.target).distinct())
    return sorted(filter(None, names))


def _history(workspace: Workspace, made: Sequence[DecisionRow]) -> list[schemas.PastPromotion]:
    """Convert promotions to API objects, in a fixed number of queries."""
    artifacts, ids = workspace.artifacts, {decision.candidate_id for decision in made}
    with workspace.db.read() as session:
        rejections = select(DecisionRow.candidate_id, func.max(DecisionRow.id))
        rejections = rejections.filter_by(action="reject").where(DecisionRow.candidate_id.in_(ids))
        rejected = dict(session.execute(rejections.group_by(DecisionRow.candidate_id)).all())
        named = select(CandidateRow, SearchRow.source).join(SearchRow)
        found = session.execute(named.where(CandidateRow.id.in_(ids)))
        rows = {row.id: (row, source.name) for row, source in found}
        latest = session.scalars(
            select(DecisionRow).where(IS_LATEST_PROMOTION, DecisionRow.candidate_id.in_(ids))
        ).all()

    def standing_of(decision: DecisionRow) -> PromotionStanding:
        row, _ = rows[decision.candidate_id]
        return promotion_standing(decision, row, rejected.get(row.id, 0))

    held = {(each.candidate_id, each.target) for each in latest if standing_of(each) == "promoted"}
    promoted_ids = {candidate_id for candidate_id, _ in held}

    def shown(decision: DecisionRow) -> schemas.PastPromotion:
        row, model = rows[decision.candidate_id]
        standing = standing_of(decision)
        problem = files_problem(row, artifacts) if standing == "promoted" else None
        path, is_usable = decision.location, has_same_files(decision, row) and not row.pruned
        if checkpoint := row.checkpoint:
            is_usable = is_usable and not problem and artifacts.has_checkpoint(checkpoint)
            path = artifacts.checkpoint_address(checkpoint) if is_usable else None
        return schemas.PastPromotion(
            id=decision.id,
            model=model,
            target=decision.target or "",
            search_id=row.search_id,
            candidate_id=row.id,
            name=row.name,
            standing=standing,
            verdict=row.verdict,
            fault=row.fault,
            close=bool(row.assessment and row.assessment.close),
            decision=show_decision(decision, row),
            checkpoint_digest=decision.checkpoint,
            checkpoint_path=path,
            files_problem=problem,
            released=row.pruned,
            can_restore=is_usable and (row.id, decision.target) not in held,
            can_release=bool(checkpoint) and not row.pruned and row.id not in promoted_ids,
        )

    return list(map(shown, made))
