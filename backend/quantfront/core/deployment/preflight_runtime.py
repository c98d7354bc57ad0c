"""Check that the target's runtime and GPU can load a resolved recipe."""

from collections.abc import Iterator

from quantfront.core.base import Finding, warning
from quantfront.core.deployment.cost import Cost
from quantfront.core.deployment.kernel_shapes import check_kernel_shapes, cut_by_ranks
from quantfront.core.deployment.model_limits import QuantizedLayer
from quantfront.core.deployment.model_support import model_types
from quantfront.core.deployment.resolved_recipe import (
    ResolvedRecipe,
    fits,
    fitting_group_sizes,
    use_of,
    uses,
)
from quantfront.core.deployment.runtime_rules import (
    check_family,
    check_layers,
    check_tensor_parallel,
)
from quantfront.core.deployment.runtimes import RUNTIMES, Use
from quantfront.core.deployment.target import Deployment
from quantfront.core.quantization.formats import (
    FORMATS,
    GROUP_SIZES,
    FormatName,
    width_multiple,
)
from quantfront.core.quantization.packing import packing_name
from quantfront.core.quantization.recipe import Recipe
from quantfront.core.quantization.releases import RELEASE_LABELS, release_format_of
from quantfront.core.structure import FAMILY_LABELS, Module, Structure
from quantfront.core.units import format_bytes

NO_GPU = Finding(
    code="no-gpu",
    severity="warning",
    message="No GPU is named, so hardware checks were skipped.",
    fix="Set `gpu` in the spec to run them.",
)


def check_widths(
    recipe: Recipe, resolved: ResolvedRecipe, structure: Structure, deployment: Deployment
) -> Iterator[Finding]:
    """Report matrices whose widths do not divide into whole groups or tensor-parallel ranks."""
    ranks, size = deployment.tensor_parallel, resolved.group_size
    for name in dict.fromkeys(resolved.formats.values()):
        modules = [m for m in structure.all_modules if resolved.format_of(m) == name]
        # With no group size given, the recipe is refused only if the smallest does not fit either.
        multiple = width_multiple(name, recipe.group_size or min(GROUP_SIZES))
        if misfits := [module for module in modules if not fits(module, multiple, ranks)]:
            yield _misfit(name, multiple, modules, misfits, ranks)
        elif FORMATS[name].takes_group_size and size not in GROUP_SIZES:
            yield Finding(
                code="group-size",
                message=f"The runtimes' {FORMATS[name].label} kernels take no groups of {size}.",
                fix=f"Use a group size of {_either(GROUP_SIZES)}.",
            )
        elif FORMATS[name].takes_group_size and not recipe.group_size and size != GROUP_SIZES[0]:
            yield Finding(
                code="group-size",
                severity="warning",
                message=f"Groups of {GROUP_SIZES[0]} do not fit this model's widths, so "
                f"{FORMATS[name].label} uses groups of {size}.",
                fix="Set `group_size` to choose another.",
            )
    yield from _check_split_scales(resolved, structure, ranks)
    yield from check_kernel_shapes(resolved, structure, deployment)
    kv_heads = None if structure.latent_cache else structure.kv_heads
    widths = {module.name: module.shape[-1] for module in structure.modules if module.splits_input}
    yield from check_tensor_parallel(ranks, structure.heads, kv_heads, widths)


def _check_split_scales(
    resolved: ResolvedRecipe, structure: Structure, ranks: int
) -> Iterator[Finding]:
    """Report blocks of weights, or groups kept from the source, that a rank's share would cut."""

    def cut(module: Module, ranks: int) -> str | None:
        if ranks == 1 or not (scheme := resolved.scheme_for(module)):
            return None
        if module.splits_input and resolved.format_of(module) != "source":
            return None  # `check_widths` reports a format's groups, with the sizes that would fit
        return cut_by_ranks(module, scheme, ranks, structure.kv_heads or structure.heads)

    misfits = {m.name: found for m in structure.all_modules if (found := cut(m, ranks))}
    if misfits:
        name, clause = next(iter(misfits.items()))
        modules = structure.all_modules
        smaller = [n for n in (1, 2, 4, 8) if n < ranks and not any(cut(m, n) for m in modules)]
        yield Finding(
            code="width",
            message=f"{name} {clause}.",
            modules=tuple(misfits),
            fix=f"Use a tensor-parallel size of {_either(smaller)}, or another format there.",
        )


def _misfit(
    name: FormatName, multiple: int, modules: list[Module], misfits: list[Module], ranks: int
) -> Finding:
    """The error for widths that are no multiple of the group size, with what would fit."""
    first = misfits[0]
    split = first.splits_input and ranks > 1
    width = first.shape[-1] / (ranks if split else 1)
    where = " on each rank" if split else ""
    fixes = []
    if FORMATS[name].takes_group_size and (sizes := fitting_group_sizes(modules, ranks)):
        fixes.append(f"a group size of {_either(sizes)}")
    smaller = [n for n in (1, 2, 4, 8) if n < ranks and all(fits(m, multiple, n) for m in modules)]
    if smaller:
        fixes.append(f"a tensor-parallel size of {_either(smaller)}")
    return Finding(
        code="width",
        message=f"{FORMATS[name].label} needs input widths in multiples of {multiple}, but "
        f"{first.name} has {width:g}{where}, "
        f"which is {width / multiple:g} groups.",
        modules=tuple(module.name for module in misfits),
        fix=f"Use {', or '.join(fixes) or 'fp8, which fits any width'}.",
    )


def check_runtime(
    resolved: ResolvedRecipe, structure: Structure, deployment: Deployment
) -> Iterator[Finding]:
    """Report formats that the runtime cannot load, or would run differently on this GPU."""
    runtime, sm = RUNTIMES[deployment.runtime], deployment.sm
    used = sorted(uses(resolved.formats, structure, resolved.symmetric), key=repr)
    where = runtime.label + (f" on {deployment.gpu}" if deployment.gpu else "")
    if not runtime.dialect_for(used, sm, structure.model_type):
        yield _cannot_load(used, resolved, structure, deployment, where)
        return
    types = model_types(structure.model_type, structure.text_model_type)
    quantized = [m for m in structure.all_modules if FORMATS[resolved.format_of(m)].scheme]
    for family in sorted({module.family for module in quantized}):
        modules = [module.name for module in quantized if module.family == family]
        yield from check_family(deployment.runtime, types, family, modules)
    stored = ((module, resolved.scheme_for(module)) for module in structure.all_modules)
    layers = [QuantizedLayer(m.name, m.layer_family, scheme) for m, scheme in stored if scheme]
    yield from check_layers(deployment.runtime, sm, types, resolved.dialect, layers)
    for name in dict.fromkeys(use.format for use in used if not use.released):
        scheme = resolved.scheme_of(name)
        if resolved.dialect == "compressed-tensors" and not packing_name(scheme):
            yield Finding(
                code="no-packing",
                message=f"{runtime.label} loads {FORMATS[name].label} from compressed-tensors, "
                f"but Quantfront has no packing for {scheme.label}, so it could not be exported.",
                modules=tuple(module for module, each in resolved.formats.items() if each == name),
                fix="Use another format.",
            )
        gpu = deployment.hardware
        if gpu and gpu.falls_back(scheme) and not runtime.ignores_activations(scheme):
            yield warning(
                "weight-only-fallback",
                f"{deployment.gpu} has no {FORMATS[name].label} units, so {runtime.label} runs it "
                "weight-only. The estimated times assume that, but scoring still quantizes the "
                "activations.",
                "Use a weight-only format on this GPU.",
            )


def _cannot_load(
    used: list[Use], resolved: ResolvedRecipe, structure: Structure, on: Deployment, where: str
) -> Finding:
    """The error for a recipe that the runtime cannot load, naming the layers at fault if it can."""
    runtime = RUNTIMES[on.runtime]
    alone = next((use for use in used if not runtime.dialect_for([use], on.sm)), None)
    example = (alone or used[0])._replace(released=None, has_zero_points=False)
    names = [name for name, each in FORMATS.items() if each.scheme]
    loading = [n for n in names if runtime.dialect_for([example._replace(format=n)], on.sm)]
    what = "this mix of formats"
    if alone:
        what = f"{_label_of(alone)} {FAMILY_LABELS[alone.family]}"
        what += " in draft blocks" if alone.in_draft else ""
    if any(use.released for use in used):
        what += " from compressed-tensors, which an export that keeps the source's formats needs"
    at_fault = (
        m
        for m in structure.all_modules
        if use_of(m, resolved.format_of(m), resolved.symmetric) == alone
    )
    fix = f"Use one of: {', '.join([*loading, 'bf16'])}."
    if alone and alone.has_zero_points and alone.format in loading:
        fix = "Leave out `symmetric: false`, or give those layers a format without zero points."
    elif runtime.dialect_for(
        [use for use in used if not use.in_draft], on.sm, structure.model_type
    ):
        fix = "Export the draft blocks in floats, with `families: {draft: bf16}`."
    return Finding(
        code="runtime",
        message=f"{where} cannot load {what}.",
        modules=tuple(module.name for module in at_fault) if alone else (),
        fix=fix,
    )


def _label_of(use: Use) -> str:
    if use.released:
        return f"the source's {RELEASE_LABELS[release_format_of(use.released)]}"
    return f"{'asymmetric ' if use.has_zero_points else ''}{FORMATS[use.format].label}"


def check_memory(cost: Cost, deployment: Deployment) -> Iterator[Finding]:
    """Report weights that exceed `max_resident_gb`, or do not fit on the deployment's GPUs."""
    cap = deployment.max_resident_gb
    if cap and cost.checkpoint_bytes > cap * 1e9:
        yield Finding(
            code="resident",
            message=f"The recipe's weights take {format_bytes(cost.checkpoint_bytes)}, over the "
            f"cap of {format_bytes(cap * 1e9)}.",
            fix="Quantize more, or raise max_resident_gb.",
        )
    if cost.gpus_needed and cost.gpus_needed > deployment.tensor_parallel:
        yield Finding(
            code="gpu-memory",
            severity="warning",
            message=f"The weights and the KV cache need {cost.gpus_needed} {deployment.gpu} GPUs, "
            f"and the tensor-parallel size is {deployment.tensor_parallel}. The estimated times "
            f"are for {cost.replica}.",
            fix="Raise `tensor_parallel`, or add pipeline or expert parallelism.",
        )


def _either(values: list[int] | tuple[int, ...]) -> str:
    *others, last = map(str, sorted(values))
    return f"{', '.join(others)} or {last}" if others else last
