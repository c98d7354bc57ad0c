"""The two verdict rules, `measured` and `certified`, and the results that they produce.

docs/verdicts.md states the rules for users.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from quantfront.core.base import Finding, Frozen, absent
from quantfront.core.evaluation.benchmark import MIN_ITEMS, Benchmark, VerdictPolicy
from quantfront.core.evaluation.comparison import RULED_OUT, Comparison, describe_drop
from quantfront.core.evaluation.intervals import TAIL, z_score
from quantfront.core.evaluation.outcomes import Purpose
from quantfront.core.evaluation.output_length import Verbosity
from quantfront.core.evaluation.sample_size import items_to_decide

Verdict = Literal["pass", "fail", "undecided", "incomparable"]
# Takes the indices of the rounds to pool and the interval's tail, and returns their comparison.
Measure = Callable[[Sequence[int], float], Comparison]

_WORST_FIRST: tuple[Verdict, ...] = ("incomparable", "fail", "undecided", "pass")
_IMPLAUSIBLE_GAIN = 5  # pp; quantizing does not improve a model by this much
_PUBLISHED_GAP = 5  # pp that the baseline may differ from its published score


class BenchmarkResult(Comparison):
    """A candidate's verdict on one benchmark, with the comparison that it rests on."""

    name: str = Field(description="The benchmark's name.")
    metric: str = Field(
        default="accuracy", description="The metric that decides, with its filter if it has one."
    )
    repeats: int = Field(
        default=1,
        exclude_if=absent(1),
        description="How many answers to each question the benchmark asks for in all.",
    )
    limit_pp: float = Field(description="The accuracy limit, in the drop's unit.")
    verdict: Verdict = Field(
        description="Whether the drop is within the limit. `undecided` if the scores do not "
        "settle it, and `incomparable` if no drop can be trusted."
    )
    reason: str = Field(default="", description="The verdict's reason, as a sentence.")
    close: bool = Field(
        description="Whether the interval contains the limit. Without an interval, whether the "
        "drop is less than 10 over the limit."
    )
    certified_pp: tuple[float, float] | None = Field(
        default=None, description="The wider interval that the `certified` rule decides by."
    )
    final: bool = Field(
        default=False,
        description="True if the verdict is `undecided`, and no rerun is planned to settle it.",
    )
    imprecise: bool = Field(
        default=False,
        description="True if the drop is under the limit, and the verdict is `undecided` only "
        "because its paired interval is too wide.",
    )
    stopped_early: bool = Field(
        default=False, description="Whether scoring stopped early on a clear failure."
    )
    items_needed: int | None = Field(
        default=None, description="About how large `n` must be to settle the verdict."
    )
    reruns: int = Field(default=0, description="How many rounds were scored after the first.")
    unseen: Comparison | None = Field(
        default=None,
        description="The comparison on the confirmation run's items alone. Without a "
        "confirmation run, on the reruns' items.",
    )
    items_left: int = Field(default=0, description="How many items reruns could still score.")
    confirmed: bool = Field(
        default=False,
        description="Whether a pass held on items that played no part in choosing it.",
    )
    verbosity: Verbosity | None = Field(
        default=None, description="Statistics of the generated answers, if there are any."
    )
    served: bool = Field(default=False, description="Whether the scores come from a real server.")
    imported: bool = Field(
        default=False,
        exclude_if=absent(False),
        description="Whether the scores were imported from a run made elsewhere.",
    )

    @property
    def share_of_limit(self) -> float:
        """The drop as a fraction of the limit. At 1 or more, the limit is reached."""
        return self.drop_pp / self.limit_pp

    @property
    def is_within_limit(self) -> bool:
        """Whether this is a pass, or would be one with a narrower interval."""
        return self.verdict == "pass" or self.imprecise

    def withheld(self, reason: str) -> "BenchmarkResult":
        """This result as a final `undecided`, for a reason that more items would not remove."""
        return self.but(
            verdict="undecided", final=True, imprecise=False, items_needed=None, reason=reason
        )

    def with_verbosity(self, verbosity: Verbosity | None) -> "BenchmarkResult":
        """This result with its answers' statistics. It fails if the answers are too long."""
        result = self.but(verbosity=verbosity)
        if not (verbosity and verbosity.is_too_long and self.verdict in ("pass", "undecided")):
            return result
        assert verbosity.growth
        low, high = verbosity.growth
        reason = (
            f"On {self.name}, its answers are {(low + high) / 2:.1f}% longer than the baseline's "
            f"(95% interval {low:.1f} to {high:.1f}), against a length limit of "
            f"{verbosity.limit:g}%. Its accuracy drops {describe_drop(self)}."
        )
        settled = dict.fromkeys(("close", "final", "imprecise", "confirmed"), False)
        return result.but(verdict="fail", reason=reason, items_needed=None, **settled)

    def but(self, **changes: object) -> "BenchmarkResult":
        """A copy with the given fields changed."""
        return self.model_copy(update=changes)


class Assessment(Frozen):
    """A candidate's verdict over all benchmarks, with each benchmark's result."""

    verdict: Verdict
    reason: str
    benchmarks: tuple[BenchmarkResult, ...] = ()
    scored_on: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
    unverified: tuple[str, ...] = Field(
        default=(), description="The settings that imported results do not let Quantfront verify."
    )
    check_id: int | None = None  # the server check that this assessment comes from, if any
    server_flags: tuple[str, ...] = ()
    # The imported benchmarks whose results are missing, if nothing else stands before a pass.
    awaits: tuple[str, ...] = Field(default=(), exclude_if=absent(()))
    # The benchmarks whose first round is missing or unfinished, if that is why there is no verdict.
    unscored: tuple[str, ...] = Field(default=(), exclude_if=absent(()))
    # Where imported results take part, the assessment from Quantfront's own scores alone.
    own: "Assessment | None" = Field(default=None, exclude_if=absent(None))

    @property
    def may_pass(self) -> bool:
        """Whether this is a pass, or lacks only imported results to be one."""
        return self.verdict == "pass" or bool(self.awaits)

    @property
    def limiting(self) -> BenchmarkResult | None:
        """The benchmark whose drop is the largest share of its limit."""
        return max(self.benchmarks, key=lambda result: result.share_of_limit, default=None)

    @property
    def close(self) -> bool:
        """Whether the verdict rests on a close call: a drop within sampling noise of the limit."""
        deciding = [result for result in self.benchmarks if result.verdict == self.verdict]
        if self.verdict == "fail":
            return all(result.close for result in deciding)
        return self.verdict != "incomparable" and any(result.close for result in deciding)

    @property
    def is_open(self) -> bool:
        """Whether the verdict is `undecided`, and a rerun could still make it a pass."""
        is_final = self.awaits or any(result.final for result in self.benchmarks)
        return self.verdict == "undecided" and not is_final

    @property
    def length_ratio(self) -> float:
        """Its answers' length over the baseline's, where that is highest. 1 without any answers."""
        return max((r.verbosity.ratio for r in self.benchmarks if r.verbosity), default=1)

    @property
    def is_imprecise(self) -> bool:
        """Whether every drop is under its limit, and only a wide interval prevents a pass."""
        is_whole = not self.unscored and not any(
            finding.code == "unscored" for finding in self.findings
        )
        is_within = all(result.is_within_limit for result in self.benchmarks)
        return self.verdict == "undecided" and is_whole and is_within

    @property
    def to_confirm(self) -> list[str]:
        """The benchmarks on which a pass must still be confirmed, by a rerun on unseen items."""
        return [r.name for r in self.benchmarks if r.items_left and not r.confirmed]


def severity(verdict: Verdict) -> int:
    """A sort key that puts the worst verdict first."""
    return _WORST_FIRST.index(verdict)


def worst_of(results: Sequence[BenchmarkResult]) -> BenchmarkResult:
    """The result that gives a candidate its verdict and its reason."""
    return min(results, key=lambda result: (severity(result.verdict), -result.share_of_limit))


def result_of(
    benchmark: Benchmark, comparison: Comparison, verdict: Verdict, remark: str = ""
) -> BenchmarkResult:
    """Combine a comparison and its verdict into a result, with a sentence that explains it."""
    return BenchmarkResult(
        **dict(comparison),
        name=benchmark.name,
        metric=benchmark.metric.label,
        repeats=benchmark.repeats,
        limit_pp=benchmark.limit,
        verdict=verdict,
        reason=f"{benchmark.name} drops {describe_drop(comparison)} against a limit of "
        f"{comparison.amount(benchmark.limit)}. {remark}".strip(),
        close=comparison.is_close_to(benchmark.limit),
    )


def judge(
    benchmark: Benchmark, policy: VerdictPolicy, purposes: Sequence[Purpose], measure: Measure
) -> BenchmarkResult:
    """Judge one benchmark from complete rounds. `purposes` says why each round was scored."""
    rounds, limit = _Rounds(benchmark, policy, purposes, measure), benchmark.limit
    pooled, shares = rounds.until(len(purposes)), policy.shares(benchmark)
    is_certified = policy.rule == "certified"
    # The confirmation run's items are also judged alone. Pooled with a lucky earlier rerun, a clear
    # failure on them could go unnoticed.
    fresh = [measure(part, TAIL) for part in (rounds.confirmations, rounds.reruns) if part]
    verdict, remark = rounds.certified() if is_certified else rounds.measured(pooled)
    if over := [part for part in fresh if part.is_clearly_over(limit)]:
        verdict, remark = "fail", f"Unseen items alone drop {describe_drop(over[0])}."
    largest_drop = pooled.interval_pp[1] if pooled.interval_pp else pooled.drop_pp
    if largest_drop < -_IMPLAUSIBLE_GAIN:
        verdict, remark = "incomparable", "A gain this large points to a fault in the evaluation."
    result = result_of(benchmark, pooled, verdict, remark)
    if fault := published_gap(benchmark, pooled) or weak_baseline(benchmark, pooled):
        result = result.but(verdict="incomparable", reason=fault)
    is_undecided = result.verdict == "undecided"
    is_imprecise = is_undecided and pooled.is_paired and pooled.drop_pp < limit
    needed = items_to_decide(pooled, limit, shares) if result.close or is_undecided else None
    if is_imprecise and not (is_certified or rounds.has_a_look_left):
        needed = items_to_decide(pooled, RULED_OUT * limit, shares)
    return result.but(
        certified_pp=rounds.until(len(purposes), shares).interval_pp if is_certified else None,
        final=is_undecided and not rounds.has_a_look_left,
        imprecise=is_imprecise,
        items_needed=needed,
        reruns=len(purposes) - 1,
        unseen=fresh[0] if fresh else None,
        items_left=benchmark.items_left(len(purposes)),
        confirmed=result.verdict == "pass" and rounds.is_confirmed(),
    )


def weak_baseline(benchmark: Benchmark, pooled: Comparison) -> str | None:
    """Explain why the baseline scores too low to show a loss, or return None if it does not.

    Too low is under twice the limit, or within sampling noise of guessing. That noise is z binomial
    standard errors, z × √(chance × (1 − chance) / n).
    """
    if pooled.unit == "%":
        is_weak = pooled.baseline == 0
    else:
        chance = benchmark.chance
        noise = z_score() * math.sqrt(chance * (1 - chance) / (pooled.n or math.inf))
        room = pooled.baseline if benchmark.metric.higher_is_better else 100 - pooled.baseline
        is_weak = room < 2 * benchmark.limit or room <= 100 * (chance + noise)
    if not is_weak:
        return None
    return (
        f"The baseline scores {pooled.shown(pooled.baseline)} on {benchmark.name}: at chance or "
        f"under twice the limit, it cannot show a loss of {pooled.amount(benchmark.limit)}."
    )


def published_gap(benchmark: Benchmark, pooled: Comparison) -> str | None:
    """Explain that the baseline is far from its published score, or return None if it is not."""
    if (published := benchmark.published) is None:
        return None
    allowed = _PUBLISHED_GAP * (1 if pooled.unit == "pp" else abs(published) / 100)
    if abs(pooled.baseline - published) <= allowed + 1e-9:
        return None
    cause = "Check the prompts, few-shot, chat template, metric and token cap."
    if pooled.unit == "pp" and published <= 1:
        cause = "A published score is given in percent, from 0 to 100."
    return (
        f"The baseline scores {pooled.shown(pooled.baseline)} on {benchmark.name}, more than "
        f"{pooled.amount(_PUBLISHED_GAP)} from the published {pooled.shown(published)}. {cause}"
    )


def _too_wide(pooled: Comparison, benchmark: Benchmark) -> str:
    """Say that the interval reaches twice the limit, and which limit or size would give a pass."""
    assert pooled.interval_pp
    enough = math.floor(10 * pooled.interval_pp[1] / RULED_OUT + 1) / 10
    advice = f"It would pass at a limit of {pooled.amount(enough)}"
    if needed := items_to_decide(pooled, RULED_OUT * benchmark.limit, 1):
        unit = "tokens" if benchmark.available and not benchmark.task else "items"
        advice += f", or probably on about {needed:,} {'answers' if pooled.questions else unit}"
    return f"The interval does not rule out twice the limit. {advice}."


@dataclass(frozen=True)
class _Rounds:
    """The rounds scored on one benchmark, with each verdict rule applied to them."""

    benchmark: Benchmark
    policy: VerdictPolicy
    purposes: Sequence[Purpose]
    measure: Measure

    @property
    def reruns(self) -> range:
        return range(1, len(self.purposes))

    @property
    def confirmations(self) -> list[int]:
        return [i for i, purpose in enumerate(self.purposes) if purpose == "confirmation"]

    @property
    def has_a_look_left(self) -> bool:
        return len(self.purposes) < self.policy.looks(self.benchmark)

    def until(self, count: int, shares: int = 1) -> Comparison:
        """Compare on the first `count` rounds together. `shares` is the Bonferroni divisor."""
        return self.measure(range(count), TAIL / shares)

    def measured(self, pooled: Comparison) -> tuple[Verdict, str]:
        """Apply the `measured` rule: pass a drop under the limit that is surely under twice it.

        A drop too near the limit to tell is `undecided` while a planned rerun is left.
        Returns the verdict and a remark for the user.
        """
        limit = self.benchmark.limit
        is_close = pooled.is_close_to(limit)
        if is_close and self.has_a_look_left and self._is_out_of_reach(pooled):
            return "fail", "What is left to score is too little to bring the drop under the limit."
        if is_close and self.has_a_look_left:
            return "undecided", "This close call needs a rerun."
        if pooled.drop_pp < limit and not pooled.passes_as_measured(limit):
            return "undecided", _too_wide(pooled, self.benchmark)
        remark = "This close call is unconfirmed, as it was not rerun."
        verdict: Verdict = "pass" if pooled.drop_pp < limit else "fail"
        is_unconfirmed = is_close and pooled.interval_pp is not None and not self.reruns
        return verdict, remark if is_unconfirmed else ""

    def _is_out_of_reach(self, pooled: Comparison) -> bool:
        """Whether the drop would clearly be over the limit with all that was held out scored too.

        With a share f of a fixed set scored, the mean of the whole set differs from the mean so far
        by √(1 − f) standard errors: the finite population correction.
        """
        benchmark, count = self.benchmark, len(self.purposes)
        if not (benchmark.holds_out and pooled.interval_pp and count < benchmark.rounds_for_all):
            return False
        share = sum(map(benchmark.size, range(count))) / (benchmark.available * benchmark.repeats)
        margin = (pooled.drop_pp - pooled.interval_pp[0]) * math.sqrt(1 - share)
        return pooled.drop_pp - margin > benchmark.limit

    def certified(self) -> tuple[Verdict, str]:
        """Apply the `certified` rule: pass only if the drop's whole interval is under the limit.

        A pass can be won only within the planned rounds, and must hold after every round since.
        Returns the verdict and a remark for the user.
        """
        limit, shares = self.benchmark.limit, self.policy.shares(self.benchmark)
        planned = min(self.policy.looks(self.benchmark), len(self.purposes))
        looks = [self.until(count, shares) for count in range(planned, len(self.purposes) + 1)]
        if looks[-1].is_clearly_over(limit):
            return "fail", ""
        if all(look.is_clearly_under(limit) for look in looks):
            return "pass", ""
        if self.has_a_look_left:
            return "undecided", "The interval does not certify a pass yet, so a rerun is needed."
        if looks[-1].is_clearly_under(limit):
            return "undecided", "A rerun beyond those planned cannot certify a pass."
        return "undecided", "The items that were planned cannot certify a pass."

    def is_confirmed(self) -> bool:
        """Whether a pass held on enough items that played no part in selecting the candidate.

        Reruns of a close call did play a part, so they count only once no unseen item is left, or
        none of those that the benchmark held out.
        """
        benchmark, count = self.benchmark, len(self.purposes)
        if benchmark.holds_out and count <= benchmark.rounds_for_all:
            return count == benchmark.rounds_for_all
        if not benchmark.items_left(count):
            return sum(map(benchmark.size, self.reruns)) >= MIN_ITEMS
        # A pass that was lost since, and won back by further reruns, needs a new confirmation.
        return bool(self.confirmations) and all(
            self.until(end + 1).passes_as_measured(benchmark.limit)
            for end in range(self.confirmations[-1], count)
        )
