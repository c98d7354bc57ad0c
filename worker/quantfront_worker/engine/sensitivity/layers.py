"""Score a block's linear layers and fused experts, from their inputs and their outputs' gradients.

The score is the sum over tokens of (gradient · change in output)². With the gradients of fisher.py,
half of that is the second-order term of the summed KL, less the terms between different tokens.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from math import lcm
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from quantfront.core.quantization.schemes import Scheme
from quantfront_worker.engine.model import experts
from quantfront_worker.engine.model.loading import device_limits
from quantfront_worker.engine.sensitivity.nearest import amax_of, to_nearest
from quantfront_worker.engine.sensitivity.shipped import Columns, as_shipped


@dataclass(frozen=True)
class Measured:
    """What is known of a block's inputs over all the calibration data."""

    ranges: Mapping[str, Tensor]  # each largest absolute input, by the name of ModelOpt's quantizer
    columns: Mapping[str, Tensor]  # `Columns.values`, by the name of the matrix

    def columns_of(self, name: str, stack: Tensor) -> Columns:
        """A matrix that was not measured, as the first batch did not reach it, keeps its errors."""
        if name in self.columns:
            return Columns(self.columns[name])
        return Columns(torch.ones(len(stack), 2, stack.shape[-1], device=stack.device))


def slice_weights() -> int:
    """How many weights are rounded at once. A GPU needs large slices to stay busy."""
    return device_limits().sensitivity_weights


@dataclass(frozen=True)
class Call:
    """One call of a layer: its arguments, and the gradient at its output."""

    inputs: tuple[Tensor, ...]
    gradient: Tensor


class Layer(Protocol):
    """A module that is scored as a whole: one linear layer, or all of a block's routed experts."""

    @property
    def name(self) -> str: ...

    @property
    def module(self) -> Any: ...

    @property
    def group(self) -> str: ...

    def scores(self, calls: Sequence[Call], schemes: Sequence[Scheme], known: Measured) -> Tensor:
        """Return float32 scores, with a row for each call and a column for each scheme.

        Each slice of the weights is rounded once for all the calls. No call affects another's row.
        """


@dataclass(frozen=True)
class LinearLayer:
    name: str
    module: Any
    group: str

    def scores(self, calls: Sequence[Call], schemes: Sequence[Scheme], known: Measured) -> Tensor:
        weight = self.module.weight
        amax, input_amax = amax_of(weight), known.ranges.get(f"{self.name}.input_quantizer")
        columns = known.columns_of(self.name, weight[None])
        by_token = [
            torch.zeros(len(schemes), *call.gradient.shape[:-1], device=weight.device)
            for call in calls
        ]
        rounded = [
            [_round_inputs(call.inputs[0], scheme, input_amax) for call in calls]
            for scheme in schemes
        ]
        for rows in self._slices(schemes):
            exact = [
                linear(call.inputs[0], weight[rows])
                for call in calls
                if any(scheme.activations for scheme in schemes)
            ]
            for column, scheme in enumerate(schemes):
                quantized = as_shipped(weight[None, rows], scheme.weights, columns, amax)[0]
                if not scheme.activations:
                    quantized -= weight[rows]  # one product then gives the change in output
                for index, call in enumerate(calls):
                    change = linear(rounded[column][index], quantized).float()
                    if scheme.activations:
                        change -= exact[index]
                    by_token[index][column] += _products(change, call.gradient[..., rows])
        return torch.stack([each.square_().flatten(1).sum(1) for each in by_token])

    def _slices(self, schemes: Sequence[Scheme]) -> list[slice]:
        height, width = self.module.weight.shape
        tile = lcm(*(scheme.weights.rows or 1 for scheme in schemes))
        step = max(slice_weights() // width // tile, 1) * tile
        return [slice(start, start + step) for start in range(0, height, step)]


@dataclass(frozen=True)
class ExpertsLayer:
    name: str
    module: Any
    group: str

    def scores(self, calls: Sequence[Call], schemes: Sequence[Scheme], known: Measured) -> Tensor:
        routings = [experts.route(self.module, *call.inputs[1:]) for call in calls]
        ends = torch.stack([routing.ends for routing in routings]).tolist()
        outputs = partial(self._outputs, calls, routings, [[0, *each] for each in ends], known)
        exact = outputs(None)
        totals = torch.zeros(len(calls), len(schemes), device=exact[0].device)
        for column, scheme in enumerate(schemes):
            for index, output in enumerate(outputs(scheme)):
                products = _products(output.sub_(exact[index]), calls[index].gradient)
                totals[index, column] = products.square_().sum()
        return totals

    def _outputs(
        self,
        calls: Sequence[Call],
        routings: Sequence[experts.Routing],
        starts: Sequence[Sequence[int]],
        known: Measured,
        scheme: Scheme | None,
    ) -> list[Tensor]:
        """Each call's output in float32 and without its last bias, a few experts at a time."""
        names = [f"{self.name}.{name}" for name in experts.projections(self.module)]
        first, second = (
            partial(_round_inputs, scheme=scheme, amax=known.ranges.get(f"{name}_input_quantizer"))
            for name in names
        )
        stacks = [experts.weights(self.module, name) for name in experts.projections(self.module)]
        columns = list(map(known.columns_of, names, stacks))
        # Each expert's rows hold its inputs at first, and its outputs once it has run.
        buffers = [
            routing.inputs(first(call.inputs[0]))
            if routing.input_shares is None
            else first(routing.inputs(call.inputs[0]))
            for call, routing in zip(calls, routings, strict=True)
        ]
        count, step = len(stacks[0]), max(slice_weights() // stacks[0][0].numel(), 1)
        for low in range(0, count, step):
            high = min(low + step, count)
            up, down = (
                as_shipped(stack[low:high], scheme.weights, own[low:high])
                if scheme
                else stack[low:high]
                for stack, own in zip(stacks, columns, strict=True)
            )
            for buffer, routing, start in zip(buffers, routings, starts, strict=True):
                if start[low] < start[high]:
                    rows, ends = slice(start[low], start[high]), routing.ends[low:high] - start[low]
                    products = experts.grouped_product(buffer[rows], up, ends)
                    hidden = experts.activation(self.module, products, routing.experts[rows])
                    buffer[rows] = experts.grouped_product(second(hidden), down, ends)
        return [
            buffer.float()
            .mul_(routing.shares)[routing.order.argsort()]
            .unflatten(0, call.inputs[1].shape)
            .sum(1)
            for buffer, routing, call in zip(buffers, routings, calls, strict=True)
        ]


def layers_in(block: nn.Module, prefix: str, groups: Mapping[str, str]) -> dict[str, Layer]:
    """Map the name of each of a block's matrices that `groups` lists to the layer that holds it."""
    found: dict[str, Layer] = {}
    for name, module in block.named_modules(prefix=prefix):
        if isinstance(module, nn.Linear) and name in groups:
            found[name] = LinearLayer(name, module, groups[name])
        elif experts.is_fused_experts(module):
            matrices = [f"{name}.{projection}" for projection in experts.projections(module)]
            if matrices[0] in groups:
                layer = ExpertsLayer(name, module, groups[matrices[0]])
                found |= dict.fromkeys(matrices, layer)
    return found


def _round_inputs(inputs: Tensor, scheme: Scheme | None, amax: Tensor | None) -> Tensor:
    if not scheme or not scheme.activations:
        return inputs
    static_amax = None if scheme.activations.dynamic else amax
    assert scheme.activations.dynamic or amax is not None
    rows = inputs.reshape(-1, inputs.shape[-1])
    return to_nearest(rows, scheme.activations, static_amax).reshape(inputs.shape)


def _products(change: Tensor, gradient: Tensor) -> Tensor:
    return change.mul_(gradient).sum(-1)
