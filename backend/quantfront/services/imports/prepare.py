"""Read imported result files and compute their verdicts, before any database row is written."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import PurePath

from quantfront.core.base import Finding, digest, warning
from quantfront.core.evaluation.benchmark import Benchmark
from quantfront.core.evaluation.outcomes import ChunkRef, Item
from quantfront.core.imports import baseline_rows, judging
from quantfront.core.imports.own_checkpoints import OwnCheckpoint
from quantfront.core.imports.scores import ImportedReport, Side
from quantfront.core.imports.verdict import ImportedVerdict, ImportPolicy
from quantfront.core.quantization.releases import ReleaseFormat
from quantfront.core.search.spec import ModelSource, Target
from quantfront.interop.errors import FormatError
from quantfront.interop.results.benchmark_scores import choose_run, main_tasks, unjudged
from quantfront.interop.results.discovery import read_runs
from quantfront.interop.results.run import Run
from quantfront.redaction import redact
from quantfront.schemas import ImportOptions
from quantfront.services.errors import Conflict
from quantfront.services.imports.comparisons import ResultFiles
from quantfront.services.imports.own_checkpoints import checkpoint_of, must_not_be_ours
from quantfront.services.imports.reports import load_side
from quantfront.services.imports.table_baselines import NOT_COMPARABLE, TableCheck, check_table
from quantfront.services.validation import printable
from quantfront.store.artifacts.store import Artifacts

_CHUNK_ITEMS = 256
_MOST_AT_ONCE = 500


@dataclass(frozen=True)
class PreparedCandidate:
    """One candidate of an import, with its report and verdict on each benchmark."""

    name: str
    location: str | None
    figures: dict[str, float]
    reports: dict[str, tuple[ImportedReport, ImportedVerdict]]  # by benchmark
    joins: OwnCheckpoint | None = None  # the search's own checkpoint that the results are of

    @property
    def identity(self) -> str:
        """Equal for two imports of one candidate."""
        return self.joins.digest if self.joins else digest("imported", self.name.casefold())


@dataclass(frozen=True)
class PreparedImport:
    """Imported results whose files are read and whose verdicts are computed, but not yet stored."""

    baseline: dict[str, ImportedReport]
    baseline_figures: dict[str, float]
    entries: list[PreparedCandidate]
    findings: tuple[Finding, ...]


def prepare_import(
    artifacts: Artifacts,
    source: ModelSource,
    target: Target,
    files: ResultFiles,
    options: ImportOptions,
    stored: dict[str, ImportedReport],
    candidates: int = 0,
    passes: Sequence[PreparedCandidate] = (),
    released: Sequence[ReleaseFormat] = (),
    own: Sequence[OwnCheckpoint] = (),
) -> PreparedImport:
    """Read the files of an import, and judge each candidate in them against the baseline.

    `stored` holds the baseline's reports from earlier imports, and `candidates` is how many
    candidates the search has. `passes` are the imported candidates that pass so far. They are
    judged again if this import adds to the baseline, and may lose their pass. `released` are the
    baseline's formats, if it is a quantized release. A run of one of the search's `own` checkpoints
    joins that candidate.
    """
    if not (files.baseline or files.candidate):
        raise FormatError("Give a candidate's results, the baseline's, or both.")
    if options.candidate_id and not files.candidate:
        raise FormatError("A candidate is named, but only the baseline's results are given.")
    runs = read_runs(files.candidate, options.scale) if files.candidate else []
    baseline = files.baseline_run(options) if files.baseline else None
    is_table = bool(runs) and runs[0].is_row
    if options.baseline_name and not baseline:
        if not is_table:
            raise FormatError(
                "The baseline's name picks a row of a table. These results are not a table, so "
                "give the baseline's result files instead."
            )
        baseline = choose_run(runs, options.baseline_name, "baseline")
    if baseline:
        must_not_be_ours(baseline, own)
    reader = _Reader(artifacts, source, target, files, options, released, own)
    sides = reader.baseline_sides(baseline, stored)
    findings = [finding for run in [*runs, baseline] if run for finding in run.findings]
    figures = baseline.figures if baseline else {}
    if is_table:
        if files.baseline and baseline and baseline.is_row and not options.name:
            _must_have_another_name(runs, baseline)
        check = reader.check(runs, baseline, sides)
        findings += [*check.findings, *_rows_without_scores(runs)]
        figures = next((row.figures for row in check.own_rows), {}) | figures
        runs = _candidate_rows(runs, check.own_rows, options.name)
        if not runs and files.baseline and baseline and baseline.is_row:
            raise _named_like(baseline)
    if len(runs) > _MOST_AT_ONCE:
        raise FormatError(f"An import holds {_MOST_AT_ONCE} candidates at most.")
    if len(runs) > 1 and (options.checkpoint or options.figures or options.candidate_id):
        raise FormatError(
            "A checkpoint or a cost figure belongs to one of the table's candidates. Give its "
            "name, so that only that row is imported."
        )
    if options.candidate_id and not runs:
        raise FormatError("The table has only the baseline's row. Give the candidate's name.")
    policy = ImportPolicy(
        rule=target.rule,
        finalists=target.verdict_policy.among(candidates + len(runs)).finalists,
        length_limit=target.length_limit,
        decides_close_calls=True,
        allowed=options.allow,
    )
    entries = [reader.entry(choose_run([run], None, "candidate"), sides, policy) for run in runs]
    renewed = {name: side for name, side in sides.items() if side.report != stored.get(name)}
    given = {entry.identity for entry in entries if not entry.joins}
    others = (each for each in passes if each.identity not in given)
    entries += filter(None, (reader.withdrawn(each, renewed, policy) for each in others))
    for run in runs:
        findings += unjudged(run, (benchmark.name for benchmark in target.all_benchmarks))
    if len(entries) == 1:
        findings += [each for _, match in entries[0].reports.values() for each in match.findings]
    if not runs:  # only the baseline is imported, so the figures that were given are its own
        figures = figures | options.figures
    reports = {name: side.report for name, side in sides.items()}
    return PreparedImport(reports, figures, entries, tuple(dict.fromkeys(findings)))


def _must_have_another_name(rows: list[Run], baseline: Run) -> None:
    if all(row.name.casefold() == baseline.name.casefold() for row in rows):
        raise _named_like(baseline)


def _named_like(baseline: Run) -> FormatError:
    return FormatError(f"The candidate has the baseline's name, {baseline.name}. Give it another.")


def _candidate_rows(rows: list[Run], own: list[Run], name: str | None) -> list[Run]:
    if name:
        return [choose_run(rows, name, "candidate")]
    return [row for row in rows if row.readings and row not in own]


def _rows_without_scores(rows: list[Run]) -> list[Finding]:
    if not (names := [row.name for row in rows if not row.readings]):
        return []
    message = f"These rows have no scores, and are left out: {', '.join(names):.300}."
    return [warning("ignored-rows", message, "Import them once they are scored.")]


@dataclass(frozen=True)
class _Reader:
    """Reads the baseline's and the candidates' scores on a search's benchmarks."""

    artifacts: Artifacts
    source: ModelSource
    target: Target
    files: ResultFiles
    options: ImportOptions
    released: Sequence[ReleaseFormat]
    own: Sequence[OwnCheckpoint]

    def baseline_sides(self, run: Run | None, stored: dict[str, ImportedReport]) -> dict[str, Side]:
        """The baseline's scores by benchmark: as stored, unless the imported run adds more."""
        sides = {}
        if run:
            for benchmark in self.target.all_benchmarks:
                recorder = _ItemRecorder(self.artifacts)
                if side := self.files.baseline_side(run, benchmark, recorder):
                    sides[benchmark.name] = recorder.attach(side)
            if not sides:
                raise self._unrelated(run)
        for name, report in stored.items():
            if not (run and name in sides and _replaces(run.name, sides[name].report, report)):
                sides[name] = load_side(self.artifacts, report)
        return sides

    def check(self, rows: list[Run], given: Run | None, baseline: dict[str, Side]) -> TableCheck:
        """Check that a table's own baseline row agrees with the search's baseline.

        `given` is the baseline that came with the table, as a file or as one of its rows.
        """
        if given and given in rows:
            return TableCheck([given])
        leads = [
            (baseline[b.name].reading, b.limit)
            for b in self.target.all_benchmarks
            if b.name in baseline
        ]
        models = [self.source.name, *(reading.model for reading, _ in leads)]
        if given:
            models.append(given.name)
        options = self.options
        check = check_table(rows, leads, models, options.baseline_name, options.name, self.released)
        if check.refusal:
            raise Conflict(check.refusal)
        return check

    def entry(self, run: Run, baseline: dict[str, Side], policy: ImportPolicy) -> PreparedCandidate:
        """Compare one candidate's imported scores with the baseline's, on each benchmark."""
        reports = {}
        joins = checkpoint_of(run, self.options, self.own)
        for benchmark in self.target.all_benchmarks:
            recorder = _ItemRecorder(self.artifacts)
            if before := baseline.get(benchmark.name):
                if after := self.files.candidate_side(run, before.reading, recorder):
                    after = recorder.attach(after, joins.digest if joins else "")
                    match = self._match(benchmark, policy, before, after)
                    reports[benchmark.name] = after.report, match
            elif self.files.baseline_side(run, benchmark):
                raise FormatError(
                    f"No baseline is imported for {benchmark.name}. Give its results too, or the "
                    "name of its row in the table."
                )
        if not reports:
            raise self._unrelated(run)
        figures = run.figures | self.options.figures
        if joins:
            return PreparedCandidate(joins.name, None, figures, reports, joins)
        model = next((each.model for each in run.readings if each.model), None)
        location = self.options.checkpoint or model
        return PreparedCandidate(
            printable(redact(self.options.name or run.name)),
            printable(redact(location), 1000) if location else None,
            figures,
            reports,
        )

    def withdrawn(
        self, earlier: PreparedCandidate, baseline: dict[str, Side], policy: ImportPolicy
    ) -> PreparedCandidate | None:
        """Judge a passing candidate against a re-imported baseline, and return its lost passes.

        Returns None if it still passes. A pass is lost, for example, when the baseline's per-item
        samples arrive and show empty answers.
        """
        reports = {}
        for benchmark in self.target.all_benchmarks:
            if benchmark.name in baseline and benchmark.name in earlier.reports:
                report, was = earlier.reports[benchmark.name]
                side = load_side(self.artifacts, report)
                allowed = (*policy.allowed, *was.allowed)
                lenient = policy.model_copy(update={"allowed": tuple(dict.fromkeys(allowed))})
                match = self._match(benchmark, lenient, baseline[benchmark.name], side)
                if match.verdict != "pass":
                    reports[benchmark.name] = report, match
        return replace(earlier, reports=reports) if reports else None

    def _match(
        self, benchmark: Benchmark, policy: ImportPolicy, before: Side, after: Side
    ) -> ImportedVerdict:
        """Judge one benchmark, and refuse results that seem to be duplicated or swapped."""
        match = judging.match(benchmark, policy, before, after)
        match = match.model_copy(update={"policy": policy})
        ours, old, new = (
            PurePath(name).name.casefold()
            for name in (self.source.name, before.reading.model, after.reading.model)
        )
        if old and before.report.has_readings_of(after.report):
            raise FormatError(
                f"The candidate's results on {benchmark.name} are the baseline's own. Check that "
                "you gave the candidate's files."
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
        wanted = ", ".join(benchmark.name for benchmark in self.target.all_benchmarks)
        return FormatError(
            f"{run.name} is scored on none of this search's benchmarks ({wanted}), only on: "
            f"{', '.join(main_tasks(run)):.400}."
        )


def _replaces(name: str, new: ImportedReport, stored: ImportedReport) -> bool:
    """True if baseline results that are imported again should replace the stored ones.

    They do if they add per-item samples or differ in their scores. A row from a table of scores
    never replaces an evaluation tool's own output, and raises `Conflict` if the two disagree.
    """
    theirs, ours = new.readings[0], stored.readings[0]
    if not theirs.is_from_a_table:
        return bool(new.chunks) or not new.has_readings_of(stored)
    if ours.is_from_a_table and not stored.chunks:
        is_coarser = theirs.agrees_with(ours) and theirs.rounding > ours.rounding
        return not (new.has_readings_of(stored) or (is_coarser and theirs.value != ours.value))
    if gap := baseline_rows.disagreement(name, theirs, ours):
        raise Conflict(f"{gap} {NOT_COMPARABLE}")
    return False


class _ItemRecorder:
    """Writes imported per-item scores to the artifact store while they are being read."""

    def __init__(self, artifacts: Artifacts) -> None:
        self._artifacts = artifacts
        self._chunks: dict[str, list[ChunkRef]] = defaultdict(list)

    def __call__(self, metric: str, items: Iterator[Item]) -> Iterator[Item]:
        while chunk := list(islice(items, _CHUNK_ITEMS)):
            self._chunks[metric].append(self._artifacts.save_items(chunk))
            yield from chunk

    def attach(self, side: Side, checkpoint: str = "") -> Side:
        """Return one run's scores with references to its stored items, and to its checkpoint."""
        chunks = {metric: tuple(self._chunks[metric]) for metric in side.by_metric}
        report = side.report.model_copy(update={"chunks": chunks, "checkpoint": checkpoint})
        return Side(report, side.by_metric)
