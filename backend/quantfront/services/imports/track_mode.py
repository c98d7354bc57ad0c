"""Searches in `track` mode, which build nothing and only judge imported results."""

from collections.abc import Mapping

from sqlalchemy.orm import Session

from quantfront.core.base import digest
from quantfront.core.evaluation.verdict import Assessment, BenchmarkResult
from quantfront.core.imports import judging
from quantfront.core.imports.scores import ImportedReport, Side
from quantfront.core.imports.verdict import ImportPolicy
from quantfront.core.planning.planner import PlannerStep, Stop
from quantfront.core.search.spec import Target
from quantfront.core.states import Selection
from quantfront.store.models import CandidateRow, SearchRow
from quantfront.store.portfolio import Portfolio

_REASONS = {
    "baseline": "Every candidate is compared with this baseline.",
    "imported": "This candidate was evaluated elsewhere.",
    "external": "This checkpoint was made elsewhere.",
}


def add_row(
    session: Session,
    search: SearchRow,
    identity: str,
    name: str,
    selection: Selection,
    author: str | None = None,
) -> CandidateRow:
    """Add a candidate that has no recipe: an imported run, an outside checkpoint or a baseline."""
    row = CandidateRow(
        search_id=search.id,
        identity=identity,
        name=name,
        selection=selection,
        reason=_REASONS[selection],
        coverage={},
        estimate=0,
        author=author,
        evidence_version=digest(search.id, identity),
    )
    session.add(row)
    session.flush()
    return row


def baseline_assessment(target: Target, reports: Mapping[str, ImportedReport]) -> Assessment | None:
    """Compare the imported baseline with itself, to get its scores in the form of a result."""
    policy = ImportPolicy(rule="measured", decides_close_calls=True)
    results: list[BenchmarkResult] = []
    for benchmark in target.all_benchmarks:
        if report := reports.get(benchmark.name):
            side = Side(report.without_cache())
            results += judging.match(benchmark, policy, side, side).results
    return Assessment(verdict="pass", reason="", benchmarks=tuple(results)) if results else None


def conclude(portfolio: Portfolio) -> PlannerStep:
    """Recommend the cheapest passing candidate of an import-only search, or say what is missing."""
    search = portfolio.search
    rows = portfolio.candidates.values()
    passes = [row for row in rows if row.verdict == "pass" and not portfolio.is_rejected(row.id)]
    if not passes:
        return PlannerStep(stop=Stop("waiting", "Import a candidate's results."))
    costs = {row.id: portfolio.answer_cost(row) for row in passes}
    if unpriced := [f"#{key}" for key, cost in costs.items() if cost is None]:
        figures = ", ".join(search.target.figure_weights)
        return PlannerStep(stop=Stop("waiting", f"Report {figures} for {', '.join(unpriced)}."))
    cheapest = min(costs, key=lambda key: costs[key] or 0)
    return PlannerStep(recommended=cheapest, stop=Stop("finished", "More results can be imported."))
