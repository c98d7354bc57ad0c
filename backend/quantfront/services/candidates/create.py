"""Create candidates from the planner's proposals, people's recipes and external checkpoints.

A draft is a person's recipe that is not yet a candidate. Resolving it works out each module's
format and the cost, which is slow, so `resolve_all` does that with no lock held. The other
functions only write rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqlalchemy import select
from sqlalchemy.orm import Session

from quantfront import schemas
from quantfront.core.base import Finding, digest
from quantfront.core.deployment.resolved_recipe import BuildSettings
from quantfront.core.jobs.messages import ExternalSource
from quantfront.core.planning.proposals import initial_candidates
from quantfront.core.planning.recipe_drafts import RecipeDraft, ResolvedDraft, resolve_draft
from quantfront.core.planning.state import PlannerInput, Proposal
from quantfront.core.search.resolution import CostedRecipe
from quantfront.core.states import Stage
from quantfront.services import events
from quantfront.services.imports import track_mode
from quantfront.services.jobs.enqueue import JobQueue
from quantfront.store.models import CandidateRow, SearchRow
from quantfront.store.portfolio import Portfolio


@dataclass(frozen=True)
class Batch:
    """Requested recipes with each module's format worked out, ready to be stored as candidates."""

    drafts: list[ResolvedDraft]
    # Existing candidates' ids, keyed by the hash of their recipe, to detect duplicates. An external
    # checkpoint is listed under the recipe that was inferred from its files.
    stand_ins: dict[str, int]


def resolve_all(planner_input: PlannerInput, drafts: Sequence[RecipeDraft]) -> Batch:
    """Work out each module's format, and the cost, for recipes that people have asked for.

    A recipe that the planner would start with anyway is marked to be built whatever its cost.
    """
    always_built = {
        planner_input.identity(initial.recipe) for initial in initial_candidates(planner_input)
    }
    resolved = []
    for draft in drafts:
        each = resolve_draft(draft, planner_input)
        if each.identity in always_built:
            each = replace(each, draft=draft.model_copy(update={"exempt": True}))
        resolved.append(each)
    return Batch(resolved, {entry.identity: entry.id for entry in planner_input.entries})


def admit(session: Session, portfolio: Portfolio, batch: Batch) -> list[schemas.Admission]:
    """Store requested recipes as candidates, and return the outcome for each, such as "added".

    A recipe whose outcome is "pending" is not stored. The caller must keep it for later.
    """
    search, outcomes = portfolio.search, []
    rows = {key: portfolio.candidates[number] for key, number in batch.stand_ins.items()}
    rows |= {row.identity: row for row in portfolio.candidates.values()}
    for each in batch.drafts:
        draft, proposal = each.draft, each.proposal
        if origin := draft.origin:
            name = draft.changes.name or ""
            row, outcome = add_export(session, search, origin, name, draft.author, draft.reason)
            if origin.likeness and not outcome.repeat:
                rows.setdefault(each.identity, row)
        elif each.errors and not portfolio.candidates:  # the baseline must be the first row
            outcome = _outcome(each, None, "refused")
        elif each.awaits_sensitivity or not portfolio.candidates:
            outcome = pending(proposal.name)
        elif same := rows.get(each.identity):
            outcome = _repeat(session, portfolio, each, same)
        else:
            stage: Stage = "refused" if each.errors else "waiting"
            row = rows[each.identity] = add_candidate(
                session, search, proposal, each.resolution, stage, each.findings, draft
            )
            if each.errors:
                outcome = _outcome(each, row, "refused")
            elif reason := portfolio.skip_reason(row):
                outcome = _outcome(each, row, "skipped", f"Added as #{row.id}. {reason}")
            else:
                outcome = _outcome(each, row, "added", f"Added as #{row.id}.")
        outcomes.append(outcome)
    return outcomes


def add_candidate(
    session: Session,
    search: SearchRow,
    proposal: Proposal,
    resolution: CostedRecipe,
    stage: Stage,
    findings: tuple[Finding, ...],
    draft: RecipeDraft | None = None,
) -> CandidateRow:
    """Store a candidate that is built from a recipe, and log the event. Queues no job."""
    target, recipe = search.target, proposal.recipe
    resolved, cost = resolution.resolved, resolution.cost
    if target.objective == "memory":
        requested_bits = recipe.budget
    else:
        requested_bits = draft.changes.bits if draft else None
    key = draft.refused_identity(findings) if draft and stage == "refused" else resolution.identity
    candidate = CandidateRow(
        search_id=search.id,
        identity=key,
        name=proposal.name,
        selection=proposal.selection,
        reason=proposal.reason,
        parent_id=proposal.parent,
        axis=proposal.axis,
        recipe=recipe,
        resolved_recipe=resolved,
        coverage=resolution.coverage,
        families=resolution.families,
        active_bytes=cost.active_bytes,
        bits=cost.bits,
        cost=cost,
        estimate=target.estimate(cost.figures),
        setup=BuildSettings(
            **resolved.model_dump(include=set(BuildSettings.model_fields)),
            calibration=(recipe.calibration or target.calibration) if resolved.needs_text else None,
            requested_bits=requested_bits,
        ),
        findings=findings,
        stage=stage,
        author=draft.author if draft else None,
        exempt=draft.exempt if draft else proposal.exempt,
        evidence_version=digest(search.id, key),
    )
    session.add(candidate)
    session.flush()
    message = f"{proposal.name}: {proposal.reason}"
    author, ids = candidate.author, {"candidate_id": candidate.id}
    events.emit(session, search.id, "candidate.added", message, author=author, **ids)
    return candidate


def add_export(
    session: Session, search: SearchRow, origin: ExternalSource, name: str, author: str, reason: str
) -> tuple[CandidateRow, schemas.Admission]:
    """Add a checkpoint that was made elsewhere as a candidate, and queue the job that copies it.

    If the search already has these files, the existing candidate is returned instead.
    """
    key = digest("external", origin.folder, origin.fingerprint)
    row = session.scalar(select(CandidateRow).filter_by(search_id=search.id, identity=key))
    is_repeat = row is not None
    if row:
        message = f"These files are #{row.id}, {row.name}, already."
    else:
        row = track_mode.add_row(session, search, key, name, "external", author)
        row.origin, row.reason = origin, reason or row.reason
        added, ids = f"{name}: {row.reason}", {"candidate_id": row.id}
        events.emit(session, search.id, "candidate.added", added, author=author, **ids)
        JobQueue(session, search).build(row)
        message = f"Added as #{row.id}."
    return row, schemas.Admission(
        candidate_id=row.id,
        name=name,
        outcome="repeated" if is_repeat else "added",
        repeat=is_repeat,
        message=message,
        findings=(),
    )


def pending(name: str) -> schemas.Admission:
    """Return the outcome for a recipe that cannot become a candidate until a worker's job has run.

    That job reads the model's layer structure, or scores the layers' sensitivity.
    """
    return schemas.Admission(
        candidate_id=None,
        name=name,
        outcome="pending",
        repeat=False,
        message="The recipe is saved, and becomes a candidate automatically once a worker has "
        "read the model's layers. A recipe with a bit budget also waits for the layers' "
        "sensitivity scores.",
        findings=(),
    )


def _repeat(
    session: Session, portfolio: Portfolio, each: ResolvedDraft, row: CandidateRow
) -> schemas.Admission:
    """Return the outcome for a requested recipe that duplicates the existing candidate `row`.

    If that candidate was only proposed, or was dismissed, it now waits to be built.
    """
    if each.errors:
        return _outcome(each, row, "refused").model_copy(update={"repeat": True})
    draft = each.draft
    message = f"{each.proposal.name} resolves to #{row.id}, {row.name}, which is not built twice."
    if draft.changes.bits and row.bits:
        message += (
            f" The recipe asked for {draft.changes.bits:g} bits, and achieves {row.bits:.2f}."
        )
    if row.stage in ("proposed", "waiting", "dismissed"):
        row.stage, row.exempt = "waiting", row.exempt or draft.exempt
    ids = {"candidate_id": row.id}
    events.emit(session, row.search_id, "candidate.repeated", message, author=draft.author, **ids)
    return _outcome(each, row, "repeated", f"{message} {portfolio.skip_reason(row) or ''}".strip())


def _outcome(
    each: ResolvedDraft,
    row: CandidateRow | None,
    outcome: schemas.AdmissionOutcome,
    message: str = "",
) -> schemas.Admission:
    return schemas.Admission(
        candidate_id=row.id if row else None,
        name=each.proposal.name,
        outcome=outcome,
        repeat=outcome == "repeated",
        message=message or f"{each.errors[0].message} {each.errors[0].fix}",
        findings=each.findings,
    )
