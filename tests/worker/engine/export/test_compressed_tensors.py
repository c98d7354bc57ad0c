"""compressed-tensors, against stock transformers: our exports, and llm-compressor's."""

from pathlib import Path

import pytest
import torch
from datasets import Dataset
from transformers import AutoModelForCausalLM, AutoTokenizer

from quantfront import schemas
from quantfront.core.checkpoints.contents import DEPLOY_DOCUMENT
from quantfront.core.deployment.target import Deployment
from quantfront.core.quantization.recipe import Recipe
from quantfront.core.quantization.schemes import (
    FP8_PER_TENSOR,
    QuantArgs,
    Scheme,
    UnsupportedScheme,
)
from quantfront.services.actors import local_user
from quantfront.services.caller import LocalCaller
from quantfront.services.candidates import external
from quantfront.services.candidates import queries as candidate_queries
from quantfront.services.searches import lifecycle
from quantfront.services.searches import queries as search_queries
from quantfront.services.validation import parse_spec
from quantfront_worker.engine.export.to_compressed_tensors import repack
from tests.support.engine import (
    EVERY_FORMAT,
    batches,
    edit_tensors,
    exported,
    gate_errors,
    log_probs,
)
from tests.support.formats import FROM_MODELOPT, registered
from tests.support.independent import with_linear_experts
from tests.support.loading import load_checkpoint, mean_kl
from tests.support.models import ARCHITECTURES, save_tiny_model
from tests.support.upstream import assert_stock_agrees
from tests.support.workers import drain

pytestmark = pytest.mark.usefixtures("on_cpu")
FP8_CACHE = {"num_bits": 8, "type": "float", "strategy": "tensor", "dynamic": False}


def export_compressed(source, recipe, folder):
    resolved = exported(source, recipe, folder, dialect="compressed-tensors")
    assert gate_errors(folder, source, resolved) == ()


@pytest.mark.parametrize(
    "recipe",
    [
        *(Recipe(format=name) for name in FROM_MODELOPT),
        Recipe(format="int4", algorithm="awq+hessian-gptq", group_size=32, kv_cache="fp8"),
        EVERY_FORMAT,
    ],
    ids=lambda recipe: f"{recipe.format}-{recipe.algorithm}",
)
def test_stock_transformers_computes_what_the_loader_does(tiny_model, tmp_path, recipe):
    export_compressed(tiny_model, recipe, tmp_path)
    assert_stock_agrees(tmp_path, tiny_model)


@pytest.mark.parametrize(
    ("scheme", "beside"),
    [
        (Scheme(QuantArgs("int", 8, "channel")), "int8"),
        (Scheme(QuantArgs("int", 4, "group", 32)), "fp8"),
    ],
    ids=["w8a16", "fixed-groups"],
)
def test_a_registered_format_is_packed_from_its_arguments(tiny_model, tmp_path, scheme, beside):
    with registered("made-up", scheme, loaded_by="vllm") as name:
        recipe = Recipe(format=name, algorithm="hessian-gptq", families={"attention": beside})
        export_compressed(tiny_model, recipe, tmp_path)
        assert_stock_agrees(tmp_path, tiny_model)


@pytest.mark.parametrize(
    "scheme",
    [
        Scheme(QuantArgs("float", 8, "block", 128, 128), FP8_PER_TENSOR),
        Scheme(QuantArgs("int", 3, "tensor")),
    ],
    ids=lambda scheme: scheme.weights.label,
)
def test_a_scheme_without_a_packing_is_refused(scheme):
    with pytest.raises(UnsupportedScheme, match="No compressed-tensors packing"):
        repack(torch.zeros(32, 32), scheme)


def test_stock_transformers_runs_nvfp4_as_it_comes(tiny_model, tmp_path):
    export_compressed(tiny_model, Recipe(format="nvfp4"), tmp_path)
    stock = log_probs(AutoModelForCausalLM.from_pretrained(tmp_path), tiny_model)
    source, ours = (log_probs(load_checkpoint(each), tiny_model) for each in (tiny_model, tmp_path))
    assert mean_kl(ours, stock) < 1.5 * mean_kl(source, ours)


@pytest.mark.parametrize("architecture", ["phi3", "mixtral", "qwen2_moe", "deepseek_v3"])
def test_other_architectures_in_stock_transformers(model_of, tmp_path, architecture):
    recipe = Recipe(format="int4", families={"attention": "w4a16-nvfp4"})
    export_compressed(model_of(architecture), recipe, tmp_path)
    assert_stock_agrees(tmp_path, model_of(architecture))


@pytest.mark.parametrize(
    ("architecture", "name"),
    [
        ("qwen2_moe", "int8"),
        ("qwen2_moe", "fp8-channel"),
        ("granitemoe", "int4"),
    ],
)
def test_experts_that_transformers_cannot_stack(tmp_path_factory, tmp_path, architecture, name):
    source = tmp_path_factory.mktemp(architecture)
    save_tiny_model(source, 0, architecture, initializer_range=0.1, **ARCHITECTURES[architecture])
    export_compressed(source, Recipe(format=name), tmp_path)
    stock = with_linear_experts(tmp_path, source)
    assert_stock_agrees(tmp_path, source, stock)
    assert "Do not judge it in plain transformers" in (tmp_path / DEPLOY_DOCUMENT).read_text()


def compress(source, folder, scheme, gptq=False, shard="1GB", **options):
    from llmcompressor import oneshot
    from llmcompressor.modifiers.gptq import GPTQModifier
    from llmcompressor.modifiers.quantization import QuantizationModifier

    rows = torch.cat(batches(source)).tolist()
    model = AutoModelForCausalLM.from_pretrained(source)
    modifier = GPTQModifier if gptq else QuantizationModifier
    tokenizer = AutoTokenizer.from_pretrained(source)
    oneshot(
        model=model,
        processor=tokenizer,
        dataset=Dataset.from_dict({"input_ids": rows, "attention_mask": [[1] * 64] * len(rows)}),
        recipe=modifier(targets="Linear", scheme=scheme, ignore=["lm_head"], **options),
        num_calibration_samples=len(rows),
    )
    model.save_pretrained(folder, save_compressed=True, max_shard_size=shard)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def wide_model(tmp_path_factory):
    """llm-compressor's presets have groups of 128."""
    return save_tiny_model(
        tmp_path_factory.mktemp("wide"), 60, hidden_size=128, intermediate_size=256
    )


@pytest.mark.parametrize(
    ("scheme", "options"),
    [
        *((name, {}) for name in ("FP8", "FP8_DYNAMIC", "FP8_BLOCK", "W8A8", "W8A16", "W4A8")),
        *((name, {}) for name in ("W4A16_ASYM", "NVFP4", "NVFP4A16", "MXFP4A16")),
        ("W4A16", {"gptq": True, "shard": "60KB"}),
        ("FP8", {"kv_cache_scheme": FP8_CACHE}),
    ],
    ids=str,
)
def test_llm_compressors_checkpoints_pass_and_compute_alike(wide_model, tmp_path, scheme, options):
    compress(wide_model, tmp_path, scheme, **options)
    # On Blackwell, vLLM would quantize the activations of weight-only MXFP4 too.
    on = Deployment(gpu="H100" if scheme == "MXFP4A16" else "B200")
    assert gate_errors(tmp_path, wide_model, deployment=on) == ()
    assert_stock_agrees(tmp_path, wide_model)


def test_one_joins_a_portfolio_and_is_scored_from_a_copy(workspace, wide_model, tmp_path):
    spec = {"model": str(wide_model), "objective": "memory", "family": "fp8", "limit": 3}
    spec |= {"benchmarks": [{"name": "python-docs", "items": 20}], "budget": {"candidates": 1}}
    spec["calibration"] = {"data": ["python-docs"], "samples": 4, "length": 64}
    search_id = lifecycle.create_or_resume(workspace, local_user(), parse_spec(spec), tmp_path)
    drain(workspace)

    def add(folder):
        new = schemas.NewCheckpoint(path=str(folder))
        added = external.add(workspace, local_user(), search_id, new, LocalCaller(tmp_path))
        drain(workspace)
        return candidate_queries.get_candidate(workspace, added.candidate_id)

    found = add(folder := compress(wide_model, tmp_path / "theirs", "W4A16"))
    assert (found.verdict, found.confirmed, found.coverage) == ("pass", True, {"INT4 W4A16": 1})
    assert found.bits == pytest.approx(4 + 16 / 128, abs=0.01)
    assert search_queries.get_search(workspace, search_id).recommended == found.id
    # This makes it sure of the least likely tokens, whatever the training gave.
    edit_tensors(folder, {"model.norm.weight": torch.full((128,), -20.0).bfloat16()})
    broken = add(folder)
    assert (broken.verdict, broken.benchmarks) == (None, ())
    assert log_probs(load_checkpoint(Path(found.checkpoint_path)), wide_model).std() > 1
