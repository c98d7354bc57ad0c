"""The pages of workers, Slurm allocations and jobs."""

from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.responses import HTMLResponse

from quantfront import schemas
from quantfront.services.jobs import queries as job_queries
from quantfront.services.jobs import slots
from quantfront.services.jobs import state as job_state
from quantfront.services.searches import page_versions
from quantfront.services.slurm import queries as slurm
from quantfront.web.rendering import Watch, WorkspaceDep, page

router = APIRouter()


@router.get("/jobs")
def jobs_page(
    request: Request, workspace: WorkspaceDep, wanted: Annotated[schemas.JobFilter, Query()]
) -> HTMLResponse:
    watch = Watch("/jobs/pulse", page_versions.of_jobs(workspace))
    found, workers = job_queries.list_jobs(workspace, wanted), slots.list_workers(workspace)
    cluster = slurm.get_overview(workspace)
    return page(
        request, "jobs", watch=watch, found=found, wanted=wanted, workers=workers, slurm=cluster
    )


@router.get("/jobs/pulse")
def jobs_pulse(workspace: WorkspaceDep) -> dict[str, str]:
    return {"version": page_versions.of_jobs(workspace)}


@router.get("/jobs/{job_id:int}")
def job_page(request: Request, workspace: WorkspaceDep, job_id: int) -> HTMLResponse:
    watch = Watch(f"/jobs/{job_id}/pulse", page_versions.of_job(workspace, job_id))
    job = job_queries.get_job(workspace, job_id)
    return page(request, "job", watch=watch, job=job, log=job_state.read_log(workspace, job_id))


@router.get("/jobs/{job_id:int}/pulse")
def job_pulse(workspace: WorkspaceDep, job_id: int) -> dict[str, str]:
    return {"version": page_versions.of_job(workspace, job_id)}
