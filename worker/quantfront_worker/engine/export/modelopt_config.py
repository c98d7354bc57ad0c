"""Write the quantization config of a ModelOpt checkpoint, from the tensors that it holds."""

from collections.abc import Mapping
from typing import Any

import modelopt
from modelopt.torch.export.convert_hf_config import convert_hf_quant_config_format
from modelopt.torch.export.quant_utils import process_layer_quant_config

from quantfront.core.checkpoints.contents import Contents, split_key
from quantfront.core.quantization.formats import FormatName


def sidecar_for(
    contents: Contents,
    formats: Mapping[str, FormatName],
    in_modelopt: Mapping[FormatName, tuple[str, int]],
) -> dict[str, Any]:
    """Return the content of hf_quant_config.json.

    `formats` has the format of each quantized matrix, and `in_modelopt` ModelOpt's name and block
    size for each format.
    """
    layers: dict[str, FormatName | None] = {}
    for key, tensor in contents.files.tensors.items():
        name, part = split_key(key)
        if part == "weight" and len(tensor.shape) > 2:  # a convolution, which is never quantized
            layers[name] = None
    for matrix in contents.matrices:
        layers.pop(matrix.name, None)
        # ModelOpt lists a block's routed experts as one layer.
        layer = matrix.runtime_name if matrix.family == "routed_experts" else matrix.name
        layers[layer] = formats.get(matrix.name)
    if not any(matrix.family == "head" for matrix in contents.matrices):
        layers["lm_head"] = None  # runtimes have it even if it is tied
    listed: dict[str, object] = {}
    for layer, each in layers.items():
        label, block_size = in_modelopt[each] if each else (None, 0)
        listed[f"{layer}.quantization"] = label
        listed[f"{layer}.awq_block_size"] = block_size
        listed[f"{layer}.pre_quant_scale"] = False  # AWQ's scales are folded into the weights
    quantization = process_layer_quant_config(listed)
    if contents.cache_scales:
        quantization["kv_cache_quant_algo"] = "FP8"
    producer = {"name": "modelopt", "version": modelopt.__version__}
    return {"producer": producer, "quantization": quantization}


def in_config_json(sidecar: dict[str, Any]) -> dict[str, Any]:
    """Return the same config as ModelOpt writes it into config.json."""
    return dict(convert_hf_quant_config_format(sidecar))
