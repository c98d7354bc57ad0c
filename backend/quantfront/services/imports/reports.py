"""Read the imported runs that are stored for a candidate, or for its checkpoint."""

from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from quantfront.core.evaluation.paired import Scores
from quantfront.core.imports.join import beside_ours
from quantfront.core.imports.scores import ImportedReport, Side
from quantfront.core.imports.succession import JudgedRun
from quantfront.store.artifacts.store import Artifacts
from quantfront.store.models import CandidateRow, ReportRow, SearchRow


def history(session: Session, row: CandidateRow) -> Sequence[ReportRow]:
    """Every run that was imported for a candidate, oldest first.

    For a candidate with files, those are the runs of its present checkpoint. They belong to the
    weights, so two candidates of a search that have the same weights share them.
    """
    query = select(ReportRow).order_by(ReportRow.id)
    if not row.checkpoint:
        return session.scalars(query.filter_by(candidate_id=row.id)).all()
    built = query.join(CandidateRow).where(
        CandidateRow.search_id == row.search_id, CandidateRow.checkpoint.is_not(None)
    )
    digest = row.checkpoint.digest
    return [each for each in session.scalars(built) if each.report.checkpoint == digest]


def by_benchmark(session: Session, row: CandidateRow) -> dict[str, ReportRow]:
    """The imported run that counts for a candidate on each benchmark."""
    return {each.benchmark: each for each in history(session, row)}


def of_search(session: Session, search_id: int) -> dict[int | str, dict[str, ReportRow]]:
    """The runs that count in a search, by checkpoint digest or else candidate id, and benchmark."""
    query = select(ReportRow).join(CandidateRow).where(CandidateRow.search_id == search_id)
    found: dict[int | str, dict[str, ReportRow]] = {}
    for each in session.scalars(query.order_by(ReportRow.id)):
        found.setdefault(each.report.checkpoint or each.candidate_id, {})[each.benchmark] = each
    return found


def latest_reports(session: Session, row: CandidateRow) -> dict[str, ReportRow]:
    """As `by_benchmark`, keyed by the name that each run's result has in the verdict."""
    found = by_benchmark(session, row)
    if not (found and row.checkpoint):
        return found
    ours = {each.name for each in session.get_one(SearchRow, row.search_id).target.benchmarks}
    return {beside_ours(name) if name in ours else name: each for name, each in found.items()}


def judged(stored: ReportRow) -> JudgedRun:
    """A candidate's stored run, with the baseline's run and the verdict."""
    assert stored.baseline and stored.match
    return JudgedRun(stored.report, stored.baseline, stored.match)


def load_side(artifacts: Artifacts, report: ImportedReport) -> Side:
    """Read a stored run's per-item scores."""
    items = {label: artifacts.items(refs) for label, refs in report.chunks.items()}
    return Side(report, {label: Scores.of(each).sorted() for label, each in items.items()})
