"""Add results from elsewhere to a portfolio: all of an import, or none of it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import PurePath

from sqlalchemy import select
from sqlalchemy.orm import Session

from quantfront.core import matching
from quantfront.core.base import Finding, digest
from quantfront.core.benchmark import Benchmark
from quantfront.core.evidence import ChunkRef, Item
from quantfront.core.matching import Match, Terms
from quantfront.core.pairs import Scores
from quantfront.core.readings import Report, Side
from quantfront.core.spec import MAX_CANDIDATES, ModelSource, Target
from quantfront.formats.errors import FormatError
from quantfront.formats.results.discovery import read_runs
from quantfront.formats.results.run import Run
from quantfront.formats.results.sides import choose_run, main_tasks
from quantfront.redaction import redact
from quantfront.services import events, loop, tracking, views
from quantfront.services.actors import Actor
from quantfront.services.comparing import ResultFiles
from quantfront.services.errors import Conflict
from quantfront.services.requests import ImportOptions
from quantfront.services.validation import printable
from quantfront.services.workspace import Workspace, find, lock_search
from quantfront.store.artifacts import Artifacts
from quantfront.store.models import CandidateRow, ReportRow, SearchRow
from quantfront.store.portfolio import Portfolio

_CHUNK_ITEMS = 256
_MOST_AT_ONCE = 500
_NEVER_SEEN = "checkpoint"  # its files pass no gate here


@dataclass(frozen=True)
class _Entry:
    name: str
    location: str | None
    figures: dict[str, float]
    reports: dict[str, tuple[Report, Match]]  # by benchmark


@dataclass(frozen=True)
class Parcel:
    """An import that is read and judged, but not yet stored."""

    baseline: dict[str, Report]
    baseline_figures: dict[str, float]
    entries: list[_Entry]
    findings: tuple[Finding, ...]


def add(
    workspace: Workspace, actor: Actor, search_id: int, files: ResultFiles, options: ImportOptions
) -> views.Import:
    """Files are read before the search is locked."""
    with workspace.db.read() as session:
        search = find(session, SearchRow, search_id)
        baseline = _baseline_row(Portfolio(session, search))
        stored = {name: row.report for name, row in _latest(session, baseline).items()}
    parcel = read(workspace.artifacts, search.source, search.target, files, options, stored)
    with workspace.db.write() as session:
        return store(session, actor, lock_search(session, search_id), parcel)


def read(
    artifacts: Artifacts,
    source: ModelSource,
    target: Target,
    files: ResultFiles,
    options: ImportOptions,
    stored: dict[str, Report],
) -> Parcel:
    """`stored` is the baseline that earlier imports gave."""
    if not (files.baseline or files.candidate):
        raise FormatError("Give a candidate's results, the baseline's, or both.")
    runs = read_runs(files.candidate, options.scale) if files.candidate else []
    baseline = files.baseline_run(options) if files.baseline else None
    if options.baseline_name and not baseline:
        baseline = choose_run(runs, options.baseline_name, "baseline")
    if len(runs) > 1 and options.name:
        runs = [choose_run(runs, options.name, "candidate")]
    elif baseline and (len(runs) > 1 or not files.baseline):
        runs = [run for run in runs if run.name.casefold() != baseline.name.casefold()]
    if len(runs) > _MOST_AT_ONCE:
        raise FormatError(f"An import holds {_MOST_AT_ONCE} candidates at most.")
    if len(runs) > 1 and (options.checkpoint or options.figures):
        raise FormatError("A checkpoint or a figure is one candidate's. Give its name.")
    reader = _Reader(artifacts, source, target, files, options)
    sides = reader.baseline_sides(baseline, stored)
    entries = [reader.entry(choose_run([run], None, "candidate"), sides) for run in runs]
    findings = (finding for run in [*runs, baseline] if run for finding in run.findings)
    figures = (baseline.figures if baseline else {}) | ({} if runs else options.figures)
    reports = {name: side.report for name, side in sides.items()}
    return Parcel(reports, figures, entries, tuple(dict.fromkeys(findings)))


def store(session: Session, actor: Actor, search: SearchRow, parcel: Parcel) -> views.Import:
    """Call this with the search locked. Raising stores nothing."""
    portfolio = Portfolio(session, search)
    baseline = _baseline_row(portfolio)
    if len(portfolio.candidates) + len(parcel.entries) > MAX_CANDIDATES:
        raise Conflict(f"A search holds {MAX_CANDIDATES:,} candidates at most.")
    held = _latest(session, baseline)
    fresh = {n: r for n, r in parcel.baseline.items() if n not in held or held[n].report != r}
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


@dataclass(frozen=True)
class _Reader:
    artifacts: Artifacts
    source: ModelSource
    target: Target
    files: ResultFiles
    options: ImportOptions

    def baseline_sides(self, run: Run | None, stored: dict[str, Report]) -> dict[str, Side]:
        sides = {}
        for benchmark in self.target.benchmarks if run else ():
            keeper = _Keeper(self.artifacts)
            if run and (side := self.files.baseline_side(run, benchmark, keeper)):
                sides[benchmark.name] = keeper.attach(side)
        if run and not sides:
            raise self._unrelated(run)
        for name, report in stored.items():
            if name not in sides:
                scores = Scores.of(self.artifacts.items(report.chunks)).sorted()
                sides[name] = Side(report, scores if report.chunks else None)
        return sides

    def entry(self, run: Run, baseline: dict[str, Side]) -> _Entry:
        reports = {}
        for benchmark in self.target.benchmarks:
            keeper = _Keeper(self.artifacts)
            if before := baseline.get(benchmark.name):
                if after := self.files.candidate_side(run, before.reading, keeper):
                    after = keeper.attach(after)
                    reports[benchmark.name] = after.report, self._match(benchmark, before, after)
            elif self.files.baseline_side(run, benchmark):
                raise FormatError(
                    f"No baseline is imported for {benchmark.name}. Give its results too."
                )
        if not reports:
            raise self._unrelated(run)
        model = next((each.model for each in run.readings if each.model), None)
        location = self.options.checkpoint or model
        return _Entry(
            printable(redact(self.options.name or run.name)),
            location and printable(redact(location), 1000),
            run.figures | self.options.figures,
            reports,
        )

    def _match(self, benchmark: Benchmark, before: Side, after: Side) -> Match:
        terms = Terms(
            rule=self.target.rule,
            finalists=self.target.standard.finalists,
            decides_close_calls=True,
            allowed=self.options.allow,
        )
        match = matching.match(benchmark, terms, before, after)
        ours, old, new = (
            PurePath(name).name.casefold()
            for name in (self.source.name, before.reading.model, after.reading.model)
        )
        if old == ours:
            return match
        if old and new == ours:
            raise FormatError(
                f"The candidate's run is of {self.source.name}, and the baseline's is not. "
                "Are they swapped?"
            )
        return match.model_copy(update={"unverified": (*match.unverified, "baseline's model")})

    def _unrelated(self, run: Run) -> FormatError:
        wanted = ", ".join(benchmark.name for benchmark in self.target.benchmarks)
        return FormatError(
            f"{run.name} is scored on none of this search's benchmarks ({wanted}), only on: "
            f"{', '.join(main_tasks(run)):.400}."
        )


class _Keeper:
    """Stores items as they stream past."""

    def __init__(self, artifacts: Artifacts) -> None:
        self._artifacts = artifacts
        self._chunks: list[ChunkRef] = []

    def __call__(self, items: Iterator[Item]) -> Iterator[Item]:
        while chunk := list(islice(items, _CHUNK_ITEMS)):
            self._chunks.append(self._artifacts.save_items(chunk))
            yield from chunk

    def attach(self, side: Side) -> Side:
        is_usable = side.scores is not None and side.reading.value is not None
        chunks = tuple(self._chunks) if is_usable else ()
        return Side(side.report.model_copy(update={"chunks": chunks}), side.scores)


def _store_entry(
    session: Session,
    actor: Actor,
    search: SearchRow,
    by_identity: dict[str, CandidateRow],
    parcel: Parcel,
    entry: _Entry,
) -> views.Imported:
    identity = digest("imported", entry.name.casefold())
    if not (row := by_identity.get(identity)):
        row = tracking.add_row(session, search, identity, entry.name, "imported", actor.name)
        by_identity[identity] = row
    held, before = _latest(session, row), (row.location, row.reported, row.evidence)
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
        if name not in held or _supersedes(new, held[name], row.name):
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
    )


def _supersedes(new: ReportRow, old: ReportRow, name: str) -> bool:
    """A score that counted stays, or the best of many runs could be made to stand alone."""
    assert new.baseline and old.baseline and old.match
    if (new.report, new.baseline, new.match) == (old.report, old.baseline, old.match):
        return False
    pairs = ((new.report, old.report), (new.baseline, old.baseline))
    if old.match.verdict == "incomparable":
        return True
    if all(a.readings[0].value == b.readings[0].value for a, b in pairs):
        return any(a.chunks and not b.chunks for a, b in pairs)
    raise Conflict(
        f"{name} has been judged on {new.benchmark} with other scores, its own or the baseline's. "
        "Import these under another name."
    )


def _baseline_row(portfolio: Portfolio) -> CandidateRow:
    if portfolio.search.state == "cancelled":
        raise Conflict(f"Search {portfolio.search.id} is cancelled. Resume it first.")
    if not portfolio.candidates:
        raise Conflict(f"Search {portfolio.search.id} has not read its benchmarks yet.")
    return next(iter(portfolio.candidates.values()))


def _latest(session: Session, row: CandidateRow) -> dict[str, ReportRow]:
    query = select(ReportRow).filter_by(candidate_id=row.id).order_by(ReportRow.id)
    return {each.benchmark: each for each in session.scalars(query)}
