"""Which worker slots can take which jobs."""

from collections.abc import Sequence

from pydantic import Field

from quantfront.core.base import Frozen
from quantfront.core.deployment.runtimes import RUNTIMES
from quantfront.core.jobs.needs import BASE_BATCH_TOKENS, Needs, least_gigabytes
from quantfront.core.units import format_bytes

# A GPU's calibration batch has a token for each 4 MB of its memory: 16,384 tokens on 80 GB.
_GPU_BYTES_PER_TOKEN = 4_000_000
_MOST_BATCH_TOKENS = 32_768


class Slot(Frozen):
    """A worker's place for one job at a time, on some GPUs or on the CPU."""

    name: str
    devices: tuple[str, ...] = Field(description="The slot's GPUs. Empty for a CPU slot.")
    memory_bytes: int = Field(
        description="The memory of all the slot's GPUs, or the main memory, within any cap."
    )
    versions: dict[str, str]
    has_vllm: bool = Field(default=False, description="True if the slot's worker can start vLLM.")
    has_sglang: bool = Field(default=False, description="True if it can start SGLang.")
    sm: int | None = Field(
        default=None, description="The compute capability of the slot's GPUs, where 90 is 9.0."
    )
    cap_bytes: int | None = Field(
        default=None, description="The most that a job may use on each device, from `--memory-gb`."
    )
    gpu_bytes: int | None = Field(
        default=None, description="The memory of the slot's first GPU, whatever the cap."
    )
    host_bytes: int | None = Field(default=None, description="The machine's main memory.")

    @property
    def device_bytes(self) -> int:
        """The memory that a job may use on each of the slot's GPUs, or on its CPU."""
        return self.memory_bytes // max(len(self.devices), 1)

    @property
    def is_capped(self) -> bool:
        """True if `--memory-gb`, and not the device, limits a job's memory."""
        return self.cap_bytes == self.device_bytes

    def batch_tokens(self, needs: Needs) -> int:
        """The tokens in each calibration batch of a job on this slot.

        The batch can change a result's last digits. So it follows only the model and a GPU's total
        memory, and never the free memory or a cap. It takes at most half of what the job leaves.
        """
        if not (self.gpu_bytes and needs.token_bytes):
            return BASE_BATCH_TOKENS
        spare_tokens = (self.gpu_bytes - needs.gpu_bytes) // 2 // needs.token_bytes
        most = min(
            self.gpu_bytes // _GPU_BYTES_PER_TOKEN,
            BASE_BATCH_TOKENS + spare_tokens,
            _MOST_BATCH_TOKENS,
        )
        return 1 << (max(most, BASE_BATCH_TOKENS).bit_length() - 1)

    def gpu_need(self, needs: Needs) -> int:
        """The memory that a job needs on one of this slot's GPUs, with the batch that it gets."""
        more_tokens = min(self.batch_tokens(needs), needs.tokens) - BASE_BATCH_TOKENS
        return needs.gpu_bytes + max(more_tokens, 0) * needs.token_bytes

    def can_start(self, server: str | None) -> bool:
        """True if the slot's worker has this runtime, or none is needed."""
        return {None: True, "vllm": self.has_vllm, "sglang": self.has_sglang}.get(server, False)

    def other_arithmetic(self, needs: Needs) -> str | None:
        """A clause on why scores from a server on this slot would not count, or None."""
        if not needs.arithmetic or (self.devices and not self.sm):  # the job checks again
            return None
        return needs.arithmetic.difference(self.sm)

    def lacks(self, needs: Needs) -> str | None:
        """What keeps this slot from a job, as a clause, or None if it is large enough."""
        capped = " under its --memory-gb" if self.is_capped else ""
        if needs.gpus > max(len(self.devices), 1):
            return f"needs {needs.gpus} GPUs in one slot, and {self.name} has {len(self.devices)}"
        limits = [(needs.cpu_bytes, self.memory_bytes, "memory on a CPU", capped)]
        if self.devices:
            limits = [
                (self.gpu_need(needs), self.device_bytes, "memory on a GPU", capped),
                (needs.pooled_bytes, self.memory_bytes, "memory on one slot's GPUs", capped),
                (needs.host_bytes, self.host_bytes or needs.host_bytes, "main memory", ""),
            ]
        for needed, held, what, why in limits:
            if needed > held:
                return (
                    f"needs about {format_bytes(needed)} of {what}, and {self.name} has "
                    f"{format_bytes(held)}{why}"
                )
        return None


def eligible_slots(needs: Needs, slots: Sequence[Slot]) -> list[Slot]:
    """The slots that may take a job, smallest first.

    If a GPU slot is large enough, CPU slots are left out, since waiting for the GPU is faster.
    """
    able = (
        slot
        for slot in slots
        if slot.can_start(needs.server) and not (slot.lacks(needs) or slot.other_arithmetic(needs))
    )
    fitting = sorted(able, key=lambda slot: slot.memory_bytes)
    with_gpus = [slot for slot in fitting if slot.devices]
    return with_gpus if needs.runs_a_model and with_gpus else fitting


def largest_slot(slots: Sequence[Slot]) -> Slot:
    """The GPU slot with the most memory or, if there is none, the CPU slot with the most."""
    return max(slots, key=lambda slot: (bool(slot.devices), slot.memory_bytes))


def why_no_slot(needs: Needs, slots: Sequence[Slot]) -> str | None:
    """A message that says why no online slot can take a job, or None if one can."""
    if not slots:
        return "No worker is online. Start one with: quantfront worker"
    slots = [slot for slot in slots if slot.can_start(needs.server)]
    if needs.server and not slots:
        return (
            f"No worker online has {RUNTIMES[needs.server].label}. Put `{needs.server}` on a "
            f"worker's PATH, or set its QUANTFRONT_{needs.server.upper()}_COMMAND."
        )
    if eligible_slots(needs, slots):
        return None
    largest = largest_slot([slot for slot in slots if not slot.other_arithmetic(needs)] or slots)
    if difference := largest.other_arithmetic(needs):
        return (
            f"Scores from a server on {largest.name} would not count: {difference}. Start a worker "
            "with the target GPU, or search with `score_in: reference`."
        )
    fix = "Start a worker with more memory."
    on_each = largest.gpu_need(needs) if largest.devices else needs.cpu_bytes
    if largest.devices and needs.pooled_bytes > largest.memory_bytes:
        fix = "Start a worker with more memory, or with several GPUs, as in --slot big=0,1."
    elif largest.is_capped and on_each > largest.device_bytes:
        fix = f"Raise --memory-gb to {least_gigabytes(on_each)} or more."
    if needs.gpus > max(len(largest.devices), 1):
        fix = f"Start a worker with --slot big={','.join(map(str, range(needs.gpus)))}."
    return f"No worker can take it: the job {largest.lacks(needs)}. {fix}"


def why_on_a_cpu(needs: Needs, slot: Slot, slots: Sequence[Slot]) -> str | None:
    """A message that says why a job which runs a model went to a CPU slot. None if it did not."""
    if slot.devices or not needs.runs_a_model:
        return None
    largest = largest_slot([slot, *slots])
    if not largest.devices:
        return "The job runs on a CPU, as no worker with a GPU is online."
    lack = largest.lacks(needs) or f"needs a server that {largest.name} cannot provide"
    return f"The job runs on a CPU, which is far slower than a GPU: it {lack}."
