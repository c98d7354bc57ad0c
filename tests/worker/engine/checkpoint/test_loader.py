"""Exports, read back by the reference loader and compared with ModelOpt's in-memory model."""

import copy
import json
import shutil
from functools import cache

import modelopt.torch.quantization as mtq
import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM

from quantfront.core.deployment.cost import cost_of
from quantfront.core.quantization.recipe import Recipe
from quantfront.interop.errors import FormatError, Irreproducible
from quantfront_worker.engine.calibration.portable_nvfp4 import PORTABLE_BACKEND
from quantfront_worker.engine.checkpoint.loader import ReferenceModel
from quantfront_worker.engine.model.structure import read_structure
from tests.support.as_stored import weights_as_stored
from tests.support.engine import (
    VLLM,
    batches,
    edit_tensors,
    exported,
    exported_and_in_memory,
    kl,
    log_probs,
)
from tests.support.loading import load_checkpoint
from tests.support.stock_export import export_with_stock_modelopt

pytestmark = pytest.mark.usefixtures("on_cpu")

RECIPES = {
    "fp8": Recipe(format="fp8"),
    "nvfp4": Recipe(format="nvfp4"),
    "w4a16-nvfp4": Recipe(format="w4a16-nvfp4"),
    "fp8-channel": Recipe(format="fp8-channel"),
    "mixed": Recipe(
        format="w4a16-nvfp4",
        families={"attention": "fp8"},
        groups={"model.layers.1.mlp.down_proj": "bf16"},
    ),
}
Q_PROJ = "model.layers.0.self_attn.q_proj"


def share_global_scales(model, folder):
    """As the export does for NVFP4, since runtimes fuse these matrices."""
    for members in read_structure(folder).groups().values():
        quantizers = [model.get_submodule(m.name).weight_quantizer for m in members]
        if quantizers[0].is_enabled and quantizers[0].block_sizes:
            for member in quantizers:
                member.amax = max(q.amax for q in quantizers)


@pytest.fixture(scope="module")
def export_of(tiny_model, tmp_path_factory):
    """Builds one of RECIPES once. Returns its folder, resolved recipe and in-memory model."""

    @cache
    def built(name):
        folder = tmp_path_factory.mktemp(name)
        model, resolved = exported_and_in_memory(tiny_model, RECIPES[name], folder)
        return folder, resolved, model

    return built


@pytest.mark.parametrize("name", RECIPES)
def test_the_loader_reproduces_the_in_memory_model(tiny_model, export_of, name):
    folder, _, model = export_of(name)
    share_global_scales(model, tiny_model)
    in_memory = log_probs(model, tiny_model)
    damage = kl(log_probs(load_checkpoint(tiny_model), tiny_model), in_memory)
    with weights_as_stored():
        assert kl(in_memory, log_probs(load_checkpoint(folder), tiny_model)) < damage / 20


@pytest.fixture
def fp8_copy(export_of, tmp_path):
    return shutil.copytree(export_of("fp8")[0], tmp_path / "fp8")


@pytest.mark.parametrize("name", RECIPES)
def test_active_bytes_are_the_bytes_of_the_export(tiny_model, export_of, name):
    folder, resolved, _ = export_of(name)
    stored = sum(tensor.nbytes for tensor in load_file(folder / "model.safetensors").values())
    embedding_row = 64 * 2  # the tied table itself is read whole, as the head
    assert (
        cost_of(resolved, read_structure(tiny_model), VLLM).active_bytes == stored + embedding_row
    )


@pytest.mark.parametrize(
    ("name", "preset"),
    [
        ("fp8", "FP8_DEFAULT_CFG"),
        ("fp8-channel", "FP8_PER_CHANNEL_PER_TOKEN_CFG"),
        ("nvfp4", "NVFP4_DEFAULT_CFG"),
        ("w4a16-nvfp4", "W4A16_NVFP4_CFG"),
    ],
)
def test_a_preset_is_modelopts_own_to_the_byte(tiny_model, export_of, tmp_path, name, preset):
    config = copy.deepcopy(getattr(mtq, preset))
    for entry in config["quant_cfg"]:
        if "scale_bits" in entry.get("cfg", {}).get("block_sizes", {}):
            entry["cfg"]["backend"] = PORTABLE_BACKEND
    upstream = mtq.quantize(
        load_checkpoint(tiny_model), config, lambda m: [*map(m, batches(tiny_model))]
    )
    export_with_stock_modelopt(upstream, tmp_path / "upstream")
    ours, *_ = export_of(name)
    stock = tmp_path / "upstream"
    assert (ours / "model.safetensors").read_bytes() == (stock / "model.safetensors").read_bytes()
    for file in ("hf_quant_config.json", "config.json"):
        assert json.loads((ours / file).read_text()) == json.loads((stock / file).read_text())


def test_the_baseline_is_what_transformers_computes(tiny_model):
    upstream = AutoModelForCausalLM.from_pretrained(tiny_model, dtype=torch.float32)
    ours = load_checkpoint(tiny_model)
    assert torch.equal(log_probs(ours, tiny_model), log_probs(upstream, tiny_model))


def test_plain_transformers_makes_garbage_of_the_same_files(tiny_model, fp8_copy):
    truth = log_probs(load_checkpoint(tiny_model), tiny_model)
    plain = AutoModelForCausalLM.from_pretrained(fp8_copy, dtype=torch.float32)
    ours = kl(truth, log_probs(load_checkpoint(fp8_copy), tiny_model))
    assert kl(truth, log_probs(plain, tiny_model)) > 100 * ours > 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({f"{Q_PROJ}.input_scale": None}, "has no input_scale"),
        ({f"{Q_PROJ}.weight_scale": torch.tensor(0.0)}, "not finite and above zero"),
        ({f"{Q_PROJ}.input_scale": torch.tensor(torch.nan)}, "not finite and above zero"),
        ({f"{Q_PROJ}.pre_quant_scale": torch.ones(64)}, "unknown meaning"),
        ({"model.norm.weight": None}, "the shards lack: model.norm"),
    ],
)
def test_a_damaged_export_is_refused(fp8_copy, changes, message):
    edit_tensors(fp8_copy, changes)
    with pytest.raises(FormatError, match=message):
        load_checkpoint(fp8_copy)


def test_a_tensor_that_only_the_document_explains_is_not_left_out_of_a_score(fp8_copy):
    edit_tensors(fp8_copy, {f"{Q_PROJ}.clip_alpha": torch.ones(1)})
    (fp8_copy / "deploy_quantization.md").write_text("FP8 linear layers. clip_alpha clips inputs.")
    with pytest.raises(Irreproducible, match="clip_alpha"):
        load_checkpoint(fp8_copy)


def test_quantized_weights_are_traced_to_their_modules(model_of, tmp_path):
    exported(model_of("mixtral"), Recipe(format="fp8"), tmp_path)
    loaded = ReferenceModel(tmp_path)
    block, fused = loaded.model.model.layers[0], "model.layers.0.mlp.experts.down_proj"
    assert {Q_PROJ, fused} <= loaded.quantized.keys()
    assert loaded.module_of(Q_PROJ) is block.self_attn.q_proj
    assert loaded.module_of(fused) is block.mlp.experts
