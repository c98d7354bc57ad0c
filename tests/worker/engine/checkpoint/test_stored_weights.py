"""Quantized releases and other tools' checkpoints, as scoring reads them."""

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from quantfront.interop.model_source import pin_folder
from quantfront.store.artifacts.store import Artifacts
from quantfront_worker.engine.evaluation.evaluated_model import EvaluatedModel
from quantfront_worker.engine.inference.calls import Call
from tests.support import released
from tests.support.engine import edit_tensors
from tests.support.loading import load_checkpoint
from tests.support.models import all_tensors, save_tiny_model

pytestmark = pytest.mark.usefixtures("on_cpu")
TOKENS = torch.randint(250, (2, 24), generator=torch.Generator().manual_seed(0))
ATTENTION = "model.layers.1.self_attn"


def in_transformers(folder):
    config = AutoConfig.from_pretrained(folder)
    config.quantization_config["dequantize"] = True
    model, report = AutoModelForCausalLM.from_pretrained(
        folder,
        config=config,
        dtype=torch.float32,
        experts_implementation="eager",
        output_loading_info=True,
    )
    assert not report["missing_keys"]
    return model.float()


@pytest.mark.parametrize("kind", released.RELEASES)
def test_a_baseline_gives_the_logits_that_transformers_gets_from_its_release(tmp_path, kind):
    folder = released.save_release(tmp_path / "release", kind)
    if kind == "packed-int4":  # transformers multiplies in 16 bits, which is exact for these scales
        scales = {k: t for k, t in all_tensors(folder).items() if k.endswith("weight_scale")}
        edit_tensors(folder, {k: t.float().log2().ceil().exp2().to(t) for k, t in scales.items()})
    baseline = EvaluatedModel.of_source(pin_folder(folder), folder, Artifacts(tmp_path))
    call = Call(TOKENS.tolist(), range(TOKENS.numel()), lambda logits: torch.cat([*logits]))
    (ours,) = baseline.runner.run([call])
    with torch.no_grad():
        theirs = in_transformers(folder)(TOKENS).logits.flatten(0, 1)
    torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("convert", "settings"),
    [
        (released.to_gptq, {"bits": 2, "sym": False}),
        (released.to_gptq, {"bits": 3, "sym": False, "desc_act": True}),
        (released.to_gptq, {"bits": 4, "sym": False, "checkpoint_format": "gptq_v2"}),
        (released.to_gptq, {"bits": 4, "desc_act": True}),
        (released.to_gptq, {"bits": 8, "group_size": -1}),
        (released.to_awq, {}),
        (released.to_auto_round, {"bits": 3}),
    ],
)
def test_each_integer_weight_is_within_half_a_step_of_its_source(tmp_path, convert, settings):
    before = all_tensors(save_tiny_model(tmp_path))
    stored = all_tensors(convert(tmp_path, **settings))
    after = load_checkpoint(tmp_path).state_dict()
    names = [key.removesuffix(".scales") for key in stored if key.endswith(".scales")]
    assert len(names) == 14
    for name in names:
        weight = before[f"{name}.weight"].float()
        groups = stored.get(f"{name}.g_idx", torch.arange(weight.shape[1]) // 32)
        steps = (after[f"{name}.weight"] - weight).abs() / stored[f"{name}.scales"][groups].T
        assert 0.4 < steps.max() < 0.6


def test_fused_fp8_matrices_are_rounded_again_under_their_largest_scale(tmp_path):
    stored = all_tensors(released.to_tensor_fp8(save_tiny_model(tmp_path)))
    loaded = load_checkpoint(tmp_path).state_dict()
    scales = {leaf: stored[f"{ATTENTION}.{leaf}_proj.weight_scale"] for leaf in "qkvo"}
    largest = max(scales[leaf] for leaf in "qkv")
    assert largest > min(scales[leaf] for leaf in "qkv")
    for leaf, scale in scales.items():
        key, served = f"{ATTENTION}.{leaf}_proj.weight", scale if leaf == "o" else largest
        codes = (stored[key].float() * scale / served).to(torch.float8_e4m3fn)
        torch.testing.assert_close(loaded[key], codes.float() * served, atol=0, rtol=1e-6)


@pytest.mark.parametrize(
    ("convert", "settings", "scale_of"),
    [
        (released.to_tensor_fp8, {"input_scale": 0.01}, lambda _: 0.01),
        (released.to_tensor_fp8, {}, lambda x: x.abs().amax((1, 2), keepdim=True) / 448),
        (released.to_block_fp8, {"block": 32}, lambda x: x.abs().amax(2, keepdim=True) / 448),
        (
            released.to_block_fp8,
            {"block": 32, "power_of_two": True},
            lambda x: (x.abs().amax(2, keepdim=True) / 448).log2().ceil().exp2(),
        ),
    ],
)
def test_native_fp8_rounds_its_activations(tmp_path, convert, settings, scale_of):
    layer = load_checkpoint(convert(save_tiny_model(tmp_path), **settings)).get_submodule(
        f"{ATTENTION}.o_proj"
    )
    groups = torch.randn(5, 2, 32, generator=torch.Generator().manual_seed(0))
    scale = scale_of(groups)
    rounded = ((groups / scale).to(torch.float8_e4m3fn).float() * scale).flatten(1)
    torch.testing.assert_close(layer(groups.flatten(1)), rounded @ layer.weight.T)
