"""The time that a search's known jobs will still take, from the rates that it has measured."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import Literal

from quantfront.core.jobs.messages import StepKind
from quantfront.core.states import JobState

# A job that only screens a checkpoint takes minutes, where scoring it may take many hours.
Work = StepKind | Literal["screen"]
# Jobs that take about as long as each other: their work and, for a build, its algorithm.
_Likeness = tuple[Work, str | None]


@dataclass(frozen=True)
class JobTiming:
    kind: Work
    algorithm: str | None  # for a build
    state: JobState
    seconds: float = 0  # the run time of its ended attempts
    progress: float = 0
    rate: float | None = None  # a running job's gain in `progress` each second
    is_stuck: bool = False


@dataclass(frozen=True)
class Forecast:
    seconds: float
    timed: int  # how many jobs the figure covers
    untimed: int  # how many it leaves out, as no worker can take them or none like them has run


def forecast(jobs: Sequence[JobTiming], *, screens_first: bool = False) -> Forecast | None:
    """Estimate the time left for the unfinished jobs, and for scoring what they build or screen.

    A running job goes on at its own rate, and any other takes the median time of those like it.
    As many jobs run at once as do now. Returns None if no unfinished job has a rate.
    """
    usual = _usual_seconds(jobs)
    unfinished = [job for job in jobs if job.state in ("queued", "running")]
    after_build: tuple[Work, ...] = ("screen", "evaluate") if screens_first else ("evaluate",)
    follows = {"quantize": after_build, "admit": after_build, "screen": after_build[-1:]}
    unfinished += [
        JobTiming(kind, None, "queued", is_stuck=job.is_stuck)
        for job in unfinished
        for kind in follows.get(job.kind, ())
    ]
    left = []
    for job in unfinished:
        whole = 1 / job.rate if job.rate else usual.get((job.kind, job.algorithm))
        if whole is not None and not job.is_stuck:
            left.append(whole * max(1 - job.progress, 0))
    if not left:
        return None
    at_once = max(sum(job.state == "running" for job in jobs), 1)
    return Forecast(max(sum(left) / at_once, *left), len(left), len(unfinished) - len(left))


def _usual_seconds(jobs: Sequence[JobTiming]) -> dict[_Likeness, float]:
    measured: dict[_Likeness, list[float]] = defaultdict(list)
    for job in jobs:
        if job.state == "succeeded":
            measured[job.kind, job.algorithm].append(job.seconds)
        elif job.state == "running" and job.rate:
            measured[job.kind, job.algorithm].append(1 / job.rate)
    return {likeness: median(seconds) for likeness, seconds in measured.items()}
