"""Routes that start, read and control searches."""

import asyncio
import time
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Header, Query, Response
from fastapi.responses import StreamingResponse
from starlette.concurrency import run_in_threadpool

from quantfront import schemas
from quantfront.api.routing import JSON_ERRORS, PREFIX, CurrentUser, CurrentWorkspace, KeyHeader
from quantfront.core.search.recipe_spec import Sweep
from quantfront.core.search.sensitivity import Sensitivity
from quantfront.core.search.spec import Spec
from quantfront.core.states import SearchState
from quantfront.schemas import Id, PageParams
from quantfront.schemas.searches import SearchName, SearchPage
from quantfront.services import events
from quantfront.services.candidates import external, pruning, recipe_details
from quantfront.services.candidates import queries as candidate_queries
from quantfront.services.errors import NotFound
from quantfront.services.searches import controls, lifecycle
from quantfront.services.searches import notes as search_notes
from quantfront.services.searches import queries as search_queries
from quantfront.store.database import OUTAGE

router = APIRouter(prefix="/searches", tags=["searches"])

_SeenState = Annotated[
    SearchState | None, Query(description="Answer 409 unless the search is still in this state.")
]


class EventStream(StreamingResponse):
    media_type = "text/event-stream"


@router.post("", status_code=201)
def create_search(
    workspace: CurrentWorkspace,
    actor: CurrentUser,
    spec: Spec,
    response: Response,
    key: KeyHeader = None,
) -> schemas.Search:
    """Validate the spec, pin its model's revision and its data, and start the search."""
    search_id = lifecycle.create(workspace, actor, spec, key)
    response.headers["Location"] = f"{PREFIX}/searches/{search_id}"
    return search_queries.get_search(workspace, search_id)


@router.get("")
def list_searches(
    workspace: CurrentWorkspace, filters: Annotated[schemas.SearchFilter, Query()]
) -> SearchPage:
    """List searches, newest first."""
    return search_queries.list_searches(workspace, filters)


@router.get("/{search_id}")
def get_search(workspace: CurrentWorkspace, search_id: int) -> schemas.Search:
    """Return a search with its candidates, its recommendation and its jobs' progress."""
    return search_queries.get_search(workspace, search_id)


@router.get("/{search_id}/candidates")
def list_candidates(
    workspace: CurrentWorkspace,
    search_id: int,
    filters: Annotated[schemas.CandidateFilter, Query()],
) -> schemas.Page[schemas.Candidate]:
    """List a search's candidates, oldest first."""
    return candidate_queries.list_candidates(workspace, search_id, filters)


@router.post("/{search_id}/candidates", status_code=202)
def add_candidate(
    workspace: CurrentWorkspace, actor: CurrentUser, search_id: int, new: schemas.NewCandidate
) -> schemas.Admission:
    """Build and score a recipe, even if it costs more than a candidate that already passes.

    If the search already has this recipe, the existing candidate is returned.
    """
    return controls.add_candidate(workspace, actor, search_id, new)


@router.post("/{search_id}/checkpoints", status_code=202)
def add_checkpoint(
    workspace: CurrentWorkspace, actor: CurrentUser, search_id: int, new: schemas.NewCheckpoint
) -> schemas.Admission:
    """Copy, validate and score a checkpoint that was quantized elsewhere.

    Adding the same checkpoint again creates no new candidate.
    """
    return external.add(workspace, actor, search_id, new)


@router.post("/{search_id}/sweeps", status_code=202)
def sweep(
    workspace: CurrentWorkspace, actor: CurrentUser, search_id: int, body: Sweep
) -> schemas.Page[schemas.Admission]:
    """Add a candidate for each combination of settings in a grid. The cheapest run first."""
    outcomes = controls.sweep(workspace, actor, search_id, body)
    return schemas.Page(items=outcomes, total=len(outcomes))


@router.get("/{search_id}/sensitivity")
def get_sensitivity(workspace: CurrentWorkspace, search_id: int) -> Sensitivity:
    """Return the estimated loss from storing each fused group in each format."""
    return recipe_details.get_sensitivity(workspace, search_id)


@router.put("/{search_id}/mode")
def set_mode(
    workspace: CurrentWorkspace, actor: CurrentUser, search_id: int, body: schemas.NewMode
) -> schemas.Search:
    """Switch the search between `auto` and `review` mode.

    In review mode, each recipe that the search proposes waits for a person's approval. Switching to
    auto builds the waiting ones.
    """
    controls.set_mode(workspace, actor, search_id, body.mode)
    return search_queries.get_search(workspace, search_id)


@router.post("/{search_id}/pause")
def pause_search(workspace: CurrentWorkspace, actor: CurrentUser, search_id: int) -> schemas.Search:
    """Let the search's running jobs finish, and start no others until it is resumed."""
    lifecycle.pause(workspace, actor, search_id)
    return search_queries.get_search(workspace, search_id)


@router.post("/{search_id}/cancel")
def cancel_search(
    workspace: CurrentWorkspace, actor: CurrentUser, search_id: int
) -> schemas.Search:
    """Stop all of the search's jobs. Finished work is kept."""
    lifecycle.cancel(workspace, actor, search_id)
    return search_queries.get_search(workspace, search_id)


@router.post("/{search_id}/resume")
def resume_search(
    workspace: CurrentWorkspace, actor: CurrentUser, search_id: int, seen: _SeenState = None
) -> schemas.Search:
    """Resume a paused search, or else queue its failed and cancelled jobs again."""
    lifecycle.resume(workspace, actor, search_id, seen)
    return search_queries.get_search(workspace, search_id)


@router.get("/{search_id}/prune")
def preview_pruning(workspace: CurrentWorkspace, search_id: int) -> schemas.Pruning:
    """List the weights that pruning would delete, and those it keeps because they are in use."""
    return pruning.preview(workspace, search_id)


@router.post("/{search_id}/prune")
def prune_search(
    workspace: CurrentWorkspace,
    actor: CurrentUser,
    search_id: int,
    body: schemas.PruningChoice | None = None,
) -> schemas.Pruning:
    """Free disk space by deleting the weights of candidates that are no longer needed.

    Those are the rejected, the failing, and those that a better one beats. Their records stay.
    """
    return pruning.prune(workspace, actor, search_id, body.candidates if body else None)


@router.put("/{search_id}/name")
def rename_search(
    workspace: CurrentWorkspace, actor: CurrentUser, search_id: int, body: SearchName
) -> SearchName:
    """Give the search a name, or remove it."""
    return SearchName(name=search_notes.rename(workspace, actor, search_id, body.name))


@router.put("/{search_id}/tags")
def set_tags(
    workspace: CurrentWorkspace, actor: CurrentUser, search_id: int, body: schemas.Tags
) -> schemas.Tags:
    """Replace the search's tags. Tags are stored in lower case."""
    return schemas.Tags(tags=search_notes.set_tags(workspace, actor, search_id, body.tags))


@router.patch("/{search_id}/tags")
def change_tags(
    workspace: CurrentWorkspace, actor: CurrentUser, search_id: int, body: schemas.TagChanges
) -> schemas.Tags:
    """Add and remove some of the search's tags, and keep the others."""
    return schemas.Tags(tags=search_notes.change_tags(workspace, actor, search_id, body))


@router.put("/{search_id}/archived")
def set_archived(
    workspace: CurrentWorkspace, actor: CurrentUser, search_id: int, body: schemas.Archiving
) -> schemas.Archiving:
    """Hide the search from the default list, or bring it back. Nothing is deleted."""
    search_notes.set_archived(workspace, actor, search_id, body.archived)
    return body


@router.post("/{search_id}/notes", status_code=201)
def add_note(
    workspace: CurrentWorkspace,
    actor: CurrentUser,
    search_id: int,
    note: schemas.NewNote,
    key: KeyHeader = None,
) -> schemas.Note:
    """Add a note to the search, or to one of its candidates."""
    return search_notes.add_note(workspace, actor, search_id, note, key)


@router.get("/{search_id}/notes")
def list_notes(
    workspace: CurrentWorkspace, search_id: int, page: Annotated[PageParams, Query()]
) -> schemas.Page[schemas.Note]:
    """List the search's notes, newest first."""
    return search_notes.list_notes(workspace, search_id, page)


@router.get(
    "/{search_id}/events", response_class=EventStream, status_code=200, responses=JSON_ERRORS
)
def stream_events(
    workspace: CurrentWorkspace,
    search_id: int,
    last_event_id: Annotated[Id, Header(description="The id of the last event that you read.")] = 0,
    wait: Annotated[
        int, Query(ge=0, le=300, description="How many seconds to wait for events.")
    ] = 30,
) -> EventStream:
    """Stream the search's events as server-sent events, from the first or after `Last-Event-ID`.

    Each holds `id`, `search_id`, `kind`, `message`, `author`, `candidate_id`, `job_id` and
    `created_at` as JSON. The stream ends when the search is not running, or after `wait` seconds.
    """
    # Read before the stream starts, so that an unknown search can still be answered with 404.
    first = events.read(workspace, search_id, last_event_id)

    async def stream() -> AsyncIterator[str]:
        batch, running = first
        after, deadline = last_event_id, time.monotonic() + wait
        while batch or (running and time.monotonic() < deadline):
            for event in batch:
                after = event.id
                yield f"id: {event.id}\ndata: {event.model_dump_json()}\n\n"
            if not batch:
                await asyncio.sleep(0.5)
            try:
                batch, running = await run_in_threadpool(events.read, workspace, search_id, after)
            except (NotFound, *OUTAGE):  # the search may have been deleted
                return

    return EventStream(stream(), headers={"Cache-Control": "no-store", "X-Accel-Buffering": "no"})
