"""How much a model says: the length of its answers, and how many are cut off or loop."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from quantfront.core.base import Finding, Frozen, warning
from quantfront.core.evidence import Item

LengthUnit = Literal["tokens", "words"]

_LONGER = 1.3
_NOTABLE_RISE = 0.05
_LOOP_CHARS = 80
_LOOP_REPEATS = 3
_ANCHOR_CHARS = 16


@dataclass
class Talk:
    """Running totals over one side's answers."""

    answers: int = 0
    length: float = 0
    cut_off: int | None = 0
    loops: int = 0

    def add(self, item: Item) -> None:
        if item.length is not None:
            self.answers += 1
            self.length += item.length
            self.loops += item.loops
            if self.cut_off is not None:
                self.cut_off = None if item.cut_off is None else self.cut_off + item.cut_off


class Answers(Frozen):
    length: float = Field(description="On average.")
    cut_off: float | None = Field(description="The share that hit the token cap, if it is known.")
    loops: float = Field(description="The share that end in repeating themselves.")


class Verbosity(Frozen):
    unit: LengthUnit
    answers: int
    baseline: Answers
    candidate: Answers

    @classmethod
    def of(cls, baseline: Talk, candidate: Talk, unit: LengthUnit = "tokens") -> "Verbosity | None":
        if not (baseline.answers and candidate.answers):
            return None
        before, after = (
            Answers(
                length=side.length / side.answers,
                cut_off=None if side.cut_off is None else side.cut_off / side.answers,
                loops=side.loops / side.answers,
            )
            for side in (baseline, candidate)
        )
        return cls(unit=unit, answers=candidate.answers, baseline=before, candidate=after)

    @property
    def ratio(self) -> float:
        return round(max(self.candidate.length, 1) / max(self.baseline.length, 1), 10)

    @property
    def is_longer(self) -> bool:
        return self.ratio >= _LONGER

    @property
    def is_cut_off_more(self) -> bool:
        return self._has_risen(self.baseline.cut_off, self.candidate.cut_off)

    def findings(self, benchmark: str) -> list[Finding]:
        before, after, found = self.baseline, self.candidate, []

        def warn(code: str, message: str, fix: str) -> None:
            found.append(warning(code, f"On {benchmark}, {message}", fix))

        if self.is_longer:
            warn(
                "verbose",
                f"its answers are {self.ratio - 1:.0%} longer than the baseline's: "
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
        if self._has_risen(before.loops, after.loops):
            warn(
                "loops",
                f"{after.loops:.0%} of its answers loop, against {before.loops:.0%} of the "
                "baseline's.",
                "Read those answers. A higher token cap does not end a loop.",
            )
        return found

    def _has_risen(self, before: float | None, after: float | None) -> bool:
        if before is None or after is None:
            return False
        return after - before + 1e-9 >= max(_NOTABLE_RISE, 2 / self.answers)


def ends_in_a_loop(text: str) -> bool:
    """Whether its last 80 characters or more are one piece, three times at least."""
    anchor, end = text[-_ANCHOR_CHARS:], len(text) - 1
    while (start := text.rfind(anchor, 0, end)) >= 0:
        period = len(text) - len(anchor) - start
        if (span := max(_LOOP_REPEATS * period, _LOOP_CHARS)) > len(text):
            break
        if text[-span:-period] == text[period - span :]:
            return True
        end = start + len(anchor) - 1
    return False
