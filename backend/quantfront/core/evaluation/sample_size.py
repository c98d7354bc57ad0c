"""Estimate how many items a benchmark needs to tell a pass from a fail."""

import math

from quantfront.core.base import Finding
from quantfront.core.evaluation.benchmark import MAX_REPEATS, MIN_ITEMS, Benchmark, VerdictPolicy
from quantfront.core.evaluation.comparison import RULED_OUT, Comparison
from quantfront.core.evaluation.intervals import TAIL, z_score
from quantfront.core.evaluation.passages import PASSAGE_CHARS

_TYPICAL_FLIP_RATE = 0.05
_SAMPLED_FLIP_RATE = 0.15  # two samples of even one model often differ
_HELD_OUT = 1 / 3
_MOST_STAGES = 4
_LEAST_STAGE = 400  # answers; fewer would not compare the baseline with its published score
_MISS_RATE = 0.2
_CHARS_PER_TOKEN = 4
_CEILING = 10**9  # keeps the arithmetic finite when the gap is 0 or a score is extreme


def items_needed(flip_rate: float, gap: float, shares: int = 1) -> int:
    """How many items give 80% power to tell a drop from a limit that is `gap` away.

    An item's drop is −1, 0 or 1, so its variance is about `flip_rate`, the share of items that
    change. The usual power formula is then n = (z(2.5% / shares) + z(20%))² × flip rate / gap².
    `shares` is the Bonferroni divisor. If it is 1, the factor is (1.96 + 0.84)² = 7.85.
    """
    factor = (z_score(TAIL / shares) + z_score(_MISS_RATE)) ** 2
    return math.ceil(min(factor * flip_rate / max(min(abs(gap), _CEILING) ** 2, 1e-18), _CEILING))


def items_to_decide(comparison: Comparison, limit: float, shares: int) -> int | None:
    """How many items would settle a close call if the drop stayed as measured, or None.

    The variance per item is recovered from the interval, whose half-width is z × √(variance / n).
    """
    if not (comparison.interval_pp and comparison.n):
        return None
    low, high = comparison.interval_pp
    variance = comparison.n * (min(high - low, _CEILING) / 200 / z_score()) ** 2
    needed = items_needed(variance, (limit - comparison.drop_pp) / 100, shares)
    return needed if needed < _CEILING else None


def holding_out(benchmark: Benchmark, policy: VerdictPolicy) -> Benchmark:
    """Keep a share of a task's repeats or items from the first round, if the rest is enough.

    Only answers that played no part in choosing a candidate can confirm it. Under `certified`, a
    pass can be won only in a planned round, so without a planned rerun nothing is kept. Nor does it
    spread repeats over stages, as each stage would widen its interval.
    """
    answers = benchmark.available * benchmark.repeats
    stages = min(_MOST_STAGES, benchmark.repeats, answers // _LEAST_STAGE)
    if stages > 1 and policy.rule == "measured" and benchmark.metric.aggregation != "corpus":
        return benchmark.model_copy(update={"stages": stages, "holds_out": True})
    if policy.rule == "certified" and not policy.reruns:
        return benchmark
    kept = math.floor(_HELD_OUT * benchmark.available)
    split = benchmark.model_copy(update={"items": benchmark.available - kept, "holds_out": True})
    needed = items_needed(_flip_rate(split), _must_rule_out(split, policy), policy.shares(split))
    return split if kept >= MIN_ITEMS and split.size(0) >= needed else benchmark


def cannot_decide(benchmark: Benchmark, policy: VerdictPolicy) -> Finding | None:
    """An error if even the baseline's own answers would not pass on so few items.

    With no flips among n items, Tango's interval ends at z² / (n + z²).
    """
    if not (benchmark.available and benchmark.metric.is_percentage):
        return None
    have, unit = _planned(benchmark, policy)
    have = min(have, benchmark.available * benchmark.repeats) if benchmark.task else have
    squared = z_score(TAIL / policy.shares(benchmark)) ** 2
    bound = _must_rule_out(benchmark, policy)
    if (end := squared / (have + squared)) < bound:
        return None
    least = math.floor(squared / bound - squared) + 1
    limit = math.floor(10 * benchmark.limit * end / bound + 1) / 10
    return Finding(
        code="benchmark-too-small",
        message=f"{benchmark.name} is too small for a limit of {benchmark.limit:g} pp: on {have:,} "
        f"{unit}, even a recipe that changes no answer could not pass.",
        fix=f"It takes at least {least:,} {unit}{_in_repeats(benchmark, least / have)}, or a limit "
        f"of {limit:g} pp. A recipe that changes some answers takes more.",
    )


def too_small(benchmark: Benchmark, policy: VerdictPolicy) -> Finding | None:
    """Warn if a benchmark could not even show that a lossless recipe is within the limit.

    This runs before anything is scored, so it assumes a typical flip rate. The suggested limit
    follows from `items_needed`: the gap that n items can resolve is proportional to 1/√n.
    """
    if not (benchmark.available and benchmark.metric.is_percentage):
        return None
    (have, unit), shares = _planned(benchmark, policy), policy.shares(benchmark)
    flip_rate = _flip_rate(benchmark)
    needed = items_needed(flip_rate, benchmark.limit / 100, shares)
    if have >= needed:
        return None
    at_most = f"{have:,} are scored at most"
    if not benchmark.task:
        at_most = f"its passages hold an estimated {have:,}, at {_CHARS_PER_TOKEN} characters each"
    to_pass = items_needed(flip_rate, _must_rule_out(benchmark, policy), shares)
    outcome = "close calls" if have >= to_pass else "undecided"
    if have < to_pass < needed:
        outcome += f", as a pass takes about {to_pass:,}"
    return Finding(
        code="benchmark-too-small",
        severity="warning",
        message=f"{benchmark.name} is too small for a limit of {benchmark.limit:g} pp: if "
        f"{flip_rate:.0%} of answers flip, even a recipe that loses nothing takes about "
        f"{needed:,} {unit} to tell, and {at_most}. Expect {outcome}.",
        fix=f"Score more {unit if benchmark.task else 'items'}"
        f"{_in_repeats(benchmark, needed / have)}, or widen the limit to "
        f"{math.ceil(10 * benchmark.limit * math.sqrt(needed / have)) / 10:g} pp.",
    )


def what_it_decides(benchmark: Benchmark, policy: VerdictPolicy) -> str:
    """A sentence on the limits that a benchmark can decide or, if unread, the size it needs."""
    flip_rate, shares = _flip_rate(benchmark), policy.shares(benchmark)
    to_pass = items_needed(flip_rate, _must_rule_out(benchmark, policy), shares)
    assumption = f"If {flip_rate:.0%} of its answers flip, a recipe that loses nothing"
    if not benchmark.available:
        each = f", with {benchmark.repeats} repeats each" if benchmark.repeats > 1 else ""
        return (
            f"{benchmark.name}: its size is known once a worker has read it. {assumption} takes "
            f"about {math.ceil(to_pass / benchmark.repeats):,} questions{each} to pass at "
            f"{benchmark.limit:g} pp."
        )
    have, unit = _planned(benchmark, policy)
    least = math.ceil(10 * benchmark.limit * math.sqrt(to_pass / have)) / 10
    return (
        f"{benchmark.name}: {have:,} {unit}. {assumption} usually passes at a limit of "
        f"{least:g} pp or more. The limit is {benchmark.limit:g} pp."
    )


def _flip_rate(benchmark: Benchmark) -> float:
    is_sampled = benchmark.task and (benchmark.task.samples or benchmark.repeats > 1)
    return _SAMPLED_FLIP_RATE if is_sampled else _TYPICAL_FLIP_RATE


def _in_repeats(benchmark: Benchmark, factor: float) -> str:
    """A clause on the `repeats` that give `factor` times the answers, if repeats can do that."""
    repeats = math.ceil(benchmark.repeats * factor)
    can_repeat = benchmark.generates or benchmark.repeats > 1
    return f", as with `repeats: {repeats}`" if can_repeat and repeats <= MAX_REPEATS else ""


def _planned(benchmark: Benchmark, policy: VerdictPolicy) -> tuple[int, str]:
    """How much the first round and the planned reruns score, and its unit."""
    items = sum(map(benchmark.size, range(policy.looks(benchmark))))
    if benchmark.task:
        return items, "answers" if benchmark.repeats > 1 else "items"
    return items * PASSAGE_CHARS // _CHARS_PER_TOKEN, "tokens"


def _must_rule_out(benchmark: Benchmark, policy: VerdictPolicy) -> float:
    """The drop, as a fraction, that a pass's interval must stay under."""
    return benchmark.limit / 100 * (1 if policy.rule == "certified" else RULED_OUT)
