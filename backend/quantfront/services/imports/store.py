"""Store imported results in a search. An import is stored whole or not at all."""

from collections.abc import Iterator, Mapping, Sequence

from sqlalchemy.orm import Session

from quantfront import schemas
from quantfront.core.base import Finding, digest, warning
from quantfront.core.imports import baseline_rows
from quantfront.core.imports.comparability import differences
from quantfront.core.imports.join import beside_ours
from quantfront.core.imports.scores import ImportedScore
from quantfront.core.imports.succession import JudgedRun, for_imported_candidate
from quantfront.core.imports.verdict import ImportedVerdict
from quantfront.schemas import ImportOptions
from quantfront.services import events
from quantfront.services.actors import Actor
from quantfront.services.errors import Conflict
from quantfront.services.imports import joined, rejudge, reports, track_mode
from quantfront.services.imports.comparisons import ResultFiles
from quantfront.services.imports.own_checkpoints import checkpoints_of
from quantfront.services.imports.prepare import (
    PreparedCandidate,
    PreparedImport,
    prepare_import,
)
from quantfront.services.searches import controls, loop
from quantfront.services.validation import printable
from quantfront.services.workspace import Workspace, find, lock_search
from quantfront.store.models import CandidateRow, ReportRow, SearchRow
from quantfront.store.portfolio import Portfolio

_Runs = Mapping[int | str, Mapping[str, ReportRow]]  # as `reports.of_search` gives them


def add(
    workspace: Workspace, actor: Actor, search_id: int, files: ResultFiles, options: ImportOptions
) -> schemas.Import:
    """Import result files into a search, or only preview the import if the options say so.

    The files are read before the search is locked. A preview stores everything and rolls it back.
    """
    with workspace.db.read() as session:
        search = find(session, SearchRow, search_id)
        baseline = _baseline_row(portfolio := Portfolio(session, search))
        stored = {name: row.report for name, row in reports.by_benchmark(session, baseline).items()}
        held = reports.of_search(session, search_id)
        released = search.structure.release_formats if search.structure else []
    others, own = len(portfolio.candidates) - 1, checkpoints_of(portfolio)
    artifacts = workspace.artifacts.for_preview() if options.preview else workspace.artifacts
    source, target = search.source, search.target
    policy = target.verdict_policy.among(others)
    matches = {
        key: rejudge.present_matches(artifacts, target, policy, rows) for key, rows in held.items()
    }
    has_baseline = files.baseline or options.baseline_name
    passes = list(_passes(portfolio, held, matches)) if has_baseline else []
    prepared = prepare_import(
        artifacts, source, target, files, options, stored, others, passes, released, own
    )
    with workspace.db.write() as session:
        search = lock_search(session, search_id)
        now = search.target
        if (
            now.all_benchmarks != target.all_benchmarks
            or now.verdict_policy != target.verdict_policy
        ):
            raise Conflict(
                f"Search {search_id} was amended while the results were read. Import them again."
            )
        _must_not_cross(reports.of_search(session, search_id), held, baseline.id, prepared)
        for key, found in matches.items():
            for name, match in found.items():
                if match is not held[key][name].match:
                    session.get_one(ReportRow, held[key][name].id).match = match
        done = store(session, actor, search, prepared)
        if not options.preview:
            return done
        session.rollback()
    new = [each for each in done.candidates if each.candidate_id not in portfolio.candidates]
    for each in new:
        each.candidate_id = None
    return done


def _must_not_cross(now: _Runs, then: _Runs, baseline_id: int, prepared: PreparedImport) -> None:
    """Refuse an import that would replace the baseline's run, if another was stored meanwhile.

    Either this one was judged against a run that is outdated, or the other one was.
    """
    old_ids, new_ids = (
        {row.id for rows in each.values() for row in rows.values()} for each in (then, now)
    )
    stored = now.get(baseline_id, {})
    if old_ids != new_ids and any(
        stored[name].report != prepared.baseline[name] for name in stored.keys() & prepared.baseline
    ):
        raise Conflict("Other results were imported while these were read. Import them again.")


def store(
    session: Session, actor: Actor, search: SearchRow, prepared: PreparedImport
) -> schemas.Import:
    """Write imported results and their verdicts to the database.

    The caller must hold the search's lock, and roll back on error.
    """
    portfolio = Portfolio(session, search)
    baseline = _baseline_row(portfolio)
    by_identity = {row.identity: row for row in portfolio.candidates.values()}
    separate = {entry.identity for entry in prepared.entries if not entry.joins}
    controls.must_hold(len(by_identity.keys() | separate))
    held = reports.by_benchmark(session, baseline)
    fresh = {n: r for n, r in prepared.baseline.items() if n not in held or held[n].report != r}
    for name in fresh.keys() & held.keys():
        if not fresh[name].has_readings_of(held[name].report):
            _must_keep_verdicts(
                portfolio, name, held[name].report.readings[0], fresh[name].readings[0]
            )
    session.add_all(
        ReportRow(candidate_id=baseline.id, benchmark=n, report=r) for n, r in fresh.items()
    )
    changes: tuple[str, ...] = ()
    if baseline.kind == "imported":
        changes = _changes(baseline, prepared.baseline_figures, None)
        _record_changes(session, actor, baseline, changes)
        baseline.reported = baseline.reported | prepared.baseline_figures
    joined.refresh(session, search.target, baseline)
    if fresh:
        message = f"The baseline, on {', '.join(fresh)}."
        events.emit(session, search.id, "candidate.imported", message, author=actor.name)
    outcomes: dict[int | None, schemas.ImportedCandidate] = {}
    findings = prepared.findings
    for entry in prepared.entries:
        if entry.joins:
            outcome, left_out = _join_entry(session, actor, portfolio, prepared, entry)
            findings += left_out
        else:
            outcome = _store_entry(session, actor, portfolio, by_identity, prepared, entry)
        # A checkpoint has a second entry if the baseline's new results withdraw an earlier pass.
        outcome.repeat &= outcomes.get(outcome.candidate_id, outcome).repeat
        outcomes[outcome.candidate_id] = outcome
    loop.advance(session, search)
    for each in outcomes.values():
        if each.changes and each.candidate_id and portfolio.promotions_of(each.candidate_id):
            kept = "Its promotion keeps the earlier figures and location."
            fix = "Promote it again to take the change."
            findings += (warning("changes-promoted", f"{each.name} is promoted. {kept}", fix),)
    return schemas.Import(
        baseline=list(fresh),
        baseline_figures=baseline.reported,
        baseline_changes=changes,
        candidates=list(outcomes.values()),
        findings=findings,
    )


def _join_entry(
    session: Session,
    actor: Actor,
    portfolio: Portfolio,
    prepared: PreparedImport,
    entry: PreparedCandidate,
) -> tuple[schemas.ImportedCandidate, tuple[Finding, ...]]:
    """Add results to one of the search's own candidates, and warn of any that were left out."""
    assert entry.joins
    row = portfolio.candidates[entry.joins.candidate_id]
    if not row.assessment:
        raise Conflict(
            f"#{row.id}, {row.name}, has no verdict for these results to join. Import them once "
            "it has passed its gates and has been scored here."
        )
    runs = {
        name: JudgedRun(report, prepared.baseline[name], match)
        for name, (report, match) in entry.reports.items()
    }
    taken, refused = joined.add_runs(session, portfolio, row, runs)
    left_out: tuple[Finding, ...] = ()
    if refused:
        message = (
            f"The checkpoint of #{row.id} has been judged on {', '.join(refused)} by another run. "
            "That run stands, or runs could be imported until one passes."
        )
        if not taken:
            raise Conflict(message)
        left_out = (warning("judged-before", message, "Leave that benchmark out."),)
    changes = _changes(row, entry.figures, None)
    row.reported = row.reported | entry.figures
    if taken:
        row.evidence_version = digest(row.evidence_version, taken)
    return _announce(session, actor, portfolio, row, bool(taken), changes), left_out


def _store_entry(
    session: Session,
    actor: Actor,
    portfolio: Portfolio,
    by_identity: dict[str, CandidateRow],
    prepared: PreparedImport,
    entry: PreparedCandidate,
) -> schemas.ImportedCandidate:
    """Add or update one imported candidate, and recompute its verdict over all benchmarks."""
    search, identity = portfolio.search, entry.identity
    if not (row := by_identity.get(identity)):
        row = track_mode.add_row(session, search, identity, entry.name, "imported", actor.name)
        by_identity[identity] = row
    history, evidence = reports.history(session, row), row.evidence_version
    if row.location and entry.location not in (None, row.location):
        raise Conflict(
            f"{row.name} is the checkpoint {row.location}. Give another one a name of its own: "
            "these results are of a different checkpoint."
        )
    changes = _changes(row, entry.figures, entry.location) if history else ()
    row.location, row.reported = row.location or entry.location, row.reported | entry.figures
    for name, (report, match) in entry.reports.items():
        run = JudgedRun(report, prepared.baseline[name], match)
        earlier = [reports.judged(each) for each in history if each.benchmark == name]
        if any(_is_repeat(each, run) for each in earlier):
            continue
        outcome = for_imported_candidate(earlier[-1], run) if earlier else "replace"
        if outcome == "refuse":
            raise Conflict(
                f"{row.name} has been judged on {name} with another score. Import this run under "
                "another name."
            )
        if outcome == "replace":
            session.add(ReportRow(candidate_id=row.id, benchmark=name, **vars(run)))
            row.evidence_version = digest(row.evidence_version, report, match)
    joined.refresh(session, search.target, row)
    return _announce(session, actor, portfolio, row, row.evidence_version != evidence, changes)


def _announce(
    session: Session,
    actor: Actor,
    portfolio: Portfolio,
    row: CandidateRow,
    has_new_scores: bool,
    changes: tuple[str, ...],
) -> schemas.ImportedCandidate:
    """Log what an import did to a candidate, and describe that for the answer."""
    found = row.assessment
    assert found
    if has_new_scores:
        message = printable(f"{row.name}: {found.verdict}. {found.reason}", 2000)
        events.emit(
            session,
            row.search_id,
            "candidate.imported",
            message,
            author=actor.name,
            candidate_id=row.id,
        )
    _record_changes(session, actor, row, changes)
    return schemas.ImportedCandidate(
        candidate_id=row.id,
        name=row.name,
        joined=row.kind != "imported",
        repeat=not (has_new_scores or changes),
        verdict=found.verdict,
        reason=found.reason,
        benchmarks=found.benchmarks,
        unverified=found.unverified,
        figures=row.reported,
        cost=portfolio.cost(row),
        checkpoint_path=row.location,
        changes=changes,
    )


def _changes(
    row: CandidateRow, figures: Mapping[str, float], location: str | None
) -> tuple[str, ...]:
    """Describe each reported cost, or checkpoint path, that an import would change or fill in."""
    changes = []
    for name, value in figures.items():
        if (old := row.reported.get(name)) is None:
            changes.append(f"{name} is set to {value:.15g}")
        elif old != value:
            changes.append(f"{name} changes from {old:.15g} to {value:.15g}")
    if location and not row.location:
        changes.append(f"its location is set to {location}")
    return tuple(changes)


def _record_changes(
    session: Session, actor: Actor, row: CandidateRow, changes: Sequence[str]
) -> None:
    """Log what an import changed, and refuse any decision that is based on the old values."""
    if not changes:
        return
    row.evidence_version = digest(row.evidence_version, changes)
    message = printable(f"{row.name}, by an import: {'; '.join(changes)}.", 2000)
    events.emit(
        session,
        row.search_id,
        "candidate.reported",
        message,
        author=actor.name,
        candidate_id=row.id,
    )


def _is_repeat(old: JudgedRun, new: JudgedRun) -> bool:
    """Whether both have the same scores, samples and verdict."""
    return old.match.verdict == new.match.verdict and all(
        was.has_readings_of(now) and was.chunks == now.chunks
        for was, now in ((old.report, new.report), (old.baseline, new.baseline))
    )


def _must_keep_verdicts(
    portfolio: Portfolio, benchmark: str, old: ImportedScore, new: ImportedScore
) -> None:
    """Refuse a new baseline score on a benchmark that candidates were already judged on.

    The one exception is the exact score behind a table's rounded one, if it changes no verdict.
    """
    is_same = not old.model and new.agrees_with(old) and not differences(old.protocol, new.protocol)
    shift = -baseline_rows.drop(old, new)
    for row in portfolio.candidates.values():
        results = row.assessment.benchmarks if row.assessment and row.verdict else ()
        imported = (each for each in results if each.imported or row.kind == "imported")
        for result in (r for r in imported if r.name in (benchmark, beside_ours(benchmark))):
            was_under = result.drop_pp < result.limit_pp
            if not is_same or was_under != (result.drop_pp + shift < result.limit_pp):
                raise Conflict(
                    f"{row.name} was judged against another baseline on {benchmark}, and a search "
                    "has only one. Start a new search for this baseline."
                )


def _passes(
    portfolio: Portfolio,
    held: _Runs,
    matches: Mapping[int | str, Mapping[str, ImportedVerdict]],
) -> Iterator[PreparedCandidate]:
    """Yield each candidate that has imported results, with the benchmarks that those pass."""
    rows = portfolio.candidates
    own = {
        each.digest: each for each in checkpoints_of(portfolio) if rows[each.candidate_id].verdict
    }
    for key, found in matches.items():
        passed = {
            name: (held[key][name].report, match)
            for name, match in found.items()
            if match.verdict == "pass"
        }
        if passed and isinstance(key, int):
            yield PreparedCandidate(rows[key].name, None, {}, passed)
        elif passed and (joins := own.get(str(key))):
            yield PreparedCandidate(joins.name, None, {}, passed, joins)


def _baseline_row(portfolio: Portfolio) -> CandidateRow:
    controls.must_go_on(portfolio.search)
    if not portfolio.candidates:
        raise Conflict(
            f"Search {portfolio.search.id} has not read its benchmarks yet. Import the results "
            "after its first job has finished."
        )
    return next(iter(portfolio.candidates.values()))
