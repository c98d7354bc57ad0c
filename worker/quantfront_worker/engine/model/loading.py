"""Read configs, build empty models, and choose their device and compute dtype."""

import copy
import re
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from huggingface_hub.errors import StrictDataclassError
from torch import nn
from transformers import (
    CONFIG_MAPPING,
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
    AutoConfig,
    PreTrainedConfig,
)

from quantfront.core.jobs.peaks import CPU, GPU, Device
from quantfront.interop.errors import FormatError
from quantfront.interop.model_source import QUANTIZATION_KEYS
from quantfront_worker.engine.model import experts, llama4
from quantfront_worker.engine.model.aliases import with_builtin_types

Model = Any  # a transformers causal language model
Config = Any


def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def device_limits() -> Device:
    """The sizes of work on this worker's kind of device, which memory estimates assume too."""
    return CPU if device().type == "cpu" else GPU


def read_config(folder: Path) -> Config:
    """Read a model's config. Raises FormatError unless transformers has built-in code for it."""
    try:
        written, _ = PreTrainedConfig.get_config_dict(folder)
        resolved = with_builtin_types(written)
        _must_be_built_in(resolved)
        if resolved == written:
            config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
        else:
            config = AutoConfig.for_model(**resolved, name_or_path=str(folder))
    except (ValueError, TypeError, StrictDataclassError) as error:
        cause = str(error).partition("\n")[0]
        raise FormatError(
            f"transformers {version('transformers')} cannot build this model, and code that comes "
            f"with a model is never run. {cause}"
        ) from error
    _model_class(config)
    return config


def _must_be_built_in(written: dict[str, Any]) -> None:
    if "auto_map" in written and (name := str(written.get("model_type"))) not in CONFIG_MAPPING:
        raise ValueError(f"Its type, '{name:.100}', is defined only by the model's own code.")


def without_quantization(config: Config) -> Config:
    plain = copy.deepcopy(config)
    for part in (plain, plain.get_text_config()):
        for key in QUANTIZATION_KEYS:
            if hasattr(part, key):
                delattr(part, key)
    return plain


def _model_class(config: Config) -> Any:
    """The class to load: the multimodal one if there is a vision tower, so that exports keep it."""
    has_vision = hasattr(config, "vision_config") and not config.is_encoder_decoder
    if has_vision and type(config) in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        return MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING[type(config)]
    if type(config) not in MODEL_FOR_CAUSAL_LM_MAPPING:
        raise FormatError(f"A model of type '{config.model_type}' is not a causal language model.")
    return MODEL_FOR_CAUSAL_LM_MAPPING[type(config)]


def decoder_blocks(model: Model) -> nn.ModuleList:
    depth = model.config.get_text_config().num_hidden_layers
    lists = [m for m in model.get_decoder().modules() if isinstance(m, nn.ModuleList)]
    return next((blocks for blocks in lists if len(blocks) == depth), lists[0])


def storage_dtype(config: Config) -> torch.dtype:
    """The type of unquantized weights. Runtimes serve 16 bits, so float32 is read as BF16."""
    dtype = config.dtype or config.get_text_config().dtype
    return torch.float16 if dtype == torch.float16 else torch.bfloat16


def stored_dtypes(model: Model, storage: torch.dtype) -> dict[str, torch.dtype]:
    """The type that each weight is served in. An architecture may keep some in float32."""
    patterns = [pattern.replace("*", ".*") for pattern in model._get_dtype_plan(storage)]
    return {
        name: torch.float32
        if tensor.is_floating_point() and any(re.search(each, name) for each in patterns)
        else tensor.dtype
        for name, tensor in model.state_dict().items()
    }


def compute_dtype(config: Config) -> torch.dtype:
    """The type to compute in: the storage type on a GPU, and float32 on a CPU.

    float32 holds the same weights exactly, and most CPUs multiply it several times as fast.
    """
    return torch.float32 if device().type == "cpu" else storage_dtype(config)


def empty_model(config: Config) -> Model:
    """Build the unquantized model on the meta device, where its weights take no memory."""
    with torch.device("meta"):
        model = _model_class(config)._from_config(
            without_quantization(config), dtype=storage_dtype(config)
        )
    llama4.route_sparsely(model)
    # Unlike `set_experts_implementation`, the setter reaches every part of a multimodal config.
    model.config._experts_implementation = experts.implementation(model)
    return model
