"""Walk a model's module tree, from its config alone."""

from pathlib import Path

import torch
from torch import nn

from quantfront.core.structure import Role, Structure, classify
from quantfront_worker.engine.models import empty_model, read_config, storage_dtype


def read_structure(folder: Path) -> Structure:
    config = read_config(folder)
    text_config = config.get_text_config()
    model = empty_model(config)
    top_k = getattr(text_config, "num_experts_per_tok", None)
    modules, vector_parameters = [], 0
    for name, module in model.named_modules():
        role: Role = "tensor"
        if module is model.get_output_embeddings():
            role = "head"
        elif isinstance(module, nn.Embedding):
            role = "embedding"
        elif isinstance(module, nn.Linear):
            role = "linear"
        for leaf, parameter in module.named_parameters(recurse=False):
            if parameter.dim() < 2:
                vector_parameters += parameter.numel()
                continue
            path = name if leaf == "weight" else f"{name}.{leaf}"
            # transformers stacks a layer's routed experts along the first dimension.
            share = top_k / len(parameter) if top_k and parameter.dim() == 3 else 1.0
            modules.append(classify(path, tuple(parameter.shape), role, share))
    return Structure(
        modules=tuple(modules),
        vector_parameters=vector_parameters,
        vocabulary=text_config.vocab_size,
        float_label="FP16" if storage_dtype(config) == torch.float16 else "BF16",
        multimodal=text_config is not config,
    )
