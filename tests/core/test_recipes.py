import pytest
from hypothesis import given
from hypothesis import strategies as st

from quantfront.core.allocation import allocate
from quantfront.core.cost import cost_of
from quantfront.core.gates import StoredModule, gate_checkpoint, gate_plan
from quantfront.core.number_formats import ladder
from quantfront.core.recipe import Recipe, identity, resolve
from tests.support.build import CALIBRATION, sensitivity, structure

ONE_BLOCK = structure(blocks=1)
LINEAR_WEIGHTS = 4 * 64 * 64 + 3 * 64 * 256
HEAD_ROW_AND_NORMS = 2 * (1000 * 64 + 64 + 100)


@pytest.mark.parametrize(
    ("name", "linear_bytes"),
    [
        ("bf16", LINEAR_WEIGHTS * 2),
        ("fp8", LINEAR_WEIGHTS + 7 * 8),
        ("w4a16-nvfp4", LINEAR_WEIGHTS // 2 + LINEAR_WEIGHTS // 16 + 7 * 4),
        ("nvfp4", LINEAR_WEIGHTS // 2 + LINEAR_WEIGHTS // 16 + 7 * 8),
    ],
)
def test_active_bytes_count_scales_the_head_and_one_embedding_row(name, linear_bytes):
    assert cost_of(Recipe(format=name), ONE_BLOCK).active_bytes == linear_bytes + HEAD_ROW_AND_NORMS


def test_a_group_overrides_its_family_and_moves_as_one():
    qkv = "model.layers.0.self_attn.q_proj+k_proj+v_proj"
    recipe = Recipe(format="nvfp4", families={"attention": "fp8"}, groups={qkv: "bf16"})
    assert list(resolve(recipe, ONE_BLOCK).values()) == ["bf16"] * 3 + ["fp8"] + ["nvfp4"] * 3


def test_identity_is_what_a_recipe_resolves_to():
    spelt_out = Recipe(format="nvfp4", families={"attention": "fp8", "mlp": "fp8"})
    fp8, weight_only = Recipe(format="fp8"), Recipe(format="w4a16-nvfp4")
    other = CALIBRATION.model_copy(update={"text": "other"})
    assert identity(spelt_out, ONE_BLOCK, CALIBRATION) == identity(fp8, ONE_BLOCK, CALIBRATION)
    assert identity(fp8, ONE_BLOCK, other) != identity(fp8, ONE_BLOCK, CALIBRATION)
    assert identity(weight_only, ONE_BLOCK, other) == identity(weight_only, ONE_BLOCK, CALIBRATION)


@given(st.integers(18, 64))
def test_an_allocation_fits_its_budget_and_uses_it(quarter_bits):
    model = structure()
    recipe = allocate(model, sensitivity(model), ladder("w4a16-nvfp4"), quarter_bits / 4)
    assert quarter_bits / 4 - 0.7 < cost_of(recipe, model).bits <= quarter_bits / 4 + 1e-6


def test_a_width_that_does_not_fit_is_refused_before_calibration():
    model = structure(blocks=1, mlp=100)
    (finding,) = gate_plan(Recipe(format="nvfp4"), model)
    assert (finding.code, finding.modules) == ("width", ("model.layers.0.mlp.down_proj",))
    assert gate_plan(Recipe(format="fp8"), model) == ()


@pytest.mark.parametrize(
    ("module", "codes"),
    [
        (StoredModule(stored="fp8", declared="fp8", scales_valid=True), []),
        (StoredModule(stored="bf16", declared="bf16", scales_valid=True), ["coverage"]),
        (StoredModule(stored="fp8", declared="bf16", scales_valid=True), ["declared-format"]),
        (StoredModule(stored="fp8", declared="fp8", scales_valid=False), ["scale"]),
        (None, ["coverage"]),
    ],
)
def test_the_checkpoint_gate(module, codes):
    findings = gate_checkpoint({"a": "fp8"}, {"a": module} if module else {})
    assert [finding.code for finding in findings] == codes
