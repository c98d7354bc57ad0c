"""Routes for promotions, and for downloading and publishing checkpoints."""

import re
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from itertools import chain
from pathlib import PurePosixPath
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, FastAPI, Header, HTTPException, Query
from fastapi.responses import PlainTextResponse, StreamingResponse

from quantfront import schemas
from quantfront.api.routing import JSON_ERRORS, CurrentUser, CurrentWorkspace
from quantfront.core.base import Name
from quantfront.core.deployment.promotion_target import TargetName
from quantfront.schemas.promotions import PromotionPreview, Restoration
from quantfront.schemas.shipping import (
    CheckpointFiles,
    NewPublication,
    Publication,
    PublicationFilter,
    PublishDestinations,
)
from quantfront.services.candidates import promotions, pruning
from quantfront.services.errors import Conflict
from quantfront.services.shipping import files, model_card, publications, publisher


@asynccontextmanager
async def _publishing(app: FastAPI) -> AsyncIterator[None]:
    """Publications run in the server, since the folders and the hub's token are its operator's."""
    with publisher.publishing(app.state.workspace):
        yield


router = APIRouter(tags=["shipping"], lifespan=_publishing)

_BINARY = "application/octet-stream"
_DOWNLOAD: dict[int | str, dict[str, Any]] = {200: {"content": {_BINARY: {}}}, **JSON_ERRORS}
_ONE_RANGE = re.compile(r"bytes=([0-9]{1,18})-([0-9]{0,18})")


@router.get("/promoted")
def get_promoted(
    workspace: CurrentWorkspace,
    model: Annotated[Name, Query(description="A hub id or a folder.")],
    target: Annotated[
        TargetName | None, Query(description="Without it, the latest promotion for any target.")
    ] = None,
) -> schemas.Promotion:
    """Return the checkpoint that was last promoted for a model and target, in any search."""
    return promotions.get_promotion(workspace, model, target)


@router.get("/promotions")
def list_promotions(
    workspace: CurrentWorkspace, filters: Annotated[schemas.PromotionFilter, Query()]
) -> schemas.Page[schemas.PastPromotion]:
    """List every promotion, by model and newest first."""
    return promotions.list_promotions(workspace, filters)


@router.post("/promotions/{promotion_id}/restore", status_code=201)
def restore_promotion(
    workspace: CurrentWorkspace, actor: CurrentUser, promotion_id: int, body: Restoration
) -> schemas.PastPromotion:
    """Go back to an earlier promotion: promote its checkpoint again, for the same target."""
    return promotions.restore(workspace, actor, promotion_id, body)


@router.get("/candidates/{candidate_id}/promotion")
def preview_promotion(
    workspace: CurrentWorkspace,
    candidate_id: int,
    target: Annotated[
        TargetName | None, Query(description="By default the search's runtime and GPU.")
    ] = None,
) -> PromotionPreview:
    """Say what promoting the candidate would replace, and why it would be refused."""
    return promotions.preview(workspace, candidate_id, target)


@router.get("/candidates/{candidate_id}/release")
def preview_release(workspace: CurrentWorkspace, candidate_id: int) -> schemas.Pruning:
    """Say what releasing the candidate's files would delete, or why they must be kept."""
    return pruning.preview_release(workspace, candidate_id)


@router.post("/candidates/{candidate_id}/release")
def release(workspace: CurrentWorkspace, actor: CurrentUser, candidate_id: int) -> schemas.Pruning:
    """Delete the files of a candidate that was promoted and no longer is. Its record stays."""
    return pruning.release(workspace, actor, candidate_id)


@router.get("/candidates/{candidate_id}/files")
def list_files(workspace: CurrentWorkspace, candidate_id: int) -> CheckpointFiles:
    """List the checkpoint's files, with the sizes and digests that they were evaluated with."""
    return files.list_files(workspace, candidate_id)


@router.get(
    "/candidates/{candidate_id}/files/{name:path}",
    response_class=StreamingResponse,
    responses={206: {"content": {_BINARY: {}}}, **_DOWNLOAD},
)
def download_file(
    workspace: CurrentWorkspace,
    candidate_id: int,
    name: str,
    byte_range: Annotated[
        str | None, Header(alias="Range", description="One range, as in `bytes=1000-`.")
    ] = None,
    if_range: Annotated[
        str | None, Header(description="Send the whole file unless it has this ETag.")
    ] = None,
    if_match: Annotated[
        str | None, Header(description="Answer 409 unless the file has this ETag.")
    ] = None,
) -> StreamingResponse:
    """Download one file of the checkpoint. Its ETag is its SHA-256 digest.

    A whole file is verified as it is sent, and the response is cut short if it has changed. A range
    cannot be, so check the digest once you have joined the parts.
    """
    stored = files.stored_checkpoint(workspace, candidate_id)
    file, filename = stored.file(name), PurePosixPath(name).name
    headers = {"ETag": f'"{file.sha256}"', "Accept-Ranges": "bytes"}
    if if_match not in (None, "*", headers["ETag"]):
        raise Conflict(f"The checkpoint was rebuilt, and {name} differs. Download it again.")
    # HTTP lets a server ignore a Range that it does not support.
    asked = _ONE_RANGE.fullmatch(byte_range or "")
    if not asked or if_range not in (None, headers["ETag"]):
        return _attachment(stored.read_verified(name), filename, file.size, headers)
    start, stop = int(asked[1]), min(int(asked[2] or file.size) + 1, file.size)
    if start >= stop:
        outside = {"Content-Range": f"bytes */{file.size}"}
        raise HTTPException(416, "The range is outside the file", outside)
    headers["Content-Range"] = f"bytes {start}-{stop - 1}/{file.size}"
    return _attachment(stored.read(name, start, stop), filename, stop - start, headers, 206)


@router.get(
    "/candidates/{candidate_id}/checkpoint.tar",
    response_class=StreamingResponse,
    responses=_DOWNLOAD,
)
def download_checkpoint(workspace: CurrentWorkspace, candidate_id: int) -> StreamingResponse:
    """Download the whole checkpoint as a tar file. It is cut short at a file that has changed."""
    top = f"candidate-{candidate_id}"
    size, content = files.stored_checkpoint(workspace, candidate_id).archive(top)
    return _attachment(content, f"{top}.tar", size, {})


@router.get(
    "/candidates/{candidate_id}/model-card", response_class=PlainTextResponse, responses=JSON_ERRORS
)
def preview_model_card(workspace: CurrentWorkspace, candidate_id: int) -> str:
    """Return the README.md that publishing the checkpoint would write."""
    return model_card.preview(workspace, candidate_id)


@router.get("/publish-destinations")
def get_publish_destinations(workspace: CurrentWorkspace) -> PublishDestinations:
    """List the owners on the hub and the folders that this server may publish to."""
    return publications.destinations(workspace)


@router.post("/candidates/{candidate_id}/publications", status_code=202)
def publish(
    workspace: CurrentWorkspace, actor: CurrentUser, candidate_id: int, body: NewPublication
) -> Publication:
    """Publish a promoted checkpoint with its licence and a model card, in the background.

    Poll the publication until it ends. Repeating the request meanwhile returns the same one.
    """
    publication_id = publications.create(workspace, actor, candidate_id, body)
    return publications.get_publication(workspace, publication_id)


@router.get("/publications")
def list_publications(
    workspace: CurrentWorkspace, filters: Annotated[PublicationFilter, Query()]
) -> schemas.Page[Publication]:
    """List publications, newest first."""
    return publications.list_publications(workspace, filters)


@router.get("/publications/{publication_id}")
def get_publication(workspace: CurrentWorkspace, publication_id: int) -> Publication:
    """Return a publication, with its progress or its outcome."""
    return publications.get_publication(workspace, publication_id)


@router.post("/publications/{publication_id}/cancel")
def cancel_publication(
    workspace: CurrentWorkspace, actor: CurrentUser, publication_id: int
) -> Publication:
    """Stop a publication. Publishing again later sends only what has not arrived."""
    publications.cancel(workspace, actor, publication_id)
    return publications.get_publication(workspace, publication_id)


def _attachment(
    content: Iterator[bytes], filename: str, size: int, headers: dict[str, str], status: int = 200
) -> StreamingResponse:
    first = next(content, b"")  # an error that is raised now still gets a status and a message
    headers = headers | {
        "Content-Length": str(size),
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(filename)}",
        "Content-Encoding": "identity",  # keeps the gzip middleware away from weights
    }
    return StreamingResponse(chain([first], content), status, headers, _BINARY)
