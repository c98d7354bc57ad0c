"""Multiply float32 matrices with oneDNN on a CPU with AVX-512, which MKL uses only on Intel's."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

_FEWEST_ROWS = 32  # fewer are bound by memory


class _Linears(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is torch.nn.functional.linear and not kwargs:
            inputs, weight, bias = args[0], args[1], next(iter(args[2:]), None)
            if inputs.dtype == torch.float32 and inputs.shape[:-1].numel() >= _FEWEST_ROWS:
                return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
        return func(*args, **kwargs or {})


def fastest_linears(device: torch.device) -> AbstractContextManager[object]:
    """For this thread, and without gradients."""
    is_able = torch.backends.mkldnn.is_available() and device.type == "cpu"
    is_wide = torch.backends.cpu.get_cpu_capability() == "AVX512"
    return _Linears() if is_able and is_wide else nullcontext()
