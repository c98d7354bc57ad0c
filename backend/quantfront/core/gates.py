"""Checks on a checkpoint before it is scored."""

from quantfront.core.base import Finding, Frozen
from quantfront.core.layout import Layout
from quantfront.core.number_formats import FormatName


class StoredModule(Frozen):
    """A matrix, a stack of experts or a layer's KV cache, as a checkpoint holds it."""

    stored: FormatName | None  # by its tensors; None if they fit no known format
    declared: FormatName | None  # by the checkpoint's config; None if it names an unknown one
    scales_valid: bool
    group_size: int | None = None


KV_CACHE = "The KV cache"


def gate_checkpoint(layout: Layout, modules: dict[str, StoredModule]) -> tuple[Finding, ...]:
    planned = layout.formats | {KV_CACHE: layout.kv_cache}
    stored = {name: module.stored for name, module in modules.items()}
    faults = {
        ("coverage", "is not stored in the planned format"): [
            name
            for name in planned | stored
            if stored.get(name, "bf16") != planned.get(name, "bf16")
            or (stored.get(name) == "int4" and modules[name].group_size != layout.group_size)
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
