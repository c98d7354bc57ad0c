"""Recipes, calibration data and sweeps, as people write them."""

import itertools
import math
import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from quantfront.core.base import Choice, Listed, Name, Section, absent, shorthand
from quantfront.core.quantization.algorithms import Algorithm
from quantfront.core.quantization.formats import FormatName, KvCache
from quantfront.core.states import Selection
from quantfront.core.structure import ModuleFamily

MAX_SWEEP = 256
MAX_ALLOCATIONS = 32  # each is an integer program, solved while the request waits
MAX_RECIPE_BYTES = 1_000_000
MAX_NAME_CHARS = 100
_MOST_SOURCES = 16
_MOST_STORED_SOURCES = 512  # each task of an lm-eval group may bring its training split


def _family(value: object) -> object:
    return re.sub(r"[\s-]+", "_", value.strip().lower()) if isinstance(value, str) else value


Format = Annotated[FormatName, Choice]
_Algorithm = Annotated[Algorithm, Choice]
_KvCache = Annotated[KvCache, Choice]
_GroupSize = Annotated[int, Field(ge=8, le=65536)]
_Bits = Annotated[float, Field(ge=1, le=16)]
_Count = Annotated[int, Field(ge=0, le=100_000)]


class DataSpec(Section):
    """One source of calibration text."""

    name: Name = Field(
        description="A built-in name, a .txt or .jsonl file, or hub:OWNER/NAME. In a recipe, also "
        "`self-sampled`: the text that the search's model writes."
    )
    weight: float = Field(
        default=1,
        gt=0,
        le=1e6,
        description="This source's relative share of the calibration tokens.",
    )
    subset: Name | None = Field(default=None, description="The subset of a hub data set.")
    split: Name = Field(default="train", description="The split of a hub data set.")
    column: Name | None = Field(
        default=None,
        description="The column that holds the text. By default, `text` or `messages`.",
    )

    @property
    def part(self) -> str:
        """The chosen subset, split and column in parentheses, to append to the source's name."""
        chosen = [self.subset, self.split if self.split != "train" else None, self.column]
        return f" ({', '.join(filter(None, chosen))})" if any(chosen) else ""


class StoredText(Section):
    """The copy of some calibration text that a server keeps, which outlives its search."""

    digest: str = Field(
        pattern=r"^[0-9a-f]{64}$", description="The digest of all sources' documents."
    )
    sources: tuple[Name, ...] = Field(
        max_length=_MOST_STORED_SOURCES, description="The names of the sources, in their order."
    )
    sizes: tuple[_Count, ...] = Field(
        max_length=_MOST_STORED_SOURCES, description="How many documents each source has."
    )

    @model_validator(mode="after")
    def _has_a_size_for_each_source(self) -> Self:
        if len(self.sizes) != len(self.sources):
            raise ValueError("`sizes` needs one number for each of `sources`")
        return self


class CalibrationSpec(Section):
    """The text to calibrate on, and how many tokens of it to use."""

    data: Annotated[tuple[Annotated[DataSpec, shorthand("name", DataSpec)], ...], Listed] = Field(
        default=(),
        max_length=_MOST_STORED_SOURCES,
        description=f"The sources of text, {_MOST_SOURCES} at most besides those in `stored`. By "
        "default, text that the model samples itself, mixed with text held out of the benchmarks.",
    )
    samples: int = Field(
        default=16,
        ge=1,
        le=1024,
        description="How many samples to draw. If neither this nor `length` is given, both are "
        "scaled to the model and the device.",
    )
    length: int = Field(default=256, ge=16, le=8192, description="Tokens per sample.")
    batch: int | None = Field(
        default=None, ge=1, le=1024, description="Samples in each forward pass."
    )
    seed: int = Field(
        default=0, ge=0, le=2**31 - 1, description="Shuffles the documents. 0 keeps their order."
    )
    chat_template: bool = Field(
        default=False, description="True to put each document in the model's chat template."
    )
    stored: StoredText | None = Field(
        default=None,
        exclude_if=absent(None),
        description="Set when a recipe is saved. A server that holds this text takes the sources "
        "in `data` from it, apart from what the model writes. Another server reads them by name.",
    )

    @model_validator(mode="after")
    def _has_few_sources_to_read(self) -> Self:
        stored = self.stored.sources if self.stored else ()
        if sum(each.name not in stored for each in self.data) > _MOST_SOURCES:
            raise ValueError(f"`data` has too many entries: it can have {_MOST_SOURCES} at most")
        return self


class SavedFrom(Section):
    """The candidate that a recipe was saved from. Only a model of the same structure takes it."""

    model: Name = Field(description="The model that the candidate was built from.")
    structure: Name = Field(description="A digest of the names and shapes of its decoder's layers.")
    layers: Name = Field(description="The same structure in words.")
    baseline: Name = Field(description="How that model was released, such as BF16.")
    selection: Selection = Field(
        default="manual", description="How the candidate's formats were chosen."
    )


class RecipeSpec(Section):
    """A recipe: a starting point (`base`, `modelopt` or `format`) and the changes to make to it."""

    name: Annotated[Name, Field(max_length=MAX_NAME_CHARS)] | None = Field(
        default=None, description="The name to show. By default, one is made from the recipe."
    )
    base: Name | None = Field(
        default=None,
        description="The starting recipe: a built-in name, one that ModelOpt ships, or a file.",
    )
    modelopt: str | None = Field(
        default=None, max_length=MAX_RECIPE_BYTES, description="A ModelOpt recipe's YAML."
    )
    format: Format | None = Field(
        default=None, description="The format of the decoder's linear layers."
    )
    algorithm: _Algorithm | None = Field(
        default=None, description="The transform or rounding algorithm."
    )
    group_size: _GroupSize | None = Field(
        default=None, description="How many weights share a scale, for formats such as INT4."
    )
    symmetric: bool | None = Field(
        default=None,
        exclude_if=absent(None),
        description="False gives weight-only integers, such as INT4, a zero point for each group.",
    )
    kv_cache: _KvCache | None = Field(default=None, description="The KV cache's format.")
    families: dict[Annotated[ModuleFamily, BeforeValidator(_family)], Format] = Field(
        default={}, description="Formats for whole module families, such as attention."
    )
    groups: dict[Name, Format] = Field(
        default={},
        max_length=2000,
        exclude_if=absent({}),
        description="Formats by fused group, as a mixed-precision allocation chose them. They "
        "override `families`, and `bits` or `protect` chooses them anew.",
    )
    modules: dict[Name, Format] = Field(
        default={},
        max_length=2000,
        description="Formats by module name or glob. The last match wins.",
    )
    keep_first_blocks: _Count = Field(
        default=0, description="How many of the first decoder blocks stay as released."
    )
    keep_last_blocks: _Count = Field(
        default=0, description="How many of the last decoder blocks stay as released."
    )
    bits: _Bits | None = Field(
        default=None, description="The average bits per weight that AutoQuantize may spend."
    )
    protect: _Count | None = Field(
        default=None,
        description="How many of the most sensitive layers get a higher-precision format. "
        "Layers that a runtime fuses, such as q, k and v, count as one.",
    )
    calibration: CalibrationSpec | None = Field(
        default=None, description="The calibration data. By default, the search's."
    )
    saved_from: SavedFrom | None = Field(
        default=None,
        exclude_if=absent(None),
        description="Set when a recipe is saved. A model of another structure is then refused.",
    )

    @model_validator(mode="after")
    def _has_one_start(self) -> Self:
        if not (self.base or self.modelopt or self.format):
            raise ValueError("a recipe needs a `format`, a `base` or a `modelopt` recipe")
        if self.base and self.modelopt:
            raise ValueError("give `base` or `modelopt`, not both")
        if self.bits is not None and self.protect is not None:
            raise ValueError("give `bits` or `protect`, not both")
        return self


NamedRecipe = Annotated[RecipeSpec, shorthand("base", RecipeSpec)]
Axis = Literal[
    "format", "algorithm", "group_size", "symmetric", "kv_cache", "budget", "modules", "calibration"
]


class SweepGrid(Section):
    """The values to try for each recipe setting. Every combination becomes a candidate."""

    format: Annotated[tuple[Format, ...], Listed] = Field(
        default=(), description="The formats to try."
    )
    algorithm: Annotated[tuple[_Algorithm, ...], Listed] = Field(
        default=(), description="The algorithms to try."
    )
    group_size: Annotated[tuple[_GroupSize, ...], Listed] = Field(
        default=(), description="The group sizes to try."
    )
    symmetric: Annotated[tuple[bool, ...], Listed] = Field(
        default=(), description="Whether to try integers without zero points, with them, or both."
    )
    kv_cache: Annotated[tuple[_KvCache, ...], Listed] = Field(
        default=(), description="The KV cache formats to try."
    )
    keep_first_blocks: Annotated[tuple[_Count, ...], Listed] = Field(
        default=(), description="The numbers of first blocks to leave as released."
    )
    keep_last_blocks: Annotated[tuple[_Count, ...], Listed] = Field(
        default=(), description="The numbers of last blocks to leave as released."
    )
    bits: Annotated[tuple[_Bits, ...], Listed] = Field(
        default=(), description="The AutoQuantize budgets to try, in bits per weight."
    )
    protect: Annotated[tuple[_Count, ...], Listed] = Field(
        default=(), description="The numbers of sensitive (fused) layers to give higher precision."
    )
    calibration: Annotated[tuple[CalibrationSpec, ...], Listed] = Field(
        default=(), max_length=8, description="The calibration settings to try."
    )

    @model_validator(mode="after")
    def _is_bounded(self) -> Self:
        sizes = [len(values) for _, values in self if values]
        if not sizes or math.prod(sizes) > MAX_SWEEP:
            raise ValueError(
                "a grid needs values for at least one setting, "
                f"and can have {MAX_SWEEP} points at most"
            )
        if self.bits and self.protect:
            raise ValueError("give `bits` or `protect`, not both")
        if (self.bits or self.protect) and math.prod(sizes) > MAX_ALLOCATIONS:
            raise ValueError(
                f"with `bits` or `protect`, a grid can have {MAX_ALLOCATIONS} points at most"
            )
        return self

    def points(self) -> list[dict[str, Any]]:
        """Every combination of the grid's values, as changes to a recipe."""
        axes = {axis: values for axis, values in self if values}
        return [dict(zip(axes, each, strict=True)) for each in itertools.product(*axes.values())]


class Sweep(Section):
    """A grid of variations of one recipe."""

    recipe: NamedRecipe | None = Field(
        default=None, description="The recipe to vary. By default, the format family's preset."
    )
    grid: SweepGrid = Field(description="The values to try for each setting.")
    skip_dearer: bool = Field(
        default=True,
        description="Skip grid points that cost more than the cheapest passing recipe.",
    )
