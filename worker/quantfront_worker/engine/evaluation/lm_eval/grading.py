"""Put a chunk of prompts to a model, and grade its answers with the task's own code."""

import json
import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import chdir
from dataclasses import replace
from typing import Any

import numpy as np
from lm_eval.api.instance import Instance

from quantfront.core.base import digest
from quantfront.core.evaluation.benchmark import MIN_ITEMS
from quantfront.core.evaluation.outcomes import Chunk, Item
from quantfront.core.evaluation.prompts import Prompt, item_id, requests_of
from quantfront.interop.errors import ComputationError, FormatError
from quantfront.interop.results.lm_eval_samples import item_value
from quantfront_worker.engine.compat import apply_lm_eval_filters
from quantfront_worker.engine.evaluation.generation import Output
from quantfront_worker.engine.evaluation.lm_eval.model import Responder
from quantfront_worker.engine.evaluation.lm_eval.tasks import Suite, aggregators

_FOLDS = 20


Asked = tuple[Prompt, int]  # a question, and the number of the repeat


def generation_requests(suite: Suite, asked: Sequence[Asked]) -> list[Instance]:
    """Return the requests for generated answers that `score_prompts` will make."""
    instances = ((each, repeat) for prompt, repeat in asked for each in _instances(suite, prompt))
    requests = (request for each, repeat in instances for request in _requests(each, repeat))
    return [request for request in requests if request.request_type == "generate_until"]


def score_prompts(
    responder: Responder, suite: Suite, asked: Sequence[Asked], directory: str, *, abridges: bool
) -> Chunk:
    """Have the model answer the prompts, and return the items, graded in the task's `directory`.

    With `abridges`, the items do not keep the middle of a long reasoning.
    """
    instances_by_item = [_instances(suite, prompt) for prompt, _ in asked]
    by_kind, by_task = defaultdict(list), defaultdict(list)
    for position, (_, repeat) in enumerate(asked):
        for instance in instances_by_item[position]:
            by_task[instance.task_name].append(instance)
            for request in _requests(instance, repeat):
                by_kind[instance.request_type].append((position, instance, request))
    outputs = defaultdict(list)
    for kind, waiting in by_kind.items():
        answers = responder.respond(kind, [request for *_, request in waiting])
        for (position, instance, _), answer in zip(waiting, answers, strict=True):
            if isinstance(answer, Output):
                outputs[position].append(answer)
            instance.resps.append(answer.text if isinstance(answer, Output) else answer)
    with chdir(directory):
        for name, instances in by_task.items():
            apply_lm_eval_filters(suite.tasks[name], instances)
        graded = [
            _grade(suite, each, instances_by_item[position], outputs[position], abridges)
            for position, each in enumerate(asked)
        ]
    items, finite = zip(*graded, strict=True)
    if (
        all(finite)
        and len(items) >= MIN_ITEMS // 2
        and not any(item.weight or item.raw is not None for item in items)
    ):
        raise FormatError(
            f"The task {suite.name} gives no value of {suite.metric.name} for single items. "
            "Choose another metric."
        )
    return Chunk(items=items, finite=all(finite))


def jackknife(suite: Suite, items: Sequence[Item]) -> tuple[float, ...]:
    """Return a pseudo-value for each fold of the items, for a corpus metric such as BLEU.

    This is the delete-a-group jackknife, centred on the whole score: the values' mean over the
    items is that score, and their spread gives its sampling error.
    """
    if (count := min(_FOLDS, len(items))) == 1:
        return (_aggregate(suite, items),)
    fold = np.arange(len(items)) % count
    without = np.array(
        [
            _aggregate(suite, [each for i, each in enumerate(items) if fold[i] != k])
            for k in range(count)
        ]
    )
    values = _aggregate(suite, items) + (count - 1) * (without[fold].mean() - without)
    if not np.isfinite(values).all():
        raise ComputationError(
            f"The metric {suite.metric.label} is not finite on {suite.name}. Choose another metric."
        )
    return tuple(values.tolist())


def _aggregate(suite: Suite, items: Sequence[Item]) -> float:
    """Return a corpus metric, such as BLEU, of these items, averaged over the benchmark's tasks."""
    by_task = defaultdict(list)
    for item in sorted(items, key=lambda item: int(item.id.rpartition("/")[2])):
        if item.raw is not None:
            by_task[item.id.rpartition("/")[0]].append(item.raw)
    name = suite.metric.name
    sizes = [len(raws) if suite.by_size else 1 for raws in by_task.values()]
    try:
        scores = [aggregators(suite.tasks[task])[name](raws) for task, raws in by_task.items()]
        return float(np.average(scores, weights=sizes))
    except Exception as error:  # a task's own code may raise any exception
        raise ComputationError(
            f"The metric {name} cannot be computed on a subset of {suite.name}, which its "
            f"confidence interval needs: {error!r:.200}. Choose another metric."
        ) from error


def _instances(suite: Suite, prompt: Prompt) -> list[Instance]:
    """Turn a stored prompt back into lm-eval's requests."""
    task = suite.tasks[prompt["task"]]
    metadata = (prompt["task"], prompt["number"], task.get_config("repeats") or 1)
    return [
        Instance(kind, prompt["question"], arguments, index, metadata)
        for index, (kind, arguments) in enumerate(requests_of(prompt))
    ]


def _requests(instance: Instance, repeat: int) -> list[Instance]:
    """Return a request as often as its task asks, as for a majority vote.

    Each one that generates gets a seed that depends only on its question and its repeat, so that
    every model gets the same seeds in any batch.
    """
    if instance.request_type != "generate_until":
        return [instance] * instance.repeats
    context, settings = instance.args
    place = (instance.task_name, instance.doc_id, instance.idx, repeat)
    seeds = (int(digest(place, copy)[:8], 16) >> 1 for copy in range(instance.repeats))
    return [replace(instance, arguments=(context, settings | {"seed": seed})) for seed in seeds]


def _grade(
    suite: Suite, asked: Asked, instances: list[Instance], outputs: list[Output], abridges: bool
) -> tuple[Item, bool]:
    """Return a question's outcome, and whether its score and log-likelihoods were finite."""
    (prompt, repeat), metric = asked, suite.metric
    answers = [instance.filtered_resps[metric.filter] for instance in instances]
    raw = suite.tasks[prompt["task"]].process_results(instances[0].doc, answers).get(metric.name)
    raw = json.loads(json.dumps(raw, default=lambda each: each.tolist()))
    value, weight = item_value(metric, raw)
    if (
        not weight
        and raw is not None
        and metric.aggregation == "mean"
        and metric.name != "bits_per_byte"
    ):
        raise FormatError(
            f"The metric {metric.name} is not a single number for each item of {suite.name}. "
            "Choose another metric."
        )
    found: list[Any] = [
        each.resps[0] for each in instances if each.request_type != "generate_until"
    ]
    likelihoods = [each[0] if isinstance(each, tuple) else each for each in found]
    is_finite = all(map(math.isfinite, [value, *likelihoods]))
    item = Item(
        id=item_id(prompt),
        repeat=repeat,
        value=value if is_finite else 0,
        weight=weight * prompt["weight"],
        prompt=prompt["key"],
        likelihoods=tuple(round(each, 6) for each in likelihoods) if is_finite else (),
        outputs=tuple(each.abridged if abridges else each.whole for each in outputs),
        length=sum(output.tokens for output in outputs) / len(outputs) if outputs else None,
        cut_off=outputs[0].cut_off if outputs else None,
        loops=bool(outputs) and outputs[0].loops,
        raw=raw if metric.aggregation == "corpus" and is_finite else None,
    )
    return item, is_finite
