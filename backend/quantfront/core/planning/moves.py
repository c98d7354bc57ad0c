"""A move is a recipe that the planner could try next. Moves are ranked by saving for the work."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

from quantfront.core.planning.state import PlannerInput, Proposal

# The work of scoring one candidate is worth an expected saving of this share of the cost.
_PRICE_OF_WORK = 0.01


@dataclass(frozen=True)
class Move:
    """A recipe to try, with its estimated cost, its chance of passing and the work that it takes.

    `proposal` is None for a mixed-precision recipe that waits for the sensitivity scores. Its cost
    is then a guess.
    """

    name: str
    proposal: Proposal | None
    estimate: float
    chance: float
    work: float  # in units of one candidate's scoring
    resolution: float = 0  # the smallest saving that the estimate can tell from none
    leads_to: "Move | None" = None  # what may follow if this fails, with the work of both

    @property
    def is_autoquantize(self) -> bool:
        return not self.proposal or self.proposal.recipe.budget is not None

    @property
    def is_manual(self) -> bool:
        proposal = self.proposal
        return bool(proposal and proposal.selection == "manual" and not proposal.recipe.groups)

    @property
    def is_quick_win(self) -> bool:
        """True if the move will probably pass, and takes less work to build than to score."""
        return self.chance >= 0.5 and self.work < 2

    def saving(self, search: PlannerInput) -> float:
        """The share of the cheapest pass's cost, or else the baseline's, that a pass would save."""
        return 1 - self.estimate / (search.rival.estimate or math.inf)

    def is_worth_its_work(self, search: PlannerInput) -> bool:
        """True if the expected saving repays the work. Until something passes, any move does."""
        if math.isinf(search.cost_to_beat):
            return True
        saving = self.saving(search)
        if saving > self.resolution and self.chance * saving > _PRICE_OF_WORK * self.work:
            return True
        return bool(self.leads_to and self.leads_to.is_worth_its_work(search))

    def describe_saving(self, search: PlannerInput) -> str:
        """A phrase such as "would save 24% against #3"."""
        against, saving = search.rival, self.saving(search)
        amount = f"{saving:.1%}" if abs(saving) < 0.1 else f"{saving:.0%}"
        if not self.proposal:
            return f"might save about {amount} against #{against.id}"
        is_exact = search.target.objective == "memory"
        return f"would save {'' if is_exact else 'an estimated '}{amount} against #{against.id}"

    def explained(self, search: PlannerInput) -> Proposal:
        """The move's proposal, with its saving added to its reason."""
        assert self.proposal
        if self.saving(search) <= 0:
            return self.proposal
        reason = f"{self.proposal.reason} It {self.describe_saving(search)}."
        return replace(self.proposal, reason=reason)


def ranked(search: PlannerInput, moves: Iterable[Move]) -> list[Move]:
    """The moves in the order to try them, with those that are not worth their work last.

    Only the cheapest pass is kept, so savings do not add up. For such a search the best order is by
    saving − price / chance (Weitzman, "Optimal search for the best alternative", 1979). A move's
    price is its work, and the candidate that it takes from the budget: the best expected saving,
    spread over the candidates that are left. So a last candidate goes to the best expected saving.
    """
    moves = list(moves)
    best = max((move.chance * move.saving(search) for move in moves), default=0)
    price_of_candidate = max(best, 0) / max(search.room, 1)

    def worth(move: Move) -> float:
        price = _PRICE_OF_WORK * move.work + price_of_candidate
        own = move.saving(search) - price / move.chance
        return max(own, worth(move.leads_to)) if move.leads_to else own

    return sorted(moves, key=lambda move: (not move.is_worth_its_work(search), -worth(move)))
