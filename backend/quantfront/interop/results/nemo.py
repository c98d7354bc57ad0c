"""Read NeMo Evaluator's results.yml. Its command is never run, and its URL never opened."""

import re
from collections.abc import Iterator
from typing import Any

from quantfront.core.base import warning
from quantfront.core.evaluation.metrics import Metric
from quantfront.core.imports.scores import ENDPOINT
from quantfront.interop.results.run import (
    Run,
    count_in,
    item_cap_in,
    mapping,
    mappings,
    stated,
    tool_reading,
)

_STATISTIC = re.compile(r"tokens|seconds|_time|latency|length|num_|count|entries|no_answer")


def is_nemo(content: dict[str, Any]) -> bool:
    return any("metrics" in mapping(entry) for entry in _entries(content).values())


def read_nemo(content: dict[str, Any], fallback_name: str) -> Run:
    config = mapping(content.get("config"))
    params = mapping(config.get("params"))
    endpoint = mapping(mapping(content.get("target")).get("api_endpoint"))
    adapter = mapping(endpoint.get("adapter_config"))
    interceptors = _interceptors(adapter)
    caching = interceptors.get("caching", {})
    cache = caching.get("cache_dir") if caching.get("reuse_cached_responses") else None
    model = str(endpoint.get("model_id") or "")
    run = Run(model or fallback_name)
    statistics = []
    for task, entry in _entries(content).items():
        # The file lists metrics alphabetically, but the first sets the verdict: accuracies lead.
        scores = sorted(
            _scores(entry), key=lambda each: not Metric.named(each[0]).is_surely_a_percentage
        )
        for name, score in scores:
            if _STATISTIC.search(name.lower()):
                statistics.append(name)
                continue
            stats = mapping(score.get("stats"))
            n = stats.get("count") or params.get("limit_samples")
            reading = tool_reading(
                Metric.named(name),
                score["value"],
                stats.get("stderr"),
                _protocol(config, endpoint, interceptors) | {"metric": name},
                task=task,
                n=count_in(n),
                model=model,
                tool="NeMo Evaluator",
                item_cap=item_cap_in(params.get("limit_samples")),
                cache=str(cache or ""),
            )
            run.readings.append(reading)
    if statistics:
        message = f"These values of {run.name} are taken for statistics, and are not judged: "
        message += f"{', '.join(dict.fromkeys(statistics)):.300}."
        fix = "If one of them is a score, import it from a CSV table of scores instead."
        run.findings.append(warning("ignored-metrics", message, fix))
    return run


def _entries(content: dict[str, Any]) -> dict[str, Any]:
    """The results by task or group name. A task that is also listed as a group appears once."""
    results = mapping(content.get("results"))
    return mapping(results.get("groups")) | mapping(results.get("tasks"))


def _scores(entry: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    for metric, scores in mapping(mapping(entry).get("metrics")).items():
        for name, score in mapping(mapping(scores).get("scores")).items():
            if "value" in mapping(score):
                yield (name if name == metric else f"{metric}/{name}"), score


def _interceptors(adapter: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The config of each enabled request interceptor, by name."""
    return {
        str(each.get("name")): mapping(each.get("config"))
        for each in mappings(adapter.get("interceptors"))
        if each.get("enabled", True)
    }


def _protocol(
    config: dict[str, Any], endpoint: dict[str, Any], interceptors: dict[str, dict[str, Any]]
) -> dict[str, str]:
    """Read the settings of a NeMo Evaluator run that two runs must share to be compared."""
    fields: dict[str, Any] = {}
    if params := mapping(config.get("params")):
        fields |= {
            "dataset": [config.get("type"), params.get("task")],
            "items": params.get("limit_samples") or "all",
            "sampling": {key: stated(params.get(key)) for key in ("temperature", "top_p")},
            "token_cap": params.get("max_new_tokens"),
            "extra": {
                key: value
                for key, value in mapping(params.get("extra")).items()
                if "tokenizer" not in key
            },
        }
    if endpoint:
        reasoning = interceptors.get("reasoning")
        fields |= {
            "backend": f"{endpoint.get('type')} {ENDPOINT}",
            "system_instruction": interceptors.get("system_message", {}).get("system_message"),
            "reasoning": None
            if reasoning is None
            else reasoning.get("end_reasoning_token", "stripped"),
            "payload": interceptors.get("payload_modifier"),
        }
    return {key: stated(value) for key, value in fields.items()}
