"""Specs, their previews, cost plans and surveys of earlier work."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from quantfront.core.base import Finding, Frozen, Name, Section
from quantfront.core.deployment.cost import Cost
from quantfront.core.deployment.gpu_description import GpuChoice
from quantfront.core.deployment.runtimes import RuntimeName
from quantfront.core.deployment.target import Workload
from quantfront.core.quantization.algorithms import Algorithm
from quantfront.core.quantization.formats import CheckpointFormat, FormatName, KvCache
from quantfront.core.quantization.releases import BaselineFormat
from quantfront.core.search.spec import Target
from quantfront.core.structure import ModuleFamily
from quantfront.schemas.common import View
from quantfront.schemas.recipes import FirstGuess

SurveyEntryKind = Literal["export", "recipe", "results", "state", "unrecognised"]


class WorkNeeds(View):
    """The least that a worker needs for one kind of work, streamed block by block. An estimate."""

    device: Literal["gpu", "cpu"] = Field(
        description="What the figures are for: the kind of slot online that would take the work, "
        "or a GPU if no worker is online."
    )
    device_bytes: int = Field(
        description="The memory of the device that computes, and so the least `--memory-gb`."
    )
    host_bytes: int = Field(description="The main memory. On a CPU it is the same memory.")
    disk_bytes: int = Field(
        description="The disk space: any download of the model and, for a build, the checkpoint, "
        "the cache of built blocks and the activations that wait on disk."
    )
    download_bytes: int = Field(description="The part of `disk_bytes` that is the download.")
    worker: str | None = Field(description="A slot online that can do the work, if there is one.")
    obstacle: str | None = Field(description="Why no worker online can do the work, if none can.")


class PlannedCalibration(View):
    """The calibration that a search would use, on the workers online."""

    samples: int = Field(description="How many samples would be drawn.")
    length: int = Field(description="Tokens in each sample.")
    general_text: Literal["self-sampled", "built-in"] | None = Field(
        description="What is mixed with the benchmarks' held-out text: the model's own text, or "
        "built-in text if no worker can hold the model. Null if the spec names its own data."
    )
    sampling: WorkNeeds = Field(description="What the model needs to write its own text.")
    description: str = Field(description="The same in words.")


class Plan(Cost):
    """A cost plan: what a recipe would quantize and cost, estimated from the model's config."""

    ok: bool = Field(
        description="True if the recipe can be built, which means that no finding is an error."
    )
    findings: tuple[Finding, ...] = Field(
        description="Errors and warnings about the recipe for this model and runtime."
    )
    recipe: str = Field(description="The recipe's name.")
    source: str = Field(
        description="The baseline's name, such as BF16 or MXFP4 release. For a source that cannot "
        "be a baseline, how it is quantized."
    )
    baseline_format: BaselineFormat = Field(
        description="The format of the baseline, which is the model as released. Of several "
        "formats, the one that holds the most weights."
    )
    build: WorkNeeds = Field(description="What building the recipe needs, apart from serving it.")
    calibration: PlannedCalibration = Field(description="The text to calibrate on.")
    sensitivity: WorkNeeds = Field(description="What scoring the layers' sensitivity needs.")
    scoring: WorkNeeds = Field(description="What scoring a benchmark by likelihood needs.")
    generation: WorkNeeds = Field(
        description="What a benchmark that generates its answers needs, unless it is run in a "
        "server. It is not streamed: the baseline's weights stay on the device, packed if need be."
    )
    parameters: int = Field(description="The model's parameter count.")
    active_parameters: int = Field(description="How many parameters are used for each token.")
    coverage: dict[ModuleFamily, dict[FormatName, int]] = Field(
        description="For each module family, the number of weights in each format."
    )
    algorithm: Algorithm = Field(description="The calibration algorithm.")
    group_size: int | None = Field(
        description="How many weights share a scale, for formats with a choice of group size."
    )
    symmetric: bool = Field(
        default=True, description="False if weight-only integers have a zero point for each group."
    )
    kv_cache: KvCache = Field(description="The KV cache's format.")
    dialect: CheckpointFormat = Field(
        description="The checkpoint format that the export would be written in."
    )
    runtime: RuntimeName = Field(description="The runtime that the plan is for.")
    gpu: GpuChoice | None = Field(description="The GPU that the plan is for.")
    tensor_parallel: int = Field(description="The tensor-parallel size.")
    workload: Workload = Field(
        description="The request lengths and batch size that times are estimated for."
    )
    unquantized: Cost | None = Field(
        description="The same estimates for the model as released. Null if it cannot be a baseline."
    )


class SurveyEntry(View):
    """A file or folder that was found in a folder of earlier quantization work."""

    path: str = Field(description="The path within the surveyed folder.")
    kind: SurveyEntryKind = Field(
        description="What the file or folder is. `state` is AutoQuantize's saved sensitivity "
        "scores."
    )
    detail: str = Field(description="What the file or folder holds, or why a search cannot use it.")


class Survey(View):
    """What a folder of earlier quantization work holds."""

    folder: str = Field(description="The folder that was surveyed.")
    finds: list[SurveyEntry] = Field(description="An entry for each file or folder that was found.")


class Preview(View):
    """What a search would start with, worked out without starting it."""

    ok: bool = Field(
        description="True if the standard recipe for the spec's main number format can be built "
        "for this model."
    )
    findings: tuple[Finding, ...] = Field(description="Errors and warnings about the spec.")
    target: Target = Field(
        description="The spec's objective, benchmarks and deployment, with defaults filled in."
    )
    decides: list[str] = Field(
        default=[], description="For each benchmark, a sentence on the limits that it can decide."
    )
    plans: list[Plan] = Field(
        description="Estimated costs of the main format's standard recipe, of plain FP8 for "
        "comparison, and of the spec's own recipes."
    )
    earlier_work: Survey | None = Field(
        description="What the spec's `earlier_work` folder holds, if it names one."
    )
    first_guesses: list[FirstGuess] = Field(
        default=[],
        description="The recipes that passed in earlier searches on a model of the same structure, "
        "and that the planner would begin with.",
    )


class SpecForms(View):
    """One spec, as both JSON and YAML."""

    spec: dict[str, Any] = Field(description="The spec as a JSON object.")
    yaml: str = Field(description="The spec as YAML text.")


class Upload(View):
    """A benchmark file that was uploaded."""

    path: str = Field(
        description="The file's path on the server. Use it as a benchmark's name in a spec."
    )


class SpecInOneForm(Frozen):
    """A spec to convert, given as either JSON or YAML."""

    spec: dict[str, Any] | None = Field(default=None, description="The spec as a JSON object.")
    yaml: str | None = Field(default=None, description="The spec as YAML text.")

    @model_validator(mode="after")
    def _has_exactly_one_form(self) -> Self:
        if (self.spec is None) == (self.yaml is None):
            raise ValueError("give either `spec` or `yaml`")
        return self


class NewSurvey(Section):
    """A request to list what a folder of earlier quantization work holds."""

    path: Name = Field(description="The folder on the server.")
