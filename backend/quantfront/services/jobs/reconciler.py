"""The reconciler: sends queued jobs to idle slots, and requeues jobs whose lease has expired.

Every server and worker runs one, so none of them is a single point of failure.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from sqlalchemy import func, select

from quantfront.core.jobs.scheduling import Slot, eligible_slots
from quantfront.services.artifacts import upkeep
from quantfront.services.jobs import claims, slots
from quantfront.services.searches import amendments, loop
from quantfront.services.slurm import offers, supplier
from quantfront.services.slurm.commands import Slurm
from quantfront.services.webhooks import sender
from quantfront.services.workspace import Workspace
from quantfront.store.columns import DatabaseClock
from quantfront.store.database import OUTAGE, advisory_lock, describe_outage
from quantfront.store.models import JobRow

log = logging.getLogger(__name__)

_LONGEST_BACKOFF_SECONDS = 30


class Reconciler:
    def __init__(
        self, workspace: Workspace, own_slots: Sequence[Slot] = (), alive_file: Path | None = None
    ) -> None:
        self._alive_file = alive_file
        self._workspace = workspace
        self._own_slots = own_slots
        self._in_touch_since = self._last_contact = time.time()

    def tick(self) -> None:
        """Mark this process's worker slots online, requeue lost jobs, and send jobs, once."""
        workspace, patience = self._workspace, self._workspace.settings.patience_seconds
        try:
            slots.announce(workspace, self._own_slots)
            if self._alive_file:
                self._alive_file.touch()
            # After an outage or a sleep, healthy workers get time to renew their leases.
            if time.time() - self._last_contact > patience:
                self._in_touch_since = time.time()
            self._last_contact = time.time()
            if time.time() - self._in_touch_since > patience:
                claims.recover(workspace)
            if workspace.broker:
                for slot, job_id in assign(workspace):
                    workspace.broker.send(slot, job_id)
        except OUTAGE as error:
            if self._last_contact:
                log.warning("%s Running jobs go on.", describe_outage(error))
            self._last_contact = 0
        except Exception as error:
            log.warning("Sending jobs to workers failed, and will be tried again: %r", error)


@contextmanager
def reconciling(
    workspace: Workspace, own_slots: Sequence[Slot] = (), alive_file: Path | None = None
) -> Iterator[None]:
    """Run background upkeep until the block ends: requeue lost jobs, and send jobs to idle workers.

    This also keeps this process's worker slots marked as online. Overdue planning, cleaning the
    artifact store, Slurm and each receiver of webhooks can be slow, so each has its own thread.
    """
    reconciler, stop = Reconciler(workspace, own_slots, alive_file), threading.Event()
    changed = workspace.db.jobs_changed

    def run() -> None:
        while not stop.is_set():
            changed.wait(workspace.settings.patience_seconds / 6)
            changed.clear()
            reconciler.tick()

    reconciler.tick()
    try:
        with (
            _sending_webhooks(workspace),
            _getting_workers_from_slurm(workspace),
            in_background(run, stop, changed),
            in_background(lambda: _plan_for_dead_processes(workspace, stop), stop),
            in_background(lambda: upkeep.keep_up(workspace, stop), stop),
        ):
            yield
    finally:
        with suppress(*OUTAGE):
            slots.withdraw(workspace, own_slots)


@contextmanager
def _sending_webhooks(workspace: Workspace) -> Iterator[None]:
    """Send webhooks until the block ends. Those that were queued last get an attempt then."""
    stop = threading.Event()
    sends = [partial(sender.keep_sending, workspace, name) for name in workspace.settings.webhooks]
    with ExitStack() as threads:
        for work in (partial(sender.keep_up, workspace), *sends):
            threads.enter_context(in_background(partial(work, stop), stop))
        yield


@contextmanager
def _getting_workers_from_slurm(workspace: Workspace) -> Iterator[None]:
    """Submit allocations until the block ends, if the settings describe a Slurm cluster."""
    stop = threading.Event()
    with ExitStack() as threads:
        if slurm := Slurm.of(workspace.settings):
            # An operator who has mended something and restarted need not wait out a pause.
            offers.announce(workspace, slurm.cluster.offers, unpause=True)
            for work in (supplier.keep_offering, supplier.keep_supplying):
                threads.enter_context(in_background(partial(work, workspace, slurm, stop), stop))
        yield


def _plan_for_dead_processes(workspace: Workspace, stop: threading.Event) -> None:
    """Until `stop` is set, finish the amendments and the planning of processes that died."""
    while True:
        try:
            with suppress(*OUTAGE):  # the reconciler's tick reports an outage
                loop.catch_up(workspace.db)
                amendments.catch_up(workspace.db, workspace.artifacts)
        except Exception as error:
            log.warning("A search could not be planned, and will be tried again: %r", error)
        if stop.wait(workspace.settings.patience_seconds / 6):
            return


@contextmanager
def in_background(work: Callable[[], None], *endings: threading.Event) -> Iterator[None]:
    """Run `work` in a thread. When the block ends, set the events and join the thread."""
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    try:
        yield
    finally:
        for event in endings:
            event.set()
        thread.join()


def assign(workspace: Workspace) -> list[tuple[str, int]]:
    """Match queued jobs to idle worker slots, and return the (slot name, job id) pairs to send."""
    pairs = []
    with workspace.db.write() as session:
        advisory_lock(session, "assign")
        clock, workers = session.scalars(select(DatabaseClock())).one(), slots.of_workers(session)
        # Slurm's sizes are sent nothing, but a CPU leaves a job to a GPU that Slurm can supply.
        online = [*workers, *(row.offer.slot for row in offers.offered(session))]
        queued = select(JobRow).where(claims.IS_READY)
        on_its_way = func.coalesce(JobRow.resend_at, 0) > clock
        taken = {job.sent_to for job in session.scalars(queued.where(on_its_way))}
        taken.update(slots.running_jobs(session))
        due = queued.where(~on_its_way).order_by(*claims.QUEUE_ORDER)
        for job in session.scalars(due.with_for_update(skip_locked=True)).all():
            able = eligible_slots(job.needs, online)
            idle = [slot.name for slot in able if slot in workers and slot.name not in taken]
            if idle:
                # A slot that did not answer last time goes last.
                job.sent_to = slot = sorted(idle, key=lambda name: name == job.sent_to)[0]
                job.sends += 1
                job.resend_at = clock + min(2 ** min(job.sends, 10), _LONGEST_BACKOFF_SECONDS)
                taken.add(slot)
                pairs.append((slot, job.id))
    return pairs
