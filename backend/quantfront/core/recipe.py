"""A point in the search space, and how it resolves against a structure."""

from collections import Counter
from typing import Literal

from quantfront.core.base import Frozen, digest
from quantfront.core.number_formats import FORMATS, FormatName
from quantfront.core.structure import ModuleFamily, Structure


class Calibration(Frozen):
    sources: tuple[str, ...]
    text: str  # digest of the passages
    samples: int
    length: int


class Recipe(Frozen):
    """A format for everything, overridden by module family and then by fused group."""

    format: FormatName
    families: dict[ModuleFamily, FormatName] = {}
    groups: dict[str, FormatName] = {}
    algorithm: Literal["max"] = "max"


def resolve(recipe: Recipe, structure: Structure) -> dict[str, FormatName]:
    """The format of every quantizable module. Members of a fused group always agree."""
    formats: dict[str, FormatName] = {}
    for group, members in structure.groups().items():
        by_family = recipe.families.get(members[0].family, recipe.format)
        formats |= {module.name: recipe.groups.get(group, by_family) for module in members}
    return formats


def needs_calibration(formats: dict[str, FormatName]) -> bool:
    """With the `max` algorithm, text only sets the scales of quantized inputs."""
    return any(FORMATS[name].inputs for name in formats.values())


def identity(recipe: Recipe, structure: Structure, calibration: Calibration) -> str:
    formats = resolve(recipe, structure)
    text = (calibration.text, calibration.samples, calibration.length)
    return digest(formats, recipe.algorithm, text if needs_calibration(formats) else None)


def coverage(recipe: Recipe, structure: Structure) -> dict[FormatName, float]:
    """The share of quantizable weights in each format, cheapest format first."""
    formats = resolve(recipe, structure)
    weights: Counter[FormatName] = Counter()
    for module in structure.modules:
        if module.quantizable:
            weights[formats[module.name]] += module.parameters
    cheapest_first = sorted(weights, key=lambda name: FORMATS[name].bits)
    return {name: weights[name] / weights.total() for name in cheapest_first}
