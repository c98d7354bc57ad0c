"""Stop scoring a candidate as soon as it has clearly failed, with anytime-valid tests.

Each test is a nonnegative supermartingale that starts at 1 if the true drop is within the limit. By
Ville's inequality it then ever reaches 1/p with probability p at most, however often it is checked.
Here p is 2.5% divided by the number of benchmarks.
"""

import math
from typing import Literal

import numpy as np
from scipy.special import logsumexp

from quantfront.core.evaluation.benchmark import Benchmark, VerdictPolicy
from quantfront.core.evaluation.intervals import TAIL, Floats
from quantfront.core.evaluation.paired import Pairs

ItemKind = Literal["passages", "documents", "answers", "choices"]

# The smallest and the largest chunk, in items.
_CHUNK_SIZES = {"passages": (8, 8), "documents": (8, 64), "answers": (16, 64), "choices": (64, 512)}
_STAKES = np.array([0.04, 0.08, 0.16, 0.3, 0.5, 0.8])[:, None]
_FEWEST_GROUPS = 8
_PRIOR_PRECISION = 1.0  # the prior expects an effect of about one standard deviation


def chunks_of(count: int, kind: ItemKind) -> list[slice]:
    """Split `count` items into the chunks after each of which the early stop is tested.

    Chunks grow with the number of items done, because a larger chunk has more prompt prefixes to
    share and so scores faster.
    """
    least, most = _CHUNK_SIZES[kind]
    chunks, start = [], 0
    while start < count:
        end = start + min(max(start // 5, least), most)
        chunks.append(slice(start, end))
        start = end
    return chunks


def is_clear_loser(pairs: Pairs, benchmark: Benchmark, policy: VerdictPolicy) -> bool:
    """Whether the items scored so far in the first round show a drop clearly over the limit."""
    if pairs.metric.aggregation == "corpus":
        return False
    if pairs.is_plain:
        evidence = _betting(pairs.drops, benchmark.limit / 100, _population(benchmark, policy))
    else:
        evidence = _sequential_t(pairs.excess(benchmark.limit))
    return evidence >= math.log(policy.benchmarks / TAIL)


def _population(benchmark: Benchmark, policy: VerdictPolicy) -> float:
    """The population size for the early-stopping test: the most items that a verdict can rest on.

    The `measured` rule decides by the drop on a fixed set of items, drawn without replacement, so
    the test gets stronger as the set is used up. The size is infinite under `certified`, which is
    about the true drop, and if reruns would sample answers beyond the benchmark's repeats.
    """
    looks = policy.looks(benchmark)
    if policy.rule == "certified" or looks > benchmark.rounds_for_all:
        return math.inf
    return sum(map(benchmark.size, range(looks)))


def _betting(drops: Floats, limit: float, population: float) -> float:
    """The log of the wealth won by betting, item by item, that the mean drop exceeds the limit.

    If the population's mean were exactly the limit, the items not yet seen would have the mean
    `allowed`. Each item multiplies the wealth by 1 + stake × (drop − allowed) / (1 + allowed⁺),
    which is positive and has an expectation of 1 at most. The result averages over several stakes.
    Source: Waudby-Smith and Ramdas, JRSS B 86, 2024, on sampling without replacement.
    """
    seen = np.arange(len(drops))
    overspent = np.cumsum(drops - limit) - (drops - limit)
    allowed = (limit - overspent / (population - seen)).clip(-1 + 1e-9, 1)
    wealth = np.log1p(_STAKES * (drops - allowed) / (1 + allowed.clip(0))).sum(1)
    return float(logsumexp(wealth)) - math.log(len(_STAKES))


def _sequential_t(excess: Floats) -> float:
    """The log of a sequential t-test's evidence that the mean of `excess` is above 0.

    With S = Σx, V = Σx² and prior precision c, the evidence is √(c / (n + c)) · ((n + c)V / ((n +
    c)V − S²))^(n/2). It is exact for normal values, which sums over a passage or a document come
    close to. Source: the scale-invariant mixture martingale of Wang and Ramdas, Sequential Analysis
    44, 2025.
    """
    n, total, squares = len(excess), float(excess.sum()), float(np.square(excess).sum())
    if n < _FEWEST_GROUPS or total <= 0:
        return -math.inf
    spread = (n + _PRIOR_PRECISION) * squares
    shrinkage = math.log(_PRIOR_PRECISION / (n + _PRIOR_PRECISION))
    return (shrinkage + n * math.log(spread / (spread - total**2))) / 2
