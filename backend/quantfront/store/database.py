"""Connections, transactions and migrations, on SQLite and on Postgres."""

import sqlite3
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from filelock import FileLock
from sqlalchemy import URL, Connection, create_engine, event, exc, func, make_url, select, text
from sqlalchemy.orm import Session

from quantfront.settings import Settings, resource_folder
from quantfront.store.artifacts.blobs import StoreUnavailable

# What an unreachable, restarted, busy or full database raises, or an unreachable bucket. Trying
# again later may help.
OUTAGE = (
    exc.OperationalError,
    exc.InternalError,
    exc.InterfaceError,
    exc.TimeoutError,
    StoreUnavailable,
)

_WAIT_SECONDS = 30  # how long a writer waits for a lock, or in the queue of writers
_POSTGRES_WRITERS = 6  # how many of a process's 15 pooled connections may write at once
_BUSY = "The database is busy with other changes, so nothing was changed. Try again shortly."
_FULL = "The database's disk is full, so nothing was changed. Free some space, then try again."
_READ_ONLY = "The database is read-only, so nothing was changed."
# The message for each of SQLite's primary result codes and Postgres's SQLSTATEs.
_CAUSES: dict[int | str, str] = {
    sqlite3.SQLITE_BUSY: _BUSY,
    sqlite3.SQLITE_LOCKED: _BUSY,
    sqlite3.SQLITE_FULL: _FULL,
    sqlite3.SQLITE_READONLY: _READ_ONLY,
    sqlite3.SQLITE_IOERR: "The database's file cannot be read or written. Its disk may be full.",
    "55P03": _BUSY,  # lock_not_available
    "40P01": _BUSY,  # deadlock_detected
    "40001": _BUSY,  # serialization_failure
    "53100": _FULL,  # disk_full
    "25006": _READ_ONLY,  # read_only_sql_transaction
}


def describe_outage(error: Exception) -> str:
    """Return a sentence for the user on why the database is unavailable, such as a full disk."""
    if isinstance(error, StoreUnavailable):
        return str(error)
    if isinstance(error, exc.TimeoutError):
        return _BUSY
    original = getattr(error, "orig", None)
    # The low byte of an extended result code is the primary one.
    code = getattr(original, "sqlstate", None) or getattr(original, "sqlite_errorcode", 0) & 0xFF
    return _CAUSES.get(code, "The database cannot be reached. Try again shortly.")


class Database:
    """A connection pool that hands out read and write transactions."""

    def __init__(self, settings: Settings) -> None:
        url = _url(settings)
        self.is_embedded = url.get_backend_name() == "sqlite"
        self.jobs_changed = threading.Event()  # set after a commit that may have work to hand out
        if self.is_embedded:
            self.engine = self._reader = create_engine(url, connect_args={"timeout": _WAIT_SECONDS})
            event.listen(self.engine, "connect", _configure_sqlite)
            event.listen(self.engine, "begin", _begin_sqlite)
        else:
            # Without the timeout, a frozen worker would hold its locks for ever.
            timeout = f"-c idle_in_transaction_session_timeout={settings.patience_seconds:.0f}s"
            options = f"{timeout} -c lock_timeout={_WAIT_SECONDS}s"
            arguments = {"connect_timeout": 5, "options": options}
            self.engine = create_engine(url, connect_args=arguments, pool_pre_ping=True)
            self._reader = self.engine.execution_options(isolation_level="REPEATABLE READ")
        self._writer = self.engine.execution_options(writer=True)
        self._turns = threading.BoundedSemaphore(1 if self.is_embedded else _POSTGRES_WRITERS)
        # SQLite's own lock is not fair, so other writers stand back while an urgent one waits.
        self._precedence: AbstractContextManager[object] = (
            threading.Lock() if self.is_embedded else nullcontext()
        )

    @contextmanager
    def read(self) -> Iterator[Session]:
        """Open a read-only session, in which all queries see one snapshot of the database."""
        with Session(self._reader) as session:
            yield session

    @contextmanager
    def write(self, *, urgent: bool = False) -> Iterator[Session]:
        """Open a write transaction, which commits when the block ends without an error.

        Writers queue here before they take a connection, so that waiting ones never use up the
        pool. An `urgent` write, such as a heartbeat, skips the queue, and must not lock a search.
        """
        with (
            self._precedence if urgent else self._turn(),
            Session(self._writer, expire_on_commit=False) as session,
            session.begin(),
        ):
            yield session
        if session.info.get("jobs_changed"):
            self.jobs_changed.set()
        for work in session.info.get("after_commit", ()):
            work(self)

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Wait in the queue of ordinary writers, and then for any urgent writer."""
        if not self._turns.acquire(timeout=_WAIT_SECONDS):
            raise exc.TimeoutError("Other writers held the database for too long.")
        try:
            with self._precedence:
                pass
            yield
        finally:
            self._turns.release()

    def revisions(self) -> tuple[str | None, list[str]]:
        """Return the database's schema revision, and all known revisions, newest first."""
        known = ScriptDirectory.from_config(_migrations()).walk_revisions()
        with self.engine.connect() as connection:
            stored = MigrationContext.configure(connection).get_current_revision()
        return stored, [each.revision for each in known]

    def migrate(self) -> None:
        """Upgrade the schema to the newest revision. Several processes may call this at once."""
        config = _migrations()
        # Switching a new file to WAL ignores the busy timeout, so a file lock serializes this.
        turn: AbstractContextManager[object] = (
            FileLock(f"{self.engine.url.database}.lock") if self.is_embedded else nullcontext()
        )
        with turn, self.write() as session:
            if not self.is_embedded:  # another process's migration may take long
                session.execute(text("SET LOCAL lock_timeout = 0"))
            advisory_lock(session, "migrate")
            config.attributes["connection"] = session.connection()
            command.upgrade(config, "head")


def after_commit(session: Session, work: Callable[[Database], None]) -> None:
    """Run `work` once the session's transaction has committed and released its locks."""
    session.info.setdefault("after_commit", []).append(work)


def advisory_lock(session: Session, topic: str) -> None:
    """Take a Postgres lock with the given name until the transaction ends.

    Does nothing on SQLite, which has a single writer.
    """
    if session.get_bind().dialect.name == "postgresql":
        session.execute(select(func.pg_advisory_xact_lock(zlib.crc32(topic.encode()) >> 1)))


def _migrations() -> Config:
    config = Config()
    config.set_main_option("script_location", str(resource_folder("migrations")).replace("%", "%%"))
    return config


def _url(settings: Settings) -> URL:
    if not settings.database_url:
        return URL.create("sqlite", database=str(settings.embedded_database))
    url = make_url(settings.database_url.get_secret_value())
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database:
        return url
    raise exc.ArgumentError(
        "Unsupported database. Use a Postgres URL, or a SQLite URL with a file."
    )


def _configure_sqlite(connection: sqlite3.Connection, _: Any) -> None:
    connection.isolation_level = None  # the driver's own BEGIN comes too late, and loses updates
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA foreign_keys = ON")


def _begin_sqlite(connection: Connection) -> None:
    writer = connection.get_execution_options().get("writer")
    connection.exec_driver_sql("BEGIN IMMEDIATE" if writer else "BEGIN")
