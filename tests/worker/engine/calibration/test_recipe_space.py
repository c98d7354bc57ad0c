"""Every axis of the recipe space builds, exports and reloads as what was built."""

import functools
import json

import pytest
import torch
from safetensors.torch import load_file

from quantfront.core.base import errors_in
from quantfront.core.deployment.cost import cost_of
from quantfront.core.deployment.preflight import check_recipe
from quantfront.core.deployment.target import Deployment
from quantfront.core.quantization.algorithms import ALGORITHMS
from quantfront.core.quantization.formats import FORMATS
from quantfront.core.quantization.recipe import Recipe
from quantfront_worker.engine.model.loading import device
from quantfront_worker.engine.model.structure import read_structure
from tests.support.engine import (
    EVERY_FORMAT,
    VLLM,
    balanceable,
    edit_tensors,
    exported_and_in_memory,
    gate_errors,
    kl,
    log_probs,
    log_probs_with_fp8_queries,
)
from tests.support.formats import FROM_MODELOPT
from tests.support.loading import load_checkpoint
from tests.support.models import ARCHITECTURES
from tests.support.upstream import stored_formats

QUANTIZED = FROM_MODELOPT  # test_direct_formats.py has the others
SINGLE = [name for name in ALGORITHMS if "+" not in name]
MIXED = Recipe(
    format="w4a16-nvfp4",
    families={"attention": "fp8"},
    modules={"*layers.1.*down_proj": "bf16"},
)


@functools.cache
def source_log_probs(folder):
    return log_probs(load_checkpoint(folder), folder)


def round_trip(folder, recipe, out, deployment=VLLM):
    """Build and export a recipe, check it against its plan, and return its KL from the source."""
    structure = read_structure(folder)
    assert errors_in(check_recipe(recipe, structure, deployment)) == ()
    model, resolved = exported_and_in_memory(folder, recipe, out, deployment)
    score = log_probs_with_fp8_queries if resolved.kv_cache == "fp8" else log_probs
    in_memory = score(model, folder)
    assert gate_errors(out, folder, resolved, deployment) == ()
    predicted = cost_of(resolved, structure, deployment).checkpoint_bytes
    assert predicted == pytest.approx((out / "model.safetensors").stat().st_size, rel=0.005)
    source, loaded = source_log_probs(folder), log_probs(load_checkpoint(out), folder)
    # Quantized activations turn the smallest difference in a scale into noise of their own size.
    is_noisy = resolved.kv_cache == "fp8" or any(
        FORMATS[n].quantizes_activations for n in resolved.formats.values()
    )
    chooses_scales = ALGORITHMS[resolved.algorithm].rounding.chooses_scales
    is_exact = device().type == "cpu" and not is_noisy and chooses_scales
    assert kl(in_memory, loaded) < kl(source, in_memory) * (0.1 if is_exact else 2)
    # The export's BF16 scales add a KL of about 1e-5, which is as much as INT8's whole loss.
    assert 0.6 * kl(source, in_memory) < kl(source, loaded) < 1.6 * kl(source, in_memory) + 1e-5
    return kl(source, loaded)


@pytest.fixture(scope="module")
def uniform(pinned_model, tmp_path_factory):
    """Returns the folder and the KL of a format and an algorithm, built once. Do not edit it."""

    @functools.cache
    def built(name, algorithm):
        out = tmp_path_factory.mktemp(name)
        return out, round_trip(pinned_model, Recipe(format=name, algorithm=algorithm), out)

    return built


@pytest.mark.parametrize(
    ("name", "algorithm"),
    [
        # The other pairs are built by `test_every_format_in_one_checkpoint`, or by the tests below.
        *((name, "hessian-gptq") for name in QUANTIZED),
        *((name, "gptq") for name in ("w4a16-nvfp4", "int4")),
        ("fp8", "mse"),
        ("int4", "hessian"),
        ("w4a16-nvfp4", "awq"),
        ("nvfp4", "awq"),
        ("nvfp4", "balance"),
        ("int8", "smoothquant"),
    ],
)
@pytest.mark.slow
def test_an_algorithm_changes_a_format_and_does_no_harm(uniform, name, algorithm):
    (_, damage), (_, with_max) = uniform(name, algorithm), uniform(name, "max")
    assert damage != with_max
    gains = algorithm.endswith("gptq") and not FORMATS[name].quantizes_activations
    assert damage < with_max * (0.7 if gains else 3)


@pytest.mark.parametrize("name", ["w4a16-nvfp4", pytest.param("int4", marks=pytest.mark.slow)])
def test_mse_scales_leave_less_squared_error(pinned_model, uniform, name):
    """Its KL need not be smaller, and on so small a model it often is not."""

    def error(algorithm):
        out, _ = uniform(name, algorithm)
        before, after = (load_checkpoint(each).state_dict() for each in (pinned_model, out))
        return sum((after[key] - before[key]).float().square().sum() for key in before)

    assert error("mse") < 0.9 * error("max")


def test_each_stronger_algorithm_loses_less(uniform):
    damages = [uniform("w4a16-nvfp4", name)[1] for name in ("max", "hessian", "hessian-gptq")]
    assert damages == sorted(damages, reverse=True)


@pytest.mark.parametrize(
    ("name", "algorithm"),
    [
        ("int4", "awq+hessian-gptq"),
        pytest.param("nvfp4", "awq+gptq", marks=pytest.mark.slow),
        pytest.param("int8", "smoothquant+hessian-gptq", marks=pytest.mark.slow),
    ],
)
def test_gptq_after_a_transform_loses_less_than_the_transform_alone(
    pinned_model, uniform, name, algorithm
):
    (_, alone), (out, both) = uniform(name, algorithm.partition("+")[0]), uniform(name, algorithm)
    assert both < alone * (1 if FORMATS[name].quantizes_activations else 0.7)
    norm = "model.layers.0.input_layernorm.weight"
    before, after = (load_file(f / "model.safetensors") for f in (pinned_model, out))
    assert not torch.equal(before[norm], after[norm])


@pytest.mark.parametrize("algorithm", SINGLE)
def test_every_format_in_one_checkpoint(pinned_model, tmp_path, algorithm):
    recipe = EVERY_FORMAT.but(algorithm=algorithm)
    round_trip(pinned_model, balanceable(recipe), tmp_path)


@pytest.mark.parametrize(
    "algorithm",
    ["max", *(pytest.param(a, marks=pytest.mark.slow) for a in ("awq", "hessian-gptq"))],
)
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_other_architectures(model_of, tmp_path, architecture, algorithm):
    recipe = Recipe(format="w4a16-nvfp4") if algorithm == "awq" else MIXED
    round_trip(model_of(architecture), recipe.but(algorithm=algorithm), tmp_path)


@pytest.mark.parametrize(
    ("name", "algorithm"),
    [
        *((name, "max") for name in QUANTIZED),
        *((name, "hessian-gptq") for name in ("fp8", "nvfp4", "int8")),
        # These two run in our own solver for NVFP4, and in ModelOpt for the other formats.
        *(("nvfp4", "mse"), ("w4a16-nvfp4", "hessian"), ("int8", "mse"), ("fp8", "hessian")),
        *((name, "gptq") for name in ("int4", "fp8-channel")),
    ],
)
@pytest.mark.slow
def test_routed_experts_alone(model_of, tmp_path, name, algorithm):
    recipe = Recipe(format="bf16", families={"routed_experts": name}, algorithm=algorithm)
    round_trip(model_of("granitemoe"), recipe, tmp_path)
    scales = [k for k in load_file(tmp_path / "model.safetensors") if k.endswith("weight_scale")]
    assert len(scales) == 2 * 4 * 3


@pytest.mark.parametrize(
    ("architecture", "families", "algorithm"),
    [
        ("qwen2", {"head": "fp8"}, "hessian-gptq"),
        ("qwen2", {"head": "w4a16-nvfp4", "embedding": "int4"}, "max"),
        ("qwen2", {"head": "w4a16-nvfp4", "embedding": "int4"}, "hessian-gptq"),
        ("qwen2_moe", {"router": "fp8", "shared_experts": "nvfp4"}, "hessian-gptq"),
        ("qwen3_5_moe", {"linear_attention": "fp8", "vision": "w4a16-nvfp4"}, "hessian-gptq"),
        ("llava", {"adapter": "int8", "vision": "int8", "mlp": "int4"}, "max"),
    ],
)
@pytest.mark.slow
def test_families_that_are_asked_for_by_name(model_of, tmp_path, architecture, families, algorithm):
    folder = model_of(architecture)
    # vLLM and SGLang build this model's routers in floats.
    deployment = Deployment(runtime="trtllm") if "router" in families else VLLM
    recipe = Recipe(format="bf16", families=families, algorithm=algorithm)
    round_trip(folder, recipe, tmp_path, deployment)
    stored = stored_formats(tmp_path)
    modules = [m for m in read_structure(folder).modules if m.name in stored]
    assert {(m.family, stored[m.name]) for m in modules} >= set(families.items())


@pytest.mark.parametrize(("size", "runtime"), [(32, "vllm"), (64, "trtllm")])
def test_group_sizes_in_both_checkpoint_formats(pinned_model, tmp_path, size, runtime):
    recipe = Recipe(format="int4", group_size=size, algorithm="awq")
    round_trip(pinned_model, recipe, tmp_path, Deployment(runtime=runtime))
    tensors = load_file(tmp_path / "model.safetensors")
    assert tensors["model.layers.0.mlp.down_proj.weight_scale"].shape == (64, 128 // size)
    assert not [key for key in tensors if "pre_quant_scale" in key]
    method = json.loads((tmp_path / "config.json").read_text())["quantization_config"][
        "quant_method"
    ]
    assert method == {"vllm": "compressed-tensors", "trtllm": "modelopt"}[runtime]


@pytest.mark.parametrize("name", ["w4a16-nvfp4", "int4"])
def test_an_fp8_kv_cache_is_scored_and_generates(pinned_model, tmp_path, name):
    recipe = Recipe(format="bf16", modules={"*.0.mlp.down_proj": name}, algorithm="hessian-gptq")
    plain = round_trip(pinned_model, recipe, tmp_path / "plain")
    assert round_trip(pinned_model, recipe.but(kv_cache="fp8"), tmp_path) > 1.5 * plain
    model = load_checkpoint(tmp_path)
    prompt = torch.arange(70, 90, device=model.device)[None]
    with torch.no_grad():
        keys = model(prompt).past_key_values.layers[0].keys
    assert len(keys.unique()) <= 254 < keys.numel()


@pytest.mark.parametrize("architecture", ["phi3", "llava", "qwen3_5_moe"])
def test_an_fp8_kv_cache_needs_scales_in_every_attention_layer(model_of, tmp_path, architecture):
    round_trip(model_of(architecture), Recipe(format="fp8", kv_cache="fp8"), tmp_path)
    keys = load_file(tmp_path / "model.safetensors")
    edit_tensors(tmp_path, {next(key for key in keys if key.endswith("v_scale")): None})
    assert [f.code for f in gate_errors(tmp_path, model_of(architecture))] == ["missing-scale"]
