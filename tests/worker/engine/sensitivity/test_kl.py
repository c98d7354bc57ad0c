"""Scores are the KL that a build with Hessian GPTQ really has."""

import pytest
import torch

from quantfront.core.quantization.algorithms import HessianGptqConfig
from quantfront.core.quantization.formats import scheme_of
from quantfront.core.quantization.recipe import Recipe
from quantfront_worker.engine.calibration.algorithms.hessian_gptq import round_matrix
from quantfront_worker.engine.calibration.moments import InputMoments
from quantfront_worker.engine.numerics.grids import Grid
from quantfront_worker.engine.sensitivity.fisher import Probes
from quantfront_worker.engine.sensitivity.nearest import to_nearest
from quantfront_worker.engine.sensitivity.shipped import Columns, as_shipped
from tests.support.engine import exported, log_probs
from tests.support.loading import load_checkpoint, mean_kl
from tests.support.sensitivity import GROUP_SIZE, scored

pytestmark = pytest.mark.usefixtures("on_cpu")


def test_probes_measure_the_kl_of_a_small_change():
    generator = torch.Generator().manual_seed(0)
    logits, change = torch.randn(2, 1, 50, generator=generator, dtype=torch.float64)
    logits, change = 2 * logits, change / 50 + 3  # a shift of all logits costs nothing
    products = Probes(50).at(logits.expand(20_000, -1), 0).double() @ change[0]
    kl = mean_kl(logits.log_softmax(-1), (logits + change).log_softmax(-1))
    assert float(products.square().mean()) / 2 == pytest.approx(kl, rel=0.05)


@pytest.mark.parametrize("name", ["w4a16-nvfp4", "w3a16", "w8a16"])
def test_the_stand_in_has_the_output_error_of_hessian_gptq(name):
    generator, args = torch.Generator().manual_seed(0), scheme_of(name, 32).weights
    weight = torch.randn(1, 64, 128, generator=generator)
    shared = torch.randn(8192, 8, generator=generator) @ torch.randn(8, 128, generator=generator)
    inputs = shared / 2 + torch.randn(8192, 128, generator=generator)

    def moments():
        found = InputMoments(weight.shape, weight.device, weight.clone)
        found.add(inputs)
        return found

    def error(rounded):
        return float((inputs @ (rounded - weight)[0].T).square().sum())

    real = error(round_matrix(HessianGptqConfig(), weight.clone(), Grid.of(args), moments()).weight)
    assert 0.8 < error(as_shipped(weight, args, Columns.of(moments()))) / real < 1.3
    assert error(to_nearest(weight, args)) / real > 2


def test_a_score_is_near_the_kl_of_building_that_group_alone(pinned_model, tmp_path):
    scores = scored(pinned_model, tmp_path / "store", ("w3a16", "nvfp4"), rows=8, samples=16)
    reference = log_probs(load_checkpoint(pinned_model), pinned_model)
    for module, name in (("0.mlp.down_proj", "w3a16"), ("1.self_attn.o_proj", "nvfp4")):
        module, size = f"model.layers.{module}", GROUP_SIZE if name == "w3a16" else None
        recipe = Recipe(
            format="bf16", modules={module: name}, algorithm="hessian-gptq", group_size=size
        )
        (out := tmp_path / name).mkdir()
        exported(pinned_model, recipe, out)
        kl = mean_kl(reference, log_probs(load_checkpoint(out), pinned_model))
        assert 1 / 1.6 < scores[module][name] / kl < 1.6
