"""Jobs, workers and events."""

from datetime import datetime

from pydantic import Field

from quantfront.core.jobs.allocations import AllocationState
from quantfront.core.jobs.messages import StepKind
from quantfront.core.jobs.scheduling import Slot
from quantfront.core.states import EventKind, JobState
from quantfront.schemas.common import View


class Job(View):
    """A unit of work that a worker runs, such as building or scoring a checkpoint."""

    id: int = Field(description="The job's id.")
    search_id: int | None = Field(
        description="The id of the job's search. Null for the job of a cost plan or a verification."
    )
    candidate_id: int | None = Field(
        description="The id of the candidate that the job works on, if any."
    )
    kind: StepKind = Field(description="The kind of work.")
    title: str = Field(description="What the job is for, in words.")
    state: JobState = Field(description="The job's state.")
    attempt: int = Field(description="The number of the latest attempt, or 0 before the first.")
    progress: float = Field(description="The share of the work that is done, from 0 to 1.")
    message: str = Field(description="What the job is doing, or why it failed.")
    worker: str | None = Field(description="The name of the worker slot that took the job.")
    stuck: str | None = Field(
        default=None, description="Why no worker can take the job, if none can."
    )
    waiting: str | None = Field(
        default=None, description="What a queued job waits for in Slurm, and why that is pending."
    )
    slurm_id: str | None = Field(
        default=None, description="The id of the Slurm job that it waits for, or that took it."
    )
    placement: str | None = Field(
        default=None, description="Why the job went to a CPU, if it runs a model on one."
    )
    retry_obstacle: str | None = Field(
        default=None,
        description="Why a request to retry the job would be refused. Null if it would be "
        "accepted.",
    )
    started_at: datetime | None = Field(description="When the latest attempt started.")
    finished_at: datetime | None = Field(description="When the job ended.")


class Event(View):
    """An entry in the log of what happened to searches and users."""

    id: int = Field(description="The event's id. Later events have higher ids.")
    search_id: int | None = Field(
        description="The id of the event's search. Null for a change to a user."
    )
    kind: EventKind = Field(description="The kind of event.")
    message: str = Field(description="What happened, in words.")
    author: str | None = Field(description="The user who caused the event. Null if no user did.")
    candidate_id: int | None = Field(description="The id of the candidate concerned, if any.")
    job_id: int | None = Field(description="The id of the job concerned, if any.")
    created_at: datetime = Field(description="When the event happened.")


class Worker(Slot):
    """A worker's slot that is online: some GPUs, or the CPU, that run one job at a time."""

    job_id: int | None = Field(description="The id of the job that the slot is running.")


class Allocation(View):
    """A Slurm job that Quantfront submitted. It runs one worker."""

    slurm_id: str | None = Field(description="Slurm's job id. Null if Slurm has not accepted it.")
    partition: str = Field(description="The Slurm partition.")
    devices: tuple[str, ...] = Field(description="The GPUs that it asks for.")
    time_limit_minutes: int = Field(description="Its time limit.")
    state: AllocationState = Field(
        description="Its state. While it is `starting`, Slurm runs it but its worker is not online."
    )
    reason: str = Field(description="Why it is pending, or how it ended.")
    worker: str | None = Field(description="The name of its worker's slot, once that is online.")
    log_file: str | None = Field(description="The file to which Slurm writes its worker's output.")
    created_at: datetime = Field(description="When it was submitted.")
    ended_at: datetime | None = Field(description="When Quantfront saw that it had ended.")
