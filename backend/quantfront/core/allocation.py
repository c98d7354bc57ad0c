"""AutoQuantize's allocation, re-solved from stored sensitivity scores."""

import numpy as np
from pydantic import FiniteFloat
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse import eye, kron

from quantfront.core.base import Frozen
from quantfront.core.cost import active_bits
from quantfront.core.number_formats import FormatName
from quantfront.core.recipe import Recipe
from quantfront.core.structure import Structure


class Sensitivity(Frozen):
    """The estimated loss from storing each fused group in each format."""

    scores: dict[str, dict[FormatName, FiniteFloat]]


def allocate(
    structure: Structure, sensitivity: Sensitivity, formats: tuple[FormatName, ...], bits: float
) -> Recipe:
    """The recipe with the least summed score that averages at most `bits` per weight."""
    groups = structure.groups()
    scores = np.array([[sensitivity.scores[group][name] for name in formats] for group in groups])
    costs = np.array(
        [
            [sum(active_bits(module, name) for module in members) for name in formats]
            for members in groups.values()
        ]
    )
    weights = sum(m.parameters * m.active_share for members in groups.values() for m in members)
    solution = milp(
        # Raw scores can lie below the solver's absolute tolerances.
        scores.ravel() * 1e6 / (scores.sum() or 1),
        integrality=np.ones(scores.size),
        bounds=Bounds(0, 1),
        constraints=[
            LinearConstraint(kron(eye(len(groups)), np.ones((1, len(formats)))), 1, 1),
            LinearConstraint(costs.ravel() / weights, ub=bits),
        ],
    )
    if not solution.success:
        raise ValueError(f"No allocation of {', '.join(formats)} fits in {bits} bits.")
    chosen = solution.x.reshape(scores.shape).argmax(axis=1)
    return Recipe(
        format=formats[0],
        groups={group: formats[i] for group, i in zip(groups, chosen, strict=True) if i},
    )
