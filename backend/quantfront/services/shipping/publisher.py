"""Run publications: in a server's background, or in the command that asked for one.

A publication outlives the request that asked for it. Its process renews a lease, and a server takes
over one whose lease has ended. The destination keeps what has arrived, so only the rest is sent.
"""

import hashlib
import io
import logging
import threading
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sqlalchemy import select, update

from quantfront.core.jobs.messages import StoredFile
from quantfront.core.states import JobState
from quantfront.interop.checkpoints import hub_upload
from quantfront.interop.checkpoints.download import Progress, download
from quantfront.interop.errors import FormatError
from quantfront.redaction import redact
from quantfront.schemas.shipping import NewPublication, Publication
from quantfront.services.actors import Actor
from quantfront.services.caller import REMOTE, LocalCaller
from quantfront.services.errors import Conflict, ServiceError
from quantfront.services.jobs.reconciler import in_background
from quantfront.services.searches.overviews import doubtful_promotions
from quantfront.services.shipping import model_card, publications
from quantfront.services.shipping.files import stored_checkpoint
from quantfront.services.workspace import Workspace, find
from quantfront.store.artifacts import ArtifactError
from quantfront.store.columns import DatabaseClock
from quantfront.store.database import OUTAGE
from quantfront.store.models import SearchRow
from quantfront.store.portfolio import Portfolio
from quantfront.store.publications import IS_UNCLAIMED, PublicationRow

log = logging.getLogger(__name__)

_AT_ONCE = 2  # so that a small checkpoint need not wait for a huge one
_POLL_SECONDS = 1
_HEARTBEAT_SECONDS = 2
_SHUTDOWN_SECONDS = 2


class _Stopped(Exception):
    """The publication was cancelled or taken over, or its server is shutting down."""


def publish_here(
    workspace: Workspace,
    actor: Actor,
    candidate_id: int,
    request: NewPublication,
    caller: LocalCaller,
    progress: Progress | None = None,
) -> Publication:
    """Publish a checkpoint from this process, and return the publication once it has ended."""
    publication_id = publications.create(workspace, actor, candidate_id, request, caller)
    with workspace.db.read() as session:
        row = find(session, PublicationRow, publication_id)
    try:
        _Attempt(workspace, row, threading.Event(), progress).run()
    except KeyboardInterrupt:
        with suppress(Conflict):  # it had just ended
            publications.cancel(workspace, actor, publication_id)
        raise
    return publications.get_publication(workspace, publication_id)


@contextmanager
def publishing(workspace: Workspace) -> Iterator[None]:
    """Run queued publications until the block ends. Those that it stops are queued again."""
    stop = threading.Event()

    def work() -> None:
        while not stop.wait(_POLL_SECONDS):
            try:
                with suppress(*OUTAGE):  # the lease ends, and the publication is taken up again
                    run_next(workspace, stop)
            except Exception as error:
                log.warning("A publication could not be run: %s", redact(repr(error)))

    threads = [threading.Thread(target=work, daemon=True) for _ in range(_AT_ONCE)]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join(_SHUTDOWN_SECONDS)  # a request to the hub may hang for much longer


def run_next(workspace: Workspace, stop: threading.Event | None = None) -> bool:
    """Run the oldest publication that is queued, or whose server died. False if there is none."""
    waiting = select(PublicationRow).where(IS_UNCLAIMED, ~PublicationRow.local)
    oldest = waiting.order_by(PublicationRow.id).limit(1)
    with workspace.db.read() as session:  # an idle server takes no write lock
        if not session.scalar(oldest):
            return False
    with workspace.db.write() as session:
        if not (row := session.scalar(oldest.with_for_update(skip_locked=True))):
            return False
        publications.start_attempt(workspace, session, row)
    _Attempt(workspace, row, stop or threading.Event()).run()
    return True


class _Attempt:
    """One attempt at a publication: it keeps the lease, and records the outcome."""

    def __init__(
        self,
        workspace: Workspace,
        row: PublicationRow,
        stop: threading.Event,
        progress: Progress | None = None,
    ) -> None:
        self.workspace, self.row = workspace, row
        self._stop, self._progress = stop, progress
        self._is_current, self._sent = True, 0
        self._own_row = update(PublicationRow).filter_by(
            id=row.id, attempt=row.attempt, state="running"
        )

    def run(self) -> None:
        ended = threading.Event()
        try:
            with in_background(lambda: self._keep_lease(ended), ended):
                warning, commit = _Transfer(self).send()
        except _Stopped:
            with self.workspace.db.write() as session:
                session.execute(self._own_row.values(state="queued", lease_until=None))
        except (ServiceError, FormatError, ArtifactError, OSError) as error:
            self._record("failed", str(error))
        except OUTAGE:
            raise
        except Exception as error:
            cause = redact(repr(error))
            log.warning("Publication %d failed: %s", self.row.id, cause)
            self._record("failed", f"Something went wrong: {cause}")
        else:
            self._sent = self.row.total_bytes
            self._record("succeeded", warning, commit)

    def report(self, sent_bytes: int) -> None:
        self.raise_if_stopped()
        self._sent = min(sent_bytes, self.row.total_bytes)
        if self._progress:
            self._progress(self._sent, self.row.total_bytes)

    def raise_if_stopped(self) -> None:
        if self._stop.is_set() or not self._is_current:
            raise _Stopped

    def renew_lease(self) -> None:
        """Save the progress, and learn whether the publication was cancelled or taken over."""
        until = DatabaseClock() + publications.lease_seconds(self.workspace)
        renewal = self._own_row.values(lease_until=until, sent_bytes=self._sent)
        with self.workspace.db.write(urgent=True) as session:
            self._is_current = bool(session.scalar(renewal.returning(PublicationRow.id)))

    def _keep_lease(self, ended: threading.Event) -> None:
        while not ended.wait(_HEARTBEAT_SECONDS):
            with suppress(*OUTAGE):
                self.renew_lease()

    def _record(
        self, state: JobState, message: str, commit: hub_upload.Commit | None = None
    ) -> None:
        with self.workspace.db.write() as session:
            row = publications.lock(session, self.row.id)
            # A cancellation that came too late to stop the files must not hide that they arrived.
            is_too_late = row.state == "cancelled" and state == "succeeded"
            if row.attempt == self.row.attempt and (row.state == "running" or is_too_late):
                row.sent_bytes = self._sent
                row.url, row.revision = commit or (None, None)
                publications.end(session, row, state, message)


class _Transfer:
    """A checkpoint, its card and its licence, on their way to a folder or the hub (`Upload`)."""

    def __init__(self, attempt: _Attempt) -> None:
        self._attempt, self._workspace, self._row = attempt, attempt.workspace, attempt.row
        self._stored = stored_checkpoint(self._workspace, self._row.candidate_id)
        self._documents = model_card.documents(self._workspace, self._stored, self._row.destination)
        self._arrived_bytes = 0
        added = {
            name: StoredFile(size=len(content), sha256=hashlib.sha256(content).hexdigest())
            for name, content in self._documents.files.items()
        }
        self.files = self._stored.checkpoint.files | added

    def send(self) -> tuple[str, hub_upload.Commit | None]:
        """Send the files. Returns a warning or "", and the commit if they went to the hub."""
        row = self._row
        self.confirm()
        doubt = doubtful_promotions(self._portfolio()).get(row.candidate_id, "")
        warning = f"{doubt} {self._licence_warning()}".strip()
        if row.kind == "hub":
            summary = f"Publish {self._stored.candidate.name} ({row.checkpoint_digest[:12]})"
            return warning, hub_upload.upload(
                row.destination, self, summary, public=row.public, replace=row.replace
            )
        if not row.local:  # a link or the operator's list may have changed since the request
            publications.checked_folder(self._workspace, row.destination, REMOTE)
        download(
            self.files,
            self._read,
            Path(row.destination),
            overwrite=row.replace,
            progress=lambda done, _: self._attempt.report(done),
        )
        return warning, None

    def open(self, name: str) -> io.BufferedIOBase:
        if name in self._documents.files:
            return io.BytesIO(self._documents.files[name])
        return self._stored.open(name, lambda _: self._attempt.raise_if_stopped())

    def arrived(self, name: str) -> None:
        self._arrived_bytes += self.files[name].size
        self._attempt.report(self._arrived_bytes)

    def confirm(self) -> None:
        """Raise unless the publication is still wanted, and its checkpoint still promoted."""
        self._attempt.renew_lease()
        self._attempt.raise_if_stopped()
        row = self._row
        publications.must_be_promoted(self._portfolio(), row.candidate_id, row.checkpoint_digest)

    def _portfolio(self) -> Portfolio:
        with self._workspace.db.read() as session:
            return Portfolio(session, find(session, SearchRow, self._stored.candidate.search_id))

    def _read(self, name: str, offset: int) -> Generator[bytes, None, None]:
        if name == "config.json":  # it goes last, and makes the folder loadable
            self.confirm()
        if name in self._documents.files:
            yield self._documents.files[name][offset:]
        else:
            yield from self._stored.read(name, offset)

    def _licence_warning(self) -> str:
        documents = self._documents
        if documents.source_was_read:
            return "" if documents.has_licence else "The source model names no licence."
        if documents.has_licence:
            return "The source model cannot be read, so the card's metadata names no licence."
        if self._row.public:
            raise Conflict(
                "The checkpoint has no licence file, and its source model cannot be read to find "
                "one. Restore access to the source, or publish it privately."
            )
        return "The source model cannot be read, so no licence was published with the checkpoint."
