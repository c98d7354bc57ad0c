"""What the evidence says, under the `measured` rule."""

import math
from collections.abc import Mapping, Sequence
from typing import Literal

from pydantic import Field

from quantfront.core.base import Frozen
from quantfront.core.evidence import Protocol, Round
from quantfront.core.intervals import Z_95, clustered
from quantfront.core.spec import MIN_PASSAGES, Benchmark

Verdict = Literal["pass", "fail", "undecided", "incomparable"]

_WORST_FIRST: tuple[Verdict, ...] = ("incomparable", "fail", "undecided", "pass")
_IMPLAUSIBLE_GAIN_PP = 5


class Comparison(Frozen):
    baseline: float = Field(description="The baseline's accuracy on the same items, in percent.")
    score: float = Field(description="The candidate's accuracy, in percent.")
    drop_pp: float
    interval_pp: tuple[float, float]
    n: int = Field(description="Tokens scored.")
    lost: int
    gained: int


class BenchmarkResult(Comparison):
    name: str
    limit_pp: float
    verdict: Verdict
    close: bool = Field(description="Whether the interval contains the limit.")
    reruns: int
    unseen: Comparison | None = Field(
        description="The confirmation's passages alone, or without one the reruns'."
    )
    passages_left: int
    confirmed: bool


class Assessment(Frozen):
    verdict: Verdict
    reason: str
    benchmarks: tuple[BenchmarkResult, ...] = ()
    scored_on: tuple[str, ...] = ()

    @property
    def limiting(self) -> BenchmarkResult | None:
        return _limiting(self.benchmarks) if self.benchmarks else None

    @property
    def close(self) -> bool:
        """Whether the verdict rests on a close call."""
        deciding = [result for result in self.benchmarks if result.verdict == self.verdict]
        if self.verdict == "fail":
            return all(result.close for result in deciding)
        return self.verdict != "incomparable" and any(result.close for result in deciding)

    @property
    def to_confirm(self) -> list[str]:
        return [r.name for r in self.benchmarks if r.passages_left and not r.confirmed]


def assess(
    benchmarks: Sequence[Benchmark], rounds: Mapping[str, Sequence[Round]], vocabulary: int
) -> Assessment:
    """Judge a candidate by its worst benchmark. Every benchmark needs its first round."""
    for benchmark in benchmarks:
        if problem := _unpairable(benchmark, rounds[benchmark.name]):
            return Assessment(verdict="incomparable", reason=f"On {benchmark.name}, {problem}.")
    judged = [_judge(benchmark, rounds[benchmark.name], vocabulary) for benchmark in benchmarks]
    results = tuple(result for result, _ in judged)
    worst = _limiting(results)
    reason = next(reason for result, reason in judged if result is worst)
    protocols = [paired.candidate.protocol for part in rounds.values() for paired in part]
    scored_on = tuple(sorted({f"{protocol.device} {protocol.dtype}" for protocol in protocols}))
    return Assessment(verdict=worst.verdict, reason=reason, benchmarks=results, scored_on=scored_on)


def compare(rounds: Sequence[Round]) -> Comparison:
    groups = []
    right = 0
    for paired in rounds:
        for before, after in zip(paired.baseline.passages, paired.candidate.passages, strict=True):
            flips = [was for was, now in zip(before, after, strict=True) if was != now]
            groups.append((flips.count("1"), flips.count("0"), len(before)))
            right += before.count("1")
    lost, gained, n = (sum(column) for column in zip(*groups, strict=True))
    low, high = clustered(groups)
    return Comparison(
        baseline=100 * right / n,
        score=100 * (right - lost + gained) / n,
        drop_pp=100 * (lost - gained) / n,
        interval_pp=(100 * low, 100 * high),
        n=n,
        lost=lost,
        gained=gained,
    )


def describe_drop(comparison: Comparison) -> str:
    low, high = comparison.interval_pp
    text = f"{comparison.drop_pp:.2f} pp (95% interval {low:.2f} to {high:.2f})"
    return text.replace("-", "−")


def _limiting(results: Sequence[BenchmarkResult]) -> BenchmarkResult:
    return min(results, key=lambda r: (_WORST_FIRST.index(r.verdict), r.limit_pp - r.drop_pp))


def _unpairable(benchmark: Benchmark, rounds: Sequence[Round]) -> str | None:
    for index, paired in enumerate(rounds):
        sides = (paired.baseline, paired.candidate)
        if fields := [
            field
            for field in Protocol.model_fields
            if getattr(paired.baseline.protocol, field) != getattr(paired.candidate.protocol, field)
        ]:
            return f"the protocol differs from the baseline's in: {', '.join(fields)}"
        if not all(chunk.finite for side in sides for chunk in side.chunks):
            return "the model's outputs were not finite"
        before, after = ([len(passage) for passage in side.passages] for side in sides)
        if before != after or len(after) != len(benchmark.span(index)) or not any(after):
            return "not all of the chosen passages were scored"
    return None


def _judge(
    benchmark: Benchmark, rounds: Sequence[Round], vocabulary: int
) -> tuple[BenchmarkResult, str]:
    pooled = compare(rounds)
    reruns, confirmations = rounds[1:], [r for r in rounds if r.purpose == "confirmation"]
    # A confirmation is also judged alone, or a lucky rerun before it would dilute it.
    fresh = [compare(part) for part in (confirmations, reruns) if part]
    unseen = fresh[0] if fresh else None
    left = max(benchmark.available - benchmark.span(len(rounds)).start, 0)
    limit, (low, high) = benchmark.limit, pooled.interval_pp
    close = low <= limit <= high
    found = f"{benchmark.name} drops {describe_drop(pooled)} against a limit of {limit:g} pp."

    verdict: Verdict
    if _too_weak(pooled, limit, vocabulary):
        verdict = "incomparable"
        found = (
            f"The baseline scores {pooled.baseline:.2f}% on {benchmark.name}: at chance or under "
            f"twice the limit, it cannot show a loss of {limit:g} pp."
        )
    elif high < -_IMPLAUSIBLE_GAIN_PP:
        verdict = "incomparable"
        found += " A gain this large points to a fault in the evaluation."
    elif over := [part for part in fresh if part.interval_pp[0] > limit]:
        verdict = "fail"
        found += f" Unseen passages alone drop {describe_drop(over[0])}."
    elif close and not unseen and left:
        verdict = "undecided"
        found += " This close call needs a rerun."
    else:
        verdict = "pass" if pooled.drop_pp < limit else "fail"
        if close and not unseen:
            found += " This close call is unconfirmed: no passages are left for a rerun."

    result = BenchmarkResult(
        **dict(pooled),
        name=benchmark.name,
        limit_pp=limit,
        verdict=verdict,
        close=close,
        reruns=len(rounds) - 1,
        unseen=unseen,
        passages_left=left,
        confirmed=verdict == "pass" and _is_confirmed(rounds, limit, left),
    )
    return result, found


def _is_confirmed(rounds: Sequence[Round], limit: float, left: int) -> bool:
    """Whether a pass held on enough passages that played no part in choosing it.

    Other reruns did play a part, so they count only once no passage is left.
    """
    if not left:
        return sum(len(paired.candidate.passages) for paired in rounds[1:]) >= MIN_PASSAGES
    confirmations = [i for i, paired in enumerate(rounds) if paired.purpose == "confirmation"]
    # A pass that was lost since, and won back by further reruns, needs a new confirmation.
    return bool(confirmations) and all(
        compare(rounds[: end + 1]).drop_pp < limit for end in range(confirmations[-1], len(rounds))
    )


def _too_weak(pooled: Comparison, limit: float, vocabulary: int) -> bool:
    chance = 1 / vocabulary
    noise = Z_95 * math.sqrt(chance * (1 - chance) / pooled.n)
    return pooled.baseline < 2 * limit or pooled.baseline <= 100 * (chance + noise)
