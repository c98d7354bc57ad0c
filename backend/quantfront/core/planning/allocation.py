"""Mixed precision: give the most sensitive fused groups higher precision, within a budget."""

import heapq
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse import eye, kron

from quantfront.core.deployment.cost import Pricing, cost_of
from quantfront.core.deployment.resolved_recipe import (
    fits,
    fitting_group_sizes,
    resolve_recipe,
    uses,
)
from quantfront.core.deployment.runtimes import RUNTIMES
from quantfront.core.planning.release_cap import beats_release, capped, class_loads
from quantfront.core.quantization.formats import GROUP_SIZES, FormatName, width_multiple
from quantfront.core.quantization.recipe import Recipe, overrides
from quantfront.core.search.families import MIXED_IN_ANY
from quantfront.core.search.sensitivity import Sensitivity
from quantfront.core.search.spec import Target
from quantfront.core.structure import Module, Structure


@dataclass(frozen=True)
class Upgrade:
    """Moving one fused group to a higher-precision format, as a step in a greedy sequence."""

    group: str
    format: FormatName
    budget: float  # spent after this upgrade and all before it
    score: float  # the summed sensitivity score at that point


def usable_formats(target: Target, structure: Structure) -> tuple[FormatName, ...]:
    """The search's formats that fit the decoder, and load in one checkpoint with its main format.

    These are scored for sensitivity, and mixed by an allocation. `any` has only some for that.
    For a quantized source, `source` takes the place of `bf16`, and a format that beats the release
    in no fused group is left out.
    """
    runtime, (primary, *others) = RUNTIMES[target.runtime], target.allowed_formats
    if target.family == "any":
        others = [name for name in others if name in MIXED_IN_ANY]

    def loads(name: FormatName) -> bool:
        multiple = width_multiple(name, min(GROUP_SIZES))
        if not all(fits(module, multiple, target.tensor_parallel) for module in structure.decoder):
            return False
        everywhere = [{m.name: each for m in structure.decoder} for each in (primary, name)]
        both = uses(everywhere[0], structure) | uses(everywhere[1], structure)
        return runtime.dialect_for(both, target.sm, structure.model_type) is not None

    if structure.is_quantized:
        pricing = Pricing(resolve_recipe(target.preset, structure, target), target)
        groups = structure.groups().values()
        others = [
            name
            for name in others
            if name != "bf16" and any(beats_release(each, name, pricing, target) for each in groups)
        ]
        others.append("source")
    return (primary, *filter(loads, others))


class MixedPrecisionAllocator:
    """Chooses a format for each fused group that the recipe `base` does not fix.

    A budget is the decoder's cost on a scale where the unquantized decoder costs 16. For the
    memory objective, and with `in_bits`, that is bits per weight. `floor` is the budget that
    `base` spends, `floor_cost` is its cost by the objective, and `unit` is the objective's cost
    for one unit of budget. `baseline` is the budget that the model spends as released.

    A group that stays as the source has it loses nothing. It does so in place of any format that
    would cost no less, or that the runtime's class for the model cannot load there.
    """

    def __init__(
        self,
        base: Recipe,
        target: Target,
        structure: Structure,
        sensitivity: Sensitivity,
        *,
        in_bits: bool = False,
    ) -> None:
        base = capped(base, structure, target)
        resolved = resolve_recipe(base, structure, target)
        cost = cost_of(resolved, structure, target)
        # Formats that the base lacks are priced with the largest groups that fit every layer.
        fitting = fitting_group_sizes(structure.decoder, target.tensor_parallel) or GROUP_SIZES
        settings = {
            "group_size": resolved.group_size or base.group_size or fitting[0],
            "symmetric": base.symmetric,
        }
        pricing = Pricing(resolved.model_copy(update=settings), target, replica=cost.replica)
        groups = structure.groups()
        self._base = base.but(group_size=resolved.group_size or base.group_size)
        self._scores = sensitivity.scores
        usable = usable_formats(target, structure)
        self._formats = [name for name in usable if name in sensitivity.formats or name == "source"]

        def price(members: list[Module], name: FormatName) -> float:
            if in_bits or target.objective == "memory":
                return sum(pricing.bits(m, name) * m.parameters * m.active_share for m in members)
            return sum(target.estimate(pricing.figures(m, name)) for m in members)

        decoder = structure.decoder
        scale = price(decoder, "bf16") / 16 or 1
        self.unit = sum(target.estimate(pricing.figures(m, "bf16")) for m in decoder) / 16 or 1
        self.baseline = price(decoder, "source") / scale or 16
        self.floor = sum(price([m], resolved.format_of(m)) for m in decoder) / scale
        self.floor_cost = target.estimate(cost.figures)
        fixed = overrides(base, structure)
        free = {g: ms for g, ms in groups.items() if not any(m.name in fixed for m in ms)}
        self._free = list(free)

        def choice(members: list[Module], name: FormatName) -> FormatName:
            loads = class_loads(members, name, resolved, structure, target)
            return name if loads and beats_release(members, name, pricing, target) else "source"

        self._choices = [[choice(ms, name) for name in self._formats] for ms in free.values()]
        self._floor_score = self.score({g: resolved.format_of(ms[0]) for g, ms in groups.items()})

        def table(figure: Callable[[list[Module], FormatName], float]) -> NDArray[np.float64]:
            """How much each choice adds to a figure: a row for each group, a column per format."""
            rows = [
                [figure(ms, n) - figure(ms, base.format) for n in choices]
                for ms, choices in zip(free.values(), self._choices, strict=True)
            ]
            return np.array(rows, dtype=float).reshape(len(free), len(self._formats))

        self._costs = table(price) / scale
        self._losses = table(lambda members, name: self.score({members[0].group: name}))
        self._sizes = table(
            lambda members, name: sum(pricing.tensor_bytes(m, name) for m in members)
        )
        self._room = (target.max_resident_gb or np.inf) * 1e9 - cost.checkpoint_bytes

    @property
    def ceiling(self) -> float:
        """The highest useful budget: each group that the recipe leaves open at its costliest."""
        return self.floor + float(self._costs.max(axis=1).sum())

    def score(self, formats: dict[str, FormatName]) -> float:
        """The total sensitivity score (expected loss) of fused groups in the given formats.

        `source`, and a format that has no score, count as zero.
        """
        return sum(self._scores[g].get(n, 0) for g, n in formats.items() if n != "source")

    def budget_for(self, cost: float) -> float:
        """Convert a cost in the objective's unit to a budget, on which unquantized is 16."""
        return self.floor + (cost - self.floor_cost) / self.unit

    def score_at(self, budget: float) -> float:
        """Estimate the lowest total sensitivity score (expected loss) that fits in `budget`.

        It interpolates between the steps of the greedy sequence in `upgrades`.
        """
        budgets = [self.floor, *(upgrade.budget for upgrade in self.upgrades)]
        scores = [self._floor_score, *(upgrade.score for upgrade in self.upgrades)]
        return float(np.interp(budget, np.maximum.accumulate(budgets), scores))

    @cached_property
    def upgrades(self) -> list[Upgrade]:
        """Steps that each raise one fused group's precision, most loss avoided per cost first."""
        heap: list[tuple[float, int, int, int]] = []

        def offer(row: int, current: int) -> None:
            gains = self._losses[row, current] - self._losses[row]
            rates = gains / np.maximum(self._costs[row] - self._costs[row, current], 1e-12)
            if rates.max() > 0:
                heapq.heappush(heap, (-rates.max(), row, current, int(rates.argmax())))

        for row in range(len(self._free)):
            offer(row, self._formats.index(self._base.format))
        found, budget, score = [], self.floor, self._floor_score
        while heap:
            _, row, current, higher = heapq.heappop(heap)
            budget += self._costs[row, higher] - self._costs[row, current]
            score += self._losses[row, higher] - self._losses[row, current]
            found.append(Upgrade(self._free[row], self._choices[row][higher], budget, score))
            offer(row, higher)
        return found

    def protect(self, count: int) -> Recipe:
        """The base recipe, with higher precision for the `count` groups that gain most per cost."""
        groups: dict[str, FormatName] = {}
        for upgrade in self.upgrades:
            if upgrade.group not in groups and len(groups) == count:
                break
            groups[upgrade.group] = upgrade.format
        return self._base.but(groups=groups)

    def protect_within(self, budget: float) -> Recipe:
        """The base recipe, with groups raised in precision, best value first, up to `budget`."""
        taken = takewhile(lambda upgrade: upgrade.budget <= budget, self.upgrades)
        return self._base.but(groups={each.group: each.format for each in taken})

    def allocate(self, budget: float) -> Recipe | None:
        """The recipe with the least expected loss within `budget`, or None if nothing fits.

        This is AutoQuantize's integer program: one format for each group, under the budget and
        under `max_resident_gb`, the cap on the weights' memory.
        """
        if not self._free:
            return self._base if budget >= self.floor else None
        count, room = len(self._free), self._sizes.sum() or 1
        solution = milp(
            # Raw scores can lie below the solver's absolute tolerances.
            (self._losses - self._losses.min(axis=1, keepdims=True)).ravel()
            * 1e6
            / (np.abs(self._losses).sum() or 1),
            integrality=np.ones(self._costs.size),
            bounds=Bounds(0, 1),
            constraints=[
                LinearConstraint(kron(eye(count), np.ones((1, len(self._formats)))), 1, 1),
                LinearConstraint(self._costs.ravel(), ub=budget - self.floor + 1e-9),
                LinearConstraint(self._sizes.ravel() / abs(room), ub=self._room / abs(room)),
            ],
        )
        if not solution.success:
            return None
        columns = solution.x.reshape(self._costs.shape).argmax(axis=1)
        chosen = [choices[i] for choices, i in zip(self._choices, columns, strict=True)]
        groups = {g: n for g, n in zip(self._free, chosen, strict=True) if n != self._base.format}
        return self._base.but(groups=groups, budget=budget)
