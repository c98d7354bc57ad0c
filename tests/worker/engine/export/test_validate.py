"""The gates, on real exports that are then damaged."""

import json
import shutil

import pytest
import torch
import yaml
from safetensors.torch import load_file

from quantfront.core.checkpoints.checks.against_recipe import fault_kind
from quantfront.core.checkpoints.inspection import group_tensors, inspect
from quantfront.core.deployment.destination import Destination
from quantfront.core.deployment.resolved_recipe import resolve_recipe
from quantfront.core.deployment.target import Deployment
from quantfront.core.quantization.recipe import Recipe
from quantfront.interop.checkpoints.reader import read_checkpoint
from quantfront_worker.engine.model.structure import read_structure
from tests.support.engine import VLLM, edit_tensors, exported, gate_errors

pytestmark = pytest.mark.usefixtures("on_cpu")
EXPERTS = "model.layers.1.block_sparse_moe.experts"


@pytest.fixture(scope="module")
def sound(model_of, tmp_path_factory):
    source, folder = model_of("granitemoe"), tmp_path_factory.mktemp("sound")
    return source, folder, exported(source, Recipe(format="nvfp4"), folder)


@pytest.fixture
def gate(sound, tmp_path):
    source, folder, resolved = sound
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    return lambda: {f.code: f for f in gate_errors(tmp_path, source, resolved)}


def test_an_export_carries_its_index_recipe_and_document(gate, tmp_path):
    assert gate() == {}
    index = json.loads((tmp_path / "model.safetensors.index.json").read_text())
    assert index["weight_map"].keys() == load_file(tmp_path / "model.safetensors").keys()
    assert yaml.safe_load((tmp_path / "quantization_recipe.yaml").read_text())["quantize"]
    document = (tmp_path / "deploy_quantization.md").read_text()
    for words in ("experts.{0-3}.up_proj", "`weight_scale_2` |", "`vllm serve . ", "embed_tokens"):
        assert words in document


@pytest.mark.parametrize("architecture", ["qwen2", "deepseek_v3"])
def test_an_int8_export_meets_ascends_contract(model_of, tmp_path, architecture):
    exported(model_of(architecture), Recipe(format="int8"), tmp_path)
    found = inspect(group_tensors(read_checkpoint(tmp_path)), Destination(runtime="ascend"))
    # transformers gives a new DeepSeek config a draft block, and builds none.
    warnings = ["draft-dropped"] if architecture == "deepseek_v3" else []
    assert (found.level, found.fallbacks) == ("L1", ())
    assert [finding.code for finding in found.findings] == warnings


def test_experts_that_were_exported_as_a_float_stack(gate, tmp_path):
    keys = [key for key in load_file(tmp_path / "model.safetensors") if key.startswith(EXPERTS)]
    shapes = {"gate_up_proj": (4, 256, 64), "down_proj": (4, 64, 128)}
    stacks = {f"{EXPERTS}.{name}": torch.ones(shape).bfloat16() for name, shape in shapes.items()}
    edit_tensors(tmp_path, dict.fromkeys(keys) | stacks)
    found = gate()
    assert "NVFP4: 221,184 weights planned, 122,880 stored that way" in found["coverage"].message
    assert "size" in found


@pytest.mark.parametrize(
    ("part", "value", "code"),
    [
        ("input_scale", None, "missing-scale"),
        ("weight_scale_2", torch.tensor(torch.inf), "scale"),
        ("weight_scale_2", torch.tensor(1.0), "fused-scales"),
        ("weight_scale", torch.full((128, 4), torch.nan).to(torch.float8_e4m3fn), "scale"),
    ],
)
def test_one_faulty_expert_is_named(gate, tmp_path, part, value, code):
    edit_tensors(tmp_path, {f"{EXPERTS}.2.up_proj.{part}": value})
    found = gate()
    assert f"{EXPERTS}.2.up_proj" in found[code].modules
    assert fault_kind(found.values()) == "checkpoint"


@pytest.mark.parametrize(
    ("name", "changes", "code"),
    [
        ("config.json", {"max_position_embeddings": 64}, "context-length"),
        ("config.json", {"rms_norm_eps": 0.1}, "architecture"),
        ("generation_config.json", {"temperature": 1.5}, "generation-settings"),
        ("generation_config.json", None, "generation-settings"),
        ("chat_template.jinja", None, "chat-template"),
        ("tokenizer_config.json", {"eos_token": "a"}, "tokenizer"),
        (
            "tokenizer.json",
            {"truncation": {"max_length": 8, "strategy": "LongestFirst", "stride": 0}},
            "tokenizer",
        ),
        ("tokenizer.json", None, "tokenizer"),
    ],
)
def test_what_must_be_kept_of_the_source(gate, tmp_path, name, changes, code):
    if changes:
        (tmp_path / name).write_text(
            json.dumps(json.loads((tmp_path / name).read_text()) | changes)
        )
    else:
        (tmp_path / name).unlink()
    assert list(gate()) == [code]


def test_a_runtime_that_cannot_take_it_is_no_fault_of_the_files(tiny_model, tmp_path):
    resolved = exported(tiny_model, Recipe(format="int4"), tmp_path, Deployment(runtime="trtllm"))
    assert fault_kind(gate_errors(tmp_path, tiny_model, resolved, VLLM)) == "recipe"


def test_a_vision_tower_that_a_pattern_caught_by_mistake(model_of, tmp_path):
    source, recipe = (
        model_of("qwen3_5_moe"),
        Recipe(format="bf16", modules={"*mlp*": "w4a16-nvfp4"}),
    )
    resolved = resolve_recipe(recipe, read_structure(source), VLLM)
    exported(source, recipe, tmp_path / "sound")
    assert gate_errors(tmp_path / "sound", source, resolved) == ()
    exported(source, recipe.but(families={"vision": "w4a16-nvfp4"}), tmp_path)
    (finding,) = (f for f in gate_errors(tmp_path, source, resolved) if f.code == "coverage")
    assert all("visual" in name for name in finding.modules)


def test_a_float_layer_that_only_the_document_leaves_out_is_blocked(tiny_model, tmp_path):
    exported(tiny_model, Recipe(format="int8", modules={"*down_proj": "bf16"}), tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    config["quantization_config"]["ignore"] = ["lm_head"]
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert [finding.code for finding in gate_errors(tmp_path, tiny_model)] == ["implicit-float"]
