"""What pages, the API and the CLI are shown."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from quantfront.core.base import Finding
from quantfront.core.planner import Selection
from quantfront.core.spec import Target
from quantfront.core.steps import StepKind
from quantfront.core.verdict import BenchmarkResult, Verdict
from quantfront.store.models import Action, JobState, SearchState


class Job(BaseModel):
    id: int
    search_id: int
    candidate_id: int | None
    kind: StepKind
    title: str
    state: JobState
    attempt: int
    progress: float = Field(description="From 0 to 1.")
    message: str = Field(description="What it is doing, or why it failed.")
    started_at: datetime | None
    finished_at: datetime | None


class Decision(BaseModel):
    action: Action
    author: str
    reason: str
    override: bool
    verdict: Verdict | None = Field(description="The verdict when the decision was made.")
    stale: bool = Field(description="Whether the scores have changed since.")
    created_at: datetime


class Candidate(BaseModel):
    id: int
    search_id: int
    name: str
    selection: Selection
    reason: str = Field(description="Why it was tried.")
    parent_id: int | None
    axis: str | None = Field(description="What differs from its parent.")
    coverage: dict[str, float] = Field(description="The share of quantizable weights by format.")
    bits: float = Field(description="Per quantizable weight, block scales included.")
    active_bytes: int = Field(description="Bytes read per decoded token, computed from shapes.")
    calibration_tokens: int | None = Field(description="0 if the recipe needs no text.")
    checkpoint_path: str | None
    checkpoint_digest: str | None
    findings: tuple[Finding, ...]
    verdict: Verdict | None
    verdict_reason: str = Field(description="What the verdict rests on, or why there is none.")
    close: bool = Field(description="Whether the verdict rests on a close call.")
    confirmed: bool = Field(description="Whether a pass held on unseen passages throughout.")
    benchmarks: tuple[BenchmarkResult, ...]
    limiting_benchmark: str | None
    on_frontier: bool
    decision: Literal["promoted", "replaced", "rejected"] | None
    decisions: list[Decision]
    evidence: str = Field(description="Send this with a decision.")
    obstacles: dict[Action, list[str]] = Field(description="Why each action would be refused.")
    rerun_passages: int = Field(description="How many unseen passages a rerun would score.")
    job_ids: list[int]


class SearchSummary(BaseModel):
    id: int
    model: str
    revision: str
    target: Target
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
    resumable: bool = Field(description="Whether it has failed or cancelled jobs to queue again.")
