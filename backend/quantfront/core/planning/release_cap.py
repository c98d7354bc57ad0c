"""Keep modules as released wherever the planner's format would save nothing, or would not load.

Quantizing a module of a quantized release again loses accuracy, which only a saving can justify.
"""

from collections import defaultdict
from collections.abc import Sequence

from quantfront.core.base import Finding
from quantfront.core.deployment.cost import Pricing, saves
from quantfront.core.deployment.kernel_shapes import unmet_need
from quantfront.core.deployment.model_limits import QuantizedLayer, broken_limit, has_limits
from quantfront.core.deployment.model_support import model_types
from quantfront.core.deployment.objective import Objective
from quantfront.core.deployment.resolved_recipe import ResolvedRecipe, resolve_recipe
from quantfront.core.quantization.formats import FORMATS, GROUP_SIZES, FormatName, scheme_of
from quantfront.core.quantization.recipe import Recipe, stored_as
from quantfront.core.structure import Module, Structure


def beats_release(
    modules: Sequence[Module], name: FormatName, pricing: Pricing, objective: Objective
) -> bool:
    """False if the source stores these modules quantized, and the format would save nothing."""
    if not any(module.released for module in modules):
        return True
    cost, as_released = (
        sum(objective.estimate(pricing.figures(module, each)) for module in modules)
        for each in (name, "source")
    )
    return saves(cost, as_released)


def class_loads(
    modules: Sequence[Module],
    name: FormatName,
    resolved: ResolvedRecipe,
    structure: Structure,
    objective: Objective,
) -> bool:
    """False if the runtime's class for this model cannot load these layers in the format.

    The checkpoint format is that of `resolved`.
    """
    if not FORMATS[name].scheme:
        return True
    runtime, scheme = (
        objective.runtime,
        scheme_of(name, resolved.group_size or GROUP_SIZES[0], resolved.symmetric),
    )
    types = model_types(structure.model_type, structure.text_model_type)
    layers = (QuantizedLayer(module.name, module.family, scheme) for module in modules)
    if unmet_need([*modules], scheme, structure, objective):
        return False
    return not any(broken_limit(runtime, types, resolved.dialect, layer) for layer in layers)


def capped(recipe: Recipe, structure: Structure, objective: Objective) -> Recipe:
    """The recipe, with `source` for each fused group whose format saves nothing or cannot load.

    If no group could load its format, those are left for the preflight checks to give the cause.
    """
    types = model_types(structure.model_type, structure.text_model_type)
    if not structure.is_quantized and not has_limits(objective.runtime, types):
        return recipe
    resolved = resolve_recipe(recipe, structure, objective)
    pricing = Pricing(resolved, objective)
    groups: dict[str, list[Module]] = defaultdict(list)
    for module in structure.modules:
        if module.quantizable and resolved.format_of(module) != "source":
            groups[module.group].append(module)
    formats = {group: resolved.format_of(members[0]) for group, members in groups.items()}
    saving = {
        g for g, name in formats.items() if beats_release(groups[g], name, pricing, objective)
    }
    # Keeping any quantized module changes the checkpoint format, on which the limits depend.
    as_kept = _keeping(groups, saving, recipe, structure, objective)
    resolved = resolve_recipe(as_kept, structure, objective)
    loading = {
        g for g in saving if class_loads(groups[g], formats[g], resolved, structure, objective)
    }
    if loading == saving or not any(FORMATS[formats[group]].scheme for group in loading):
        return as_kept
    return _keeping(groups, loading, recipe, structure, objective)


def _keeping(
    groups: dict[str, list[Module]],
    except_for: set[str],
    recipe: Recipe,
    structure: Structure,
    objective: Objective,
) -> Recipe:
    """The recipe, with `source` for all fused groups but those of `except_for`."""
    changed = [module for members in groups.values() for module in members]
    to_keep = {m.name: m.family for m in changed if m.group not in except_for}
    partly = {module.family for module in changed if module.name not in to_keep}
    whole = [family for family in to_keep.values() if family not in partly]
    recipe = recipe.but(families=recipe.families | dict.fromkeys(whole, "source"))
    # The rest are in a family that is only partly kept, or have a setting that outranks `families`.
    resolved = resolve_recipe(recipe, structure, objective)
    rest = [
        m.name
        for m in changed
        if m.name in to_keep and resolved.format_of(m) != stored_as(m, "source")
    ]
    modules = {name: each for name, each in recipe.modules.items() if name not in rest}
    return recipe.but(modules=modules | dict.fromkeys(rest, "source"))


def check_family_saves(
    preset: Recipe, structure: Structure, objective: Objective
) -> tuple[Finding, ...]:
    """Refuse a search's main format if it costs no less than the release in any module."""
    resolved = resolve_recipe(capped(preset, structure, objective), structure, objective)
    if resolved.to_quantize or not resolved.kept:
        return ()
    pricing = Pricing(resolve_recipe(preset, structure, objective), objective)
    better = [
        name
        for name, each in FORMATS.items()
        if each.scheme and beats_release(structure.decoder, name, pricing, objective)
    ]
    fix = f"Search a family with one of these formats: {', '.join(better)}."
    finding = Finding(
        code="no-saving",
        message=f"{FORMATS[preset.format].label} cannot beat the {structure.baseline_label}: by "
        "this objective, it makes no layer of the decoder cheaper.",
        fix=fix if better else "Serve the release, or give recipes for its head or its KV cache.",
    )
    return (finding,)
