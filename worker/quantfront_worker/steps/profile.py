"""Describe a model's structure from its config alone."""

from quantfront.core.steps import ProfileRequest, ProfileResult
from quantfront.formats.model_source import fetch
from quantfront_worker.engine.structure import read_structure
from quantfront_worker.steps.context import Context


def run(request: ProfileRequest, context: Context) -> ProfileResult:
    context.report(0.5, "Reading the model's structure")
    return ProfileResult(structure=read_structure(fetch(request.source, config_only=True)))
