"""Delete a search with its candidates, scores, jobs and checkpoints.

The checkpoints go first, marked as pruned, and the rows last. So a deletion that is interrupted
leaves a search that can be deleted again, and no file that nothing refers to.
"""

from sqlalchemy import delete as delete_from
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from quantfront import schemas
from quantfront.core.base import digest
from quantfront.core.states import ACTIVE
from quantfront.core.units import counted, format_bytes
from quantfront.schemas.searches import Deletion
from quantfront.services import events
from quantfront.services.actors import Actor
from quantfront.services.artifacts import ownership
from quantfront.services.candidates import pruning
from quantfront.services.errors import Conflict, Forbidden
from quantfront.services.workspace import Workspace, find, lock_search
from quantfront.store import models
from quantfront.store.amendments import AmendmentRow
from quantfront.store.models import CandidateRow, NoteRow, SearchRow
from quantfront.store.portfolio import Portfolio

# Each table comes before those that it refers to. Other tables' keys cascade.
OF_CANDIDATES = (models.RoundRow, models.ServingRow, models.ReportRow)
OF_SEARCHES = (
    AmendmentRow,
    models.DecisionRow,
    NoteRow,
    models.TagRow,
    models.EventRow,
    models.JobRow,
    CandidateRow,
)


def preview(workspace: Workspace, actor: Actor, search_id: int) -> Deletion:
    """Return what deleting a search would remove, and why it would be refused, if it would."""
    in_use = pruning.folders_in_use(workspace)
    with workspace.db.read() as session:
        portfolio = Portfolio(session, find(session, SearchRow, search_id))
        found = _describe(workspace, session, portfolio, in_use)
    if refusal := _why_not_theirs(actor, portfolio.search):
        found.obstacles.insert(0, refusal)
    return found


def delete(
    workspace: Workspace, actor: Actor, search_id: int, version: str | None = None
) -> Deletion:
    """Delete a search, and return what went. `version` is that of the preview that a user saw."""
    in_use = pruning.folders_in_use(workspace)
    with workspace.db.write() as session:
        portfolio, found = _lock(workspace, session, actor, search_id, in_use)
        if version not in (None, found.version):
            raise Conflict(f"Search {search_id} has changed. Review what goes, and try again.")
        search = portfolio.search
        search.version, search.plan_due_at = search.version + 1, None
        for row in portfolio.candidates.values():
            if row.checkpoint:
                row.pruned, row.evidence_version = True, digest(row.evidence_version, "pruned")
        message = (
            f"Search {search_id}, {search.name or search.source.name}, with "
            f"{counted(found.candidates, 'candidate')} and {format_bytes(found.checkpoint_bytes)}."
        )
        events.emit_for_admins(session, "search.deleted", message, actor.name)
    # The store knows its database by a recent event, which must not be one of those that go.
    ownership.recognise_database(workspace)
    for row in portfolio.candidates.values():
        if row.checkpoint and row.checkpoint.folder not in in_use:
            workspace.artifacts.remove_checkpoint(row.checkpoint)
    for job in portfolio.jobs:
        workspace.artifacts.remove_job(job.id)
    with workspace.db.write() as session:
        _lock(workspace, session, actor, search_id, in_use)
        theirs = select(CandidateRow.id).filter_by(search_id=search_id)
        for of_candidates in OF_CANDIDATES:
            session.execute(
                delete_from(of_candidates).where(of_candidates.candidate_id.in_(theirs))
            )
        for of_searches in OF_SEARCHES:
            session.execute(delete_from(of_searches).filter_by(search_id=search_id))
        session.execute(delete_from(SearchRow).filter_by(id=search_id))
    return found


def _lock(
    workspace: Workspace, session: Session, actor: Actor, search_id: int, in_use: dict[str, str]
) -> tuple[Portfolio, Deletion]:
    """Lock a search and describe its deletion, or raise if that is not allowed."""
    portfolio = Portfolio(session, lock_search(session, search_id))
    if refusal := _why_not_theirs(actor, portfolio.search):
        raise Forbidden(refusal)
    found = _describe(workspace, session, portfolio, in_use)
    if found.obstacles:
        problems = [schemas.Problem(message=each) for each in found.obstacles]
        raise Conflict(f"Search {search_id} cannot be deleted.", problems)
    return portfolio, found


def _why_not_theirs(actor: Actor, search: SearchRow) -> str | None:
    if actor.role == "admin" or (actor.role == "member" and actor.name == search.owner):
        return None
    return f"Only an admin or its owner, {search.owner}, may delete search {search.id}."


def _describe(
    workspace: Workspace, session: Session, portfolio: Portfolio, in_use: dict[str, str]
) -> Deletion:
    search, rows = portfolio.search, portfolio.candidates
    protected = pruning.protected(session, portfolio, in_use)
    obstacles = [f"#{key}, {rows[key].name}, must be kept. {why}" for key, why in protected.items()]
    if obstacles:
        obstacles.append("Archive the search to hide it, and prune it to free disk space.")
    if search.state == "running" or any(job.state in ACTIVE for job in portfolio.jobs):
        obstacles.insert(0, "The search has work under way. Cancel it first.")
    removed = [
        schemas.StoredWeights(
            candidate_id=row.id,
            name=row.name,
            reason="The candidate's search is deleted.",
            checkpoint_path=workspace.artifacts.checkpoint_address(row.checkpoint),
            checkpoint_bytes=row.checkpoint.size,
        )
        for row in rows.values()
        if row.checkpoint and not row.pruned and row.id not in protected
    ]
    notes = session.scalars(select(func.count(NoteRow.id)).filter_by(search_id=search.id)).one()
    return Deletion(
        search_id=search.id,
        candidates=len(rows),
        jobs=len(portfolio.jobs),
        decisions=sum(map(len, portfolio.decisions_of.values())),
        notes=notes,
        checkpoint_bytes=sum(each.checkpoint_bytes for each in removed),
        removed=removed,
        obstacles=obstacles,
        version=digest([row.evidence_version for row in rows.values()], notes, search.amendments),
    )
