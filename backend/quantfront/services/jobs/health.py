"""Readiness and queue statistics, for /readyz and /metrics."""

from dataclasses import dataclass
from typing import get_args

from sqlalchemy import func, select

from quantfront.core.jobs.scheduling import why_no_slot
from quantfront.core.states import JobState, SearchState
from quantfront.services.jobs import slots
from quantfront.services.slurm import queries as slurm
from quantfront.services.workspace import Workspace
from quantfront.store.database import OUTAGE
from quantfront.store.models import JobRow, SearchRow


@dataclass(frozen=True)
class QueueStats:
    jobs: dict[str, int]
    searches: dict[str, int]
    stuck_jobs: int
    slots_online: int
    free_bytes: int


def readiness(workspace: Workspace) -> dict[str, bool]:
    """Return whether each of the database, the artifact store and the broker is usable."""
    ready = {"database": True, "artifacts": workspace.artifacts.is_usable()}
    try:
        with workspace.db.read() as session:
            session.execute(select(SearchRow.id).limit(1))
    except OUTAGE:
        ready["database"] = False
    if workspace.broker:
        ready["broker"] = workspace.broker.is_reachable()
    return ready


def queue_stats(workspace: Workspace) -> QueueStats:
    """Count jobs and searches by state, jobs that no worker can run, and online worker slots."""
    with workspace.db.read() as session:

        def by_state(table: type[JobRow | SearchRow], states: tuple[str, ...]) -> dict[str, int]:
            counts = dict.fromkeys(states, 0)
            for state, count in session.execute(
                select(table.state, func.count()).group_by(table.state)
            ):
                counts[state] = count
            return counts

        online = slots.online(session)
        queued = session.scalars(select(JobRow.needs).filter_by(state="queued"))
        unfit = sum(why_no_slot(needs, online) is not None for needs in queued)
        return QueueStats(
            stuck_jobs=unfit + sum(wait.is_stuck for wait in slurm.waits(session).values()),
            jobs=by_state(JobRow, get_args(JobState)),
            searches=by_state(SearchRow, get_args(SearchState)),
            slots_online=len(slots.of_workers(session)),
            free_bytes=workspace.artifacts.work.free_bytes(),
        )
