"""Join runs that differ only in their seed into one run, in which each is a repeat."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from functools import partial
from statistics import fmean

from quantfront.core.evaluation.outcomes import Item
from quantfront.core.imports.comparability import differences
from quantfront.core.imports.scores import ImportedScore
from quantfront.interop.errors import FormatError
from quantfront.interop.results.answers import TokenCounter
from quantfront.interop.results.lm_eval_samples import samples_of
from quantfront.interop.results.run import Run, Samples, is_number, stated, unquoted

_Part = tuple[Run, ImportedScore]


def is_sampled(reading: ImportedScore) -> bool:
    """Whether the run states a temperature above 0, so that another seed gives other answers."""
    temperature = unquoted(reading.settings("sampling").get("temperature"))
    return is_number(temperature) and temperature > 0


def joined(runs: Sequence[Run]) -> Run:
    """One run whose scores are the means of these, which each have a seed of their own."""
    whole = Run(runs[0].name, findings=[each for run in runs for each in run.findings])
    parts: dict[tuple[str, str], list[_Part]] = {}
    for run in sorted(runs, key=lambda each: each.seed):
        for reading in run.readings:
            parts.setdefault((reading.task, reading.metric.label), []).append((run, reading))
    for (task, _), same in parts.items():
        if len(same) > 1 and same[0][1].is_summary:
            continue  # an average over tasks, which need not be the same ones in each run
        whole.readings.append(_mean([reading for _, reading in same]))
        if task not in whole.sources and not same[0][1].members:
            sources = [(samples_of(run, task), reading.repeats) for run, reading in same]
            found = [(source, repeats) for source, repeats in sources if source]
            whole.sources[task] = Samples(
                partial(_items, found),
                counts_tokens=bool(found) and all(source.counts_tokens for source, _ in found),
                faults=tuple(each for source, _ in found for each in source.faults),
            )
    return whole


def _without_seed(reading: ImportedScore) -> dict[str, str]:
    settings = {key: value for key, value in reading.settings("sampling").items() if key != "seed"}
    return reading.protocol | ({"sampling": stated(settings)} if settings else {})


def _mean(readings: Sequence[ImportedScore]) -> ImportedScore:
    first, protocol = readings[0], _without_seed(readings[0])
    if len(readings) == 1:
        return first
    for other in readings[1:]:
        if found := differences(protocol, _without_seed(other)):
            raise FormatError(
                f"Several runs score {first.task}, and differ in more than their seed: "
                f"{', '.join(found.values())}. Name the one to use."
            )
    values = [each.value for each in readings if each.value is not None]
    counts = [each.repeats for each in readings]
    errors = [each.stderr for each in readings if each.stderr is not None]
    return first.model_copy(
        update={
            "value": fmean(values, counts) if len(values) == len(readings) else None,
            # The runs share their questions, so the error of their mean may be that of one.
            "stderr": max(errors, default=None),
            "repeats": sum(counts),
            "protocol": protocol,
        }
    )


def _items(
    sources: Sequence[tuple[Samples, int]],
    reading: ImportedScore,
    count_tokens: TokenCounter | None,
    with_answers: bool,
) -> Iterator[Item]:
    """Yield each run's items in turn, as further repeats. Each source comes with its own count."""
    first, seen = 0, set()
    for source, repeats in sources:
        texts = 0  # a sum of digests, which does not depend on the items' order
        for item in source.read(reading, count_tokens, with_answers):
            if item.outputs:
                content = json.dumps([item.id, item.outputs]).encode()
                texts += int.from_bytes(hashlib.sha256(content).digest())
            yield item.model_copy(update={"repeat": first + item.repeat})
        if texts and texts in seen:
            raise FormatError(
                f"Two runs of {reading.task} have different seeds but the very same answers, so "
                "they are not repeats. Give only one of them."
            )
        seen.add(texts)
        first += repeats
