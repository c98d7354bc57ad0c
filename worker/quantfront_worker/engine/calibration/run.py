"""One block, its recipe and its inputs, as transforms and algorithms see them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import modelopt.torch.quantization as mtq
from modelopt.torch.quantization.nn import TensorQuantizer
from torch import nn

from quantfront.core.deployment.resolved_recipe import ResolvedRecipe
from quantfront.core.quantization.algorithms import RoundingConfig
from quantfront.core.quantization.packing import is_packed_directly
from quantfront.interop.modelopt.recipe_writer import quantizer_entries
from quantfront_worker.engine.calibration.activations import BlockInputs
from quantfront_worker.engine.calibration.fragment import add_quantizers
from quantfront_worker.engine.calibration.matrix import MatrixRounder, round_to_nearest
from quantfront_worker.engine.calibration.modelopt_mode import mode_settings
from quantfront_worker.engine.calibration.portable_nvfp4 import has_nvfp4_kernels
from quantfront_worker.engine.calibration.ranges import Ranges, show_ranges
from quantfront_worker.engine.calibration.sequential import BlockReplay
from quantfront_worker.engine.calibration.stacks import Stack, weight_args
from quantfront_worker.engine.export.direct_packing import (
    DirectMatrix,
    add_direct_matrices,
    direct_matrices,
)
from quantfront_worker.engine.model.loading import Model

Loop = Callable[[Model], None]

_HEAD_ROWS = 256  # tokens in each call of the output head, whose logits are large


@dataclass
class CalibrationRun:
    """The work on one decoder block, or on some modules outside the blocks, such as the head.

    Algorithms do not know where the weights and the inputs came from, or where they wait.
    """

    model: Model  # has only the modules to work on, under their full names
    recipe: ResolvedRecipe  # lists only those modules
    block: nn.Module | None = None  # the decoder block in `model`, if it holds one
    # The inputs of the block or the head in the unquantized model, if the algorithm needs text.
    inputs: BlockInputs | None = None
    replay: BlockReplay | None = None  # set wherever `inputs` is
    ranges: Ranges | None = None  # None if they must be measured again, as after a transform
    kept: frozenset[str] = frozenset()  # modules that the export copies, so none may be changed
    transformed: set[str] = field(default_factory=set)  # a transform adds each module it changes

    @property
    def forward_loop(self) -> Loop:
        """ModelOpt's `forward_loop`, which runs all calibration batches if there are any."""
        return self._run_batches if self.inputs else self._show_ranges

    def add_quantizers(self) -> None:
        """Mark the recipe's modules for rounding. The pipeline does this after any transform."""
        recipe = self.recipe
        formats = recipe.formats.items()
        theirs = {m: name for m, name in formats if not is_packed_directly(recipe.scheme_of(name))}
        add_quantizers(self.model, quantizer_entries(recipe.only(theirs)))
        add_direct_matrices(self.model, recipe)

    def measure_ranges(self) -> None:
        """Set every scale from the largest absolute value of its weights or activations."""
        mtq.calibrate(self.model, "max", self._show_ranges)
        for matrix in self._direct_matrices():
            Stack([[matrix]], MatrixRounder(round_to_nearest)).round()

    def round_matrices(self, rounder: MatrixRounder) -> None:
        """Measure activation ranges, then round each quantized matrix with `rounder`."""
        mtq.calibrate(self.model, mode_settings(rounder, self.replay), self._show_ranges)

    def prefer_modelopt(self, config: RoundingConfig, fallback: MatrixRounder) -> None:
        """Run ModelOpt's implementation of the rounding algorithm that `config` describes.

        Our own code, `fallback`, takes the formats that ModelOpt does not export, and NVFP4 where
        ModelOpt's kernels for it cannot run. NVFP4 needs other settings than the remaining formats,
        so it is calibrated separately.
        """
        weights = [
            module
            for name, module in self.model.named_modules()
            if isinstance(module, TensorQuantizer)
            and "weight_quantizer" in name
            and module.is_enabled
        ]
        nvfp4 = [quantizer for quantizer in weights if weight_args(quantizer).is_nvfp4]
        others = [quantizer for quantizer in weights if not weight_args(quantizer).is_nvfp4]
        if others:
            with _disabled(nvfp4):
                mtq.calibrate(self.model, config.modelopt_settings(nvfp4=False), self.forward_loop)
        if nvfp4 and has_nvfp4_kernels():
            with _disabled(others):
                mtq.calibrate(self.model, config.modelopt_settings(nvfp4=True), self.forward_loop)
            others, nvfp4 = weights, []
        if nvfp4 or self._direct_matrices():
            with _disabled(others):
                self.round_matrices(fallback)

    def _direct_matrices(self) -> list[DirectMatrix]:
        return [matrix for module in self.model.modules() for matrix in direct_matrices(module)]

    def _show_ranges(self, model: Model) -> None:
        if self.ranges is None:
            self._run_batches(model)
        else:
            show_ranges(model, self.ranges)

    def _run_batches(self, model: Model) -> None:
        assert self.inputs
        if self.block is None:
            (head,) = self.recipe.formats
            run_head(model.get_submodule(head), self.inputs)
            return
        for batch in range(len(self.inputs)):
            self.inputs.run(self.block, batch)


def run_head(head: nn.Module, inputs: BlockInputs) -> None:
    for hidden in inputs.hidden_states():
        for rows in hidden.flatten(0, -2).split(_HEAD_ROWS):
            head(rows)


@contextmanager
def _disabled(quantizers: list[Any]) -> Iterator[None]:
    for quantizer in quantizers:
        quantizer.disable()
    yield
    for quantizer in quantizers:
        quantizer.enable()
