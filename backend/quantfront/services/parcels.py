"""Read and judge an import, before anything is locked or stored."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import PurePath

from quantfront.core import matching
from quantfront.core.base import Finding
from quantfront.core.benchmark import Benchmark
from quantfront.core.evidence import ChunkRef, Item
from quantfront.core.matching import Match, Terms
from quantfront.core.pairs import Scores
from quantfront.core.readings import Report, Side
from quantfront.core.spec import ModelSource, Target
from quantfront.formats.errors import FormatError
from quantfront.formats.results.discovery import read_runs
from quantfront.formats.results.run import Run
from quantfront.formats.results.sides import choose_run, main_tasks
from quantfront.redaction import redact
from quantfront.services.comparing import ResultFiles
from quantfront.services.requests import ImportOptions
from quantfront.services.validation import printable
from quantfront.store.artifacts import Artifacts

_CHUNK_ITEMS = 256
_MOST_AT_ONCE = 500


@dataclass(frozen=True)
class Entry:
    name: str
    location: str | None
    figures: dict[str, float]
    reports: dict[str, tuple[Report, Match]]  # by benchmark


@dataclass(frozen=True)
class Parcel:
    """An import that is read and judged, but not yet stored."""

    baseline: dict[str, Report]
    baseline_figures: dict[str, float]
    entries: list[Entry]
    findings: tuple[Finding, ...]


def read_parcel(
    artifacts: Artifacts,
    source: ModelSource,
    target: Target,
    files: ResultFiles,
    options: ImportOptions,
    stored: dict[str, Report],
    candidates: int = 0,
) -> Parcel:
    """`stored` is the baseline that earlier imports gave, and `candidates` how many there are."""
    if not (files.baseline or files.candidate):
        raise FormatError("Give a candidate's results, the baseline's, or both.")
    runs = read_runs(files.candidate, options.scale) if files.candidate else []
    baseline = files.baseline_run(options) if files.baseline else None
    is_table = bool(runs) and runs[0].is_row
    if options.baseline_name and not baseline:
        if not is_table:
            raise FormatError(
                "The baseline's name picks a row of a table. Give its results instead."
            )
        baseline = choose_run(runs, options.baseline_name, "baseline")
    if is_table and options.name:
        runs = [choose_run(runs, options.name, "candidate")]
    elif is_table:
        own = baseline and baseline.is_row and baseline.name.casefold()
        runs = [run for run in runs if run.readings and run.name.casefold() != own]
        if not runs and files.baseline and baseline:
            raise FormatError(
                f"The candidate has the baseline's name, {baseline.name}. Give it another."
            )
    if len(runs) > _MOST_AT_ONCE:
        raise FormatError(f"An import holds {_MOST_AT_ONCE} candidates at most.")
    if len(runs) > 1 and (options.checkpoint or options.figures):
        raise FormatError("A checkpoint or a figure is one candidate's. Give its name.")
    standard = target.standard.among(candidates + len(runs))
    terms = Terms(
        rule=target.rule,
        finalists=standard.finalists,
        decides_close_calls=True,
        allowed=options.allow,
    )
    reader = _Reader(artifacts, source, target, files, options, terms)
    sides = reader.baseline_sides(baseline, stored)
    entries = [reader.entry(choose_run([run], None, "candidate"), sides) for run in runs]
    findings = [finding for run in [*runs, baseline] if run for finding in run.findings]
    if len(entries) == 1:
        findings += [each for _, match in entries[0].reports.values() for each in match.findings]
    figures = (baseline.figures if baseline else {}) | ({} if runs else options.figures)
    reports = {name: side.report for name, side in sides.items()}
    return Parcel(reports, figures, entries, tuple(dict.fromkeys(findings)))


@dataclass(frozen=True)
class _Reader:
    artifacts: Artifacts
    source: ModelSource
    target: Target
    files: ResultFiles
    options: ImportOptions
    terms: Terms

    def baseline_sides(self, run: Run | None, stored: dict[str, Report]) -> dict[str, Side]:
        sides = {}
        for benchmark in self.target.benchmarks if run else ():
            keeper = _Keeper(self.artifacts)
            if run and (side := self.files.baseline_side(run, benchmark, keeper)):
                sides[benchmark.name] = keeper.attach(side)
        if run and not sides:
            raise self._unrelated(run)
        for name, report in stored.items():
            new = sides[name].report if name in sides else None
            if not new or (new.readings == report.readings and not new.chunks):
                items = {label: self.artifacts.items(refs) for label, refs in report.chunks.items()}
                sides[name] = Side(
                    report, {label: Scores.of(each).sorted() for label, each in items.items()}
                )
        return sides

    def entry(self, run: Run, baseline: dict[str, Side]) -> Entry:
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
        return Entry(
            printable(redact(self.options.name or run.name)),
            location and printable(redact(location), 1000),
            run.figures | self.options.figures,
            reports,
        )

    def _match(self, benchmark: Benchmark, before: Side, after: Side) -> Match:
        match = matching.match(benchmark, self.terms, before, after)
        ours, old, new = (
            PurePath(name).name.casefold()
            for name in (self.source.name, before.reading.model, after.reading.model)
        )
        if old and before.report.readings == after.report.readings:
            raise FormatError(
                f"The candidate's results on {benchmark.name} are the baseline's own."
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
        self._chunks: dict[str, list[ChunkRef]] = defaultdict(list)

    def __call__(self, metric: str, items: Iterator[Item]) -> Iterator[Item]:
        while chunk := list(islice(items, _CHUNK_ITEMS)):
            self._chunks[metric].append(self._artifacts.save_items(chunk))
            yield from chunk

    def attach(self, side: Side) -> Side:
        chunks = {metric: tuple(self._chunks[metric]) for metric in side.by_metric}
        return Side(side.report.model_copy(update={"chunks": chunks}), side.by_metric)
