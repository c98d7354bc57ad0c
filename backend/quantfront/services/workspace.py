"""The workspace that every service works on, and helpers to find and lock its rows."""

from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from sqlalchemy.orm import Session

from quantfront.schemas import MAX_ID
from quantfront.services import upgrade
from quantfront.services.errors import NotFound
from quantfront.services.webhooks import outbox
from quantfront.settings import Settings
from quantfront.store.artifacts.location import Location
from quantfront.store.artifacts.store import Artifacts
from quantfront.store.database import Database
from quantfront.store.models import CandidateRow, JobRow, Row, SearchRow

if TYPE_CHECKING:
    from quantfront.store.broker import Broker

AnyRow = TypeVar("AnyRow", bound=Row)


class Workspace:
    """The settings, database, artifact store and broker. Opening it migrates the database."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.artifacts = Artifacts.at(Location.of(settings))
        self.artifacts.work.create()
        self.db = Database(settings)
        self.db.migrate()
        upgrade.complete_revision_0006(self.db)
        outbox.register(self.db, settings.webhooks)
        self.broker: Broker | None = None
        if settings.broker_url:
            from quantfront.store import broker  # needs the team extra

            self.broker = broker.Broker(settings.broker_url.get_secret_value())

    @property
    def readable_folders(self) -> tuple[Path, ...]:
        """The folders in which a remote request may name a path."""
        return (*self.settings.allowed_paths, *self.artifacts.readable_folders)

    @property
    def is_team(self) -> bool:
        """True if separate worker processes run the jobs, and not the server itself."""
        return bool(self.broker or self.settings.slurm) or not self.db.is_embedded


def find(session: Session, table: type[AnyRow], row_id: int, *, lock: bool = False) -> AnyRow:
    """Return the row with this id, locked for update if `lock` is set, or raise `NotFound`."""
    locking = {"key_share": True} if lock else None  # FOR NO KEY UPDATE
    row = None
    if 0 < row_id <= MAX_ID:
        row = session.get(table, row_id, with_for_update=locking, populate_existing=lock)
    if row is None:
        raise NotFound(f"There is no {table.__name__.removesuffix('Row').lower()} {row_id}.")
    return row


def lock_search(session: Session, search_id: int) -> SearchRow:
    """Lock a search. Do this before any change to the search, its candidates or its jobs."""
    return find(session, SearchRow, search_id, lock=True)


def lock_search_of(session: Session, row: CandidateRow | JobRow) -> SearchRow:
    """Lock the search that a candidate or job belongs to, and reload that candidate or job."""
    assert row.search_id
    search = lock_search(session, row.search_id)
    session.refresh(row)
    return search


def lock_job(session: Session, job_id: int) -> tuple[JobRow, SearchRow | None]:
    """Lock a job's search, or the job itself if it has no search. Returns (job, search)."""
    job = find(session, JobRow, job_id)
    if job.search_id is None:
        return find(session, JobRow, job_id, lock=True), None
    return job, lock_search_of(session, job)
