"""Keep a model's weights resident, packed or on disk, and provide each part when it is used."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch
from accelerate.utils import send_to_device
from torch import Tensor, nn

from quantfront_worker.engine.checkpoint.streamed_model import Part, StreamedModel
from quantfront_worker.engine.checkpoint.tensor_files import TensorFiles
from quantfront_worker.engine.inference.residency import Placement
from quantfront_worker.engine.model import memory

_LARGE_PART_BYTES = 16 * 2**20  # a smaller part is not worth returning memory to the system for
_WORKING_BYTES = 32 * 2**20  # for the small temporary tensors of loading and running a part


class HeldWeights:
    """The weights of a model in one placement. `close` frees them."""

    def __init__(self, streamed: StreamedModel, placement: Placement, home: torch.device) -> None:
        self.placement = placement
        self._streamed, self._home = streamed, home
        self._devices = dict(zip(streamed.block_parts, placement.devices, strict=True))
        self._current: Part = frozenset()
        self._undo = ExitStack()
        self._undo.callback(streamed.release, streamed.everything)
        is_streamed = placement.residency == "streamed"
        self._kept = (
            streamed.entry & streamed.exit if is_streamed else streamed.entry | streamed.exit
        )
        for part in (streamed.entry, streamed.exit):
            streamed.load(part & self._kept, home)
        for block, place in zip(streamed.blocks, placement.devices, strict=True):
            if place != home:
                self._run_on(block, place)
        if placement.residency == "resident":
            for part, place in self._devices.items():
                streamed.load(part, place)
            self._kept = self._kept.union(*streamed.block_parts)
        self._packed: _PackedFiles | None = None
        if placement.residency == "packed":
            weights = streamed.weights
            self._undo.callback(setattr, weights, "files", weights.files)
            self._packed = _PackedFiles(streamed.folder, list(weights.whole.files.shards), home)
            weights.files = self._packed
            self._read_blocks(self._packed)

    def close(self) -> None:
        self._packed = None
        self._undo.close()

    def use(self, part: Part = frozenset()) -> None:
        """Have this part loaded as floats, in place of the part that was used before."""
        if (wanted := part - self._kept) == self._current:
            return
        self._streamed.release(self._current)
        has_large_end = self._is_large_end(self._current) or self._is_large_end(wanted)
        if has_large_end or self._is_short_of_room(wanted):
            memory.return_to_system()
        self._current, place = wanted, self._devices.get(part, self._home)
        if self._packed:
            self._packed.device = place
        self._streamed.load(wanted, place)

    @contextmanager
    def loading_on_demand(self) -> Iterator[None]:
        """Let the model be called as a whole: each part is loaded when the call reaches it."""
        streamed = self._streamed
        parts = {
            streamed.model: streamed.entry,
            **dict(zip(streamed.blocks, streamed.block_parts, strict=True)),
            streamed.model.get_output_embeddings(): streamed.exit,
        }
        with ExitStack() as hooks:
            hooks.callback(self.use)
            for module, part in parts.items():
                if part - self._kept:
                    hook = partial(self._use_before_call, part)
                    hooks.enter_context(module.register_forward_pre_hook(hook))
            if self.placement.residency == "streamed" and self._home.type == "cpu":
                for index, block in enumerate(streamed.blocks):
                    page_out = partial(_page_out_cache, index)
                    hooks.enter_context(block.register_forward_hook(page_out, with_kwargs=True))
            yield

    def _read_blocks(self, files: "_PackedFiles") -> None:
        """Read every block's stored matrices before any is dequantized.

        Read in between, they would split the heap's free memory into pieces too small to use again,
        and a packed model would take as much main memory as a resident one.
        """
        weights = self._streamed.weights
        for block, place in zip(self._streamed.block_names, self.placement.devices, strict=True):
            files.device = place
            for matrix in weights.modules.matrices_in(block):
                for key in weights.part_keys(matrix).values():
                    files.read(key)

    def _use_before_call(self, part: Part, *_: Any) -> None:
        self.use(part)

    def _is_large_end(self, part: Part) -> bool:
        """True for a large embedding or head on a CPU, which cannot reuse a block's freed memory.

        One block reuses the memory of the one before, and torch's GPU allocator reuses any.
        """
        is_end = self._home.type == "cpu" and part <= self._streamed.outside
        return is_end and self._streamed.size_of(part) >= _LARGE_PART_BYTES

    def _is_short_of_room(self, part: Part) -> bool:
        """True if loading a part on a CPU could pass the cap, unless freed memory is returned.

        What outlives a block, such as its KV cache, leaves holes in the heap that add up.
        """
        if self._home.type != "cpu" or not part:
            return False
        return memory.room() < 2 * self._streamed.size_of(part) + _WORKING_BYTES

    def _run_on(self, block: nn.Module, place: torch.device) -> None:
        """Send a block's inputs to another GPU, and its output back to the first one.

        Only blocks are hooked. So the model's own code, which may index or add to the hidden
        states, sees one device.
        """
        shared = getattr(self._streamed.model, "_skip_keys_device_placement", None)

        def send(_: nn.Module, args: Any, kwargs: Any) -> Any:
            return send_to_device(args, place), send_to_device(kwargs, place, skip_keys=shared)

        def fetch(_: nn.Module, __: Any, output: Any) -> Any:
            return send_to_device(output, self._home)

        self._undo.enter_context(block.register_forward_pre_hook(send, with_kwargs=True))
        self._undo.enter_context(block.register_forward_hook(fetch))
        _move_derived_buffers(block, place)
        self._undo.callback(_move_derived_buffers, block, self._home)


class _PackedFiles(TensorFiles):
    """Reads each tensor once, and then keeps it as stored on the device that first needed it."""

    def __init__(self, folder: Path, shards: list[str], device: torch.device) -> None:
        super().__init__(folder, shards)
        self.device = device
        self._held: dict[str, Tensor] = {}

    def read(self, key: str) -> Tensor:
        if key not in self._held:
            self._held[key] = super().read(key).to(self.device)
        return self._held[key]


def _page_out_cache(index: int, _: nn.Module, __: Any, kwargs: dict[str, Any], ___: Any) -> None:
    """Move a block's keys and values to files, so that memory does not grow with the depth."""
    for layer in getattr(kwargs.get("past_key_values"), "layers", ())[index : index + 1]:
        for side in ("keys", "values"):
            if (states := getattr(layer, side, None)) is not None and states.numel():
                setattr(layer, side, _mapped(states))


def _mapped(tensor: Tensor) -> Tensor:
    """A copy of a CPU tensor that takes no memory until it is read."""
    with tempfile.NamedTemporaryFile() as file:
        file.write(tensor.flatten().view(torch.uint8).numpy().data)
        file.flush()
        return torch.from_file(file.name, size=tensor.numel(), dtype=tensor.dtype).view(
            tensor.shape
        )


def _move_derived_buffers(block: nn.Module, place: torch.device) -> None:
    """Move the buffers that no file holds, which loading a block leaves where they are."""
    for module in block.modules():
        for name in module._non_persistent_buffers_set:
            if (buffer := module._buffers.get(name)) is not None:
                module._buffers[name] = buffer.to(place)
