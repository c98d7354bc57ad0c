"""How a sensitivity pass spends the memory and the disk that are free. None of it changes a score.

A wave is the batches that share one load of each block.
"""

import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from quantfront.core.jobs.model_sizes import ModelSizes
from quantfront.core.jobs.peaks import Peaks
from quantfront.core.units import format_bytes
from quantfront.store.artifacts.blobs import ArtifactError
from quantfront_worker.engine.checkpoint.streamed_model import StreamedModel
from quantfront_worker.engine.model import memory
from quantfront_worker.engine.model.loading import device, device_limits
from quantfront_worker.engine.model.passes import Pass
from quantfront_worker.engine.model.structure import read_structure
from quantfront_worker.engine.sensitivity.fisher import call_model
from quantfront_worker.engine.sensitivity.tape import map_tensors

# Beside each block's input, a batch has a gradient on the shelf and one in the saved progress.
# Each of those exists twice while it is replaced.
_GRADIENTS = 4
_PEAK_MARGIN = 1.25  # on the estimated peak, before any memory counts as spare
_RESIDENT_SHARE = 0.8  # of the spare memory, which a resident model's weights may take
# With this many tokens at once, rounding the weights takes a small share of the time.
_ENOUGH_TOKENS = {"cpu": 2**12, "cuda": 2**15}


@dataclass(frozen=True)
class Waves:
    is_resident: bool  # True if all the weights stay loaded
    size: int  # batches in a wave
    largest: int  # the most batches in a resumed wave
    at_once: int  # batches that share one rounding of a block's weights
    device_bytes: int  # for waiting activations
    host_bytes: int  # likewise, beside a GPU


def plan_waves(streamed: StreamedModel, batch: Tensor, scratch: Path) -> Waves:
    """Size the waves for batches like `batch`. Raises ArtifactError if the disk is too full."""
    sizes, tokens = ModelSizes.of(read_structure(streamed.folder)), batch.numel()
    peaks = Peaks(sizes, device_limits())
    hidden, rest = _first_inputs(streamed, batch)
    spare = max(memory.room() - round(_PEAK_MARGIN * peaks.sensitivity(tokens)), 0)
    weights = streamed.size_of(streamed.entry.union(streamed.exit, *streamed.block_parts))
    is_resident = weights <= _RESIDENT_SHARE * spare
    # A quarter each is for further batches in the block, for paused passes and for the shelf.
    quarter = (spare - weights if is_resident else spare) // 4
    host = 0 if device().type == "cpu" else memory.host_room() // 4
    disk = shutil.disk_usage(scratch).free
    shelved = (len(streamed.blocks) + _GRADIENTS) * hidden + rest
    if quarter + host + disk < shelved:
        raise ArtifactError(
            f"Scoring sensitivity needs {format_bytes(shelved)} of disk space, and the artifact "
            f"folder has {format_bytes(disk)} free. Prune a search or free some space, then retry."
        )
    embedded = sum(m.shape[-1] for m in sizes.embedding.modules if m.family == "embedding")
    paused = hidden + rest + tokens * embedded * streamed.dtype.itemsize  # what the model holds
    fitting = min(
        quarter // paused,
        (quarter + host + disk // 4) // shelved,
        disk // (_GRADIENTS * 2 * hidden),
    )
    size = max(fitting, 1)
    activations = tokens * max(map(peaks.gradient_bytes, sizes.blocks))
    at_once = max(min(1 + quarter // activations, _ENOUGH_TOKENS[device().type] // tokens), 1)
    return Waves(
        is_resident, min(size, at_once) if is_resident else size, 2 * size, at_once, quarter, host
    )


def _first_inputs(streamed: StreamedModel, batch: Tensor) -> tuple[int, int]:
    """The bytes of the first block's hidden states, and of its masks, positions and so on."""
    with torch.no_grad(), streamed.loaded(streamed.entry):
        paused = Pass(streamed.blocks, partial(call_model, streamed.model, batch))
    sizes: list[int] = []
    map_tensors((paused.args, paused.kwargs), lambda _, tensor: sizes.append(tensor.nbytes))
    return paused.hidden().nbytes, sum(sizes)
