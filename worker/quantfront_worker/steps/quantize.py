"""The quantize step: calibrate a model, export the checkpoint, and check the export."""

import uuid
from collections.abc import Iterator
from pathlib import Path

from quantfront.core.base import Finding, warning
from quantfront.core.deployment.destination import Destination
from quantfront.core.jobs.cache_keys import PartKeys, build_cache_key
from quantfront.core.jobs.messages import Checkpoint, QuantizeRequest, QuantizeResult
from quantfront.core.quantization.algorithms import ALGORITHMS
from quantfront.core.quantization.calibration_amount import too_few_tokens
from quantfront.interop.checkpoints.export_metadata import add_export_metadata
from quantfront.interop.model_source import carried_stamp, fetch
from quantfront.store.artifacts.workdir import check_space
from quantfront.store.checkpoint_files import describe_files
from quantfront_worker.context import Context
from quantfront_worker.engine.calibration.pipeline import build_checkpoint
from quantfront_worker.engine.checkpoint.streamed_model import StreamedModel
from quantfront_worker.engine.export.validate import gate
from quantfront_worker.engine.model.loading import read_config
from quantfront_worker.engine.model.revisions import build_environment
from quantfront_worker.engine.model.structure import read_structure
from quantfront_worker.engine.model.tokenizer import (
    calibration_batches,
    context_length,
    sources_that_run_short,
)


def run(request: QuantizeRequest, context: Context) -> QuantizeResult:
    """Store a checkpoint for the request, by copying an identical earlier build if one exists."""
    key = build_cache_key(request, build_environment(), carried_stamp(request.source))
    folder = context.scratch / "checkpoint"
    built = _copy_earlier_build(context, key, folder) or _build(request, context, folder)
    checkpoint = built.model_copy(update={"folder": f"{key}-{uuid.uuid4().hex[:6]}"})
    if context.artifacts.is_remote:
        context.report(0.97, "Uploading the checkpoint")
    context.artifacts.keep_checkpoint(folder, checkpoint)
    return QuantizeResult(checkpoint=checkpoint)


def _copy_earlier_build(context: Context, key: str, folder: Path) -> Checkpoint | None:
    """Copy an intact build with the same cache key to `folder`, and return its description."""
    for earlier in context.artifacts.earlier_builds(f"{key}-"):
        context.artifacts.evict_for(earlier.size)
        check_space(context.scratch, earlier.size)
        context.report(0, "Copying an earlier build of the same recipe")
        if context.artifacts.copy_checkpoint(earlier, folder):
            return earlier
    return None


def _build(request: QuantizeRequest, context: Context, folder: Path) -> Checkpoint:
    context.artifacts.evict_for(2 * request.disk_bytes)  # the checkpoint, and its cached blocks
    check_space(context.scratch, request.disk_bytes)
    context.report(0, "Loading the model")
    source = fetch(request.source)
    batches = []
    if request.calibration:
        text = context.artifacts.documents(request.calibration.text)
        batches = calibration_batches(source, text, request.calibration, request.batch_tokens)
    keys = PartKeys.of(request, build_environment())
    model, tokens = StreamedModel(source), sum(batch.numel() for batch in batches)
    starved = build_checkpoint(model, request, batches, keys, context, folder, request.disk_bytes)
    del model
    add_export_metadata(folder, source, request, request.source, request.calibration)

    context.report(0.95, "Checking the export")
    checked = gate(folder, source, Destination(runtime=request.runtime), request)
    warnings = filter(None, (*_amount_warnings(request, source, tokens, context), starved))
    return Checkpoint(
        folder=folder.name,
        files=describe_files(folder),
        findings=(*checked.findings, *warnings),
        calibration_tokens=tokens,
    )


def _amount_warnings(
    request: QuantizeRequest, source: Path, tokens: int, context: Context
) -> Iterator[Finding | None]:
    if not (calibration := request.calibration):
        return
    wanted = calibration.samples * context_length(read_config(source), calibration.length)
    if tokens < wanted:
        yield warning(
            "short-calibration",
            f"The calibration text ran out after {tokens:,} of {wanted:,} tokens.",
            "Add text to calibration.data. A document gives at most calibration.length tokens.",
        )
    elif len(calibration.shares()) > 1:
        text = context.artifacts.documents(calibration.text)
        if short := sources_that_run_short(source, text, calibration):
            yield warning(
                "short-calibration",
                f"The calibration text of {', '.join(short)} gave under half of its share of the "
                "tokens, and the other sources filled in.",
                "Add text to that source, or lower its weight.",
            )
    if ALGORITHMS[request.algorithm].rounding.needs_text:
        yield too_few_tokens(tokens, read_structure(source))
