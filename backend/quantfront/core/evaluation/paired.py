"""Pair the baseline's and a candidate's per-item scores, and compute the drop with its interval."""

import math
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from quantfront.core.evaluation.comparison import Comparison, IntervalMethod
from quantfront.core.evaluation.intervals import TAIL, Floats, Interval, clustered, tango
from quantfront.core.evaluation.metrics import Metric
from quantfront.core.evaluation.outcomes import Item, Outcomes
from quantfront.core.evaluation.output_length import AnswerFlags, OutputStats

Keys = NDArray[np.int64]

_LARGEST_EXPONENT = 300


@dataclass(frozen=True)
class Scores:
    """One model's per-item scores as compact columns.

    `ids` and `prompts` are Python hashes, so they are valid only within this process.
    """

    ids: Keys
    repeats: Keys
    prompts: Keys  # 0 where the prompt is unknown
    values: Floats
    weights: Floats
    output_stats: OutputStats
    flags: AnswerFlags
    lengths: Floats

    @classmethod
    def of(cls, items: Iterable[Item]) -> "Scores":
        ids, repeats, prompts = array("q"), array("q"), array("q")
        values, weights = array("d"), array("d")
        output_stats = OutputStats()
        for item in items:
            ids.append(hash(item.id))
            repeats.append(item.repeat)
            prompts.append(hash(item.prompt))
            values.append(item.value)
            weights.append(item.weight)
            output_stats.add(item)
        keys = np.asarray(ids), np.asarray(repeats), np.asarray(prompts)
        numbers = np.asarray(values), np.asarray(weights)
        return cls(*keys, *numbers, output_stats, output_stats.flags, output_stats.lengths)

    def sorted(self) -> "Scores":
        """These scores in order of item id and then repeat, so that two runs line up."""
        order = np.lexsort((self.repeats, self.ids))
        keys = self.ids[order], self.repeats[order], self.prompts[order]
        numbers = self.values[order], self.weights[order]
        return Scores(*keys, *numbers, self.output_stats, self.flags[order], self.lengths[order])


@dataclass(frozen=True)
class Pairs:
    """Paired scores, with one row for each item or passage, in scoring order.

    `before` is the baseline's score and `after` is the candidate's.
    """

    metric: Metric
    before: Floats
    after: Floats
    weights: Floats
    groups: Keys  # each row's cluster: rows in the same cluster may be correlated
    # For passages, three counts per row: tokens, tokens lost and tokens gained. None for items.
    tokens: NDArray[np.int64] | None = None

    @classmethod
    def of_scores(cls, metric: Metric, baseline: Scores, candidate: Scores) -> "Pairs":
        """Pair two runs' scores, which must list the same items in the same order."""
        weights = np.maximum(baseline.weights, candidate.weights)
        return cls(metric, baseline.values, candidate.values, weights, baseline.ids)._as_fractions()

    @classmethod
    def of(cls, metric: Metric, baseline: Outcomes, candidate: Outcomes, first: int = 0) -> "Pairs":
        """Pair one round's outcomes.

        Passages and folds are numbered from `first`, so that pooled rounds do not share a cluster.
        """
        if baseline.folds:
            count, folds = len(baseline.items), len(baseline.folds)
            fold = np.arange(count) % folds
            before, after = np.array(baseline.folds)[fold], np.array(candidate.folds)[fold]
            return cls(metric, before, after, np.ones(count), fold + first)._as_fractions()
        if baseline.items:
            return cls.of_scores(metric, Scores.of(baseline.items), Scores.of(candidate.items))
        rows = []
        for was, now in zip(baseline.passages, candidate.passages, strict=True):
            flips = [old for old, new in zip(was, now, strict=True) if old != new]
            rows.append((was.count("1"), len(was), flips.count("1"), flips.count("0")))
        table = np.array(rows)
        right, size, lost, gained = table.T
        before, after = right / size.clip(1), (right - lost + gained) / size.clip(1)
        return cls(metric, before, after, size * 1.0, np.arange(len(rows)) + first, table[:, 1:])

    @staticmethod
    def pool(parts: Sequence["Pairs"]) -> "Pairs":
        """Join several rounds' pairs into one."""
        names = ["before", "after", "weights", "groups"]
        if parts[0].tokens is not None:
            names.append("tokens")
        columns: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in names
        }
        return replace(parts[0], **columns)

    def only(self, kept: NDArray[np.bool_]) -> "Pairs":
        """Keep the rows where `kept` is true. The rows must be items, not passages."""
        columns = self.before[kept], self.after[kept], self.weights[kept], self.groups[kept]
        return Pairs(self.metric, *columns)

    def __len__(self) -> int:
        return len(self.before)

    @cached_property
    def drops(self) -> Floats:
        """How much worse the candidate is on each row, whichever direction the metric has."""
        return (
            self.before - self.after if self.metric.higher_is_better else self.after - self.before
        )

    @cached_property
    def is_percentage(self) -> bool:
        """Whether drops are in pp: the metric is a percentage, and all values lie in 0 to 1."""
        low, high = self._range
        return self.metric.is_percentage and low >= 0 and high <= 1 + 1e-9

    @cached_property
    def is_plain(self) -> bool:
        """Whether these are items of equal weight, each scored from 0 to 1."""
        return (
            self.is_percentage
            and self.tokens is None
            and self.metric.aggregation == "mean"
            and bool(np.ptp(self.weights) == 0)
        )

    @cached_property
    def questions(self) -> int:
        """How many clusters there are. For items, that is the number of different questions."""
        return int(self._group_numbers.max()) + 1

    @cached_property
    def _is_sampled(self) -> bool:
        """Whether each model's repeats of a question really differ, as copies of one would not.

        A server may ignore the temperature, and a greedy run may be imported several times.
        """
        last = np.empty(self.questions, dtype=np.int64)
        last[self._group_numbers] = np.arange(len(self))
        others = last[self._group_numbers]
        return all((side != side[others]).any() for side in (self.before, self.after))

    def excess(self, limit: float) -> Floats:
        """Each row's weighted drop minus what `limit` (in pp or %) allows that row.

        The sum is above 0 exactly when the whole drop is over the limit. A perplexity's rows are
        log-losses, so a rise of x% allows each log(1 + x/100).
        """
        allowed: Floats | float = limit / 100
        if self.metric.aggregation == "perplexity":
            allowed = math.log1p(limit / 100)
        elif not self.is_percentage:
            allowed = allowed * self.before * np.sign(self._mean(self.before))
        return self.weights * (self.drops - allowed)

    def compare(self, tail: float = TAIL) -> Comparison:
        """Compute both scores, the drop and its interval, by the method that fits the metric."""
        baseline, score, drop = map(self._mean, (self.before, self.after, self.drops))
        n = int(np.count_nonzero(self.weights))
        lost, gained = int((self.drops > 0).sum()), int((self.drops < 0).sum())
        if self.tokens is not None:
            n, lost, gained = map(int, self.tokens.sum(0))
        method: IntervalMethod = "clustered"
        interval: Interval | None
        has_repeats = self.questions < len(self) and self.metric.aggregation != "corpus"
        if self.is_plain and not has_repeats and np.isin([self.before, self.after], (0, 1)).all():
            method, drop, interval = "tango", (lost - gained) / n, tango(lost, gained, n, tail)
        elif self.is_percentage:
            interval = self._with_tango_floor(drop, self._clustered(self.weights, tail), 1, tail)
            low, high = interval or (-1, 1)
            interval = max(low, -1), min(high, 1)
        elif self.metric.aggregation == "perplexity":
            # Rows are log-losses, so a mean drop d is a relative rise in perplexity of exp(d) − 1.
            baseline, score, drop = _exp(baseline), _exp(score), _exp(drop) - 1
            logs = self._clustered(self.weights, tail)
            interval = (_exp(logs[0]) - 1, _exp(logs[1]) - 1) if logs else None
        elif baseline:
            # The drop relative to the baseline is a ratio of two sums over the same rows.
            drop /= abs(baseline)
            interval = self._clustered(self.weights * self.before * np.sign(baseline), tail)
            # Widening to Tango's interval allows for rare, large changes in an item's score. A
            # score that changes on most items, as a likelihood does, already shows its spread.
            if self.metric.aggregation == "corpus" or np.mean(self.drops == 0) > 0.5:
                span = max(self._range[1], 0) - min(self._range[0], 0)
                interval = self._with_tango_floor(drop, interval, span, tail, abs(baseline))
        else:
            drop, interval = 0, None
        scale = 100 if self.is_percentage else 1
        return Comparison(
            baseline=round(scale * baseline, 10),
            score=round(scale * score, 10),
            drop_pp=round(100 * drop, 10),  # so that a drop of exactly the limit is not under it
            interval_pp=(100 * interval[0], 100 * interval[1]) if interval else None,
            unit="pp" if self.is_percentage else "%",
            method=method if interval else "unknown",
            n=n,
            questions=self.questions if has_repeats else None,
            lost=None if self.metric.aggregation == "corpus" else lost,
            gained=None if self.metric.aggregation == "corpus" else gained,
        )

    def _with_tango_floor(
        self, drop: float, interval: Interval | None, span: float, tail: float, unit: float = 1
    ) -> Interval | None:
        """Widen a cluster-robust interval to at least Tango's, centred on the same drop.

        A cluster-robust interval has no width if every group has the same drop, though a larger
        sample might show flips. Tango's interval allows for those, each as large as `span` in the
        heaviest group. A graded drop d counts as d² of a flip, which gives the same variance, and a
        group counts in proportion to its weight. Sampled answers each count as a group here, so
        that repeats narrow the floor. `unit` is what a relative drop is divided by. This floor is a
        heuristic, whose coverage benchmarks/error_rates.py and repeats.py simulate.
        """
        if self.tokens is not None:
            n, lost, gained = map(float, self.tokens.sum(0))
        elif self.metric.aggregation == "corpus":
            n, lost, gained = len(self), 0, 0
        else:
            groups = np.arange(len(self)) if self._is_sampled else self._group_numbers
            sizes, sums = (
                np.bincount(groups, each) for each in (self.weights, self.weights * self.drops)
            )
            shares, drops = sizes / sizes.max(), sums / sizes.clip(1e-300) / span
            n, lost, gained = (
                float(shares @ each)
                for each in (sizes > 0, drops.clip(0) ** 2, drops.clip(max=0) ** 2)
            )
        low, high = (
            drop + (end - (lost - gained) / n) * span / unit for end in tango(lost, gained, n, tail)
        )
        return (min(low, interval[0]), max(high, interval[1])) if interval else None

    def _as_fractions(self) -> "Pairs":
        """Rescale percentages to 0 to 1, since a few tasks report them from 0 to 100."""
        low, high = self._range
        if self.metric.is_surely_a_percentage and low >= 0 and 1 + 1e-9 < high <= 100 + 1e-7:
            return replace(self, before=self.before / 100, after=self.after / 100)
        return self

    @cached_property
    def _range(self) -> tuple[float, float]:
        """The lowest and the highest score in either run."""
        sides = (self.before, self.after)
        if self.metric.aggregation == "corpus":
            return min(map(self._mean, sides)), max(map(self._mean, sides))
        return float(min(each.min() for each in sides)), float(max(each.max() for each in sides))

    def _clustered(self, sizes: Floats, tail: float) -> Interval | None:
        """The cluster-robust interval of Σ weighted drops / Σ sizes. None with only one group."""
        sums = [
            np.bincount(self._group_numbers, each) for each in (self.weights * self.drops, sizes)
        ]
        if len(sums[0]) < 2:
            return None
        return clustered(sums[0].astype(float), sums[1].astype(float), tail)

    @cached_property
    def _group_numbers(self) -> Keys:
        """Each item's cluster of correlated items, as a number counted from 0."""
        return np.unique(self.groups, return_inverse=True)[1]

    def _mean(self, values: Floats) -> float:
        return float(self.weights @ values / (self.weights.sum() or 1))


def _exp(value: float) -> float:
    return math.exp(min(value, _LARGEST_EXPONENT))
