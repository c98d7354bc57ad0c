"""Which runtime, GPU, model class and shape each format is planned for."""

import pytest

from quantfront.core.base import errors_in
from quantfront.core.deployment.cost import cost_of, pricing_format
from quantfront.core.deployment.modelopt_rules import to_recipe
from quantfront.core.deployment.objective import Objective
from quantfront.core.deployment.preflight import check_recipe
from quantfront.core.deployment.resolved_recipe import identity, resolve_recipe
from quantfront.core.deployment.target import Deployment
from quantfront.core.quantization.formats import scheme_of
from quantfront.core.quantization.recipe import Recipe
from quantfront.core.search.families import formats_of
from quantfront.core.structure import classify
from quantfront.interop.modelopt.recipe_reader import parse_recipe
from quantfront.interop.modelopt.recipe_writer import write_recipe
from tests.support import build
from tests.support.formats import DIRECT


def moe(width=256, **fields):
    experts = [
        classify("model.layers.0.mlp.experts.gate_up_proj", (4, 2 * width, 256), "experts", 0.5),
        classify("model.layers.0.mlp.experts.down_proj", (4, 256, width), "experts", 0.5),
    ]
    model = build.structure(blocks=1, width=256, vocabulary=1024, tied=False, extra=experts)
    return model.model_copy(update=fields)


def errors(recipe, model, **deployment):
    return errors_in(check_recipe(recipe, model, Deployment(**deployment)))


def only(family, name, **settings):
    return Recipe(format="bf16", families={family: name}, **settings)


@pytest.mark.parametrize(
    ("runtime", "gpu", "family", "refused"),
    [
        ("vllm", "H100", "mlp", ""),
        ("vllm", "H100", "routed_experts", "w4a8-int8"),
        ("vllm", "H100", "head", "fp8-block w4a8"),
        ("vllm", "B200", "mlp", "w4a8"),
        ("sglang", "H100", "routed_experts", "mxfp4 mxfp8 w4a8-int8 w2a16 w3a16 w5a16 w6a16"),
        ("sglang", "B200", "mlp", "mxfp8 w4a8 w4a8-int8 w2a16 w3a16 w5a16 w6a16"),
    ],
)
def test_a_format_is_refused_where_the_runtime_lacks_it(runtime, gpu, family, refused):
    found = {name: errors(only(family, name), moe(), runtime=runtime, gpu=gpu) for name in DIRECT}
    codes = {name: [error.code for error in each] for name, each in found.items() if each}
    assert codes == {name: ["runtime"] for name in refused.split()}


@pytest.mark.parametrize(
    ("runtime", "family", "name", "loads"),
    [
        ("vllm", "routed_experts", "w3a16", True),
        ("vllm", "embedding", "int4", False),
        ("sglang", "mlp", "int4", True),
        ("sglang", "routed_experts", "int4", False),
        ("sglang", "mlp", "w8a16", False),
        ("trtllm", "mlp", "int4", False),
    ],
)
def test_zero_points_need_an_entry_of_their_own(runtime, family, name, loads):
    assert not errors(only(family, name), moe(), runtime=runtime)
    found = errors(only(family, name, symmetric=False), moe(), runtime=runtime)
    assert [("asymmetric" in e.message, "symmetric: false" in e.fix) for e in found] == (
        [] if loads else [(True, True)]
    )


@pytest.mark.parametrize(
    ("name", "model", "cause"),
    [
        ("fp8-block", moe(width=192), "multiples of 128"),
        ("w4a8", moe(width=384), "multiples of 256"),
        ("w4a8", moe(float_label="FP16"), "BF16"),
        ("mxfp4", moe(model_type="gpt_oss"), "weight-only MXFP4"),
    ],
)
def test_experts_that_a_kernel_cannot_take_are_refused_with_the_cause(name, model, cause):
    found = errors(only("routed_experts", name), model, gpu="H100")
    assert found
    assert all(cause in error.message for error in found)


def test_a_block_of_fp8_weights_cannot_span_two_fused_layers():
    model = build.structure(blocks=1, width=256, mlp=320)
    (error,) = errors(Recipe(format="bf16", modules={"*.[gu]*_proj": "fp8-block"}), model)
    assert (error.code, "layers that runtimes fuse" in error.message) == ("width", True)


@pytest.mark.parametrize(
    ("name", "vocabulary", "ranks", "loads"),
    [
        ("int4", 1000, 1, True),
        ("int4", 1001, 1, False),
        ("w3a16", 1000, 1, False),
        ("w3a16", 1056, 1, True),
        ("w3a16", 1056, 2, False),
    ],
)
def test_a_heads_zero_points_must_fill_whole_words(name, vocabulary, ranks, loads):
    model = build.structure(vocabulary=vocabulary)
    assert not errors(only("head", name), model, tensor_parallel=ranks)
    found = errors(only("head", name, symmetric=False), model, tensor_parallel=ranks)
    assert ["zero points" in error.message for error in found] == ([] if loads else [True])


@pytest.mark.parametrize(
    ("width", "mlp", "refused"),
    [(576, 1536, "q k v o"), (576, 1600, "q k v o down"), (256, 96, "down"), (256, 192, "")],
)
def test_sglangs_integer_kernel_needs_whole_tiles(width, mlp, refused):
    model, recipe = build.structure(blocks=1, width=width, mlp=mlp), Recipe(format="w8a16")
    assert not errors(recipe, model, runtime="vllm")
    modules = [name for each in errors(recipe, model, runtime="sglang") for name in each.modules]
    assert [name.rpartition(".")[2].removesuffix("_proj") for name in modules] == refused.split()


@pytest.mark.parametrize(
    ("name", "gpu", "twin"), [("w4a8-int8", "A100", "int4"), ("mxfp8", "H100", "w8a16")]
)
def test_activations_that_are_left_in_floats_save_no_time(name, gpu, twin):
    model, on = build.structure(blocks=1, width=4096, mlp=4096), Deployment(gpu=gpu)
    recipes = Recipe(format=name), Recipe(format=twin)
    assert [each.code for each in check_recipe(recipes[0], model, on)] == ["weight-only-fallback"]
    first, second = (cost_of(resolve_recipe(each, model, on), model, on) for each in recipes)
    assert first.throughput.prefill_ms >= second.throughput.prefill_ms


@pytest.mark.parametrize("name", ["mxfp4", "mxfp8", "w4a8", "w4a8-int8", "fp8-block"])
def test_another_tools_checkpoint_is_timed_as_ours_in_the_same_format(name):
    assert pricing_format(scheme_of(name, 64)) == name


@pytest.mark.parametrize(
    ("runtime", "model_type", "loads"),
    [
        ("vllm", "gemma3_text", True),
        ("sglang", "gemma3_text", False),
        ("vllm", "lfm2", False),
        ("sglang", "lfm2", True),
    ],
)
def test_a_head_is_untied_only_for_a_class_that_reads_the_setting(runtime, model_type, loads):
    model = build.structure().model_copy(update={"model_type": model_type})
    found = errors(only("head", "w8a16"), model, runtime=runtime)
    assert ["from the embedding" in error.message for error in found] == ([] if loads else [True])


def test_an_untied_head_reads_fewer_bytes_and_stores_more():
    model, on = build.structure(width=128, vocabulary=1000), Deployment()
    tied, untied = (
        cost_of(resolve_recipe(Recipe(format="int4", families=each), model, on), model, on)
        for each in ({}, {"head": "w8a16"})
    )
    packed = 1000 * 128 + 1000 * 2
    assert tied.active_bytes - untied.active_bytes == pytest.approx(2 * 128_000 - packed, abs=20)
    assert untied.checkpoint_bytes - tied.checkpoint_bytes == pytest.approx(packed, abs=300)


def test_zero_points_change_an_identity_only_where_a_format_takes_them():
    def identities(name):
        recipes = (Recipe(format=name, symmetric=each) for each in (True, False))
        return {
            identity(resolve_recipe(r, moe(), Deployment()), build.CALIBRATION) for r in recipes
        }

    assert (len(identities("int4")), len(identities("fp8"))) == (2, 1)
    findings = check_recipe(Recipe(format="fp8", symmetric=False), moe(), Deployment())
    assert [finding.code for finding in findings] == ["symmetric-unused"]
    assert (
        "symmetric" not in resolve_recipe(Recipe(format="int4"), moe(), Deployment()).model_dump()
    )


def test_a_transform_that_fits_no_format_leaves_the_rounding_after_it():
    recipe = Recipe(format="fp8", algorithm="awq+hessian-gptq")
    assert resolve_recipe(recipe, moe(), Deployment()).algorithm == "hessian-gptq"


@pytest.mark.parametrize("name", DIRECT)
def test_a_written_modelopt_recipe_plans_the_same_checkpoint(name):
    model = build.structure(blocks=1, width=256)
    resolved = resolve_recipe(Recipe(format=name, symmetric=False), model, Deployment())
    recipe, findings = to_recipe(parse_recipe(write_recipe("It", resolved, None), "it.yaml"), model)
    assert (resolve_recipe(recipe, model, Deployment()), findings) == (resolved, ())


@pytest.mark.parametrize(
    ("settings", "formats"),
    [
        (
            {"objective": "throughput", "runtime": "sglang", "gpu": "B200"},
            "nvfp4 int4 mxfp4 w4a16-nvfp4 fp8 fp8-block fp8-channel int8 w8a16 bf16",
        ),
        (
            {"objective": "memory", "runtime": "trtllm", "gpu": "H100"},
            "int4 fp8 fp8-block fp8-channel bf16",
        ),
    ],
)
def test_the_family_any_has_all_that_the_runtime_and_gpu_load(settings, formats):
    assert formats_of("any", Objective(**settings)) == tuple(formats.split())
