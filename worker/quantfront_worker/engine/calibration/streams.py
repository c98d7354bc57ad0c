"""The calibration data in the unquantized model, and after the quantized blocks of a build."""

import json
from typing import Any

from torch import Tensor, nn

from quantfront.core.deployment.resolved_recipe import ResolvedRecipe
from quantfront.core.jobs.cache_keys import PartKeys
from quantfront.store.artifacts.cache import CachedFile, CacheEntry
from quantfront.store.artifacts.store import Artifacts
from quantfront_worker.engine.calibration.activations import Activations, BlockInputs
from quantfront_worker.engine.calibration.expert_tokens import counting_tokens
from quantfront_worker.engine.calibration.ranges import Ranges, measure_ranges
from quantfront_worker.engine.calibration.run import run_head
from quantfront_worker.engine.calibration.stages import Stage
from quantfront_worker.engine.checkpoint.streamed_model import StreamedModel
from quantfront_worker.engine.export.packing import PackedPart, overwrite_weights
from quantfront_worker.engine.model import memory
from quantfront_worker.engine.model.experts import is_fused_experts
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
        # The data cannot go back to measure again, and the cache may be swept at any moment.
        self._known: dict[str, Any] = {}

    def original_inputs(self, position: int) -> BlockInputs:
        """The inputs of a block, or of the head, in the unquantized model."""
        return self._original_at(position).inputs()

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
        return {} if stage.position is None else dict(self._measured(stage, stage.modules[0]))

    def expert_tokens(self, block: Stage) -> dict[str, list[int]]:
        """How many tokens the unquantized model routes to each expert that a block quantizes."""
        parents = sorted({name.rpartition(".")[0] for name in block.recipe.formats})
        return {
            name: self._measured(block, _tokens_of(name))
            for name in parents
            if is_fused_experts(self._source.model.get_submodule(name))
        }

    def _measured(self, stage: Stage, name: str) -> Any:
        """Return one of a stage's measurements, and run the data through it if none is cached."""
        assert stage.position is not None
        if name in self._known:
            return self._known[name]
        if cached := self._entry(name).read():
            self._known[name] = json.loads(cached)
        elif stage.is_block:
            self._original_at(stage.position + 1)
        else:
            inputs, model = self.original_inputs(stage.position), self._source.model
            with self._source.loaded(stage.weights):
                self._keep(name, measure_ranges(model, name, lambda head: run_head(head, inputs)))
        return self._known[name]

    def _original_at(self, position: int) -> Activations:
        self._original = self._original or self._start()
        assert self._original.position <= position
        while self._original.position < position:
            self._advance(self._original)
            memory.return_to_system()
        return self._original

    def _start(self) -> Activations:
        source = self._source
        activations = Activations(source, self._batches, self._shelf)
        source.load(source.exit - source.head)  # the final norm, which follows the last block
        memory.return_to_system()
        return activations

    def _advance(self, original: Activations) -> None:
        """Send the data through the block at which it waits, and measure that block."""
        source, index = self._source, original.position
        name = source.block_names[index]

        def run(block: nn.Module) -> None:
            with counting_tokens(block, name) as tokens:
                original.advance(block)
            for experts, counts in tokens.items():
                self._keep(_tokens_of(experts), counts.tolist())

        with source.loaded(source.block_parts[index]):
            self._keep(name, measure_ranges(source.model, name, run))

    def _keep(self, name: str, measurement: object) -> None:
        self._known[name] = measurement
        self._entry(name).write(json.dumps(measurement))

    def _entry(self, name: str) -> CacheEntry:
        return self._artifacts.amax_cache(self._keys.ranges(name))


def _tokens_of(experts: str) -> str:
    return f"{experts} routed tokens"
