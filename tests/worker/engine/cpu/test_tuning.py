"""The CPU tuning gives what plain torch gives, and one setting switches all of it off."""

import threading

import pytest
import torch
from transformers import AutoModelForCausalLM

from quantfront.core.quantization.recipe import Recipe
from quantfront.interop.model_source import pin_folder
from quantfront.settings import CPU_TUNING
from quantfront.store.artifacts.store import Artifacts
from quantfront_worker.engine.cpu import matmul
from quantfront_worker.engine.cpu.threads import in_threads, threads_for_each
from quantfront_worker.engine.evaluation.evaluated_model import EvaluatedModel
from tests.support.engine import exported
from tests.support.loading import load_checkpoint
from tests.support.scoring import scorer_of

pytestmark = pytest.mark.usefixtures("on_cpu")

CPU = torch.device("cpu")


@pytest.fixture
def onednn_calls(monkeypatch):
    """Behave as on a CPU where oneDNN is faster, and record each product that oneDNN computes."""
    if not torch.backends.mkldnn.is_available():
        pytest.skip("This build of torch has no oneDNN.")
    calls, linear = [], torch.ops.mkldnn._linear_pointwise

    def recorded(inputs, *args):
        calls.append(inputs.shape)
        return linear(inputs, *args)

    monkeypatch.setattr(matmul, "_onednn_is_faster", lambda: True)
    monkeypatch.setattr(torch.ops.mkldnn, "_linear_pointwise", recorded)
    return calls


@pytest.fixture
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


@pytest.mark.parametrize("name", ["int8", "fp8"])
def test_onednn_gives_the_plain_products(model_of, tmp_path, onednn_calls, name):
    exported(model_of("qwen2"), Recipe(format=name), tmp_path)
    layer = load_checkpoint(tmp_path).get_submodule("model.layers.0.self_attn.k_proj")
    layer.bias.data.normal_()
    onednn_calls.clear()  # of the products that calibration ran
    with torch.inference_mode():
        for rows in (1, 50):
            inputs = torch.randn(2, rows, 64)
            given, plain = inputs.clone(), layer(inputs)
            with matmul.fastest_linears(CPU):
                torch.testing.assert_close(layer(inputs), plain)
            assert torch.equal(given, inputs)
    assert onednn_calls == [(2, 50, 64)]


@pytest.mark.usefixtures("two_threads")
def test_each_core_gets_a_pass_and_results_keep_their_order():
    both_running = threading.Barrier(2, timeout=60)

    def run(text):
        both_running.wait()
        return text, torch.get_num_threads()

    assert in_threads(run, ["a", "bbb"], len, threads_for_each(2, CPU), 2) == [("a", 1), ("bbb", 1)]
    assert torch.get_num_threads() == 2


@pytest.mark.usefixtures("two_threads")
def test_switched_off_scoring_is_plain_transformers(tiny_model, onednn_calls, monkeypatch):
    tokens = list(range(10, 80))
    upstream = AutoModelForCausalLM.from_pretrained(tiny_model, dtype=torch.float32)
    with torch.inference_mode():
        expected = float(upstream(torch.tensor([tokens])).logits[0, -1].log_softmax(-1)[31])

    def score():
        scorer, threads = scorer_of(tiny_model), set()
        scorer.runner.model.model.layers[0].mlp.register_forward_pre_hook(
            lambda *_: threads.add(threading.current_thread())
        )
        ((found, _),) = scorer.likelihoods([(tokens, [31])])
        assert found == pytest.approx(expected, abs=1e-4)
        return bool(onednn_calls), threads != {threading.current_thread()}

    monkeypatch.setenv(CPU_TUNING, "false")
    assert score() == (False, False)
    monkeypatch.delenv(CPU_TUNING)
    assert score() == (True, True)


def test_tuned_and_untuned_scores_are_cached_apart(tiny_model, tmp_path, monkeypatch):
    baseline = EvaluatedModel.of_source(pin_folder(tiny_model), tiny_model, Artifacts(tmp_path))
    keys = [baseline.key("chunk")]
    for setting in ("true", "false"):
        monkeypatch.setenv(CPU_TUNING, setting)
        keys.append(baseline.key("chunk"))
    assert keys[0] == keys[1] != keys[2]
