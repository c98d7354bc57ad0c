"""The database and the artifact folder that every use case works on."""

from typing import TypeVar

from filelock import FileLock
from sqlalchemy import URL
from sqlalchemy.orm import Session

from quantfront.services.errors import NotFound
from quantfront.settings import Settings
from quantfront.store.artifacts import Artifacts
from quantfront.store.database import Database
from quantfront.store.models import CandidateRow, JobRow, SearchRow

AnyRow = TypeVar("AnyRow", SearchRow, CandidateRow, JobRow)

_MAX_ID = 2**31 - 1


class Workspace:
    def __init__(self, settings: Settings) -> None:
        settings.home.mkdir(parents=True, exist_ok=True)
        self.settings = settings
        self.artifacts = Artifacts(settings.home / "artifacts")
        self.db = Database(URL.create("sqlite", database=str(settings.home / "quantfront.db")))
        with FileLock(settings.home / "migrate.lock"):
            self.db.migrate()


def find(session: Session, table: type[AnyRow], row_id: int) -> AnyRow:
    row = session.get(table, row_id) if 0 < row_id <= _MAX_ID else None
    if row is None:
        raise NotFound(f"There is no {table.__name__.removesuffix('Row').lower()} {row_id}.")
    return row


def lock_search(session: Session, search_id: int) -> SearchRow:
    """Whoever changes a search, its candidates or its jobs takes this lock first."""
    search = find(session, SearchRow, search_id)
    session.refresh(search, with_for_update=True)
    return search


def lock_search_of(session: Session, row: CandidateRow | JobRow) -> SearchRow:
    search = lock_search(session, row.search_id)
    session.refresh(row)
    return search
