"""Tell files that no database owns from files that a different database owns.

A database that is empty, or was restored from an older backup, does not know every checkpoint in
the artifact store. So that the orphan sweep does not delete those, the store keeps two records:

- a mark for each checkpoint and upload that a database has ever owned. A marked item is never
  swept as an orphan;
- the id and time of the newest entry in the database's event log. A database that lacks this entry
  is not the one that filled the store, and then everything in the store is marked.
"""

import logging

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from quantfront.core.jobs.messages import Checkpoint
from quantfront.services.workspace import Workspace
from quantfront.store.artifacts.blobs import StoreUnavailable
from quantfront.store.artifacts.inventory import StoredItem
from quantfront.store.artifacts.store import Artifacts
from quantfront.store.models import CandidateRow, EventRow, JobRow
from quantfront.store.text_search import is_mentioned

log = logging.getLogger(__name__)


def note_recorded(workspace: Workspace, checkpoint: Checkpoint) -> None:
    """Mark a new checkpoint as owned by the database, so that it is never deleted as an orphan.

    Call this after the database has committed the checkpoint.
    """
    try:
        workspace.artifacts.inventory.mark_owned(StoredItem.checkpoint(checkpoint.folder))
        recognise_database(workspace)
    except (OSError, StoreUnavailable) as error:  # the next sweep marks it
        log.warning(
            "The checkpoint %s could not be marked as owned, which the next clean-up does "
            "instead: %s",
            checkpoint.folder,
            error,
        )


def recognise_database(workspace: Workspace) -> bool:
    """True if this database is the one that filled the artifact store, and not an older backup.

    If it is not, every stored checkpoint and upload is marked as owned, to protect it from
    deletion.
    """
    artifacts, inventory = workspace.artifacts, workspace.artifacts.inventory
    # The store is read first, so that it cannot seem to be ahead of the right database.
    noted = inventory.latest_event()
    checkpoints = [] if noted else inventory.checkpoints()
    last_job = 0 if noted else max(inventory.job_ids(), default=0)
    with workspace.db.read() as session:
        if noted:
            is_ours = _event_stamp(session, _event_id(noted)) == noted
        else:
            is_ours = _accounts_for(session, artifacts, checkpoints, last_job)
        latest = _event_stamp(session, session.scalar(select(func.max(EventRow.id))))
    if not is_ours:
        log.warning(
            "The database does not know all that was done in %s, as after a restore from an older "
            "backup. No checkpoint or upload that is there now will be swept. They are kept in "
            "case they belong to the newer database.",
            artifacts.address,
        )
        for item in inventory.checkpoints() + inventory.uploads():
            inventory.mark_owned(item)
    if latest and latest != noted:
        inventory.note_latest_event(latest)
    return is_ours


def _accounts_for(
    session: Session, artifacts: Artifacts, checkpoints: list[StoredItem], last_job: int
) -> bool:
    """True if the database explains the contents of an artifact store that records no event.

    Older releases (database revision 0005) left such stores. The database must know the store's
    newest job. It must also know every checkpoint, or else have a build job with an attempt that
    made this checkpoint and was never recorded.
    """
    if last_job and not session.get(JobRow, last_job):
        return False
    names = {item.name for item in checkpoints} - recorded_checkpoints(session)
    unknown = [name for name in names if not is_mentioned(session, name)]
    if not unknown:
        return True
    builds = select(JobRow.id, JobRow.attempt, JobRow.state).where(
        JobRow.kind.in_(("quantize", "admit"))
    )
    unrecorded = "".join(
        artifacts.answer_text(job_id, attempt)
        for job_id, attempts, state in session.execute(builds)
        for attempt in range(1, attempts if state == "succeeded" else attempts + 1)
    )
    return all(f'"{name}"' in unrecorded for name in unknown)


def recorded_checkpoints(session: Session) -> set[str]:
    """Return the names of all candidates' checkpoints."""
    return {each.folder for each in session.scalars(select(CandidateRow.checkpoint)) if each}


def _event_stamp(session: Session, event_id: int | None) -> str | None:
    """Return an event's id and time. A restored database reuses ids, but not with equal times."""
    created_at = session.scalar(select(EventRow.created_at).filter_by(id=event_id))
    return f"{event_id} {created_at.isoformat()}" if created_at else None


def _event_id(stamp: str) -> int | None:
    number = stamp.partition(" ")[0]
    return int(number) if number.isdecimal() and len(number) < 10 else None
