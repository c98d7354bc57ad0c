"""Resolve a recipe for a model and a target, and compute its identity, cost and findings."""

from dataclasses import dataclass, field
from functools import lru_cache

from quantfront.core.base import Finding, digest
from quantfront.core.deployment.cost import Cost, cost_of
from quantfront.core.deployment.preflight import check_resolved_recipe
from quantfront.core.deployment.resolved_recipe import (
    ResolvedRecipe,
    identity,
    resolve_recipe,
)
from quantfront.core.quantization.naming import FamilyShares, decoder_shares, family_shares
from quantfront.core.quantization.recipe import Recipe
from quantfront.core.search.spec import Target
from quantfront.core.structure import Structure


@dataclass(frozen=True)
class CostedRecipe:
    """A resolved recipe, with everything that the planner and the pages derive from it."""

    resolved: ResolvedRecipe
    identity: str
    cost: Cost
    findings: tuple[Finding, ...]
    coverage: dict[str, float]  # the share of the decoder's weights, by the format's label
    families: FamilyShares


def cost_recipe(recipe: Recipe, structure: Structure, target: Target) -> CostedRecipe:
    resolved = resolve_recipe(recipe, structure, target)
    cost = cost_of(resolved, structure, target)
    return CostedRecipe(
        resolved=resolved,
        identity=identity(resolved, recipe.calibration or target.calibration),
        cost=cost,
        findings=check_resolved_recipe(recipe, resolved, cost, structure, target),
        coverage=decoder_shares(resolved, structure),
        families=family_shares(resolved, structure),
    )


@dataclass(frozen=True)
class _Question:
    """The arguments of `cost_recipe`, compared by a key, since hashing a structure is slow."""

    key: tuple[str, str]
    recipe: Recipe = field(compare=False)
    structure: Structure = field(compare=False)
    target: Target = field(compare=False)


@lru_cache(maxsize=512)
def _answer(question: _Question) -> CostedRecipe:
    return cost_recipe(question.recipe, question.structure, question.target)


class Resolver:
    """Resolves and prices recipes for one model and target, each recipe once.

    Recent answers are shared within the process, as each step of a search weighs much the same
    recipes as the step before.
    """

    def __init__(self, structure: Structure, target: Target) -> None:
        self._structure, self._target = structure, target
        self._key = digest(structure.model_dump_json(), target.model_dump_json())
        self._answers: dict[str, CostedRecipe] = {}

    def __call__(self, recipe: Recipe) -> CostedRecipe:
        text = recipe.model_dump_json()
        if text not in self._answers:
            question = _Question((self._key, text), recipe, self._structure, self._target)
            self._answers[text] = _answer(question)
        return self._answers[text]
