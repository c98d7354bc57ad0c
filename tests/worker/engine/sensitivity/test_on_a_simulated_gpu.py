"""The sensitivity pass keeps its tensors on the device, and within the device's memory."""

from statistics import median

import pytest
import torch

from quantfront.core.jobs.model_sizes import ModelSizes
from quantfront.core.jobs.peaks import GPU, Peaks
from quantfront_worker.engine.model.structure import read_structure
from tests.support import released
from tests.support.models import save_architecture, save_tiny_model
from tests.support.sensitivity import Killed, flat, killing_at, scored
from tests.support.simulated_devices import simulated_devices

MODELS = {
    "deepseek_v3": lambda folder: save_architecture(folder, "deepseek_v3"),
    "gpt-oss": lambda folder: released.save_release(folder, "mxfp4"),
    "llama4": lambda folder: save_architecture(folder, "llama4"),
}


@pytest.mark.parametrize(
    "name", ["deepseek_v3", *(pytest.param(n, marks=pytest.mark.slow) for n in list(MODELS)[1:])]
)
def test_a_killed_pass_goes_on_to_the_scores_of_a_cpu(tmp_path, monkeypatch, name):
    folder, formats = MODELS[name](tmp_path / "model"), ("nvfp4", "int4")
    with simulated_devices() as gpus:
        with pytest.raises(Killed):
            scored(folder, tmp_path / "gpu", formats, report=killing_at("Scoring, block 1 of 2"))
        scores = scored(
            folder, tmp_path / "gpu", formats, report=killing_at("Scoring, block 2 of 2")
        )
    assert gpus.calls["linear"] > 0
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    on_cpu = scored(folder, tmp_path / "cpu", formats)
    # A GPU computes in BF16, so it rounds other activations, and a few tokens make up a score.
    ratios = [flat(scores)[key] / score for key, score in flat(on_cpu).items()]
    assert min(ratios) > 0.5 and max(ratios) < 2 and median(ratios) == pytest.approx(1, abs=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("experts", [{}, {"model_type": "mixtral", "num_local_experts": 4}])
def test_four_times_the_blocks_fit_the_same_device(tmp_path, experts):
    def peak_and_scores(depth, memory_bytes):
        folder = save_tiny_model(tmp_path / str(depth), num_hidden_layers=depth, **experts)
        with simulated_devices(memory_bytes=memory_bytes) as gpus:
            scores = scored(folder, tmp_path / f"store-{depth}-{memory_bytes}")
        return gpus.peak[0], scores

    sizes = ModelSizes.of(read_structure(save_tiny_model(tmp_path / "sizes", **experts)))
    small = round(1.2 * Peaks(sizes, GPU).sensitivity(128))
    shallow, _ = peak_and_scores(2, small)
    deep, streamed = peak_and_scores(8, small)
    large, resident = peak_and_scores(8, 10**9)
    assert deep <= 1.05 * shallow and large > small
    assert streamed == resident
