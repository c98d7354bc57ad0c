"""Recipe identities and cache keys are stored, so their digests are pinned."""

import pytest

from quantfront.core.deployment.resolved_recipe import (
    RECIPE_IDENTITY_FIELDS,
    ResolvedRecipe,
    identity,
)
from quantfront.core.jobs import cache_keys
from quantfront.core.jobs.cache_keys import build_cache_key, sensitivity_cache_key
from quantfront.core.jobs.messages import QuantizeRequest, SensitivityRequest
from quantfront.core.quantization.calibration import Calibration
from quantfront.core.search.spec import ModelSource
from tests.support.build import CALIBRATION

MIX = Calibration(
    sources=("a", "b"),
    text="c",
    samples=4,
    length=64,
    sizes=(3, 5),
    weights=(1, 2),
    batch=2,
    seed=7,
    chat_template=True,
)
RECIPE = {"formats": {"q": "int4", "k": "fp8-channel"}, "group_size": 32}
SOURCE = ModelSource(name="/models/m", revision="r", local=True, within=("/models",))
BUILD = QuantizeRequest(
    **RECIPE, algorithm="gptq", source=SOURCE, calibration=MIX, disk_bytes=9, runtime="sglang"
)
ENGINE = {"engine": 7}
IDENTITIES = {
    "max": "68b5e292368149174db6a50c362c071f8ef25a4a67e69f155ff799261deec61a",
    "mse": "f545c779acb370ceafa0fea0abe2d75610f97caa12bac58622ea00291a642499",
    "hessian": "bf6a68c9868bb053dd75c411737fcaffa5ca10a0a2d94242cc29e83e9b8eabec",
    "awq": "f5aed45e0a5f8839858de0e3d78304ed898c889cfac87b09616f837012197cae",
    "smoothquant": "1ec89daf1a0a8bdf1d91ed32c9ad373a44d4f4b950506790168733240a45725e",
    "gptq": "2a2545e1c447204eed509cdce4fc904d3eb62c0c824003004330736593372179",
    "hessian-gptq": "a711119f029f76d95cd6e60e3fbece766a1d60ce01819863e423c77cab73fd6c",
}


@pytest.mark.parametrize("algorithm", IDENTITIES)
def test_recipe_identities_are_those_of_the_release(algorithm):
    resolved = ResolvedRecipe(**RECIPE, algorithm=algorithm, dialect="compressed-tensors")
    assert identity(resolved, MIX) == IDENTITIES[algorithm]


def test_the_identity_of_a_recipe_with_default_calibration_is_that_of_the_release():
    found = identity(ResolvedRecipe(formats={"q": "fp8"}, kv_cache="fp8"), CALIBRATION)
    assert found == "ac898882c2fb0435991ddc8832a2c874b4ec0aa272384c5d1b0d2ac5a7a4d39d"


def test_cache_keys_are_those_of_the_release():
    from_hub = ModelSource(name="a/b", revision="r", local=False)
    without_text = BUILD.model_copy(update={"calibration": None, "source": from_hub})
    assert build_cache_key(BUILD, ENGINE, "stamp") == "ccec0e25c58bdc7b"
    assert build_cache_key(without_text, ENGINE, None) == "5ad54f6015e88536"
    request = SensitivityRequest(
        source=SOURCE,
        groups={"q": "qkv"},
        formats=("int4", "bf16"),
        calibration=MIX,
        group_size=32,
        earlier_work="/earlier",
    )
    assert sensitivity_cache_key(request, ENGINE).startswith("1fdf2757044638ec05136f03ac6834e6")


def test_a_new_field_changes_no_identity_and_no_cache_key():
    class LaterRecipe(ResolvedRecipe):
        rotation: str = "none"

    class LaterRequest(QuantizeRequest):
        rotation: str = "none"

    class LaterCalibration(Calibration):
        packing: bool = False

    mix = LaterCalibration(**dict(MIX))
    resolved = LaterRecipe(**RECIPE, algorithm="gptq", dialect="compressed-tensors")
    assert identity(resolved, mix) == IDENTITIES["gptq"]
    request = LaterRequest(**dict(BUILD) | {"calibration": mix})
    assert build_cache_key(request, ENGINE, "stamp") == build_cache_key(BUILD, ENGINE, "stamp")


@pytest.mark.parametrize(
    ("model", "listed", "left_out"),
    [
        (ResolvedRecipe, RECIPE_IDENTITY_FIELDS, set()),
        (
            Calibration,
            cache_keys.CALIBRATION_FIELDS,
            {"most_samples", "held_out", "awaits", "asked_weights"},
        ),
        (ModelSource, cache_keys.SOURCE_FIELDS, set()),
        (QuantizeRequest, cache_keys.BUILD_FIELDS, set()),
        (SensitivityRequest, cache_keys.SENSITIVITY_FIELDS, {"earlier_work"}),
    ],
)
def test_no_field_is_left_out_of_a_digest_by_accident(model, listed, left_out):
    """If a field that alters the checkpoint were forgotten, two recipes would share one build."""
    assert model.model_fields.keys() - listed == left_out
