"""Add results from elsewhere to a portfolio: all of an import, or none of it."""

from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from quantfront.core import matching
from quantfront.core.base import digest
from quantfront.core.verdict import severity
from quantfront.services import events, loop, steering, tracking, views
from quantfront.services.actors import Actor
from quantfront.services.comparing import ResultFiles
from quantfront.services.errors import Conflict
from quantfront.services.parcels import Entry, Parcel, read_parcel
from quantfront.services.requests import ImportOptions
from quantfront.services.validation import printable
from quantfront.services.workspace import Workspace, find, lock_search
from quantfront.store.artifacts import UnkeptArtifacts
from quantfront.store.models import CandidateRow, ReportRow, SearchRow
from quantfront.store.portfolio import Portfolio

_NEVER_SEEN = "checkpoint"  # its files pass no gate here


def add(
    workspace: Workspace, actor: Actor, search_id: int, files: ResultFiles, options: ImportOptions
) -> views.Import:
    """Files are read before the search is locked."""
    with workspace.db.read() as session:
        search = find(session, SearchRow, search_id)
        baseline = _baseline_row(portfolio := Portfolio(session, search))
        stored = {name: row.report for name, row in latest_reports(session, baseline).items()}
    others = len(portfolio.candidates) - 1
    artifacts = (
        UnkeptArtifacts(workspace.artifacts.root) if options.preview else workspace.artifacts
    )
    parcel = read_parcel(artifacts, search.source, search.target, files, options, stored, others)
    with workspace.db.write() as session:
        done = store(session, actor, lock_search(session, search_id), parcel)
        if not options.preview:
            return done
        session.rollback()
    new = [each for each in done.candidates if each.candidate_id not in portfolio.candidates]
    for each in new:
        each.candidate_id = None
    return done


def store(session: Session, actor: Actor, search: SearchRow, parcel: Parcel) -> views.Import:
    """Call this with the search locked. Raising stores nothing."""
    portfolio = Portfolio(session, search)
    baseline = _baseline_row(portfolio)
    steering.must_hold(len(portfolio.candidates) + len(parcel.entries))
    held = latest_reports(session, baseline)
    fresh = {n: r for n, r in parcel.baseline.items() if n not in held or held[n].report != r}
    for name in fresh.keys() & held.keys():
        if fresh[name].readings != held[name].report.readings:
            _must_have_no_verdicts(portfolio, name)
    session.add_all(
        ReportRow(candidate_id=baseline.id, benchmark=n, report=r) for n, r in fresh.items()
    )
    if baseline.is_imported:
        baseline.reported = baseline.reported | parcel.baseline_figures
        reports = {name: row.report for name, row in held.items()} | fresh
        baseline.assessment = tracking.baseline_assessment(search.target, reports)
    if fresh:
        message = f"The baseline, on {', '.join(fresh)}."
        events.emit(session, search.id, "candidate.imported", message, author=actor.name)
    by_identity = {row.identity: row for row in portfolio.candidates.values()}
    outcomes = [
        _store_entry(session, actor, search, by_identity, parcel, each) for each in parcel.entries
    ]
    loop.advance(session, search)
    return views.Import(baseline=list(fresh), candidates=outcomes, findings=parcel.findings)


def _store_entry(
    session: Session,
    actor: Actor,
    search: SearchRow,
    by_identity: dict[str, CandidateRow],
    parcel: Parcel,
    entry: Entry,
) -> views.Imported:
    identity = digest("imported", entry.name.casefold())
    if not (row := by_identity.get(identity)):
        row = tracking.add_row(session, search, identity, entry.name, "imported", actor.name)
        by_identity[identity] = row
    history, before = _history(session, row), (row.location, row.reported, row.evidence)
    held = {each.benchmark: each for each in history}
    if row.location and entry.location not in (None, row.location):
        raise Conflict(
            f"{row.name} is the checkpoint {row.location}. Give another one a name of its own."
        )
    row.location, row.reported = row.location or entry.location, row.reported | entry.figures
    for name, (report, match) in entry.reports.items():
        new = ReportRow(
            candidate_id=row.id,
            benchmark=name,
            report=report,
            baseline=parcel.baseline[name],
            match=match,
        )
        is_known = any(
            (each.report, each.baseline) == (report, new.baseline)
            and each.match
            and each.match.verdict == match.verdict
            for each in history
            if each.benchmark == name
        )
        if name not in held or (not is_known and _supersedes(new, held[name], row.name)):
            session.add(new)
            held[name] = new
            row.evidence = digest(row.evidence, report, match)
    matches = [
        (held[b.name].match if b.name in held else None) or matching.unscored(b.name)
        for b in search.target.benchmarks
    ]
    found = matching.combine(matches)
    row.assessment = found.model_copy(update={"unverified": (_NEVER_SEEN, *found.unverified)})
    if not (is_repeat := before == (row.location, row.reported, row.evidence)):
        message = printable(f"{row.name}: {found.verdict}. {found.reason}", 2000)
        events.emit(
            session,
            search.id,
            "candidate.imported",
            message,
            author=actor.name,
            candidate_id=row.id,
        )
    return views.Imported(
        candidate_id=row.id,
        name=row.name,
        repeat=is_repeat,
        verdict=found.verdict,
        reason=found.reason,
        benchmarks=found.benchmarks,
        unverified=row.assessment.unverified,
    )


def _supersedes(new: ReportRow, old: ReportRow, name: str) -> bool:
    """A score that counted stays, or the best of many runs could be made to stand alone."""
    assert new.match and old.match
    was, now = old.report.readings[0], new.report.readings[0]
    was_partial = any(finding.code == "partial-run" for finding in old.match.findings)
    if old.match.verdict == "incomparable" or (was_partial and (now.n or 0) > (was.n or 0)):
        return True
    if was.value != now.value:
        raise Conflict(
            f"{name} has been judged on {new.benchmark} with another score. "
            "Import this run under another name."
        )
    was_paired, is_paired = (
        any(r.lost is not None for r in m.results) for m in (old.match, new.match)
    )
    if new.report.readings == old.report.readings:
        return is_paired and not was_paired
    return severity(new.match.verdict) < severity(old.match.verdict)


def _must_have_no_verdicts(portfolio: Portfolio, benchmark: str) -> None:
    for row in portfolio.candidates.values():
        results = (
            row.assessment.benchmarks if row.selection == "imported" and row.assessment else ()
        )
        if any(result.name == benchmark for result in results):
            raise Conflict(
                f"{row.name} was judged against another baseline on {benchmark}, and a search has "
                "only one. Start a new search for this one."
            )


def _baseline_row(portfolio: Portfolio) -> CandidateRow:
    steering.must_go_on(portfolio.search)
    if not portfolio.candidates:
        raise Conflict(f"Search {portfolio.search.id} has not read its benchmarks yet.")
    return next(iter(portfolio.candidates.values()))


def latest_reports(session: Session, row: CandidateRow) -> dict[str, ReportRow]:
    return {each.benchmark: each for each in _history(session, row)}


def _history(session: Session, row: CandidateRow) -> Sequence[ReportRow]:
    query = select(ReportRow).filter_by(candidate_id=row.id).order_by(ReportRow.id)
    return session.scalars(query).all()
