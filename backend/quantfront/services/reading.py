"""Read searches, candidates and jobs, each list in a fixed number of queries."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from quantfront.core.base import Finding
from quantfront.core.capacity import why_no_taker
from quantfront.core.forecast import too_small
from quantfront.core.runtime_gates import NO_GPU
from quantfront.core.sections import Name
from quantfront.core.states import JobState, SearchState, Selection, Stage, Standing
from quantfront.core.steps import StepKind
from quantfront.core.verdict import Verdict
from quantfront.services import slots, views
from quantfront.services.candidate_views import show, standing
from quantfront.services.errors import Conflict, NotFound
from quantfront.services.paging import Id, Window, page_of
from quantfront.services.workspace import Workspace, find
from quantfront.store.models import CandidateRow, DecisionRow, JobRow, SearchRow, TagRow
from quantfront.store.portfolio import Portfolio

_NOT_SERVED = Finding(
    code="not-served",
    severity="warning",
    message="Scores that are not marked as served come from the reference loader, which simulates "
    "a runtime.",
    fix="Before you ship a checkpoint, run it in your runtime, on your GPU: quantfront check ID",
)
_PROXY = Finding(
    code="proxy-benchmarks",
    severity="warning",
    message="Next-token accuracy is a quick proxy, not a measure of skill at a task.",
    fix="Add an lm-eval task or your own questions as a benchmark.",
)


class SearchFilter(Window):
    state: SearchState | None = None
    model: Name | None = None
    owner: Name | None = None
    tag: Name | None = None


class CandidateFilter(Window):
    verdict: Verdict | None = None
    selection: Selection | None = None
    stage: Stage | None = None
    decision: Standing | None = None


class JobFilter(Window):
    state: JobState | None = None
    kind: StepKind | None = None
    search_id: Id | None = None


def list_searches(workspace: Workspace, wanted: SearchFilter) -> views.Page[views.SearchSummary]:
    query = select(SearchRow).order_by(SearchRow.id.desc())
    if wanted.state:
        query = query.where(SearchRow.state == wanted.state)
    if wanted.model:
        query = query.where(SearchRow.model == wanted.model.lower())
    if wanted.owner:
        query = query.where(func.lower(SearchRow.owner) == wanted.owner.lower())
    if wanted.tag:
        query = query.join(TagRow).where(TagRow.name == wanted.tag.lower())
    with workspace.db.read() as session:
        rows, total = page_of(session, query, wanted)
        return views.Page(items=_summaries(session, rows), total=total)


def get_search(workspace: Workspace, search_id: int) -> views.Search:
    with workspace.db.read() as session:
        portfolio = Portfolio(session, find(session, SearchRow, search_id))
        (summary,) = _summaries(session, [portfolio.search])
        jobs = _jobs(session, portfolio.jobs)
    return views.Search(
        **dict(summary),
        promoted=portfolio.promoted_id,
        evidence_kind="imported" if portfolio.search.mode == "track" else "simulated",
        findings=list(_findings(portfolio)),
        worker_seconds=portfolio.worker_seconds,
        candidates=show(portfolio, portfolio.candidates.values(), workspace.artifacts),
        jobs=jobs,
        resumable=portfolio.is_resumable,
    )


def list_candidates(
    workspace: Workspace, search_id: int, wanted: CandidateFilter
) -> views.Page[views.Candidate]:
    with workspace.db.read() as session:
        portfolio = Portfolio(session, find(session, SearchRow, search_id))
    rows = [
        row
        for row in portfolio.candidates.values()
        if wanted.selection in (None, row.selection)
        and wanted.decision in (None, standing(portfolio, row.id))
        and wanted.stage in (None, portfolio.stage(row))
        and wanted.verdict in (None, row.verdict)
    ]
    shown = rows[wanted.offset : wanted.offset + wanted.limit]
    return views.Page(items=show(portfolio, shown, workspace.artifacts), total=len(rows))


def get_candidate(workspace: Workspace, candidate_id: int) -> views.Candidate:
    with workspace.db.read() as session:
        row = find(session, CandidateRow, candidate_id)
        portfolio = Portfolio(session, find(session, SearchRow, row.search_id))
    return show(portfolio, [row], workspace.artifacts)[0]


def get_promotion(workspace: Workspace, model: str) -> views.Promotion:
    """The latest promotion for the model, over all of its searches.

    If that was rejected since, there is none: an older one does not come back unasked.
    """
    promotions = select(DecisionRow).join(SearchRow).where(DecisionRow.action == "promote")
    latest = promotions.where(SearchRow.model == model.lower()).order_by(DecisionRow.id.desc())
    with workspace.db.read() as session:
        if not (decision := session.scalar(latest.limit(1))):
            raise NotFound(f"No checkpoint of {model} is promoted.")
        portfolio = Portfolio(session, find(session, SearchRow, decision.search_id))
    row = portfolio.candidates[decision.candidate_id]
    if portfolio.promoted_id != row.id:
        fate = "rejected" if portfolio.is_rejected(row.id) else "rebuilt with other weights"
        raise NotFound(f"The promoted checkpoint of {model}, {row.name}, was {fate} since.")
    (candidate,) = show(portfolio, [row], workspace.artifacts)
    if row.checkpoint and not workspace.artifacts.is_complete(row.checkpoint):
        raise Conflict(f"Files of the promoted checkpoint, candidate {row.id}, are missing or cut.")
    return views.Promotion(
        model=portfolio.search.source.name,
        revision=portfolio.search.source.revision,
        candidate=candidate,
        decision=[made for made in candidate.decisions if made.action == "promote"][-1],
        checkpoint_path=candidate.checkpoint_path,
        files=row.checkpoint.files if row.checkpoint else {},
    )


def list_jobs(workspace: Workspace, wanted: JobFilter) -> views.Page[views.Job]:
    equal_to = wanted.model_dump(exclude=set(Window.model_fields), exclude_none=True)
    query = select(JobRow).filter_by(**equal_to).order_by(JobRow.id.desc())
    with workspace.db.read() as session:
        rows, total = page_of(session, query, wanted)
        return views.Page(items=_jobs(session, rows), total=total)


def get_job(workspace: Workspace, job_id: int) -> views.Job:
    with workspace.db.read() as session:
        return _jobs(session, [find(session, JobRow, job_id)])[0]


def _findings(portfolio: Portfolio) -> Iterator[Finding]:
    target = portfolio.search.target
    yield from filter(None, (too_small(each, target.standard) for each in target.benchmarks))
    if portfolio.search.mode == "track":
        return
    for baseline in islice(portfolio.candidates.values(), 1):
        yield from baseline.findings
    if not any(benchmark.task for benchmark in target.benchmarks):
        yield _PROXY
    chosen = portfolio.candidates.get(portfolio.promoted_id or portfolio.search.recommended_id or 0)
    if not (chosen and chosen.assessment and all(r.served for r in chosen.assessment.benchmarks)):
        yield _NOT_SERVED
    if not target.gpu:
        yield NO_GPU


def _jobs(session: Session, rows: Sequence[JobRow]) -> list[views.Job]:
    online = slots.online(session)
    jobs = [views.Job.model_validate(row) for row in rows]
    for job, row in zip(jobs, rows, strict=True):
        if job.state == "queued":
            job.stuck = why_no_taker(row.memory_need, online, row.needs_vllm)
    return jobs


def _summaries(session: Session, searches: Sequence[SearchRow]) -> list[views.SearchSummary]:
    tags = defaultdict(list)
    theirs = select(TagRow).where(TagRow.search_id.in_([search.id for search in searches]))
    for tag in session.scalars(theirs.order_by(TagRow.id)):
        tags[tag.search_id].append(tag.name)
    return [
        views.SearchSummary(
            id=search.id,
            model=search.source.name,
            revision=search.source.revision,
            owner=search.owner,
            tags=tags[search.id],
            target=search.target,
            mode=search.mode,
            state=search.state,
            stop_reason=search.stop_reason,
            headline=search.headline,
            recommended=search.recommended_id,
            created_at=search.created_at,
        )
        for search in searches
    ]
