"""Read searches, candidates and jobs."""

from typing import Any, Literal

from sqlalchemy import select

from quantfront.core.base import Finding, errors_in
from quantfront.core.frontier import frontier
from quantfront.core.number_formats import FormatName
from quantfront.core.recipe import resolve
from quantfront.core.verdict import BenchmarkResult
from quantfront.services import views
from quantfront.services.decisions import obstacles, rerun_passages
from quantfront.services.workspace import Workspace, find
from quantfront.store.artifacts import Artifacts
from quantfront.store.models import ACTIVE, CandidateRow, JobRow, SearchRow
from quantfront.store.portfolio import Portfolio

_NOT_SERVED = Finding(
    code="not-served",
    severity="warning",
    message="Scores come from the exported files in the reference loader. No serving runtime has "
    "loaded them, and no hardware check was made.",
    fix="Load the promoted checkpoint in your runtime, on your GPU, before you ship it.",
)
_PROXY = Finding(
    code="proxy-benchmarks",
    severity="warning",
    message="Next-token accuracy is a quick proxy, not a measure of skill at a task.",
    fix="Run your own task on the promoted checkpoint.",
)


def list_searches(workspace: Workspace) -> list[views.SearchSummary]:
    with workspace.db.read() as session:
        rows = session.scalars(select(SearchRow).order_by(SearchRow.id.desc()))
        return [views.SearchSummary(**_summary(row)) for row in rows]


def get_search(workspace: Workspace, search_id: int) -> views.Search:
    with workspace.db.read() as session:
        portfolio = Portfolio(session, find(session, SearchRow, search_id))
        return views.Search(
            **_summary(portfolio.search),
            promoted=portfolio.promoted_id,
            findings=[_PROXY, _NOT_SERVED],
            candidates=_candidates(portfolio, workspace.artifacts),
            jobs=[views.Job.model_validate(job, from_attributes=True) for job in portfolio.jobs],
            resumable=bool(portfolio.halted_jobs()),
        )


def get_candidate(workspace: Workspace, candidate_id: int) -> views.Candidate:
    with workspace.db.read() as session:
        search_id = find(session, CandidateRow, candidate_id).search_id
    return next(c for c in get_search(workspace, search_id).candidates if c.id == candidate_id)


def get_formats(workspace: Workspace, candidate_id: int) -> dict[str, FormatName]:
    with workspace.db.read() as session:
        candidate = find(session, CandidateRow, candidate_id)
        structure = find(session, SearchRow, candidate.search_id).structure
        assert structure
        return resolve(candidate.recipe, structure)


def get_job(workspace: Workspace, job_id: int) -> views.Job:
    with workspace.db.read() as session:
        return views.Job.model_validate(find(session, JobRow, job_id), from_attributes=True)


def _summary(search: SearchRow) -> dict[str, Any]:
    return {
        "id": search.id,
        "model": search.source.name,
        "revision": search.source.revision,
        "target": search.target,
        "state": search.state,
        "stop_reason": search.stop_reason,
        "headline": search.headline,
        "recommended": search.recommended_id,
        "created_at": search.created_at,
    }


def _candidates(portfolio: Portfolio, artifacts: Artifacts) -> list[views.Candidate]:
    points = {
        row.id: (float(row.active_bytes), limiting.drop_pp - limiting.limit_pp)
        for row in portfolio.candidates.values()
        if row.assessment
        and row.assessment.verdict != "incomparable"
        and (limiting := row.assessment.limiting)
    }
    best = frontier(points)
    return [
        _candidate(portfolio, row, artifacts, row.id in best)
        for row in portfolio.candidates.values()
    ]


def _candidate(
    portfolio: Portfolio, row: CandidateRow, artifacts: Artifacts, on_frontier: bool
) -> views.Candidate:
    checkpoint, is_baseline = row.checkpoint, row.selection == "baseline"
    results = row.assessment.benchmarks if row.assessment else ()
    limiting = row.assessment.limiting if row.assessment else None
    judged = None if is_baseline else row.assessment
    path = str(artifacts.checkpoint_folder(checkpoint)) if checkpoint else None
    return views.Candidate(
        id=row.id,
        search_id=row.search_id,
        name=row.name,
        selection=row.selection,
        reason=row.reason,
        parent_id=row.parent_id,
        axis=row.axis,
        coverage=row.coverage,
        bits=row.bits,
        active_bytes=row.active_bytes,
        calibration_tokens=checkpoint.calibration_tokens if checkpoint else None,
        checkpoint_path=portfolio.search.source_folder if is_baseline else path,
        checkpoint_digest=checkpoint.digest if checkpoint else None,
        findings=checkpoint.findings if checkpoint else (),
        verdict=judged.verdict if judged else None,
        verdict_reason=judged.reason if judged else _why_no_verdict(portfolio, row),
        close=bool(judged and judged.close),
        confirmed=bool(results) and all(result.confirmed for result in results),
        benchmarks=tuple(map(_against_itself, results)) if is_baseline else results,
        limiting_benchmark=limiting.name if limiting else None,
        on_frontier=on_frontier,
        decision=_standing(portfolio, row.id),
        decisions=[
            views.Decision(
                action=decision.action,
                author=decision.author,
                reason=decision.reason,
                override=decision.override,
                verdict=decision.assessment.verdict if decision.assessment else None,
                stale=decision.assessment != row.assessment,
                created_at=decision.created_at,
            )
            for decision in portfolio.decisions_of[row.id]
        ],
        evidence=row.evidence,
        obstacles={
            action: obstacles(portfolio, row, action) for action in ("promote", "rerun", "reject")
        },
        rerun_passages=sum(rerun_passages(portfolio, row).values()),
        job_ids=[job.id for job in portfolio.jobs_of[row.id]],
    )


def _against_itself(result: BenchmarkResult) -> BenchmarkResult:
    """The baseline's drop is zero by definition, not by measurement."""
    return result.model_copy(update={"interval_pp": (0.0, 0.0), "close": False, "verdict": "pass"})


def _why_no_verdict(portfolio: Portfolio, row: CandidateRow) -> str:
    if row.assessment:
        return "The baseline is not judged."
    if row.checkpoint and (errors := errors_in(row.checkpoint.findings)):
        return f"Blocked by a gate: {errors[0].message}"
    job = portfolio.last_job(row.id)
    if job is None or job.state in ACTIVE:
        return "Not scored yet."
    return f"Its job did not finish, which says nothing about the recipe. {job.message}"


def _standing(
    portfolio: Portfolio, candidate_id: int
) -> Literal["promoted", "replaced", "rejected"] | None:
    if candidate_id not in portfolio.standing:
        return None
    if portfolio.is_rejected(candidate_id):
        return "rejected"
    return "promoted" if portfolio.promoted_id == candidate_id else "replaced"
