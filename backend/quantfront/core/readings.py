"""Scores from runs made elsewhere."""

from dataclasses import dataclass, field

from quantfront.core.base import Finding, Frozen
from quantfront.core.evidence import ChunkRef
from quantfront.core.metrics import Metric
from quantfront.core.pairs import Scores
from quantfront.core.verbosity import LengthUnit

UNNAMED = "score"  # the metric of a table that names none

# Any of these that either run lacks is listed as unverified.
PROTOCOL_FIELDS = (
    "version",
    "dataset",
    "items",
    "prompts",
    "chat_template",
    "system_instruction",
    "num_fewshot",
    "fewshot_examples",
    "fewshot_as_multiturn",
    "add_bos_token",
    "metric",
    "filter",
    "sampling",
    "token_cap",
    "max_length",
    "reasoning",
    "backend",
    "kv_cache_dtype",
)
SHARED_CACHE = "response_cache"
ALLOWABLE = (*PROTOCOL_FIELDS, "extra", "payload", SHARED_CACHE)


class Reading(Frozen):
    """One metric of one task or group."""

    task: str
    metric: Metric
    value: float | None  # a fraction if the metric is a percentage; None if it was not finite
    stderr: float | None = None
    n: int | None = None
    available: int | None = None  # the task's items, of which `n` were scored
    chance: float = 0
    protocol: dict[str, str] = {}
    members: dict[str, float] = {}  # a group's tasks, each with the weight of its items
    is_member: bool = False  # of a group that has a score of its own
    model: str = ""
    revision: str = ""
    dtype: str = ""
    time: float | None = None  # when the run began, in seconds since 1970
    cache: str = ""  # where the run looked for answers before it asked the model
    problem: str = ""  # why its cell cannot be read, which matters only if it is used


class Report(Frozen):
    """What one run says about one benchmark."""

    readings: tuple[Reading, ...]  # the one that decides comes first
    chunks: dict[str, tuple[ChunkRef, ...]] = {}  # its items by metric, once a portfolio holds them
    length_unit: LengthUnit = "words"
    findings: tuple[Finding, ...] = ()

    def without_cache(self) -> "Report":
        readings = tuple(each.model_copy(update={"cache": ""}) for each in self.readings)
        return self.model_copy(update={"readings": readings})


@dataclass(frozen=True)
class Side:
    report: Report
    by_metric: dict[str, Scores] = field(default_factory=dict)  # if whole, and true to the total

    @property
    def scores(self) -> Scores | None:
        return self.by_metric.get(self.reading.metric.label)

    @property
    def reading(self) -> Reading:
        return self.report.readings[0]
