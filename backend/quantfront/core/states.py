"""The fixed vocabularies that the database, the API and the client share."""

from typing import Literal

SearchState = Literal["running", "finished", "blocked", "failed", "cancelled"]
JobState = Literal["queued", "running", "succeeded", "failed", "cancelled"]
Selection = Literal["baseline", "reference", "preset", "manual", "autoquantize"]
Action = Literal["promote", "rerun", "reject"]
Standing = Literal["promoted", "replaced", "rejected"]
Role = Literal["viewer", "member", "admin"]
EventKind = Literal[
    "search.created",
    "search.state",
    "search.tagged",
    "search.noted",
    "candidate.added",
    "candidate.scored",
    "candidate.decided",
    "candidate.pruned",
    "job.running",
    "job.queued",
    "job.succeeded",
    "job.failed",
    "job.cancelled",
]

ACTIVE: tuple[JobState, ...] = ("queued", "running")
HALTED: tuple[JobState, ...] = ("failed", "cancelled")
