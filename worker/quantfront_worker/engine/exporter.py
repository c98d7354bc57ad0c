"""Write a quantized model's weights and config, in the dialect that its runtime loads."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest.mock import patch

from modelopt.torch.export import export_hf_checkpoint, unified_export_hf
from modelopt.torch.export.quant_utils import get_quantization_format

from quantfront.core.layout import Layout
from quantfront.formats.artifact import write_index
from quantfront_worker.engine.compressed import convert_export
from quantfront_worker.engine.models import Model, cast_weights, storage_dtype

_EXPORTED = ("model*.safetensors*", "config.json", "hf_quant_config.json")
_stock_fusion_groups = unified_export_hf._shared_input_fusion_groups


def export(model: Model, layout: Layout, folder: Path) -> None:
    """This uses the model up."""
    dtype = storage_dtype(model.config)
    cast_weights(model, dtype)
    with (
        patch.object(unified_export_hf, "_shared_input_fusion_groups", _fusion_groups),
        # It would share out INT4 experts' AWQ scales. There are none, and it knows few MoEs.
        patch.object(unified_export_hf, "get_experts_list", lambda *_: []),
    ):
        export_hf_checkpoint(model, dtype=dtype, export_dir=folder)
    # ModelOpt also copies whatever lies in the source's folder, private files included.
    for path in folder.iterdir():
        if path.is_dir():
            shutil.rmtree(path)
        elif not any(map(path.match, _EXPORTED)):
            path.unlink()
    if layout.dialect == "compressed-tensors":
        convert_export(folder, layout.group_size, dtype)
    write_index(folder)


def _fusion_groups(*args: Any) -> Iterator[tuple[Any, list[Any], bool]]:
    """ModelOpt wants one format for all that read one input, though runtimes fuse only some."""
    for tensor, modules, _ in _stock_fusion_groups(*args):
        for name in dict.fromkeys(map(get_quantization_format, modules)):
            yield tensor, [m for m in modules if get_quantization_format(m) == name], False
