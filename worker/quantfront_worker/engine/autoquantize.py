"""AutoQuantize's gradient scoring pass."""

import math
from typing import Any

import modelopt.torch.quantization as mtq
from torch import Tensor

from quantfront.core.allocation import Sensitivity
from quantfront.core.layout import Layout
from quantfront.core.number_formats import FormatName
from quantfront.formats.errors import FormatError
from quantfront.formats.modelopt_writer import quantizer_entries
from quantfront_worker.engine.experts import PROJECTIONS, is_stack
from quantfront_worker.engine.models import Model
from quantfront_worker.engine.quantizer import Report, portable


def score_sensitivity(
    model: Model,
    groups: dict[str, str],
    formats: tuple[FormatName, ...],
    batches: list[Tensor],
    report: Report,
    group_size: int | None = None,
) -> Sensitivity:
    """`groups` maps each of the decoder's linear layers to its fused group."""
    # ModelOpt scores a stack of experts as one module.
    groups = {
        name.rpartition(".")[0] if _in_stack(model, name) else name: group
        for name, group in groups.items()
    }
    state = run_autoquantize(model, set(groups), formats, batches, report, group_size)
    scores = {group: dict.fromkeys(formats, 0.0) for group in groups.values()}
    scored = set()
    for stats in state["candidate_stats"].values():
        if (first := stats["module_names"][0]) in groups:
            scored.update(stats["module_names"])
            found = zip(stats["formats"], stats["raw_scores"], strict=True)
            by_name = {str(recipe).partition("(")[0]: score for recipe, score in found}
            for name in (name for name in formats if name != "bf16"):
                if by_name[name] is None or not math.isfinite(by_name[name]):
                    raise FormatError(f"AutoQuantize gave {first} a score that is not finite.")
                scores[groups[first]][name] += by_name[name]  # it scores the MLA pair apart
    if unscored := sorted(groups.keys() - scored):
        raise FormatError(f"AutoQuantize gave {unscored[0]} no score.")
    return Sensitivity(scores=scores)


def run_autoquantize(
    model: Model,
    modules: set[str],
    formats: tuple[FormatName, ...],
    batches: list[Tensor],
    report: Report,
    group_size: int | None = None,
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
        quantization_formats=[(_everywhere(name, group_size), name) for name in quantized],
        data_loader=batches,
        forward_step=calibrate,
        forward_backward_step=score,
        disabled_layers=[
            name
            for name, module in model.named_modules()
            if (hasattr(module, "weight") or is_stack(module)) and name not in modules
        ],
        num_calib_steps=len(batches),
        num_score_steps=len(batches),
    )
    return state


def _everywhere(name: FormatName, group_size: int | None) -> dict[str, Any]:
    entries = quantizer_entries(Layout(formats={"*": name}, group_size=group_size))
    return {"quant_cfg": portable(entries), "algorithm": "max"}


def _in_stack(model: Model, name: str) -> bool:
    parent, _, leaf = name.rpartition(".")
    return leaf in PROJECTIONS and is_stack(model.get_submodule(parent))
