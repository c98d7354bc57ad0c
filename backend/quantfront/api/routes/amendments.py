"""Routes that amend, clone and delete searches, and compare their candidates."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from quantfront import schemas
from quantfront.api.routing import PREFIX, CurrentUser, CurrentWorkspace, KeyHeader
from quantfront.schemas.amendments import Amendment, NewAmendment, NewClone
from quantfront.schemas.comparisons import CandidateComparison
from quantfront.schemas.searches import Deletion
from quantfront.services.searches import amendments, cloning, comparisons, deletion
from quantfront.services.searches import queries as search_queries

router = APIRouter(tags=["searches"])


@router.post("/searches/{search_id}/amendments", status_code=201)
def amend_search(
    workspace: CurrentWorkspace,
    actor: CurrentUser,
    search_id: int,
    new: NewAmendment,
    key: KeyHeader = None,
) -> Amendment:
    """Change the search's limits, benchmarks or budget, and judge its candidates again.

    An amendment that adds a task is `pending` until a worker has read the task.
    """
    return amendments.amend(workspace, actor, search_id, new, key)


@router.post("/searches/{search_id}/amendments/preview")
def preview_amendment(
    workspace: CurrentWorkspace, actor: CurrentUser, search_id: int, new: NewAmendment
) -> Amendment:
    """Return the settings and verdicts that an amendment would change, and change nothing."""
    return amendments.preview(workspace, actor, search_id, new)


@router.get("/searches/{search_id}/amendments")
def list_amendments(
    workspace: CurrentWorkspace, search_id: int, page: Annotated[schemas.PageParams, Query()]
) -> schemas.Page[Amendment]:
    """List the search's amendments, newest first."""
    return amendments.list_amendments(workspace, search_id, page)


@router.post("/searches/{search_id}/clones", status_code=201)
def clone_search(
    workspace: CurrentWorkspace,
    actor: CurrentUser,
    search_id: int,
    response: Response,
    new: NewClone | None = None,
    key: KeyHeader = None,
) -> schemas.Search:
    """Start a search with this one's model, benchmarks and calibration, and reuse its work."""
    clone_id = cloning.clone(workspace, actor, search_id, new or NewClone(), key)
    response.headers["Location"] = f"{PREFIX}/searches/{clone_id}"
    return search_queries.get_search(workspace, clone_id)


@router.get("/searches/{search_id}/deletion")
def preview_deletion(workspace: CurrentWorkspace, actor: CurrentUser, search_id: int) -> Deletion:
    """List what deleting the search would remove, and why that would be refused, if it would."""
    return deletion.preview(workspace, actor, search_id)


@router.delete("/searches/{search_id}")
def delete_search(
    workspace: CurrentWorkspace,
    actor: CurrentUser,
    search_id: int,
    version: Annotated[
        str | None, Query(description="Answer 409 unless the preview still has this `version`.")
    ] = None,
) -> Deletion:
    """Delete the search with its candidates, scores and checkpoints. This cannot be undone.

    It is refused while the search has work under way, or a promoted or adopted checkpoint.
    """
    return deletion.delete(workspace, actor, search_id, version)


@router.get("/candidate-comparison")
def compare_candidates(
    workspace: CurrentWorkspace,
    ids: Annotated[list[schemas.Id], Query(description="The ids of 2 to 8 candidates.")],
) -> CandidateComparison:
    """Return candidates of one model side by side, from any of its searches."""
    return comparisons.compare(workspace, ids)
