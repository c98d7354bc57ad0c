"""A candidate's drop from the baseline on one benchmark, with its confidence interval."""

from typing import Literal

from pydantic import Field

from quantfront.core.base import Frozen, absent
from quantfront.core.evaluation.metrics import UNIT_SIGNS, Unit

IntervalMethod = Literal["tango", "clustered", "unpaired", "unknown"]

_BEYOND_NOISE = 10  # pp over the limit at which a drop fails clearly, even without an interval
# Under the `measured` rule, a pass must rule out a drop of this many times the limit.
RULED_OUT = 2


class Comparison(Frozen):
    """The baseline's and a candidate's scores on the same items, and the drop between them."""

    baseline: float = Field(description="The baseline's score on the same items.")
    score: float = Field(
        description="The candidate's score, in percent if the metric is a percentage."
    )
    drop_pp: float = Field(
        description="How much worse the candidate is than the baseline. Below 0 it is better."
    )
    interval_pp: tuple[float, float] | None = Field(
        description="The drop's 95% confidence interval. Null if it is unknown."
    )
    unit: Unit = Field(
        default="pp",
        description="The drop's unit: percentage points, or percent of the baseline's score.",
    )
    method: IntervalMethod = Field(
        default="clustered", description="How the interval was computed."
    )
    n: int | None = Field(
        description="How many items were scored, counting each repeat. For a text, how many tokens."
    )
    questions: int | None = Field(
        default=None,
        exclude_if=absent(None),
        description="How many different questions those were, if any was answered several times.",
    )
    lost: int | None = Field(description="Items that got worse. Null if they were not paired.")
    gained: int | None = Field(description="Items that got better. Null if they were not paired.")

    def is_clearly_over(self, limit: float) -> bool:
        """Whether the whole interval lies above the limit."""
        return self.interval_pp is not None and self.interval_pp[0] > limit

    def is_clearly_under(self, limit: float) -> bool:
        """Whether the whole interval lies below the limit."""
        return self.interval_pp is not None and self.interval_pp[1] < limit

    def is_close_to(self, limit: float) -> bool:
        """Whether this is a close call: the interval contains the limit, or is unknown."""
        if self.interval_pp is None:
            return self.drop_pp < limit + _BEYOND_NOISE
        return not self.is_clearly_over(limit) and not self.is_clearly_under(limit)

    @property
    def is_paired(self) -> bool:
        """Whether the interval comes from both models' scores on each item."""
        return self.method in ("tango", "clustered")

    def passes_as_measured(self, limit: float) -> bool:
        """Whether the drop is under the limit, and a paired interval rules out twice the limit."""
        is_precise = not self.is_paired or self.is_clearly_under(RULED_OUT * limit)
        return self.drop_pp < limit and is_precise

    def amount(self, value: float) -> str:
        """Format a limit or a difference in this comparison's unit, as in "1 pp" or "1%"."""
        return f"{value:g}{UNIT_SIGNS[self.unit]}"

    def shown(self, score: float) -> str:
        """Format a score: as a percentage if the metric is one, else to four digits."""
        return f"{score:.2f}%" if self.unit == "pp" else f"{score:.4g}".replace("-", "−")


def describe_drop(comparison: Comparison) -> str:
    """Format a drop for a message, as in "0.40 pp (95% interval 0.10 to 0.70)"."""
    spread = "uncertainty unknown"
    if interval := comparison.interval_pp:
        kind = "unpaired " if comparison.method == "unpaired" else ""
        spread = f"{kind}95% interval {interval[0]:.2f} to {interval[1]:.2f}"
    return f"{comparison.drop_pp:.2f}{UNIT_SIGNS[comparison.unit]} ({spread})".replace("-", "−")
