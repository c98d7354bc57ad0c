"""Judge an imported run against its baseline, benchmark by benchmark."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from quantfront.core.base import Finding, errors_in, warning
from quantfront.core.evaluation import intervals
from quantfront.core.evaluation.assessment import explain, judge_pairs
from quantfront.core.evaluation.benchmark import MIN_ITEMS, Benchmark, VerdictPolicy
from quantfront.core.evaluation.comparison import Comparison, describe_drop
from quantfront.core.evaluation.incomplete_answers import IncompleteAnswers
from quantfront.core.evaluation.output_length import Verbosity, growth
from quantfront.core.evaluation.paired import Pairs, Scores
from quantfront.core.evaluation.sample_size import items_to_decide
from quantfront.core.evaluation.verdict import (
    BenchmarkResult,
    judge,
    published_gap,
    result_of,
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
)
from quantfront.core.imports.verdict import ImportedVerdict, ImportPolicy

_TOKENS_PER_WORD = 2  # as in worked arithmetic; prose has about 1.3


def match(
    benchmark: Benchmark, policy: ImportPolicy, baseline: Side, candidate: Side
) -> ImportedVerdict:
    """Judge a candidate's imported scores on one benchmark against the baseline's."""
    before, after = baseline.reading, candidate.reading
    findings = [*baseline.report.findings, *candidate.report.findings]
    findings += faults(benchmark, baseline, candidate, policy.allowed)
    if errors := errors_in(tuple(findings)):
        return ImportedVerdict(
            verdict="incomparable", reason=errors[0].message, findings=tuple(findings)
        )
    pairs = _pairs(before, baseline.scores, candidate.scores)
    verbosity = _verbosity(baseline, candidate, policy.length_limit)
    result = _judge(benchmark, policy, before, after, pairs)
    result = result.but(repeats=candidate.repeats).with_verbosity(verbosity)
    incomplete = _incomplete_answers(benchmark, policy, baseline, candidate, result.imprecise)
    shortfall, doubt = _shortfall(benchmark, baseline, candidate), incomplete.doubt(result, pairs)
    if shortfall:
        findings.append(shortfall)
    objections = [  # reasons why a pass cannot stand
        shortfall.message if shortfall else None,
        doubt.reason if doubt else None,
        _uncounted_cut_offs(benchmark, baseline),
        _unlike_lengths(benchmark, baseline, candidate),
    ]
    failures = []
    for other, other_pairs in _other_metrics(benchmark, policy, baseline, candidate):
        is_over, drops = other.drop_pp >= other.limit_pp, f"drops {describe_drop(other)}"
        if is_over and not other.is_close_to(other.limit_pp):
            failures.append(other)
        elif is_over and other.interval_pp is None:  # nothing shows that it could be noise
            objections.append(f"{other.name} {drops}, beyond the limit.")
        elif is_over:
            message = f"{other.name} {drops}, but is not the metric that decides."
            fix = "To judge by it, make it the benchmark's `metric`."
            findings.append(warning("other-metric", message, fix))
        if pairs and other_pairs and np.array_equal(pairs.groups, other_pairs.groups):
            doubt = replace(incomplete, name=other.name).hidden_failure(other_pairs)
            objections.append(doubt.reason if doubt else None)
    objection = next(filter(None, objections), None)
    if objection and result.verdict == "pass":
        result = result.withheld(objection)
    elif objection and result.verdict == "undecided":
        result = result.but(reason=f"{result.reason} {objection}", imprecise=False)
    # lm-eval's cache is keyed by the prompt alone, but a request to a server names the model.
    may_mix_models = not before.is_from_a_server and SHARED_CACHE not in policy.allowed
    if share_a_cache(before, after) and may_mix_models and result.is_within_limit:
        reason = f"On {benchmark.name}, some answers may come from the baseline's cache."
        result = result.withheld(reason)
    findings += _unpaired_metrics(benchmark, baseline, candidate)
    if verbosity:
        findings += verbosity.findings(benchmark.name)
    elif incomplete.baseline.any() or incomplete.candidate.any():
        message = f"{benchmark.name}: {incomplete.counts}"
        fix = "Import all per-item samples of both runs."
        findings.append(warning("incomplete-answers", message, fix))
    worst = worst_of([result, *failures])
    return ImportedVerdict(
        verdict=worst.verdict,
        reason=explain(worst),
        results=tuple(each.but(imported=True) for each in (result, *failures)),
        findings=(*findings, *_caveats(result, before, after)),
        unverified=tuple(_unverified(benchmark, result, before, after)),
    )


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


def _unverified(
    benchmark: Benchmark, result: BenchmarkResult, before: ImportedScore, after: ImportedScore
) -> Iterator[str]:
    """Name what a person must take on trust to promote the candidate."""
    yield from unverified_fields(before, after)
    if not before.is_from_a_table:
        yield from unrecorded(benchmark, before)
    if benchmark.repeats > 1 and (before.is_from_a_table or after.is_from_a_table):
        yield "repeats"
    if result.interval_pp is None:
        yield "uncertainty"
    if share_a_cache(before, after):
        yield SHARED_CACHE


def _verbosity(baseline: Side, candidate: Side, length_limit: float) -> Verbosity | None:
    """Compare the lengths of the answers, if both runs have them for the same items and unit."""
    before, after, unit = baseline.scores, candidate.scores, baseline.report.length_unit
    if not (before and after and unit == candidate.report.length_unit):
        return None
    if verbosity := Verbosity.of(before.output_stats, after.output_stats, unit):
        return verbosity.judged(growth(before.lengths, after.lengths, before.ids), length_limit)
    return None


def _unlike_lengths(benchmark: Benchmark, baseline: Side, candidate: Side) -> str | None:
    """A reason to withhold a pass if one run's answers are in tokens and the other's in words."""
    before, after = baseline.report.length_unit, candidate.report.length_unit
    have_answers = all(
        side.scores and side.scores.output_stats.answers for side in (baseline, candidate)
    )
    if before == after or not have_answers:
        return None
    return (
        f"On {benchmark.name}, the baseline's answers were counted in {before} and the candidate's "
        f"in {after}, so the length limit cannot be checked. Import both with the tokenizer."
    )


def _pairs(reading: ImportedScore, before: Scores | None, after: Scores | None) -> Pairs | None:
    """Pair the runs' per-item scores. Returns None unless both have them for the same items."""
    if before and after and before.weights.any() and np.array_equal(before.ids, after.ids):
        return Pairs.of_scores(reading.metric, before, after)
    return None


def _without_copies(reading: ImportedScore, pairs: Pairs) -> Pairs:
    """Average a greedy run's repeats into one row for each question.

    They differ only by a server's rounding, and would narrow the interval as if they were samples.
    """
    if reading.settings("sampling").get("temperature") != "0" or pairs.questions == len(pairs):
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
    pairs: Pairs | None,
) -> BenchmarkResult:
    """Judge one metric from a single round, since an imported run cannot be rerun."""
    from_the_run = {"metric": before.metric, "chance": before.chance, "available": 0, "task": None}
    benchmark = benchmark.model_copy(update=from_the_run | {"stages": 1, "holds_out": False})
    one_round = VerdictPolicy(rule=policy.rule, reruns=0, finalists=policy.finalists)
    if pairs:
        result = judge_pairs(benchmark, one_round, ["first"], [_without_copies(before, pairs)])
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
    # However narrow the interval is, so few questions say little of those that were not asked.
    if is_tiny and (result.close or result.verdict == "pass"):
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
    return result.withheld(reason).but(items_needed=needed)


def _shortfall(benchmark: Benchmark, baseline: Side, candidate: Side) -> Finding | None:
    """Warn if either run scored too few items, or too few answers to each."""
    for side in (candidate, baseline):
        if message := _few_items(benchmark, side.reading):
            fix = "Score all items, or lower the benchmark's `items`."
        elif message := _few_repeats(benchmark, side):
            fix = "Run all of them, or lower the benchmark's `repeats`."
        else:
            continue
        return warning("partial-run", message, fix)
    return None


def _few_items(benchmark: Benchmark, reading: ImportedScore) -> str | None:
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
    benchmark: Benchmark, policy: ImportPolicy, baseline: Side, candidate: Side, is_imprecise: bool
) -> IncompleteAnswers:
    before, after = (
        side.scores.flags if side.scores else np.zeros(0, np.uint8)
        for side in (baseline, candidate)
    )
    tail = None if policy.decides_close_calls else intervals.TAIL
    if policy.rule == "certified":
        tail = intervals.TAIL / policy.finalists
    return IncompleteAnswers(benchmark.name, benchmark.limit, before, after, tail, is_imprecise)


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
            name = f"{benchmark.name} ({label})"
            other = Benchmark(name=name, limit=benchmark.limit, metric=before.metric)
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
