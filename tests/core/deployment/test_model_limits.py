"""Plans for models whose class in a runtime loads some layers in few formats."""

import pytest

from quantfront.core.base import errors_in
from quantfront.core.quantization.recipe import Recipe, module_formats
from quantfront.core.search.resolution import cost_recipe
from quantfront.core.structure import classify
from tests.support import build
from tests.support.planner import CLEAR_FAIL, CLEAR_PASS, Search

EXPERTS = [
    classify(f"model.layers.0.mlp.experts.{name}", (4, 256, 256), "experts")
    for name in ("gate_up_proj", "down_proj")
]
LATENT = [
    classify(f"model.layers.0.self_attn.{name}", (256, 256), "linear")
    for name in ("q_a_proj", "kv_a_proj_with_mqa", "kv_b_proj")
]


def model(model_type, extra=EXPERTS):
    built = build.structure(blocks=2, width=256, extra=extra)
    return built.model_copy(update={"model_type": model_type})


GPT_OSS = build.released(model("gpt_oss"), build.MXFP4, ["routed_experts"])


def findings(recipe, structure, **target):
    return cost_recipe(recipe, structure, build.target(**target)).findings


def formats_of(modules, search):
    """Each format that any candidate of the search gives to one of the modules."""
    built = (module_formats(each.recipe, search.model) for each in search.proposals[1:])
    return {formats[module.name] for formats in built for module in modules}


@pytest.mark.parametrize(
    ("model_type", "runtime", "name", "refused"),
    [
        ("gpt_oss", "vllm", "fp8", True),
        ("gpt_oss", "vllm", "int4", False),
        ("llama4", "vllm", "fp8", False),
        ("llama4", "trtllm", "fp8", True),
        ("nemotron_h", "sglang", "int4", True),
        ("nemotron_h", "sglang", "nvfp4", False),
    ],
)
def test_experts_are_refused_where_the_models_class_cannot_load_them(
    model_type, runtime, name, refused
):
    errors = errors_in(findings(Recipe(format=name), model(model_type), runtime=runtime))
    expected = [("runtime", tuple(module.name for module in EXPERTS))] if refused else []
    assert [(each.code, each.modules) for each in errors] == expected


def test_the_planner_gives_such_experts_only_formats_that_load():
    search = Search(lambda *_: CLEAR_PASS, model("gpt_oss"), family="nvfp4")
    assert search.best.recipe.format == "nvfp4"
    assert formats_of(EXPERTS, search) == {"bf16", "w8a16"}


def test_an_allocation_never_raises_experts_to_a_format_that_does_not_load():
    search = Search(lambda *_: CLEAR_FAIL, model("gpt_oss"), family=("int4", "fp8"), candidates=30)
    assert any(each.recipe.groups for each in search.proposals)
    assert formats_of(EXPERTS, search) == {"int4", "bf16"}


def test_only_the_layers_at_fault_are_kept():
    search = Search(
        lambda *_: CLEAR_PASS, model("deepseek_v3", LATENT), family="nvfp4", runtime="sglang"
    )
    formats = module_formats(search.best.recipe, search.model)
    assert [formats[module.name] for module in LATENT] == ["nvfp4", "nvfp4", "bf16"]


def test_gpt_oss_is_searched_for_vllm_with_a_warning_about_its_kernel():
    search = Search(lambda *_: CLEAR_PASS, GPT_OSS, family="fp8")
    (warning,) = findings(search.best.recipe, GPT_OSS)
    assert (warning.code, warning.severity) == ("moe-runner", "warning")
    assert "--moe-backend marlin" in warning.fix


def test_gpt_oss_is_refused_for_sglang_with_the_cause():
    search = Search(lambda *_: CLEAR_PASS, GPT_OSS, family="fp8", runtime="sglang")
    assert len(search.proposals) <= 1
    causes = [each.message for each in findings(Recipe(format="source"), GPT_OSS, runtime="sglang")]
    assert ["only as the release stores them" in each for each in causes] == [True]
