"""Other tools' checkpoints: AutoRound's own files are read exactly, and `add` scores each kind."""

import json
import shutil
from functools import partial

import pytest
import torch
import yaml

from tests.support import released
from tests.support.engine import edit_tensors, gate_errors
from tests.support.loading import load_checkpoint
from tests.support.models import save_architecture, save_tiny_model

pytestmark = pytest.mark.usefixtures("on_cpu")


@pytest.mark.parametrize(
    ("packing", "scheme", "faults"),
    [
        ("auto_gptq", {"scheme": "W4A16", "layer_config": {"down_proj": {"bits": 8}}}, set()),
        ("auto_gptq", {"scheme": "W2A16", "sym": False}, {"runtime"}),
        ("auto_awq", {"scheme": "W4A16", "sym": False}, set()),
        ("auto_round", {"scheme": "W3A16"}, set()),
        ("auto_round", {"scheme": "W3A16", "sym": False}, {"runtime"}),
        ("auto_round", {"scheme": "MXFP4"}, set()),
        ("fp8", {"scheme": "FP8_BLOCK"}, set()),
    ],
)
def test_autorounds_files_give_the_weights_that_it_rounded(tmp_path, packing, scheme, faults):
    from auto_round import AutoRound  # llm-compressor depends on it

    sizes = {"hidden_size": 128, "intermediate_size": 256, "num_key_value_heads": 4}
    source = save_tiny_model(tmp_path / "source", num_hidden_layers=1, **sizes)
    settings = {"iters": 0, "disable_opt_rtn": True, "disable_model_free": True} | scheme
    tool = AutoRound(str(source), device_map="cpu", **settings)
    rounded = {
        key.replace(".orig_layer", ""): weight.float()  # it wraps layers that round their inputs
        for key, weight in tool.quantize()[0].state_dict().items()
    }
    tool.save_quantized(str(tmp_path / "out"), format=packing)
    (config,) = (tmp_path / "out").rglob("config.json")

    assert {error.code for error in gate_errors(config.parent, source)} == faults
    before = load_checkpoint(source).state_dict()
    for key, weight in load_checkpoint(config.parent).state_dict().items():
        assert ("_proj" in key) != weight.allclose(before[key], atol=1e-6)
        torch.testing.assert_close(weight, rounded[key], rtol=2**-7, atol=1e-6)  # those are BF16


@pytest.fixture
def add_to_search_of(cli, inline_jobs, tmp_path):
    """Search a model, and return a function that adds a rewritten copy of it as a candidate."""

    def searched(source):
        spec = {"model": str(source), "objective": "memory", "family": "fp8", "limit": 5}
        spec |= {"benchmarks": [{"name": "python-docs", "items": 16}], "budget": {"candidates": 1}}
        (tmp_path / "spec.yaml").write_text(yaml.safe_dump(spec))
        inline_jobs()
        search = json.loads(cli("search", tmp_path / "spec.yaml", "--json").stdout)

        def add(name, convert):
            folder = convert(shutil.copytree(source, tmp_path / name))
            return json.loads(cli("add", search["id"], folder, "--json").stdout)

        return add

    return searched


def without_a_scale(folder):
    edit_tensors(released.to_gptq(folder), {"model.layers.0.mlp.up_proj.scales": None})
    return folder


def test_add_scores_each_method_and_blocks_a_damaged_one(add_to_search_of, pinned_model):
    add = add_to_search_of(pinned_model)
    added = {
        name: add(name, convert)
        for name, convert in {
            "gptq-8": partial(released.to_gptq, bits=8),
            "fp8-block": partial(released.to_block_fp8, block=32),
            "fp8": released.to_tensor_fp8,
            "awq": released.to_awq,
            "auto-round-3": partial(released.to_auto_round, bits=3),
        }.items()
    }
    assert [each["verdict"] for each in added.values()][:3] == ["pass"] * 3
    by_error = [added[name]["kl"] for name in ("gptq-8", "awq", "auto-round-3")]
    assert by_error == sorted(by_error)
    # Each group of 32 weights has a 16-bit scale and a 4-bit zero point.
    assert added["awq"]["estimates"]["bits"] == pytest.approx(4 + 20 / 32)
    damaged = add("damaged", without_a_scale)
    assert (damaged["fault"], damaged["kl"]) == ("checkpoint", None)


def test_add_scores_mxfp4_experts(add_to_search_of, tmp_path):
    source = save_architecture(tmp_path / "source", "gpt_oss", 30)
    added = add_to_search_of(source)("mxfp4", released.to_mxfp4)
    assert (added["fault"], 0 < added["kl"] < 0.01) == (None, True)
