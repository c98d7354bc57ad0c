"""What a recipe costs, from the structure alone."""

from quantfront.core.base import Frozen
from quantfront.core.number_formats import FLOAT_BYTES, FORMATS, FormatName
from quantfront.core.recipe import Recipe, resolve
from quantfront.core.structure import Module, Structure


class Cost(Frozen):
    active_bytes: int  # read per decoded token
    bits: float  # per quantizable weight, block scales included


def active_bits(module: Module, name: FormatName) -> float:
    return module.parameters * module.active_share * FORMATS[name].bits


def cost_of(recipe: Recipe, structure: Structure) -> Cost:
    formats = resolve(recipe, structure)
    total = float(structure.vector_parameters * FLOAT_BYTES)
    for module in structure.modules:
        name = formats.get(module.name, "bf16")
        total += active_bits(module, name) / 8 + FORMATS[name].scalar_bytes
    quantizable = [module for module in structure.modules if module.quantizable]
    bits = sum(active_bits(module, formats[module.name]) for module in quantizable)
    weights = sum(module.parameters * module.active_share for module in quantizable)
    return Cost(active_bytes=round(total), bits=bits / weights)


def export_bytes_at_most(recipe: Recipe, structure: Structure) -> int:
    """A tied head is counted although it is not stored, and so is room for a large tokenizer."""
    formats = resolve(recipe, structure)
    bits = sum(m.parameters * FORMATS[formats.get(m.name, "bf16")].bits for m in structure.modules)
    return round(bits / 8) + structure.vector_parameters * FLOAT_BYTES + 50_000_000
