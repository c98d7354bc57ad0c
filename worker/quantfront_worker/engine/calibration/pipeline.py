"""Build a checkpoint one decoder block at a time: load it, calibrate it, pack it, and cache it.

Each packed block is cached under a key made of all that it depends on. So a stopped build goes on
from its last block, and other recipes reuse the blocks that they have in common with this one.
"""

from pathlib import Path

import torch
from torch import Tensor

from quantfront.core.base import Finding
from quantfront.core.deployment.resolved_recipe import ResolvedRecipe
from quantfront.core.jobs.cache_keys import PartKeys
from quantfront.core.jobs.footprints import waiting_bytes
from quantfront.core.jobs.model_sizes import ModelSizes
from quantfront.core.jobs.peaks import Peaks
from quantfront.core.quantization.algorithms import ALGORITHMS
from quantfront.interop.errors import FormatError
from quantfront.store.artifacts.cache import CachedFile
from quantfront.store.artifacts.workdir import check_space
from quantfront_worker.context import Context
from quantfront_worker.engine import compat
from quantfront_worker.engine.calibration.drafts import rounded_drafts
from quantfront_worker.engine.calibration.expert_tokens import starved_experts
from quantfront_worker.engine.calibration.fragment import fragment_of
from quantfront_worker.engine.calibration.ranges import cache_ranges
from quantfront_worker.engine.calibration.registry import handler_for
from quantfront_worker.engine.calibration.run import CalibrationRun
from quantfront_worker.engine.calibration.sequential import BlockReplay
from quantfront_worker.engine.calibration.stages import Stage, stages_of
from quantfront_worker.engine.calibration.streams import Streams
from quantfront_worker.engine.checkpoint.streamed_model import StreamedModel
from quantfront_worker.engine.export.assembly import Export
from quantfront_worker.engine.export.packing import PackedPart, pack
from quantfront_worker.engine.model import memory
from quantfront_worker.engine.model.loading import device, device_limits
from quantfront_worker.engine.model.shelf import Shelf
from quantfront_worker.engine.model.structure import read_structure

_STAGES_SHARE = 0.9  # of a build's time, for its progress
_PEAK_MARGIN = 1.2  # for fragmentation, and for what the estimate of a peak leaves out


@torch.no_grad()
def build_checkpoint(
    source: StreamedModel,
    recipe: ResolvedRecipe,
    batches: list[Tensor],
    keys: PartKeys,
    context: Context,
    folder: Path,
    disk_bytes: int = 0,
) -> Finding | None:
    """Write `recipe`'s weights and configs to `folder`. Returns any warning of starved experts.

    `batches` is the calibration data, and may be empty if the recipe needs none. `disk_bytes` is
    the checkpoint's expected size. Raises ArtifactError before the first block that is not cached,
    if the disk cannot hold the rest of the build.
    """
    algorithm, stages = ALGORITHMS[recipe.algorithm], stages_of(source, recipe)
    export, artifacts = Export(source, recipe, folder), context.artifacts
    sizes = ModelSizes.of(read_structure(source.folder))
    shelf = _shelf_for(sizes, recipe, batches, context.scratch)
    streams = Streams(source, batches, shelf, artifacts, keys)
    waiting = waiting_bytes(recipe, sizes, sum(map(torch.numel, batches)), source.dtype.itemsize)
    built: list[CachedFile | None] = []
    expert_tokens: dict[str, list[int]] = {}
    is_transformed = has_calibrated = False
    for done, stage in enumerate(stages):
        progress = _STAGES_SHARE * done / len(stages)
        file = None
        if stage.recipe.formats:
            earlier = built if _is_sequential(stage) else []
            key = keys.part(stage.recipe, stage.kept, [each.sha256 for each in earlier if each])
            entry = artifacts.block(keys.source, key)
            if file := entry.read():
                context.report(progress, f"Reusing {stage.label}")
            else:
                if not has_calibrated:
                    _check_disk(folder, disk_bytes, max(waiting - shelf.room, 0))
                    has_calibrated = True
                context.report(progress, f"Calibrating with {algorithm.label}, {stage.label}")
                path = context.scratch / "part.safetensors"
                _build_stage(source, stage, streams, earlier, path)
                memory.return_to_system()
                file = entry.write(path)
        else:
            context.report(progress, f"Copying {stage.label}")
        built.append(file)
        if stage.is_block and (stage.has_static_activations or _reads_inputs(stage)):
            expert_tokens |= streams.expert_tokens(stage)
        part = PackedPart(file.path) if file else None
        ranges = streams.ranges(stage) if stage.is_block and recipe.kv_cache == "fp8" else {}
        export.add(stage.weights, part, compat.cache_scales_from(cache_ranges(ranges)))
        is_transformed |= bool(part and part.record.is_transformed)
    if algorithm.transform and not is_transformed:
        raise FormatError(
            f"No quantized layer of this recipe has an input that {algorithm.transform.label}'s "
            "scales can be folded into. Use another algorithm."
        )
    del streams
    memory.return_to_system()
    context.report(_STAGES_SHARE, "Writing the checkpoint")
    export.add_drafts(rounded_drafts(source, recipe, context.scratch))
    export.finish()
    return starved_experts(expert_tokens)


def _build_stage(
    source: StreamedModel,
    stage: Stage,
    streams: Streams,
    earlier: list[CachedFile | None],
    path: Path,
) -> None:
    """Calibrate a stage and pack it into `path`. `earlier` has the blocks that it depends on."""
    algorithm, is_sequential = ALGORITHMS[stage.recipe.algorithm], _is_sequential(stage)
    # Getting the inputs loads earlier blocks, so it comes before this stage is loaded.
    inputs = None
    if stage.position is not None and _reads_inputs(stage):
        inputs = streams.original_inputs(stage.position)
    if is_sequential:
        quantized_inputs = streams.quantized_inputs(earlier, stage.recipe)
    ranges = streams.ranges(stage) if stage.has_static_activations else {}
    with source.loaded(stage.weights):
        fragment = fragment_of(source.model, stage.modules)
        run = CalibrationRun(fragment, stage.recipe, inputs=inputs, ranges=ranges, kept=stage.kept)
        if stage.is_block and inputs:
            run.block = fragment.get_submodule(stage.modules[0])
        if algorithm.transform and run.block is not None:
            # The fragment shares its weights, so the unquantized block is rescaled with it.
            handler_for(algorithm.transform)(algorithm.transform, run)
            if run.transformed and stage.has_static_activations:
                run.ranges = None
        if inputs:
            (name,) = stage.modules
            if is_sequential and stage.is_block:  # the unquantized block must stay as it is
                run.model = fragment = fragment_of(source.model, [name], own_weights=True)
                run.block = fragment.get_submodule(name)
            module = fragment.get_submodule(name)
            run.replay = BlockReplay(module, inputs)
            if is_sequential:
                original = (source.model.get_submodule(name), inputs)
                run.replay = BlockReplay(module, quantized_inputs, original)
        run.add_quantizers()
        handler_for(algorithm.rounding)(algorithm.rounding, run)
    transformed = run.transformed
    del run  # it refers to the unquantized block
    pack(fragment, stage.recipe, source.stored_dtypes, path, transformed)


def _reads_inputs(stage: Stage) -> bool:
    """True if the algorithm looks at a stage's inputs, and not only at their ranges."""
    algorithm = ALGORITHMS[stage.recipe.algorithm]
    has_transform = stage.is_block and algorithm.transform is not None
    return has_transform or algorithm.rounding.needs_text


def _is_sequential(stage: Stage) -> bool:
    """True if a stage's result depends on how the blocks before it were quantized."""
    rounding = ALGORITHMS[stage.recipe.algorithm].rounding
    return stage.position is not None and rounding.is_sequential and _reads_inputs(stage)


def _shelf_for(
    sizes: ModelSizes, recipe: ResolvedRecipe, batches: list[Tensor], folder: Path
) -> Shelf:
    """A shelf for the waiting activations, with half the memory that the build's peak leaves."""
    tokens = max(map(torch.numel, batches), default=0)
    is_cpu = device().type == "cpu"
    peak = round(_PEAK_MARGIN * Peaks(sizes, device_limits()).build(recipe, tokens))
    return Shelf(
        folder, max(memory.room() - peak, 0) // 2, 0 if is_cpu else memory.host_room() // 4
    )


def _check_disk(folder: Path, checkpoint_bytes: int, spilled_bytes: int) -> None:
    """The rest of the checkpoint is written twice: to `folder`, and to the cache of blocks."""
    written = sum(path.stat().st_size for path in folder.iterdir())
    check_space(folder, 2 * max(checkpoint_bytes - written, 0) + spilled_bytes)
