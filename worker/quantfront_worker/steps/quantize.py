"""Calibrate, export and gate one checkpoint."""

import shutil
import uuid

from quantfront.core.base import digest
from quantfront.core.gates import gate_checkpoint
from quantfront.core.steps import Checkpoint, QuantizeRequest, QuantizeResult
from quantfront.formats.model_source import companion_files, fetch
from quantfront.store.artifacts import Artifacts, describe_files, write_once
from quantfront_worker.engine.loader import describe_modules
from quantfront_worker.engine.models import engine_key, load_source
from quantfront_worker.engine.quantizer import export, quantize
from quantfront_worker.engine.tokens import calibration_batches
from quantfront_worker.steps.context import Context


def run(request: QuantizeRequest, context: Context) -> QuantizeResult:
    key = digest(request, engine_key())[:16]
    if checkpoint := _built_before(context.artifacts, key):
        context.report(1, f"Reusing {checkpoint.folder}")
        return QuantizeResult(checkpoint=checkpoint)

    context.report(0, "Loading the model")
    source = fetch(request.source)
    model = load_source(source)
    batches = []
    if calibration := request.calibration:
        batches = calibration_batches(source, context.artifacts.text(calibration.text), calibration)
    quantize(model, request.formats, batches, context.report)

    context.report(0.8, "Exporting")
    draft = context.scratch / "checkpoint"
    export(model, draft)
    for name in companion_files(source):  # ModelOpt writes no tokenizer
        (draft / name).parent.mkdir(exist_ok=True)
        shutil.copyfile(source / name, draft / name)

    context.report(0.9, "Checking the export")
    checkpoint = Checkpoint(
        folder=f"{key}-{uuid.uuid4().hex[:6]}",
        files=describe_files(draft),
        findings=gate_checkpoint(request.formats, describe_modules(draft)),
        calibration_tokens=sum(batch.numel() for batch in batches),
    )
    folder = context.artifacts.checkpoint_folder(checkpoint)
    folder.parent.mkdir(exist_ok=True)
    draft.rename(folder)
    write_once(folder.with_suffix(".json"), checkpoint.model_dump_json())
    return QuantizeResult(checkpoint=checkpoint)


def _built_before(artifacts: Artifacts, key: str) -> Checkpoint | None:
    records = sorted(artifacts.checkpoints.glob(f"{key}-*.json"))
    checkpoints = (Checkpoint.model_validate_json(record.read_bytes()) for record in records)
    return next(filter(artifacts.is_intact, checkpoints), None)
