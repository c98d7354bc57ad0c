"""Read lm-eval's samples files line by line, so that a large file needs little memory."""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from quantfront.core.base import digest
from quantfront.core.evaluation import excerpts
from quantfront.core.evaluation.metrics import Metric
from quantfront.core.evaluation.outcomes import Item
from quantfront.core.evaluation.repetition import ends_in_a_loop
from quantfront.core.imports.scores import DEFAULT_TOKEN_CAP, ImportedScore
from quantfront.interop.data.text import storable
from quantfront.interop.errors import FormatError
from quantfront.interop.results.answers import NEARLY, TokenCounter, json_lines, text_length
from quantfront.interop.results.lm_eval_protocol import CAP_KEYS
from quantfront.interop.results.lm_eval_results import TOOL, aggregation_of
from quantfront.interop.results.run import Run, Samples, count_in, mapping

_MOST_METRICS = 100


def item_value(metric: Metric, raw: Any) -> tuple[float, float]:
    """Convert what lm-eval logs for one item into a value and a weight.

    The weight is 0 if the metric is not a mean over items. For a perplexity the value is the loss
    per word or byte, −log-likelihood / size, and for bits per byte it is that divided by ln 2.
    """
    if metric.aggregation == "corpus":
        return 0, 0
    if isinstance(raw, int | float):
        return (-raw if metric.aggregation == "perplexity" else float(raw)), 1
    is_bits = metric.name == "bits_per_byte"
    if (is_bits or metric.aggregation == "perplexity") and isinstance(raw, list | tuple):
        likelihood, size = raw
        return (-likelihood / size / (math.log(2) if is_bits else 1), size) if size else (0, 0)
    return 0, 0


def prompt_key(question: Any, target: Any, requests: list[list[Any]]) -> str:
    """A digest of an item's question, target and prompts, without the generation settings."""
    texts = [[part for part in request if isinstance(part, str)] for request in requests]
    return digest(question, str(target), texts)[:16]


def first_readings(path: Path, task: str) -> list[ImportedScore]:
    """List the metrics in a samples file that has no results file, each with a value of 0.

    The caller adds the totals up from the items. lm-eval logs one filter's items after another's,
    so the whole file is read to find them all.
    """
    found: dict[tuple[str, str], None] = {}
    last_id = -1
    for _, sample in _samples(path):
        names = sample.get("metrics")
        if not isinstance(names, list):
            names = [key for key, value in sample.items() if isinstance(value, int | float)]
        filter_name = str(sample.get("filter", "none"))
        found |= {(str(name), filter_name): None for name in names if name != "doc_id"}
        if len(found) > _MOST_METRICS:
            raise FormatError(f"{path.name} has over {_MOST_METRICS} metrics and filters.")
        if isinstance(sample["doc_id"], int):
            last_id = max(last_id, sample["doc_id"])
    if not found:
        raise FormatError(f"{path.name} holds no scored samples.")
    return [
        ImportedScore(
            task=task,
            metric=Metric.named(name, filter_name, aggregation_of(name, None)),
            value=0,
            available=count_in(last_id + 1),  # lm-eval numbers a task's items from 0
            tool=TOOL,
        )
        for name, filter_name in found
    ]


def samples_of(run: Run, task: str) -> Samples | None:
    """A task's per-item results, whichever tool wrote them."""
    if path := run.samples.get(task):
        return Samples(partial(_items, path, task))
    return run.sources.get(task)


def _items(
    path: Path,
    task: str,
    reading: ImportedScore,
    count_tokens: TokenCounter | None,
    with_answers: bool,
) -> Iterator[Item]:
    """Yield each item's score on one metric. `reading` is the task's own score, or its group's."""
    metric, token_cap = reading.metric, reading.token_cap
    for number, sample in _samples(path):
        if sample.get("filter", metric.filter) != metric.filter:
            continue
        try:
            raw = sample.get(metric.name, 0)
            value, size = item_value(metric, math.nan if raw is None else raw)
            requests = _requests(sample.get("arguments"))
            question = sample.get("doc_hash") or sample.get("doc")
            texts = requests or [[sample.get("prompt_hash")]]
            answers = {}
            if with_answers:
                answers = _answers(sample.get("resps"), requests, count_tokens, token_cap)
                answers |= excerpts.of_requests(requests, sample.get("target"))
            has_prompt = question or any(texts[0])
            yield Item(
                id=f"{task}/{sample['doc_id']}",
                value=value,
                weight=size if metric.name in sample else 0,
                prompt=prompt_key(question, sample.get("target"), texts) if has_prompt else "",
                **answers,
            )
        except (TypeError, ValueError, OverflowError) as error:
            raise FormatError(f"Line {number} of {path.name} is not an lm-eval sample.") from error


def _samples(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield each sample with its line number."""
    return json_lines(path, "doc_id", "an lm-eval sample")


def _requests(arguments: Any) -> list[list[Any]]:
    if isinstance(arguments, dict):
        return [list(mapping(request).values()) for request in arguments.values()]
    return [list(request) for request in arguments or ()]


def _answers(
    responses: Any,
    requests: list[list[Any]],
    count_tokens: TokenCounter | None,
    token_cap: int | None,
) -> dict[str, Any]:
    """Return an item's generated text, its length, and whether it was cut off or loops.

    Returns {} for an item that was scored by log-likelihood.
    """
    if not isinstance(responses, list) or (requests and len(requests[0]) < 2):
        return {}
    settings = requests[0][1] if requests else None
    first = responses[0] if responses else None
    said = first if isinstance(first, list) else [first]
    if isinstance(settings, dict):  # it asked for text, so a null is a request that failed
        said = ["" if each is None else each for each in said] or [""]
    elif not isinstance(first, list):
        return {}
    if not (texts := [each for each in said if isinstance(each, str)]):
        return {}
    outputs = tuple(map(storable, texts))
    lengths = [text_length(text, count_tokens) for text in outputs]
    caps = (count_in(mapping(settings).get(key)) for key in CAP_KEYS)
    cap = next(filter(None, caps), token_cap)
    return {
        "outputs": outputs,
        "length": sum(lengths) / len(lengths),
        "cut_off": _is_cut_off(lengths[0], cap, is_in_tokens=count_tokens is not None),
        "loops": ends_in_a_loop(outputs[0]),
    }


def _is_cut_off(length: int, cap: int | None, is_in_tokens: bool) -> bool | None:
    """Whether an answer of this length hit the token cap, or None if the files cannot show it."""
    if not is_in_tokens:  # a word is at least one token
        return True if cap and length >= int(NEARLY * cap) else None
    if cap is None and length > DEFAULT_TOKEN_CAP / NEARLY:
        return None  # longer than lm-eval's default cap, so the real cap is unknown
    return length >= int(NEARLY * (cap or DEFAULT_TOKEN_CAP))
