"""Checkpoints in FP8, GPTQ, AWQ and AutoRound, whose configs list their layers in many ways."""

import json
import shutil

from tests.support.models import save_tiny_model
from tests.support.released import to_auto_round, to_awq, to_block_fp8, to_gptq

BLOCK = "model.layers.1"
DOWN, EXPERTS = f"{BLOCK}.mlp.down_proj", f"{BLOCK}.mlp.experts"
QKV = [f"{BLOCK}.self_attn.{each}_proj" for each in "qkv"]
WIDE = {"hidden_size": 128, "intermediate_size": 256, "num_key_value_heads": 4}
MODELS = {
    "llama": {},
    "qwen3_moe": {"num_experts": 2, "num_experts_per_tok": 1, "moe_intermediate_size": 128},
}


def fp8(kept, listed):
    def write(folder):
        config = json.loads((to_block_fp8(folder, 32, keep=kept) / "config.json").read_text())
        config["quantization_config"]["modules_to_not_convert"] = listed
        (folder / "config.json").write_text(json.dumps(config))
        return folder

    return write


def given(convert, *kept, wider=(), **settings):
    """Leave the `kept` modules in floats, and give 8 bits to those whose names hold a `wider`."""
    if wider:
        settings["bits_of"] = lambda name: 8 if any(each in name for each in wider) else None
    return lambda folder: convert(folder, keep=kept, **settings)


EIGHT, FLOAT = {"bits": 8}, {"bits": 16}
DENSE = {
    "fp8": fp8([], []),
    "fp8, whole names": fp8([DOWN, *QKV], [DOWN, *QKV]),
    "fp8, a leaf": fp8(["down_proj"], ["down_proj"]),
    "fp8, a block": fp8([BLOCK], [BLOCK]),
    "fp8, a wildcard": fp8(["down_proj"], ["*.down_proj"]),
    "fp8, unlisted": fp8([DOWN], ["lm_head"]),
    "gptq": given(to_gptq),
    "gptq, unlisted": given(to_gptq, DOWN, *QKV),
    "gptq, excluded": given(to_gptq, "down_proj", dynamic={"-:.*down_proj": {}}),
    "gptq, a wider layer": given(to_gptq, wider=["down_proj"], dynamic={".*down_proj": EIGHT}),
    "gptq, wider members": given(to_gptq, wider=QKV, dynamic={r".*1.*\.[qkv]_proj": EIGHT}),
    "gptq, a float head": given(to_gptq, lm_head=True),
    "gptq, too few listed": given(to_gptq, modules_in_block_to_quantize=[["self_attn.o_proj"]]),
    "gptq, too many listed": given(to_gptq, DOWN, modules_in_block_to_quantize=[["_proj"]]),
    "awq": given(to_awq),
    "awq, a leaf": given(to_awq, "down_proj", modules_to_not_convert=["down_proj"]),
    "awq, members": given(to_awq, *QKV, modules_to_not_convert=QKV),
    "awq, unlisted": given(to_awq, DOWN),
    "awq, another listed": given(to_awq, DOWN, modules_to_not_convert=["visual"]),
    "awq, a substring": given(to_awq, modules_to_not_convert=["mlp.gate"]),
    "auto-round": given(to_auto_round),
    "auto-round, members": given(to_auto_round, *QKV, extra_config=dict.fromkeys(QKV, FLOAT)),
    "auto-round, wider": given(to_auto_round, wider=QKV, extra_config=dict.fromkeys(QKV, EIGHT)),
    "auto-round, unlisted": given(to_auto_round, DOWN, *QKV),
    "auto-round, a float head": given(to_auto_round, extra_config={"lm_head": {"bits": 4}}),
}
EACH_EXPERT = [f"{EXPERTS}.{n}.{each}_proj" for n in (0, 1) for each in ("gate", "up", "down")]
SPARSE = {
    "fp8 experts": fp8([], []),
    "fp8 experts, each listed": fp8([EXPERTS], EACH_EXPERT),
    "fp8 experts, their layer listed": fp8([EXPERTS], [EXPERTS]),
    "fp8 experts, unlisted": fp8([EXPERTS], []),
    "gptq experts": given(to_gptq),
    "gptq experts, excluded": given(to_gptq, EXPERTS, dynamic={f"-:{EXPERTS}": {}}),
    "gptq experts, wider": given(to_gptq, wider=[EXPERTS], dynamic={EXPERTS: EIGHT}),
    "awq experts": given(to_awq),
    "awq experts, their layer listed": given(to_awq, EXPERTS, modules_to_not_convert=[EXPERTS]),
    "awq experts, each listed": given(to_awq, EXPERTS, modules_to_not_convert=EACH_EXPERT),
    "auto-round experts": given(to_auto_round),
    "auto-round experts, each listed": given(
        to_auto_round, EXPERTS, extra_config=dict.fromkeys(EACH_EXPERT, FLOAT)
    ),
}


def write_all(root):
    """Write each case of `DENSE` and `SPARSE`, and return the folders by their cases' names."""
    found = {}
    for model, cases in (("llama", DENSE), ("qwen3_moe", SPARSE)):
        settings = WIDE | MODELS[model] | {"tie_word_embeddings": False}
        source = save_tiny_model(root / model, 0, model, **settings)
        for name, write in cases.items():
            found[name] = write(shutil.copytree(source, root / str(len(found))))
    return found
