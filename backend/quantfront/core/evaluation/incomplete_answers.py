"""Check whether a pass depends on answers that are empty, unfinished or cut off.

An answer that the baseline failed to give is scored as wrong. The candidate then gains on that
item, or at least cannot lose, which hides what it loses on the other items.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from quantfront.core.evaluation.benchmark import MIN_ITEMS, Benchmark
from quantfront.core.evaluation.comparison import Comparison, describe_drop
from quantfront.core.evaluation.intervals import TAIL, margins
from quantfront.core.evaluation.outcomes import Item
from quantfront.core.evaluation.output_length import CUT_OFF, EMPTY, UNFINISHED, AnswerFlags
from quantfront.core.evaluation.paired import Pairs

_MOST_INCOMPLETE = 0.2  # above this share, the complete answers do not represent the benchmark
_PROBE_TAIL = 0.001  # small, since the probe is repeated after every chunk of answers
_KINDS = {EMPTY: "empty", UNFINISHED: "unfinished", CUT_OFF: "cut off"}
_BY_BOTH = "that both runs answered in full"
_ADVICE = (
    "Repeat any failed requests, raise the token cap, or end answers earlier with a stop string."
)


@dataclass(frozen=True)
class Doubt:
    """A reason why incomplete answers prevent a pass."""

    reason: str
    is_baselines_fault: bool = False  # if true, no candidate could pass on this benchmark


@dataclass(frozen=True)
class IncompleteAnswers:
    """Which of the baseline's and the candidate's answers are empty, unfinished or cut off.

    Each array has one entry per item, or no entries if that run's answers are not known.
    """

    name: str
    limit: float
    baseline: AnswerFlags
    candidate: AnswerFlags
    # If set, a pass needs the whole confidence interval under the limit, and not only the drop.
    # This is the interval's error rate on each side.
    tail: float | None = None
    # True if the interval is already too wide for a pass. Then only the drops are checked.
    is_imprecise: bool = False

    def doubt(self, measured: Comparison, pairs: Pairs | None) -> Doubt | None:
        """Say why incomplete answers prevent a pass, or return None if the pass holds anyway.

        `pairs` has both runs' scores for each item, or is None if only total scores are known.
        """
        if not (self.baseline.any() or self.candidate.any()):
            return None
        if pairs and pairs.is_percentage and self._passes(self._worst_case(pairs)):
            return None
        if _share(self.baseline) > _MOST_INCOMPLETE:
            reason = f"The baseline has too few complete answers on {self.name} to show a loss."
            return self._doubt(reason, is_baselines_fault=True)
        if not pairs:
            return self._doubt_of_totals(measured)
        # The pass must hold on two subsets. The second keeps the candidate's incomplete answers,
        # so that the baseline's failed requests cannot cancel them out.
        for left_out, items in (
            (self.baseline | self.candidate, _BY_BOTH),
            (self.baseline & np.uint8(EMPTY), "that the baseline answered"),
        ):
            if (kept := _without(pairs, left_out)) is None:
                return self._doubt(f"There are too few items of {self.name} {items}.")
            if not self._passes(kept):
                return self._doubt(self._loss(kept, items))
        return None

    def hidden_failure(self, pairs: Pairs) -> Doubt | None:
        """Report a metric, other than the deciding one, that clearly fails on complete answers."""
        if not (left_out := self.baseline | self.candidate).any():
            return None
        kept = _without(pairs, left_out)
        if kept and kept.compare().is_clearly_over(self.limit):
            return self._doubt(self._loss(kept, _BY_BOTH))
        return None

    @property
    def counts(self) -> str:
        """A sentence that counts each run's incomplete answers."""
        return (
            f"Incomplete answers of the baseline: {_counted(self.baseline)}; "
            f"of the candidate: {_counted(self.candidate)}."
        )

    def _doubt(self, reason: str, is_baselines_fault: bool = False) -> Doubt:
        return Doubt(f"{reason} {self.counts} {_ADVICE}", is_baselines_fault)

    def _loss(self, kept: Pairs, items: str) -> str:
        found = kept.compare()
        return (
            f"On the {len(kept):,} items {items}, {self.name} drops {describe_drop(found)} "
            f"against a limit of {found.amount(self.limit)}."
        )

    def _worst_case(self, pairs: Pairs) -> Pairs:
        """Score the baseline's incomplete answers right, and the candidate's missing ones wrong."""
        best = float(pairs.metric.higher_is_better)
        before = np.where(self.baseline != 0, best, pairs.before)
        after = np.where(self.candidate & (EMPTY | UNFINISHED), 1 - best, pairs.after)
        return replace(pairs, before=before, after=after)

    def _passes(self, pairs: Pairs) -> bool:
        found = pairs.compare(self.tail or TAIL)
        if self.is_imprecise:
            return found.drop_pp < self.limit
        if self.tail:
            return found.is_clearly_under(self.limit)
        return found.passes_as_measured(self.limit)

    def _doubt_of_totals(self, measured: Comparison) -> Doubt | None:
        """Say why incomplete answers prevent a pass when only total scores are known, or None.

        Each incomplete answer that the baseline has more than the candidate is assumed to hide a
        loss.
        """
        hidden = 100 * (_share(self.baseline) - _share(self.candidate))
        drop = measured.interval_pp[1] if self.tail and measured.interval_pp else measured.drop_pp
        if hidden <= 0 or drop + hidden < self.limit:
            return None
        reason = (
            f"On {self.name}, the baseline's incomplete answers could hide a loss of "
            f"{measured.amount(round(hidden, 2))}."
        )
        return self._doubt(reason)


def cap_too_low(benchmark: Benchmark, baseline: Sequence[Item]) -> str | None:
    """Advise on the token cap if it clearly spoils too many of the baseline's first answers.

    No candidate could pass then, so the rest need not be generated. An answer that is right though
    it was cut off does not count.
    """
    best = float(benchmark.metric.higher_is_better)
    spoiled = [item for item in baseline if item.cut_off and item.value != best]
    share = len(spoiled) / (len(baseline) or 1)
    below, _ = margins(share, None, len(baseline), _PROBE_TAIL) or (0, 0)
    if share - below <= max(_MOST_INCOMPLETE, benchmark.limit / 100):
        return None
    cap = round(max(item.length or 0 for item in spoiled))
    loops = sum(item.loops for item in spoiled)
    advice = (
        f"Raise generation.max_tokens, for example to {4 * cap:,}, or end answers earlier with a "
        "stop string in generation.until."
    )
    if 2 * loops > len(spoiled):
        advice = (
            f"{loops:,} of them loop, which a higher cap would not end. Use the sampling settings "
            "that the model's card recommends, or set generation.presence_penalty."
        )
    return (
        f"The baseline has too few complete answers on {benchmark.name} to show a loss: the cap of "
        f"{cap:,} tokens cut off {len(spoiled):,} of its first {len(baseline):,}. {advice}"
    )


def _without(pairs: Pairs, left_out: AnswerFlags) -> Pairs | None:
    """Drop the flagged items, whatever their scores. Returns None if too few items remain."""
    kept = left_out == 0
    return pairs.only(kept) if np.count_nonzero(pairs.weights[kept]) >= MIN_ITEMS else None


def _share(flags: AnswerFlags) -> float:
    return float(np.count_nonzero(flags)) / max(len(flags), 1)


def _counted(flags: AnswerFlags) -> str:
    if not len(flags):
        return "unknown"
    counts = {word: np.count_nonzero(flags & flag) for flag, word in _KINDS.items()}
    shown = ", ".join(f"{count:,} {word}" for word, count in counts.items() if count)
    return f"{shown or 'none'} of {len(flags):,}"
