"""Version strings that live dashboard pages poll. Each changes when its page needs a refresh."""

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from quantfront import schemas
from quantfront.core.base import digest
from quantfront.core.states import ACTIVE
from quantfront.services.candidates.views import files_problem
from quantfront.services.jobs import queries as job_queries
from quantfront.services.jobs import slots
from quantfront.services.searches import queries as search_queries
from quantfront.services.slurm import queries as slurm
from quantfront.services.workspace import Workspace, find
from quantfront.store.models import CandidateRow, DecisionRow, EventRow, JobRow, SearchRow
from quantfront.store.portfolio import IS_LATEST_PROMOTION, latest_promotion

# Events of different searches may commit out of order, so the last id alone could miss one.
_LATEST_EVENTS = 200


def of_search(workspace: Workspace, search_id: int) -> tuple[str, list[schemas.Job]]:
    """Return a string that changes when a search's page does, and the search's unfinished jobs.

    It also changes when another search promotes a candidate of the same model, or when the files of
    the recommended or promoted checkpoint are damaged.
    """
    version, active = search_queries.pulse(workspace, search_id)
    with workspace.db.read() as session:
        search = find(session, SearchRow, search_id)
        promotion = latest_promotion(session, search.model)
        ids = (search.recommended_id, promotion.candidate_id if promotion else None)
        chosen = [session.get_one(CandidateRow, key) for key in ids if key]
    problems = [files_problem(row, workspace.artifacts) for row in chosen]
    planned = (search.version, search.plan_due_at)  # the planner runs just after a change's event
    return digest(version, planned, promotion.id if promotion else None, problems), active


def search_id_of(workspace: Workspace, candidate_id: int) -> int:
    """Return the id of a candidate's search. The candidate's page refreshes with the search's."""
    with workspace.db.read() as session:
        return find(session, CandidateRow, candidate_id).search_id


def of_activity(workspace: Workspace) -> str:
    """Return a string that changes whenever the activity page needs a refresh."""
    with workspace.db.read() as session:
        return digest(_latest_events(session))


def of_promotions(workspace: Workspace) -> str:
    """Return a string that changes with any new event, or when a promoted checkpoint is damaged."""
    latest = select(DecisionRow.id).where(IS_LATEST_PROMOTION)
    query = select(CandidateRow).join(DecisionRow).where(DecisionRow.id.in_(latest))
    with workspace.db.read() as session:
        events = _latest_events(session)
        rows = session.scalars(query.order_by(CandidateRow.id)).all()
    return digest(events, [files_problem(row, workspace.artifacts) for row in rows])


def of_jobs(workspace: Workspace) -> str:
    """Return a string that changes whenever the jobs page needs a refresh.

    It covers more than the event log, which has no progress updates and no jobs outside a search.
    """
    shown = select(JobRow.id, JobRow.state, JobRow.progress, JobRow.message)
    with workspace.db.read() as session:
        active = session.execute(shown.where(JobRow.state.in_(ACTIVE)).order_by(JobRow.id))
        return digest(
            [tuple(row) for row in active],
            session.scalar(select(func.max(JobRow.id))),
            _latest_events(session),
            slots.of_workers(session),
            slurm.waits(session),
            slurm.overview(session),
        )


def of_job(workspace: Workspace, job_id: int) -> str:
    """Return a string that changes whenever a job or its log does, so that its page refreshes."""
    job = job_queries.get_job(workspace, job_id)
    return digest(job, workspace.artifacts.log_size(job_id, job.attempt))


def _latest_events(session: Session) -> list[int]:
    return list(
        session.scalars(select(EventRow.id).order_by(EventRow.id.desc()).limit(_LATEST_EVENTS))
    )
