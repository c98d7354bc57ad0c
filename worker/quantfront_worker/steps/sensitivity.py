"""Score, once, how much each fused group suffers in each format."""

from quantfront.core.allocation import Sensitivity
from quantfront.core.base import digest
from quantfront.core.steps import SensitivityRequest, SensitivityResult
from quantfront.formats.model_source import fetch
from quantfront.store.artifacts import write_once
from quantfront_worker.engine.autoquantize import score_sensitivity
from quantfront_worker.engine.models import engine_key, load_source
from quantfront_worker.engine.tokens import calibration_batches
from quantfront_worker.steps.context import Context


def run(request: SensitivityRequest, context: Context) -> SensitivityResult:
    stored = context.artifacts.sensitivity_file(digest(request, engine_key()))
    if not stored.exists():
        context.report(0, "Loading the model")
        folder = fetch(request.source)
        text = context.artifacts.documents(request.calibration.text)
        batches = calibration_batches(folder, text, request.calibration, request.batch_tokens)
        sensitivity = score_sensitivity(
            load_source(folder),
            request.groups,
            request.formats,
            batches,
            context.report,
            request.group_size,
        )
        write_once(stored, sensitivity.model_dump_json())
    return SensitivityResult(sensitivity=Sensitivity.model_validate_json(stored.read_bytes()))
