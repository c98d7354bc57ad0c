"""Schemes that share their data types with a format, but not its kernel."""

import pytest

from quantfront.core.deployment.runtimes import RUNTIMES
from quantfront.core.quantization.schemes import MXFP4, QuantArgs, Scheme

INT4, INT8 = QuantArgs("int", 4, "group", 128), QuantArgs("int", 8, "channel")
FP8, FP8_BLOCKS = QuantArgs("float", 8, "channel"), QuantArgs("float", 8, "block", 128, 128)


def static(kind, strategy="tensor"):
    return QuantArgs(kind, 8, strategy)


def dynamic(kind, group=None):
    return QuantArgs(kind, 8, "group" if group else "token", group, dynamic=True)


@pytest.mark.parametrize(
    ("loads", "does_not"),
    [
        (Scheme(QuantArgs("int", 4, "channel")), Scheme(QuantArgs("int", 4, "tensor"))),
        (Scheme(INT4, dynamic("int")), Scheme(INT4, static("int"))),
        (Scheme(INT8, dynamic("int")), Scheme(INT8, dynamic("int", 128))),
        (Scheme(INT8, static("int")), Scheme(INT8, static("int", "channel"))),
        (Scheme(FP8, dynamic("float")), Scheme(FP8, dynamic("float", 128))),
        (Scheme(FP8, static("float")), Scheme(FP8, static("float", "channel"))),
        (Scheme(FP8_BLOCKS, dynamic("float", 128)), Scheme(FP8_BLOCKS, static("float"))),
        (Scheme(MXFP4, dynamic("float")), Scheme(MXFP4, dynamic("int"))),
    ],
)
def test_a_scheme_loads_only_with_the_scales_that_its_kernel_takes(loads, does_not):
    loader = RUNTIMES["vllm"].loaders["compressed-tensors"]
    assert loader.loads_scheme(loads, "mlp", 90)
    assert not loader.loads_scheme(does_not, "mlp", 90)
