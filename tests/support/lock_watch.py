"""Notice any use of the artifact store by a thread that is in a write transaction.

Every lock on a search is taken in such a transaction, and on SQLite each one locks all searches.
With a bucket, each use would be a network call.
"""

import threading
import traceback
from contextlib import contextmanager

from sqlalchemy import Engine, event

from quantfront.store.artifacts import blobs, local, store

_USES = [name for name in vars(blobs.Blobs) if not name.startswith("_") and name != "address"]
_thread = threading.local()


@event.listens_for(Engine, "begin")
def _began(connection):
    if connection.get_execution_options().get("writer"):
        _thread.writer = connection


@event.listens_for(Engine, "commit")
@event.listens_for(Engine, "rollback")
def _ended(connection):
    if getattr(_thread, "writer", None) is connection:
        _thread.writer = None


@contextmanager
def watching(monkeypatch):
    """Yield a list that gets the stack of each offending call."""
    offences, _thread.writer = [], None

    def watched(function):
        def call(*arguments, **options):
            if getattr(_thread, "writer", None):
                offences.append("".join(traceback.format_stack(limit=14)))
            return function(*arguments, **options)

        return call

    for name in _USES:
        monkeypatch.setattr(local.LocalBlobs, name, watched(getattr(local.LocalBlobs, name)))
    # Reading ahead happens in other threads.
    monkeypatch.setattr(store.Artifacts, "read_ahead", watched(store.Artifacts.read_ahead))
    yield offences
