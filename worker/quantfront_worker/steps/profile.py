"""Describe a model's structure from its config alone, and find ModelOpt's recipes for it."""

from quantfront.core.steps import ProfileRequest, ProfileResult
from quantfront.formats.model_source import fetch
from quantfront.formats.modelopt_reader import shipped_for
from quantfront_worker.engine.models import read_config
from quantfront_worker.engine.structure import read_structure
from quantfront_worker.steps.context import Context


def run(request: ProfileRequest, context: Context) -> ProfileResult:
    context.report(0.5, "Reading the model's structure")
    folder = fetch(request.source, config_only=True)
    structure = read_structure(folder)
    model_type = read_config(folder).model_type
    types = [model_type, model_type.removesuffix("_text")]
    shipped = shipped_for(request.source.name, types, structure)
    return ProfileResult(structure=structure, shipped=shipped)
