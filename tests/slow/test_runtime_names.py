"""vLLM's and SGLang's own code reads checkpoints' configs, and `inspect` foresees what it does."""

import pytest
import torch

from quantfront.core.base import errors_in
from quantfront.core.checkpoints.inspection import group_tensors, inspect
from quantfront.core.deployment.destination import Destination
from quantfront.core.deployment.runtimes import RUNTIMES, Use
from quantfront.core.quantization.recipe import Recipe
from quantfront.interop.checkpoints.reader import read_checkpoint
from tests.runtimes import native
from tests.runtimes.asking import ask
from tests.runtimes.corpus import (
    MODELS,
    RECIPES,
    export_both_dialects,
    save_source,
    with_stored_names_only,
)
from tests.support.engine import exported
from tests.support.models import DRAFT_ARCHITECTURES
from tests.support.needs import runtimes_python

DIALECTS = ("modelopt", "compressed-tensors")
FLOAT_HEADS = {("vllm", "qwen3_next"), ("sglang", "mixtral"), ("sglang", "minimax_m2")}
# SGLang finds these layers' schemes, and then stops at their tensors. So `inspect` refuses them.
NOT_LOADABLE = {
    ("sglang", "deepseek_v3"): ("q_a_proj", "kv_b_proj"),
    ("sglang", "glm4_moe"): ("shared_experts",),
}
# Exports whose configs are left without the runtimes' names, and a module that each then misreads.
INCOMPLETE = {
    ("gemma4_text", "partial"): dict.fromkeys(("vllm", "sglang"), "layers.1.self_attn.q_proj"),
    ("gemma4_text", "mixed"): dict.fromkeys(("vllm", "sglang"), "layers.1.self_attn.q_proj"),
    ("gemma4", "mixed"): {"vllm": "layers.1.self_attn.k_proj", "sglang": "experts.0.up_proj"},
    ("qwen3_5_moe", "partial"): {"vllm": "lm_head"},
    ("minimax_m2", "mixed"): {"vllm": "layers.0.block_sparse_moe.experts.0.w1"},
    ("qwen3_vl", "partial"): {"sglang": "layers.1.self_attn.o_proj"},
    ("llama", "mixed"): {"sglang": "layers.0.mlp.gate_proj"},
    ("llava", "partial"): {"sglang": "encoder.layers.0.self_attn.out_proj"},
    ("mixtral", "partial"): {"sglang": "layers.0.block_sparse_moe.experts.0.w1"},
}
OUTSIDE_THE_DECODER = {
    "mistral": {"embedding": "int4"},
    "qwen3": {"embedding": "int4"},
    "mixtral": {"embedding": "int4"},
    "qwen2_moe": {"router": "w4a16-nvfp4"},
}


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    """Folders, by model, recipe and dialect."""
    runtimes_python()
    root, found = tmp_path_factory.mktemp("exports"), {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.cuda, "is_available", lambda: False)
        for model in MODELS:
            source = save_source(root / model / "source", model)
            for name, recipe in RECIPES.items():
                if model == "gemma2":  # neither runtime's class for it has an output head
                    recipe = recipe.but(families=recipe.families | {"head": "bf16"})
                both = export_both_dialects(source, recipe, root / model / name)
                found |= {(model, name, dialect): folder for dialect, folder in both.items()}
        for model, name in INCOMPLETE:
            folder = root / model / name / "incomplete"
            with_stored_names_only(root / model / "source", RECIPES[name], folder)
            found[model, name, "incomplete"] = folder
        for model, families in OUTSIDE_THE_DECODER.items():
            found[model, "outside", "compressed-tensors"] = folder = root / model / "outside"
            exported(root / model / "source", Recipe(format="int4", families=families), folder)
    others = native.write_all(tmp_path_factory.mktemp("native"))
    return found | {("native", case, "native"): folder for case, folder in others.items()}


@pytest.fixture(scope="module")
def misread(runtime, exports, tmp_path_factory):
    """By an export's key, and that key with "draft" for its draft block."""
    cases = {
        key: (folder, False)
        for key, folder in exports.items()
        if runtime == "vllm" or key[1] != "outside"  # SGLang has no such methods at all
    }
    for key, folder in exports.items():
        if key[0] in DRAFT_ARCHITECTURES and key[2] in DIALECTS:
            cases[*key, "draft"] = folder, True
    return ask(runtime, cases, tmp_path_factory.mktemp(runtime))


def findings(folder, runtime):
    return inspect(group_tensors(read_checkpoint(folder)), Destination(runtime=runtime)).findings


def refused_modules(folder, runtime):
    errors = errors_in(findings(folder, runtime))
    assert all(error.modules for error in errors)
    return {name for error in errors for name in error.modules}


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("model", MODELS)
def test_every_matrix_gets_the_scheme_that_it_is_stored_in(
    runtime, exports, misread, model, recipe, dialect
):
    if (runtime, model, recipe, dialect) == ("sglang", "qwen3_vl", "mixed", "modelopt"):
        # No names serve here, so a plan takes the other dialect, and the gate refuses this one.
        assert (
            refused_modules(exports[model, recipe, dialect], runtime)
            >= misread[model, recipe, dialect].keys()
            > set()
        )
        uses = {Use("attention", "fp8"), Use("mlp", "w4a16-nvfp4")}
        assert RUNTIMES[runtime].dialect_for(uses, None, model) == "compressed-tensors"
        return
    expected = {"lm_head": "float"} if (runtime, model) in FLOAT_HEADS else {}
    assert misread[model, recipe, dialect] == expected
    refused = refused_modules(exports[model, recipe, dialect], runtime)
    not_loadable = set(NOT_LOADABLE.get((runtime, model), ()))
    assert {name for name in refused if not_loadable.isdisjoint(name.split("."))} == set(expected)


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("model", DRAFT_ARCHITECTURES)
def test_a_draft_block_is_built_in_floats(runtime, exports, misread, model, recipe, dialect):
    found = misread[model, recipe, dialect, "draft"]
    codes = {finding.code for finding in findings(exports[model, recipe, dialect], runtime)}
    if (runtime, model) == ("sglang", "qwen3_next"):  # no config can tell it from block 0
        assert found and all(name.startswith("mtp.layers.0.") for name in found)
        assert "draft-misread" in codes
    else:
        assert found == {}
        assert "draft-misread" not in codes


@pytest.mark.parametrize(("model", "recipe"), INCOMPLETE)
def test_a_config_with_only_the_stored_names_is_caught(runtime, exports, misread, model, recipe):
    found = misread[model, recipe, "incomplete"]
    if example := INCOMPLETE[model, recipe].get(runtime):
        assert any(name.endswith(example) for name in found)
    assert refused_modules(exports[model, recipe, "incomplete"], runtime) == found.keys()


def test_the_runtime_stops_at_gemma_4s_missing_v_proj(runtime, misread):
    found = misread["gemma4_text", "partial", "incomplete"]["model.layers.1.self_attn.q_proj"]
    assert found.startswith("error: Found different quantization schemes")


@pytest.mark.parametrize("runtime", ["vllm"], indirect=True)
@pytest.mark.parametrize(
    ("model", "in_floats"),
    [
        ("mistral", set()),
        ("qwen3", set()),
        ("mixtral", {"model.embed_tokens"}),
        ("qwen2_moe", {f"model.layers.{b}.mlp.shared_expert_gate" for b in (0, 1)}),
    ],
)
def test_embeddings_and_routers_follow_the_table(runtime, exports, misread, model, in_floats):
    key = model, "outside", "compressed-tensors"
    assert misread[key].keys() == refused_modules(exports[key], runtime) == in_floats


@pytest.mark.parametrize("case", native.DENSE | native.SPARSE)
def test_inspect_names_what_is_misread_in_a_native_checkpoint(runtime, exports, misread, case):
    key = "native", case, "native"
    assert refused_modules(exports[key], runtime) == misread[key].keys(), misread[key]
