"""Compare an export's weights with its source's: those that it keeps, and its draft (MTP) blocks.

No score shows a fault in a draft block, since only speculative decoding runs it.
"""

import zlib
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from quantfront.core.checkpoints.checks.against_recipe import DraftFaults
from quantfront.core.checkpoints.contents import Contents, Matrix
from quantfront.core.deployment.resolved_recipe import ResolvedRecipe
from quantfront.core.quantization.schemes import Scheme
from quantfront_worker.engine.checkpoint.module_map import StoredModules, one_scheme
from quantfront_worker.engine.checkpoint.stored_matrices import StoredMatrices
from quantfront_worker.engine.checkpoint.streamed_model import StreamedModel
from quantfront_worker.engine.checkpoint.tensor_files import TensorFiles
from quantfront_worker.engine.model.loading import device, storage_dtype

# As a share of the weights' norm, by their bits. Rounding to nearest makes about 0.1 in 4 bits, 0.3
# in 3 and 0.7 in 2. A halved scale makes 0.5 or more, and misplaced weights over 1.
_MOST_ROUNDING_ERROR = {2: 0.95, 3: 0.5}
_MOST_ERROR_FROM_4_BITS = 0.4
_HOST = torch.device("cpu")


def draft_schemes(source: Collection[str], export: Contents) -> dict[str, Scheme]:
    """The scheme in which an export stores each of these draft matrices, if it has a single one."""
    by_name = {matrix.name: matrix for matrix in export.matrices}
    return {n: scheme for n in source if (scheme := one_scheme(_counterparts(n, by_name)))}


class SourceComparison:
    """An export beside its source. Each of the export's matrices must be stored as it declares."""

    def __init__(self, folder: Path, stored: StoredModules, source: Path) -> None:
        self._folder, self._modules, self._source = folder, stored, StreamedModel(source)
        files = TensorFiles(folder, stored.contents.files.shards)
        self._export = StoredMatrices(stored.contents, files)

    def changed(self, kept: Collection[str]) -> list[str]:
        """Name those of the `kept` modules whose weights differ from the source's."""
        return [name for name in kept if not self._is_kept(name)]

    def draft_faults(self, recipe: ResolvedRecipe) -> DraftFaults:
        """Find the draft tensors that the export lost, or changed by more than `recipe` asks."""
        drafts, export, faults = self._source.weights.drafts, self._export, DraftFaults()
        copied, quantized = dict(drafts.contents.files.tensors), recipe.drafts_to_quantize
        for name, matrix in drafts.by_name.items():
            if matrix.is_float and name not in quantized:
                continue
            for key in drafts.part_keys(matrix).values():
                del copied[key]
            if not (stored := _counterparts(name, export.by_name)):
                faults.lost.append(name)
            elif name in quantized:
                bits = recipe.scheme_of(quantized[name]).weights.bits
                most = _MOST_ROUNDING_ERROR.get(bits, _MOST_ERROR_FROM_4_BITS)
                if not self._draft_error(matrix, stored) < most:  # NaN is a fault too
                    faults.distorted.append(name)
            elif self._draft_error(matrix, stored) != 0:
                faults.altered.append(name)
        for key in copied:
            if key not in export.contents.files.tensors:
                faults.lost.append(key)
            elif not _is_same(drafts.files.read(key), export.files.read(key)):
                faults.altered.append(key)
        return faults

    def _is_kept(self, name: str) -> bool:
        source, export = self._source.weights, self._export
        before, after = source.modules.matrices[name], self._modules.matrices[name]
        if [m.shape for m in before] != [m.shape for m in after]:  # the export cut fused experts
            return _checksums(self._source, name) == _checksums(self._loaded_export, name)
        for old, new in zip(before, after, strict=True):
            theirs, ours = source.parts(old, _HOST), export.parts(new, _HOST)
            if theirs.keys() != ours.keys() or not all(_is_same(theirs[p], ours[p]) for p in ours):
                return False
        return True

    @cached_property
    def _loaded_export(self) -> StreamedModel:
        return StreamedModel(self._folder)

    def _draft_error(self, matrix: Matrix, stored: list[Matrix]) -> float:
        """The largest relative error of a draft matrix, or of any one of fused experts."""
        place, dtype = device(), storage_dtype(self._source.model.config)
        if sum(each.parameters for each in stored) != matrix.parameters:
            return torch.inf
        pieces = (piece for each in stored for piece in self._export.each_expert(each, place))
        errors = []
        for old in self._source.weights.drafts.each_expert(matrix, place):
            new = next(pieces)
            if len(new) < len(old):  # an expert's gate_proj, which its up_proj follows
                new = torch.cat([new, next(pieces, new[:0])])
            if new.shape != old.shape:
                return torch.inf
            if stored[0].is_float:
                old = old.to(dtype).float()
            errors.append((new - old).norm() / old.norm().clamp(min=1e-30))
        return float(torch.stack(errors).max())


def _counterparts(name: str, export: dict[str, Matrix]) -> list[Matrix]:
    """The export's matrices for one of the source's. It may store fused experts one by one."""
    return [export[name]] if name in export else list(_by_expert(name, export))


def _by_expert(name: str, export: dict[str, Matrix]) -> Iterator[Matrix]:
    layer, _, projection = name.rpartition(".")
    leaves = ("gate_proj", "up_proj") if projection == "gate_up_proj" else (projection,)
    expert = 0
    while all(f"{layer}.{expert}.{leaf}" in export for leaf in leaves):
        yield from (export[f"{layer}.{expert}.{leaf}"] for leaf in leaves)
        expert += 1


def _checksums(streamed: StreamedModel, experts: str) -> list[int]:
    """A checksum of each expert's weights. Comparing the weights would take twice the memory."""
    with streamed.loaded(frozenset([experts])):
        fused = streamed.model.get_parameter(experts)
        return [zlib.crc32(_bytes(expert).cpu().numpy().data) for expert in fused]


def _is_same(old: Tensor, new: Tensor) -> bool:
    is_alike = (old.dtype, old.shape) == (new.dtype, new.shape)
    return is_alike and torch.equal(_bytes(old), _bytes(new))


def _bytes(tensor: Tensor) -> Tensor:
    return tensor.contiguous().reshape(-1).view(torch.uint8)
