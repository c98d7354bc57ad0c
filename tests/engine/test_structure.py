import shutil

import pytest

from quantfront.core.cost import cost_of
from quantfront.core.gates import gate_plan
from quantfront.core.recipe import Recipe
from quantfront.formats.errors import FormatError
from quantfront_worker.engine.structure import read_structure
from tests.support.needs import shared_file


def structure_of(name, tmp_path):
    shutil.copyfile(shared_file(f"files/config_{name}.json"), tmp_path / "config.json")
    return read_structure(tmp_path)


def refusals(structure):
    return [finding.code for finding in gate_plan(Recipe(format="nvfp4"), structure)]


def test_llama_8b_from_its_config_alone(tmp_path):
    structure = structure_of("llama31_8b", tmp_path)
    parameters = sum(m.parameters for m in structure.modules) + structure.vector_parameters
    assert parameters == 8_030_261_248
    assert [len(members) for members in structure.groups().values()] == [3, 1, 2, 1] * 32
    assert refusals(structure) == []


def test_routed_experts_are_costed_by_their_share_and_refused(tmp_path):
    structure = structure_of("qwen3_30b_a3b", tmp_path)
    assert cost_of(Recipe(format="bf16"), structure).active_bytes / 2 == pytest.approx(3.04e9, 0.01)
    assert refusals(structure) == ["routed-experts"]


def test_the_mla_pair_is_one_group(tmp_path):
    groups = structure_of("deepseek_v3", tmp_path).groups()
    assert len(groups["model.layers.0.self_attn.q_a_proj+kv_a_proj_with_mqa"]) == 2


def test_a_model_with_a_vision_tower_is_refused(tmp_path):
    assert "multimodal" in refusals(structure_of("qwen35_35b_a3b", tmp_path))


def test_a_model_without_linear_layers_is_refused(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "gpt2"}')
    assert refusals(read_structure(tmp_path)) == ["no-coverage"]


@pytest.mark.parametrize(("kind", "cause"), [("t5", "not a causal"), ("novel", "cannot build")])
def test_an_unusable_architecture_is_named(tmp_path, kind, cause):
    (tmp_path / "config.json").write_text(f'{{"model_type": "{kind}"}}')
    with pytest.raises(FormatError, match=cause):
        read_structure(tmp_path)
