"""Checks on a plan before anything is spent, and on a checkpoint before it is scored."""

from quantfront.core.base import Finding, Frozen
from quantfront.core.number_formats import FORMATS, FormatName
from quantfront.core.recipe import Recipe, resolve
from quantfront.core.structure import Structure


class StoredModule(Frozen):
    """A matrix as a checkpoint holds it."""

    stored: FormatName | None  # by its tensors; None if they fit no known format
    declared: FormatName | None  # by the checkpoint's config; None if it names an unknown one
    scales_valid: bool


def gate_plan(recipe: Recipe, structure: Structure) -> tuple[Finding, ...]:
    formats = resolve(recipe, structure)
    findings = []
    if structure.multimodal:
        findings.append(
            Finding(
                code="multimodal",
                message="The model has parts besides its text decoder, which an export would lose.",
                fix="Use a text-only model.",
            )
        )
    if experts := tuple(m.name for m in structure.modules if m.family == "routed_experts"):
        findings.append(
            Finding(
                code="routed-experts",
                message="The model has routed experts, which Quantfront cannot quantize.",
                modules=experts,
                fix="Use a dense model.",
            )
        )
    if not formats:
        findings.append(
            Finding(
                code="no-coverage",
                message="The model's attention and MLP blocks hold no linear layer to quantize.",
                fix="Use a model built on nn.Linear, such as Llama, Qwen or Mistral.",
            )
        )
    if misfits := [
        module
        for module in structure.modules
        if module.shape[-1] % FORMATS[formats.get(module.name, "bf16")].width_multiple
    ]:
        needed = FORMATS[formats[misfits[0].name]]
        findings.append(
            Finding(
                code="width",
                message=f"{needed.label} needs input widths in multiples of "
                f"{needed.width_multiple}, but {misfits[0].name} has {misfits[0].shape[-1]}.",
                modules=tuple(module.name for module in misfits),
                fix="Use the fp8 family, which fits any width.",
            )
        )
    return tuple(findings)


def gate_checkpoint(
    planned: dict[str, FormatName], modules: dict[str, StoredModule]
) -> tuple[Finding, ...]:
    stored = {name: module.stored for name, module in modules.items()}
    faults = {
        ("coverage", "is not stored in the planned format"): [
            name for name in planned | stored if stored.get(name) != planned.get(name, "bf16")
        ],
        ("declared-format", "is declared in another format than it is stored in"): [
            name for name, module in modules.items() if module.declared != module.stored
        ],
        ("scale", "has a scale that is not finite and above zero"): [
            name for name, module in modules.items() if not module.scales_valid
        ],
    }
    return tuple(
        Finding(
            code=code,
            message=f"{names[0]} {fault}"
            + (f", like {len(names) - 1} more." if names[1:] else "."),
            modules=tuple(names),
            fix="Do not deploy this checkpoint. The quantize job's log may show the cause.",
        )
        for (code, fault), names in faults.items()
        if names
    )
