"""The orphan sweep: delete stored files that no database row refers to, after a grace period.

Killed workers leave checkpoints, scratch folders and half-written files behind, and people upload
files that they never use. The `ownership` module keeps a wrong or outdated database from causing a
deletion.
"""

import logging
import time
from collections.abc import Iterator

from sqlalchemy import select

from quantfront.services.artifacts import ownership
from quantfront.services.candidates import pruning
from quantfront.services.workspace import Workspace
from quantfront.store.artifacts.inventory import StoredItem
from quantfront.store.artifacts.workdir import LOG
from quantfront.store.models import CandidateRow, JobRow
from quantfront.store.text_search import is_mentioned

log = logging.getLogger(__name__)

GRACE_SECONDS = 24 * 3600
UPLOAD_GRACE_SECONDS = 7 * GRACE_SECONDS  # a spec may be left half-written over a holiday


def sweep(workspace: Workspace) -> list[str]:
    """Delete the stored files that no database row refers to, and return their paths or URLs.

    Several processes may do this at once.
    """
    if not ownership.recognise_database(workspace):
        return []
    inventory, removed = workspace.artifacts.inventory, []
    with workspace.db.read() as session:
        rows = session.execute(select(JobRow.id, JobRow.attempt).filter_by(state="running"))
        running = dict(rows.all())
    cutoff = time.time() - GRACE_SECONDS
    leftovers = (
        *_pruned_checkpoints(workspace, cutoff),
        *(
            item
            for item in inventory.records_without_checkpoint()
            if inventory.is_idle(item, cutoff)
        ),
        *_orphaned_checkpoints(workspace, running, cutoff),
        *_unused_uploads(workspace),
    )
    for item in leftovers:
        try:
            inventory.remove(item)
        except OSError as error:
            log.warning(
                "The clean-up of unused files could not delete %s: %s",
                inventory.address(item),
                error,
            )
        else:
            removed.append(inventory.address(item))
    removed += _remove_scratch_folders(workspace, running, cutoff)
    if workspace.artifacts.is_remote:
        _remove_local_logs(workspace, running, cutoff)
    removed += inventory.remove_unfinished_writes(cutoff)
    for address in removed:
        log.info("Deleted %s, as nothing in the database refers to it.", address)
    return removed


def _pruned_checkpoints(workspace: Workspace, cutoff: float) -> list[StoredItem]:
    """Return the checkpoints that are recorded as pruned, but whose deletion was interrupted."""
    with workspace.db.read() as session:
        pruned = session.scalars(select(CandidateRow.checkpoint).filter_by(pruned=True)).all()
    items = (StoredItem.checkpoint(each.folder) for each in pruned if each)
    left = [item for item in items if workspace.artifacts.inventory.is_idle(item, cutoff)]
    in_use = pruning.folders_in_use(workspace) if left else {}
    return [item for item in left if item.name not in in_use]


def _orphaned_checkpoints(
    workspace: Workspace, running: dict[int, int], cutoff: float
) -> Iterator[StoredItem]:
    """Yield the checkpoints whose worker died before it could record them in the database."""
    artifacts, inventory = workspace.artifacts, workspace.artifacts.inventory
    unmarked = [item for item in inventory.checkpoints() if not inventory.is_owned(item)]
    if not unmarked:
        return
    in_use = pruning.folders_in_use(workspace)
    # A job that has finished its export may wait for days for the database to come back.
    unreported = "".join(artifacts.answer_text(*attempt) for attempt in running.items())
    with workspace.db.read() as session:
        recorded = ownership.recorded_checkpoints(session)
    for item in unmarked:
        if item.name in recorded or item.name in in_use:
            inventory.mark_owned(item)
        elif item.name not in unreported and _is_unused(workspace, item, cutoff):
            yield item


def _unused_uploads(workspace: Workspace) -> list[StoredItem]:
    """Return the uploaded files, over a week old, that no database row refers to.

    Rows are also matched by file name, so all uploads of one name are kept if a search uses any.
    """
    cutoff = time.time() - UPLOAD_GRACE_SECONDS
    uploads = workspace.artifacts.inventory.uploads()
    return [item for item in uploads if _is_unused(workspace, item, cutoff)]


def _is_unused(workspace: Workspace, item: StoredItem, cutoff: float) -> bool:
    """True if a checkpoint or upload predates the time `cutoff`, and no database row refers to it.

    If a row does refer to it, it is marked as owned, so that later sweeps leave it alone.
    """
    inventory = workspace.artifacts.inventory
    if inventory.is_owned(item) or not inventory.is_idle(item, cutoff):
        return False
    with workspace.db.read() as session:
        is_named = any(is_mentioned(session, name) for name in item.names)
    if is_named:
        inventory.mark_owned(item)
    return not is_named


def _remove_local_logs(workspace: Workspace, running: dict[int, int], cutoff: float) -> None:
    """Delete this machine's folders of ended attempts, once the bucket has their logs."""
    artifacts = workspace.artifacts
    for job_id, attempt in list(artifacts.work.idle_attempts(cutoff, holding=LOG)):
        with workspace.db.read() as session:
            is_known = session.get(JobRow, job_id) is not None
        # A worker that was killed could not upload the end of its log.
        if attempt != running.get(job_id) and (
            not is_known or artifacts.save_attempt(job_id, attempt)
        ):
            artifacts.work.remove_attempt(job_id, attempt)


def _remove_scratch_folders(
    workspace: Workspace, running: dict[int, int], cutoff: float
) -> list[str]:
    """Delete the scratch folders of job attempts that have ended. Their logs are kept."""
    work, removed = workspace.artifacts.work, []
    for job_id, attempt in list(work.idle_attempts(cutoff)):
        with workspace.db.read() as session:
            is_known = session.get(JobRow, job_id) is not None
        if not is_known or attempt == running.get(job_id):
            continue
        if path := work.remove_scratch(job_id, attempt):
            removed.append(path)
        else:
            log.warning(
                "The clean-up of unused files could not delete the scratch folder of job %d.",
                job_id,
            )
    return removed
