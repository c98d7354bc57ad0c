"""Compare two evaluation runs that were made elsewhere, without storing anything."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from quantfront import schemas
from quantfront.core.evaluation.benchmark import Benchmark, Task
from quantfront.core.imports import judging
from quantfront.core.imports.scores import ImportedScore, Side
from quantfront.core.imports.verdict import ImportedVerdict, ImportPolicy, combine, unscored
from quantfront.interop.data.tables import column_key
from quantfront.interop.errors import FormatError
from quantfront.interop.results.answers import TokenCounter
from quantfront.interop.results.benchmark_scores import (
    ItemHook,
    choose_run,
    main_tasks,
    readings_like,
    readings_of,
    side_of,
    token_counter,
    unjudged,
)
from quantfront.interop.results.discovery import read_runs
from quantfront.interop.results.run import Run
from quantfront.schemas import CompareOptions, ResultOptions
from quantfront.services.imports.table_baselines import check_table
from quantfront.services.validation import suggestion


@dataclass(frozen=True)
class ResultFiles:
    """The result files of a baseline and a candidate, and a tokenizer to count output tokens."""

    baseline: Sequence[Path]
    candidate: Sequence[Path]
    tokenizer: Path | None = None

    @cached_property
    def count_tokens(self) -> TokenCounter | None:
        return token_counter(self.tokenizer) if self.tokenizer else None

    def baseline_run(self, options: ResultOptions) -> Run:
        return choose_run(
            read_runs(self.baseline, options.scale), options.baseline_name, "baseline"
        )

    def baseline_side(
        self, run: Run, benchmark: Benchmark, hook: ItemHook | None = None
    ) -> Side | None:
        """Read the baseline's scores on a benchmark. Returns None if the run did not score it."""
        metric, filter_name = _wanted(benchmark)
        if readings := readings_of(run, benchmark.name, metric, filter_name):
            return side_of(run, readings, self.count_tokens, hook)
        if others := [each.metric.label for each in readings_of(run, benchmark.name)]:
            asked = ",".join(filter(None, (metric, filter_name)))
            raise FormatError(
                f"The baseline has no {asked} on {benchmark.name}, only: {'; '.join(others)}."
            )
        return None

    def candidate_side(
        self, run: Run, lead: ImportedScore, hook: ItemHook | None = None
    ) -> Side | None:
        """Read the candidate's scores on the task and metric of `lead`, the baseline's score."""
        readings = readings_like(run, lead)
        return side_of(run, readings, self.count_tokens, hook) if readings else None


def compare(files: ResultFiles, options: CompareOptions) -> schemas.RunComparison:
    """Judge the candidate's results against the baseline's, as `quantfront compare` does."""
    baseline = files.baseline_run(options)
    runs = rows = read_runs(files.candidate, options.scale)
    # If one table with two rows is given as both sides, the other row is the candidate.
    if options.name is None and list(files.candidate) == list(files.baseline) and len(runs) == 2:
        runs = [run for run in runs if run.name != baseline.name]
    candidate = choose_run(runs, options.name, "candidate")
    if candidate.is_row and candidate == baseline and files.candidate == files.baseline:
        raise FormatError(
            f"The table's {baseline.name} cannot be its own candidate. Name another row as the "
            "candidate."
        )
    policy = ImportPolicy(
        rule=options.rule,
        length_limit=options.length_limit,
        decides_close_calls=False,
        allowed=options.allow,
    )
    benchmarks = _benchmarks(baseline, options)
    findings = [*baseline.findings, *candidate.findings]
    if not options.benchmark:
        findings += unjudged(candidate, (benchmark.name for benchmark in benchmarks))
    if candidate.is_row and baseline not in rows:
        found_leads = (readings_of(baseline, each.name, *_wanted(each)) for each in benchmarks)
        leads = [(readings[0], options.limit) for readings in found_leads if readings]
        check = check_table(rows, leads, [baseline.name], options.baseline_name, candidate.name)
        if check.refusal:
            raise FormatError(check.refusal)
        findings += check.findings
    matches = list(_matches(files, benchmarks, policy, baseline, candidate))
    found = combine(matches)
    return schemas.RunComparison(
        baseline=baseline.name,
        candidate=candidate.name,
        rule=options.rule,
        verdict=found.verdict,
        reason=found.reason,
        benchmarks=found.benchmarks,
        findings=tuple(dict.fromkeys([*found.findings, *findings])),
        unverified=found.unverified,
    )


def _matches(
    files: ResultFiles,
    benchmarks: list[Benchmark],
    policy: ImportPolicy,
    baseline: Run,
    candidate: Run,
) -> Iterator[ImportedVerdict]:
    candidate_tasks = {column_key(each.task) for each in candidate.readings}
    if candidate_tasks.isdisjoint(column_key(each.task) for each in baseline.readings):
        yield judging.unrelated(baseline.readings, candidate.readings)
        return
    for benchmark in benchmarks:
        before = files.baseline_side(baseline, benchmark)
        assert before
        after = files.candidate_side(candidate, before.reading)
        yield judging.match(benchmark, policy, before, after) if after else unscored(benchmark.name)


def _benchmarks(baseline: Run, options: CompareOptions) -> list[Benchmark]:
    """The benchmarks to compare: those that the options name, or else the baseline's tasks."""
    tasks = {column_key(each.task): each.task for each in baseline.readings}

    def task_named(name: str) -> str:
        if column_key(name) not in tasks:
            raise FormatError(
                f"The baseline has no score on '{name}'.{suggestion(name, tasks.values())}"
            )
        return tasks[column_key(name)]

    published = {task_named(name): score for name, score in options.published.items()}
    names = list(dict.fromkeys(map(task_named, options.benchmark))) or main_tasks(baseline)
    if unused := published.keys() - set(names):
        raise FormatError(
            f"{min(unused)} has a published score, but is not among those compared. Add that "
            "benchmark, or remove the score."
        )
    with_metric = [
        name for name in names if options.metric and readings_of(baseline, name, options.metric)
    ]
    if options.metric and not with_metric:
        labels = dict.fromkeys(
            each.metric.label for each in baseline.readings if each.task in names
        )
        raise FormatError(
            f"The baseline has no metric '{options.metric}', only: {'; '.join(labels):.400}."
        )
    return [
        Benchmark(
            name=name,
            limit=options.limit,
            published=published.get(name),
            task=Task(source=name, metric=options.metric if name in with_metric else None),
        )
        for name in names
    ]


def _wanted(benchmark: Benchmark) -> tuple[str | None, str | None]:
    """A benchmark's metric and lm-eval answer filter. None means the first found."""
    if not benchmark.task:
        return None, None
    if benchmark.task.member:
        return benchmark.metric.name, benchmark.metric.filter
    return benchmark.task.metric, benchmark.task.filter
