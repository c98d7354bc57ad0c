"""Judge a run made elsewhere against its baseline."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from quantfront.core import intervals
from quantfront.core.assessment import explain, judge_pairs
from quantfront.core.base import Finding, Frozen, errors_in
from quantfront.core.benchmark import MIN_ITEMS, Benchmark, Rule, Standard
from quantfront.core.comparison import Comparison, describe_drop
from quantfront.core.pairs import Pairs
from quantfront.core.readings import PROTOCOL_FIELDS, UNNAMED, Reading, Side
from quantfront.core.verbosity import Verbosity
from quantfront.core.verdict import (
    Assessment,
    BenchmarkResult,
    Verdict,
    judge,
    limiting,
    published_gap,
    severity,
    weak_baseline,
)

_SHOWN_CHARS = 60


class Terms(Frozen):
    rule: Rule
    finalists: int = 1
    decides_close_calls: bool  # else they are left undecided
    allowed: tuple[str, ...] = ()  # protocol fields that may differ


class Match(Frozen):
    """The outcome on one benchmark. Without results, `verdict` and `reason` stand for them."""

    verdict: Verdict
    reason: str
    results: tuple[BenchmarkResult, ...] = ()
    findings: tuple[Finding, ...] = ()
    unverified: tuple[str, ...] = ()


def match(benchmark: Benchmark, terms: Terms, baseline: Side, candidate: Side) -> Match:
    before, after = baseline.reading, candidate.reading
    findings = [*baseline.report.findings, *candidate.report.findings]
    findings += _faults(benchmark, baseline, candidate, terms.allowed)
    unverified = tuple(
        field
        for field in PROTOCOL_FIELDS
        if field not in before.protocol
        or before.protocol[field] != after.protocol.get(field)
        or (field == "metric" and before.metric.label != after.metric.label)
    )
    if errors := errors_in(tuple(findings)):
        return Match(verdict="incomparable", reason=errors[0].message, findings=tuple(findings))
    pairs = verbosity = None
    if baseline.scores and candidate.scores:
        if (unit := baseline.report.length_unit) == candidate.report.length_unit:
            verbosity = Verbosity.of(baseline.scores.talk, candidate.scores.talk, unit)
        if baseline.scores.weights.any():
            pairs = Pairs.of_scores(before.metric, baseline.scores, candidate.scores)
    results = [_judge(benchmark, terms, before, after, pairs).but(verbosity=verbosity)]
    if after.n and after.n < (chosen := benchmark.items or after.available or 0):
        message = f"Only {after.n:,} of the {chosen:,} items of {benchmark.name} were scored."
        findings.append(
            _warning("partial-run", message, "Score them all, or set `items` to fewer.")
        )
        if results[0].verdict == "pass" and terms.decides_close_calls:
            results[0] = results[0].but(verdict="undecided", final=True, reason=message)
    for other in _other_metrics(benchmark, terms, baseline, candidate):
        if other.is_clearly_over(other.limit_pp):
            results.append(other)
        elif other.drop_pp >= other.limit_pp:
            message = f"{other.name} drops {describe_drop(other)}, and does not decide."
            findings.append(
                _warning("other-metric", message, "Choose it as the metric to judge it.")
            )
    findings += verbosity.findings(benchmark.name) if verbosity else ()
    findings += _doubts(results[0], before, after)
    if results[0].interval_pp is None:
        unverified += ("uncertainty",)
    if before.cache and before.cache == after.cache:
        unverified += ("response cache",)
    worst = limiting(results)
    return Match(
        verdict=worst.verdict,
        reason=explain(worst),
        results=tuple(results),
        findings=tuple(findings),
        unverified=unverified,
    )


def unscored(name: str) -> Match:
    message = f"The candidate has no score on {name}."
    finding = _warning("unscored", message, "Score it, or leave that benchmark out.")
    return Match(verdict="undecided", reason=message, findings=(finding,))


def unrelated(baseline: Sequence[Reading], candidate: Sequence[Reading]) -> Match:
    """For runs that have no task in common."""
    before, after = (
        {"task": ", ".join(dict.fromkeys(each.task for each in side))} | side[0].protocol
        for side in (baseline, candidate)
    )
    finding = _incomparable("The runs differ in", differences(before, after).values())
    return Match(verdict="incomparable", reason=finding.message, findings=(finding,))


def combine(matches: Sequence[Match]) -> Assessment:
    def badness(each: Match) -> tuple[int, float]:
        room = min((result.limit_pp - result.drop_pp for result in each.results), default=-np.inf)
        return severity(each.verdict), room

    worst = min(matches, key=badness)
    return Assessment(
        verdict=worst.verdict,
        reason=worst.reason,
        benchmarks=tuple(result for each in matches for result in each.results),
        findings=tuple(dict.fromkeys(finding for each in matches for finding in each.findings)),
        unverified=tuple(dict.fromkeys(field for each in matches for field in each.unverified)),
    )


def differences(before: dict[str, str], after: dict[str, str]) -> dict[str, str]:
    """Each field that both state and that differs, with its two values if they are short."""
    found = {}
    for field, old in before.items():
        if (new := after.get(field, old)) != old:
            is_short = max(len(old), len(new)) <= _SHOWN_CHARS
            found[field] = f"{field} ({old} against {new})" if is_short else field
    return found


def _faults(
    benchmark: Benchmark, baseline: Side, candidate: Side, allowed: Collection[str]
) -> Iterator[Finding]:
    name, before, after = benchmark.name, baseline.reading, candidate.reading
    for side, whose in ((baseline, "baseline"), (candidate, "candidate")):
        if broken := [each.metric.label for each in side.report.readings if each.value is None]:
            yield Finding(
                code="not-finite",
                message=f"On {name}, the {whose}'s {broken[0]} is not finite: its run is invalid.",
                fix="Find the overflow, and run it again.",
            )
    found = _differing_fields(baseline, candidate)
    waived = {*allowed, *["prompt_hashes"] * ("prompts" in allowed)}
    if differing := [text for field, text in found.items() if field not in waived]:
        yield _incomparable(f"On {name}, the runs differ in", differing)
    elif unlike := differences(_asked_for(benchmark, before), before.protocol):
        yield _incomparable(f"On {name}, the target and the runs differ in", unlike.values())
    if before.cache and before.cache == after.cache and before.value == after.value:
        yield Finding(
            code="shared-cache",
            message=f"On {name}, both runs used the response cache {before.cache} and have equal "
            "scores, so the candidate may hold the baseline's answers.",
            fix="Run the candidate again with a cache of its own, or with none.",
        )


def _differing_fields(baseline: Side, candidate: Side) -> dict[str, str]:
    """Those in brackets cannot be allowed, since the scores would not be of one thing."""
    before, after = baseline.reading.metric, candidate.reading.metric
    found = differences(baseline.reading.protocol, candidate.reading.protocol)
    filters = {before.filter, after.filter} - {"none"}
    if len({before.name.lower(), after.name.lower()} - {UNNAMED}) > 1 or len(filters) > 1:
        found.pop("metric", None)
        found["(metric)"] = f"metric ({before.label} against {after.label})"
    elif (before.is_percentage, before.higher_is_better) != (
        after.is_percentage,
        after.higher_is_better,
    ):
        found["(scale)"] = "the metric's scale or direction"
    if (old := baseline.scores) and (new := candidate.scores):
        found.pop("prompt_hashes", None)  # it depends on the order of the samples
        if not np.array_equal(old.ids, new.ids):
            found["(items)"] = found.pop("items", "items")
        elif count := np.count_nonzero(
            (old.prompts != new.prompts) & (old.prompts != 0) & (new.prompts != 0)
        ):
            found.setdefault("prompts", f"prompts (of {count:,} items)")
    return found


def _asked_for(benchmark: Benchmark, reading: Reading) -> dict[str, str]:
    """What the target sets, in the protocol's words."""
    if not (task := benchmark.task):
        return {}
    fields = {
        "num_fewshot": task.fewshot,
        "add_bos_token": task.add_bos_token,
        "token_cap": task.generation.max_tokens,
    }
    asked = {field: str(value).lower() for field, value in fields.items() if value is not None}
    if task.chat_template and reading.protocol.get("chat_template") == "not set":
        asked["chat_template"] = "the model's"
    return asked


def _incomparable(opening: str, fields: Iterable[str]) -> Finding:
    return Finding(
        code="protocol-differs",
        message=f"{opening}: {', '.join(fields)}.",
        fix="Run both with the same settings, or allow a field that is meant to differ.",
    )


def _judge(
    benchmark: Benchmark, terms: Terms, before: Reading, after: Reading, pairs: Pairs | None = None
) -> BenchmarkResult:
    """One look, as nothing here can be rerun."""
    known = {"metric": before.metric, "chance": before.chance, "available": 0, "task": None}
    benchmark = benchmark.model_copy(update=known)
    standard = Standard(rule=terms.rule, reruns=0, finalists=terms.finalists)
    if pairs:
        result = judge_pairs(benchmark, standard, ["first"], [pairs])
    else:
        totals = partial(_totals, before, after)
        result = judge(benchmark, standard, ["first"], lambda _, tail: totals(tail))
    if published_gap(benchmark, result):
        return result
    # It cannot pass, but must not hide a failure on another benchmark.
    if weak_baseline(benchmark, result):
        return result.but(verdict="undecided", final=True, items_needed=None)
    is_tiny = result.n is not None and result.n < MIN_ITEMS
    if (
        result.close
        and result.verdict in ("pass", "fail")
        and (is_tiny or not terms.decides_close_calls)
    ):
        remark = f"{result.n} items are too few to decide." if is_tiny else "It is a close call."
        reason = f"{result.reason.rpartition(' This close call')[0] or result.reason} {remark}"
        return result.but(verdict="undecided", final=True, reason=reason)
    return result


def _totals(before: Reading, after: Reading, tail: float) -> Comparison:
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
    interval = first and second and intervals.unpaired(drop, first, second)
    shown = 100 if metric.is_percentage else 1
    return Comparison(
        baseline=round(before.value * shown, 10),
        score=round(after.value * shown, 10),
        drop_pp=round(drop * scale, 10),
        interval_pp=interval and (interval[0] * scale, interval[1] * scale),
        unit=metric.unit,
        method="unpaired" if interval else "unknown",
        n=after.n or before.n,
        lost=None,
        gained=None,
    )


def _other_metrics(
    benchmark: Benchmark, terms: Terms, baseline: Side, candidate: Side
) -> Iterator[BenchmarkResult]:
    """By their totals. One that clearly fails must not hide behind the first."""
    if benchmark.task and (benchmark.task.metric or benchmark.task.filter):
        return
    theirs = {each.metric.label: each for each in candidate.report.readings[1:]}
    for before in baseline.report.readings[1:]:
        after = theirs.get(label := before.metric.label)
        if after and after.metric.unit == before.metric.unit and not after.problem + before.problem:
            other = Benchmark(name=f"{benchmark.name} ({label})", limit=benchmark.limit)
            if not weak_baseline(other, result := _judge(other, terms, before, after)):
                yield result


def _doubts(result: BenchmarkResult, before: Reading, after: Reading) -> Iterator[Finding]:
    if result.method == "unpaired" and result.close:
        yield _warning(
            "unpaired",
            "Some scores are totals, so their intervals are unpaired and wide.",
            "Add each run's samples (lm-eval's --log_samples) to pair the items.",
        )
    if result.method == "unknown":
        yield _warning(
            "unknown-uncertainty",
            "Some scores have no count and no standard error, so their uncertainty is unknown.",
            "Give `n` or `stderr` beside each score, or the samples.",
        )
    if before.cache and before.cache == after.cache:
        yield _warning(
            "shared-cache",
            f"Both runs used the response cache {before.cache}, so some of the candidate's answers "
            "may be the baseline's.",
            "Give each model a cache of its own.",
        )
    if before.model and (before.model, before.revision) == (after.model, after.revision):
        yield _warning(
            "same-model",
            f"Both runs name the same model, {before.model}.",
            "Check that the candidate's run loaded the quantized weights.",
        )


def _warning(code: str, message: str, fix: str) -> Finding:
    return Finding(code=code, severity="warning", message=message, fix=fix)
