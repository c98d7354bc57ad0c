"""Amend a search's limits, benchmarks and budget.

An amendment takes effect whole or not at all. One that adds a task is `pending` until a worker has
read that task, and the earlier settings hold meanwhile.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from sqlalchemy import select
from sqlalchemy.orm import Session

from quantfront import schemas
from quantfront.core.evaluation.benchmark import Benchmark
from quantfront.core.search.amendment import Edit
from quantfront.core.states import HALTED
from quantfront.redaction import redact
from quantfront.schemas.amendments import Amendment, NewAmendment
from quantfront.services import events
from quantfront.services.actors import Actor
from quantfront.services.caller import REMOTE, Caller
from quantfront.services.errors import Conflict, InvalidInput
from quantfront.services.idempotency import IdempotencyKey
from quantfront.services.jobs.enqueue import JobQueue
from quantfront.services.searches import amendment_requests, controls, history, loop, rejudging
from quantfront.services.workspace import Workspace, find, lock_search
from quantfront.store.amendments import AmendmentRow
from quantfront.store.artifacts.blobs import ArtifactError
from quantfront.store.artifacts.store import Artifacts
from quantfront.store.columns import now
from quantfront.store.database import OUTAGE, Database, after_commit
from quantfront.store.models import JobRow, SearchRow

_TRIES = 5  # a trial is repeated if the search changes before it is stored
_NO_CHANGE = "Nothing would change. Give a new limit, a benchmark to add or remove, or a budget."


def preview(
    workspace: Workspace, actor: Actor, search_id: int, new: NewAmendment, caller: Caller = REMOTE
) -> Amendment:
    """Return what an amendment would change, and which verdicts. The search stays as it is."""
    edit, _ = _read(workspace, search_id, new, caller)
    row = _row(actor, search_id, new, _trial(workspace, search_id, edit))
    return history.show(row).model_copy(update={"state": "preview"})


def amend(
    workspace: Workspace,
    actor: Actor,
    search_id: int,
    new: NewAmendment,
    key: str | None = None,
    caller: Caller = REMOTE,
) -> Amendment:
    """Change a search's settings, judge its candidates again, and let it go on from there."""
    idempotency = IdempotencyKey(actor, key, ("amendment", search_id, new))
    with workspace.db.read() as session:
        if amendment_id := idempotency.earlier(session):
            return _shown(session, amendment_id)
    catch_up(workspace.db, workspace.artifacts)
    edit, seen = _read(workspace, search_id, new, caller)
    for _ in range(_TRIES):
        trial = _trial(workspace, search_id, edit)
        with workspace.db.write() as session:
            if amendment_id := idempotency.earlier(session):
                return _shown(session, amendment_id)
            search = lock_search(session, search_id)
            _must_be_as_seen(search, seen)
            if search.version != trial.version:
                continue
            _withdraw_unread(session, search)
            session.add(row := _row(actor, search_id, new, trial))
            # A search that has not read its model yet reads the added tasks with its own.
            if search.structure and (tasks := [each for each in edit.added if each.task]):
                _queue_reading(session, search, row, tasks)
            else:
                _apply(session, search, row, trial)
            session.flush()
            idempotency.remember(session, row.id)
            return history.show(row)
    raise Conflict(f"Search {search_id} kept changing, so it was not amended. Try again.")


def list_amendments(
    workspace: Workspace, search_id: int, page: schemas.PageParams
) -> schemas.Page[Amendment]:
    """Return a page of a search's amendments, newest first."""
    with workspace.db.read() as session:
        find(session, SearchRow, search_id)
        found = history.of_search(session, search_id)[::-1]
    return schemas.Page(items=found[page.offset : page.offset + page.limit], total=len(found))


def record_tasks(
    session: Session, job: JobRow, read: Sequence[Benchmark], artifacts: Artifacts
) -> None:
    """Store the tasks that a job has read for an amendment, and apply it after the commit."""
    row = session.scalars(select(AmendmentRow).filter_by(job_id=job.id)).one()
    texts = (each for each in row.edit.added if not each.task)
    row.edit = row.edit.model_copy(update={"added": (*texts, *read)})
    after_commit(session, partial(_catch_up_unless_down, artifacts=artifacts))


def catch_up(database: Database, artifacts: Artifacts) -> None:
    """Apply or refuse each pending amendment whose tasks have been read."""
    ready = select(AmendmentRow.id, AmendmentRow.search_id, AmendmentRow.edit).join(JobRow)
    with database.read() as session:
        found = session.execute(
            ready.where(AmendmentRow.state == "pending", JobRow.state == "succeeded")
        ).all()
    for amendment_id, search_id, edit in found:
        for _ in range(_TRIES):
            if _settle(database, artifacts, amendment_id, search_id, edit):
                break


def _catch_up_unless_down(database: Database, artifacts: Artifacts) -> None:
    with suppress(*OUTAGE):  # a reconciler tries again
        catch_up(database, artifacts)


def _settle(
    database: Database, artifacts: Artifacts, amendment_id: int, search_id: int, edit: Edit
) -> bool:
    """Apply or refuse a pending amendment. Returns False if the search changed meanwhile."""
    trial, problem = None, _NO_CHANGE
    try:
        trial = rejudging.try_out(database, artifacts, search_id, edit)
    except InvalidInput as error:
        problem = " ".join(each.message for each in error.problems)
    except ArtifactError as error:
        problem = str(error)
    with database.write() as session:
        search, row = lock_search(session, search_id), find(session, AmendmentRow, amendment_id)
        if row.state != "pending":
            return True
        if trial and search.version != trial.version:
            return False
        if trial and trial.changes:
            _apply(session, search, row, trial)
        else:
            row.state, row.problem = "refused", problem
            _log(session, row, f"The amendment was not applied. {problem}")
            loop.advance(session, search)
    return True


def _read(
    workspace: Workspace, search_id: int, new: NewAmendment, caller: Caller
) -> tuple[Edit, int]:
    """Return the edit that a request asks for, and how many amendments it comes after."""
    with workspace.db.read() as session:
        search = find(session, SearchRow, search_id)
    _must_be_as_seen(search, new.seen)
    return amendment_requests.edit_of(workspace, search, new, caller), search.amendments


def _trial(workspace: Workspace, search_id: int, edit: Edit) -> rejudging.Trial:
    trial = rejudging.try_out(workspace.db, workspace.artifacts, search_id, edit)
    if not trial.changes:
        raise InvalidInput(_NO_CHANGE)
    return trial


def _must_be_as_seen(search: SearchRow, seen: int | None) -> None:
    if seen not in (None, search.amendments):
        raise Conflict(
            f"Search {search.id} has been amended meanwhile. Review its settings, and try again."
        )


def _row(actor: Actor, search_id: int, new: NewAmendment, trial: rejudging.Trial) -> AmendmentRow:
    return AmendmentRow(
        search_id=search_id,
        author=actor.name,
        reason=redact(new.reason),
        created_at=now(),
        state="pending",
        edit=trial.edit,
        changes=trial.changes,
        verdicts=trial.verdicts,
        scored=trial.scored,
    )


def _withdraw_unread(session: Session, search: SearchRow) -> None:
    """Refuse for good an earlier amendment whose job failed, or raise if that job goes on."""
    pending = select(AmendmentRow, JobRow).join(JobRow).where(AmendmentRow.state == "pending")
    for row, job in session.execute(pending.where(AmendmentRow.search_id == search.id)).all():
        if job.state not in HALTED:
            raise Conflict(
                f"An earlier amendment waits for job {job.id} to read its tasks. Wait for that "
                "job, or cancel it."
            )
        row.state, row.problem = "refused", history.show(row, job).problem


def _queue_reading(
    session: Session, search: SearchRow, row: AmendmentRow, tasks: Sequence[Benchmark]
) -> None:
    controls.must_go_on(search)
    job = JobQueue(session, search).profile(tasks)
    job.for_amendment, job.title = True, "Read the tasks of an amendment"
    session.flush()
    row.job_id, row.verdicts = job.id, ()
    _log(session, row, f"Pending until job {job.id} has read its tasks: {_describe(row)}")
    loop.advance(session, search)


def _apply(session: Session, search: SearchRow, row: AmendmentRow, trial: rejudging.Trial) -> None:
    row.state, row.changes = "applied", trial.changes
    row.verdicts, row.scored = trial.verdicts, trial.scored
    search.amendments += 1
    _log(session, row, _describe(row))
    rejudging.store(session, Actor(row.author, "member"), search, trial)
    loop.advance(session, search)


def _describe(row: AmendmentRow) -> str:
    return " ".join([*(change.text for change in row.changes), row.reason]).strip()


def _log(session: Session, row: AmendmentRow, message: str) -> None:
    events.emit(session, row.search_id, "search.amended", message, author=row.author)


def _shown(session: Session, amendment_id: int) -> Amendment:
    row = find(session, AmendmentRow, amendment_id)
    return history.show(row, session.get(JobRow, row.job_id) if row.job_id else None)
