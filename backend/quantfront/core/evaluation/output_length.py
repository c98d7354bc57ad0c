"""Statistics of generated answers: their length, and how many are incomplete or loop."""

from array import array
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from quantfront.core.base import Finding, Frozen, warning
from quantfront.core.evaluation.benchmark import MIN_ITEMS
from quantfront.core.evaluation.intervals import Floats, Interval, clustered
from quantfront.core.evaluation.outcomes import Item
from quantfront.core.evaluation.reasoning import REASONING_MARKS

LengthUnit = Literal["tokens", "words"]
AnswerFlags = NDArray[np.uint8]  # for each item, the ways in which its answer is incomplete

EMPTY = 1
UNFINISHED = 2  # the reasoning never ends
CUT_OFF = 4  # the answer hit the token cap

_LONGER = 1.3  # answers this many times as long as the baseline's get a warning
_NOTABLE_RISE = 0.05
# If this share of answers has an end-of-reasoning mark, the model is taken to reason in all.
_REASONS_ALWAYS = 0.25


@dataclass
class OutputStats:
    """Running totals over one model's answers. Only an item's first output is classified."""

    think_end_token: str | None = None
    answers: int = 0
    length: float = 0
    cut_off: int | None = 0
    loops: int = 0
    _flags: "array[int]" = field(default_factory=lambda: array("B"))
    _lengths: "array[float]" = field(default_factory=lambda: array("f"))
    _lacks_end_mark: "array[int]" = field(default_factory=lambda: array("B"))
    _end_marks: int = 0

    def add(self, item: Item) -> None:
        flags, lacks_end_mark = CUT_OFF if item.cut_off else 0, False
        if item.outputs:
            answer, has_end_mark = _after_reasoning(item.outputs[0], self.think_end_token)
            self._end_marks += has_end_mark
            if answer is None:
                flags |= UNFINISHED
            elif not answer.strip():
                flags |= EMPTY
            else:
                lacks_end_mark = not has_end_mark
        self._flags.append(flags)
        self._lengths.append(0 if flags & EMPTY else item.length or 0)
        self._lacks_end_mark.append(lacks_end_mark)
        if item.length is not None:
            self.answers += 1
            self.length += item.length
            self.loops += item.loops
            if self.cut_off is not None:
                self.cut_off = None if item.cut_off is None else self.cut_off + item.cut_off

    @property
    def flags(self) -> AnswerFlags:
        """How each item's answer is incomplete, in the order in which the items were added."""
        flags = np.array(self._flags, dtype=np.uint8)
        # Many chat templates open the reasoning themselves, so that an answer shows only its end.
        if self._end_marks >= max(self.answers * _REASONS_ALWAYS, 1):
            flags[np.array(self._lacks_end_mark, dtype=bool)] |= UNFINISHED
        return flags

    @property
    def lengths(self) -> Floats:
        """Each item's answer length, in the order of `flags`. It is 0 if there is no answer."""
        return np.array(self._lengths, dtype=np.float64)

    def share(self, flag: int) -> float:
        """The fraction of answers that are incomplete in one way: EMPTY, UNFINISHED or CUT_OFF."""
        return np.count_nonzero(self.flags & flag) / self.answers


def growth(before: Floats, after: Floats, questions: NDArray[np.int64]) -> Interval | None:
    """A paired 95% interval for how much longer the answers `after` are, in percent.

    Answers to the same question form a cluster. An item that either model left empty is not
    counted, since a failed request says nothing of length. Returns None with too few questions.
    """
    answered = (before > 0) & (after > 0)
    distinct, clusters = np.unique(questions[answered], return_inverse=True)
    if len(distinct) < MIN_ITEMS:
        return None
    was, now = (np.bincount(clusters, each[answered]).astype(float) for each in (before, after))
    low, high = clustered(now - was, was)
    return round(100 * low, 10), round(100 * high, 10)


def _after_reasoning(output: str, end_token: str | None) -> tuple[str | None, bool]:
    """Return the text after the reasoning, and whether the reasoning had an end mark.

    The text is None if the reasoning starts and never ends.
    """
    if end_token and end_token in output:
        return output.rpartition(end_token)[2], True
    for start, end in REASONING_MARKS:
        if end in output:
            return output.rpartition(end)[2], True
        if start in output:
            return None, False
    return output, False


class Answers(Frozen):
    """One model's generated answers on a benchmark, in summary."""

    length: float = Field(description="The mean length of an answer.")
    cut_off: float | None = Field(
        description="The share of answers that hit the token cap, if known."
    )
    loops: float = Field(description="The share of answers that end by repeating themselves.")
    empty: float | None = Field(
        default=None, description="The share of answers with no text, if counted."
    )
    unfinished: float | None = Field(
        default=None, description="The share of answers whose reasoning never ends, if counted."
    )


class Verbosity(Frozen):
    """The length and completeness of a candidate's answers, beside the baseline's."""

    unit: LengthUnit = Field(
        description="The unit of lengths. Imports without a tokenizer count words."
    )
    answers: int = Field(description="How many of the candidate's answers were measured.")
    baseline: Answers = Field(description="Statistics of the baseline's answers.")
    candidate: Answers = Field(description="Statistics of the candidate's answers.")
    growth: tuple[float, float] | None = Field(
        default=None,
        description="The paired 95% interval for how much longer the candidate's answers are, in "
        "percent. Null if too few answers could be paired.",
    )
    limit: float | None = Field(
        default=None, description="The `length_limit` that `growth` was judged by, in percent."
    )

    @classmethod
    def of(
        cls, baseline: OutputStats, candidate: OutputStats, unit: LengthUnit = "tokens"
    ) -> "Verbosity | None":
        """Summarize both models' answers. Returns None if either model generated none."""
        if not (baseline.answers and candidate.answers):
            return None
        before, after = (
            Answers(
                length=side.length / side.answers,
                cut_off=None if side.cut_off is None else side.cut_off / side.answers,
                loops=side.loops / side.answers,
                empty=side.share(EMPTY),
                unfinished=side.share(UNFINISHED),
            )
            for side in (baseline, candidate)
        )
        return cls(unit=unit, answers=candidate.answers, baseline=before, candidate=after)

    @property
    def ratio(self) -> float:
        """The candidate's mean answer length divided by the baseline's."""
        return round(max(self.candidate.length, 1) / max(self.baseline.length, 1), 10)

    def judged(self, interval: Interval | None, limit: float) -> "Verbosity":
        """A copy with the answers' `growth`, and the limit on it."""
        return self.model_copy(update={"growth": interval, "limit": limit})

    @property
    def is_too_long(self) -> bool:
        """Whether the answers are clearly longer than the limit allows."""
        return bool(self.growth and self.limit is not None and self.growth[0] > self.limit)

    @property
    def is_longer(self) -> bool:
        """Whether the answers are too long, or much longer though that could be noise."""
        return self.is_too_long or self.ratio >= _LONGER

    @property
    def is_cut_off_more(self) -> bool:
        return self._has_risen(self.baseline.cut_off, self.candidate.cut_off)

    def findings(self, benchmark: str) -> list[Finding]:
        """Warnings about answers that are longer, cut off, empty, unfinished or looping."""
        before, after, found = self.baseline, self.candidate, []

        def warn(code: str, message: str, fix: str) -> None:
            found.append(warning(code, f"On {benchmark}, {message}", fix))

        if self.ratio >= _LONGER:
            warn(
                "verbose",
                f"the candidate's answers are {self.ratio - 1:.0%} longer than the baseline's: "
                f"{after.length:.0f} {self.unit} against {before.length:.0f}.",
                "Compare the cost per answer, not per token.",
            )
        if self.is_cut_off_more:
            warn(
                "cut-off",
                f"{after.cut_off:.0%} of its answers hit the token cap, against "
                f"{before.cut_off:.0%} of the baseline's.",
                "Rerun both with a higher token cap before calling it a regression.",
            )
        elif max(before.cut_off or 0, after.cut_off or 0) >= _NOTABLE_RISE:
            warn(
                "cut-off",
                f"{self._counts(before.cut_off, after.cut_off)} hit the token cap.",
                "Rerun both with a higher token cap.",
            )
        if before.empty or after.empty:
            warn(
                "empty-answers",
                f"{self._counts(before.empty, after.empty)} are empty.",
                "Look for failed requests, or for reasoning that used up the token cap.",
            )
        if before.unfinished or after.unfinished:
            warn(
                "unfinished-answers",
                f"{self._counts(before.unfinished, after.unfinished)} end while still reasoning.",
                "Rerun both with a higher token cap, and no stop string that occurs in reasoning.",
            )
        if self._has_risen(before.loops, after.loops):
            warn(
                "loops",
                f"{after.loops:.0%} of its answers loop, against {before.loops:.0%} of the "
                "baseline's.",
                "Read those answers. A higher token cap does not end a loop.",
            )
        return found

    def _counts(self, before: float | None, after: float | None) -> str:
        was, now = (
            "an unknown number" if share is None else f"{round(share * self.answers):,}"
            for share in (before, after)
        )
        return f"{was} of the baseline's {self.answers:,} answers and {now} of the candidate's"

    def _has_risen(self, before: float | None, after: float | None) -> bool:
        """Whether a share of answers rose by at least 5 points, and by at least two answers."""
        if before is None or after is None:
            return False
        return after - before + 1e-9 >= max(_NOTABLE_RISE, 2 / self.answers)
