"""One model's imported results, and lenient readers for the values in any tool's files."""

import json
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from quantfront.core.base import Finding
from quantfront.core.evaluation.metrics import Metric
from quantfront.core.evaluation.outcomes import Item
from quantfront.core.imports.scores import NOT_SET, ImportedScore
from quantfront.interop.data.tables import column_key
from quantfront.interop.results.answers import TokenCounter

_MEMORY_ADDRESS = re.compile(r" at 0x[0-9a-f]+")  # in the repr of a function that lm-eval logs
_SAMPLING = (
    "temperature",
    "top_p",
    "top_k",
    "min_p",
    "presence_penalty",
    "frequency_penalty",
    "repetition_penalty",
    "stop_seqs",
)


@dataclass(frozen=True)
class Samples:
    """A task's per-item results, which stay in their files until they are read."""

    # Takes the score to read the items of, a token counter, and whether to add their texts.
    read: Callable[[ImportedScore, TokenCounter | None, bool], Iterator[Item]]
    counts_tokens: bool = False  # whether lengths are the tool's own counts of tokens
    faults: tuple[Finding, ...] = ()  # why the task's score cannot be trusted


@dataclass
class Run:
    """One model's scores, from a harness's files or from a row of a table."""

    name: str  # the model's name, or else the file's
    readings: list[ImportedScore] = field(default_factory=list)
    samples: dict[str, Path] = field(default_factory=dict)  # lm-eval's files, by task
    sources: dict[str, Samples] = field(default_factory=dict)  # other per-item results, by task
    seed: tuple[int, ...] = ()  # the seeds that the run states
    unfinished: dict[str, str] = field(default_factory=dict)  # why a task has no score, by task
    figures: dict[str, float] = field(default_factory=dict)  # a table's cost figures
    findings: list[Finding] = field(default_factory=list)
    is_row: bool = False  # whether it is one model of a table that names its models
    problem: str = ""  # why the run is unusable; raised only if this run is chosen

    @cached_property
    def by_task(self) -> dict[str, list[ImportedScore]]:
        """The scores by normalized task name. It is cached, so add all scores before reading it."""
        found: dict[str, list[ImportedScore]] = {}
        for reading in self.readings:
            found.setdefault(column_key(reading.task), []).append(reading)
        return found


def is_number(value: Any) -> bool:
    """Whether a value is a number whose square does not overflow a float. NaN counts as one."""
    return isinstance(value, int | float) and not isinstance(value, bool) and not abs(value) > 1e150


def unquoted(value: Any) -> Any:
    """Read a quoted number as a float, and "N/A" or "null" as None. Other values are kept."""
    if not isinstance(value, str):
        return value
    try:
        return float(value)
    except ValueError:
        return None if value.lower() in ("n/a", "null", "none") else value


def is_score(value: Any) -> bool:
    """Whether `value` can be a score: a number, or a null in place of one that was not finite."""
    return isinstance(unquoted(value), int | float | None)


def count_in(value: Any) -> int | None:
    """Read a positive count, or return None if `value` is not one."""
    value = unquoted(value)
    return int(value) if is_number(value) and 1 <= value < 1e12 else None


def item_cap_in(value: Any) -> float | None:
    """Read an evaluation tool's limit on items. None for null, 0 and -1, which mean all items."""
    try:
        cap = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return cap if 0 < cap < 1e12 else None


def mapping(value: Any) -> dict[str, Any]:
    """`value` as a dict with string keys, or {} if that part of a file is absent or malformed."""
    return {str(key): each for key, each in value.items()} if isinstance(value, dict) else {}


def mappings(value: Any) -> list[dict[str, Any]]:
    """Each entry of a list as a `mapping`, or [] if `value` is not a list."""
    return list(map(mapping, value if isinstance(value, list) else ()))


def stated(value: Any) -> str:
    """Write a setting as canonical text, so that True equals "true", and 1.0 equals "1"."""
    if isinstance(value, dict):
        value = {key: each for key, each in value.items() if each is not None}
    if isinstance(value, dict | list | tuple):
        if not value:
            return NOT_SET
        return _MEMORY_ADDRESS.sub("", json.dumps(value, sort_keys=True, default=str))
    text = NOT_SET if value in (None, "", "None") else str(value)
    return text.lower() if text in ("True", "False") else re.sub(r"^(\d+)\.0$", r"\1", text)


def sampling_of(settings: dict[str, Any]) -> dict[str, str]:
    """The sampling settings among a run's settings, as canonical text."""
    return {key: stated(settings[key]) for key in _SAMPLING if settings.get(key) is not None}


def seeds_in(*values: Any) -> tuple[int, ...]:
    """The seeds among these values, which a tool may have logged as text."""
    return tuple(int(each) for each in map(unquoted, values) if is_number(each) and each == each)


def tool_reading(
    metric: Metric, value: Any, stderr: Any, protocol: dict[str, str], **more: Any
) -> ImportedScore:
    """Make a score from an evaluation tool's raw value, rescaling a percentage from 0–100 to 0–1.

    The scale is recorded among the run's settings, so that runs on different scales are not
    compared.
    """
    value, stderr = unquoted(value), unquoted(stderr)
    value = float(value) if is_number(value) and math.isfinite(value) else None
    stderr = float(stderr) if is_number(stderr) and 0 <= stderr < 1e12 else None
    if metric.is_percentage and value is not None:
        protocol = protocol | {"scale": "0 to 1" if 0 <= value <= 1 else "beyond 0 to 1"}
        if 1 < value <= 100 and metric.is_surely_a_percentage:
            value, stderr = value / 100, None if stderr is None else stderr / 100
        elif not 0 <= value <= 1:
            metric = metric.relative()
    return ImportedScore(metric=metric, value=value, stderr=stderr, protocol=protocol, **more)
