"""Read jobs. The number of SQL queries does not grow with the length of a list."""

from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from quantfront import schemas
from quantfront.core.jobs.allocations import slurm_id_of
from quantfront.core.jobs.scheduling import why_no_slot
from quantfront.schemas import PageParams
from quantfront.services.jobs import slots
from quantfront.services.jobs.state import retry_obstacles
from quantfront.services.paging import page_of
from quantfront.services.slurm import queries as slurm
from quantfront.services.workspace import Workspace, find
from quantfront.store.models import JobRow


def list_jobs(workspace: Workspace, wanted: schemas.JobFilter) -> schemas.Page[schemas.Job]:
    equal_to = wanted.model_dump(exclude=set(PageParams.model_fields), exclude_none=True)
    query = select(JobRow).filter_by(**equal_to).order_by(JobRow.id.desc())
    with workspace.db.read() as session:
        rows, total = page_of(session, query, wanted)
        return schemas.Page(items=job_views(session, rows), total=total)


def get_job(workspace: Workspace, job_id: int) -> schemas.Job:
    with workspace.db.read() as session:
        return job_views(session, [find(session, JobRow, job_id)])[0]


def job_views(session: Session, rows: Sequence[JobRow]) -> list[schemas.Job]:
    """Convert job rows to API objects, with why each waits, is stuck or cannot be retried."""
    online = slots.online(session)
    jobs = [schemas.Job.model_validate(row) for row in rows]
    obstacles = retry_obstacles(session, rows)
    waits = slurm.waits(session) if any(job.state == "queued" for job in jobs) else {}
    for job, row in zip(jobs, rows, strict=True):
        job.retry_obstacle, job.slurm_id = obstacles.get(job.id), slurm_id_of(job.worker)
        if wait := waits.get(job.id):
            job.slurm_id = wait.slurm_id
            job.stuck, job.waiting = (wait.message, None) if wait.is_stuck else (None, wait.message)
        elif job.state == "queued":
            job.stuck = why_no_slot(row.needs, online)
    return jobs
