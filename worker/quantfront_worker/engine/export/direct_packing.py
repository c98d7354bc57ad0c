"""Pack weights straight into compressed-tensors, for the schemes that ModelOpt does not export.

Such modules have no ModelOpt quantizers. Each carries a `DirectMatrix` for each of its matrices,
into which a rounding algorithm stores its result.
"""

from collections import defaultdict
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from quantfront.core.deployment.resolved_recipe import ResolvedRecipe
from quantfront.core.quantization.packing import is_packed_directly
from quantfront.core.quantization.schemes import QuantArgs
from quantfront_worker.engine.checkpoint.bit_packing import pack_words
from quantfront_worker.engine.checkpoint.dequantize import Parts
from quantfront_worker.engine.model import experts
from quantfront_worker.engine.model.loading import Model, storage_dtype
from quantfront_worker.engine.numerics.grids import Grid
from quantfront_worker.engine.numerics.rounding import ROUNDERS, pack_e2m1, pack_e8m0

_ATTRIBUTE = "_direct_matrices"
_WEIGHTS_AT_ONCE = 2**22


@dataclass(eq=False)
class DirectMatrix:
    weight: Tensor  # changed in place
    args: QuantArgs
    scale_dtype: torch.dtype
    exported_as: dict[str, slice]  # the matrices that an export makes of it, and the rows of each
    tensors: dict[str, Tensor] = field(default_factory=dict)  # empty until it is rounded

    @property
    def grid(self) -> Grid:
        return Grid.of(self.args)

    def store(self, values: Tensor, scales: Tensor, global_amax: Tensor) -> None:
        """Write the rounded weights to the model, and pack them while they are still in float32."""
        self.weight.copy_(values)
        for name, rows in self.exported_as.items():
            parts = pack_matrix(values[rows], scales[rows], self.args, self.scale_dtype)
            self.tensors |= {f"{name}.{part}": each.cpu() for part, each in parts.items()}


def add_direct_matrices(fragment: Model, recipe: ResolvedRecipe) -> None:
    """Attach a `DirectMatrix` for each of the recipe's matrices that is packed directly."""
    modules, dtype = dict(fragment.named_modules()), storage_dtype(fragment.config)
    for path, name in by_torch_module(modules, recipe).items():
        if is_packed_directly(scheme := recipe.scheme_of(name)):
            matrices = [
                DirectMatrix(weight.data, scheme.weights, dtype, names)
                for weight, names in exported_matrices(modules[path], path)
            ]
            setattr(modules[path], _ATTRIBUTE, matrices)


def direct_matrices(module: nn.Module) -> list[DirectMatrix]:
    """A module's matrices that are packed directly. For experts: each gate_up, then each down."""
    return getattr(module, _ATTRIBUTE, [])


def by_torch_module(modules: dict[str, nn.Module], recipe: ResolvedRecipe) -> dict[str, str]:
    """The format of each quantized torch module. All projections of fused experts are one."""
    return {
        name if name in modules else name.rpartition(".")[0]: each
        for name, each in recipe.formats.items()
    }


def exported_matrices(module: Model, path: str) -> list[tuple[Tensor, dict[str, slice]]]:
    """Each of a module's matrices, with the names that an export stores it under and their rows."""
    if hasattr(module, "weight"):
        return [(module.weight, {path: slice(None)})]
    found = []
    for projection in experts.projections(module):
        halves = {projection: slice(None)}
        if projection == "gate_up_proj" and module.is_concatenated:
            halves = dict(zip(("gate_proj", "up_proj"), experts.gate_and_up(module), strict=True))
        for expert, weight in enumerate(experts.weights(module, projection)):
            found.append((weight, {f"{path}.{expert}.{k}": rows for k, rows in halves.items()}))
    return found


def pack_matrix(values: Tensor, scales: Tensor, args: QuantArgs, dtype: torch.dtype) -> Parts:
    """Return the tensors of a rounded matrix. `scales` has the shape (rows, blocks in a row)."""
    pieces, rows = defaultdict(list), max(_WEIGHTS_AT_ONCE // values.shape[1], 1)
    for some, own in zip(values.split(rows), scales.split(rows), strict=True):
        codes = some.unflatten(1, (scales.shape[1], -1)) / own[..., None]
        for part, tensor in _pack_codes(codes, args).items():
            pieces[part].append(tensor)
    parts = {part: torch.cat(each) for part, each in pieces.items()}
    if args.is_mx:
        parts["weight_scale"] = pack_e8m0(scales)
    else:
        parts["weight_scale"] = scales[:: args.rows or 1].to(dtype)
    if args.kind == "int":
        parts["weight_shape"] = torch.tensor(values.shape)
    if not args.symmetric:  # zero points are packed along the outputs
        parts["weight_zero_point"] = pack_words(parts["weight_zero_point"].T, args.bits).T
    return {part: tensor.contiguous() for part, tensor in parts.items()}


def _pack_codes(codes: Tensor, args: QuantArgs) -> Parts:
    """Pack weights that are in units of their scales, and have the shape (rows, blocks, size)."""
    assert args.number_type
    if args.kind == "float":
        rounded = ROUNDERS[args.number_type](codes, codes).flatten(1)
        if args.bits == 4:
            return {"weight_packed": pack_e2m1(rounded)}
        return {"weight": rounded.to(torch.float8_e4m3fn)}
    # Words hold unsigned codes, and the zero point is the one that stands for 0. A block's rounded
    # weights span no more than the codes do, so its lowest weight can take the code 0.
    codes.round_()
    parts, zero = {}, codes.new_tensor(2 ** (args.bits - 1))
    if not args.symmetric:
        zero = codes.amin(-1, keepdim=True).clamp_(max=0).neg_()
        parts["weight_zero_point"] = zero[..., 0].to(torch.uint8)
    unsigned = codes.add_(zero).flatten(1).to(torch.uint8)
    return parts | {"weight_packed": pack_words(unsigned, args.bits)}
