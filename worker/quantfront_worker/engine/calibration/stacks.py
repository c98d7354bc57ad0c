"""Gather quantized matrices into stacks for a rounding algorithm, and store its results."""

from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from quantfront.core.quantization.schemes import QuantArgs, UnsupportedScheme
from quantfront.interop.modelopt.quantizer_settings import args_from
from quantfront_worker.engine.calibration.matrix import MatrixRounder
from quantfront_worker.engine.calibration.moments import InputMoments
from quantfront_worker.engine.export.direct_packing import DirectMatrix, direct_matrices
from quantfront_worker.engine.model import experts
from quantfront_worker.engine.numerics.grids import Grid
from quantfront_worker.engine.numerics.rounding import LARGEST


def weight_args(quantizer: Any) -> QuantArgs:
    """Return the number format and scale layout of one of ModelOpt's weight quantizers."""
    settings = {
        "num_bits": quantizer.num_bits,
        "block_sizes": quantizer.block_sizes,
        "axis": None if quantizer.axis is None else 0,  # ModelOpt rewrites it during calibration
    }
    if (args := args_from(settings)) is None:
        raise UnsupportedScheme(f"No rounding algorithm supports a quantizer with {settings}.")
    return args


@dataclass(frozen=True)
class ModelOptMatrix:
    weight: Tensor  # changed in place
    quantizer: Any

    @property
    def grid(self) -> Grid:
        return Grid.of(weight_args(self.quantizer))

    def store(self, values: Tensor, scales: Tensor, global_amax: Tensor) -> None:
        """Write the rounded weights to the model, and their scales to ModelOpt's quantizer."""
        self.weight.copy_(values)
        grid, quantizer = self.grid, self.quantizer
        amax = (scales[0] if grid.per_tensor else scales).contiguous() * LARGEST[grid.element]
        # The `amax` setter would round to the type of the previous range, which can be BF16.
        quantizer._amax = amax.reshape(quantizer.amax.shape)
        if grid.two_level:
            quantizer.global_amax = global_amax.clone()


Matrix = ModelOptMatrix | DirectMatrix


def matrices_of(module: Any) -> list[Matrix]:
    """A module's matrices to quantize. For fused experts: every gate_up, then every down."""
    return [*modelopt_matrices(module), *direct_matrices(module)]


def modelopt_matrices(module: Any) -> list[ModelOptMatrix]:
    """Those of a module's matrices that have an enabled weight quantizer."""
    if experts.is_fused_experts(module):
        found = [ModelOptMatrix(w.data, q) for w, q in module.iter_weights_for_calibration()]
    elif hasattr(module, "weight_quantizer"):
        found = [ModelOptMatrix(module.weight.data, module.weight_quantizer)]
    else:
        found = []
    return [matrix for matrix in found if matrix.quantizer.is_enabled]


def by_format(matrices: list[Matrix]) -> list[list[Matrix]]:
    grids = dict.fromkeys(matrix.grid for matrix in matrices)
    return [[matrix for matrix in matrices if matrix.grid == grid] for grid in grids]


class Stack:
    """Matrices of one format and shape, which `rounder` rounds together.

    Each entry lists layers that read the same input, such as the q, k and v projections. They are
    rounded as one matrix, so that they share any per-tensor scale. Where blocks span several rows,
    each layer is padded with zeros to whole blocks.
    """

    def __init__(self, entries: list[list[Matrix]], rounder: MatrixRounder) -> None:
        self._entries, self._rounder, self._first = entries, rounder, entries[0][0]
        self._sizes = [_padded_rows(matrix) for matrix in entries[0]]
        self.width = self._first.weight.shape[1]
        shape = (len(entries), sum(self._sizes), self.width)
        self._shape = shape if rounder.takes_stacks else shape[1:]
        # The copy is made when it is first needed, as several stacks may wait for their inputs.
        self._weight = cache(partial(_in_float32, entries, self._shape))
        self._moments: InputMoments | None = None

    @property
    def moments(self) -> InputMoments:
        """Add the calibration inputs here. If none are, the weights alone decide the rounding."""
        if self._moments is None:
            self._moments = InputMoments(self._shape, self._first.weight.device, self._weight)
        return self._moments

    def round(self) -> None:
        rounded = self._rounder.round(self._weight(), self._first.grid, self._moments)
        stacked = (len(self._entries), sum(self._sizes), -1)
        values, scales = rounded.weight.reshape(stacked), rounded.scales.reshape(stacked)
        for index, members in enumerate(self._entries):
            own = (values[index].split(self._sizes), scales[index].split(self._sizes))
            for matrix, own_values, own_scales in zip(members, *own, strict=True):
                rows, global_amax = len(matrix.weight), rounded.global_amax.reshape(-1)[index]
                matrix.store(own_values[:rows], own_scales[:rows], global_amax)


def _in_float32(entries: list[list[Matrix]], shape: tuple[int, ...]) -> Tensor:
    matrices = [matrix for members in entries for matrix in members]
    together = matrices[0].weight.new_zeros(shape, dtype=torch.float32)
    places = together.flatten(0, -2).split([*map(_padded_rows, matrices)])
    for place, matrix in zip(places, matrices, strict=True):
        place[: len(matrix.weight)].copy_(matrix.weight)
    return together


def _padded_rows(matrix: Matrix) -> int:
    return len(matrix.weight) + -len(matrix.weight) % matrix.grid.rows
