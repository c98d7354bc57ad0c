"""Code outside the package adds a format and an algorithm, and plans, builds and scores with them.

Everything that the two need is in this file.
"""

import json
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from quantfront.core.deployment.runtimes import (
    MATMULS,
    RUNTIMES,
    Support,
    from_sm,
    register_support,
)
from quantfront.core.quantization.algorithms import (
    ALGORITHMS,
    AlgorithmInfo,
    RoundingConfig,
    register_algorithm,
)
from quantfront.core.quantization.formats import FORMATS, register_format
from quantfront.core.quantization.schemes import QuantArgs, Scheme
from quantfront_worker.engine.calibration.algorithms.scale_search import search_scales
from quantfront_worker.engine.calibration.matrix import MatrixRounder
from quantfront_worker.engine.calibration.registry import HANDLERS, register_handler
from tests.support.loading import load_checkpoint
from tests.support.workers import drain

API = "/api/v1"
FORMAT, ALGORITHM = "made-up-w8a16", "prune-one-in-four"
DOWN = "model.layers.0.mlp.down_proj"  # 64 × 128


@dataclass(frozen=True)
class PruneConfig(RoundingConfig):
    """Zero the least important weight in each run of `run_length`, then round to nearest."""

    run_length: int


def prune_and_round(config, weight, grid, moments):
    importance = weight.abs() * moments.hessian.diagonal().sqrt()
    least = importance.unflatten(1, (-1, config.run_length)).argmin(-1, keepdim=True)
    pruned = weight.unflatten(1, (-1, config.run_length)).scatter(-1, least, 0).flatten(1)
    return search_scales(pruned, grid, None)


def calibrate(config, run):
    run.round_matrices(MatrixRounder(partial(prune_and_round, config)))


@pytest.fixture
def extension(on_cpu):
    register_format(FORMAT, "W8A16", Scheme(QuantArgs("int", 8, "channel")))
    register_support("vllm", "compressed-tensors", FORMAT, Support(from_sm(80), MATMULS))
    register_algorithm(ALGORITHM, AlgorithmInfo("Pruned", PruneConfig(run_length=4)))
    register_handler(PruneConfig, calibrate)
    yield
    del FORMATS[FORMAT], RUNTIMES["vllm"].loaders["compressed-tensors"].formats[FORMAT]
    del ALGORITHMS[ALGORITHM], HANDLERS[PruneConfig]


def plan(client, workspace, model, **settings):
    spec = {"model": str(model), "recipe": {"format": FORMAT, "algorithm": ALGORITHM}} | settings
    client.post(f"{API}/plans", json=spec).raise_for_status()
    drain(workspace)  # the job that reads the model's structure
    return client.post(f"{API}/plans", json=spec).json()


def share_of_runs_with_a_zero(weight):
    return (weight.unflatten(1, (-1, 4)) == 0).any(-1).float().mean().item()


def test_neither_name_is_accepted_until_it_is_registered(client, tiny_model):
    for recipe in ({"format": FORMAT}, {"format": "int4", "algorithm": ALGORITHM}):
        answer = client.post(f"{API}/plans", json={"model": str(tiny_model), "recipe": recipe})
        assert answer.status_code == 422


def test_the_format_is_refused_for_a_runtime_whose_table_lacks_it(
    extension, client, workspace, tiny_model
):
    refused = plan(client, workspace, tiny_model, runtime="sglang")
    errors = [each["code"] for each in refused["findings"] if each["severity"] == "error"]
    assert (refused["ok"], "runtime" in errors) == (False, True)


def test_both_are_planned_built_and_scored(extension, client, workspace, tiny_model):
    source = load_checkpoint(tiny_model)
    matrices = [each for each in source.model.layers.parameters() if each.dim() == 2]
    # Eight bits for each weight, and a 16-bit scale for each row.
    scale_bits = 16 * sum(map(len, matrices)) / sum(each.numel() for each in matrices)
    bits = pytest.approx(8 + scale_bits)
    planned = plan(client, workspace, tiny_model)
    assert (planned["ok"], planned["algorithm"], planned["bits"]) == (True, ALGORITHM, bits)
    assert set(planned["coverage"]["mlp"]) == {FORMAT}

    spec = {
        "model": str(tiny_model),
        "objective": "memory",
        "family": [FORMAT],
        "benchmarks": [{"name": "python-docs", "items": 20}],
        "limit": 5,  # under half of the baseline's score, which is 15% or more with any seed
        "calibration": {"samples": 4, "length": 64},
        "recipes": [{"format": FORMAT, "algorithm": ALGORITHM}, {"format": FORMAT}],
        "budget": {"candidates": 1},
        "mode": "review",  # so that the planner's own proposals are not built
    }
    created = client.post(f"{API}/searches", json=spec)
    assert created.status_code == 201, created.text
    address = created.headers["Location"]
    drain(workspace)
    built = [each for each in client.get(address).json()["candidates"] if each["checkpoint_digest"]]
    by_algorithm = {each["setup"]["algorithm"]: each for each in built}
    pruned, plain = by_algorithm[ALGORITHM], by_algorithm["max"]
    assert (pruned["name"], pruned["bits"], pruned["verdict"]) == ("W8A16, Pruned", bits, "pass")
    assert (pruned["coverage"], pruned["calibration_tokens"]) == ({"W8A16": 1}, 4 * 64)

    # The export has this format's tensors, which no built-in format has, and the planned size.
    weights_file = Path(pruned["checkpoint_path"]) / "model.safetensors"
    tensors = load_file(weights_file)
    packed, scales = tensors[f"{DOWN}.weight_packed"], tensors[f"{DOWN}.weight_scale"]
    assert (packed.dtype, packed.shape, scales.shape) == (torch.int32, (64, 128 // 4), (64, 1))
    config = json.loads(weights_file.with_name("config.json").read_text())
    (group,) = config["quantization_config"]["config_groups"].values()
    assert (group["weights"]["num_bits"], group["input_activations"]) == (8, None)
    assert weights_file.stat().st_size == pytest.approx(planned["checkpoint_bytes"], rel=0.005)

    # The loader, which scoring uses, gives back INT8 levels and the algorithm's zeros.
    pruned_weight, plain_weight = (
        load_checkpoint(Path(each["checkpoint_path"])).get_submodule(DOWN).weight.data
        for each in (pruned, plain)
    )
    levels = pruned_weight / scales.float()
    assert 2**7 < len(levels.round().unique()) <= 2**8
    assert share_of_runs_with_a_zero(pruned_weight) == 1
    assert share_of_runs_with_a_zero(plain_weight) < 0.1
    original = source.get_submodule(DOWN).weight.data
    assert 0 < (plain_weight - original).norm() < 0.02 * original.norm()

    # The scores are of those weights: pruning does far more damage than INT8 rounding.
    assert pruned["kl"] > 5 * plain["kl"] > 0
    assert pruned["benchmarks"][0]["n"] > 0
