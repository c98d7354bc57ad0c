"""The gates on an export from a quantized release, which is then damaged."""

import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from quantfront.core.checkpoints.checks.against_recipe import fault_kind
from quantfront.core.quantization.recipe import Recipe
from quantfront.interop.checkpoints.reader import write_index
from tests.support.engine import edit_tensors, exported, gate_errors, resolved_for
from tests.support.models import add_draft_block, all_tensors, save_architecture
from tests.support.released import save_release, to_block_fp8

pytestmark = pytest.mark.usefixtures("on_cpu")
KEPT, DRAFT = "model.layers.1.mlp.experts.2.up_proj", "model.layers.2"
RECIPE = Recipe(
    format="source",
    families={"attention": "int8"},
    modules={f"{DRAFT}.self_attn.o_proj": "int8", f"{DRAFT}.self_attn.q_b_proj": "bf16"},
)


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    source, out = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("out")
    add_draft_block(save_architecture(source, "deepseek_v3"))
    return source, out, exported(to_block_fp8(source, block=32), RECIPE, out)


def doubled(tensor):
    return tensor * 2


def with_one_code_changed(tensor):
    codes = tensor.clone()
    codes.view(torch.uint8)[-1, -1] ^= 1
    return codes


def test_kept_quantized_and_dequantized_modules_pass_together(sound):
    source, out, resolved = sound
    assert gate_errors(out, source, resolved) == ()


@pytest.mark.parametrize(
    ("key", "change", "code", "words"),
    [
        (f"{KEPT}.weight", with_one_code_changed, "kept-tensors", "layers.1.mlp.experts.gate_up"),
        (f"{KEPT}.weight_scale", doubled, "kept-tensors", "differ from the source's"),
        (f"{KEPT}.weight_scale", None, "missing-scale", KEPT),
        (f"{DRAFT}.mlp.experts.0.up_proj.weight_scale", doubled, "draft-tensors", "differs"),
        (f"{DRAFT}.self_attn.q_b_proj.weight", with_one_code_changed, "draft-tensors", "differs"),
        (f"{DRAFT}.self_attn.q_b_proj.weight", None, "draft-tensors", "q_b_proj is missing"),
        (f"{DRAFT}.self_attn.o_proj.weight_scale", doubled, "draft-tensors", "than rounding"),
    ],
)
def test_a_changed_tensor_fails(sound, tmp_path, key, change, code, words):
    source, out, resolved = sound
    shutil.copytree(out, tmp_path, dirs_exist_ok=True)
    for shard in out.glob("*.safetensors"):
        if key in (tensors := load_file(shard)):
            tensor = tensors.pop(key)
            save_file(tensors | ({key: change(tensor)} if change else {}), tmp_path / shard.name)
    write_index(tmp_path)
    found = {error.code: error for error in gate_errors(tmp_path, source, resolved)}
    assert words in found[code].message
    assert fault_kind(found.values()) == "checkpoint"


def test_a_draft_matrix_must_be_in_its_planned_format(sound):
    source, out, _ = sound
    other = RECIPE.but(modules=RECIPE.modules | {f"{DRAFT}.self_attn.o_proj": "fp8-channel"})
    (error,) = gate_errors(out, source, resolved_for(source, other))
    assert (error.code, error.modules) == ("coverage", (f"{DRAFT}.self_attn.o_proj",))


def test_kept_experts_that_the_source_fuses_must_stay_in_their_places(tmp_path):
    source, out = save_release(tmp_path / "source", "mxfp4"), tmp_path / "out"
    resolved = exported(source, Recipe(format="source", families={"attention": "int8"}), out)
    assert gate_errors(out, source, resolved) == ()
    tensors = all_tensors(out)
    one = next(key for key, t in tensors.items() if ".experts.1." in key and t.dim() == 2)
    other = one.replace(".experts.1.", ".experts.2.")
    edit_tensors(out, {one: tensors[other], other: tensors[one]})
    (error,) = gate_errors(out, source, resolved)
    assert (error.code, len(error.modules)) == ("kept-tensors", 1)
