"""The worker that runs inside a Slurm allocation which Quantfront submitted."""

import os
import signal
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from quantfront.core.jobs.allocations import worker_name
from quantfront.services.errors import InvalidInput
from quantfront.services.slurm import workers
from quantfront.services.workspace import Workspace
from quantfront_worker.jobs.devices import LocalSlot, local_slot, visible_gpus
from quantfront_worker.jobs.runner import STEP_COMMAND
from quantfront_worker.jobs.worker import work


def work_in_allocation(
    workspace: Workspace,
    name: str,
    idle_seconds: float | None,
    *,
    cpu: bool,
    command: Sequence[str] = STEP_COMMAND,
) -> None:
    """Run jobs in one slot with all of the allocation's GPUs, until idle or told to stop."""
    if not (slurm_id := os.environ.get("SLURM_JOB_ID")):
        raise InvalidInput("--allocation is only for the batch scripts that Quantfront submits.")
    gpus = [] if cpu else visible_gpus()
    own = _within_allocation(local_slot(worker_name(slurm_id, name), gpus))
    signal.signal(signal.SIGTERM, _stop_once)
    workers.arrive(workspace, name, slurm_id, own.slot)
    hand_back = partial(workers.hand_back, name=name)
    shift = work(workspace, [own], command, idle_seconds=idle_seconds, hand_back=hand_back)
    workers.leave(workspace, name, own.slot, is_idle=shift.was_idle, has_worked=shift.has_worked)


def _within_allocation(own: LocalSlot) -> LocalSlot:
    """Limit a slot to the main memory that Slurm granted, which no cgroup v2 may show."""
    if not (granted := int(os.environ.get("SLURM_MEM_PER_NODE") or 0) * 2**20):
        return own
    host_bytes = min(own.slot.host_bytes or granted, granted)
    memory_bytes = own.slot.memory_bytes if own.slot.devices else host_bytes
    limits = {"host_bytes": host_bytes, "memory_bytes": memory_bytes}
    return replace(own, slot=own.slot.model_copy(update=limits))


def _stop_once(*_: object) -> None:
    """Stop on the first SIGTERM. Slurm may send more, which must not cut the hand-back short."""
    signal.signal(signal.SIGTERM, lambda *_: None)
    raise KeyboardInterrupt
