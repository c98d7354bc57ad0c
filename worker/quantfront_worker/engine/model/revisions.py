"""What cached results depend on besides their inputs: our code, the libraries and the device."""

from importlib.metadata import version

import torch

from quantfront_worker.engine.cpu.switch import tuning_cache_key
from quantfront_worker.engine.model.loading import device

# Raise this with any change that could alter a checkpoint, an activation range or a sensitivity
# score. A candidate's scores are keyed by its files' digest, so they follow by themselves.
BUILD_REVISION = 12
# Raise this with any change that could alter the score of a given checkpoint or baseline.
# A change to how models are loaded, or to the formats' arithmetic, may need both raised.
SCORING_REVISION = 11


def build_environment() -> dict[str, object]:
    """Return this worker's code revision, device and library versions, for cache keys.

    It keys quantized checkpoints, activation ranges and sensitivity scores.
    """
    return _environment(BUILD_REVISION)


def scoring_environment() -> dict[str, object]:
    """Return this worker's code revision, device and library versions, for scores' cache keys."""
    return _environment(SCORING_REVISION)


def _environment(revision: int) -> dict[str, object]:
    name = torch.cuda.get_device_name() if torch.cuda.is_available() else "cpu"
    libraries = ("torch", "transformers", "nvidia-modelopt", "compressed-tensors")
    versions = {each: version(each) for each in libraries}
    return {"engine": revision, "device": name, **versions, **tuning_cache_key(device())}
