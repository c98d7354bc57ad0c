"""Keep a candidate's verdict in step with the results imported for it."""

from collections.abc import Mapping

from sqlalchemy.orm import Session

from quantfront.core.base import digest
from quantfront.core.evaluation.verdict import Assessment
from quantfront.core.imports.join import alone, join
from quantfront.core.imports.succession import JudgedRun, for_own_checkpoint
from quantfront.core.imports.verdict import ImportedVerdict
from quantfront.core.search.spec import Target
from quantfront.services.errors import Conflict
from quantfront.services.imports import reports, track_mode
from quantfront.store.models import CandidateRow, ReportRow
from quantfront.store.portfolio import Portfolio


def with_imports(
    target: Target,
    row: CandidateRow,
    own: Assessment | None,
    held: Mapping[str, ReportRow],
    matches: Mapping[str, ImportedVerdict],
) -> Assessment | None:
    """Return a candidate's assessment, from its `own` scores and the imported runs that are `held`.

    A candidate with files has none without scores of its own: an import stands in for no gate.
    """
    if row.selection == "baseline":
        return _of_baseline(target, row, own, held)
    if row.kind == "imported":
        return alone([benchmark.name for benchmark in target.all_benchmarks], matches)
    if not own:
        return None
    required = {each.name: matches.get(each.name) for each in target.imported_benchmarks}
    extra = {each.name: matches[each.name] for each in target.benchmarks if each.name in matches}
    return join(own, required, extra)


def _of_baseline(
    target: Target, row: CandidateRow, own: Assessment | None, held: Mapping[str, ReportRow]
) -> Assessment | None:
    """The baseline's own scores, and its imported ones on the benchmarks that no worker scores."""
    benchmarks = target.benchmarks if row.kind == "imported" else target.imported_benchmarks
    runs = {each.name: held[each.name].report for each in benchmarks if each.name in held}
    imported = track_mode.baseline_assessment(target, runs)
    if row.kind == "imported":
        return imported
    if not (own and imported):
        return own
    return own.model_copy(update={"benchmarks": own.benchmarks + imported.benchmarks, "own": own})


def refresh(session: Session, target: Target, row: CandidateRow) -> None:
    """Recompute a candidate's assessment after an import. No file is read."""
    before, held = row.assessment, reports.by_benchmark(session, row)
    matches = {name: each.match for name, each in held.items() if each.match}
    after = with_imports(target, row, before and (before.own or before), held, matches)
    if before and after and before.unscored and after.unscored:  # it waits for the same jobs
        after = after.model_copy(update={"verdict": before.verdict, "reason": before.reason})
    row.assessment = after
    if row.checkpoint and row.assessment != before:
        row.evidence_version = digest(row.evidence_version, row.assessment)


def add_runs(
    session: Session, portfolio: Portfolio, row: CandidateRow, runs: Mapping[str, JudgedRun]
) -> tuple[list[str], list[str]]:
    """Store runs of a candidate's checkpoint. Returns the benchmarks taken, and those refused.

    The caller must hold the search's lock.
    """
    target, weights = portfolio.search.target, row.checkpoint and row.checkpoint.digest
    if any(run.report.checkpoint != weights for run in runs.values()):
        raise Conflict(f"{row.name} was rebuilt with other weights just now. Evaluate it again.")
    held = reports.by_benchmark(session, row)
    taken, refused = [], []
    for name, run in runs.items():
        outcome = for_own_checkpoint(reports.judged(held[name]), run) if name in held else "replace"
        if outcome == "replace":
            session.add(ReportRow(candidate_id=row.id, benchmark=name, **vars(run)))
            taken.append(name)
        elif outcome == "refuse":
            refused.append(name)
    for each in portfolio.candidates.values():
        if each.checkpoint and each.checkpoint.digest == weights:
            refresh(session, target, each)
    return taken, refused
