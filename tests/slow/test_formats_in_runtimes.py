"""vLLM and SGLang load each format and release, just where `plan` and `inspect` say they do."""

import re

import pytest

from quantfront.core.base import errors_in
from quantfront.core.checkpoints.inspection import group_tensors, inspect
from quantfront.core.deployment.destination import Destination
from quantfront.core.deployment.preflight import check_recipe
from quantfront.core.deployment.target import Deployment
from quantfront.core.quantization.recipe import Recipe
from quantfront.interop.checkpoints.reader import read_checkpoint
from quantfront_worker.engine.model.structure import read_structure
from tests.runtimes import released
from tests.runtimes.asking import load
from tests.runtimes.corpus import save_source
from tests.support.engine import build, resolved_for
from tests.support.needs import runtimes_python

_WIDE = {"hidden_size": 256, "intermediate_size": 256, "num_hidden_layers": 1}
_TIED = {"tie_word_embeddings": True}
SOURCES = {
    "llama": ("llama", _WIDE | _TIED),
    "qwen2_moe": ("qwen2_moe", _WIDE | {"moe_intermediate_size": 256}),
    "deepseek_v3": ("deepseek_v3", {}),
    "odd vocabulary": ("llama", _WIDE | _TIED | {"vocab_size": 259}),
    **{name: (name, _TIED) for name in ("qwen3", "gemma4_text", "qwen3_vl", "llava", "granitemoe")},
}
_EVERYWHERE = ("mxfp4", "mxfp8", "w4a8-int8", "w5a16", "w8a16", "int4+zp", "w3a16+zp")
# A source, the module families that are quantized, and their format. "+zp" adds zero points.
CASES = [
    *(("llama", "attention mlp head", name) for name in _EVERYWHERE),
    *(("llama", "attention mlp", name) for name in ("fp8-block", "w4a8")),
    *(("qwen2_moe", "routed_experts", name) for name in (*_EVERYWHERE, "fp8-block", "w4a8")),
    ("llama", "head", "fp8-block"),
    ("deepseek_v3", "routed_experts", "mxfp4"),
    *(("odd vocabulary", "head", name) for name in ("w8a16", "int4+zp")),
    *((source, "head", "w8a16") for source in ("qwen3", "gemma4_text", "llava", "granitemoe")),
    *((source, "head", "nvfp4") for source in ("llama", "qwen3_vl")),
]
# SGLang loads these experts, but would round their activations to FP8 and not to INT8.
LOADS_AS_ANOTHER = ("sglang", "qwen2_moe", "routed_experts", "w4a8-int8")
# Each released model and recipe, and whether SGLang loads its export. vLLM loads them all.
IN_SGLANG = {
    ("gpt_oss", "int4"): False,
    ("gpt-oss MXFP4", "fp8 attention"): False,
    ("llama4", "nvfp4"): False,
    ("llama4", "nvfp4 experts of block 1"): True,
    ("nemotron_h", "nvfp4"): True,
    ("kimi_k2", "fp8"): False,
    ("Kimi-K2.5 INT4", "fp8-channel attention"): True,
    ("DeepSeek-V3 FP8", "nvfp4"): False,
    ("DeepSeek-V3 FP8", "int4 experts and drafts"): True,
    ("GLM-5 FP8", "nvfp4 experts"): True,
    ("MiniMax-M2 FP8", "nvfp4 experts"): True,
    ("DeepSeek-V4", "nvfp4 shared experts"): False,
}
WITH_DRAFT = ("DeepSeek-V3 FP8", "int4 experts and drafts")
# SGLang gives a draft model the decoder's own embedding and head.
_SHARED_WITH_THE_DECODER = re.compile(r"(model\.embed_tokens|lm_head)\.weight")


def recipe_of(families, name):
    formats = dict.fromkeys(families.split(), name.removesuffix("+zp"))
    return Recipe(format="bf16", families=formats, symmetric=not name.endswith("+zp"))


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    runtimes_python()
    folder = tmp_path_factory.mktemp("formats")
    for name, (model, settings) in SOURCES.items():
        save_source(folder / name / "source", model, **settings)
    for name, *case in CASES:
        source = folder / name / "source"
        build(source, resolved_for(source, recipe_of(*case)), folder.joinpath(name, *case))
    for model, recipe in IN_SGLANG:
        if not (source := folder / model / "source").exists():
            released.save_source(source, model)
        build(source, resolved_for(source, released.RECIPES[recipe]), folder / model / recipe)
    return folder


@pytest.fixture(scope="module")
def faults(runtime, root, tmp_path_factory):
    """By case, by released model and recipe, and under "draft" for that of `WITH_DRAFT`."""
    cases = {key: (root.joinpath(*key), False) for key in (*CASES, *IN_SGLANG)}
    cases["draft"] = root.joinpath(*WITH_DRAFT), True
    answers = load(runtime, cases, tmp_path_factory.mktemp(runtime))
    for case in CASES:  # SGLang gives all MXFP4 experts biases, which start as zeros
        if all(name.endswith("_weight_bias") for name in answers[case].get("unwritten", ())):
            answers[case].pop("unwritten", None)
    return answers


@pytest.mark.parametrize("case", CASES, ids=" ".join)
def test_just_what_the_runtime_cannot_load_is_refused(runtime, root, faults, case):
    source, *recipe = case
    on = Deployment(runtime=runtime, gpu="H100")
    planned = check_recipe(recipe_of(*recipe), read_structure(root / source / "source"), on)
    inspected = inspect(group_tensors(read_checkpoint(root.joinpath(*case))), Destination.of(on))
    is_refused = bool(faults[case]) or (runtime, *case) == LOADS_AS_ANOTHER
    errors = errors_in(planned), errors_in(inspected.findings)
    assert [bool(each) for each in errors] == [is_refused] * 2, (faults[case], errors)


@pytest.mark.parametrize(("model", "recipe"), IN_SGLANG)
def test_a_plan_refuses_just_the_releases_that_do_not_load(runtime, root, faults, model, recipe):
    structure = read_structure(root / model / "source")
    on = Deployment(runtime=runtime)
    errors = errors_in(check_recipe(released.RECIPES[recipe], structure, on))
    if runtime == "vllm" or IN_SGLANG[model, recipe]:
        assert (faults[model, recipe], errors) == ({}, ())
    else:
        assert faults[model, recipe]
        assert "runtime" in {error.code for error in errors}


def test_a_quantized_draft_block_loads(faults):
    found = faults["draft"]
    assert found.keys() <= {"unwritten"}
    assert all(map(_SHARED_WITH_THE_DECODER.fullmatch, found.get("unwritten", ())))
