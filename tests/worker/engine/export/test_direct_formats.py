"""The formats that Quantfront packs itself, against their plans and against stock transformers."""

import pytest
import torch
from compressed_tensors.compressors import BaseCompressor
from compressed_tensors.quantization import QuantizationScheme

from quantfront.core.base import errors_in
from quantfront.core.checkpoints.infer_recipe import infer_recipe
from quantfront.core.checkpoints.inspection import group_tensors
from quantfront.core.deployment.cost import cost_of
from quantfront.core.deployment.preflight import check_recipe
from quantfront.core.quantization.algorithms import GptqConfig, HessianGptqConfig
from quantfront.core.quantization.formats import FORMATS, scheme_of
from quantfront.core.quantization.packing import packing_name
from quantfront.core.quantization.recipe import Recipe
from quantfront.interop.checkpoints.reader import read_checkpoint
from quantfront_worker.engine.calibration.algorithms import gptq, hessian_gptq
from quantfront_worker.engine.calibration.algorithms.scale_search import search_scales
from quantfront_worker.engine.calibration.matrix import round_to_nearest
from quantfront_worker.engine.calibration.moments import InputMoments
from quantfront_worker.engine.checkpoint.dequantize import dequantize, dequantize_as_served
from quantfront_worker.engine.export.direct_packing import pack_matrix
from quantfront_worker.engine.export.to_compressed_tensors import _config_group
from quantfront_worker.engine.model.structure import read_structure
from quantfront_worker.engine.numerics.grids import Grid
from quantfront_worker.engine.sensitivity.nearest import to_nearest
from tests.support.as_stored import weights_as_stored
from tests.support.engine import VLLM, exported, gate_errors, resolved_for
from tests.support.formats import DIRECT
from tests.support.independent import with_linear_experts
from tests.support.loading import load_checkpoint
from tests.support.models import ARCHITECTURES, save_tiny_model
from tests.support.upstream import assert_stock_agrees

pytestmark = pytest.mark.usefixtures("on_cpu")
slow = pytest.mark.slow

CASES = [(name, True) for name in DIRECT]
CASES += [(name, False) for name, each in FORMATS.items() if each.takes_zero_points]
WIDE = {"hidden_size": 256, "intermediate_size": 256, "num_hidden_layers": 1}


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    save_tiny_model(folder := tmp_path_factory.mktemp("wide"), **WIDE)
    return folder


@pytest.fixture(scope="module")
def wide_moe(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wide-moe")
    settings = WIDE | {"moe_intermediate_size": 256, "initializer_range": 0.1}
    save_tiny_model(folder, 0, "qwen2_moe", **ARCHITECTURES["qwen2_moe"] | settings)
    return folder


def export_as_planned(source, recipe, out):
    structure = read_structure(source)
    assert errors_in(check_recipe(recipe, structure, VLLM)) == ()
    resolved = exported(source, recipe, out)
    assert gate_errors(out, source, resolved) == ()
    size = sum(path.stat().st_size for path in out.glob("*.safetensors"))
    assert cost_of(resolved, structure, VLLM).checkpoint_bytes == pytest.approx(size, rel=0.005)
    return resolved


def largest_weight_error(source, export):
    before, after = (load_checkpoint(each).state_dict() for each in (source, export))
    return max(float((after[k] - before[k]).norm() / before[k].norm()) for k in before)


def allowed_error(name):
    """Relative to a matrix's norm. Misplaced rows, scales or zero points make an error near 1."""
    weights = FORMATS[name].scheme.weights
    return 0.05 if weights.number_type == "e4m3" else min(3.2 / 2**weights.bits, 0.8)


@pytest.mark.parametrize(("name", "symmetric"), CASES)
def test_each_algorithm_gives_weights_that_compressed_tensors_unpacks(name, symmetric):
    scheme, random = scheme_of(name, 64, symmetric), torch.Generator().manual_seed(0)
    grid, weight = Grid.of(scheme.weights), torch.randn(256, 128, generator=random) + 0.3
    inputs = torch.randn(512, 128, generator=random) @ torch.randn(128, 128, generator=random)

    def moments():
        found = InputMoments((1, 256, 128), weight.device, lambda: weight[None])
        found.add(inputs)
        return found

    results = {
        "max": round_to_nearest(weight.clone(), grid, None),
        "mse": search_scales(weight[None].clone(), grid, None),
        "hessian": search_scales(weight[None].clone(), grid, moments()),
        "gptq": gptq.round_matrix(GptqConfig(), weight[None].clone(), grid, moments()),
        "both": hessian_gptq.round_matrix(
            HessianGptqConfig(), weight[None].clone(), grid, moments()
        ),
    }
    declared = QuantizationScheme(targets=["Linear"], **_config_group(scheme))
    compressor = BaseCompressor.get_value_from_registry(packing_name(scheme))
    in_weights, in_outputs = {}, {}
    for algorithm, result in results.items():
        values, scales = result.weight.reshape(256, 128), result.scales.reshape(256, -1)
        parts = pack_matrix(values, scales, scheme.weights, torch.float32)
        assert torch.equal(dequantize(scheme, parts, (256, 128)), values), algorithm
        assert torch.equal(compressor.decompress(parts, declared)["weight"].float(), values)
        in_weights[algorithm] = (values - weight).norm()
        in_outputs[algorithm] = ((values - weight) @ inputs.T).norm()
    assert in_weights["max"] < allowed_error(name) * weight.norm()
    assert in_weights["mse"] <= in_weights["max"]
    assert in_outputs["hessian"] <= 1.01 * in_outputs["max"]
    assert max(in_outputs["gptq"], in_outputs["both"]) < 0.95 * in_outputs["max"]
    if symmetric:  # the sensitivity pass rounds as `max` does, but with float32 scales
        in_sensitivity = (to_nearest(weight, scheme.weights) - weight).norm()
        assert float(in_sensitivity / in_weights["max"]) == pytest.approx(1, abs=0.03)


def packed(name, weight):
    scheme = scheme_of(name)
    result = round_to_nearest(weight.clone(), Grid.of(scheme.weights), None)
    return result, pack_matrix(result.weight, result.scales, scheme.weights, torch.float16)


def test_block_fp8_loses_nothing_when_a_runtime_rounds_its_scales_to_powers_of_two():
    weight = torch.randn(256, 128, generator=torch.Generator().manual_seed(0)) / 50
    weight[128:] = 0
    _, parts = packed("fp8-block", weight)
    assert parts["weight_scale"].min() > 0
    stored = dequantize(scheme_of("fp8-block"), parts, (256, 128))[:128]
    scale = (stored.abs().max() / 448).log2().ceil().exp2()
    assert torch.equal((stored / scale).to(torch.float8_e4m3fn).float() * scale, stored)


def test_w4a8_is_scored_with_the_rounding_of_vllms_kernel():
    weight = torch.randn(64, 1024, generator=torch.Generator().manual_seed(0))
    result, parts = packed("w4a8", weight)

    def fp8(values):
        return values.to(torch.float8_e4m3fn).float()

    codes = (result.weight.view(64, 8, 128) / result.scales[..., None]).round()
    row_scales = result.scales.amax(1, keepdim=True) / 448
    group_scales = fp8(fp8(result.scales / row_scales) / 8)
    expected = fp8(codes * group_scales[..., None]).flatten(1) * (row_scales * 8)
    served = dequantize_as_served(scheme_of("w4a8"), parts, (64, 1024))
    assert torch.equal(served, expected)
    assert 1.02 < (served - weight).norm() / (result.weight - weight).norm() < 1.1


def test_zero_points_help_weights_that_are_not_centred():
    weight = torch.rand(8, 128, generator=torch.Generator().manual_seed(0))
    plain, shifted = (
        round_to_nearest(weight.clone(), Grid.of(scheme_of("int4", 32, each).weights), None).weight
        for each in (True, False)
    )
    assert (shifted - weight).norm() < 0.55 * (plain - weight).norm()


@pytest.mark.parametrize(
    "recipe",
    [
        Recipe(
            format="fp8-block",
            algorithm="hessian-gptq",
            symmetric=False,
            modules={"*.o_proj": "w3a16", "*.down_proj": "mxfp4", "*.[gu][ap]*_proj": "w4a8"},
        ),
        *(pytest.param(Recipe(format=name, symmetric=each), marks=slow) for name, each in CASES),
        pytest.param(Recipe(format="mxfp4", algorithm="awq+gptq"), marks=slow),
        pytest.param(Recipe(format="w4a8", algorithm="awq"), marks=slow),
        pytest.param(Recipe(format="int4", algorithm="awq", symmetric=False), marks=slow),
        pytest.param(Recipe(format="w3a16", algorithm="mse", families={"mlp": "int4"}), marks=slow),
        pytest.param(
            Recipe(format="w5a16", algorithm="hessian", families={"mlp": "w4a16-nvfp4"}), marks=slow
        ),
    ],
    ids=lambda recipe: f"{recipe.format}-{recipe.algorithm}-{recipe.symmetric}",
)
def test_an_export_has_its_planned_size_and_runs_alike_in_stock_transformers(
    wide, tmp_path, recipe
):
    resolved = export_as_planned(wide, recipe, tmp_path)
    with weights_as_stored():
        assert_stock_agrees(tmp_path, wide)
    inferred = infer_recipe(group_tensors(read_checkpoint(tmp_path)), recipe.algorithm)
    assert resolved_for(wide, inferred) == resolved


@pytest.mark.parametrize(
    ("name", "symmetric", "algorithm"),
    [
        ("w6a16", False, "max"),
        *(
            pytest.param(*case, marks=slow)
            for case in (
                ("fp8-block", True, "hessian"),
                ("mxfp4", True, "mse"),
                ("mxfp8", True, "max"),
                ("w4a8", True, "max"),
                ("w3a16", False, "gptq"),
                ("w8a16", True, "hessian-gptq"),
            )
        ),
    ],
)
def test_experts_are_exported_one_by_one(wide_moe, tmp_path, name, symmetric, algorithm):
    families = {"routed_experts": name}
    recipe = Recipe(format="bf16", families=families, symmetric=symmetric, algorithm=algorithm)
    export_as_planned(wide_moe, recipe, tmp_path)
    # GPTQ trades error in the weights for less in the outputs.
    allowed = allowed_error(name) * (2 if "gptq" in algorithm else 1)
    assert 0 < largest_weight_error(wide_moe, tmp_path) < allowed
    with weights_as_stored():
        assert_stock_agrees(tmp_path, wide_moe, with_linear_experts(tmp_path, wide_moe))


@slow
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_other_architectures(model_of, tmp_path, architecture):
    source = model_of(architecture)
    export_as_planned(source, Recipe(format="w6a16", families={"attention": "mxfp8"}), tmp_path)
    assert 0 < largest_weight_error(source, tmp_path) < 0.05
