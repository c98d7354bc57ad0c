"""Whether the workers online, and the artifact folder, could do some work."""

from collections.abc import Sequence
from dataclasses import dataclass

from quantfront import schemas
from quantfront.core.jobs.needs import Needs
from quantfront.core.jobs.scheduling import Slot, eligible_slots, largest_slot, why_no_slot
from quantfront.core.units import format_bytes
from quantfront.services.jobs import slots
from quantfront.services.workspace import Workspace


@dataclass(frozen=True)
class Capacity:
    slots: Sequence[Slot]
    free_disk_bytes: int | None  # None with a bucket, where each worker uses its own disk
    downloads: bool  # True if the model's weights are not in a local folder

    @classmethod
    def of(cls, workspace: Workspace, own_slots: Sequence[Slot], *, downloads: bool) -> "Capacity":
        """The capacity of `own_slots` or, if there are none, of the workers online."""
        with workspace.db.read() as session:
            online = own_slots or slots.online(session)
        is_elsewhere = workspace.artifacts.is_remote and not own_slots
        free_bytes = None if is_elsewhere else workspace.artifacts.work.free_bytes()
        return cls(online, free_bytes, downloads)

    def judge(self, needs: Needs, model_bytes: int) -> schemas.WorkNeeds:
        """State some work's needs for the slot that would take it, or else for the largest one."""
        able, obstacle = eligible_slots(needs, self.slots), why_no_slot(needs, self.slots)
        # A download goes to the worker's hub cache, which may be on another disk.
        free = self.free_disk_bytes
        if not obstacle and free is not None and needs.disk_bytes > free:
            obstacle = (
                f"The artifact folder has {format_bytes(free)} free, and the work "
                f"needs {format_bytes(needs.disk_bytes)} there. Prune a search or free some space."
            )
        slot = largest_slot(able[:1] or self.slots) if self.slots else None
        on_gpu = not slot or bool(slot.devices)
        gpu_bytes = max(slot.gpu_need(needs) if slot else needs.gpu_bytes, needs.pooled_bytes)
        download = model_bytes if self.downloads else 0
        return schemas.WorkNeeds(
            device="gpu" if on_gpu else "cpu",
            device_bytes=gpu_bytes if on_gpu else needs.cpu_bytes,
            host_bytes=needs.host_bytes if on_gpu else needs.cpu_bytes,
            disk_bytes=needs.disk_bytes + download,
            download_bytes=download,
            worker=None if obstacle else able[0].name,
            obstacle=obstacle,
        )
