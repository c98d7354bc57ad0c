"""Print a checkpoint's inspection, its verification and the final choice."""

from collections.abc import Sequence

from quantfront import schemas
from quantfront.cli.output.terminal import write, write_findings, write_table
from quantfront.core.base import errors_in
from quantfront.core.checkpoints.model_summary import MemoryUse
from quantfront.core.checkpoints.report import LEVELS, Contract
from quantfront.core.units import format_bytes, format_count

_MAX_NAMES = 8


def print_inspection(inspection: schemas.InspectionResult) -> None:
    blocks = f", {inspection.blocks} blocks" if inspection.blocks else ""
    write(f"{inspection.path}: {inspection.structure}{blocks}, for {inspection.destination.label}.")
    _print_contract(inspection.contract)
    write_table(
        ("Capability", "Level", "Why"),
        [(name, each.level, each.reason) for name, each in inspection.capabilities.items()],
    )
    destination = inspection.destination
    who = "" if destination.runtime == "ascend" else f"{destination.label} does this as it loads: "
    for target in inspection.targets:
        write(f"{_names(target.modules)}: {format_count(target.parameters)} weights")
        write(f"  {target.scheme}, as {target.runtime_object}.")
        if target.post_load:
            write(f"  {who}{' '.join(target.post_load)}")
    for floats in inspection.floats:
        write(f"Float, as {floats.why}: {_names(floats.modules)}")
    write_table(
        ("Fused operator", "Grade", "Action", "Conflicts"),
        [
            (o.name, o.grade, o.action, ", ".join(o.conflicts))
            for o in inspection.operators
            if inspection.targets
        ],
    )
    if inspection.memory:
        _print_memory(inspection.memory)
    for each in inspection.fallbacks:
        write(f"Fallback {each.id}, for {_names(each.modules)}")
        write(f"  The {each.operator} rejects: {each.rejects}")
        write(f"  Instead: {each.instead}\n  Follow-up: {each.follow_up}")
    write_findings(inspection.findings)
    for request in inspection.requests:
        modules = f", for {_names(request.modules)}" if request.modules else ""
        write(f"Ask the producer for: {request.missing}{modules}")
        write(f"  Expected: {request.expected}\n  This blocks loading because: {request.why}")
    for earlier in inspection.notes:
        fallbacks = f", with {', '.join(earlier.fallbacks)}" if earlier.fallbacks else ""
        write(
            f"Earlier, on {earlier.created_at:%Y-%m-%d}, {earlier.author} chose to "
            f"{earlier.outcome} {earlier.folder} for {earlier.runtime}{fallbacks}. "
            f"{earlier.note}".strip()
        )
    if inspection.serve_command:
        write(f"To serve it: {inspection.serve_command}")
    conclusion = f"{inspection.level}: {LEVELS[inspection.level]}."
    if not inspection.ok:
        codes = dict.fromkeys(each.code for each in errors_in(inspection.findings))
        conclusion += f" The checkpoint is blocked by: {', '.join(codes)}."
    write(conclusion)


def print_verification(integration: schemas.Integration) -> None:
    checks = integration.verification.checks if integration.verification else ()
    write_table(
        ("Check", "Where", "Status", "Detail"),
        [(each.name, each.where, each.status, each.detail) for each in checks],
    )
    write_findings(integration.findings)


def print_choice(integration: schemas.Integration) -> None:
    write(
        f"Integration {integration.id}: {integration.outcome}, "
        f"recorded for {integration.report.structure} models."
    )


def _print_contract(contract: Contract) -> None:
    """Print what the checkpoint's quantization config declares, and which files it has."""
    if contract.key:
        write(f"Declared in {contract.key}, by {contract.producer}.")
    for group in contract.groups:
        write(f"  {group.name}: {group.scheme}, on {_names(group.targets)}")
    if contract.key:
        write(f"  Ignored: {_names(contract.ignore) or 'nothing'}")
        write(f"  KV cache: {contract.kv_cache or 'float'}")
    write(
        f"Tensors: {contract.tensors:,}. Shards: {contract.shards:,}. "
        f"Index: {'present' if contract.index else 'missing'}. "
        f"Deploy document: {contract.deploy_document}. "
        f"Scales read: {contract.scales_read:,} of "
        f"{contract.scales_read + contract.scales_unread:,}."
    )


def _print_memory(memory: MemoryUse) -> None:
    devices = f"Devices of {memory.device_gb:g} GB" if memory.device_gb else "Devices"
    write_table(
        ("Memory", "Weights", f"KV cache, {memory.kv_cache_tokens:,} tokens", devices),
        [
            (
                label,
                format_bytes(each.weights_bytes),
                format_bytes(each.kv_cache_bytes),
                str(each.devices or ""),
            )
            for label, each in (("In 16 bits", memory.before), ("As stored", memory.after))
        ],
    )


def _names(names: Sequence[str]) -> str:
    """List the first few names, and count the rest."""
    listed, more = ", ".join(names[:_MAX_NAMES]), len(names) - _MAX_NAMES
    return f"{listed} and {more:,} more" if more > 0 else listed
