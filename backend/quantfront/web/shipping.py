"""The page of promoted checkpoints, and the dialogs that download, publish and release one."""

import shlex
from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.responses import HTMLResponse

from quantfront import schemas
from quantfront.schemas.shipping import Publication, PublicationFilter
from quantfront.services.candidates import promotions, pruning
from quantfront.services.searches import page_versions
from quantfront.services.shipping import files, publications
from quantfront.services.workspace import Workspace
from quantfront.web.rendering import Watch, WorkspaceDep, page

router = APIRouter()

_PUBLICATIONS_SHOWN = 5


def publications_of(workspace: Workspace, candidate_id: int) -> list[Publication]:
    """A candidate's latest publications, newest first."""
    wanted = PublicationFilter(candidate_id=candidate_id, limit=_PUBLICATIONS_SHOWN)
    return publications.list_publications(workspace, wanted).items


@router.get("/promoted")
def promoted_page(
    request: Request,
    workspace: WorkspaceDep,
    wanted: Annotated[schemas.PromotionFilter, Query()],
) -> HTMLResponse:
    watch = Watch("/promoted/pulse", page_versions.of_promotions(workspace))
    found = promotions.list_promotions(workspace, wanted)
    current = {each.candidate_id for each in found.items if each.standing == "promoted"}
    published = {key: publications_of(workspace, key) for key in current}
    return page(request, "promoted", watch=watch, found=found, wanted=wanted, published=published)


@router.get("/promoted/pulse")
def promoted_pulse(workspace: WorkspaceDep) -> dict[str, str]:
    return {"version": page_versions.of_promotions(workspace)}


@router.get("/candidates/{candidate_id:int}/download")
def download_part(request: Request, workspace: WorkspaceDep, candidate_id: int) -> HTMLResponse:
    """Render the dialog with a checkpoint's files, and the command that pulls them."""
    server = workspace.settings.public_url or str(request.base_url).rstrip("/")
    words = ["pull", str(candidate_id), f"checkpoint-{candidate_id}", "--server", server]
    return page(
        request,
        "candidate/download",
        checkpoint=files.list_files(workspace, candidate_id),
        command=shlex.join(["quantfront", *words]),
    )


@router.get("/candidates/{candidate_id:int}/publish")
def publish_part(request: Request, workspace: WorkspaceDep, candidate_id: int) -> HTMLResponse:
    """Render the dialog that publishes a promoted checkpoint, where the operator allows it."""
    return page(
        request,
        "candidate/publish",
        checkpoint=files.list_files(workspace, candidate_id),
        allowed=publications.destinations(workspace),
    )


@router.get("/candidates/{candidate_id:int}/release")
def release_part(request: Request, workspace: WorkspaceDep, candidate_id: int) -> HTMLResponse:
    """Render the dialog that removes the weights of a checkpoint which is no longer promoted."""
    found = pruning.preview_release(workspace, candidate_id)
    return page(request, "candidate/release", candidate_id=candidate_id, pruning=found)
