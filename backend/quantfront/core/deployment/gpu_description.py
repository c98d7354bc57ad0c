"""How a user names a listed GPU, or describes another one by its figures."""

import re
from functools import cached_property
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from quantfront.core.base import Section
from quantfront.core.deployment.hardware import FIRST_BLACKWELL, FIRST_SM, GPUS, Gpu, GpuName

_FIRST_WITH_FP8 = FIRST_SM["e4m3"] / 10
_FIRST_WITH_FP4 = FIRST_BLACKWELL / 10
_EXAMPLE = "name=A10,compute_capability=8.6,memory_gb=24,gb_per_second=600,bf16_tflops=125"


def _between(least: float, most: float, hint: str) -> AfterValidator:
    """A range check whose message names the unit, since a wrong unit is the likely mistake."""

    def check(value: float) -> float:
        if not least <= value <= most:
            raise ValueError(f"{value:g} is not between {least:,g} and {most:,g}. {hint}")
        return value

    return AfterValidator(check)


def _spelling(name: str) -> str:
    return re.sub(r"NVIDIA|[\s_-]", "", name.upper())


def _unlisted(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9 .+-]*", name):
        raise ValueError("use only letters, digits, spaces, dots, + and - in a GPU's name")
    if _spelling(name) in GPUS:
        raise ValueError(
            f"{_spelling(name)} is a listed GPU. Name it without figures, or give yours another "
            f"name, such as {_spelling(name)}-PCIe"
        )
    return name


Tflops = Annotated[
    float, _between(1, 200_000, "Give trillions of operations per second, without sparsity")
]


class GpuDescription(Section):
    """An NVIDIA GPU that is not listed, by the figures in its data sheet."""

    name: Annotated[str, Field(min_length=1, max_length=40), AfterValidator(_unlisted)] = Field(
        description="The name to show."
    )
    compute_capability: Annotated[
        float, _between(7, 20, "Write it as nvidia-smi does, such as 8.6")
    ] = Field(description="The compute capability, such as 8.6. It decides which formats load.")
    memory_gb: Annotated[float, _between(1, 4000, "Give one GPU's memory in GB")] = Field(
        description="One GPU's memory, in GB."
    )
    gb_per_second: Annotated[float, _between(50, 100_000, "Give the memory bandwidth in GB/s")] = (
        Field(description="The memory bandwidth, in GB/s.")
    )
    bf16_tflops: Tflops = Field(description="The dense 16-bit rate of its tensor cores.")
    fp8_tflops: Tflops | None = Field(
        default=None, description="The dense FP8 rate. By default twice BF16's, from 8.9 on."
    )
    fp4_tflops: Tflops | None = Field(
        default=None, description="The dense FP4 rate. By default four times BF16's, from 10.0 on."
    )
    int8_tops: Tflops | None = Field(
        default=None, description="The dense INT8 rate. By default twice BF16's."
    )
    link_gb_per_second: Annotated[
        float, _between(1, 20_000, "Give the bandwidth between GPUs in GB/s, in one direction")
    ] = Field(
        default=32,
        description="The bandwidth to the node's other GPUs, in GB/s in one direction. By default "
        "that of PCIe 4.",
    )

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        capability = self.compute_capability
        if round(capability, 1) != capability:
            raise ValueError(f"a compute capability has one decimal, unlike {capability:g}")
        narrow = (
            ("fp8_tflops", self.fp8_tflops, _FIRST_WITH_FP8),
            ("fp4_tflops", self.fp4_tflops, _FIRST_WITH_FP4),
        )
        for key, rate, first in narrow:
            if rate and capability < first:
                raise ValueError(
                    f"`{key}` needs a compute capability of {first} or more, and this GPU's is "
                    f"{capability}. Leave it out"
                )
            if rate and rate < self.bf16_tflops:
                raise ValueError(
                    f"`{key}` is below `bf16_tflops`. Give both for dense matrices, in TFLOPS"
                )
        return self

    def __str__(self) -> str:
        return self.name

    @property
    def as_option(self) -> str:
        """The description on one line, as `--gpu` and a URL take it."""
        given = self.model_dump(exclude_defaults=True)
        return ",".join(f"{key}={value}" for key, value in given.items())

    @cached_property
    def hardware(self) -> Gpu:
        tflops = {"int8": self.int8_tops or 2 * self.bf16_tflops}
        if self.compute_capability >= _FIRST_WITH_FP8:
            tflops["e4m3"] = self.fp8_tflops or 2 * self.bf16_tflops
        if self.compute_capability >= _FIRST_WITH_FP4:
            tflops["e2m1"] = self.fp4_tflops or 4 * self.bf16_tflops
        return Gpu(
            sm=round(10 * self.compute_capability),
            memory_gb=self.memory_gb,
            gb_per_second=self.gb_per_second,
            float_tflops=self.bf16_tflops,
            tflops=tflops,
            link_gb_per_second=self.link_gb_per_second,
        )


def _figures_in(text: str) -> dict[str, str]:
    """Read a description on one line: key=value pairs, with commas between them."""
    figures: dict[str, str] = {}
    for pair in text.strip(", ").split(","):
        key, sign, value = (part.strip() for part in pair.partition("="))
        if not sign:
            raise ValueError(f"{pair[:40]!a} is not key=value. Describe a GPU as in {_EXAMPLE}")
        if key in figures:
            raise ValueError(f"{key[:40]!a} is given twice")
        figures[key] = value
    return figures


def _listed_or_described(value: object) -> object:
    """Validate one form or the other, so that an error is not reported once for each form."""
    if isinstance(value, str) and "=" in value:
        value = _figures_in(value)
    if isinstance(value, dict | GpuDescription):
        return GpuDescription.model_validate(value)
    if isinstance(value, str) and _spelling(value) in GPUS:
        return _spelling(value)
    raise ValueError(
        f"choose one of {', '.join(map(repr, GPUS))}, or describe another GPU, as in {_EXAMPLE}"
    )


GpuChoice = Annotated[GpuName | GpuDescription, BeforeValidator(_listed_or_described)]
