"""AutoQuantize's gradient scoring pass."""

import math
from typing import Any

import modelopt.torch.quantization as mtq
from torch import Tensor

from quantfront.core.allocation import Sensitivity
from quantfront.core.number_formats import FormatName
from quantfront.formats.errors import FormatError
from quantfront_worker.engine.models import Model
from quantfront_worker.engine.quantizer import Report, modelopt_config


def score_sensitivity(
    model: Model,
    groups: dict[str, str],
    formats: tuple[FormatName, ...],
    batches: list[Tensor],
    report: Report,
) -> Sensitivity:
    """`groups` maps each quantizable module to its fused group; `formats` is cheapest first."""
    state = run_autoquantize(model, set(groups), formats, batches, report)
    scores = {group: dict.fromkeys(formats, 0.0) for group in groups.values()}
    scored = set()
    for stats in state["candidate_stats"].values():
        if (first := stats["module_names"][0]) in groups:
            scored.update(stats["module_names"])
            # ModelOpt lists formats cheapest first too. It scores the MLA pair apart, so add up.
            for name, score in zip(formats, stats["scores"], strict=True):
                scores[groups[first]][name] += score
            if not all(map(math.isfinite, stats["raw_scores"])):
                raise FormatError(f"AutoQuantize gave {first} a score that is not finite.")
    if unscored := sorted(groups.keys() - scored):
        raise FormatError(f"AutoQuantize gave {unscored[0]} no score.")
    return Sensitivity(scores=scores)


def run_autoquantize(
    model: Model,
    modules: set[str],
    formats: tuple[FormatName, ...],
    batches: list[Tensor],
    report: Report,
) -> dict[str, Any]:
    """ModelOpt's search state. Its budget is moot: budgets are solved from the scores later."""
    quantized = [name for name in formats if name != "bf16"]
    scored = 0

    def calibrate(model: Model, batch: Tensor) -> None:
        report(0.1, "Calibrating each format")
        model(batch, use_cache=False, logits_to_keep=1)

    def score(model: Model, batch: Tensor) -> None:
        nonlocal scored
        report(0.3 + 0.7 * scored / len(batches), f"Scoring, batch {scored + 1} of {len(batches)}")
        scored += 1
        model(batch, labels=batch, use_cache=False).loss.backward()

    state: dict[str, Any]
    _, state = mtq.auto_quantize(
        model,
        constraints={"effective_bits": 16},
        quantization_formats=[(modelopt_config({"*": name}), name) for name in quantized],
        data_loader=batches,
        forward_step=calibrate,
        forward_backward_step=score,
        disabled_layers=[
            name
            for name, module in model.named_modules()
            if hasattr(module, "weight") and name not in modules
        ],
        num_calib_steps=len(batches),
        num_score_steps=len(batches),
    )
    return state
