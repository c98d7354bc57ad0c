"""Builds on a GPU. Without one, a simulated A100 raises when a tensor is on the wrong device."""

from contextlib import contextmanager, nullcontext
from unittest.mock import patch

import pytest
import torch

from quantfront.core.quantization import working_memory
from quantfront.core.quantization.recipe import Recipe
from quantfront.store.checkpoint_files import describe_files
from quantfront_worker.engine.calibration import pipeline
from quantfront_worker.engine.calibration.moments import InputMoments
from quantfront_worker.engine.model.shelf import Shelf
from tests.support.engine import (
    EVERY_FORMAT,
    balanceable,
    batches,
    build,
    kl,
    log_probs,
    resolved_for,
)
from tests.support.loading import load_checkpoint
from tests.support.models import save_architecture, save_draft_model
from tests.support.released import RELEASES, save_release
from tests.support.simulated_devices import simulated_devices

IS_REAL = torch.cuda.is_available()
pytestmark = [pytest.mark.gpu] if IS_REAL else []

DENSE = EVERY_FORMAT.but(kv_cache="fp8", families={"head": "int8"})
MOE = Recipe(
    format="int4",
    modules={"*.0.self_attn.*": "int8", "*.1.*experts*": "nvfp4"},
    kv_cache="fp8",
)
# Each transform and each way of rounding. Transforms leave experts alone.
ALGORITHMS = {
    "qwen2": ("awq", "smoothquant", "mse", "hessian", "gptq", "balance+hessian-gptq"),
    "granitemoe": ("max", "mse", "hessian", "gptq", "hessian-gptq"),
}
QUICK = {("qwen2", "awq"), ("granitemoe", "hessian-gptq")}


class Killed(Exception):
    pass


@contextmanager
def on_a_gpu():
    """Fails unless the work inside takes memory on the GPU."""
    with nullcontext() if IS_REAL else simulated_devices(capability=(8, 0)):
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.max_memory_allocated()
        yield
        assert torch.cuda.max_memory_allocated() > before + 100_000


def built(folder, recipe, out, **options):
    build(folder, resolved_for(folder, recipe), out, text=batches(folder)[:2], **options)
    return out


def cases():
    for architecture, recipe in (("qwen2", DENSE), ("granitemoe", MOE)):
        for algorithm in ALGORITHMS[architecture]:
            marks = () if (architecture, algorithm) in QUICK else pytest.mark.slow
            case = (architecture, balanceable(recipe.but(algorithm=algorithm)))
            yield pytest.param(*case, marks=marks, id=f"{architecture}-{algorithm}")


@pytest.mark.parametrize(("architecture", "recipe"), list(cases()))
def test_a_gpu_builds_about_what_a_cpu_builds(model_of, tmp_path, architecture, recipe):
    compare_devices(model_of(architecture), recipe, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["gpt_oss", "llama4", "nemotron_h", "qwen3_5_moe"])
def test_other_kinds_of_experts_and_blocks(tmp_path, architecture):
    folder = save_architecture(tmp_path / "source", architecture)
    compare_devices(folder, Recipe(format="int4", algorithm="hessian-gptq"), tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("release", RELEASES)
def test_a_quantized_release_with_kept_modules(tmp_path, release):
    recipe = Recipe(format="source", families={"attention": "int4"}, algorithm="hessian-gptq")
    compare_devices(save_release(tmp_path / "source", release), recipe, tmp_path)


@pytest.mark.slow
def test_a_quantized_draft_block(tmp_path):
    folder = save_draft_model(tmp_path / "source", "deepseek_v3")
    compare_devices(folder, Recipe(format="int4", families={"draft": "int8"}), tmp_path)


def compare_devices(folder, recipe, tmp_path):
    with patch.object(torch.cuda, "is_available", lambda: False):
        on_cpu = built(folder, recipe, tmp_path / "cpu")
    with on_a_gpu():
        on_gpu = built(folder, recipe, tmp_path / "gpu")
    source, *exports = (log_probs(load_checkpoint(f), folder) for f in (folder, on_cpu, on_gpu))
    expected, found = (kl(source, each) for each in exports)
    assert found == pytest.approx(expected, rel=0.5)


def test_a_hessian_that_is_left_on_the_cpu_is_found(model_of, tmp_path, monkeypatch):
    folder, make = model_of("qwen2"), InputMoments.__init__

    def on_the_cpu(self, shape, _, weight):
        make(self, shape, "cpu", weight)

    monkeypatch.setattr(InputMoments, "__init__", on_the_cpu)
    with pytest.raises(RuntimeError, match="on the same device"), on_a_gpu():
        built(folder, Recipe(format="int4", algorithm="gptq"), tmp_path)


@pytest.mark.slow
def test_spilled_and_resumed_builds_give_the_same_bytes(model_of, tmp_path, monkeypatch):
    folder, recipe = model_of("granitemoe"), MOE.but(algorithm="hessian-gptq")

    def files(name, room, **options):
        monkeypatch.setattr(pipeline, "_shelf_for", lambda *given: Shelf(given[-1], *room))
        with on_a_gpu():
            return describe_files(built(folder, recipe, tmp_path / name, **options))

    def kill_at_the_second_block(_, message):
        if "block 2" in message:
            raise Killed

    on_the_device = files("device", (10**9, 0))
    with pytest.raises(Killed):
        files("killed", (0, 10**9), store=tmp_path / "store", report=kill_at_the_second_block)
    assert files("resumed on disk", (0, 0), store=tmp_path / "store") == on_the_device


def test_experts_in_several_stacks_get_their_own_tokens(on_cpu, model_of, tmp_path, monkeypatch):
    folder, recipe = model_of("granitemoe"), Recipe(format="int4", algorithm="hessian-gptq")
    together = built(folder, recipe, tmp_path / "together")
    monkeypatch.setitem(working_memory._STACK_BYTES, "cpu", 1)
    apart = built(folder, recipe, tmp_path / "apart")
    source, *exports = (log_probs(load_checkpoint(f), folder) for f in (folder, together, apart))
    assert kl(*exports) < 0.1 * kl(source, exports[0])
