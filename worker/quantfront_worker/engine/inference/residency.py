"""Choose where a model's weights stay while it is scored, from the memory that there is room for.

The choice changes only speed and memory. Every residency computes the same products.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal

import torch

from quantfront.core.checkpoints.contents import Matrix
from quantfront_worker.engine.checkpoint.streamed_model import StreamedModel
from quantfront_worker.engine.model import memory
from quantfront_worker.engine.model.loading import device

# resident: all weights are held as floats. packed: the blocks are held as they are stored, and each
# is dequantized when it is used. streamed: each part is read from its files when it is used.
Residency = Literal["resident", "packed", "streamed"]

_USABLE_SHARE = 0.9  # of the room; the rest is for fragmentation and the libraries' workspaces
_LOADING_THREADS = 4  # how many tensors transformers' loader reads at a time


@dataclass(frozen=True)
class WeightSizes:
    """The bytes that a model's weights take."""

    blocks: tuple[int, ...]  # each block, as floats
    stored_blocks: tuple[int, ...]
    outside: int  # the embedding and the head together
    largest_end: int  # the larger of those two
    loading_block: int  # the temporary tensors of loading a block
    loading_end: int

    @classmethod
    def of(cls, streamed: StreamedModel) -> "WeightSizes":
        by_module = streamed.weights.modules.matrices
        in_blocks = [*map(streamed.weights.modules.matrices_in, streamed.block_names)]
        ends = streamed.entry | streamed.exit
        at_ends = [m for name, each in by_module.items() if f"{name}.weight" in ends for m in each]
        return cls(
            blocks=tuple(map(streamed.size_of, streamed.block_parts)),
            stored_blocks=tuple(sum(matrix.size for matrix in each) for each in in_blocks),
            outside=streamed.size_of(ends),
            largest_end=max(map(streamed.size_of, (streamed.entry, streamed.exit))),
            loading_block=max(map(_loading_bytes, in_blocks)),
            loading_end=max((_loading_bytes([matrix]) for matrix in at_ends), default=0),
        )


@dataclass(frozen=True)
class Workspace:
    """The bytes that the least unit of scoring needs besides the weights."""

    in_block: int = 0  # one forward pass's temporary tensors inside a block
    in_head: int = 0  # its logits
    throughout: int = 0  # its hidden states between blocks, or a generation's KV cache

    def __or__(self, other: "Workspace") -> "Workspace":
        """The workspace that is enough for either."""
        return Workspace(
            max(self.in_block, other.in_block),
            max(self.in_head, other.in_head),
            max(self.throughout, other.throughout),
        )


@dataclass(frozen=True)
class Placement:
    """A residency, and each block's device. Everything else is on the first device."""

    residency: Residency
    devices: tuple[torch.device, ...]
    spare_in_block: int  # the bytes left for activations while a block runs
    spare_at_ends: int  # the bytes left for waiting hidden states while anything else is done

    def has_room_for(self, workspace: Workspace) -> bool:
        return (
            workspace.throughout + workspace.in_block <= self.spare_in_block
            and workspace.throughout <= self.spare_at_ends
        )


def rooms() -> dict[torch.device, int]:
    """The bytes that this job may still take on each device of its slot."""
    if device().type == "cpu":
        return {device(): memory.room()}
    found = {}
    for index in range(torch.cuda.device_count()):
        with torch.cuda.device(index):
            found[torch.device("cuda", index)] = memory.room()
    return found


def choose(sizes: WeightSizes, workspace: Workspace, room: dict[torch.device, int]) -> Placement:
    """Return the fastest placement that has room for `workspace`, or else the streamed one."""
    usable = {each: int(size * _USABLE_SHARE) for each, size in room.items()}
    home = next(iter(usable))
    residencies: tuple[Residency, ...] = ("resident", "packed")
    for residency in residencies:
        for devices in ({home: usable[home]}, usable):
            placement = _held(residency, sizes, workspace, devices)
            if placement.has_room_for(workspace):
                return placement
    block = max(sizes.blocks)
    at_end = sizes.largest_end + max(sizes.loading_end, workspace.in_head)
    return Placement(
        "streamed",
        (home,) * len(sizes.blocks),
        spare_in_block=usable[home] - block,
        spare_at_ends=usable[home] - max(at_end, block + sizes.loading_block),
    )


def _held(
    residency: Residency, sizes: WeightSizes, workspace: Workspace, usable: dict[torch.device, int]
) -> Placement:
    """Divide the blocks among the devices, in order and in proportion to their room."""
    home, is_packed = next(iter(usable)), residency == "packed"
    held = sizes.stored_blocks if is_packed else sizes.blocks
    left = usable | {home: usable[home] - sizes.outside}
    could_load_ends = left[home] >= sizes.loading_end  # they are loaded before any block
    bounds = list(accumulate(max(size, 1) for size in left.values()))
    devices = []
    for end, size in zip(accumulate(held), held, strict=True):
        middle = (end - size / 2) / sum(held) * bounds[-1]
        devices.append(next(d for d, bound in zip(left, bounds, strict=True) if middle <= bound))
        left[devices[-1]] -= size
    spare = min(left.values()) - (max(sizes.blocks) if is_packed else 0)
    at_ends = spare - max(sizes.loading_block, workspace.in_head)
    return Placement(residency, tuple(devices), spare, at_ends if could_load_ends else -1)


def _loading_bytes(matrices: Iterable[Matrix]) -> int:
    """The temporary bytes of loading some matrices.

    A float matrix is read and then cast. A quantized one, or one expert of it, is also expanded to
    float32 codes and scales.
    """
    each: Sequence[int] = sorted(
        matrix.size + (0 if matrix.is_float else 8 * math.prod(matrix.shape[-2:]))
        for matrix in matrices
    )
    return sum(each[-_LOADING_THREADS:])
