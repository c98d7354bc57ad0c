"""Models of any shapes with random weights."""

import json
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoConfig, PreTrainedTokenizerFast

_SHARD_BYTES = 500_000_000
_NOISE_VALUES = 2**24


@dataclass(frozen=True)
class Shapes:
    """A Llama or, with `experts`, a Qwen3 mixture of experts whose experts are `mlp` wide."""

    blocks: int
    hidden: int
    mlp: int
    heads: int = 8
    kv_heads: int = 8
    vocabulary: int = 256
    experts: int = 0
    active_experts: int = 2


LLAMA_8B = Shapes(blocks=32, hidden=4096, mlp=14336, heads=32, kv_heads=8, vocabulary=128256)


def write_model(folder: Path, shapes: Shapes, seed: int = 0) -> Path:
    """Write a BF16 model and a tokenizer of single bytes, holding one shard in memory at a time."""
    folder.mkdir(parents=True)
    _config(shapes).save_pretrained(folder)
    _tokenizer().save_pretrained(folder)
    generator = torch.Generator().manual_seed(seed)
    noise = torch.randn(2 * _NOISE_VALUES, generator=generator).mul_(0.02).bfloat16()
    shards, size = [{}], 0
    for name, shape in _tensor_shapes(shapes).items():
        if size >= _SHARD_BYTES:
            shards, size = [*shards, {}], 0
        shards[-1][name] = shape
        size += 2 * torch.Size(shape).numel()
    weight_map = {}
    for number, shard in enumerate(shards, 1):
        file = f"model-{number:05d}-of-{len(shards):05d}.safetensors"
        tensors = {name: _weights(shape, noise, generator) for name, shape in shard.items()}
        save_file(tensors, folder / file, {"format": "pt"})
        weight_map |= dict.fromkeys(shard, file)
        del tensors
    index = {"metadata": {}, "weight_map": weight_map}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    return folder


def size_on_disk(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def _weights(shape: tuple[int, ...], noise: torch.Tensor, generator: torch.Generator):
    """Fill a matrix with random stretches of `noise`, many times as fast as drawing each weight."""
    weights = torch.ones(shape, dtype=torch.bfloat16)
    if len(shape) > 1:
        for part in weights.view(-1).split(_NOISE_VALUES):
            start = int(torch.randint(_NOISE_VALUES, (), generator=generator))
            part.copy_(noise[start : start + len(part)])
    return weights


def _config(shapes: Shapes):
    sizes = {
        "vocab_size": shapes.vocabulary,
        "hidden_size": shapes.hidden,
        "intermediate_size": shapes.mlp,
        "num_hidden_layers": shapes.blocks,
        "num_attention_heads": shapes.heads,
        "num_key_value_heads": shapes.kv_heads,
        "max_position_embeddings": 4096,
        "tie_word_embeddings": False,
        "bos_token_id": 0,
        "eos_token_id": 255,
        "dtype": "bfloat16",
    }
    if not shapes.experts:
        return AutoConfig.for_model("llama", architectures=["LlamaForCausalLM"], **sizes)
    return AutoConfig.for_model(
        "qwen3_moe",
        architectures=["Qwen3MoeForCausalLM"],
        num_experts=shapes.experts,
        num_experts_per_tok=shapes.active_experts,
        moe_intermediate_size=shapes.mlp,
        **sizes,
    )


def _tokenizer() -> PreTrainedTokenizerFast:
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    backend = Tokenizer(models.BPE({char: i for i, char in enumerate(alphabet)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    return PreTrainedTokenizerFast(tokenizer_object=backend, eos_token=alphabet[-1])


def _tensor_shapes(shapes: Shapes) -> dict[str, tuple[int, ...]]:
    hidden, head = shapes.hidden, shapes.hidden // shapes.heads
    block = {
        "input_layernorm": (hidden,),
        "post_attention_layernorm": (hidden,),
        "self_attn.q_proj": (hidden, hidden),
        "self_attn.k_proj": (shapes.kv_heads * head, hidden),
        "self_attn.v_proj": (shapes.kv_heads * head, hidden),
        "self_attn.o_proj": (hidden, hidden),
    }
    if shapes.experts:
        block |= {"self_attn.q_norm": (head,), "self_attn.k_norm": (head,)}
        block["mlp.gate"] = (shapes.experts, hidden)
    for mlp in [f"mlp.experts.{index}" for index in range(shapes.experts)] or ["mlp"]:
        block[f"{mlp}.gate_proj"] = block[f"{mlp}.up_proj"] = (shapes.mlp, hidden)
        block[f"{mlp}.down_proj"] = (hidden, shapes.mlp)
    found = {"model.embed_tokens": (shapes.vocabulary, hidden)}
    for index in range(shapes.blocks):
        found |= {f"model.layers.{index}.{name}": shape for name, shape in block.items()}
    found |= {"model.norm": (hidden,), "lm_head": (shapes.vocabulary, hidden)}
    return {f"{name}.weight": shape for name, shape in found.items()}
