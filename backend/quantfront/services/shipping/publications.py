"""Accept, list and cancel requests to publish a promoted checkpoint. `publisher` runs them."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from quantfront import schemas
from quantfront.core.search.spec import ModelSource
from quantfront.core.states import ACTIVE, EventKind, JobState
from quantfront.interop.checkpoints import hub_upload
from quantfront.interop.errors import FormatError
from quantfront.redaction import redact
from quantfront.schemas.shipping import (
    NewPublication,
    Publication,
    PublicationFilter,
    PublishDestinations,
)
from quantfront.services import events
from quantfront.services.actors import Actor
from quantfront.services.caller import REMOTE, Caller, LocalCaller, permitted_path
from quantfront.services.candidates import pruning
from quantfront.services.errors import Conflict, InvalidInput
from quantfront.services.paging import page_of
from quantfront.services.shipping.files import stored_checkpoint
from quantfront.services.workspace import Workspace, find, lock_search_of
from quantfront.store.columns import DatabaseClock, now
from quantfront.store.database import advisory_lock
from quantfront.store.models import CandidateRow, SearchRow
from quantfront.store.portfolio import Portfolio
from quantfront.store.publications import IS_ABANDONED, IS_UNDER_WAY, PublicationRow

_EVENTS: dict[JobState, EventKind] = {
    "queued": "publication.queued",
    "succeeded": "publication.succeeded",
    "failed": "publication.failed",
    "cancelled": "publication.cancelled",
}
_ABANDONED = "The command that ran it was killed. Run it again to send only what is left."


def destinations(workspace: Workspace) -> PublishDestinations:
    """Return where the operator lets a request publish."""
    settings = workspace.settings
    return PublishDestinations(
        hub_owners=list(settings.publish_owners), folders=list(map(str, settings.publish_folders))
    )


def create(
    workspace: Workspace,
    actor: Actor,
    candidate_id: int,
    request: NewPublication,
    caller: Caller = REMOTE,
) -> int:
    """Record a request to publish a promoted checkpoint, and return its id.

    A server's request is queued, and repeating it while it is under way returns the same id. A
    local caller's is recorded as running, and the caller must run it.
    """
    if request.public:
        actor.must_be_admin("publish to a public repository")
    stored = stored_checkpoint(workspace, candidate_id)
    with workspace.db.read() as session:
        source = find(session, SearchRow, stored.candidate.search_id).source
    wanted = {
        "candidate_id": candidate_id,
        "checkpoint_digest": stored.checkpoint.digest,
        "kind": "hub" if request.hub else "folder",
        "destination": _destination(workspace, request, source, caller),
        "public": request.public,
        "replace": request.replace,
        "local": isinstance(caller, LocalCaller),
    }
    with workspace.db.write() as session:
        advisory_lock(session, "publications")
        candidate = find(session, CandidateRow, candidate_id)
        portfolio = Portfolio(session, lock_search_of(session, candidate))
        must_be_promoted(portfolio, candidate_id, stored.checkpoint.digest)
        if request.replace and (
            why := pruning.folder_users(session).get(str(wanted["destination"]))
        ):
            raise Conflict(f"{wanted['destination']} must not be replaced. {why}")
        # A command that was killed still seems to run for a while, and must not block its repeat.
        rivals = select(PublicationRow).filter_by(destination=wanted["destination"], local=False)
        if rival := session.scalar(rivals.where(IS_UNDER_WAY)):
            if all(getattr(rival, name) == value for name, value in wanted.items()):
                return rival.id
            raise Conflict(
                f"Publication {rival.id} is writing to {rival.destination}. Wait for it to end, or "
                "cancel it."
            )
        row = PublicationRow(
            **wanted, author=actor.name, total_bytes=stored.checkpoint.size, attempt=0
        )
        if row.local:
            start_attempt(workspace, session, row)
        session.add(row)
        _announce(session, row, "queued", actor.name)
        session.flush()
    return row.id


def must_be_promoted(portfolio: Portfolio, candidate_id: int, checkpoint_digest: str) -> None:
    """Raise `Conflict` unless a candidate is promoted, for any target, with these very files."""
    promotions = portfolio.promotions_of(candidate_id).values()
    if not any(each.checkpoint == checkpoint_digest for each in promotions):
        name = portfolio.candidates[candidate_id].name
        raise Conflict(f"{name} is not promoted, and only a promoted checkpoint is published.")


def get_publication(workspace: Workspace, publication_id: int) -> Publication:
    with workspace.db.read() as session:
        return _views(session, [find(session, PublicationRow, publication_id)])[0]


def list_publications(workspace: Workspace, wanted: PublicationFilter) -> schemas.Page[Publication]:
    """Return a page of publications, newest first."""
    query = select(PublicationRow).order_by(PublicationRow.id.desc())
    if wanted.candidate_id is not None:
        query = query.filter_by(candidate_id=wanted.candidate_id)
    with workspace.db.read() as session:
        rows, total = page_of(session, query, wanted)
        return schemas.Page(items=_views(session, list(rows)), total=total)


def cancel(workspace: Workspace, actor: Actor, publication_id: int) -> None:
    """Stop a publication. The process that runs it notices within a few seconds."""
    with workspace.db.write() as session:
        row = lock(session, publication_id)
        if row.state not in ACTIVE:
            raise Conflict(f"Publication {row.id} has already ended.")
        end(session, row, "cancelled", "", actor.name)


def lock(session: Session, publication_id: int) -> PublicationRow:
    """Lock a publication and, before it, its search, whose event log it writes to."""
    row = find(session, PublicationRow, publication_id)
    lock_search_of(session, find(session, CandidateRow, row.candidate_id))
    return find(session, PublicationRow, publication_id, lock=True)


def lease_seconds(workspace: Workspace) -> float:
    """How long a publication's process may be silent before it counts as dead."""
    return 2 * workspace.settings.patience_seconds


def start_attempt(workspace: Workspace, session: Session, row: PublicationRow) -> None:
    """Mark a publication as running. Only its newest attempt may record anything."""
    clock = session.scalars(select(DatabaseClock())).one()
    row.state, row.attempt = "running", row.attempt + 1
    row.lease_until = clock + lease_seconds(workspace)


def end(
    session: Session, row: PublicationRow, state: JobState, message: str, author: str | None = None
) -> None:
    """Record how a locked publication ended."""
    row.state, row.message, row.finished_at = state, redact(message), now()
    _announce(session, row, state, author)


def _announce(session: Session, row: PublicationRow, state: JobState, author: str | None) -> None:
    candidate = session.get_one(CandidateRow, row.candidate_id)
    message = f"Publishing {candidate.name} to {row.destination}: {state}. {row.message or ''}"
    events.emit(
        session,
        candidate.search_id,
        _EVENTS[state],
        message.strip(),
        author=author,
        candidate_id=candidate.id,
    )


def _views(session: Session, rows: list[PublicationRow]) -> list[Publication]:
    abandoned = set(session.scalars(select(PublicationRow.id).where(IS_ABANDONED)))
    failure = {"state": "failed", "message": _ABANDONED}
    return [
        Publication.model_validate(row).model_copy(update=failure if row.id in abandoned else {})
        for row in rows
    ]


def _destination(
    workspace: Workspace, request: NewPublication, source: ModelSource, caller: Caller
) -> str:
    """Return the repository's id or the folder's resolved path, if the caller may write there."""
    field, given = ("hub", request.hub) if request.hub else ("folder", request.folder or "")
    try:
        if redact(given) != given:
            raise FormatError("This looks like a token. The token is read from HF_TOKEN.")
        name = (_repository if request.hub else checked_folder)(workspace, given, caller)
        if name.lower() == source.name.lower():
            raise FormatError(f"{name} is the source model, which must not be overwritten.")
    except (FormatError, OSError) as error:
        problem = schemas.Problem(field=field, message=str(error))
        raise InvalidInput("The checkpoint cannot be published there.", [problem]) from error
    return name


def _repository(workspace: Workspace, repo_id: str, caller: Caller) -> str:
    owners = {owner.lower() for owner in workspace.settings.publish_owners}
    if not isinstance(caller, LocalCaller) and repo_id.partition("/")[0].lower() not in owners:
        raise FormatError(
            f"'{repo_id}' is not OWNER/NAME with an owner that this server may publish to. The "
            "server's operator lists those in QUANTFRONT_PUBLISH_OWNERS."
        )
    hub_upload.check_request(repo_id)
    return repo_id


def checked_folder(workspace: Workspace, entry: str, caller: Caller) -> str:
    """Resolve a folder's path, or raise `FormatError` if the caller may not publish there."""
    if not (path := permitted_path(caller, entry, workspace.settings.publish_folders)):
        raise FormatError(
            f"'{entry}' is not an absolute path inside a folder that this server may publish to. "
            "The server's operator lists those in QUANTFRONT_PUBLISH_FOLDERS."
        )
    if path.is_relative_to(workspace.artifacts.root.resolve()):
        raise FormatError(f"{path} is inside the artifact store. Name a folder outside it.")
    return str(path)
