"""The pages of inspecting a checkpoint, and of its integration."""

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from quantfront import schemas
from quantfront.core.base import digest
from quantfront.schemas import PageParams
from quantfront.services.checkpoints import inspections, integrations
from quantfront.services.errors import Forbidden, InvalidInput
from quantfront.services.jobs import queries as job_queries
from quantfront.services.validation import parse
from quantfront.services.workspace import Workspace
from quantfront.web.rendering import Watch, WorkspaceDep, page

router = APIRouter()


@router.get("/inspect")
def inspect_page(request: Request, workspace: WorkspaceDep) -> HTMLResponse:
    asked = {key: value for key, value in request.query_params.items() if value}
    report, problems = None, []
    if "path" in asked:
        if request.state.actor.role == "viewer":  # as in the API
            raise Forbidden("A viewer cannot inspect a folder. Ask an admin for the member role.")
        try:
            wanted = parse(schemas.NewInspection, asked, "request")
            report = inspections.inspect_path(workspace, wanted)
        except InvalidInput as error:
            problems = error.problems or [schemas.Problem(message=str(error))]
    earlier = integrations.list_integrations(workspace, PageParams()).items
    return page(request, "inspect", asked=asked, report=report, problems=problems, earlier=earlier)


@router.get("/integrations/{integration_id:int}")
def integration_page(
    request: Request, workspace: WorkspaceDep, integration_id: int
) -> HTMLResponse:
    found, job = _integration(workspace, integration_id)
    return page(
        request,
        "integration",
        watch=Watch(f"/integrations/{integration_id}/pulse", digest(found, job)),
        integration=found,
        report=found.report,
        job=job,
        endpoints=list(workspace.settings.endpoints),
    )


@router.get("/integrations/{integration_id:int}/pulse")
def integration_pulse(workspace: WorkspaceDep, integration_id: int) -> dict[str, str]:
    return {"version": digest(*_integration(workspace, integration_id))}


def _integration(
    workspace: Workspace, integration_id: int
) -> tuple[schemas.Integration, schemas.Job | None]:
    found = integrations.get_integration(workspace, integration_id)
    return found, job_queries.get_job(workspace, found.job_id) if found.job_id else None
