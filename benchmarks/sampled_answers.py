"""Simulated right and wrong answers of a model that samples, for the benchmarks of repeats."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from quantfront.core.evaluation.assessment import judge_pairs
from quantfront.core.evaluation.benchmark import Benchmark, Task, VerdictPolicy
from quantfront.core.evaluation.intervals import Floats
from quantfront.core.evaluation.metrics import Metric
from quantfront.core.evaluation.outcomes import Purpose
from quantfront.core.evaluation.paired import Pairs
from quantfront.core.evaluation.verdict import BenchmarkResult

# Of the questions' log-odds. Most questions are then nearly always right or nearly always wrong,
# and two samples of one model disagree on 13 to 18% of the answers.
DIFFICULTY_SPREAD = 3.0


def sampled_benchmark(name: str, questions: int, repeats: int, limit: float) -> Benchmark:
    task = Task(source=name, generates=True, samples=True, repeats=repeats)
    return Benchmark(name=name, available=questions, items=questions, limit=limit, task=task)


def shifted(log_odds: Floats, mean: float) -> Floats:
    """These log-odds, all moved by the amount that gives this mean chance of a right answer."""
    return log_odds + brentq(lambda by: expit(log_odds + by).mean() - mean, -30, 30, xtol=1e-6)


def draw(random: np.random.Generator, chances: Floats, repeats: int) -> Floats:
    """Independent answers, with a row for each repeat. Shared seeds would only lower the noise."""
    return (random.random((repeats, len(chances))) < chances) * 1.0


@dataclass(frozen=True)
class Answers:
    """All that a baseline and a candidate would answer on one benchmark."""

    before: Floats
    after: Floats

    def round(self, benchmark: Benchmark, index: int, most: int | None = None) -> Pairs:
        """The first `most` answers of a round, or all, in a search's order."""
        span, repeats = benchmark.span(index), benchmark.repeats_in(index)
        part = slice(repeats.start, repeats.stop), slice(span.start, span.stop)
        before, after = (side[part].ravel()[:most] for side in (self.before, self.after))
        groups = np.tile(np.arange(span.start, span.stop), len(repeats))[:most]
        return Pairs(Metric(), before, after, np.ones(len(before)), groups)

    def judged(
        self, benchmark: Benchmark, policy: VerdictPolicy, purposes: Sequence[Purpose]
    ) -> BenchmarkResult:
        parts = [self.round(benchmark, index) for index in range(len(purposes))]
        return judge_pairs(benchmark, policy, purposes, parts)
