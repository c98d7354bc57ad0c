"""The streamed pass's scores, against ModelOpt's AutoQuantize on the whole model.

AutoQuantize is given our probes and our sum over tokens, and both sides round to nearest.
"""

import pytest
from modelopt.torch.quantization import algorithms

from quantfront.core.quantization.formats import FORMATS
from quantfront_worker.engine.checkpoint.streamed_model import StreamedModel
from quantfront_worker.engine.model.tokenizer import calibration_batches
from quantfront_worker.engine.sensitivity import fisher, layers
from quantfront_worker.engine.sensitivity.autoquantize_state import read_sensitivity
from quantfront_worker.engine.sensitivity.nearest import to_nearest
from tests.support import released
from tests.support.build import CALIBRATION
from tests.support.formats import FROM_MODELOPT
from tests.support.models import (
    ARCHITECTURES,
    MORE_ARCHITECTURES,
    RELEASED_ARCHITECTURES,
    load_upstream,
    save_architecture,
)
from tests.support.sensitivity import GROUP_SIZE, PASSAGES, flat, groups_of, scored
from tests.support.upstream import autoquantize_state

pytestmark = pytest.mark.usefixtures("on_cpu")


@pytest.fixture(autouse=True)
def like_for_like(monkeypatch):
    def by_token(gradient, change):
        return (gradient.float() * change.float()).sum(-1).square().sum()

    monkeypatch.setattr(algorithms, "_get_auto_quantize_score", by_token)
    monkeypatch.setattr(layers, "as_shipped", lambda w, args, _, *amax: to_nearest(w, args, *amax))


def probed(output, batch):
    logits = output.logits.flatten(0, 1)
    probes = fisher.Probes(logits.shape[1]).at(logits, 0)
    return (logits * probes).sum() / (2 * batch.numel()) ** 0.5


def assert_agreement(folder, model, formats, tmp_path):
    groups, batches = groups_of(folder), calibration_batches(folder, PASSAGES, CALIBRATION, 1024)
    assert len(batches) == 1
    autoquantize_state(model, groups, formats, batches, GROUP_SIZE, tmp_path / "state.pth", probed)
    theirs = read_sensitivity(tmp_path / "state.pth", groups, formats).scores
    ours = flat(scored(folder, tmp_path / "store", formats))
    assert ours == pytest.approx(flat(theirs), rel=5e-3, abs=0)
    assert all((score > 0) == bool(FORMATS[name].scheme) for (_, name), score in ours.items())


def whole(folder):
    """For models whose experts or files upstream ModelOpt cannot take as transformers has them."""
    streamed = StreamedModel(folder)
    streamed.load(streamed.everything)
    return streamed.model


@pytest.mark.parametrize("architecture", ["qwen2", "qwen2_moe"])
def test_every_format_scores_as_in_autoquantize(model_of, tmp_path, monkeypatch, architecture):
    # Small slices, so that weights, experts and logits are each taken in several.
    monkeypatch.setattr(layers, "slice_weights", lambda: 3000)
    monkeypatch.setattr(fisher, "most_logits", lambda: 50 * 256)
    folder = model_of(architecture)
    assert_agreement(folder, load_upstream(folder), ("bf16", "source", *FROM_MODELOPT), tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("name", ARCHITECTURES | MORE_ARCHITECTURES | RELEASED_ARCHITECTURES)
def test_every_architecture_scores_as_in_autoquantize(tmp_path, name):
    folder = save_architecture(tmp_path / "model", name)
    assert_agreement(folder, whole(folder), ("fp8", "int4"), tmp_path)


@pytest.mark.parametrize(
    "kind",
    [
        kind if kind == "mxfp4" else pytest.param(kind, marks=pytest.mark.slow)
        for kind in released.RELEASES
    ],
)
def test_a_release_is_scored_from_its_dequantized_weights(tmp_path, kind):
    folder = released.save_release(tmp_path / "model", kind)
    assert_agreement(folder, whole(folder), ("nvfp4", "source"), tmp_path)


def test_gradients_flow_through_keys_and_values_that_blocks_share(tmp_path):
    folder = save_architecture(
        tmp_path / "model",
        "gemma4_text",
        num_hidden_layers=4,
        layer_types=["sliding_attention", "full_attention"] * 2,
        num_kv_shared_layers=2,
        attention_k_eq_v=False,
        num_global_key_value_heads=None,
        hidden_size_per_layer_input=32,
    )
    model = load_upstream(folder)
    model.supports_gradient_checkpointing = False  # AutoQuantize's kind loses those gradients
    assert_agreement(folder, model, ("int4",), tmp_path)
