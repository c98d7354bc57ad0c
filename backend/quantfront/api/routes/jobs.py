"""Routes for jobs, workers and the event log."""

from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import PlainTextResponse

from quantfront import schemas
from quantfront.api.routing import JSON_ERRORS, CurrentUser, CurrentWorkspace
from quantfront.services import events
from quantfront.services.jobs import queries as job_queries
from quantfront.services.jobs import slots
from quantfront.services.jobs import state as job_state
from quantfront.services.slurm import queries as slurm

router = APIRouter(tags=["jobs"])


@router.get("/jobs")
def list_jobs(
    workspace: CurrentWorkspace, filters: Annotated[schemas.JobFilter, Query()]
) -> schemas.Page[schemas.Job]:
    """List jobs, newest first."""
    return job_queries.list_jobs(workspace, filters)


@router.get("/jobs/{job_id}")
def get_job(workspace: CurrentWorkspace, job_id: int) -> schemas.Job:
    """Return a job with its state and progress."""
    return job_queries.get_job(workspace, job_id)


@router.get("/jobs/{job_id}/log", response_class=PlainTextResponse, responses=JSON_ERRORS)
def get_log(workspace: CurrentWorkspace, job_id: int) -> str:
    """Return the last megabyte of the output of each of the job's attempts."""
    return job_state.read_log(workspace, job_id)


@router.post("/jobs/{job_id}/cancel")
def cancel_job(workspace: CurrentWorkspace, actor: CurrentUser, job_id: int) -> schemas.Job:
    """Stop one job.

    Its search proposes no more recipes until the job is retried or its candidate is rejected.
    """
    job_state.cancel(workspace, actor, job_id)
    return job_queries.get_job(workspace, job_id)


@router.post("/jobs/{job_id}/retry")
def retry_job(workspace: CurrentWorkspace, actor: CurrentUser, job_id: int) -> schemas.Job:
    """Queue a failed or cancelled job again."""
    job_state.retry(workspace, actor, job_id)
    return job_queries.get_job(workspace, job_id)


@router.get("/workers")
def list_workers(workspace: CurrentWorkspace) -> schemas.Page[schemas.Worker]:
    """List every worker slot that is online."""
    workers = slots.list_workers(workspace)
    return schemas.Page(items=workers, total=len(workers))


@router.get("/allocations")
def list_allocations(
    workspace: CurrentWorkspace, page: Annotated[schemas.PageParams, Query()]
) -> schemas.Page[schemas.Allocation]:
    """List the Slurm jobs that Quantfront submitted in the last 30 days, newest first."""
    return slurm.list_allocations(workspace, page)


@router.get("/events")
def list_events(
    workspace: CurrentWorkspace,
    actor: CurrentUser,
    filters: Annotated[schemas.EventFilter, Query()],
) -> schemas.Page[schemas.Event]:
    """List what happened in all searches, newest first. Admins also see changes to users."""
    return events.list_events(workspace, filters, actor)
