"""A model whose weights stay in its files, and are loaded and released one part at a time."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import GenerationConfig
from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.core_model_loading import (
    WeightConverter,
    WeightRenaming,
    convert_and_load_state_dict_in_model,
    rename_source_key,
)
from transformers.modeling_utils import LoadStateDictConfig

from quantfront.core.checkpoints.contents import EXPERT
from quantfront.core.structure import family_named
from quantfront.interop.errors import FormatError
from quantfront_worker.engine.checkpoint.stored_weights import StoredWeights
from quantfront_worker.engine.model.loading import (
    Model,
    compute_dtype,
    decoder_blocks,
    device,
    empty_model,
    read_config,
    storage_dtype,
    stored_dtypes,
)

Part = frozenset[str]  # some names from the model's state dict


class StreamedModel:
    """A transformers model of a folder's weights, with every weight on the meta device at first.

    A pass over text needs `entry` until it reaches the first block, then each of `block_parts` in
    turn, and `exit` from the last block's output on. Quantized weights are dequantized as they are
    loaded. Raises FormatError if the files are damaged, or lack any weight.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.weights = StoredWeights(folder)
        config = read_config(folder)
        self.model: Model = empty_model(config).eval().requires_grad_(False)
        self.model.name_or_path = self.model.config.name_or_path = str(folder)
        if (folder / "generation_config.json").exists():
            self.model.generation_config = GenerationConfig.from_pretrained(folder)
        self.dtype = compute_dtype(config)
        self.blocks = decoder_blocks(self.model)
        self.stored_dtypes = stored_dtypes(self.model, storage_dtype(config))
        self._empty = {
            name: tensor.to(torch.promote_types(self.stored_dtypes[name], self.dtype))
            if tensor.is_floating_point()
            else tensor
            for name, tensor in self.model.state_dict().items()
        }
        self._tied = dict(self.model.all_tied_weights_keys)  # each tied weight, and its origin
        self._conversions = get_model_conversion_mapping(self.model)
        self.stored_keys: dict[str, list[str]] = {}  # the stored tensors that make each weight
        self.converted: set[str] = set()  # the weights that loading reshapes, not only renames
        self.unplaced: list[str] = []  # the stored tensors that make no weight
        self._under_tied_name: set[str] = set()
        self._place_keys()
        self._loaded: set[str] = set(self._empty)
        self.release(self.everything)
        _compute_derived_buffers(self.model)
        self._name_parts()

    @property
    def everything(self) -> Part:
        return frozenset(self._empty)

    @property
    def head_tied_to(self) -> str | None:
        """The name of the embedding's weight, if the output head shares it."""
        return self._tied.get(f"{self.head_name}.weight")

    def size_of(self, part: Iterable[str]) -> int:
        """The bytes that a part takes once it is loaded."""
        return sum(self._empty[name].nbytes for name in {self._tied.get(n, n) for n in part})

    def shape_of(self, name: str) -> tuple[int, ...]:
        return tuple(self._empty[name].shape)

    @contextmanager
    def loaded(self, part: Part) -> Iterator[None]:
        """Hold a part in memory for a while. Whatever of it was loaded before stays loaded."""
        missing = part - self._loaded
        try:
            self.load(missing)
            yield
        finally:
            self.release(missing)

    def load(self, part: Iterable[str], onto: torch.device | None = None) -> None:
        """Read a part's weights onto a device, by default the one that this worker computes on."""
        place, wanted = onto or device(), set(part) - self._loaded
        origins = {self._tied.get(name, name) for name in wanted} - self._loaded
        if origins:
            stored = {
                name if name in self._under_tied_name else key: _Lazy(self._read, key, name, place)
                for name in origins
                for key in self.stored_keys.get(name, ())
            }
            settings = LoadStateDictConfig(
                device_map={"": place}, dtype=self.dtype, weight_mapping=self._conversions
            )
            report, _ = convert_and_load_state_dict_in_model(self.model, stored, settings)
            if absent := sorted(origins & report.missing_keys):
                raise FormatError(_lacks(absent))
            if wrong := sorted(report.mismatched_keys):
                name, found, expected = wrong[0]
                raise FormatError(
                    f"The checkpoint's {name} has the shape {list(found)}, and its config asks for "
                    f"{list(expected)}."
                )
        for name in origins | wanted:
            origin = self.model.get_parameter_or_buffer(self._tied.get(name, name))
            self._set(name, origin.requires_grad_(False))
        self._loaded |= origins | wanted

    def is_stored_by_expert(self, name: str) -> bool:
        """True for fused experts that the files hold as a matrix for each expert."""
        matrices = self.weights.modules.matrices.get(name)
        return bool(matrices and name in self._empty and EXPERT.fullmatch(matrices[0].name))

    def as_stored(self, part: Iterable[str]) -> Iterator[tuple[str, Tensor]]:
        """Yield weights as a float checkpoint stores them, in the types that they are served in.

        A tied weight comes once, under the name of its origin, where runtimes look for it.
        """
        host = torch.device("cpu")
        for name in sorted(set(part) - self._tied.keys()):
            dtype = self.stored_dtypes[name]
            if self.is_stored_by_expert(name):
                for matrix in self.weights.modules.matrices[name]:
                    yield f"{matrix.name}.weight", self.weights.weight(matrix, host, dtype)
                continue
            for key in self.stored_keys.get(name, ()):
                tensor = self.weights.readers[key](host, dtype).to(dtype)
                yield name if name in self._under_tied_name else key, tensor

    def release(self, part: Iterable[str]) -> None:
        names = set(part)
        for name in (names | {self._tied.get(name, name) for name in names}) & self._loaded:
            self._set(name, self._empty[name])
            self._loaded.remove(name)

    def _read(self, key: str, name: str, place: torch.device) -> Tensor:
        dtype = self._empty[name].dtype
        tensor = self.weights.readers[key](place, dtype)
        # A runtime serves a float32 checkpoint in 16 bits, so such weights are rounded first.
        return tensor if key in self.weights.dequantized else tensor.to(self.stored_dtypes[name])

    def _set(self, name: str, tensor: Tensor) -> None:
        path, _, leaf = name.rpartition(".")
        module = self.model.get_submodule(path)
        if leaf in module._parameters and not isinstance(tensor, nn.Parameter):
            tensor = nn.Parameter(tensor, requires_grad=False)
        setattr(module, leaf, tensor)

    def _place_keys(self) -> None:
        renamings = [each for each in self._conversions if isinstance(each, WeightRenaming)]
        converters = [each for each in self._conversions if isinstance(each, WeightConverter)]
        prefix = self.model.base_model_prefix
        for key in sorted(self.weights.readers):
            name, converter = rename_source_key(key, renamings, converters, prefix, self._empty)
            if name not in self._empty and key in self._empty:
                name, converter = key, None
            if name not in self._empty:
                self.unplaced.append(key)
                continue
            self.stored_keys.setdefault(name, []).append(key)
            if converter:
                self.converted.add(name)
        for name, origin in self._tied.items():
            # Some files hold a tied weight only under its other name.
            if name in self.stored_keys and origin not in self.stored_keys:
                self.stored_keys[origin] = self.stored_keys[name]
                self._under_tied_name.add(origin)

    def _name_parts(self) -> None:
        names = {module: name for name, module in self.model.named_modules()}
        self.block_names = [names[block] for block in self.blocks]
        self.block_parts = [
            frozenset(f"{names[block]}.{leaf}" for leaf in block.state_dict())
            for block in self.blocks
        ]
        self.outside = self.everything.difference(*self.block_parts)
        for_text = {name for name in self.outside if family_named(name.split(".")) != "vision"}
        head = self.model.get_output_embeddings()
        tables = {f"{n}.weight" for m, n in names.items() if isinstance(m, nn.Embedding)}
        self.head_name = names[head]
        path = self.block_names[0].split(".")[:-2]
        around = [self.model.get_submodule(".".join(path[:end])) for end in range(len(path) + 1)]
        # The innermost module that holds the blocks and the head, and those from it to the blocks.
        self.head_caller = [each for each in around if head in each.modules()][-1]
        self.decoders = around[around.index(self.head_caller) + 1 :]
        self.head = frozenset(name for name in for_text if name.startswith(f"{self.head_name}."))
        self.entry = frozenset(for_text - self.head)
        self.exit = frozenset(for_text - tables)


@dataclass(frozen=True)
class _Lazy:
    """A stored tensor as transformers' loader takes it: `tensor[...]` reads it."""

    read: Callable[[str, str, torch.device], Tensor]
    key: str
    name: str
    place: torch.device

    def __getitem__(self, _: Any) -> Tensor:
        return self.read(self.key, self.name, self.place)


def _lacks(names: list[str]) -> str:
    return f"The checkpoint lacks {len(names)} weights, such as {names[0]}."


def _compute_derived_buffers(model: Model) -> None:
    """Fill the buffers that no file holds, such as rotary frequencies, as transformers does."""
    for name, buffer in list(model.named_non_persistent_buffers()):
        path, _, leaf = name.rpartition(".")
        setattr(model.get_submodule(path), leaf, torch.empty_like(buffer, device=device()))
    for module in model.modules():
        module._is_hf_initialized = False
    model.initialize_weights()
