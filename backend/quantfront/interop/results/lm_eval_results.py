"""Read lm-eval's results file, as versions 0.3 and 0.4 write it."""

import math
from collections.abc import Iterator
from posixpath import normpath
from typing import Any

from quantfront.core.base import digest
from quantfront.core.evaluation.metrics import Aggregation, Metric
from quantfront.core.imports.scores import NOT_SET, ImportedScore
from quantfront.interop.results.lm_eval_protocol import arguments, metric_entry, protocol_of
from quantfront.interop.results.run import (
    Run,
    count_in,
    is_score,
    item_cap_in,
    mapping,
    seeds_in,
    stated,
    tool_reading,
)

TOOL = "lm-eval"

_NO_METRICS = ("alias", "name", "samples", "sample_len", "sample_count", "bypass", " ")
# Model arguments that change the weights, so that the run is not of the model that it names.
_ALTERING = (
    "peft",
    "delta",
    "load_in_4bit",
    "load_in_8bit",
    "quantization",
    "gguf_file",
    "autogptq",
    "gptqmodel",
)


def aggregation_of(name: str, declared: Any) -> Aggregation:
    """How a metric is aggregated over items. `declared` is lm-eval's name for that, if known."""
    if declared in ("perplexity", "weighted_perplexity") or (not declared and "perplexity" in name):
        return "perplexity"
    is_corpus = name in ("f1", "mcc", "bleu", "chrf", "chrf++", "ter", "brier_score")
    return (
        "mean" if declared in ("mean", "bits_per_byte") or not (declared or is_corpus) else "corpus"
    )


def is_lm_eval(content: dict[str, Any]) -> bool:
    """Whether lm-eval wrote the file. Many tools write `results`, so other keys must show it."""
    results = mapping(content.get("results"))
    entries = results.values()
    if not any(map(mapping, entries)):
        return False
    has_filters = any("," in key for entry in entries for key in mapping(entry))
    by_task = (mapping(content.get(key)) for key in ("versions", "configs", "n-shot", "n-samples"))
    has_own_keys = any(each.keys() & results.keys() for each in by_task)
    return has_filters or has_own_keys or "model_args" in mapping(content.get("config"))


def read_results(results: dict[str, Any], fallback_name: str) -> Run:
    """Read each task's and each group's scores. `fallback_name` is used if no model is named."""
    run = mapping(results.get("config"))
    model = arguments(run.get("model_args"))
    name = str(results.get("model_name") or model.get("pretrained") or model.get("model") or "")
    altered = [key for key in _ALTERING if stated(model.get(key)) not in (NOT_SET, "false")]
    common = {
        "model": name + "".join(f" with {key}" for key in altered),
        "revision": str(run.get("model_sha") or ""),
        "dtype": str(run.get("model_dtype") or model.get("dtype") or "").removeprefix("torch."),
        "cache": normpath(str(run["use_cache"])) if run.get("use_cache") else "",
        "time": count_in(results.get("date")),
        "tool": TOOL,
        "item_cap": item_cap_in(run.get("limit")),
    }
    scores = mapping(results.get("groups")) | mapping(results.get("results"))
    tree = {
        group: list(map(str, members))
        for group, members in mapping(results.get("group_subtasks")).items()
        if members and isinstance(members, list)
    }
    leaves = {
        task: list(_readings(results, task, mapping(entry), common))
        for task, entry in scores.items()
        if task not in tree
    }
    readings, covered = [], set()
    for task, entry in scores.items():
        if task not in tree:
            readings += leaves[task]
            continue
        names = _descendants(tree, task)
        below = [each for name in names for each in leaves.get(name, ())]
        own = [_as_group(each, below) for each in _readings(results, task, mapping(entry), common)]
        # A group whose score leaves some of its tasks out cannot be judged in their place.
        is_whole = own and own[0].members.keys() == {each.task for each in below}
        covered |= names if is_whole else {task}
        readings += own
    return Run(
        name or fallback_name,
        [each.model_copy(update={"is_member": each.task in covered}) for each in readings],
        seed=seeds_in(
            arguments(run.get("gen_kwargs")).get("seed"), model.get("seed"), run.get("torch_seed")
        ),
    )


def _readings(
    results: dict[str, Any], task: str, entry: dict[str, Any], common: dict[str, Any]
) -> Iterator[ImportedScore]:
    config = mapping(mapping(results.get("configs")).get(task))
    directions = mapping(mapping(results.get("higher_is_better")).get(task))
    counts = mapping(mapping(results.get("n-samples")).get(task))
    n = counts.get("effective") or entry.get("sample_len") or entry.get("samples")
    choices = config.get("doc_to_choice")
    for key, value in entry.items():
        name, _, filter_name = key.partition(",")
        if name in _NO_METRICS or name.endswith("_stderr") or not is_score(value):
            continue
        direction = directions.get(name)
        metric = Metric.named(
            name,
            filter_name or "none",
            aggregation_of(name, metric_entry(config, name).get("aggregation")),
            direction if isinstance(direction, bool) else None,
        )
        is_guessable = isinstance(choices, list) and choices and name.startswith("acc")
        yield tool_reading(
            metric,
            value,
            entry.get(f"{name}_stderr{key[len(name) :]}"),
            protocol_of(results, task, metric),
            task=task,
            n=count_in(n),
            available=count_in(counts.get("original")),
            chance=1 / len(choices) if is_guessable and choices else 0,
            **common,
        )


def _descendants(tree: dict[str, list[str]], group: str) -> set[str]:
    """The names of all tasks and groups below `group`, at any depth."""
    found, waiting = set(), list(tree[group])
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            waiting += tree.get(name, [])
    return found - {group}


def _as_group(group: ImportedScore, below: list[ImportedScore]) -> ImportedScore:
    """Add to an lm-eval group's score its member tasks' item counts, weights and settings."""
    members = sorted(
        (each for each in below if each.metric.label == group.metric.label),
        key=lambda each: each.task,
    )
    if not members:
        return group
    protocol = {"members": digest([each.task for each in members])}
    for field in members[0].protocol:
        values = [each.protocol.get(field) for each in members]
        if None not in values:
            protocol[field] = str(values[0]) if len(set(values)) == 1 else digest(values)
    sizes = [each.n or 0 for each in members]
    n = sum(sizes) if all(sizes) else None
    # The file does not say if tasks are weighted by size, so see which mean gives the group's
    # score.
    by_size = sum((each.value or 0) * size for each, size in zip(members, sizes, strict=True))
    is_by_size = not n or math.isclose(by_size / n, group.value or 0, abs_tol=1e-6)
    weights = [1 if is_by_size else sum(sizes) / len(sizes) / size for size in sizes]
    is_mean = all(each.metric.aggregation == "mean" for each in members)
    changes = {
        "value": None if any(each.value is None for each in below) else group.value,
        "n": n or group.n,
        "available": sum(each.available or 0 for each in members) or None,
        "metric": members[0].metric.model_copy(
            update={"aggregation": "mean" if is_mean else "corpus"}
        ),
        "protocol": protocol,
        "members": {each.task: weight for each, weight in zip(members, weights, strict=True)},
        "chance": min(each.chance for each in members),
    }
    return group.model_copy(update=changes)
