"""Check that a runtime can quantize and split a checkpoint's modules, as it must a recipe's."""

from collections import defaultdict
from collections.abc import Iterable

from quantfront.core.base import Finding
from quantfront.core.checkpoints.contents import HEAD_COUNTS, Contents
from quantfront.core.checkpoints.issues import EVERYTHING, Fault, Issues, Level
from quantfront.core.deployment import runtime_rules
from quantfront.core.deployment.destination import Destination
from quantfront.core.deployment.model_limits import QuantizedLayer


def check_model(contents: Contents, destination: Destination, issues: Issues) -> None:
    def note(findings: Iterable[Finding], level: Level = "L0") -> None:
        for each in findings:
            reached = level if each.severity == "error" else "L0"
            fault = Fault(each.code, reached, each.message, each.fix, severity=each.severity)
            issues.note(EVERYTHING, fault, each.modules)

    files, runtime = contents.files, destination.runtime
    setting = files.setting
    # Without a usable quantization config, a packed matrix's width is not known.
    sized = [m for m in contents.matrices if m.shape and (files.quant_config or m.is_float)]
    note(
        runtime_rules.check_tensor_parallel(
            destination.tensor_parallel,
            setting(*HEAD_COUNTS),
            None if setting("kv_lora_rank") else setting("num_key_value_heads"),
            {m.name: m.shape[-1] for m in sized if m.splits_input and not m.is_fused_experts},
        )
    )
    if runtime == "ascend":
        return
    quantized = [matrix for matrix in contents.quantized if not contents.is_draft(matrix)]
    by_family = defaultdict(list)
    for matrix in quantized:
        by_family[matrix.family].append(matrix.name)
    for family, modules in by_family.items():
        note(runtime_rules.check_family(runtime, files.model_types, family, modules), "L2")
    if quant_config := files.quant_config:
        layers = [
            QuantizedLayer(m.name, m.family, m.scheme, m.is_fused_experts)
            for m in quantized
            if m.scheme
        ]
        types, dialect = files.model_types, quant_config.dialect
        note(runtime_rules.check_layers(runtime, destination.sm, types, dialect, layers), "L2")
