"""What the service asks of a worker, and what the worker answers."""

from typing import Annotated, Literal

from pydantic import Field

from quantfront.core.allocation import Sensitivity
from quantfront.core.base import Finding, Frozen, digest
from quantfront.core.evidence import Evaluation, Purpose
from quantfront.core.number_formats import FormatName
from quantfront.core.recipe import Calibration
from quantfront.core.spec import Benchmark, ModelSource
from quantfront.core.structure import Structure

StepKind = Literal["profile", "sensitivity", "quantize", "evaluate"]


class StoredFile(Frozen):
    size: int
    sha256: str


class Checkpoint(Frozen):
    folder: str  # its name among the artifacts
    files: dict[str, StoredFile]
    findings: tuple[Finding, ...]
    calibration_tokens: int

    @property
    def digest(self) -> str:
        return digest(self.files)


class ProfileRequest(Frozen):
    kind: Literal["profile"] = "profile"
    source: ModelSource


class SensitivityRequest(Frozen):
    kind: Literal["sensitivity"] = "sensitivity"
    source: ModelSource
    groups: dict[str, str]  # each quantizable module's fused group
    formats: tuple[FormatName, ...]
    calibration: Calibration


class QuantizeRequest(Frozen):
    kind: Literal["quantize"] = "quantize"
    source: ModelSource
    formats: dict[str, FormatName]
    calibration: Calibration | None


class RoundRequest(Frozen):
    benchmark: Benchmark
    index: int


class EvaluateRequest(Frozen):
    kind: Literal["evaluate"] = "evaluate"
    source: ModelSource
    checkpoint: Checkpoint | None  # None scores the baseline alone
    rounds: tuple[RoundRequest, ...]
    purpose: Purpose


class ProfileResult(Frozen):
    kind: Literal["profile"] = "profile"
    structure: Structure


class SensitivityResult(Frozen):
    kind: Literal["sensitivity"] = "sensitivity"
    sensitivity: Sensitivity


class QuantizeResult(Frozen):
    kind: Literal["quantize"] = "quantize"
    checkpoint: Checkpoint


class RoundResult(Frozen):
    baseline: Evaluation
    candidate: Evaluation


class EvaluateResult(Frozen):
    kind: Literal["evaluate"] = "evaluate"
    source_folder: str
    rounds: tuple[RoundResult, ...]


class StepFailure(Frozen):
    kind: Literal["failure"] = "failure"
    message: str


class Progress(Frozen):
    fraction: float
    message: str


StepRequest = Annotated[
    ProfileRequest | SensitivityRequest | QuantizeRequest | EvaluateRequest,
    Field(discriminator="kind"),
]
StepResult = ProfileResult | SensitivityResult | QuantizeResult | EvaluateResult
StepAnswer = Annotated[StepResult | StepFailure, Field(discriminator="kind")]
