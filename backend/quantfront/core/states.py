"""The fixed vocabularies that the database, the API and the client share."""

from typing import Literal

SearchState = Literal["running", "waiting", "paused", "finished", "blocked", "failed", "cancelled"]
Mode = Literal["auto", "review"]
SearchMode = Literal[Mode, "track"]  # a `track` search only judges imports, and builds nothing
JobState = Literal["queued", "running", "succeeded", "failed", "cancelled"]
# How a candidate's recipe was chosen, or where the candidate came from.
Selection = Literal[
    "baseline",
    "reference",
    "preset",
    "manual",
    "sensitivity",
    "autoquantize",
    "hybrid",
    "imported",
    "external",
]
# How far a candidate is on its way to being built. `skipped` is never stored: it is shown for a
# candidate that has not started and is more expensive than one that passes.
Stage = Literal["proposed", "waiting", "skipped", "dismissed", "refused", "started"]
Action = Literal["promote", "rerun", "reject"]
# What people's decisions have made of a candidate.
Standing = Literal["promoted", "replaced", "rejected"]
Role = Literal["viewer", "member", "admin"]
EventKind = Literal[
    "search.created",
    "search.state",
    "search.mode",
    "search.tagged",
    "search.noted",
    "search.archived",
    "search.renamed",
    "search.amended",
    "search.deleted",
    "candidate.added",
    "candidate.repeated",
    "candidate.approved",
    "candidate.dismissed",
    "candidate.reported",
    "candidate.scored",
    "candidate.imported",
    "candidate.served",
    "candidate.decided",
    "candidate.pruned",
    "job.running",
    "job.queued",
    "job.succeeded",
    "job.failed",
    "job.cancelled",
    "publication.queued",
    "publication.succeeded",
    "publication.failed",
    "publication.cancelled",
    "user.added",
    "user.changed",
]

HELD: tuple[SearchState, ...] = ("paused", "cancelled")  # a person has stopped the search
ACTIVE: tuple[JobState, ...] = ("queued", "running")
HALTED: tuple[JobState, ...] = ("failed", "cancelled")
