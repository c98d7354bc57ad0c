"""Exports of every tiny architecture, in both checkpoint formats."""

import json
from unittest.mock import patch

from safetensors.torch import load_file, save_file

from quantfront.core.quantization.recipe import Recipe
from quantfront_worker.engine.export import assembly
from tests.support.engine import build, resolved_for
from tests.support.models import (
    ARCHITECTURES,
    DRAFT_ARCHITECTURES,
    MORE_ARCHITECTURES,
    add_draft_block,
    save_tiny_model,
)

_GEMMA4_VISION = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "patch_size": 2,
    "position_embedding_size": 16,
}
_GEMMA4_EXPERTS = {"enable_moe_block": True, "num_experts": 4, "top_k_experts": 2}
MODELS = {"llama": {}, "mistral": {}, **ARCHITECTURES, **MORE_ARCHITECTURES}
MODELS["gemma4"] = MODELS["gemma4_text"] | _GEMMA4_EXPERTS
MODELS["gemma4"] |= {
    "pad_token_id": 0,
    "moe_intermediate_size": 64,
    "vision_config": _GEMMA4_VISION,
}
MODELS["minimax_m2"] = ARCHITECTURES["mixtral"] | {"head_dim": 16}
MODELS["qwen3_vl"] = {
    "head_dim": 16,
    "rope_parameters": {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 3, 3]},
    "vision_config": ARCHITECTURES["qwen3_5_moe"]["vision_config"]
    | {"deepstack_visual_indexes": [0]},
}
# Released configs have these keys, which the runtimes read and transformers does not write.
_AS_RELEASED = {
    "gemma2": {"hidden_act": "gelu_pytorch_tanh"},
    "qwen3_5_moe": {"full_attention_interval": 2},
    "qwen3_next": {"full_attention_interval": 2},
    "minimax_m2": {"rotary_dim": 16, "scoring_func": "sigmoid", "use_routing_bias": True},
    "deepseek_v3": {"topk_method": "noaux_tc", "scoring_func": "sigmoid", "moe_layer_freq": 1},
}
RECIPES = {
    # The config names each quantized module.
    "mixed": Recipe(format="w4a16-nvfp4", families={"attention": "fp8", "head": "fp8"}),
    # The config names each float module: block 0's MLP, and block 1's attention.
    "partial": Recipe(
        format="w4a16-nvfp4",
        families={"head": "w4a16-nvfp4"},
        modules={"*layers.1.self_attn.*": "bf16", "*layers.0.mlp.*": "bf16"},
    ),
}


def save_source(folder, name, **settings):
    untied = {} if name.startswith("gemma") else {"tie_word_embeddings": False}
    save_tiny_model(folder, 0, name, **MODELS[name] | untied | settings)
    config = json.loads((folder / "config.json").read_text())
    config.get("text_config", config).update(_AS_RELEASED.get(name, {}))
    (folder / "config.json").write_text(json.dumps(config))
    if name == "llava":  # releases have the longer names, and the runtimes load no others
        tensors = load_file(folder / "model.safetensors")
        renamed = {
            key.replace("vision_tower.", "vision_tower.vision_model."): tensor.clone()
            for key, tensor in tensors.items()
        }
        save_file(renamed, folder / "model.safetensors", {"format": "pt"})
    if name in DRAFT_ARCHITECTURES:
        add_draft_block(folder)
    return folder


def export_in(dialect, source, recipe, folder):
    """Exports of one source share their blocks, which spares a second calibration."""
    resolved = resolved_for(source, recipe).model_copy(update={"dialect": dialect})
    build(source, resolved, folder, store=source.parent / "store")
    return folder


def export_both_dialects(source, recipe, folder):
    dialects = ("modelopt", "compressed-tensors")
    return {each: export_in(each, source, recipe, folder / each) for each in dialects}


def with_stored_names_only(source, recipe, folder):
    """In compressed-tensors, with a config that lists just the names in the files.

    The first release of Quantfront wrote such configs, and so do other tools.
    """
    with patch.object(assembly, "complete_names"):
        return export_in("compressed-tensors", source, recipe, folder)
