"""Judge an imported run against its baseline, benchmark by benchmark."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from pydantic import Field

from quantfront.core.base import Finding, Frozen, absent, errors_in, warning
from quantfront.core.evaluation import intervals
from quantfront.core.evaluation.assessment import explain, judge_pairs
from quantfront.core.evaluation.benchmark import (
    DEFAULT_LENGTH_LIMIT,
    MIN_ITEMS,
    Benchmark,
    Rule,
    VerdictPolicy,
)
from quantfront.core.evaluation.comparison import Comparison, describe_drop
from quantfront.core.evaluation.incomplete_answers import IncompleteAnswers
from quantfront.core.evaluation.output_length import Verbosity, growth
from quantfront.core.evaluation.paired import Pairs, Scores
from quantfront.core.evaluation.sample_size import items_to_decide
from quantfront.core.evaluation.verdict import (
    Assessment,
    BenchmarkResult,
    Verdict,
    judge,
    published_gap,
    result_of,
    severity,
    weak_baseline,
    worst_of,
)
from quantfront.core.imports.comparability import (
    differences,
    differing,
    faults,
    share_a_cache,
    unrecorded,
    unverified_fields,
)
from quantfront.core.imports.scores import (
    DEFAULT_TOKEN_CAP,
    NOT_SET,
    SHARED_CACHE,
    ImportedScore,
    Side,
    settings_in,
)

_TOKENS_PER_WORD = 2  # as in worked arithmetic; prose has about 1.3


class ImportPolicy(Frozen):
    """The settings that imported results are judged by."""

    rule: Rule
    finalists: int = 1
    length_limit: float = DEFAULT_LENGTH_LIMIT
    decides_close_calls: bool  # if false, a close call is left `undecided`
    allowed: tuple[str, ...] = ()  # protocol fields that may differ


class ImportedVerdict(Frozen):
    """An imported run's verdict on one benchmark. `results` is empty if none was computed."""

    verdict: Verdict
    reason: str
    results: tuple[BenchmarkResult, ...] = ()
    findings: tuple[Finding, ...] = ()
    unverified: tuple[str, ...] = ()
    # The settings that a stored verdict was reached by. Null in those from before revision 0006.
    policy: ImportPolicy | None = Field(default=None, exclude_if=absent(None))

    @property
    def allowed(self) -> tuple[str, ...]:
        """The settings that the importer allowed to differ between the two runs."""
        if self.policy:
            return self.policy.allowed
        # A setting that differed is listed as unverified only if it was allowed. A shared cache is
        # always listed, and leaves a pass standing only if it was allowed.
        return tuple(f for f in self.unverified if f != SHARED_CACHE or self.verdict == "pass")

    def is_outdated(self, limit: float, now: ImportPolicy) -> bool:
        """Whether the limit, the rule or the share of the error rate has changed since."""
        if any(result.limit_pp != limit for result in self.results):
            return True
        if then := self.policy:
            is_wider = now.rule == "certified" and now.finalists > then.finalists
            return is_wider or (then.rule, then.length_limit) != (now.rule, now.length_limit)
        return any(
            bool(result.certified_pp) != (now.rule == "certified")
            or (result.verbosity and now.length_limit != DEFAULT_LENGTH_LIMIT)
            for result in self.results
        )


def match(
    benchmark: Benchmark, policy: ImportPolicy, baseline: Side, candidate: Side
) -> ImportedVerdict:
    """Judge a candidate's imported scores on one benchmark against the baseline's."""
    before, after = baseline.reading, candidate.reading
    findings = [*baseline.report.findings, *candidate.report.findings]
    findings += faults(benchmark, baseline, candidate, policy.allowed)
    unverified = unverified_fields(before, after)
    if not before.is_from_a_table:
        unverified += unrecorded(benchmark, before)
    if benchmark.repeats > 1 and (before.is_from_a_table or after.is_from_a_table):
        unverified += ("repeats",)
    if errors := errors_in(tuple(findings)):
        return ImportedVerdict(
            verdict="incomparable", reason=errors[0].message, findings=tuple(findings)
        )
    unit, verbosity = baseline.report.length_unit, None
    if baseline.scores and candidate.scores and unit == candidate.report.length_unit:
        verbosity = Verbosity.of(baseline.scores.output_stats, candidate.scores.output_stats, unit)
    pairs = _pairs(before, baseline.scores, candidate.scores)
    if verbosity and pairs and baseline.scores and candidate.scores:
        interval = growth(baseline.scores.lengths, candidate.scores.lengths, pairs.groups)
        verbosity = verbosity.judged(interval, policy.length_limit)
    judged = _judge(benchmark, policy, before, after, _without_copies(before, pairs))
    results = [judged.but(repeats=candidate.repeats).with_verbosity(verbosity)]
    objections = []  # reasons why a pass cannot stand
    if message := _partial_run(benchmark, after) or _partial_run(benchmark, before):
        findings.append(
            warning("partial-run", message, "Score all items, or lower the benchmark's `items`.")
        )
        objections.append(message)
    elif message := _few_repeats(benchmark, candidate) or _few_repeats(benchmark, baseline):
        fix = "Run all of them, or lower the benchmark's `repeats`."
        findings.append(warning("partial-run", message, fix))
        objections.append(message)
    incomplete = _incomplete_answers(benchmark, policy, baseline, candidate)
    incomplete = replace(incomplete, is_imprecise=results[0].imprecise)
    if doubt := incomplete.doubt(results[0], pairs):
        objections.append(doubt.reason)
    if message := _uncounted_cut_offs(benchmark, baseline):
        objections.append(message)
    for other, other_pairs in _other_metrics(benchmark, policy, baseline, candidate):
        is_over = other.drop_pp >= other.limit_pp
        if is_over and not other.is_close_to(other.limit_pp):
            results.append(other)
        elif is_over and other.interval_pp is None:  # nothing shows that it could be noise
            objections.append(f"{other.name} drops {describe_drop(other)}, beyond the limit.")
        elif is_over:
            message = (
                f"{other.name} drops {describe_drop(other)}, but is not the metric that decides."
            )
            findings.append(
                warning(
                    "other-metric", message, "To judge by it, make it the benchmark's `metric`."
                )
            )
        if pairs and other_pairs and np.array_equal(pairs.groups, other_pairs.groups):
            doubt = replace(incomplete, name=other.name).hidden_failure(other_pairs)
            if doubt:
                objections.append(doubt.reason)
    if objections and results[0].verdict == "pass":
        results[0] = results[0].withheld(objections[0])
    elif objections and results[0].verdict == "undecided":
        results[0] = results[0].but(reason=f"{results[0].reason} {objections[0]}", imprecise=False)
    findings += _unpaired_metrics(benchmark, baseline, candidate)
    if verbosity:
        findings += verbosity.findings(benchmark.name)
    elif incomplete.baseline.any() or incomplete.candidate.any():
        message = f"{benchmark.name}: {incomplete.counts}"
        findings.append(
            warning("incomplete-answers", message, "Import all per-item samples of both runs.")
        )
    findings += _caveats(results[0], before, after)
    if results[0].interval_pp is None:
        unverified += ("uncertainty",)
    if share_a_cache(before, after):
        unverified += (SHARED_CACHE,)
        # lm-eval's cache is keyed by the prompt alone, but a request to a server names the model.
        may_mix_models = not before.is_from_a_server and SHARED_CACHE not in policy.allowed
        if may_mix_models and results[0].is_within_limit:
            reason = f"On {benchmark.name}, some answers may come from the baseline's cache."
            results[0] = results[0].withheld(reason)
    worst = worst_of(results)
    return ImportedVerdict(
        verdict=worst.verdict,
        reason=explain(worst),
        results=tuple(result.but(imported=True) for result in results),
        findings=tuple(findings),
        unverified=unverified,
    )


def unscored(name: str) -> ImportedVerdict:
    """The verdict on a benchmark that the candidate has no score on."""
    message = f"The candidate has no score on {name}."
    finding = warning("unscored", message, "Score it, or leave that benchmark out.")
    return ImportedVerdict(verdict="undecided", reason=message, findings=(finding,))


def unrelated(
    baseline: Sequence[ImportedScore], candidate: Sequence[ImportedScore]
) -> ImportedVerdict:
    """The verdict on two runs that have no task in common."""
    before, after = (
        {"task": ", ".join(dict.fromkeys(each.task for each in side))} | side[0].protocol
        for side in (baseline, candidate)
    )
    finding = differing("The runs differ in", differences(before, after).values())
    return ImportedVerdict(verdict="incomparable", reason=finding.message, findings=(finding,))


def combine(matches: Sequence[ImportedVerdict]) -> Assessment:
    """Merge the verdicts on single benchmarks into an assessment. The worst one decides."""

    def badness(each: ImportedVerdict) -> tuple[int, float]:
        used = max((result.share_of_limit for result in each.results), default=np.inf)
        return severity(each.verdict), -used

    worst = min(matches, key=badness)
    return Assessment(
        verdict=worst.verdict,
        reason=worst.reason,
        benchmarks=tuple(result for each in matches for result in each.results),
        findings=tuple(dict.fromkeys(finding for each in matches for finding in each.findings)),
        unverified=tuple(dict.fromkeys(field for each in matches for field in each.unverified)),
    )


def _pairs(reading: ImportedScore, before: Scores | None, after: Scores | None) -> Pairs | None:
    """Pair the runs' per-item scores. Returns None unless both have them for the same items."""
    if before and after and before.weights.any() and np.array_equal(before.ids, after.ids):
        return Pairs.of_scores(reading.metric, before, after)
    return None


def _without_copies(reading: ImportedScore, pairs: Pairs | None) -> Pairs | None:
    """Average a greedy run's repeats into one row for each question.

    They differ only by a server's rounding, and would narrow the interval as if they were samples.
    """
    is_greedy = settings_in(reading.protocol.get("sampling", "")).get("temperature") == "0"
    if not (pairs and is_greedy and pairs.questions < len(pairs)):
        return pairs
    questions, rows, counts = np.unique(pairs.groups, return_inverse=True, return_counts=True)
    before, after, weights = (
        np.bincount(rows, each) / counts for each in (pairs.before, pairs.after, pairs.weights)
    )
    return Pairs(pairs.metric, before, after, weights, questions)


def _judge(
    benchmark: Benchmark,
    policy: ImportPolicy,
    before: ImportedScore,
    after: ImportedScore,
    pairs: Pairs | None = None,
) -> BenchmarkResult:
    """Judge one metric from a single round, since an imported run cannot be rerun."""
    from_the_run = {"metric": before.metric, "chance": before.chance, "available": 0, "task": None}
    benchmark = benchmark.model_copy(update=from_the_run | {"stages": 1, "holds_out": False})
    one_round = VerdictPolicy(rule=policy.rule, reruns=0, finalists=policy.finalists)
    if pairs:
        result = judge_pairs(benchmark, one_round, ["first"], [pairs])
    else:
        totals = partial(_totals, before, after)
        result = judge(benchmark, one_round, ["first"], lambda _, tail: totals(tail))
    if published_gap(benchmark, result):
        return result
    # A baseline that scores too low to show a loss rules out a pass. It gives `undecided` here,
    # because `incomparable` would outrank a failure on another benchmark.
    if weak_baseline(benchmark, result):
        return result.withheld(result.reason)
    questions = result.questions or result.n
    is_tiny = questions is not None and questions < MIN_ITEMS
    is_too_wide = result.imprecise and policy.rule == "measured"
    if result.verdict not in ("pass", "fail") and not is_too_wide:
        return result
    # Repeats narrow an interval, but say nothing of the questions that were not asked.
    if is_tiny and (result.close or (result.questions and result.verdict == "pass")):
        remark = f"{questions} items are too few to decide."
    elif not result.close or policy.decides_close_calls:
        return result
    elif result.interval_pp is None:
        remark = "Without a count or a standard error, that cannot be told from noise."
    else:
        remark = "This is a close call."
    measured = Comparison(**{field: getattr(result, field) for field in Comparison.model_fields})
    reason = result_of(benchmark, measured, "undecided", remark).reason
    needed = items_to_decide(result, benchmark.limit, 1) if is_too_wide else result.items_needed
    return result.but(
        verdict="undecided", final=True, imprecise=False, items_needed=needed, reason=reason
    )


def _partial_run(benchmark: Benchmark, reading: ImportedScore) -> str | None:
    """Say how a run scored fewer items than the spec asks for or the task has, or return None."""
    name, cap = benchmark.name, reading.item_cap
    wanted = benchmark.available if benchmark.holds_out else benchmark.items or reading.available
    if reading.n and wanted:
        if reading.n >= wanted:
            return None
        return f"Only {reading.n:,} of the {wanted:,} items of {name} were scored."
    if not cap or (wanted and cap >= wanted) or (reading.n and reading.n < cap):
        return None
    shown = f"{cap:,.0f}" if cap >= 1 else f"{100 * cap:g}% of the"
    return f"The run was limited to {shown} items of {name}, so it may be partial."


def _few_repeats(benchmark: Benchmark, side: Side) -> str | None:
    """Say that a tool's run has fewer answers to each question than the spec asks for."""
    if side.repeats >= benchmark.repeats or side.reading.is_from_a_table:
        return None
    return f"Only {side.repeats} of the {benchmark.repeats} repeats of {benchmark.name} were run."


def _uncounted_cut_offs(benchmark: Benchmark, baseline: Side) -> str | None:
    """A reason to withhold a pass if the baseline's answers seem to hit the token cap often.

    This is for imports without a tokenizer, where token counts must be guessed from word counts.
    """
    output_stats = baseline.scores.output_stats if baseline.scores else None
    if not output_stats or not output_stats.answers or output_stats.cut_off is not None:
        return None
    words, cap = output_stats.length / output_stats.answers, baseline.reading.token_cap
    if baseline.reading.protocol.get("token_cap") == NOT_SET and words <= DEFAULT_TOKEN_CAP:
        cap = DEFAULT_TOKEN_CAP
    if baseline.report.length_unit != "words" or not cap or words * _TOKENS_PER_WORD < cap:
        return None
    return (
        f"On {benchmark.name}, the baseline's answers average {words:.0f} words under a cap of "
        f"{cap:,} tokens, so many may be cut off. Give the model's tokenizer to count them."
    )


def _incomplete_answers(
    benchmark: Benchmark, policy: ImportPolicy, baseline: Side, candidate: Side
) -> IncompleteAnswers:
    before, after = (
        side.scores.flags if side.scores else np.zeros(0, np.uint8)
        for side in (baseline, candidate)
    )
    tail = None if policy.decides_close_calls else intervals.TAIL
    if policy.rule == "certified":
        tail = intervals.TAIL / policy.finalists
    return IncompleteAnswers(benchmark.name, benchmark.limit, before, after, tail)


def _totals(before: ImportedScore, after: ImportedScore, tail: float) -> Comparison:
    """Compare two total scores without their items, which gives a wider, unpaired interval."""
    assert before.value is not None and after.value is not None
    metric = before.metric
    sides = (before, after) if metric.higher_is_better else (after, before)
    is_fraction = metric.is_percentage and metric.aggregation == "mean"
    first, second = (
        intervals.margins(side.value or 0, side.stderr, side.n if is_fraction else None, tail)
        for side in sides
    )
    drop = (sides[0].value or 0) - (sides[1].value or 0)
    scale = 100 if metric.is_percentage else 100 / (abs(before.value) or np.inf)
    interval = intervals.unpaired(drop, first, second) if first and second else None
    shown = 100 if metric.is_percentage else 1
    return Comparison(
        baseline=round(before.value * shown, 10),
        score=round(after.value * shown, 10),
        drop_pp=round(drop * scale, 10),
        interval_pp=(interval[0] * scale, interval[1] * scale) if interval else None,
        unit=metric.unit,
        method="unpaired" if interval else "unknown",
        n=after.n or before.n,
        lost=None,
        gained=None,
    )


def _other_metrics(
    benchmark: Benchmark, policy: ImportPolicy, baseline: Side, candidate: Side
) -> Iterator[tuple[BenchmarkResult, Pairs | None]]:
    """Judge the secondary metrics that both runs have, so that a clear failure is not missed.

    They are skipped if the user chose a metric.
    """
    if _names_its_metric(benchmark):
        return
    theirs = {each.metric.label: each for each in candidate.report.readings[1:]}
    for before in baseline.report.readings[1:]:
        after = theirs.get(label := before.metric.label)
        if after and after.metric.unit == before.metric.unit:
            pairs = _pairs(before, baseline.by_metric.get(label), candidate.by_metric.get(label))
            other = Benchmark(name=f"{benchmark.name} ({label})", limit=benchmark.limit)
            result = _judge(other, policy, before, after, pairs)
            if not weak_baseline(other, result):
                yield result, pairs


def _unpaired_metrics(benchmark: Benchmark, baseline: Side, candidate: Side) -> Iterator[Finding]:
    """Warn of secondary metrics that only one of the runs has."""
    if _names_its_metric(benchmark):
        return
    for whose, ours, theirs in (
        ("baseline", baseline, candidate),
        ("candidate", candidate, baseline),
    ):
        shared = {(each.metric.label, each.metric.unit) for each in theirs.report.readings[1:]}
        metrics = (each.metric for each in ours.report.readings[1:])
        if alone := [each.label for each in metrics if (each.label, each.unit) not in shared]:
            yield warning(
                "unpaired-metrics",
                f"On {benchmark.name}, only the {whose} has these scores, so they are not judged: "
                f"{'; '.join(alone):.300}.",
                "Score both runs with the same metrics and filters.",
            )


def _names_its_metric(benchmark: Benchmark) -> bool:
    return bool(benchmark.task and (benchmark.task.metric or benchmark.task.filter))


def _caveats(
    result: BenchmarkResult, before: ImportedScore, after: ImportedScore
) -> Iterator[Finding]:
    """Warn of wide or unknown intervals, a shared response cache, and equal model names."""
    if result.method == "unpaired" and result.close:
        yield warning(
            "unpaired",
            "Some scores are totals, so their intervals are unpaired and wide.",
            "Add each run's samples (lm-eval's --log_samples) to pair the items.",
        )
    if result.method == "unknown":
        yield warning(
            "unknown-uncertainty",
            "Some scores have no count and no standard error, so their uncertainty is unknown.",
            "Give `n` or `stderr` beside each score, or the samples.",
        )
    if share_a_cache(before, after):
        yield warning(
            "shared-cache",
            f"Both runs used the response cache {before.cache}, so some of the candidate's answers "
            "may be the baseline's.",
            "Give each model a cache of its own.",
        )
    if before.model and (before.model, before.revision) == (after.model, after.revision):
        yield warning(
            "same-model",
            f"Both runs name the same model, {before.model}.",
            "Check that the candidate's run loaded the quantized weights.",
        )
