"""Read searches. The number of SQL queries does not grow with the length of a list."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from quantfront import schemas
from quantfront.core.base import Finding, digest, warning
from quantfront.core.deployment.preflight_runtime import NO_GPU
from quantfront.core.evaluation.sample_size import too_small
from quantfront.core.search.overview import Overview
from quantfront.core.states import ACTIVE
from quantfront.schemas.searches import SearchPage
from quantfront.services.candidates.views import show
from quantfront.services.jobs import time_left
from quantfront.services.jobs.queries import job_views
from quantfront.services.paging import page_of
from quantfront.services.searches import history, overviews
from quantfront.services.searches.candidate_states import best_so_far_of
from quantfront.services.workspace import Workspace, find
from quantfront.store.models import CandidateRow, EventRow, JobRow, SearchRow, TagRow
from quantfront.store.portfolio import Portfolio

_NOT_SERVED = Finding(
    code="not-served",
    severity="warning",
    message="Scores that are not marked as served come from the reference loader, which simulates "
    "a runtime.",
    fix="Check the candidate in your runtime, on your GPU: from its page, or with quantfront "
    "check ID.",
)
_PROXY = Finding(
    code="proxy-benchmarks",
    severity="warning",
    message="Next-token accuracy is a quick proxy, not a measure of skill at a task.",
    fix="Add an lm-eval task or your own questions as a benchmark.",
)


def list_searches(workspace: Workspace, wanted: schemas.SearchFilter) -> SearchPage:
    """Return a page of the searches that match, and how many archived ones match too."""
    query = select(SearchRow)
    if wanted.text:
        text = wanted.text.strip()
        in_model = SearchRow.model.contains(text.lower(), autoescape=True)
        in_name = SearchRow.folded_name.contains(text.casefold(), autoescape=True)
        query = query.where(in_model | in_name)
    if wanted.awaiting:
        query = query.where(SearchRow.awaits.is_not(None))
    if wanted.state:
        query = query.where(SearchRow.state == wanted.state)
    if wanted.model:
        query = query.where(SearchRow.model == wanted.model.lower())
    if wanted.owner:
        query = query.where(func.lower(SearchRow.owner) == wanted.owner.lower())
    if wanted.tag:
        query = query.join(TagRow).where(TagRow.name == wanted.tag.lower())
    shown = query.where(SearchRow.archived == wanted.archived).order_by(SearchRow.id.desc())
    archived = query.where(SearchRow.archived).with_only_columns(func.count(SearchRow.id))
    with workspace.db.read() as session:
        rows, total = page_of(session, shown, wanted)
        hidden = 0 if wanted.archived else session.scalars(archived).one()
        return SearchPage(items=summaries(session, rows), total=total, archived_matches=hidden)


def get_search(workspace: Workspace, search_id: int) -> schemas.Search:
    with workspace.db.read() as session:
        portfolio = Portfolio(session, find(session, SearchRow, search_id))
        (summary,) = summaries(session, [portfolio.search])
        jobs = job_views(session, portfolio.jobs)
        structure = portfolio.search.structure
        left = time_left.estimate(session, search_id)
        amendments = history.of_search(session, search_id)
    best = best_so_far_of(portfolio)
    return schemas.Search(
        **dict(summary),
        promoted=portfolio.promoted_id,
        best_so_far=summary.recommended or (best.id if best else None),
        evidence_kind="imported" if portfolio.search.mode == "track" else "simulated",
        ranking=portfolio.ranking,
        findings=[*history.findings_in(amendments), *_findings(portfolio)],
        history=amendments,
        worker_seconds=portfolio.worker_seconds,
        candidates=show(portfolio, portfolio.candidates.values(), workspace.artifacts),
        jobs=jobs,
        time_left=left,
        baseline_format=structure.baseline_format if structure else None,
        resumable=portfolio.is_resumable,
        resume_obstacle=portfolio.resume_obstacle,
    )


def get_time_left(workspace: Workspace, search_id: int) -> schemas.TimeLeft | None:
    with workspace.db.read() as session:
        return time_left.estimate(session, search_id)


def get_search_of(workspace: Workspace, candidate_id: int) -> schemas.Search:
    """Return the search that a candidate belongs to."""
    with workspace.db.read() as session:
        search_id = find(session, CandidateRow, candidate_id).search_id
    return get_search(workspace, search_id)


def pulse(workspace: Workspace, search_id: int) -> tuple[str, list[schemas.Job]]:
    """Return a string that changes whenever the search does, and its unfinished jobs."""
    jobs = select(JobRow).filter_by(search_id=search_id).where(JobRow.state.in_(ACTIVE))
    last = select(func.max(EventRow.id)).filter_by(search_id=search_id)
    with workspace.db.read() as session:
        version = find(session, SearchRow, search_id).version
        active = job_views(session, session.scalars(jobs.order_by(JobRow.id)).all())
        return digest(version, session.scalar(last), [job.id for job in active]), active


def list_pulse(workspace: Workspace) -> str:
    """Return a string that changes whenever a list of searches does."""
    searches = select(func.count(), func.sum(SearchRow.version))
    # Some changes, such as tags and archiving, do not raise a search's version, but log an event.
    events = select(func.max(EventRow.id)).where(EventRow.author.is_not(None))
    with workspace.db.read() as session:
        return digest(tuple(session.execute(searches).one()), session.scalar(events))


def _findings(portfolio: Portfolio) -> Iterator[Finding]:
    """Yield the warnings that apply to a whole search, such as a benchmark that is too small."""
    target = portfolio.search.target
    decided = _clearly_passed(portfolio.candidates.get(portfolio.search.recommended_id or 0))
    for benchmark in target.benchmarks:
        if benchmark.name not in decided and (found := too_small(benchmark, target.verdict_policy)):
            yield found
    if portfolio.search.amended_at:
        for doubt in overviews.doubtful_promotions(portfolio).values():
            fix = "The promotion stands until you reject the candidate, or promote another."
            yield warning("promoted-in-doubt", doubt, fix)
    if portfolio.search.mode == "track":
        return
    for baseline in islice(portfolio.candidates.values(), 1):
        yield from baseline.findings
    if not any(benchmark.task for benchmark in target.benchmarks):
        yield _PROXY
    promoted = [each.candidate_id for each in portfolio.promotions]
    chosen = promoted or [portfolio.search.recommended_id or 0]
    if not all(_is_served(portfolio.candidates.get(key)) for key in chosen):
        yield _NOT_SERVED
    if not target.gpu:
        yield NO_GPU


def _clearly_passed(row: CandidateRow | None) -> set[str]:
    """The benchmarks on which a candidate's whole interval is under the limit."""
    results = row.assessment.benchmarks if row and row.assessment else ()
    return {result.name for result in results if result.is_clearly_under(result.limit_pp)}


def _is_served(row: CandidateRow | None) -> bool:
    """True if every score that workers took of a candidate comes from an inference server."""
    judged = row.assessment if row else None
    return bool(judged and all(result.served for result in (judged.own or judged).benchmarks))


def summaries(session: Session, searches: Sequence[SearchRow]) -> list[schemas.SearchSummary]:
    """Convert searches' rows to the objects that lists show."""
    tags = defaultdict(list)
    theirs = select(TagRow).where(TagRow.search_id.in_([search.id for search in searches]))
    for tag in session.scalars(theirs.order_by(TagRow.id)):
        tags[tag.search_id].append(tag.name)
    return [
        schemas.SearchSummary(
            id=search.id,
            name=search.name,
            amendments=search.amendments,
            cloned_from=search.cloned_from,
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
            overview=search.overview or Overview(),
            awaits=search.awaits,
            archived=search.archived,
            created_at=search.created_at,
        )
        for search in searches
    ]
