"""Round the matrices of draft (MTP) blocks to nearest, as no text can be run through them."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from torch import Tensor, nn

from quantfront.core.checkpoints.contents import Matrix
from quantfront.core.deployment.resolved_recipe import ResolvedRecipe
from quantfront.core.quantization.algorithms import DEFAULT_ALGORITHM
from quantfront.core.quantization.formats import FormatName
from quantfront_worker.engine.calibration.fragment import fragment_of, put_in
from quantfront_worker.engine.calibration.run import CalibrationRun
from quantfront_worker.engine.checkpoint.streamed_model import StreamedModel
from quantfront_worker.engine.export.expert_matrices import by_expert
from quantfront_worker.engine.export.packing import PackedPart, pack
from quantfront_worker.engine.model.loading import device

# ModelOpt tries each quantizer's settings on every module, so few matrices go together.
_MATRICES_AT_ONCE = 48


def rounded_drafts(
    source: StreamedModel, recipe: ResolvedRecipe, scratch: Path
) -> Iterator[PackedPart]:
    """Pack the draft matrices that `recipe` quantizes, a few at a time, by their stored names."""
    for number, matrices in enumerate(_in_batches(source, recipe)):
        fragment = fragment_of(source.model, ())
        formats: dict[str, FormatName] = {}
        for matrix in matrices:
            weights = source.weights.drafts.weight(matrix, device(), source.dtype)
            for name, parts in by_expert(matrix, {"weight": weights}):
                put_in(fragment, name, _linear(parts["weight"]))
                formats[name] = recipe.formats[matrix.name]
        own = recipe.only(formats).model_copy(update={"algorithm": DEFAULT_ALGORITHM})
        run = CalibrationRun(fragment, own, ranges={})
        run.add_quantizers()
        run.measure_ranges()
        path = scratch / f"draft-{number}.safetensors"
        pack(fragment, own, source.stored_dtypes, path)
        yield PackedPart(path)
        path.unlink()


def _in_batches(source: StreamedModel, recipe: ResolvedRecipe) -> Iterator[list[Matrix]]:
    """Matrices of one module, such as q, k and v, may share a scale, so they stay together."""
    siblings = defaultdict(list)
    for name in recipe.drafts_to_quantize:
        siblings[name.rpartition(".")[0]].append(source.weights.drafts.by_name[name])
    batch: list[Matrix] = []
    for matrices in siblings.values():
        batch += matrices
        if len(batch) >= _MATRICES_AT_ONCE:
            yield batch
            batch = []
    if batch:
        yield batch


def _linear(weight: Tensor) -> nn.Linear:
    outputs, inputs = weight.shape
    linear = nn.Linear(inputs, outputs, bias=False, device="meta")
    linear.weight = nn.Parameter(weight, requires_grad=False)
    return linear
