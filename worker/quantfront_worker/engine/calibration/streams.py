"""The calibration data in the unquantized model, and after the quantized blocks of a build."""

import json

from torch import Tensor

from quantfront.core.deployment.resolved_recipe import ResolvedRecipe
from quantfront.core.jobs.cache_keys import PartKeys
from quantfront.store.artifacts.cache import CachedFile, CacheEntry
from quantfront.store.artifacts.store import Artifacts
from quantfront_worker.engine.calibration.activations import Activations, BlockInputs
from quantfront_worker.engine.calibration.ranges import Ranges, measure_ranges
from quantfront_worker.engine.calibration.run import run_head
from quantfront_worker.engine.calibration.stages import Stage
from quantfront_worker.engine.checkpoint.streamed_model import StreamedModel
from quantfront_worker.engine.export.packing import PackedPart, overwrite_weights
from quantfront_worker.engine.model import memory
from quantfront_worker.engine.model.shelf import Shelf


class Streams:
    """Gives each stage its inputs and its activation ranges. Ask for the stages in order.

    The data moves on only when a stage needs it. It then runs through the blocks in between, in the
    same way whether they were built just now or cached, so a resumed build gives the same bytes.
    """

    def __init__(
        self,
        source: StreamedModel,
        batches: list[Tensor],
        shelf: Shelf,
        artifacts: Artifacts,
        keys: PartKeys,
    ) -> None:
        self._source, self._batches, self._shelf = source, batches, shelf
        self._artifacts, self._keys = artifacts, keys
        self._original: Activations | None = None
        self._quantized: Activations | None = None

    def original_inputs(self, position: int) -> BlockInputs:
        """The inputs of a block, or of the head, in the unquantized model."""
        self._original = self._original or self._start()
        while self._original.position < position:
            self._advance_original()
            memory.return_to_system()
        return self._original.inputs()

    def quantized_inputs(
        self, earlier: list[CachedFile | None], recipe: ResolvedRecipe
    ) -> BlockInputs:
        """The inputs of what follows the blocks `earlier`, of which None is unchanged."""
        source, self._quantized = self._source, self._quantized or self._start()
        while (index := self._quantized.position) < len(earlier):
            with source.loaded(source.block_parts[index]):
                if packed := earlier[index]:
                    overwrite_weights(source, PackedPart(packed.path), recipe)
                self._quantized.advance(source.blocks[index])
            memory.return_to_system()
        return self._quantized.inputs()

    def ranges(self, stage: Stage) -> Ranges:
        """The ranges of a stage's activations in the unquantized model."""
        if stage.position is None:
            return {}
        if cached := self._entry(stage.modules[0]).read():
            return dict(json.loads(cached))
        inputs = self.original_inputs(stage.position)
        if stage.is_block:
            del inputs  # so that each batch's inputs are freed as its outputs come
            return self._advance_original()
        (head,) = stage.modules
        with self._source.loaded(stage.weights):
            ranges = measure_ranges(self._source.model, head, lambda copy: run_head(copy, inputs))
        self._entry(head).write(json.dumps(ranges))
        return ranges

    def _start(self) -> Activations:
        source = self._source
        activations = Activations(source, self._batches, self._shelf)
        source.load(source.exit - source.head)  # the final norm, which follows the last block
        memory.return_to_system()
        return activations

    def _advance_original(self) -> Ranges:
        """Send the data through the block at which it waits, and cache that block's ranges."""
        assert self._original
        source, index = self._source, self._original.position
        name = source.block_names[index]
        with source.loaded(source.block_parts[index]):
            ranges = measure_ranges(source.model, name, self._original.advance)
        self._entry(name).write(json.dumps(ranges))
        return ranges

    def _entry(self, module: str) -> CacheEntry:
        return self._artifacts.amax_cache(self._keys.ranges(module))
