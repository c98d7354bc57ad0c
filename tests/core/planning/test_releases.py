"""Recipes, costs and whole searches for a model that was released quantized."""

import pytest

from quantfront.core.deployment.modelopt_rules import ModelOptRecipe, QuantizerRule, to_recipe
from quantfront.core.planning.allocation import MixedPrecisionAllocator, usable_formats
from quantfront.core.quantization.naming import name_of
from quantfront.core.quantization.recipe import Recipe, baseline_recipe
from quantfront.core.quantization.schemes import NVFP4
from quantfront.core.search.resolution import cost_recipe
from quantfront.core.structure import Structure
from quantfront.interop.modelopt.recipe_writer import quantizer_entries
from tests.support import build
from tests.support.planner import CLEAR_FAIL, CLEAR_PASS, Search, decoder_only

FLOAT = build.structure(width=256, mlp=1024, tied=False)
FP8 = build.released(FLOAT, build.BLOCK_FP8)
# As in Kimi K2.5 and gpt-oss, only the largest family is quantized.
INT4 = build.released(FLOAT, build.PACKED_INT4, ["mlp"])
MXFP4 = build.released(FLOAT, build.MXFP4, ["mlp"])
Q, UP = "model.layers.0.self_attn.q_proj", "model.layers.0.mlp.up_proj"


def costed(recipe, model, **target):
    return cost_recipe(recipe, model, build.target(**target))


def findings(recipe, model, **target):
    return {each.code: each for each in costed(recipe, model, **target).findings}


@pytest.mark.parametrize(
    ("model", "name", "label", "bits"),
    [
        (FLOAT, "bf16", "BF16", 16),
        (FP8, "fp8-block", "block FP8 release", 8 + 32 / 128**2),
        (INT4, "int4", "INT4 release", (16 + 3 * 4.5) / 4),
        (MXFP4, "mxfp4", "MXFP4 release", (16 + 3 * 4.25) / 4),
    ],
)
def test_the_baseline_is_named_and_priced_as_released(model, name, label, bits):
    model = Structure.model_validate_json(model.model_dump_json())
    assert (model.baseline_format, model.baseline_label) == (name, label)
    assert costed(baseline_recipe(model), model).cost.bits == pytest.approx(bits)


def test_for_a_float_source_the_setting_source_builds_what_bf16_does():
    first, second = (Recipe(format="fp8", families={"mlp": n}) for n in ("source", "bf16"))
    assert costed(first, FLOAT).identity == costed(second, FLOAT).identity
    assert name_of(first, FLOAT) == "FP8, MLP in BF16"
    assert costed(first, FP8).identity != costed(second, FP8).identity
    assert name_of(first, FP8) == "FP8, MLP as released"


def test_kept_blocks_stay_as_released_and_bf16_dequantizes():
    recipe = Recipe(format="nvfp4", keep_last_blocks=5, families={"attention": "bf16"})
    found = costed(recipe, FP8)
    resolved = found.resolved

    assert set(resolved.kept) == {m.name for m in FP8.decoder if m.block}
    assert set(resolved.to_quantize) == {
        m.name for m in FP8.decoder if m.block == 0 and m.family == "mlp"
    }
    assert (resolved.formats[Q], resolved.dialect) == ("bf16", "compressed-tensors")
    assert len(quantizer_entries(resolved)) == 1 + 2 * 3
    assert list(found.coverage) == ["NVFP4", "block FP8 as released", "BF16"]
    assert [(each.code, len(each.modules)) for each in found.findings] == [("no-saving", 4)]


def test_a_quantized_module_that_no_recipe_can_quantize_is_kept():
    indexer = build.classify("model.layers.0.self_attn.indexer.wk", (128, 256), "linear")
    model = build.released(build.structure(extra=[indexer]), build.BLOCK_FP8, ["mlp", "other"])
    assert costed(Recipe(format="nvfp4"), model).resolved.kept == (indexer.name,)


def test_a_fused_group_is_kept_whole():
    recipe = Recipe(format="nvfp4", modules={Q: "source"})
    assert len(costed(recipe, FP8).resolved.kept) == 3
    assert "is as released, not NVFP4" in findings(recipe, FP8)["split-group"].message


def test_what_a_modelopt_recipe_leaves_alone_is_kept():
    rule = QuantizerRule(pattern="*mlp*weight_quantizer", numerics="NVFP4", args=NVFP4)
    recipe, _ = to_recipe(ModelOptRecipe(rules=(rule,), algorithm="max"), FP8)
    assert recipe == Recipe(format="w4a16-nvfp4", families={"attention": "source"})


def test_a_recipe_that_only_dequantizes_is_refused():
    assert findings(Recipe(format="bf16"), FP8)["no-coverage"].severity == "error"


def test_the_runtime_must_load_what_is_kept():
    recipe = Recipe(format="nvfp4", families={"mlp": "source"})
    assert "runtime" not in findings(recipe, INT4, gpu="B200")
    refusal = findings(recipe, INT4, runtime="trtllm", gpu="B200")["runtime"]
    assert "cannot load the source's INT4 MLP from compressed-tensors" in refusal.message
    assert UP in refusal.modules


def test_tensor_parallelism_must_not_cut_a_kept_block():
    recipe = Recipe(format="fp8", families={"attention": "source"})
    assert "width" not in findings(recipe, FP8, tensor_parallel=2)
    refusal = findings(recipe, FP8, tensor_parallel=4)["width"]
    assert {name.rpartition(".")[2] for name in refusal.modules} == {"q_proj", "o_proj"}
    assert refusal.fix.startswith("Use a tensor-parallel size of 1 or 2")


def test_an_allocation_falls_back_to_the_source_at_its_own_bits():
    target = build.target()
    formats = usable_formats(target, FP8)
    allocator = MixedPrecisionAllocator(target.preset, target, FP8, build.sensitivity(FP8, formats))

    assert formats == ("w4a16-nvfp4", "source")
    assert allocator.ceiling == pytest.approx(8, abs=0.01)
    recipe = allocator.allocate(6)
    assert set(recipe.groups.values()) == {"source"}
    assert 5.8 < costed(recipe, FP8).cost.bits <= 6


def test_a_family_that_cannot_beat_the_release_is_refused_before_the_baseline_is_scored():
    model = build.released(decoder_only(width=256, mlp=1024), build.BLOCK_FP8)
    search = Search(lambda *_: CLEAR_PASS, model, family="fp8")

    assert (search.plan.stop.state, search.entries) == ("blocked", [])
    assert search.plan.stop.reason.startswith("FP8 cannot beat the block FP8 release")
    assert "formats: nvfp4, w4a16-nvfp4, int4" in search.plan.stop.reason


def test_a_family_that_cannot_beat_the_decoder_still_varies_the_head_and_the_cache():
    search = Search(lambda *_: CLEAR_PASS, FP8, family="fp8", context_length=512)

    assert search.names[1:] == [
        "As released, FP8 KV cache",
        "As released, output head in W8A16, FP8 KV cache",
    ]
    assert search.plan.recommended == 2
    assert "Search a family with one of these formats: nvfp4" in search.plan.stop.reason


def test_where_the_head_fails_too_no_sensitivity_is_scored():
    search = Search(lambda *_: CLEAR_FAIL, FP8, family="fp8")

    assert search.names[1:] == ["As released, output head in W8A16"]
    assert (search.plan.stop.state, search.plan.recommended) == ("finished", None)
    assert search.scorings == 0


def test_a_releases_float_head_is_quantized_once_its_decoder_passes():
    search = Search(lambda *_: CLEAR_PASS, FP8)
    assert search.best.name == "W4A16 NVFP4, output head in W4A16 NVFP4"


def test_a_recipe_that_keeps_every_module_is_refused_in_the_releases_terms():
    recipe = Recipe(format="fp8", keep_first_blocks=6)
    assert "no module of the block FP8 release" in findings(recipe, FP8)["no-coverage"].message


@pytest.mark.parametrize(
    ("model", "family", "objective"),
    [
        (FP8, "nvfp4", "throughput"),
        (INT4, "w4a16-nvfp4", "memory"),
        (INT4, "int4-awq", "memory"),
        (MXFP4, "int8", "memory"),
    ],
)
def test_no_proposal_makes_any_module_cost_more_than_as_released(model, family, objective):
    def flips(search, recipe, *_):
        release = search.bits(baseline_recipe(model))
        return CLEAR_PASS if search.bits(recipe) > 0.85 * release else CLEAR_FAIL

    search = Search(flips, model, family=family, objective=objective, gpu="H100", candidates=8)

    baseline, *others = search.entries
    assert search.names[0].endswith(" release")
    assert others
    for entry in others:
        assert entry.estimate < baseline.estimate
        if objective == "memory":
            assert "no-saving" not in findings(entry.recipe, model, family=family)


def test_a_search_finds_a_mix_of_its_format_and_the_release():
    search = Search(lambda s, r, *_: CLEAR_PASS if s.bits(r) > 6 else CLEAR_FAIL, FP8)

    assert search.names[:2] == ["Block FP8 release", "W4A16 NVFP4 preset"]
    assert set(search.best.recipe.groups.values()) == {"source"}
    assert 6 < search.bits(search.best.recipe) < 6.5


def test_experts_that_are_already_as_small_are_left_alone():
    search = Search(lambda *_: CLEAR_PASS, INT4)

    assert search.names[1:3] == [
        "FP8 reference, MLP as released",
        "W4A16 NVFP4 preset, MLP as released",
    ]
    assert all(entry.recipe.families["mlp"] == "source" for entry in search.entries[1:])


def test_a_width_that_no_group_size_fits_is_blamed_on_the_ranks():
    model = build.structure(width=192, mlp=192)
    refusal = findings(Recipe(format="int4"), model, tensor_parallel=4)["width"]
    assert "multiples of 32" in refusal.message
    assert refusal.fix == "Use a tensor-parallel size of 1 or 2."
