import pytest
from hypothesis import given
from hypothesis import strategies as st

from quantfront.core.checkpoints.checks.against_recipe import check_coverage, check_size
from quantfront.core.deployment.resolved_recipe import ResolvedRecipe, resolve_recipe
from quantfront.core.planning.allocation import MixedPrecisionAllocator
from quantfront.core.planning.state import PlannerInput
from quantfront.core.quantization.formats import FORMATS, scheme_of
from quantfront.core.quantization.recipe import Recipe, module_formats
from tests.support.build import CALIBRATION, sensitivity, structure, target

ONE_BLOCK, MODEL = structure(blocks=1), structure()
LINEAR_WEIGHTS = 4 * 64 * 64 + 3 * 64 * 256
HEAD_ROW_AND_NORMS = 2 * (1000 * 64 + 64 + 100)
PRESET = Recipe(format="w4a16-nvfp4")


def known(model=MODEL, **options):
    return PlannerInput(target(**options), model)


def menu(base=PRESET, **options):
    return MixedPrecisionAllocator(base, target(**options), MODEL, sensitivity(MODEL))


@pytest.mark.parametrize(
    ("name", "linear_bytes"),
    [
        ("bf16", LINEAR_WEIGHTS * 2),
        ("fp8", LINEAR_WEIGHTS + 7 * 8),
        ("fp8-channel", LINEAR_WEIGHTS + (5 * 64 + 2 * 256) * 4),
        ("int8", LINEAR_WEIGHTS + (5 * 64 + 2 * 256) * 2),
        ("int4", LINEAR_WEIGHTS // 2 + LINEAR_WEIGHTS // 64 * 2 + 7 * 16),
        ("w4a16-nvfp4", LINEAR_WEIGHTS // 2 + LINEAR_WEIGHTS // 16 + 7 * 4),
        ("nvfp4", LINEAR_WEIGHTS // 2 + LINEAR_WEIGHTS // 16 + 7 * 8),
    ],
)
def test_active_bytes_count_scales_the_head_and_one_embedding_row(name, linear_bytes):
    cost = known(ONE_BLOCK).cost(Recipe(format=name))
    assert (cost.decoder_bytes, cost.active_bytes) == (
        linear_bytes,
        linear_bytes + HEAD_ROW_AND_NORMS,
    )


def test_a_group_overrides_its_family_and_moves_as_one():
    qkv = "model.layers.0.self_attn.q_proj+k_proj+v_proj"
    recipe = Recipe(format="nvfp4", families={"attention": "fp8"}, groups={qkv: "bf16"})
    assert (
        list(module_formats(recipe, ONE_BLOCK).values()) == ["bf16"] * 3 + ["fp8"] + ["nvfp4"] * 3
    )


def test_the_first_and_last_blocks_can_be_kept():
    recipe = PRESET.but(keep_first_blocks=1, keep_last_blocks=2, modules={"*": "fp8"})
    formats = module_formats(recipe, structure(tied=False))
    assert list(formats.values()) == ["bf16"] * 7 + ["fp8"] * 21 + ["bf16"] * 14


@given(
    st.dictionaries(
        st.sampled_from([m.name for m in MODEL.decoder]), st.sampled_from(list(FORMATS))
    )
)
def test_no_recipe_splits_a_fused_group_or_lowers_a_module(modules):
    formats = module_formats(PRESET.but(modules=modules), MODEL)
    assert all(len({formats[m.name] for m in members}) == 1 for members in MODEL.groups().values())
    assert all(
        FORMATS[formats[name]].bits >= FORMATS[asked].bits for name, asked in modules.items()
    )


def test_identity_is_what_a_recipe_resolves_to():
    identity = known(ONE_BLOCK).identity
    fp8, gptq = Recipe(format="fp8"), PRESET.but(algorithm="gptq")
    other, batched = (CALIBRATION.model_copy(update=each) for each in ({"seed": 1}, {"batch": 2}))
    for one, same in [
        (fp8, Recipe(format="nvfp4", families={"attention": "fp8", "mlp": "fp8"})),
        (fp8, fp8.but(algorithm="awq", group_size=32, calibration=batched)),
        (PRESET, PRESET.but(calibration=other)),
        (Recipe(format="int4"), Recipe(format="int4", group_size=64)),
    ]:
        assert identity(one) == identity(same)
    distinct = [
        fp8,
        fp8.but(calibration=other),
        fp8.but(kv_cache="fp8"),
        PRESET,
        gptq,
        gptq.but(calibration=other),
    ]
    assert len(set(map(identity, distinct))) == len(distinct)


@pytest.mark.parametrize(
    ("runtime", "recipe", "dialect"),
    [
        ("vllm", PRESET.but(families={"attention": "fp8"}), "modelopt"),
        ("vllm", PRESET.but(families={"attention": "int8"}), "compressed-tensors"),
        ("sglang", Recipe(format="fp8-channel"), "compressed-tensors"),
        ("TensorRT-LLM", Recipe(format="int4"), "modelopt"),
    ],
)
def test_the_dialect_is_one_that_the_runtime_loads(runtime, recipe, dialect):
    assert resolve_recipe(recipe, MODEL, target(runtime=runtime)).dialect == dialect


@given(st.integers(18, 64))
def test_an_allocation_fits_its_budget_and_beats_the_greedy_one(quarter_bits):
    bits, choices = quarter_bits / 4, menu()
    best, greedy = choices.allocate(bits), choices.protect_within(bits)
    assert bits - 0.7 < known().cost(best).bits <= bits + 1e-6 >= known().cost(greedy).bits
    scores = [
        choices.score(dict.fromkeys(MODEL.groups(), r.format) | r.groups) for r in (best, greedy)
    ]
    assert scores[0] <= scores[1] * 1.001


def test_an_allocation_keeps_overrides_and_the_resident_cap():
    pinned = menu(PRESET.but(families={"attention": "bf16"}, keep_last_blocks=1))
    recipe = pinned.allocate(9.5)
    assert recipe.groups
    assert not [group for group in recipe.groups if "self_attn" in group or ".5." in group]
    assert (known().cost(recipe).bits <= 9.5, pinned.allocate(8)) == (True, None)
    cap = known().cost(menu().allocate(6)).checkpoint_bytes
    assert known().cost(menu(max_resident_gb=cap / 1e9).allocate(8)).bits == pytest.approx(
        6, abs=0.1
    )


def test_the_most_sensitive_groups_for_their_size_are_protected_first():
    scores = sensitivity(MODEL).scores
    (first,) = menu().protect(1).groups
    assert scores[first]["w4a16-nvfp4"] == max(
        s["w4a16-nvfp4"] for g, s in scores.items() if "o_proj" in g
    )
    assert len(menu().protect(5).groups) == 5


def test_a_width_that_does_not_fit_is_refused_before_calibration():
    errors = known(structure(blocks=1, mlp=100)).errors
    (finding,) = errors(Recipe(format="nvfp4"))
    assert (finding.code, finding.modules) == ("width", ("model.layers.0.mlp.down_proj",))
    assert errors(Recipe(format="fp8")) == ()


@pytest.mark.parametrize(
    ("stored", "cache", "blocked"),
    [
        (scheme_of("int4", 32), "fp8", False),
        (scheme_of("int4", 64), "fp8", True),
        (scheme_of("fp8"), "fp8", True),
        (None, "fp8", True),
        (scheme_of("int4", 32), "bf16", True),
    ],
)
def test_what_is_stored_must_be_what_was_planned(stored, cache, blocked):
    name = MODEL.decoder[0].name
    resolved = ResolvedRecipe(formats={name: "int4"}, group_size=32, kv_cache="fp8")
    findings = check_coverage(resolved, MODEL, {name: stored} if stored else {}, cache)
    assert [finding.code for finding in findings] == ["coverage"] * blocked


@pytest.mark.parametrize(
    ("stored", "predicted", "blocked"),
    [(50, 50, False), (52, 50, True), (48, 50, True), (99, None, False), (100, None, True)],
)
def test_the_size_gate(stored, predicted, blocked):
    assert [finding.code for finding in check_size(stored, 100, predicted)] == ["size"] * blocked
