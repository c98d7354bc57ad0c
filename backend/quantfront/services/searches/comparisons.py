"""Put candidates of one model side by side, and say where their searches differ."""

from collections.abc import Iterator, Sequence

from quantfront.core.base import Finding, warning
from quantfront.core.deployment.objective import Objective
from quantfront.core.search.amendment import items_digest
from quantfront.schemas import Problem, SearchSummary
from quantfront.schemas.comparisons import CandidateComparison, ComparedBenchmark, ComparedCandidate
from quantfront.services.candidates.views import show
from quantfront.services.errors import InvalidInput
from quantfront.services.searches import history
from quantfront.services.searches.queries import summaries
from quantfront.services.workspace import Workspace, find
from quantfront.store.models import CandidateRow, SearchRow
from quantfront.store.portfolio import Portfolio

MAX_COMPARED = 8


def compare(workspace: Workspace, ids: Sequence[int]) -> CandidateComparison:
    """Return some candidates of one model, each with the cost and verdict of its own search."""
    ids = list(dict.fromkeys(ids))
    if not 2 <= len(ids) <= MAX_COMPARED:
        raise _refusal(f"Choose 2 to {MAX_COMPARED} different candidates.")
    with workspace.db.read() as session:
        rows = [find(session, CandidateRow, key) for key in ids]
        searches = {row.search_id: find(session, SearchRow, row.search_id) for row in rows}
        first = searches[rows[0].search_id]
        for row in rows:
            if (own := searches[row.search_id]).model != first.model:
                raise _refusal(
                    f"#{rows[0].id} is of {first.source.name}, and #{row.id} is of "
                    f"{own.source.name}. Choose candidates of one model."
                )
        portfolios = {key: Portfolio(session, search) for key, search in searches.items()}
        shown = {each.id: each for each in summaries(session, list(searches.values()))}
        loosened = [
            finding.model_copy(update={"message": f"Search {key}: {finding.message}"})
            for key in searches
            for finding in history.findings(session, key)
            if finding.code == history.LOOSENED
        ]
    columns = [
        ComparedCandidate(
            candidate=show(portfolios[row.search_id], [row], workspace.artifacts)[0],
            search=shown[row.search_id],
        )
        for row in rows
    ]
    compared = list(shown.values())
    benchmarks = list(_benchmarks(compared))
    findings = [*_differences(compared, benchmarks), *loosened]
    return CandidateComparison(columns=columns, benchmarks=benchmarks, findings=findings)


def _refusal(message: str) -> InvalidInput:
    return InvalidInput(
        "The candidates cannot be compared.", [Problem(field="ids", message=message)]
    )


def _benchmarks(searches: Sequence[SearchSummary]) -> Iterator[ComparedBenchmark]:
    every = [each for search in searches for each in search.target.all_benchmarks]
    for name in dict.fromkeys(each.name for each in every):
        own = [each for each in every if each.name == name]
        # Only a benchmark that was read here is known by its items. An import has just a name.
        is_known = len(searches) == 1 or all(each.text for each in own)
        is_alike = len(own) == len(searches) and len(set(map(items_digest, own))) == 1
        yield ComparedBenchmark(
            name=name,
            same_items=is_known and is_alike,
            same_limit=len({each.limit for each in own}) == 1,
        )


def _differences(
    searches: Sequence[SearchSummary], benchmarks: Sequence[ComparedBenchmark]
) -> Iterator[Finding]:
    def differing(*keys: str) -> list[str]:
        first = searches[0].target
        return [k for k in keys if any(getattr(s.target, k) != getattr(first, k) for s in searches)]

    if len({search.revision for search in searches}) > 1:
        yield warning(
            "other-revision",
            "The searches are of different revisions of the model, so their baselines differ.",
            "Read each drop as against that search's own baseline.",
        )
    if names := [each.name for each in benchmarks if not each.same_items]:
        yield warning(
            "other-items",
            f"The searches are not known to score the same items on: {', '.join(names)}.",
            "Compare drops only on the other benchmarks, or amend a search to have the same ones.",
        )
    limits = [f"the limit on {each.name}" for each in benchmarks if not each.same_limit]
    if settings := [*limits, *differing("rule", "length_limit")]:
        yield warning(
            "other-limits",
            f"Each verdict is by its own search, and those differ in: {', '.join(settings)}.",
            "Compare the drops, not the verdicts.",
        )
    if settings := differing(*Objective.model_fields):
        yield warning(
            "other-deployment",
            f"Each cost is for its own search, and those differ in: {', '.join(settings)}.",
            "Compare sizes, which depend least on the deployment.",
        )
