"""The dialogs that amend and delete a search."""

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from quantfront.schemas.amendments import NewAmendment
from quantfront.services.searches import amendments, deletion
from quantfront.services.searches import queries as search_queries
from quantfront.services.specs import previews
from quantfront.web.rendering import WorkspaceDep, page, render

router = APIRouter(prefix="/searches/{search_id:int}")


@router.get("/amend")
def amend_part(request: Request, workspace: WorkspaceDep, search_id: int) -> HTMLResponse:
    """Render the dialog that amends a search, with its present limits and budget."""
    search = search_queries.get_search(workspace, search_id)
    return page(request, "search/amend", search=search, suffixes=previews.UPLOAD_SUFFIXES)


@router.post("/amend")
def amendment_preview_part(
    request: Request, workspace: WorkspaceDep, search_id: int, new: NewAmendment
) -> dict[str, str]:
    """Render what an amendment would change, and what that would do to the verdicts."""
    found = amendments.preview(workspace, request.state.actor, search_id, new)
    return {"html": render(request, "search/amendment", amendment=found)}


@router.get("/delete")
def delete_part(request: Request, workspace: WorkspaceDep, search_id: int) -> HTMLResponse:
    """Render the dialog that lists what deleting a search would remove, or why it is refused."""
    found = deletion.preview(workspace, request.state.actor, search_id)
    return page(request, "search/delete", deletion=found)
