"""Start, pause, cancel and resume searches."""

from pathlib import Path

from sqlalchemy import select
from sqlalchemy.orm import Session

from quantfront.core.planning.recipe_drafts import RecipeDraft
from quantfront.core.search.spec import Spec
from quantfront.core.states import ACTIVE, SearchState
from quantfront.services import events
from quantfront.services.actors import Actor
from quantfront.services.caller import REMOTE, LocalCaller
from quantfront.services.errors import Conflict
from quantfront.services.idempotency import IdempotencyKey
from quantfront.services.imports import earlier_results, track_mode
from quantfront.services.imports import store as import_store
from quantfront.services.jobs import state as job_state
from quantfront.services.jobs.enqueue import JobQueue
from quantfront.services.searches import controls, loop
from quantfront.services.searches import notes as search_notes
from quantfront.services.specs import calibration_data
from quantfront.services.specs import resolve as spec_resolution
from quantfront.services.workspace import Workspace, lock_search
from quantfront.store.models import SearchRow
from quantfront.store.portfolio import Portfolio


def create(workspace: Workspace, actor: Actor, spec: Spec, key: str | None = None) -> int:
    """Start a search for a remote user, and return its id. `key` is an idempotency key."""
    idempotency = IdempotencyKey(actor, key, ("search", spec))
    with workspace.db.read() as session:  # answer a repeated request without the hub or files
        if search_id := started_by(session, idempotency):
            return search_id
    pinned = spec_resolution.pin(workspace, spec, actor.name, REMOTE)
    with workspace.db.write() as session:
        if not (search_id := started_by(session, idempotency)):
            search_id = start(session, actor, pinned, spec.name)
            idempotency.remember(session, search_id)
        return search_id


def started_by(session: Session, idempotency: IdempotencyKey) -> int | None:
    """Return the id of the search that an earlier request with this key started, or None."""
    search_id = idempotency.earlier(session)
    if search_id and not session.get(SearchRow, search_id):
        raise Conflict(
            f"This Idempotency-Key started search {search_id}, which was deleted. Send a new key."
        )
    return search_id


def create_or_resume(
    workspace: Workspace, actor: Actor, spec: Spec, working_directory: Path
) -> int:
    """Start a search for the local user, or resume the one with the same spec. Returns its id."""
    pinned = spec_resolution.pin(workspace, spec, actor.name, LocalCaller(working_directory))
    same = select(SearchRow).where(
        SearchRow.fingerprint.in_(pinned.fingerprints)
        | (SearchRow.amended_fingerprint == pinned.fingerprint)
    )
    latest = same.order_by(SearchRow.id.desc()).limit(1)
    while True:
        with workspace.db.read() as session:
            seen = session.scalar(latest)
        drafts = list(pinned.drafts)
        if seen and drafts:  # this reads text, so no lock is held
            drafts = calibration_data.drafts_with_tasks(
                drafts, pinned.target, seen.target, workspace.artifacts
            )
        with workspace.db.write() as session:
            if (found := session.scalar(latest)) is None:
                return start(session, actor, pinned, spec.name)
            search = lock_search(session, found.id)
            if seen and (seen.id, seen.target) == (search.id, search.target):
                _resume_as_asked(session, actor, search, spec, pinned, drafts)
                break
    loop.catch_up(workspace.db, search.id)  # the last run may have been killed while it planned
    earlier_results.take_in(workspace, search.id)
    return search.id


def _resume_as_asked(
    session: Session,
    actor: Actor,
    search: SearchRow,
    spec: Spec,
    pinned: spec_resolution.PinnedSpec,
    drafts: list[RecipeDraft],
) -> None:
    """Resume a search, with the name, mode, baseline results and recipes that its spec has now."""
    if spec.name:
        search_notes.change_name(session, actor, search, spec.name)
    _resume(session, actor, search)
    if pinned.mode != "track":
        controls.switch_mode(session, actor, search, pinned.mode)
    if pinned.baseline:
        import_store.store(session, actor, search, pinned.baseline)
    if drafts:
        controls.keep_drafts(session, search, drafts)


def pause(workspace: Workspace, actor: Actor, search_id: int) -> None:
    """Pause a search: its running jobs finish, and no other job starts."""
    with workspace.db.write() as session:
        search = lock_search(session, search_id)
        if search.state not in ("running", "waiting"):
            raise Conflict(f"Search {search_id} is not running: it is {search.state}.")
        loop.advance(session, search, "paused", actor.name)


def cancel(workspace: Workspace, actor: Actor, search_id: int) -> None:
    """Cancel a search with all of its queued and running jobs."""
    with workspace.db.write() as session:
        search = lock_search(session, search_id)
        if search.state not in ("running", "waiting", "paused"):
            raise Conflict(f"Search {search_id} is not running: it is {search.state}.")
        for job in Portfolio(session, search).jobs:
            if job.state in ACTIVE:
                job_state.mark_cancelled(session, job, actor)
        loop.advance(session, search, "cancelled", actor.name)


def resume(
    workspace: Workspace, actor: Actor, search_id: int, seen: SearchState | None = None
) -> None:
    """Resume a paused search or, if it is not paused, queue its failed and cancelled jobs again.

    `seen` is the state that the user's page showed. The request is refused if that has changed.
    """
    with workspace.db.write() as session:
        search = lock_search(session, search_id)
        if seen and seen != search.state:
            message = f"Search {search_id} is {search.state} now, not {seen}. Nothing was changed."
            raise Conflict(message)
        if not _resume(session, actor, search):
            raise Conflict(Portfolio(session, search).resume_obstacle or "")


def start(
    session: Session,
    actor: Actor,
    pinned: spec_resolution.PinnedSpec,
    name: str | None = None,
    original: SearchRow | None = None,
) -> int:
    """Store a new search, queue its first job, and return its id. `original` is what it clones."""
    pinned.check_can_start()
    source = pinned.source
    search = SearchRow(
        fingerprint=pinned.fingerprint,
        source=source,
        target=pinned.target,
        mode=pinned.mode,
        drafts=pinned.drafts,
        model=source.name.lower(),
        owner=actor.name,
    )
    search_notes.set_name(search, name)
    message = source.name
    if original:  # a clone has no fingerprint, so that the spec still resumes the original
        search.fingerprint, search.cloned_from = "", original.id
        search.structure, search.shipped = original.structure, original.shipped
        message += f", cloned from search {original.id}"
    else:
        search.unread_target = pinned.target
    session.add(search)
    session.flush()
    events.emit(session, search.id, "search.created", message, author=actor.name)
    if earlier := pinned.earlier:
        finds = sorted(earlier.finds.values(), key=lambda each: each.kind != "unrecognised")
        lines = [f"{each.path}: {each.kind}. {each.detail}" for each in finds]
        heading = f"Earlier work in {earlier.folder}:"
        search_notes.note_list(session, actor, search.id, heading, lines)
    if pinned.findings:
        lines = [f"{finding.message} {finding.fix}" for finding in pinned.findings]
        search_notes.note_list(session, actor, search.id, "Files of questions:", lines)
    if pinned.mode == "track":
        track_mode.add_row(session, search, "baseline", "Baseline", "baseline")
    elif not search.structure:
        JobQueue(session, search).profile()
    if pinned.baseline:
        import_store.store(session, actor, search, pinned.baseline)
    loop.advance(session, search)
    return search.id


def _resume(session: Session, actor: Actor, search: SearchRow) -> bool:
    portfolio = Portfolio(session, search)
    if not portfolio.is_resumable:
        return False
    if search.state != "paused":
        for job in portfolio.halted_jobs():
            job_state.queue_afresh(session, job, actor)
    loop.advance(session, search, "running", actor.name)
    return True
