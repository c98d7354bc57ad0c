"""Score sensitivity with one block in memory at a time, and go on after an interruption.

All the data first goes forward, to measure each block's `Columns` and the activation ranges that
builds use. Then each wave of batches goes forward and back, scoring each block on the way back.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from quantfront.core.base import digest
from quantfront.core.deployment.resolved_recipe import ResolvedRecipe
from quantfront.core.jobs.cache_keys import PartKeys
from quantfront.core.quantization.formats import FORMATS, FormatName, scheme_of
from quantfront.core.quantization.schemes import Scheme
from quantfront.core.search.sensitivity import Sensitivity
from quantfront.interop.errors import ComputationError, FormatError
from quantfront_worker.context import Context
from quantfront_worker.engine.calibration.stages import stages_of
from quantfront_worker.engine.calibration.streams import Streams
from quantfront_worker.engine.checkpoint.streamed_model import Part, StreamedModel
from quantfront_worker.engine.model import memory
from quantfront_worker.engine.model.loading import device
from quantfront_worker.engine.sensitivity.columns import measure_columns
from quantfront_worker.engine.sensitivity.fisher import FisherGradient, call_model
from quantfront_worker.engine.sensitivity.layers import Layer, Measured, layers_in
from quantfront_worker.engine.sensitivity.progress import (
    Gradients,
    Progress,
    SavedProgress,
    Sums,
    Wave,
)
from quantfront_worker.engine.sensitivity.tape import Tape, TracingShelf
from quantfront_worker.engine.sensitivity.waves import plan_waves

# Freed memory is returned to the system after this many bytes of weights. After each small block,
# that would take longer than the block's work.
_RETURN_AFTER_BYTES = 2**24
_FORWARD_SHARE = 0.12  # the time of a forward pass, as a share of the time of scoring
_MEASURING_SHARE = 0.25  # the time of the first pass, as a share of the whole


def score_sensitivity(
    streamed: StreamedModel,
    groups: Mapping[str, str],
    formats: Sequence[FormatName],
    batches: list[Tensor],
    *,
    group_size: int | None,
    keys: PartKeys,
    saved: SavedProgress,
    context: Context,
) -> Sensitivity:
    """Estimate, from gradients, the KL per token that each fused group adds in each format.

    `groups` maps each of the decoder's linear layers to its fused group. `bf16` and `source` leave
    the weights as they are loaded, and score zero.
    """
    schemes = {name: scheme_of(name, group_size) for name in formats if FORMATS[name].scheme}
    sums: Sums = {}
    if schemes and groups:
        sums = _Scorer(streamed, groups, schemes, batches, saved, context).run(keys)
    tokens = sum(map(torch.numel, batches))
    return Sensitivity(
        metric="kl",
        scores={
            group: {name: sums.get(group, {}).get(name, 0) / (2 * tokens) for name in formats}
            for group in groups.values()
        },
    )


class _Scorer:
    def __init__(
        self,
        streamed: StreamedModel,
        groups: Mapping[str, str],
        schemes: Mapping[FormatName, Scheme],
        batches: list[Tensor],
        saved: SavedProgress,
        context: Context,
    ) -> None:
        self._streamed, self._schemes, self._batches = streamed, schemes, batches
        self._saved, self._context = saved, context
        self._depth = len(streamed.blocks)
        self._layers = _layers_by_block(streamed, groups)
        self._fisher = FisherGradient(streamed)
        self._waves = waves = plan_waves(streamed, batches[0], context.scratch)
        self._shelf = TracingShelf(context.scratch, waves.device_bytes, waves.host_bytes)
        self._ranges: list[dict[str, float]] = [{} for _ in streamed.blocks]
        self._columns: list[Path] = []
        self._released_bytes = 0  # of weights, since memory was last returned
        self._needs_ranges = any(each.has_static_activations for each in schemes.values())

    def run(self, keys: PartKeys) -> Sums:
        """Return each group's score in each format, as twice the KL summed over every token."""
        streamed = self._streamed
        if self._waves.is_resident:
            for part in (streamed.entry, streamed.exit, *streamed.block_parts):
                streamed.load(part)
        self._measure(keys)
        memory.return_to_system()
        progress, gradients = self._saved.load(self._shelf, self._waves.largest)
        with _repeatable(), torch.enable_grad(), self._fisher.catching():
            while progress.scored < len(self._batches):
                progress = self._score_wave(progress, gradients)
                self._saved.save(progress)
        return progress.sums

    @torch.no_grad()
    def _measure(self, keys: PartKeys) -> None:
        """Get each block's columns and ranges from the cache, or measure and cache them."""
        streamed, artifacts = self._streamed, self._context.artifacts
        streams = Streams(streamed, self._batches, self._shelf, artifacts, keys)
        for index, stage in enumerate(stages_of(streamed, ResolvedRecipe(formats={}))):
            message = f"Measuring activations, {stage.label}"
            self._context.report(_MEASURING_SHARE * index / self._depth, message)
            names = {layer.module: layer.name for layer in self._layers[index]}
            key = digest(keys.ranges(stage.modules[0]), sorted(names.values()))
            entry = artifacts.block(keys.source, f"columns-{key}")
            if not (file := entry.read()):
                inputs = streams.original_inputs(index)
                with self._loaded(streamed.block_parts[index]):
                    found = measure_columns(streamed.blocks[index], names, inputs) if names else {}
                del inputs  # so that each batch's inputs are freed as its outputs come
                path = self._context.scratch / "columns.safetensors"
                save_file({name: each.cpu() for name, each in found.items()}, path)
                file = entry.write(path)
            self._columns.append(file.path)
            if self._needs_ranges:
                self._ranges[index] = streams.ranges(stage)

    def _measured(self, index: int) -> Measured:
        ranges, columns = self._ranges[index], load_file(self._columns[index])
        values = torch.tensor(list(ranges.values()), device=device())
        on_device = {name: each.to(device()) for name, each in columns.items()}
        return Measured(dict(zip(ranges, values, strict=True)), on_device)

    def _score_wave(self, progress: Progress, gradients: list[Gradients]) -> Progress:
        """Score the next batches. If `progress` has a wave, that takes `gradients` and goes on."""
        size = min(self._waves.size, len(self._batches) - progress.scored)
        wave = progress.wave or Wave(size=size, block=self._depth, sums=progress.sums)
        batches = self._batches[progress.scored :][: wave.size]

        def tell(activity: str, index: int, forward: int, back: int) -> None:
            """Report progress, from how many blocks the wave has passed in each direction."""
            share = (_FORWARD_SHARE * forward + (1 - _FORWARD_SHARE) * back) / self._depth
            scored = (progress.scored + wave.size * share) / len(self._batches)
            message = f"{activity}, block {index + 1} of {self._depth}"
            self._context.report(_MEASURING_SHARE + (1 - _MEASURING_SHARE) * scored, message)

        blocks, call = self._streamed.blocks, partial(call_model, self._streamed.model)
        with self._loaded(self._streamed.entry):
            tapes = [Tape(blocks, partial(call, batch), self._shelf) for batch in batches]
        done = self._depth - wave.block
        for index in range(wave.block - 1):
            tell("Running the calibration data", index, done + index, done)
            with self._loaded(self._streamed.block_parts[index]):
                for tape in (tape for tape in tapes if tape.has_reached(index)):
                    tape.resume(index, tape.run(index))
        if progress.wave:
            for tape in tapes:
                tape.gradients.update(gradients.pop(0))
                tape.stop()
        else:
            self._start_gradients(tapes, progress.scored)
        for index in reversed(range(wave.block)):
            tell("Scoring", index, self._depth, self._depth - 1 - index)
            wave = Wave(size=wave.size, block=index, sums=self._add_block(index, tapes, wave.sums))
            if index:
                unfinished = progress.model_copy(update={"wave": wave})
                self._saved.save(unfinished, [tape.gradients for tape in tapes])
        return Progress(scored=progress.scored + wave.size, sums=wave.sums)

    def _start_gradients(self, tapes: list[Tape], first: int) -> None:
        """Run the last block and the head, and backpropagate. The tapes start at batch `first`."""
        last = self._depth - 1
        with self._loaded(self._streamed.block_parts[last]):
            outputs = [tape.park(tape.run(last)) for tape in tapes]
        with self._loaded(self._streamed.exit):
            before = sum(map(torch.numel, self._batches[:first]))
            for tape, batch in zip(tapes, self._batches[first:], strict=False):
                tape.resume(last, outputs.pop(0))
                self._fisher.backward(batch, before)
                before += batch.numel()
                tape.stop()

    def _add_block(self, index: int, tapes: list[Tape], earlier: Sums) -> Sums:
        """Take the tapes back through a block, and return `earlier` with its scores added."""
        layers, at_once = self._layers[index], self._waves.at_once
        tapes = [tape for tape in tapes if tape.has_reached(index)]
        known = self._measured(index)
        with self._loaded(self._streamed.block_parts[index]):
            found = [
                self._scores(index, tapes[start : start + at_once], known)
                for start in range(0, len(tapes), at_once)
            ]
        sums = earlier | {
            layer.group: dict(earlier.get(layer.group) or dict.fromkeys(self._schemes, 0.0))
            for layer in layers
        }
        # The sums take one batch after another, so that no size of wave changes their rounding.
        for by_layer in (batch for scores in found for batch in scores.tolist()):
            for layer, by_format in zip(layers, by_layer, strict=True):
                if not all(map(math.isfinite, by_format)):
                    raise ComputationError(
                        f"The gradients or activations of {layer.group} are not finite, so "
                        "sensitivity cannot be scored."
                    )
                for name, score in zip(self._schemes, by_format, strict=True):
                    sums[layer.group][name] += score
        return sums

    def _scores(self, index: int, tapes: list[Tape], known: Measured) -> Tensor:
        """Return a block's scores, as (tapes, layers, formats)."""
        layers, schemes = self._layers[index], list(self._schemes.values())
        by_tape = [tape.backward(index, [layer.module for layer in layers]) for tape in tapes]
        totals = torch.zeros(len(tapes), len(layers), len(schemes), device=device())
        for column, layer in enumerate(layers):
            owned = [(row, call) for row, calls in enumerate(by_tape) for call in calls.pop(0)]
            if owned:
                with torch.no_grad():
                    scores = layer.scores([call for _, call in owned], schemes, known)
                for (row, _), each in zip(owned, scores, strict=True):
                    totals[row, column] += each
        return totals

    @contextmanager
    def _loaded(self, part: Part) -> Iterator[None]:
        with self._streamed.loaded(part):
            yield
        self._released_bytes += self._streamed.size_of(part)
        if not self._waves.is_resident and self._released_bytes > _RETURN_AFTER_BYTES:
            memory.return_to_system()
            self._released_bytes = 0


def _layers_by_block(streamed: StreamedModel, groups: Mapping[str, str]) -> list[list[Layer]]:
    found = [
        layers_in(block, name, groups)
        for block, name in zip(streamed.blocks, streamed.block_names, strict=True)
    ]
    if missing := sorted(set(groups).difference(*found)):
        raise FormatError(
            f"Sensitivity cannot be scored for {missing[0]}, which is not a linear layer of a "
            "decoder block."
        )
    return [list(dict.fromkeys(each.values())) for each in found]


@contextmanager
def _repeatable() -> Iterator[None]:
    """Make torch add gradients in a fixed order, in every operator that has such a kernel."""
    before = torch.get_deterministic_debug_mode()
    torch.set_deterministic_debug_mode("warn")
    try:
        yield
    finally:
        torch.set_deterministic_debug_mode(before)
