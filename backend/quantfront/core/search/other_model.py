"""Carry a search's settings over to another model, without what was read from the first one."""

from collections.abc import Mapping
from typing import Any

from quantfront.core.evaluation.benchmark import Benchmark, Task
from quantfront.core.quantization.calibration import Calibration
from quantfront.core.search.spec import Budget, Target

# What the profile job finds out with a model's tokenizer, chat template and generation config.
_READ_OF_TASK = ("prompts", "item_ids", "spare", "definition", "generates", "samples", "sampling")
_READ_OF_BENCHMARK = ("text", "available", "holds_out", "stages", "metric")
_OF_THE_MODEL = ("published", "supplied", "chance")
# Keys of config.json whose value a fine-tune cannot change. Its vocabulary may grow.
_SHAPE_KEYS = (
    "num_hidden_layers",
    "hidden_size",
    "intermediate_size",
    "moe_intermediate_size",
    "num_attention_heads",
    "num_key_value_heads",
    "num_local_experts",
    "num_experts",
    "n_routed_experts",
)


def for_another_model(target: Target, calibration: Calibration, candidates: int | None) -> Target:
    """The settings of a search that builds its given recipes first, on another model.

    It keeps the objective, the deployment, and each benchmark's items and limit. `candidates` is
    the planner's budget, if that is to change.
    """
    if candidates is None:
        candidates = target.budget.candidates or Budget().candidates
    budget = target.budget.model_copy(update={"candidates": candidates, "recipes_first": True})
    return target.model_copy(
        update={
            "benchmarks": tuple(map(_unread, target.benchmarks)),
            "imported_benchmarks": tuple(map(_unread, target.imported_benchmarks)),
            "calibration": calibration,
            "budget": budget,
            # An endpoint serves the first model.
            "servers": target.servers.model_copy(update={"endpoints": {}}),
            "baseline_results": None,
            "earlier_work": None,
        }
    )


def shape_difference(first: Mapping[str, Any], other: Mapping[str, Any]) -> str | None:
    """A clause on a size that two configs give different values, or None if there is none."""
    before, after = _sizes(first), _sizes(other)
    key = next((key for key in before if after.get(key, before[key]) != before[key]), None)
    return key and f"its {key} is {after[key]:,}, not {before[key]:,}"


def _sizes(config: Mapping[str, Any]) -> dict[str, int]:
    nested = config.get("text_config")
    decoder = nested if isinstance(nested, dict) else config
    return {key: decoder[key] for key in _SHAPE_KEYS if isinstance(decoder.get(key), int)}


def _unread(benchmark: Benchmark) -> Benchmark:
    """A benchmark as it is before a search's profile job."""
    update = _defaults(Benchmark, _OF_THE_MODEL)
    if benchmark.task:
        update |= _defaults(Benchmark, _READ_OF_BENCHMARK)
        update["items"] = 0 if benchmark.holds_out else benchmark.items
        # A harness's task always generates, and the profile job does not say so again.
        unread = _defaults(Task, _READ_OF_TASK) | {"generates": bool(benchmark.harness)}
        update["task"] = benchmark.task.model_copy(update=unread)
    return benchmark.model_copy(update=update)


def _defaults(model: type[Benchmark | Task], fields: tuple[str, ...]) -> dict[str, Any]:
    return {field: model.model_fields[field].get_default() for field in fields}
