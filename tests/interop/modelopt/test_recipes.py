"""Recipes read and written, with upstream ModelOpt as the judge."""

import json
from pathlib import Path

import modelopt.torch.quantization as mtq
import modelopt_recipes
import pytest
import torch
from modelopt.recipe import load_recipe

from quantfront.core.base import errors_in
from quantfront.core.deployment.modelopt_rules import to_recipe
from quantfront.core.deployment.resolved_recipe import resolve_recipe
from quantfront.core.quantization.formats import FORMATS
from quantfront.core.quantization.recipe import Recipe
from quantfront.interop.errors import FormatError
from quantfront.interop.modelopt.recipe_reader import parse_recipe, read_shipped, shipped_for
from quantfront.interop.modelopt.recipe_writer import write_recipe
from quantfront_worker.engine.calibration.portable_nvfp4 import has_nvfp4_kernels
from quantfront_worker.engine.model.structure import read_structure
from tests.support.build import CALIBRATION
from tests.support.engine import VLLM, batches, exported
from tests.support.loading import load_checkpoint
from tests.support.stock_export import export_with_stock_modelopt
from tests.support.upstream import stored_formats

LIBRARY = Path(modelopt_recipes.__path__[0])
NVFP4 = (
    pytest.mark.gpu,
    pytest.mark.skipif(not has_nvfp4_kernels(), reason="ModelOpt has no NVFP4 kernel here."),
)
BITS = {"e4m3": (4, 3), "e2m1": (2, 1), "int4": 4, "int8": 8}


def test_shipped_recipes_resolve_as_modelopt_applies_them(model_of):
    folder = model_of("qwen3_5_moe")
    structure = read_structure(folder)
    shipped = shipped_for("qwen/qwen3.5-397b-a17b", ["qwen3_5_moe"], structure)
    assert [(each.name.split("/")[0], each.specific) for each in shipped[:2]] == [
        ("models", True),
        ("model_type", True),
    ]
    assert len(shipped) > 10
    for each in shipped:
        rules = load_recipe(each.name).quantize.model_dump()["quant_cfg"]
        model = mtq.quantize(load_checkpoint(folder), {"quant_cfg": rules, "algorithm": None})
        resolved = resolve_recipe(each.recipe, structure, VLLM)
        for module in (m for m in structure.modules if m.quantizable and m.family != "vision"):
            names = (
                ("_weight_quantizers.0", "_input_quantizer")
                if module.is_fused_experts
                else (".weight_quantizer", ".input_quantizer")
            )
            weights, inputs = (model.get_submodule(module.name + name) for name in names)
            ours = FORMATS[resolved.format_of(module)]
            theirs = (weights.num_bits if weights.is_enabled else None, inputs.is_enabled)
            bits = BITS[ours.scheme.weights.number_type] if ours.scheme else None
            assert theirs == (bits, ours.quantizes_activations), (each.name, module.name)
        cache = model.model.language_model.layers[1].self_attn.k_bmm_quantizer
        assert cache.is_enabled == (resolved.kv_cache == "fp8"), each.name


def test_every_shipped_file_is_read_or_refused_with_a_reason(tiny_model):
    structure, built = read_structure(tiny_model), 0
    for path in LIBRARY.rglob("*.yaml"):
        try:
            findings = to_recipe(read_shipped(str(path.relative_to(LIBRARY))), structure)[1]
        except FormatError as error:
            assert path.stem in str(error)
        else:
            built += not errors_in(findings)
    assert built > 60


def test_a_wide_pattern_in_a_users_recipe_spares_vision_and_a_stray_one_is_reported(model_of):
    rules = [
        {"quantizer_name": "*", "enable": False},
        {
            "quantizer_name": "*mlp*weight_quantizer",
            "cfg": {"num_bits": 4, "block_sizes": {-1: 32}},
        },
        {"quantizer_name": "*.fc9.weight_quantizer", "cfg": {"num_bits": "E4M3"}},
    ]
    text = json.dumps(
        {"quant_cfg": rules, "algorithm": {"method": "gptq", "perc_damp": 0.1}}
    ).replace('"-1"', "-1")
    recipe, findings = to_recipe(parse_recipe(text, "mine"), read_structure(model_of("llava")))
    assert recipe == Recipe(
        format="int4", families={"attention": "bf16"}, algorithm="gptq", group_size=32
    )
    assert [each.code for each in findings] == [
        "recipe-differs",
        "vision-spared",
        "unmatched-pattern",
    ]


@pytest.mark.parametrize(
    ("architecture", "recipe", "is_identical"),
    [
        ("qwen2", Recipe(format="fp8", kv_cache="fp8", keep_last_blocks=1), True),
        ("qwen2", Recipe(format="fp8-channel", algorithm="mse", families={"head": "fp8"}), True),
        ("granitemoe", Recipe(format="fp8", algorithm="mse"), True),
        ("qwen2", Recipe(format="int4", algorithm="awq"), False),
        ("qwen2", Recipe(format="int4", algorithm="hessian-gptq"), False),
        ("qwen2", Recipe(format="int8", algorithm="smoothquant"), False),
        pytest.param(
            "granitemoe", Recipe(format="nvfp4", families={"attention": "fp8"}), True, marks=NVFP4
        ),
        pytest.param("qwen2", Recipe(format="w4a16-nvfp4", algorithm="hessian"), True, marks=NVFP4),
        pytest.param(
            "qwen2",
            Recipe(format="w4a16-nvfp4", algorithm="hessian-gptq", families={"attention": "fp8"}),
            False,
            marks=NVFP4,
        ),
    ],
)
def test_stock_modelopt_runs_a_written_recipe(
    model_of, tmp_path, architecture, recipe, is_identical
):
    folder = model_of(architecture)
    resolved = exported(folder, recipe, tmp_path / "ours")
    written = write_recipe("A: name\n# with markup", resolved, CALIBRATION)
    (tmp_path / "recipe.yaml").write_text(written)
    config = load_recipe(tmp_path / "recipe.yaml").quantize.model_dump()
    with torch.no_grad():
        model = mtq.quantize(load_checkpoint(folder), config, lambda m: [*map(m, batches(folder))])
    model = model if is_identical else model.bfloat16()  # its pre_quant_scale too
    export_with_stock_modelopt(model, tmp_path / "stock")
    if is_identical:
        ours, stock = (tmp_path / side / "model.safetensors" for side in ("ours", "stock"))
        assert ours.read_bytes() == stock.read_bytes()
    else:
        assert any(words in written for words in ("pre_quant_scale", "plain GPTQ"))
    if recipe.algorithm != "smoothquant":  # whose fixed input scale is no format of ours
        planned = {name: each for name, each in resolved.formats.items() if each != "bf16"}
        assert stored_formats(tmp_path / "stock") == planned
    read_back = to_recipe(parse_recipe(written, "written"), read_structure(folder))[0]
    assert resolve_recipe(read_back, read_structure(folder), VLLM).formats == resolved.formats
