"""Each released architecture and source format is built, passes its gates, and is scored."""

import pytest
import torch

from quantfront.core.quantization.recipe import Recipe
from quantfront_worker.engine.checkpoint.streamed_model import StreamedModel
from quantfront_worker.engine.model import experts
from tests.support.engine import exported, gate_errors, kl, log_probs
from tests.support.loading import load_checkpoint
from tests.support.models import all_tensors, load_upstream, save_architecture
from tests.support.released import save_release

ONLY_ATTENTION = Recipe(format="source", families={"attention": "fp8-channel"})


def expert_weights(folder):
    streamed = StreamedModel(folder)
    streamed.load(streamed.everything)
    fused = (each for each in streamed.model.modules() if experts.is_fused_experts(each))
    return [tensor for each in fused for tensor in each.parameters()]


@pytest.mark.parametrize(
    ("model_type", "recipe"),
    [
        ("gpt_oss", Recipe(format="int4", algorithm="hessian-gptq")),
        ("llama4", Recipe(format="nvfp4", keep_last_blocks=1)),
        pytest.param("nemotron_h", Recipe(format="fp8"), marks=pytest.mark.slow),
        pytest.param("kimi_k25", Recipe(format="fp8-channel"), marks=pytest.mark.slow),
        pytest.param("deepseek_v4", Recipe(format="nvfp4"), marks=pytest.mark.slow),
    ],
)
def test_an_export_passes_its_gates_and_stays_close_to_its_source(tmp_path, model_type, recipe):
    source, out = save_architecture(tmp_path / "source", model_type), tmp_path / "out"
    resolved = exported(source, recipe, out)

    assert gate_errors(out, source, resolved) == ()
    for ours, original in zip(expert_weights(out), expert_weights(source), strict=True):
        assert (ours - original).norm() < 0.2 * original.norm()
    reference = log_probs(load_upstream(source), source)
    assert 0 < kl(reference, log_probs(load_checkpoint(out), source)) < 2e-3


def test_gpt_oss_keeps_its_mxfp4_experts_under_the_names_that_vllm_reads(tmp_path):
    source, out = save_release(tmp_path / "source", "mxfp4"), tmp_path / "out"
    resolved = exported(source, ONLY_ATTENTION, out)

    assert gate_errors(out, source, resolved) == ()
    assert "--moe-backend marlin" in (out / "deploy_quantization.md").read_text()
    assert all(map(torch.equal, expert_weights(out), expert_weights(source)))
    expert = "model.layers.1.mlp.experts.3."
    assert {key.removeprefix(expert) for key in all_tensors(out) if key.startswith(expert)} == {
        *("w13_weight_packed", "gate_up_proj.weight_scale", "gate_up_proj.bias"),
        *("w2_weight_packed", "down_proj.weight_scale", "down_proj.bias"),
    }
