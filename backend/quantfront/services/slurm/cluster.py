"""The operator's description of a Slurm cluster, from the file that QUANTFRONT_SLURM names."""

import re
import sys
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from quantfront.core.base import Choice, Frozen, Listed, Name
from quantfront.core.deployment.hardware import GPUS, Gpu
from quantfront.core.jobs.allocations import Offer
from quantfront.core.jobs.scheduling import Slot
from quantfront.core.units import format_bytes
from quantfront.interop.spec_file import read_spec_file
from quantfront.services.validation import parse, printable

# Slurm checks time limits every 30 s, so it may send its warning this much earlier than asked.
_EARLY_SIGNAL_SECONDS = 30
_MINUTES = {"m": 1, "h": 60, "d": 24 * 60}
# Quantfront sets these itself, or they would make one submission something other than one worker.
_RESERVED_OPTIONS = (
    *("job-name", "partition", "time", "time-min", "signal", "output", "error", "chdir", "export"),
    *("nodes", "ntasks", "cpus-per-task", "mem", "gres", "gpus", "requeue"),
    *("array", "clusters", "test-only", "wait", "wrap"),
)


def _minutes(value: object) -> int:
    # YAML reads 4:00:00 as the number 14400, so a limit without a unit is refused.
    if not (found := re.fullmatch(r"(\d{1,6}) ?([mhd])", str(value).strip(), re.ASCII)):
        raise ValueError("give a whole number and a unit, such as 90m, 4h or 2d")
    return int(found[1]) * _MINUTES[found[2]]


def _sbatch_option(option: str) -> str:
    if not (found := re.fullmatch(r"--([a-z][a-z-]*)(=.+)?", option)):
        raise ValueError("write each as --name or --name=value, such as --account=research")
    # sbatch accepts any unambiguous start of an option's name.
    if reserved := [name for name in _RESERVED_OPTIONS if name.startswith(found[1])]:
        raise ValueError(f"--{reserved[0]} is set by Quantfront, or cannot be used with it")
    return option


def _slurm_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.+-]*", name, re.ASCII):
        raise ValueError("give one name, of letters, digits and _ . + -")
    return name


def _absolute(path: Path) -> Path:
    if not path.is_absolute():
        raise ValueError("give an absolute path, which must be the same on every node")
    return path


Minutes = Annotated[int, Field(ge=1), BeforeValidator(_minutes)]
SbatchOptions = Annotated[tuple[Annotated[Name, AfterValidator(_sbatch_option)], ...], Listed]
NodePath = Annotated[Path, AfterValidator(_absolute)]
SlurmName = Annotated[Name, AfterValidator(_slurm_name)]


class _Part(Frozen):
    """A part of the file. It is no `Section`, whose keys are suggested for mistakes in a spec."""

    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: object) -> object:
        if not isinstance(data, dict):
            return data
        for key in map(str, data.keys() - cls.model_fields.keys()):
            known = ", ".join(cls.model_fields)
            raise ValueError(f"the key '{printable(key)}' is unknown. The keys here are {known}")
        return {key: value for key, value in data.items() if value is not None}


class Partition(_Part):
    """One size of allocation in a partition. docs/slurm.md describes the fields."""

    name: SlurmName
    cpus: int = Field(ge=1)
    memory_gb: float = Field(gt=0)
    gpu: Name | None = None
    gpus: int = Field(default=1, ge=1, le=64)
    gpu_memory_gb: float | None = Field(default=None, gt=0)
    compute_capability: float | None = Field(default=None, ge=5, lt=20)
    gres_type: SlurmName | None = None
    runtimes: Annotated[tuple[Annotated[Literal["vllm", "sglang"], Choice], ...], Listed] = ()
    time_limit: Minutes | None = None
    most_at_once: int | None = Field(default=None, ge=1)
    sbatch_options: SbatchOptions = ()

    @model_validator(mode="after")
    def _describes_its_gpus(self) -> Self:
        about_gpus = {"gpus", "gpu_memory_gb", "compute_capability", "gres_type"}
        if not self.gpu and (given := about_gpus & self.model_fields_set):
            raise ValueError(f"{min(given)} needs gpu, the GPUs' model, such as H100")
        if self.gpu and not (self._known_gpu or (self.gpu_memory_gb and self.compute_capability)):
            raise ValueError(
                f"give gpu_memory_gb and compute_capability, or one of {', '.join(GPUS)} as gpu"
            )
        return self

    @property
    def _known_gpu(self) -> Gpu | None:
        spelled = re.sub(r"[\s_-]", "", self.gpu or "").upper()
        return next((gpu for name, gpu in GPUS.items() if name == spelled), None)

    @property
    def slot(self) -> Slot:
        """The slot that the worker of such an allocation is expected to have."""
        host_bytes = round(self.memory_gb * 1e9)
        devices: tuple[str, ...] = ()
        gpu_bytes, sm, size = None, None, f"CPU, {format_bytes(host_bytes)}"
        if self.gpu:
            known = self._known_gpu
            devices, size = (self.gpu,) * self.gpus, f"{self.gpus} x {self.gpu}"
            gpu_bytes = round((self.gpu_memory_gb or (known.memory_gb if known else 0)) * 1e9)
            sm = round((self.compute_capability or 0) * 10) or (known.sm if known else None)
        return Slot(
            name=f"Slurm partition {self.name} ({size})",
            devices=devices,
            memory_bytes=gpu_bytes * self.gpus if gpu_bytes else host_bytes,
            versions={},
            has_vllm="vllm" in self.runtimes,
            has_sglang="sglang" in self.runtimes,
            sm=sm,
            gpu_bytes=gpu_bytes,
            host_bytes=host_bytes,
        )


class Cluster(_Part):
    """The whole file. docs/slurm.md describes the fields."""

    partitions: tuple[Partition, ...] = Field(min_length=1, max_length=100)
    time_limit: Minutes
    most_at_once: int = Field(ge=1, le=1000)
    sbatch_options: SbatchOptions = ()
    setup_script: NodePath | None = None
    command: Annotated[tuple[Name, ...], Listed] = Field(
        default=(sys.executable, "-P", "-m", "quantfront"), min_length=1
    )
    pass_environment: bool = True
    log_folder: NodePath | None = None
    idle_seconds: float = Field(default=120, ge=1)
    hand_back_seconds: int = Field(default=60, ge=5, le=65535)  # the most that --signal accepts
    poll_seconds: float = Field(default=15, ge=0.5, le=300)

    @model_validator(mode="after")
    def _can_be_submitted(self) -> Self:
        names = [partition.slot.name for partition in self.partitions]
        for offer in self.offers:
            if names.count(offer.name) > 1:
                raise ValueError(f"{offer.name} is listed twice")
            if offer.time_limit_minutes * 60 <= self.hand_back_seconds + _EARLY_SIGNAL_SECONDS:
                raise ValueError(
                    f"the time limit of {offer.name} leaves no time to work. Raise it, or lower "
                    "hand_back_seconds"
                )
        return self

    @property
    def offers(self) -> list[Offer]:
        return [
            Offer(
                partition=partition.name,
                slot=partition.slot,
                time_limit_minutes=partition.time_limit or self.time_limit,
                most_at_once=partition.most_at_once or self.most_at_once,
                most_in_all=self.most_at_once,
            )
            for partition in self.partitions
        ]

    def partition_of(self, offer: Offer) -> Partition:
        return next(each for each in self.partitions if each.slot.name == offer.name)


def read_cluster(path: Path) -> Cluster:
    """Read and check the file. Raises FormatError or InvalidInput, which name the fault."""
    return parse(Cluster, read_spec_file(path), f"Slurm settings file {path}")
