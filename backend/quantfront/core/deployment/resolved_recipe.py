"""A recipe resolved for a model and a runtime: everything that decides what is built."""

from pydantic import Field

from quantfront.core.base import Frozen, absent, digest
from quantfront.core.deployment.runtimes import RUNTIMES, Use, dialects_for
from quantfront.core.deployment.target import Deployment
from quantfront.core.quantization.algorithms import (
    ALGORITHMS,
    DEFAULT_ALGORITHM,
    Algorithm,
    algorithm_for,
)
from quantfront.core.quantization.calibration import CALIBRATION_IDENTITY_FIELDS, Calibration
from quantfront.core.quantization.formats import (
    FORMATS,
    GROUP_SIZES,
    CheckpointFormat,
    FormatName,
    KvCache,
    scheme_of,
)
from quantfront.core.quantization.recipe import Recipe, module_formats
from quantfront.core.quantization.schemes import Scheme
from quantfront.core.structure import Module, ModuleFamily, Structure

# The fields that go into a recipe's identity, the digest by which duplicate recipes are found.
# Identities are stored, so they must not change for existing recipes. A new field that alters the
# checkpoint has to join the digest in `identity` and in `build_cache_key`, but only when it differs
# from its default.
RECIPE_IDENTITY_FIELDS = frozenset(
    {"formats", "drafts", "algorithm", "group_size", "symmetric", "kv_cache", "dialect"}
)


class ResolvedRecipe(Frozen):
    """The format of each module, by name, and the settings that the checkpoint is built with.

    A module in `source` is exported as the source stores it, bit for bit. One that is in `bf16`, or
    is not listed, is exported in floats: dequantized, if the source stores it quantized.
    """

    formats: dict[str, FormatName]
    # The modules of `formats` that are in draft (MTP) blocks, which transformers does not build.
    drafts: tuple[str, ...] = Field(default=(), exclude_if=absent(()))
    algorithm: Algorithm = DEFAULT_ALGORITHM
    group_size: int | None = None
    symmetric: bool = Field(default=True, exclude_if=bool)
    kv_cache: KvCache = "bf16"
    dialect: CheckpointFormat = "modelopt"

    def format_of(self, module: Module) -> FormatName:
        return self.formats.get(module.name, "bf16")

    def scheme_for(self, module: Module) -> Scheme | None:
        """The scheme in which the export stores a module. None if it is stored in floats."""
        name = self.format_of(module)
        if name == "source":
            return module.released
        return None if name == "bf16" else self.scheme_of(name)

    def scheme_of(self, name: FormatName) -> Scheme:
        """The scheme that a quantized format has in this recipe."""
        return scheme_of(name, self.group_size, self.symmetric)

    def only(self, formats: dict[str, FormatName]) -> "ResolvedRecipe":
        """A recipe with this one's weight settings, for just these modules and without a cache."""
        return ResolvedRecipe(
            formats=formats,
            algorithm=self.algorithm,
            group_size=self.group_size,
            symmetric=self.symmetric,
        )

    def stores(self, module: Module, structure: Structure) -> bool:
        """False for an output head that stays tied to the embedding, and so has no tensor."""
        is_tied = structure.tied_head and module.family == "head"
        return not is_tied or self.format_of(module) != "bf16"

    @property
    def to_quantize(self) -> dict[str, FormatName]:
        """The transformers model's modules that the build must quantize, with their formats."""
        drafts = set(self.drafts)
        return {m: n for m, n in self.formats.items() if FORMATS[n].scheme and m not in drafts}

    @property
    def kept(self) -> tuple[str, ...]:
        """The modules of the transformers model whose quantized tensors are the source's."""
        drafts = set(self.drafts)
        return tuple(m for m, name in self.formats.items() if name == "source" and m not in drafts)

    @property
    def drafts_to_quantize(self) -> dict[str, FormatName]:
        """The draft matrices that the build must round to nearest, by their stored names."""
        return {m: self.formats[m] for m in self.drafts if self.formats[m] != "source"}

    @property
    def drafts_kept(self) -> tuple[str, ...]:
        """The draft matrices whose quantized tensors are the source's, by their stored names."""
        return tuple(m for m in self.drafts if self.formats[m] == "source")

    @property
    def needs_text(self) -> bool:
        """True if building this recipe needs calibration data."""
        return (
            ALGORITHMS[self.algorithm].needs_text
            or self.kv_cache != "bf16"
            or any(FORMATS[name].has_static_activations for name in self.formats.values())
        )


class BuildSettings(Frozen):
    """The settings that a candidate is built with, apart from its modules' formats."""

    algorithm: Algorithm = Field(
        default=DEFAULT_ALGORITHM, description="The transform or rounding algorithm."
    )
    group_size: int | None = Field(
        default=None, description="How many weights share a scale, for formats such as INT4."
    )
    symmetric: bool = Field(
        default=True, description="False if weight-only integers have a zero point for each group."
    )
    kv_cache: KvCache = Field(default="bf16", description="The KV cache's format.")
    dialect: CheckpointFormat = Field(
        default="modelopt", description="The checkpoint format that the export is written in."
    )
    calibration: Calibration | None = Field(
        default=None, description="The calibration data. Null if the recipe needs none."
    )
    requested_bits: float | None = Field(
        default=None, description="The bits per weight that AutoQuantize was given, if any."
    )


def resolve_recipe(recipe: Recipe, structure: Structure, deployment: Deployment) -> ResolvedRecipe:
    """Give each module its format, and choose the group size and the checkpoint format."""
    formats = module_formats(recipe, structure)
    grouped = [
        m for m in structure.all_modules if FORMATS[formats.get(m.name, "bf16")].takes_group_size
    ]
    group_size = None
    if grouped:
        # If no size fits, the preflight checks refuse the recipe and name the modules.
        fitting = fitting_group_sizes(grouped, deployment.tensor_parallel) or GROUP_SIZES
        group_size = recipe.group_size or fitting[0]
    drafts = tuple(m.name for m in structure.draft_modules if m.name in formats)
    own = {formats[m.name] for m in structure.modules if m.name in formats}
    symmetric = recipe.symmetric or not any(FORMATS[n].takes_zero_points for n in formats.values())
    runtime = RUNTIMES[deployment.runtime]
    used = uses(formats, structure, symmetric)
    checkpoint_format = runtime.dialect_for(used, deployment.sm, structure.model_type)
    return ResolvedRecipe(
        formats=formats,
        drafts=drafts,
        algorithm=algorithm_for(recipe.algorithm, own),
        group_size=group_size,
        symmetric=symmetric,
        kv_cache=recipe.kv_cache,
        dialect=checkpoint_format or dialects_for(used)[0],
    )


def identity(resolved: ResolvedRecipe, calibration: Calibration) -> str:
    """A digest that is equal for recipes that build the same checkpoint."""
    recipe = resolved.model_dump(include=set(RECIPE_IDENTITY_FIELDS))
    if not resolved.needs_text:
        return digest(recipe, None)
    data = calibration.model_dump(include=set(CALIBRATION_IDENTITY_FIELDS))
    if total := sum(calibration.weights):
        data["weights"] = [round(weight / total, 6) for weight in calibration.weights]
    return digest(recipe, data)


def use_of(module: Module, name: FormatName, symmetric: bool = True) -> Use | None:
    """What a runtime must support to load a module in this format. None if it is in floats."""
    if name == "bf16" or (name == "source" and not module.released):
        return None
    released = module.released if name == "source" else None
    has_zero_points = not symmetric and FORMATS[name].takes_zero_points
    return Use(module.layer_family, name, released, module.family == "draft", has_zero_points)


def uses(formats: dict[str, FormatName], structure: Structure, symmetric: bool = True) -> set[Use]:
    """All that a runtime must support to load the modules in these formats."""
    found = (use_of(m, formats.get(m.name, "bf16"), symmetric) for m in structure.all_modules)
    return {use for use in found if use}


def fits(module: Module, multiple: int, ranks: int) -> bool:
    """True if the module's input width on each tensor-parallel rank is divisible by `multiple`."""
    return (
        multiple == 1 or module.shape[-1] % (multiple * (ranks if module.splits_input else 1)) == 0
    )


def fitting_group_sizes(modules: list[Module], ranks: int) -> list[int]:
    return [size for size in GROUP_SIZES if all(fits(m, size, ranks) for m in modules)]


def coverage_by_family(
    resolved: ResolvedRecipe, structure: Structure
) -> dict[ModuleFamily, dict[FormatName, int]]:
    """How many weights of each family are in each format."""
    found: dict[ModuleFamily, dict[FormatName, int]] = {}
    for module in (each for each in structure.all_modules if resolved.stores(each, structure)):
        counts, name = found.setdefault(module.family, {}), resolved.format_of(module)
        counts[name] = counts.get(name, 0) + module.parameters
    return found
