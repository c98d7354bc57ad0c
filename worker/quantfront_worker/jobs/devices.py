"""Find this machine's GPUs, without torch, and group them into slots."""

import logging
import os
import platform
import re
import secrets
import shutil
import socket
import subprocess
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version

from quantfront.core.jobs.footprints import SCORING_PROCESS_BYTES
from quantfront.core.jobs.needs import CUDA_CONTEXT_BYTES, least_gigabytes
from quantfront.core.jobs.scheduling import Slot
from quantfront.server_commands import can_start
from quantfront.services.errors import InvalidInput
from quantfront_worker.main_memory import total_bytes

log = logging.getLogger(__name__)

_NO_DEVICES = ("", "-1", "none", "void", "NoDevFiles")  # how schedulers and people hide every GPU
# A line of `nvidia-smi -L`, such as "  MIG 3g.40gb     Device  0: (UUID: MIG-c7384736-a75d)".
_MIG_INSTANCE = re.compile(r"\s+MIG (\S*?(\d+)gb\S*)\s+Device\s+(\d+): \(UUID: (MIG-\S+)\)")


@dataclass(frozen=True)
class LocalGpu:
    index: str
    uuid: str
    name: str
    memory_bytes: int
    sm: int | None = None  # the compute capability, where 90 stands for 9.0

    @property
    def is_mig(self) -> bool:
        return self.uuid.startswith("MIG-")


@dataclass(frozen=True)
class LocalSlot:
    """A slot of this machine, with the CUDA_VISIBLE_DEVICES that its jobs get."""

    slot: Slot
    visible_devices: str


def plan_slots(
    name: str | None, sets: Sequence[str], *, cpu: bool = False, memory_gb: float | None = None
) -> list[LocalSlot]:
    """Divide this machine into slots, each of which runs one job at a time.

    `sets` holds the `--slot NAME=GPUS` options, and each gives a slot. Without any, each GPU is a
    slot. Without GPUs, there is one slot on the CPU.
    """
    if cpu and sets:
        raise InvalidInput("Give either --cpu or --slot, not both: --slot assigns GPUs.")
    gpus = [] if cpu else visible_gpus()
    groups = _named_sets(sets, gpus) or {f"gpu{gpu.index}": [gpu] for gpu in gpus} or {"cpu": []}
    least = CUDA_CONTEXT_BYTES if gpus else SCORING_PROCESS_BYTES
    if memory_gb is not None and memory_gb * 1e9 <= least:
        raise InvalidInput(
            f"--memory-gb {memory_gb:g} is too little for any job. A job takes "
            f"{least_gigabytes(least)} GB before it loads a weight; `quantfront plan` gives the "
            "figure for a model."
        )
    # The suffix tells two workers on one machine apart, and a worker from its own restart.
    prefix = f"{name or socket.gethostname()}-{secrets.token_hex(3)}"
    return [
        local_slot(f"{prefix}/{label}", members, memory_gb) for label, members in groups.items()
    ]


def local_slot(name: str, gpus: Sequence[LocalGpu], memory_gb: float | None = None) -> LocalSlot:
    """Describe a slot with these GPUs, or on the CPU. `memory_gb` caps a job on each device."""
    main_memory = total_bytes()
    # A process can use only one MIG instance.
    gpus = gpus[:1] if any(gpu.is_mig for gpu in gpus) else gpus
    sizes = [gpu.memory_bytes or main_memory for gpu in gpus] or [main_memory]
    cap = None if memory_gb is None else round(memory_gb * 1e9)
    packages = ("quantfront", "torch", "transformers", "nvidia-modelopt")
    slot = Slot(
        name=name,
        devices=tuple(gpu.name for gpu in gpus),
        memory_bytes=sum(min(size, cap or size) for size in sizes),
        cap_bytes=cap,
        gpu_bytes=sizes[0] if gpus else None,
        host_bytes=main_memory,
        versions={"python": platform.python_version()} | {p: version(p) for p in packages},
        has_vllm=can_start("vllm"),
        has_sglang=can_start("sglang"),
        sm=gpus[0].sm if gpus else None,
    )
    # GPUs are named by UUID, since CUDA and nvidia-smi may number the same GPUs differently.
    return LocalSlot(slot, ",".join(gpu.uuid for gpu in gpus))


def visible_gpus() -> list[LocalGpu]:
    """Return the GPUs and MIG instances that nvidia-smi lists and CUDA_VISIBLE_DEVICES allows.

    Raises InvalidInput if that variable names a device that nvidia-smi does not list.
    """
    allowed = os.environ.get("CUDA_VISIBLE_DEVICES")
    if not shutil.which("nvidia-smi") or allowed in _NO_DEVICES:
        return []
    if version("torch").endswith("+cpu"):
        log.warning("This build of torch cannot use a GPU, so jobs run on the CPU.")
        return []
    if not (gpus := _listed_gpus()):
        log.warning("nvidia-smi lists no GPU, so jobs run on the CPU. Check NVIDIA's driver.")
        return []
    if allowed is None:
        return gpus
    chosen = []
    for name in allowed.replace(" ", "").strip(",").split(","):
        # CUDA also accepts the start of a UUID.
        named = [g for g in gpus if name == g.index.partition(":")[0] or _starts(g.uuid, name)]
        if not named:
            raise InvalidInput(
                f"CUDA_VISIBLE_DEVICES names '{name}', which nvidia-smi does not list. Name some "
                f"of these, or none to use the CPU: {', '.join(gpu.uuid for gpu in gpus)}."
            )
        chosen += named
    return [gpu for gpu in gpus if gpu in chosen]


def _starts(uuid: str, name: str) -> bool:
    return name.startswith(("GPU-", "MIG-")) and uuid.startswith(name)


def _listed_gpus() -> list[LocalGpu]:
    """List every GPU. One that is divided with MIG is listed as its instances, such as 0:1."""
    instances: dict[str, list[tuple[str, ...]]] = defaultdict(list)
    parent = ""
    for line in _nvidia_smi("-L"):
        if heading := re.match(r"GPU (\d+):", line):
            parent = heading[1]
        elif instance := _MIG_INSTANCE.match(line):
            instances[parent].append(instance.groups())
    gpus = []
    query = "--query-gpu=index,uuid,name,memory.total,compute_cap"
    for line in _nvidia_smi(query, "--format=csv,noheader,nounits"):
        index, uuid, name, mebibytes, capability = (field.strip() for field in line.split(","))
        digits = capability.replace(".", "")
        sm = int(digits) if digits.isdigit() else None
        # A GPU that shares the main memory reports none of its own.
        size = int(mebibytes) * 2**20 if mebibytes.isdigit() else 0
        gpus += [
            LocalGpu(
                f"{index}:{number}", own_uuid, f"{name} MIG {profile}", int(gigabytes) * 10**9, sm
            )
            for profile, gigabytes, number, own_uuid in instances[index]
        ] or [LocalGpu(index, uuid, name, size, sm)]
    return gpus


def _nvidia_smi(*arguments: str) -> list[str]:
    done = subprocess.run(["nvidia-smi", *arguments], capture_output=True, text=True, check=False)
    return done.stdout.splitlines() if done.returncode == 0 else []


def _named_sets(sets: Sequence[str], gpus: list[LocalGpu]) -> dict[str, list[LocalGpu]]:
    free = {gpu.index: gpu for gpu in gpus}
    groups: dict[str, list[LocalGpu]] = {}
    for text in sets:
        match = re.fullmatch(r"([\w-]+)=([\d:]+(?:,[\d:]+)*)", text.replace(" ", ""))
        if not match or match[1] in groups:
            raise InvalidInput(
                f"--slot {text} must have the form NAME=GPUS, such as big=0,1 for GPUs 0 and 1. "
                "Give each --slot a different name."
            )
        groups[match[1]] = []
        for index in match[2].split(","):
            if index not in free:
                left = ", ".join(free) or "none"
                raise InvalidInput(
                    f"--slot {text}: GPU {index} is not visible on this machine, or is already in "
                    f"a slot. Free GPUs: {left}."
                )
            groups[match[1]].append(free.pop(index))
        if len(groups[match[1]]) > 1 and any(gpu.is_mig for gpu in groups[match[1]]):
            raise InvalidInput(f"--slot {text}: a MIG instance must be alone in its slot.")
    return groups
