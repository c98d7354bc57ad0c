"""Promoted checkpoints, and inspecting, adapting and verifying any."""

from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.responses import HTMLResponse

from quantfront.services import inspections, integrations, promotions, reading, requests
from quantfront.services.errors import Forbidden, InvalidInput
from quantfront.services.paging import Window
from quantfront.services.validation import parse
from quantfront.web.rendering import Work, page

router = APIRouter()


@router.get("/promoted")
def promoted_page(
    request: Request, workspace: Work, wanted: Annotated[promotions.PromotionFilter, Query()]
) -> HTMLResponse:
    found = promotions.list_promotions(workspace, wanted)
    return page(request, "promoted", found=found, wanted=wanted)


@router.get("/inspect")
def inspect_page(request: Request, workspace: Work) -> HTMLResponse:
    asked, report, problem = {k: v for k, v in request.query_params.items() if v}, None, None
    if "path" in asked:
        if request.state.actor.role == "viewer":  # as in the API
            raise Forbidden("A viewer cannot inspect a folder.")
        try:
            wanted = parse(requests.NewInspection, asked, "request")
            report = inspections.inspect_path(workspace, wanted)
        except InvalidInput as error:
            problem = str(error)
    earlier = integrations.list_integrations(workspace, Window()).items
    return page(request, "inspect", asked=asked, report=report, problem=problem, earlier=earlier)


@router.get("/integrations/{integration_id:int}")
def integration_page(request: Request, workspace: Work, integration_id: int) -> HTMLResponse:
    found = integrations.get_integration(workspace, integration_id)
    job = reading.get_job(workspace, found.job_id) if found.job_id else None
    return page(
        request,
        "integration",
        integration=found,
        report=found.report,
        job=job,
        endpoints=list(workspace.settings.endpoints),
    )
