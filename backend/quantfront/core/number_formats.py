"""The number formats that a linear layer can be stored in."""

from dataclasses import dataclass
from typing import Literal

FormatName = Literal["bf16", "fp8", "nvfp4", "w4a16-nvfp4"]
Element = Literal["e4m3", "e2m1"]

FLOAT_BYTES = 2
NVFP4_BLOCK = 16


@dataclass(frozen=True)
class NumberFormat:
    label: str
    bits: float  # per weight, block scales included
    weights: Element | None = None
    inputs: Element | None = None
    width_multiple: int = 1
    modelopt_algo: str | None = None

    @property
    def scalar_bytes(self) -> int:
        """One float32 scale per tensor for the weights, and one for the inputs."""
        return 4 * ((self.weights is not None) + (self.inputs is not None))


FORMATS: dict[FormatName, NumberFormat] = {
    "bf16": NumberFormat("BF16", 16),
    "fp8": NumberFormat("FP8", 8, "e4m3", "e4m3", 1, "FP8"),
    "nvfp4": NumberFormat("NVFP4", 4.5, "e2m1", "e2m1", NVFP4_BLOCK, "NVFP4"),
    "w4a16-nvfp4": NumberFormat("W4A16 NVFP4", 4.5, "e2m1", None, NVFP4_BLOCK, "W4A16_NVFP4"),
}


def ladder(primary: FormatName) -> tuple[FormatName, ...]:
    """A family's formats, cheapest first: the primary one, then its fallbacks."""
    return ("fp8", "bf16") if primary == "fp8" else (primary, "fp8", "bf16")
