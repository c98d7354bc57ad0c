"""A recipe's extras: the settings outside its decoder, which are the output head and KV cache.

The planner varies them apart from the decoder, and carries those that pass to other decoders.
"""

from dataclasses import dataclass

from quantfront.core.quantization.formats import FORMATS, FormatName, KvCache
from quantfront.core.quantization.recipe import Recipe


@dataclass(frozen=True)
class Extras:
    """The formats of a recipe's output head and KV cache."""

    head: FormatName | None = None  # None leaves the head as the source has it
    kv_cache: KvCache = "bf16"

    @classmethod
    def of(cls, recipe: Recipe) -> "Extras":
        return cls(recipe.families.get("head"), recipe.kv_cache)

    def on(self, recipe: Recipe) -> Recipe:
        """The recipe, with these extras in place of its own."""
        families = dict(recipe.families)
        families.pop("head", None)
        if self.head:
            families["head"] = self.head
        return recipe.but(families=families, kv_cache=self.kv_cache)

    def is_within(self, other: "Extras") -> bool:
        """True if `other` quantizes the head and the KV cache at least as far as these do."""
        has_head = self.head == other.head or self._head_bits > other._head_bits
        return has_head and self.kv_cache in ("bf16", other.kv_cache)

    def joined(self, other: "Extras") -> "Extras":
        """These extras, with the settings of `other` wherever it quantizes further."""
        head = other.head if self._head_bits > other._head_bits else self.head
        return Extras(head, other.kv_cache if self.kv_cache == "bf16" else self.kv_cache)

    @property
    def _head_bits(self) -> int:
        return FORMATS[self.head or "source"].weight_bits


def decoder_key(recipe: Recipe) -> str:
    """A key that is equal for recipes that differ only in their extras."""
    # A recipe's group size may be there for its head alone.
    group_size = recipe.group_size if FORMATS[recipe.format].takes_group_size else None
    return Extras().on(recipe).but(group_size=group_size, budget=None).model_dump_json()


def without_allocation(recipe: Recipe) -> Recipe:
    return recipe.but(groups={}, budget=None)
