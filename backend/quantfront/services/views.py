"""What pages, the API, the client and the CLI are shown."""

from datetime import datetime
from typing import Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from quantfront.core.base import Finding
from quantfront.core.capacity import Slot
from quantfront.core.cost import Cost
from quantfront.core.deployment import Workload
from quantfront.core.hardware import GpuName
from quantfront.core.layout import Setup
from quantfront.core.number_formats import Algorithm, Dialect, FormatName, KvCache
from quantfront.core.runtimes import RuntimeName
from quantfront.core.spec import Target
from quantfront.core.states import (
    Action,
    EventKind,
    JobState,
    Mode,
    Role,
    SearchState,
    Selection,
    Stage,
    Standing,
)
from quantfront.core.steps import StepKind, StoredFile
from quantfront.core.structure import ModuleFamily
from quantfront.core.verdict import BenchmarkResult, Verdict

Item = TypeVar("Item")


class View(BaseModel):
    model_config = ConfigDict(from_attributes=True)


class Page(View, Generic[Item]):
    items: list[Item]
    total: int = Field(description="How many match, on all pages.")


class Job(View):
    id: int
    search_id: int | None = Field(description="Null for a plan's job.")
    candidate_id: int | None
    kind: StepKind
    title: str
    state: JobState
    attempt: int
    progress: float = Field(description="From 0 to 1.")
    message: str = Field(description="What it is doing, or why it failed.")
    worker: str | None
    stuck: str | None = Field(default=None, description="Why no worker can take it, if so.")
    started_at: datetime | None
    finished_at: datetime | None


class Decision(View):
    action: Action
    author: str
    reason: str
    override: bool
    verdict: Verdict | None = Field(description="The verdict when the decision was made.")
    stale: bool = Field(description="Whether the scores have changed since.")
    created_at: datetime


class Candidate(View):
    id: int
    search_id: int
    name: str
    selection: Selection
    reason: str = Field(description="Why it was tried.")
    stage: Stage
    author: str | None = Field(description="Who added it. Null for the planner.")
    parent_id: int | None
    axis: str | None = Field(description="What differs from its parent.")
    coverage: dict[str, float] = Field(description="The share of the decoder's weights by format.")
    bits: float = Field(description="Per active decoder weight, block scales included.")
    active_bytes: int = Field(description="Bytes read per decoded token, computed from shapes.")
    cost: float | None = Field(
        description="Bytes, ms or a weighted sum, by the objective. Null while unreported."
    )
    estimates: Cost | None
    reported: dict[str, float] = Field(description="Figures that people measured themselves.")
    setup: Setup
    calibration_tokens: int | None = Field(description="0 if the recipe needs no text.")
    checkpoint_path: str | None = Field(description="Null until it is built, and once pruned.")
    pruned: bool
    checkpoint_digest: str | None
    findings: tuple[Finding, ...]
    verdict: Verdict | None
    verdict_reason: str = Field(description="What the verdict rests on, or why there is none.")
    close: bool = Field(description="Whether the verdict rests on a close call.")
    confirmed: bool = Field(description="Whether a pass held on unseen passages throughout.")
    benchmarks: tuple[BenchmarkResult, ...]
    scored_on: tuple[str, ...] = Field(description="Each device and type that its rounds ran on.")
    limiting_benchmark: str | None
    on_frontier: bool
    decision: Standing | None
    decisions: list[Decision]
    evidence: str = Field(description="Send this with a decision.")
    obstacles: dict[Action, list[str]] = Field(description="Why each action would be refused.")
    rerun_passages: int = Field(description="How many unseen passages a rerun would score.")
    job_ids: list[int]


class SearchSummary(View):
    id: int
    model: str
    revision: str
    owner: str
    tags: list[str]
    target: Target
    mode: Mode
    state: SearchState
    stop_reason: str | None
    headline: str
    recommended: int | None = Field(description="A candidate's id.")
    created_at: datetime


class Search(SearchSummary):
    promoted: int | None = Field(description="A candidate's id.")
    evidence_kind: Literal["simulated"] = Field(
        default="simulated", description="Scores come from the reference loader, not a runtime."
    )
    findings: list[Finding]
    candidates: list[Candidate]
    jobs: list[Job]
    resumable: bool = Field(description="Whether it is paused, or has jobs to queue again.")
    worker_seconds: float


class Admission(View):
    candidate_id: int | None = Field(description="Null until it can be resolved.")
    repeat: bool = Field(description="Whether it resolved to a candidate that was there already.")
    message: str
    findings: tuple[Finding, ...]


class Plan(Cost):
    ok: bool = Field(description="Whether no finding is an error.")
    findings: tuple[Finding, ...]
    recipe: str
    source: str = Field(description="BF16, FP16, or how the source is already quantized.")
    parameters: int
    active_parameters: int
    coverage: dict[ModuleFamily, dict[FormatName, int]] = Field(description="Counts of weights.")
    algorithm: Algorithm
    group_size: int | None
    kv_cache: KvCache
    dialect: Dialect
    runtime: RuntimeName
    gpu: GpuName | None
    tensor_parallel: int
    workload: Workload
    unquantized: Cost | None = Field(description="Null for a source that is already quantized.")


class Promotion(View):
    model: str
    revision: str
    candidate: Candidate = Field(description="Check its verdict: a rerun may have changed it.")
    decision: Decision
    checkpoint_path: str
    files: dict[str, StoredFile]


class Pruning(View):
    candidates: list[int] = Field(description="The ids of those whose weights were removed.")
    checkpoint_bytes: int = Field(description="Files shared with another search stay on disk.")


class Event(View):
    id: int
    kind: EventKind
    message: str
    author: str | None
    candidate_id: int | None
    job_id: int | None
    created_at: datetime


class Note(View):
    id: int
    candidate_id: int | None
    author: str
    text: str
    created_at: datetime


class Worker(Slot):
    job_id: int | None = Field(description="The job that it is running.")


class User(View):
    name: str
    role: Role
    disabled: bool = False


class Token(View):
    id: int
    label: str
    revoked: bool
    created_at: datetime
