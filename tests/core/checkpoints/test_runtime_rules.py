"""The rules that a plan and an inspection share."""

import json
import math

import pytest

from quantfront.core.base import errors_in
from quantfront.core.deployment.preflight import check_recipe
from quantfront.core.deployment.target import Deployment
from quantfront.core.quantization.recipe import Recipe
from quantfront.core.structure import classify
from tests.support import build
from tests.support.checkpoints import INT4, INT8, compressed, declared, llama, made, with_config
from tests.support.generated_checkpoints import Made, decoder, named

BLOCK = "model.layers.1"
MARLIN = "--moe-runner-backend marlin"


def planned(recipe, extra=(), deployment=None, **model):
    structure = build.structure(tied=False, extra=extra).model_copy(update=model)
    findings = check_recipe(recipe, structure, Deployment(**deployment or {}))
    return {finding.code: finding.severity for finding in findings}


def severities(found):
    return {each["code"]: each["severity"] for each in found["findings"]}


def test_a_whole_llama_has_no_finding(inspect, tmp_path):
    assert inspect(llama(tmp_path), "vllm", "--tp", "4")["findings"] == []


@pytest.mark.parametrize(
    ("heads", "kv_heads", "ranks", "words"),
    [
        (2, 2, 3, "2 attention heads"),
        (12, 3, 2, "3 key-value heads"),
        (12, 3, 4, "3 key-value heads"),
        (12, 3, 3, "64 inputs"),
        (8, 2, 8, None),
    ],
)
def test_the_parallel_size_must_fit(inspect, tmp_path, heads, kv_heads, ranks, words):
    folder = llama(tmp_path, num_attention_heads=heads, num_key_value_heads=kv_heads)
    found = inspect(folder, "vllm", "--tp", str(ranks))
    plan = planned(
        Recipe(format="fp8"), (), {"tensor_parallel": ranks}, heads=heads, kv_heads=kv_heads
    )
    assert plan == severities(found) == ({"tensor-parallel": "error"} if words else {})
    if words:
        assert words in found["errors"]["tensor-parallel"]["message"]
        assert found["serve_command"] is None


@pytest.mark.parametrize(
    ("runtime", "model_type", "takes_it"),
    [
        *(("vllm", name, False) for name in ("qwen3_next", "phimoe", "falcon_h1", "deepseek_v4")),
        *(("sglang", name, False) for name in ("mixtral", "minimax_m2", "dbrx", "internlm2")),
        *((runtime, "gpt_oss", False) for runtime in ("vllm", "sglang")),
        ("vllm", "mixtral", True),
        ("sglang", "qwen3_next", True),
        ("vllm", "unheard_of", None),
        ("trtllm", "llama", None),
    ],
)
def test_a_quantized_head_needs_a_model_class_that_takes_it(
    inspect, tmp_path, runtime, model_type, takes_it
):
    recipe = Recipe(format="fp8", families={"head": "fp8"})
    plan = planned(recipe, (), {"runtime": runtime}, model_type=model_type)
    assert (
        plan == {True: {}, False: {"runtime": "error"}, None: {"unverified": "warning"}}[takes_it]
    )
    folder = made(tmp_path, "fp8", named("lm_head", "fp8", 256), declared("fp8") | {"ignore": []})
    found = inspect(with_config(folder, model_type=model_type), runtime)
    refused = [f["modules"] for f in found["findings"] if f["code"] == "runtime"]
    assert (["lm_head"] in refused) == (takes_it is False)
    doubts = [f["message"] for f in found["findings"] if f["code"] == "unverified"]
    assert any("output head" in message for message in doubts) == (takes_it is None)


def test_a_multimodal_models_head_follows_its_decoder():
    recipe = Recipe(format="fp8", families={"head": "fp8"})
    plan = planned(recipe, (), {"runtime": "sglang"}, model_type="llava", text_model_type="mixtral")
    assert plan == {"runtime": "error"}


@pytest.mark.parametrize(
    ("runtime", "model_type", "takes_it"),
    [
        ("vllm", "gemma4", False),
        ("sglang", "gemma4", True),
        ("vllm", "qwen3_moe", True),
        ("sglang", "qwen3_moe", False),
        ("vllm", "deepseek_v3", False),
    ],
)
def test_a_quantized_router_needs_one_too(inspect, tmp_path, runtime, model_type, takes_it):
    routers = [f"model.layers.{block}.mlp.gate" for block in (0, 1)]
    extra = [classify(name, (4, 64), "linear") for name in routers]
    recipe = Recipe(format="fp8", families={"router": "fp8"})
    plan = planned(recipe, extra, {"runtime": runtime}, model_type=model_type)
    assert plan == ({} if takes_it else {"runtime": "error"})
    changes = named(routers[0], "fp8", 4) | named(routers[1], "fp8", 4)
    folder = made(tmp_path, "fp8", changes, declared("fp8") | {"ignore": ["lm_head"]}, experts=4)
    errors = inspect(with_config(folder, model_type=model_type), runtime)["errors"]
    assert errors.get("runtime", {}).get("modules") == (None if takes_it else routers)


@pytest.mark.parametrize(("gpu", "warned"), [("RTX5090", True), ("B200", True), ("H100", False)])
def test_int8_products_are_in_doubt_on_blackwell(inspect, tmp_path, gpu, warned):
    found = inspect(llama(tmp_path), "vllm", "--gpu", gpu)
    expected = {"unverified": "warning"} if warned else {}
    assert planned(Recipe(format="int8"), (), {"gpu": gpu}) == severities(found) == expected


def test_draft_blocks_that_the_config_names_should_be_there(inspect, tmp_path):
    dropped = inspect(llama(tmp_path / "a", mtp_num_hidden_layers=1))
    assert severities(dropped) == {"draft-dropped": "warning"}
    config = compressed(INT8, ignore=["lm_head", "mtp.fc"])
    kept = llama(tmp_path / "b", "int8", named("mtp.fc", "bf16"), config, mtp_num_hidden_layers=1)
    assert inspect(kept)["findings"] == []
    unlisted = llama(tmp_path / "c", "int8", named("mtp.fc", "bf16"), mtp_num_hidden_layers=1)
    assert severities(inspect(unlisted)) == {"draft-misread": "warning"}


def test_a_missing_projection_and_a_repeated_prefix_are_named(inspect, tmp_path):
    name = f"{BLOCK}.self_attn.v_proj"
    found = inspect(llama(tmp_path / "a", changes={f"{name}.": None}))
    assert (found["level"], found["errors"]["missing-tensors"]["modules"]) == ("L3", [name])
    moved = {f"model.language_model.{key}": each for key, each in decoder("int8").items()}
    errors = inspect(llama(tmp_path / "b", changes={"model.": None} | moved))["errors"]
    assert name in errors["missing-tensors"]["modules"]
    assert set(errors["unknown-tensor"]["modules"]) == moved.keys()


@pytest.mark.parametrize(
    ("kind", "runtime", "gpu", "has_flag"),
    [
        ("w4a16", "sglang", "B200", True),
        ("w4a16", "sglang", "RTX5090", True),
        ("w4a16", "sglang", "H100", False),
        ("w4a16", "vllm", "B200", False),
        ("nvfp4", "sglang", "B200", False),
    ],
)
def test_sglang_is_told_to_keep_experts_weight_only(
    inspect, tmp_path, kind, runtime, gpu, has_flag
):
    options = ("--gpu", gpu)
    command = inspect(made(tmp_path / "moe", kind, experts=2), runtime, *options)["serve_command"]
    assert command.endswith(MARLIN) == has_flag
    dense = inspect(made(tmp_path / "dense", kind), runtime, *options)
    assert MARLIN not in dense["serve_command"]


def test_sglang_takes_a_class_target_before_a_fused_layers_members(inspect, tmp_path):
    members = [f"{BLOCK}.self_attn.{letter}_proj" for letter in "qkv"]
    changes = {f"{name}.": None for name in members}
    changes |= {key: each for name in members for key, each in named(name, "int4").items()}
    folder = made(tmp_path, "int8", changes, compressed(INT8, INT4 | {"targets": members}))
    assert inspect(folder, "vllm")["ok"]
    assert sorted(inspect(folder, "sglang")["errors"]["misread"]["modules"]) == sorted(members)


@pytest.mark.parametrize(("width", "expected"), [(64, {"width": "error"}), (128, {})])
def test_sglang_takes_integers_only_in_whole_tiles(inspect, tmp_path, width, expected):
    found = inspect(made(tmp_path, "int4", width=width), "sglang")
    model = build.structure(width=width, mlp=width)
    plan = check_recipe(Recipe(format="int4", group_size=32), model, Deployment(runtime="sglang"))
    assert {finding.code: finding.severity for finding in plan} == severities(found) == expected


@pytest.mark.parametrize("actorder", ["group", "dynamic", True])
def test_a_refusal_of_actorder_names_it(inspect, tmp_path, actorder):
    config = compressed(INT4 | {"weights": INT4["weights"] | {"actorder": actorder}})
    order = {
        key.replace("_shape", "_g_idx"): Made("I32", (64,))
        for key in decoder("int4")
        if key.endswith("_shape")
    }
    found = inspect(folder := llama(tmp_path, "int4", order, config))
    assert (found["level"], list(found["errors"])) == ("L2", ["runtime"])
    assert "`actorder: group`" in found["errors"]["runtime"]["message"]
    assert list(inspect(folder, "sglang")["errors"]) == ["width"]  # this model is too narrow


def test_vllm_takes_three_bit_integers(inspect, tmp_path):
    config = compressed(INT4 | {"weights": INT4["weights"] | {"num_bits": 3}})
    codes = {key: Made("I32", (64, 6)) for key in decoder("int4") if key.endswith("_packed")}
    folder = llama(tmp_path, "int4", codes, config)
    assert [inspect(folder, runtime)["level"] for runtime in ("vllm", "sglang")] == ["L0", "L2"]


def stored_as(folder, width, group, parts, rows=None, **settings):
    """A compressed-tensors Llama whose linear layers have the tensors `parts(rows, columns)`."""
    names = [key.removesuffix(".weight") for key in decoder("bf16") if "_proj" in key]
    changes = {f"{name}.": None for name in names}
    for name in names:
        height = (rows or {}).get(name.rpartition(".")[2], width)
        changes |= {f"{name}.{part}": each for part, each in parts(height, width).items()}
    return llama(folder, "int8", changes, compressed(group), **settings)


def packed_int4(size):
    return lambda rows, columns: {
        "weight_packed": Made("I32", (rows, columns // 8)),
        "weight_scale": Made("F32", (rows, math.ceil(columns / size)), 1),
        "weight_shape": Made("I64", (2,), (rows, columns)),
    }


def int4_in_groups_of(size, **more):
    return INT4 | {"weights": INT4["weights"] | {"group_size": size}} | more


def test_a_short_last_group_is_refused_without_tensor_parallelism_too(inspect, tmp_path):
    found = inspect(stored_as(tmp_path, 192, int4_in_groups_of(128), packed_int4(128)))
    model = build.structure(width=192, mlp=192)
    plan = check_recipe(Recipe(format="int4", group_size=128), model, Deployment())
    assert {each.code: each.severity for each in plan} == severities(found) == {"width": "error"}


@pytest.mark.parametrize(
    ("size", "dtype", "errors"),
    [(128, "bfloat16", []), (64, "bfloat16", ["runtime"]), (128, "float16", ["width"])],
)
def test_w4a8_needs_groups_of_128_and_bf16(inspect, tmp_path, size, dtype, errors):
    inputs = INT8["input_activations"] | {"type": "float"}
    group = int4_in_groups_of(size, input_activations=inputs)
    folder = stored_as(tmp_path, 128, group, packed_int4(size), dtype=dtype)
    assert list(inspect(folder, "vllm", "--gpu", "H100")["errors"]) == errors


@pytest.mark.parametrize(("kv_heads", "loads"), [(2, True), (4, False)])
def test_key_value_heads_are_copied_and_not_cut(inspect, tmp_path, kv_heads, loads):
    """On 4 ranks, each holds 128 of the keys' 256 rows with 2 heads, and 64 with 4."""
    floats = {"num_bits": 8, "type": "float"}
    group = {
        "format": "float-quantized",
        "weights": floats | {"strategy": "block", "block_structure": [128, 128]},
        "input_activations": floats | {"strategy": "group", "group_size": 128, "dynamic": True},
    }

    def parts(rows, columns):
        scales = Made("F32", (rows // 128, columns // 128), 1)
        return {"weight": Made("F8_E4M3", (rows, columns)), "weight_scale": scales}

    rows = {"k_proj": 256, "v_proj": 256}
    folder = stored_as(tmp_path, 512, group, parts, rows, num_key_value_heads=kv_heads)
    model = build.structure(width=512, mlp=512)
    modules = tuple(
        each.model_copy(update={"shape": (256, 512)}) if each.name.endswith(tuple(rows)) else each
        for each in model.modules
    )
    model = model.model_copy(update={"modules": modules, "heads": 4, "kv_heads": kv_heads})
    plan = check_recipe(Recipe(format="fp8-block"), model, Deployment(tensor_parallel=4))
    found = severities(inspect(folder, "vllm", "--tp", "4"))
    assert {each.code: each.severity for each in plan} == found
    assert found == ({} if loads else {"width": "error"})


@pytest.mark.parametrize(
    ("runtime", "gpu", "errors"),
    [("vllm", "B200", ["runtime"]), ("vllm", "H100", []), ("sglang", "B200", [])],
)
def test_vllm_would_quantize_the_inputs_of_weight_only_mxfp4(
    inspect, tmp_path, runtime, gpu, errors
):
    weights = {"num_bits": 4, "type": "float", "strategy": "group", "group_size": 32}

    def parts(rows, columns):
        codes, scales = Made("U8", (rows, columns // 2)), Made("U8", (rows, columns // 32))
        return {"weight_packed": codes, "weight_scale": scales}

    folder = stored_as(tmp_path, 64, {"format": "mxfp4-pack-quantized", "weights": weights}, parts)
    assert list(inspect(folder, runtime, "--gpu", gpu)["errors"]) == errors
    release = build.released(build.structure(), build.MXFP4)
    recipe = Recipe(format="source", families={"attention": "w4a16-nvfp4"})
    plan = check_recipe(recipe, release, Deployment(runtime=runtime, gpu=gpu))
    assert [each.code for each in errors_in(plan)] == errors


@pytest.mark.parametrize(
    ("settings", "is_tied"),
    [
        ({"model_type": "gemma"}, True),
        ({"model_type": "llama"}, False),
        ({"model_type": "gemma", "tie_word_embeddings": False}, False),
        ({"text_config": {"tie_word_embeddings": True}}, True),
    ],
)
def test_a_quantized_head_is_tied_wherever_the_config_says_so(inspect, tmp_path, settings, is_tied):
    folder = made(tmp_path, "fp8", named("lm_head", "fp8", 256), declared("fp8") | {"ignore": []})
    config = json.loads((folder / "config.json").read_text())
    del config["tie_word_embeddings"]
    (folder / "config.json").write_text(json.dumps(config | settings))
    assert ("tied-head" in inspect(folder)["errors"]) == is_tied
