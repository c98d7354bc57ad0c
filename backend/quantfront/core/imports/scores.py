"""Scores from evaluations that were run elsewhere, and the settings that they were run with."""

import json
import re
from dataclasses import dataclass, field

import numpy as np
from pydantic import Field

from quantfront.core.base import Finding, Frozen, absent
from quantfront.core.evaluation.metrics import Metric
from quantfront.core.evaluation.outcomes import ChunkRef
from quantfront.core.evaluation.output_length import LengthUnit
from quantfront.core.evaluation.paired import Scores

UNNAMED = "score"  # the metric's name when a table does not give one
NOT_SET = "not set"  # the value of a protocol field that a run states to be off or empty
ENDPOINT = "endpoint"  # the last word of the `backend` field of a run that queried a server

# The settings that two runs must share. One that either run does not state is "unverified".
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
# Where lm-eval, and the harnesses that NeMo Evaluator runs, state the answers for each question.
_REPEATS = (("sampling", "repeats"), ("extra", "n_samples"), ("extra", "num_repeats"))
DEFAULT_TOKEN_CAP = 256  # lm-eval's default for `max_gen_toks`
SHARED_CACHE = "response_cache"
# What a user may allow to differ between two runs.
ALLOWABLE = (*PROTOCOL_FIELDS, "chat_template_kwargs", "repeats", "extra", "payload", SHARED_CACHE)


def settings_in(stated: str) -> dict[str, str]:
    """The single settings in a protocol field that holds several, such as `sampling`. Else {}."""
    try:
        found = json.loads(stated) if stated[:1] == "{" else {}
    except (ValueError, RecursionError):
        return {}
    return {key: each if isinstance(each, str) else json.dumps(each) for key, each in found.items()}


class ImportedScore(Frozen):
    """One metric's value on one task or group, as a results file reports it."""

    task: str
    metric: Metric
    value: float | None  # a fraction if the metric is a percentage; None if it was not finite
    stderr: float | None = None
    n: int | None = None  # how many questions were scored
    repeats: int = Field(default=1, exclude_if=absent(1))  # how many answers each question has
    available: int | None = None  # the task's items, of which `n` were scored
    chance: float = 0
    protocol: dict[str, str] = {}
    members: dict[str, float] = {}  # a group's tasks, each with the weight of its items
    is_member: bool = False  # whether the task is in a group that has a score of its own
    model: str = ""
    revision: str = ""
    dtype: str = ""
    time: float | None = None  # when the run began, in seconds since 1970
    cache: str = ""  # the path of the response cache, if the run used one
    problem: str = ""  # why the table cell is unreadable; raised only if this score is used
    tool: str = ""  # the harness that scored it, if that is known
    item_cap: float | None = None  # the run's limit on items: a count, or a fraction under 1
    rounding: float = 0  # the most rounding error in a value typed with few digits
    is_summary: bool = False  # an average over other benchmarks

    @property
    def token_cap(self) -> int | None:
        """The most tokens that an answer could have, if the run states it."""
        stated = self.protocol.get("token_cap", "")
        return int(stated) if re.fullmatch(r"[0-9]{1,9}", stated) else None

    @property
    def is_from_a_server(self) -> bool:
        return self.protocol.get("backend", "").endswith(ENDPOINT)

    @property
    def is_from_a_table(self) -> bool:
        return not (self.tool or self.model)

    def settings(self, group: str) -> dict[str, str]:
        """The single settings in one of the protocol's fields, such as `sampling`."""
        return settings_in(self.protocol.get(group, ""))

    def agrees_with(self, other: "ImportedScore") -> bool:
        """Whether the two values are equal to the precision that they were written with."""
        if self.value is None or other.value is None:
            return False
        return abs(self.value - other.value) <= max(self.rounding, other.rounding) + 1e-12


class ImportedReport(Frozen):
    """One imported run's scores on one benchmark, with one entry in `readings` for each metric."""

    readings: tuple[ImportedScore, ...]  # the metric that decides comes first
    chunks: dict[str, tuple[ChunkRef, ...]] = {}  # the stored items, by metric label
    length_unit: LengthUnit = "words"
    findings: tuple[Finding, ...] = ()
    # The digest of the search's own checkpoint that the run is of, if it is of one.
    checkpoint: str = Field(default="", exclude_if=absent(""))

    def has_readings_of(self, other: "ImportedReport") -> bool:
        """Whether both reports hold the same scores, ignoring fields that older reports lack."""
        details = {"tool", "item_cap", "rounding", "is_summary"}
        ours, theirs = (
            [reading.model_dump(exclude=details) for reading in report.readings]
            for report in (self, other)
        )
        return ours == theirs

    def without_cache(self) -> "ImportedReport":
        """A copy without lm-eval's response cache path.

        Two runs that share a cache are suspect, which would stop a baseline's comparison with
        itself.
        """
        readings = tuple(each.model_copy(update={"cache": ""}) for each in self.readings)
        return self.model_copy(update={"readings": readings})


@dataclass(frozen=True)
class Side:
    """The baseline's or the candidate's side of a comparison: its report and per-item scores."""

    report: ImportedReport
    # By metric label. A metric is listed only if its samples are complete and match its total.
    by_metric: dict[str, Scores] = field(default_factory=dict)

    @property
    def scores(self) -> Scores | None:
        """The per-item scores of the metric that decides, if the run has usable samples."""
        return self.by_metric.get(self.reading.metric.label)

    @property
    def repeats(self) -> int:
        """How many answers each question has, by the samples or by the run's settings."""
        counts = [self.reading.repeats]
        if self.scores and len(self.scores.ids):
            counts.append(int(np.unique(self.scores.ids, return_counts=True)[1].min()))
        for group, name in _REPEATS:
            stated = self.reading.settings(group).get(name, "")
            if re.fullmatch(r"[0-9]{1,9}", stated):
                counts.append(int(stated))
        return max(counts)

    @property
    def reading(self) -> ImportedScore:
        """The total score of the metric that decides."""
        return self.report.readings[0]
