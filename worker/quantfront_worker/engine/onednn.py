"""Multiply with oneDNN on a CPU with AVX-512, which MKL uses only on Intel's.

A tensor may carry a faster form of itself, which is used only inside `fastest_linears`.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

Integers = tuple[Tensor, Tensor]  # INT8 codes, and a scale for each of their rows

_FEWEST_ROWS = 32  # fewer are bound by memory, and gain only from a packed weight
_MOST_PACKED_BYTES = 2_000_000_000  # a packed weight is a second copy


def carrying(values: Tensor, codes: Tensor, scales: Tensor) -> Tensor:
    """`values`, which are exactly these codes times these scales."""
    if _is_able(values.device) and torch.cpu._is_vnni_supported():
        vars(values)["integers"] = codes.to(torch.int8), scales.float().reshape(-1, 1)
    return values


def pack_weights(model: nn.Module) -> None:
    """oneDNN otherwise lays a weight out anew for each product. They must not change after this."""
    weights = [each.weight for each in model.modules() if isinstance(each, nn.Linear)]
    if sum(weight.nbytes for weight in weights) <= _MOST_PACKED_BYTES:
        for weight in weights:
            is_plain = weight.dtype == torch.float32 and "integers" not in vars(weight)
            if is_plain and _is_able(weight.device):
                vars(weight)["packed"] = torch.ops.mkldnn._reorder_linear_weight(weight.detach())


def fastest_linears(device: torch.device) -> AbstractContextManager[object]:
    """For this thread, and without gradients."""
    return _Linears() if _is_able(device) else nullcontext()


def _is_able(device: torch.device) -> bool:
    is_wide = torch.backends.cpu.get_cpu_capability() == "AVX512"
    return device.type == "cpu" and is_wide and torch.backends.mkldnn.is_available()


class _Linears(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is torch.nn.functional.linear and not kwargs and args[0].dtype == torch.float32:
            inputs, weight, bias = args[0], args[1], next(iter(args[2:]), None)
            if "integers" in vars(inputs) and "integers" in vars(weight):
                outputs = _product(inputs.integers, weight.integers).view(*inputs.shape[:-1], -1)
                return outputs if bias is None else outputs.add_(bias)
            if "packed" in vars(weight) or inputs.shape[:-1].numel() >= _FEWEST_ROWS:
                weight = getattr(weight, "packed", weight)
                return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
        return func(*args, **kwargs or {})


def _product(inputs: Integers, weights: Integers) -> Tensor:
    """As a runtime's kernel does it: the sums are exact, and are scaled afterwards."""
    return torch._int_mm(inputs[0], weights[0].T).float().mul_(inputs[1]).mul_(weights[1].T)
