"""Read sensitivity scores from the state that a run of ModelOpt's AutoQuantize saved."""

import math
from pathlib import Path
from typing import Any

import modelopt.torch.quantization  # noqa: F401  It registers its classes as safe to load.
import torch

from quantfront.core.quantization.formats import FORMATS, FormatName
from quantfront.core.quantization.packing import is_packed_directly
from quantfront.core.search.sensitivity import Sensitivity
from quantfront.interop.errors import FormatError

_PRESETS: dict[str, FormatName] = {
    "FP8_DEFAULT_CFG": "fp8",
    "FP8_PER_CHANNEL_PER_TOKEN_CFG": "fp8-channel",
    "NVFP4_DEFAULT_CFG": "nvfp4",
    "W4A16_NVFP4_CFG": "w4a16-nvfp4",
    "INT4_BLOCKWISE_WEIGHT_ONLY_CFG": "int4",
    "INT4_AWQ_CFG": "int4",
    "INT8_SMOOTHQUANT_CFG": "int8",
}


def read_sensitivity(
    path: Path, groups: dict[str, str], formats: tuple[FormatName, ...]
) -> Sensitivity:
    """Read the scores from a state file that an earlier run of AutoQuantize saved."""
    try:
        state = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
        return _scores_in(state, groups, formats).model_copy(update={"read_from": path.name})
    except FormatError:
        raise
    except Exception as error:  # a file of any other kind may raise anything
        raise FormatError("The file is not an AutoQuantize state that is safe to load.") from error


def _as_scored(groups: dict[str, str]) -> dict[str, str]:
    """Rename the layers in a layer-to-fused-group map to the names that AutoQuantize scores.

    Only fused MoE experts change: AutoQuantize treats all their projections as one module.
    """
    return {
        group if name.rpartition(".")[0] == group else name: group for name, group in groups.items()
    }


def _is_packed_directly(name: FormatName) -> bool:
    scheme = FORMATS[name].scheme
    return scheme is not None and is_packed_directly(scheme)


def _scores_in(
    state: dict[str, Any], groups: dict[str, str], formats: tuple[FormatName, ...]
) -> Sensitivity:
    groups = _as_scored(groups)
    # No state has a fallback that ModelOpt cannot export, such as W8A16. It is then not allocated.
    formats = (formats[0], *(name for name in formats[1:] if not _is_packed_directly(name)))
    scores = {group: dict.fromkeys(formats, 0.0) for group in groups.values()}
    scored = set()
    for stats in state["candidate_stats"].values():
        if (first := stats["module_names"][0]) in groups:
            scored.update(stats["module_names"])
            found = zip(stats["formats"], stats.get("raw_scores") or stats["scores"], strict=True)
            by_name = {str(recipe).partition("(")[0]: score for recipe, score in found}
            by_name |= {_PRESETS[key]: score for key, score in by_name.items() if key in _PRESETS}
            for name in (name for name in formats if FORMATS[name].scheme):
                if name not in by_name:
                    raise FormatError(f"AutoQuantize did not score {first} in {name}.")
                if by_name[name] is None or not math.isfinite(by_name[name]):
                    raise FormatError(f"AutoQuantize gave {first} a score that is not finite.")
                # ModelOpt scores MLA's two input projections separately; they are one group here.
                scores[groups[first]][name] += by_name[name]
    if unscored := sorted(groups.keys() - scored):
        raise FormatError(f"AutoQuantize gave {unscored[0]} no score.")
    return Sensitivity(scores=scores)
