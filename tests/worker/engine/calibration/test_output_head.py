"""A tied output head is untied when it is quantized, and is fitted to its real inputs."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file

from quantfront.core.deployment.cost import cost_of
from quantfront.core.quantization.algorithms import HessianGptqConfig
from quantfront.core.quantization.formats import scheme_of
from quantfront.core.quantization.recipe import Recipe
from quantfront_worker.engine.calibration.algorithms import gptq, hessian_gptq
from quantfront_worker.engine.calibration.moments import InputMoments
from quantfront_worker.engine.model.structure import read_structure
from quantfront_worker.engine.numerics.grids import Grid
from tests.support.engine import VLLM, edit_tensors, exported, gate_errors, kl, log_probs
from tests.support.loading import load_checkpoint
from tests.support.models import ARCHITECTURES, save_tiny_model
from tests.support.upstream import assert_stock_agrees

pytestmark = pytest.mark.usefixtures("on_cpu")
slow = pytest.mark.slow


@pytest.mark.parametrize(
    ("architecture", "name", "algorithm"),
    [
        (None, "w8a16", "hessian-gptq"),
        pytest.param(None, "w4a16-nvfp4", "hessian", marks=slow),
        pytest.param(None, "fp8", "max", marks=slow),
        pytest.param("granitemoe", "nvfp4", "hessian-gptq", marks=slow),
        pytest.param("llava", "int4", "gptq", marks=slow),
    ],
)
def test_a_tied_head_gets_a_matrix_of_its_own(
    pinned_model, tmp_path_factory, tmp_path, architecture, name, algorithm
):
    source = pinned_model
    if architecture:
        source = tmp_path_factory.mktemp(architecture)
        tied = ARCHITECTURES[architecture] | {"tie_word_embeddings": True}
        save_tiny_model(source, 0, architecture, **tied)
    structure = read_structure(source)
    assert structure.tied_head
    recipe = Recipe(format="w4a16-nvfp4", families={"head": name}, algorithm=algorithm)
    resolved = exported(source, recipe, tmp_path)

    assert gate_errors(tmp_path, source, resolved) == ()
    size = (tmp_path / "model.safetensors").stat().st_size
    assert cost_of(resolved, structure, VLLM).checkpoint_bytes == pytest.approx(size, rel=0.005)
    config = json.loads((tmp_path / "config.json").read_text())
    assert config["tie_word_embeddings"] is False
    assert config.get("text_config", config)["tie_word_embeddings"] is False
    table, model = load_checkpoint(source).get_input_embeddings().weight, load_checkpoint(tmp_path)
    assert torch.equal(model.get_input_embeddings().weight, table)
    assert 0 < (model.get_output_embeddings().weight - table).norm() < 0.3 * table.norm()
    if name == "w8a16":
        assert_stock_agrees(tmp_path, source)


@pytest.mark.parametrize(
    ("stored", "head"),
    [
        (["lm_head"], "bf16"),
        (["lm_head"], "fp8-channel"),
        (["lm_head", "model.embed_tokens"], "fp8-channel"),
    ],
)
def test_a_tied_matrix_may_be_stored_under_the_heads_name(pinned_model, tmp_path, stored, head):
    source, out = shutil.copytree(pinned_model, tmp_path / "source"), tmp_path / "out"
    table = load_file(source / "model.safetensors")["model.embed_tokens.weight"]
    copies = {f"{name}.weight": table.clone() for name in stored}
    edit_tensors(source, {"model.embed_tokens.weight": None} | copies)
    resolved = exported(source, Recipe(format="int4", families={"head": head}), out)

    assert gate_errors(out, source, resolved) == ()
    tensors = load_file(out / "model.safetensors")
    assert torch.equal(tensors["model.embed_tokens.weight"].float(), table.bfloat16().float())
    heads = [tensor.dtype for key, tensor in tensors.items() if key == "lm_head.weight"]
    assert heads == ([] if head == "bf16" else [torch.float8_e4m3fn])


def test_a_quantized_head_that_the_config_still_ties_is_refused(pinned_model, tmp_path):
    resolved = exported(pinned_model, Recipe(format="bf16", families={"head": "w8a16"}), tmp_path)
    assert "lm_head.weight_packed" in load_file(tmp_path / "model.safetensors")
    config = json.loads((tmp_path / "config.json").read_text()) | {"tie_word_embeddings": True}
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert "tied-head" in [each.code for each in gate_errors(tmp_path, pinned_model, resolved)]


@slow
def test_the_head_loses_less_with_gptq_and_makes_up_for_the_blocks(pinned_model, tmp_path):
    source = log_probs(load_checkpoint(pinned_model), pinned_model)

    def damage(body, head, algorithm):
        out = tmp_path / f"{body}-{head}-{algorithm}"
        exported(
            pinned_model, Recipe(format=body, families={"head": head}, algorithm=algorithm), out
        )
        return kl(source, log_probs(load_checkpoint(out), pinned_model))

    assert damage("bf16", "int4", "gptq") < 0.7 * damage("bf16", "int4", "mse")
    assert damage("w2a16", "w8a16", "hessian-gptq") < damage("w2a16", "bf16", "hessian-gptq")


@pytest.mark.parametrize("name", ["fp8", "w4a16-nvfp4"])
def test_rows_that_are_rounded_in_pieces_share_their_global_scale(monkeypatch, name):
    random = torch.Generator().manual_seed(0)
    weight = torch.randn(1, 96, 32, generator=random) * torch.linspace(0.1, 3, 96)[:, None]
    inputs = torch.randn(128, 32, generator=random)

    def rounded():
        moments = InputMoments(weight.shape, weight.device, lambda: weight)
        moments.add(inputs)
        grid = Grid.of(scheme_of(name).weights)
        return hessian_gptq.round_matrix(HessianGptqConfig(), weight.clone(), grid, moments)

    whole = rounded()
    monkeypatch.setattr(gptq, "ROWS_AT_ONCE", 40)
    pieces = rounded()
    assert torch.equal(pieces.scales, whole.scales)
    assert torch.equal(pieces.weight, whole.weight)
