"""Judge a candidate from the rounds that a search scored, and choose what to score next.

A round is one batch of a benchmark's items, scored on both the baseline and the candidate.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from quantfront.core.evaluation.benchmark import MAX_ITEMS, Benchmark, VerdictPolicy
from quantfront.core.evaluation.comparison import describe_drop
from quantfront.core.evaluation.early_stopping import is_clear_loser
from quantfront.core.evaluation.incomplete_answers import IncompleteAnswers, cap_too_low
from quantfront.core.evaluation.intervals import TAIL
from quantfront.core.evaluation.outcomes import REFERENCE, Chunk, Outcomes, Protocol, Purpose, Round
from quantfront.core.evaluation.output_length import OutputStats, Verbosity, growth
from quantfront.core.evaluation.paired import Pairs
from quantfront.core.evaluation.verdict import (
    Assessment,
    BenchmarkResult,
    judge,
    result_of,
    severity,
    worst_of,
)

NOT_FINITE = "the model's outputs were not finite"
_LEAST_KEPT = 0.98  # the share of a text benchmark's tokens that must fit a server's context
_PARTIAL = "not all of the chosen items were scored"


def assess(
    benchmarks: Sequence[Benchmark], policy: VerdictPolicy, rounds: Mapping[str, Sequence[Round]]
) -> Assessment:
    """Give a candidate the verdict of its worst benchmark. `rounds` is keyed by benchmark name.

    A candidate with unscored items or benchmarks can fail, but can never pass.
    """
    results, unscored = [], []
    for benchmark in benchmarks:
        own = rounds.get(benchmark.name, ())
        if problem := _unpairable(benchmark, own):
            return Assessment(verdict="incomparable", reason=f"On {benchmark.name}, {problem}.")
        is_partial = own and len(own[0].baseline.shape) < benchmark.size(0)
        if is_partial and (advice := cap_too_low(benchmark, own[0].baseline.items)):
            return Assessment(verdict="incomparable", reason=advice)
        result = _result(benchmark, policy, own) if own else None
        if result:
            results.append(result)
        else:
            unscored.append(benchmark.name)
    if unscored and all(result.verdict in ("pass", "undecided") for result in results):
        return Assessment(
            verdict="incomparable",
            reason=f"On {unscored[0]}, {_PARTIAL}.",
            benchmarks=tuple(results),
            unscored=tuple(unscored),
        )
    worst = worst_of(results)
    protocols = [paired.candidate.protocol for part in rounds.values() for paired in part]
    return Assessment(
        verdict=worst.verdict,
        reason=explain(worst),
        benchmarks=tuple(results),
        scored_on=tuple(sorted(set(map(_place, protocols)))),
        findings=tuple(f for r in results if r.verbosity for f in r.verbosity.findings(r.name)),
    )


def prevailing(
    simulated: Assessment | None, served: Sequence[tuple[Assessment, bool]]
) -> Assessment | None:
    """Choose which of a candidate's assessments counts: the simulated one, or one from a server.

    `served` is oldest first. Its flag is true if both servers were verified to run the right
    weights, and the latest such check replaces everything before it. An unverified check may have
    scored other weights, so it counts only if it is the last check and makes the verdict worse.
    """
    best = next((each for each, is_verified in reversed(served) if is_verified), simulated)
    if served and not served[-1][1]:
        unverified = served[-1][0]
        if severity(unverified.verdict) < severity(best.verdict if best else "undecided"):
            return unverified
    return best


def baseline_drift(benchmark: Benchmark, simulated: Outcomes, served: Outcomes) -> str | None:
    """Describe how the baseline does worse in a server than in the reference loader, or None.

    This matters because any candidate looks good beside a baseline that the server has degraded.
    """
    whole, kept = (sum(map(len, each.passages)) for each in (simulated, served))
    if kept < _LEAST_KEPT * whole:
        return f"its context holds only {kept / whole:.0%} of the tokens of {benchmark.name}"
    if not (simulated.is_finite and served.is_finite):
        return None  # `assess` reports outputs that are not finite
    if whole:
        rows = zip(simulated.passages, served.passages, strict=True)
        cut = Chunk(passages=tuple(was[: len(now)] for was, now in rows), finite=True)
        simulated = simulated.model_copy(update={"chunks": (cut,)})
    gap = Pairs.of(benchmark.metric, simulated, served).compare()
    if gap.is_clearly_over(benchmark.limit):
        return f"on {benchmark.name} it drops {describe_drop(gap)} from the reference loader's"
    return None


def cannot_pass(benchmark: Benchmark, policy: VerdictPolicy, first: Round) -> bool:
    """Whether the part of the first round scored so far already rules out a pass."""
    if _unpairable(benchmark, [first]):
        return True
    # More candidates may join the search meanwhile, which widens a `certified` interval. Assume
    # the most that there could be, so that the decision to stop stays valid.
    result = _result(benchmark, policy.among(MAX_ITEMS), [first])
    return result is not None and result.verdict in ("fail", "incomparable")


def judge_pairs(
    benchmark: Benchmark,
    policy: VerdictPolicy,
    purposes: Sequence[Purpose],
    parts: Sequence[Pairs],
) -> BenchmarkResult:
    """Judge one benchmark from paired outcomes, given one `Pairs` and one purpose per round."""
    return judge(
        benchmark,
        policy,
        purposes,
        lambda indices, tail: Pairs.pool([parts[index] for index in indices]).compare(tail),
    )


def explain(worst: BenchmarkResult) -> str:
    """The reason for a verdict, with a hint if the candidate hit the token cap more often."""
    if worst.verdict != "pass" and worst.verbosity and worst.verbosity.is_cut_off_more:
        return f"{worst.reason} More of its answers hit the token cap, so try a higher cap first."
    return worst.reason


def next_rounds(benchmarks: Sequence[Benchmark], so_far: Assessment | None) -> dict[str, int]:
    """The index of the round that a rerun would score, by benchmark name.

    First rounds that were stopped early or never scored are finished before any new round begins.
    """
    whole = {r.name: r for r in (so_far.benchmarks if so_far else ()) if not r.stopped_early}
    unfinished = {benchmark.name: 0 for benchmark in benchmarks if benchmark.name not in whole}
    return unfinished or {name: r.reruns + 1 for name, r in whole.items() if r.items_left}


def due_rounds(
    benchmarks: Sequence[Benchmark],
    so_far: Assessment | None,
    names: Collection[str],
    purpose: Purpose,
) -> dict[str, range]:
    """The rounds that one rerun of the benchmarks called `names` scores, by benchmark name.

    Of several close calls on generative benchmarks, only the one likeliest to fail is rerun, as
    its failure would spare the others. A confirmation takes all that a benchmark held out.
    """
    due = {name: index for name, index in next_rounds(benchmarks, so_far).items() if name in names}
    by_name = {benchmark.name: benchmark for benchmark in benchmarks}
    if so_far and purpose == "close_call" and all(due.values()):
        costly = [r for r in so_far.benchmarks if r.name in due and by_name[r.name].generates]
        for result in sorted(costly, key=_margin)[1:]:
            del due[result.name]

    def end(benchmark: Benchmark, index: int) -> int:
        takes_all = index and purpose == "confirmation" and benchmark.holds_out
        return max(benchmark.rounds_for_all if takes_all else 0, index + 1)

    return {name: range(index, end(by_name[name], index)) for name, index in due.items()}


def _margin(result: BenchmarkResult) -> float:
    """How far the drop is under its limit, in widths of its interval."""
    low, high = result.interval_pp or (0, 1)
    return (result.limit_pp - result.drop_pp) / (high - low or 1)


def likeliest_to_fail(
    benchmarks: Sequence[Benchmark], earlier: Iterable[Assessment]
) -> list[Benchmark]:
    """Order the benchmarks so that a bad candidate fails as soon as possible.

    Generative benchmarks are slow, and go last. Otherwise the order is by the failure rate of
    `earlier` candidates, then by the share of the limit that they used, then shortest answers
    first, as those under way are lost in an early stop, then smallest first.
    """
    results = [result for assessment in earlier for result in assessment.benchmarks]

    def rank(benchmark: Benchmark) -> tuple[float, ...]:
        own = [result for result in results if result.name == benchmark.name]
        failures = sum(result.verdict == "fail" for result in own)
        used = sum(result.share_of_limit for result in own) / (len(own) or 1)
        length = max((r.verbosity.baseline.length for r in own if r.verbosity), default=0)
        return benchmark.generates, -failures / (len(own) + 1), -used, length, benchmark.size(0)

    return sorted(benchmarks, key=rank)


def _place(protocol: Protocol) -> str:
    """Where a round was scored: the reference loader's device and dtype, or the server's name."""
    is_simulated = protocol.backend == REFERENCE
    return f"{protocol.device} {protocol.dtype}" if is_simulated else protocol.backend


def _unpairable(benchmark: Benchmark, rounds: Sequence[Round]) -> str | None:
    """Say why the rounds' outcomes cannot be paired item by item, or return None if they can."""
    for index, paired in enumerate(rounds):
        before, after = paired.baseline, paired.candidate
        if fields := before.protocol.differences(after.protocol):
            return f"the protocol differs from the baseline's in: {', '.join(fields)}"
        if not (before.is_finite and after.is_finite):
            return NOT_FINITE
        shape, chosen = after.shape, benchmark.size(index)
        is_whole = len(shape) == chosen or (len(rounds) == 1 and len(shape) < chosen)
        if before.shape != shape or not is_whole or not any(shape):
            return _PARTIAL
    return None


def _result(
    benchmark: Benchmark, policy: VerdictPolicy, rounds: Sequence[Round]
) -> BenchmarkResult | None:
    """Judge one benchmark. None if its first round is only partly scored, with no clear failure."""
    parts = [
        Pairs.of(benchmark.metric, paired.baseline, paired.candidate, index * MAX_ITEMS)
        for index, paired in enumerate(rounds)
    ]
    done, chosen = len(parts[0]), benchmark.size(0)
    if done == chosen:
        result = judge_pairs(benchmark, policy, [paired.purpose for paired in rounds], parts)
    elif is_clear_loser(parts[0], benchmark, policy):
        unit = "items" if benchmark.task else "passages"
        unit = "answers" if benchmark.repeats > 1 else unit
        remark = f"Scoring was stopped after {done:,} of {chosen:,} {unit}."
        result = result_of(benchmark, parts[0].compare(), "fail", remark)
        result = result.but(stopped_early=True, items_left=benchmark.items_left(0) - done)
    else:
        return None
    end_token = benchmark.task.generation.think_end_token if benchmark.task else None
    before, after = OutputStats(end_token), OutputStats(end_token)
    for paired in rounds:
        for was, now in zip(paired.baseline.items, paired.candidate.items, strict=True):
            before.add(was)
            after.add(now)
    if result.verdict in ("pass", "undecided") and before.answers:
        result = _with_complete_answers(benchmark, policy, result, parts, before, after)
    is_served = rounds[0].candidate.protocol.backend != REFERENCE
    if verbosity := Verbosity.of(before, after):
        questions = np.array([hash(item.id) for each in rounds for item in each.baseline.items])
        interval = growth(before.lengths, after.lengths, questions)
        verbosity = verbosity.judged(interval, policy.length_limit)
    return result.but(served=is_served).with_verbosity(verbosity)


def _with_complete_answers(
    benchmark: Benchmark,
    policy: VerdictPolicy,
    result: BenchmarkResult,
    parts: Sequence[Pairs],
    before: OutputStats,
    after: OutputStats,
) -> BenchmarkResult:
    """Take back a pass if empty, unfinished or cut-off answers could hide a loss of accuracy.

    The verdict becomes `incomparable` if the baseline has too many such answers, else `undecided`.
    """
    tail = TAIL / policy.shares(benchmark) if policy.rule == "certified" else None
    incomplete = IncompleteAnswers(
        benchmark.name, benchmark.limit, before.flags, after.flags, tail, result.imprecise
    )
    has_item_scores = benchmark.metric.aggregation != "corpus"
    doubt = incomplete.doubt(result, Pairs.pool(parts) if has_item_scores else None)
    if doubt and doubt.is_baselines_fault:
        return result.but(
            verdict="incomparable", reason=doubt.reason, confirmed=False, imprecise=False
        )
    if doubt and result.verdict == "pass":
        is_final = len(parts) >= benchmark.stages  # more of its repeats may remove the doubt
        return result.withheld(doubt.reason).but(confirmed=False, final=is_final)
    return result.but(imprecise=False) if doubt else result
