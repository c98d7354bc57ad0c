"""Describe a structure from the text of a config, for a plan."""

from quantfront.core.steps import ProfileResult, StructureRequest
from quantfront_worker.engine.structure import read_structure
from quantfront_worker.steps.context import Context


def run(request: StructureRequest, context: Context) -> ProfileResult:
    context.report(0.5, "Reading the model's structure")
    (context.scratch / "config.json").write_text(request.config, encoding="utf-8")
    return ProfileResult(structure=read_structure(context.scratch))
