"""The routes. Each calls one use case, and answers with what it changed."""

import getpass
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import PlainTextResponse
from pydantic import BaseModel

from quantfront.api.errors import ErrorResponse
from quantfront.core.number_formats import FormatName
from quantfront.core.spec import Spec
from quantfront.services import decisions, jobs, reading, searches, views
from quantfront.services.decisions import NewDecision
from quantfront.services.workspace import Workspace

router = APIRouter(
    prefix="/api/v1",
    responses={"4XX": {"model": ErrorResponse, "description": "Refused, with the reasons."}},
)


def _workspace(request: Request) -> Workspace:
    workspace: Workspace = request.app.state.workspace
    return workspace


Work = Annotated[Workspace, Depends(_workspace)]


class SearchList(BaseModel):
    items: list[views.SearchSummary]


@router.post("/searches", status_code=201, tags=["searches"])
def create_search(workspace: Work, spec: Spec, response: Response) -> views.Search:
    """Check the spec, pin its model and text, and start searching."""
    search_id = searches.create(workspace, spec)
    response.headers["Location"] = f"{router.prefix}/searches/{search_id}"
    return reading.get_search(workspace, search_id)


@router.get("/searches", tags=["searches"])
def list_searches(workspace: Work) -> SearchList:
    """Newest first."""
    return SearchList(items=reading.list_searches(workspace))


@router.get("/searches/{search_id}", tags=["searches"])
def get_search(workspace: Work, search_id: int) -> views.Search:
    """The search with its portfolio, its recommendation and its jobs' progress."""
    return reading.get_search(workspace, search_id)


@router.post("/searches/{search_id}/cancel", tags=["searches"])
def cancel_search(workspace: Work, search_id: int) -> views.Search:
    """Stop all of its jobs. Finished work is kept."""
    searches.cancel(workspace, search_id)
    return reading.get_search(workspace, search_id)


@router.post("/searches/{search_id}/resume", tags=["searches"])
def resume_search(workspace: Work, search_id: int) -> views.Search:
    """Queue its failed and cancelled jobs again."""
    searches.resume(workspace, search_id)
    return reading.get_search(workspace, search_id)


@router.get("/candidates/{candidate_id}", tags=["candidates"])
def get_candidate(workspace: Work, candidate_id: int) -> views.Candidate:
    return reading.get_candidate(workspace, candidate_id)


@router.get("/candidates/{candidate_id}/formats", tags=["candidates"])
def get_formats(workspace: Work, candidate_id: int) -> dict[str, FormatName]:
    """The resolved recipe: the format of every quantizable module."""
    return reading.get_formats(workspace, candidate_id)


@router.post("/candidates/{candidate_id}/decisions", status_code=201, tags=["candidates"])
def decide(workspace: Work, candidate_id: int, decision: NewDecision) -> views.Candidate:
    """Promote, rerun or reject. Answers 409 if that is not allowed, or the evidence changed."""
    decisions.decide(workspace, candidate_id, decision, author=getpass.getuser())
    return reading.get_candidate(workspace, candidate_id)


@router.get("/jobs/{job_id}", tags=["jobs"])
def get_job(workspace: Work, job_id: int) -> views.Job:
    return reading.get_job(workspace, job_id)


@router.get("/jobs/{job_id}/log", response_class=PlainTextResponse, tags=["jobs"])
def get_log(workspace: Work, job_id: int) -> str:
    """The last megabyte of each attempt's output."""
    return jobs.read_log(workspace, job_id)


@router.post("/jobs/{job_id}/cancel", tags=["jobs"])
def cancel_job(workspace: Work, job_id: int) -> views.Job:
    """Stop one job. Its search goes on without it."""
    jobs.cancel(workspace, job_id)
    return reading.get_job(workspace, job_id)
