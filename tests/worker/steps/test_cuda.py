"""The steps on a CUDA device. The calibration's test_devices.py runs there too, if there is one."""

import pytest
import torch

from quantfront.core.deployment.resolved_recipe import resolve_recipe
from quantfront.core.jobs.messages import (
    EvaluateRequest,
    QuantizeRequest,
    RoundRequest,
    SensitivityRequest,
)
from quantfront.core.quantization.recipe import Recipe
from quantfront.interop.data.text import built_in_passages
from quantfront.interop.model_source import pin_folder
from quantfront.services.actors import local_user
from quantfront.services.searches import lifecycle
from quantfront.services.searches import queries as search_queries
from quantfront.services.validation import parse_spec
from quantfront.store.artifacts.store import Artifacts
from quantfront_worker.engine.model.structure import read_structure
from tests.support import build
from tests.support.engine import VLLM, kl, log_probs
from tests.support.loading import load_checkpoint
from tests.support.workers import drain, run_step

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no CUDA device."),
]


@pytest.fixture
def artifacts(tmp_path):
    return Artifacts(tmp_path)


@pytest.fixture
def calibration(artifacts):
    text = artifacts.save_text(built_in_passages("python-docs")[:40])
    return build.CALIBRATION.model_copy(update={"text": text})


@pytest.mark.parametrize("name", ["w4a16-nvfp4", "nvfp4", "int4"])
def test_a_gpu_builds_and_scores_what_a_cpu_reads_alike(
    pinned_model, artifacts, calibration, monkeypatch, name
):
    recipe = Recipe(format=name, algorithm="hessian-gptq", families={"attention": "fp8"})
    layout, source = (
        resolve_recipe(recipe, read_structure(pinned_model), VLLM),
        pin_folder(pinned_model),
    )
    request = QuantizeRequest(**dict(layout), source=source, calibration=calibration)
    checkpoint = run_step(request, artifacts).checkpoint
    benchmark = build.benchmark().model_copy(update={"text": calibration.text})
    rounds = (RoundRequest(benchmark=benchmark, index=0),)
    request = EvaluateRequest(source=source, checkpoint=checkpoint, rounds=rounds, purpose="first")
    (scored,) = run_step(request, artifacts).rounds
    assert (scored.candidate.protocol.device, scored.candidate.protocol.dtype) == (
        "cuda",
        "bfloat16",
    )
    assert (checkpoint.findings, scored.baseline.protocol) == ((), scored.candidate.protocol)

    def damage():
        folders = (pinned_model, artifacts.checkpoint_folder(checkpoint))
        return kl(*(log_probs(load_checkpoint(folder), pinned_model) for folder in folders))

    on_gpu = damage()
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert on_gpu == pytest.approx(damage(), rel=0.3, abs=3e-4)


@pytest.mark.parametrize("formats", [("nvfp4", "fp8", "bf16"), ("int4", "int8", "bf16")])
@pytest.mark.parametrize("architecture", ["qwen2", "granitemoe"])
def test_a_gpu_scores_sensitivity_as_a_cpu_does(
    model_of, artifacts, calibration, monkeypatch, architecture, formats
):
    folder = model_of(architecture)
    groups = {module.name: module.group for module in read_structure(folder).decoder}
    request = SensitivityRequest(
        source=pin_folder(folder),
        groups=groups,
        formats=formats,
        calibration=calibration,
        group_size=32,
    )

    def total():
        return sum(
            each[formats[0]] for each in run_step(request, artifacts).sensitivity.scores.values()
        )

    on_gpu = total()
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert on_gpu == pytest.approx(total(), rel=0.3)


@pytest.mark.parametrize("family", ["nvfp4", "int4-awq"])
def test_a_small_search(workspace, pinned_model, tmp_path, family):
    spec = {"model": str(pinned_model), "objective": "memory", "family": family, "limit": 3}
    spec |= {"benchmarks": [{"name": "python-docs", "items": 20}], "budget": {"candidates": 3}}
    search_id = lifecycle.create_or_resume(workspace, local_user(), parse_spec(spec), tmp_path)
    drain(workspace)
    found = search_queries.get_search(workspace, search_id)
    best = next(each for each in found.candidates if each.id == found.recommended)
    assert (best.confirmed, best.scored_on) == (True, ("cuda bfloat16",))
    assert [each.fault for each in found.candidates] == [None] * len(found.candidates)
