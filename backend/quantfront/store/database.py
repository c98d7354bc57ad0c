"""Connections, transactions and migrations, on SQLite and on Postgres."""

import sqlite3
import threading
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from filelock import FileLock
from sqlalchemy import URL, Connection, create_engine, event, exc, func, make_url, select
from sqlalchemy.orm import Session

from quantfront.settings import Settings, resource_folder

# What an unreachable, restarted or full database raises. Trying again later may help.
OUTAGE = (exc.OperationalError, exc.InternalError, exc.InterfaceError, exc.TimeoutError)


class Database:
    def __init__(self, settings: Settings) -> None:
        url = _url(settings)
        self.is_embedded = url.get_backend_name() == "sqlite"
        self.jobs_changed = threading.Event()  # set after a commit that may have work to hand out
        if self.is_embedded:
            self.engine = self._reader = create_engine(url, connect_args={"timeout": 30})
            event.listen(self.engine, "connect", _configure_sqlite)
            event.listen(self.engine, "begin", _begin_sqlite)
        else:
            # Without the timeout, a frozen worker would hold its locks for ever.
            timeout = f"-c idle_in_transaction_session_timeout={settings.patience_seconds:.0f}s"
            arguments = {"connect_timeout": 5, "options": timeout}
            self.engine = create_engine(url, connect_args=arguments, pool_pre_ping=True)
            self._reader = self.engine.execution_options(isolation_level="REPEATABLE READ")
        self._writer = self.engine.execution_options(writer=True)

    @contextmanager
    def read(self) -> Iterator[Session]:
        """All queries in the block see the same moment."""
        with Session(self._reader) as session:
            yield session

    @contextmanager
    def write(self) -> Iterator[Session]:
        """One transaction, committed when the block ends without an error."""
        with Session(self._writer, expire_on_commit=False) as session, session.begin():
            yield session
        if session.info.get("jobs_changed"):
            self.jobs_changed.set()

    def revisions(self) -> tuple[str | None, list[str]]:
        """The stored one, and all that this version knows, newest first."""
        known = ScriptDirectory.from_config(_migrations()).walk_revisions()
        with self.engine.connect() as connection:
            stored = MigrationContext.configure(connection).get_current_revision()
        return stored, [each.revision for each in known]

    def migrate(self) -> None:
        config = _migrations()
        # Switching a new file to WAL ignores the busy timeout, so first opens take turns.
        turn: AbstractContextManager[object] = (
            FileLock(f"{self.engine.url.database}.lock") if self.is_embedded else nullcontext()
        )
        with turn, self.write() as session:
            take_turn(session, "migrate")
            config.attributes["connection"] = session.connection()
            command.upgrade(config, "head")


def take_turn(session: Session, topic: str) -> None:
    """Wait for other transactions on the same topic. SQLite's writers take turns anyway."""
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
    raise exc.ArgumentError("Unsupported database.")


def _configure_sqlite(connection: sqlite3.Connection, _: Any) -> None:
    connection.isolation_level = None  # the driver's own BEGIN comes too late, and loses updates
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA foreign_keys = ON")


def _begin_sqlite(connection: Connection) -> None:
    writer = connection.get_execution_options().get("writer")
    connection.exec_driver_sql("BEGIN IMMEDIATE" if writer else "BEGIN")
