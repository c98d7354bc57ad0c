"""The GPUs that costs are estimated for, with their makers' figures for dense matrices."""

from dataclasses import dataclass
from typing import Literal

from quantfront.core.quantization.schemes import NumberType, Scheme

GpuName = Literal[
    "A100", "L4", "L40S", "H20", "H100", "H200", "B200", "B300", "RTX5090", "RTXPRO6000"
]

FIRST_BLACKWELL = 100  # its tensor cores are the first to take FP4, and MX scales
# The first compute capability whose tensor cores take activations of each other type.
FIRST_SM = {"int8": 75, "e4m3": 89}


@dataclass(frozen=True)
class Gpu:
    sm: int  # compute capability, where 90 stands for 9.0
    memory_gb: float
    gb_per_second: float  # memory bandwidth
    float_tflops: float  # in 16 bits
    tflops: dict[NumberType, float]  # for each narrower type that its tensor cores multiply
    link_gb_per_second: float  # to the other GPUs of its node, in one direction

    def is_native(self, scheme: Scheme | None) -> bool:
        """True if the GPU multiplies the scheme's quantized weights and activations directly."""
        return _product_type(scheme) in self.tflops and self.sm >= (first_sm(scheme) or 0)

    def falls_back(self, scheme: Scheme) -> bool:
        """True if runtimes run the scheme weight-only on this GPU. Integers have no such kernel."""
        has_fallback = scheme.activations is not None and scheme.weights.kind == "float"
        return has_fallback and not self.is_native(scheme)

    def flops(self, scheme: Scheme | None) -> float:
        """Operations per second. A scheme that is not native is multiplied in 16 bits."""
        product = _product_type(scheme) if self.is_native(scheme) else None
        return 1e12 * (self.tflops[product] if product else self.float_tflops)


def first_sm(scheme: Scheme | None) -> int | None:
    """The first compute capability that quantizes a scheme's activations. None if it has none."""
    if not (scheme and scheme.activations):
        return None
    if scheme.weights.is_mx:
        return FIRST_BLACKWELL
    return FIRST_SM.get(scheme.activations.number_type or "", FIRST_BLACKWELL)


def _product_type(scheme: Scheme | None) -> NumberType | None:
    """The type in which a scheme is multiplied. None if the weights are expanded to 16 bits.

    Kernels widen integer weights to the activations' type, but need float weights to be in it.
    """
    if not scheme or not (activations := scheme.activations):
        return None
    weights = scheme.weights
    if weights.is_mx and activations.bits <= weights.bits:
        return weights.number_type  # runtimes choose an MX kernel by the weights' type alone
    widens = weights.kind == "int" and weights.bits < activations.bits
    if widens or weights.number_type == activations.number_type:
        return activations.number_type
    return None


# Unless a comment says otherwise, the figures are those in NVIDIA's aiconfigurator 0.12.
GPUS: dict[GpuName, Gpu] = {
    "A100": Gpu(80, 80, 2039, 312, {"int8": 624}, 300),
    "L4": Gpu(89, 24, 300, 121, {"e4m3": 242, "int8": 242}, 32),
    "L40S": Gpu(89, 48, 864, 362, {"e4m3": 733, "int8": 733}, 32),
    # The H20 with 96 GB. Its figures are from third parties, who agree on them.
    "H20": Gpu(90, 96, 4000, 148, {"e4m3": 296, "int8": 296}, 450),
    "H100": Gpu(90, 80, 3350, 989, {"e4m3": 1978, "int8": 1978}, 450),
    "H200": Gpu(90, 141, 4800, 989, {"e4m3": 1978, "int8": 1978}, 450),
    "B200": Gpu(100, 180, 7700, 2250, {"e4m3": 4500, "int8": 4500, "e2m1": 9000}, 900),
    # The B300 multiplies INT8 far slower than BF16.
    "B300": Gpu(103, 288, 7750, 2250, {"e4m3": 4500, "int8": 153.5, "e2m1": 14000}, 900),
    # The RTX 5090's FP8 and FP4 figures are from third parties. None was found for INT8.
    "RTX5090": Gpu(120, 32, 1792, 209.5, {"e4m3": 419, "e2m1": 1676}, 64),
    # The Server Edition. Its bandwidth is lower than the 1,792 GB/s of the Workstation Edition,
    # which aiconfigurator lists for it.
    "RTXPRO6000": Gpu(120, 96, 1597, 467.8, {"e4m3": 935.6, "int8": 935.6, "e2m1": 1871.2}, 64),
}
