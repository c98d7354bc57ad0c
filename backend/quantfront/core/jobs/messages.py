"""What the service asks of a worker, and what the worker answers."""

from typing import Annotated, Literal

from pydantic import Field

from quantfront.core.base import Finding, Frozen, digest
from quantfront.core.checkpoints.integration import Verification
from quantfront.core.checkpoints.model_summary import MemoryUse
from quantfront.core.deployment.cost import Cost
from quantfront.core.deployment.destination import Destination
from quantfront.core.deployment.modelopt_rules import ShippedRecipe
from quantfront.core.deployment.resolved_recipe import ResolvedRecipe
from quantfront.core.deployment.runtimes import RuntimeName
from quantfront.core.deployment.target import Deployment, Workload
from quantfront.core.evaluation.benchmark import Benchmark, VerdictPolicy
from quantfront.core.evaluation.outcomes import ChunkRef, Evaluation, Purpose, Screen
from quantfront.core.evaluation.serving import ScoredRound, Served, Servers
from quantfront.core.jobs.needs import BASE_BATCH_TOKENS
from quantfront.core.quantization.calibration import Calibration
from quantfront.core.quantization.calibration_amount import SamplingSize
from quantfront.core.quantization.formats import FormatName
from quantfront.core.quantization.recipe import Recipe
from quantfront.core.search.sensitivity import Sensitivity
from quantfront.core.search.spec import ModelSource
from quantfront.core.structure import ModuleFamily, Structure

StepKind = Literal[
    "structure",
    "profile",
    "sample",
    "sensitivity",
    "quantize",
    "admit",
    "evaluate",
    "serve",
    "verify",
]


class StoredFile(Frozen):
    """One file of a checkpoint, as it was when the checkpoint was stored."""

    size: int = Field(description="The file's size in bytes.")
    sha256: str = Field(description="The SHA-256 digest of the file's content.")


class Checkpoint(Frozen):
    """A stored checkpoint: its files, and what the checks on it found."""

    folder: str  # its name in the artifact store
    files: dict[str, StoredFile]
    findings: tuple[Finding, ...]
    calibration_tokens: int | None  # None if it was made elsewhere

    @property
    def digest(self) -> str:
        return digest(self.files)

    @property
    def size(self) -> int:
        """The bytes of all its files."""
        return sum(file.size for file in self.files.values())


class StructureRequest(Frozen):
    """Describe a model's modules from the text of its config.json, for a cost estimate."""

    kind: Literal["structure"] = "structure"
    config: str


class ProfileRequest(Frozen):
    """Read the modules and shapes of a search's model, and fix its lm-eval tasks by digest."""

    kind: Literal["profile"] = "profile"
    source: ModelSource
    tasks: tuple[Benchmark, ...] = ()  # the lm-eval tasks to load and pin
    baseline_results: str | None = None


class SampleRequest(Frozen):
    """Get general text: what the model writes itself, and the built-in text."""

    kind: Literal["sample"] = "sample"
    source: ModelSource
    size: SamplingSize | None  # None if the model is too large to generate on any worker
    length: int  # of a calibration sample
    tokens: int  # in the default calibration mix; 0 if the spec names its own data
    scored: tuple[str, ...]  # the digests of the benchmarks' text, which must be avoided


class _Calibrating(Frozen):
    # Per forward pass. Set when a slot claims the job, and halved after running out of memory.
    batch_tokens: int = BASE_BATCH_TOKENS


class SensitivityRequest(_Calibrating):
    """Score the KL that each fused group adds in each format."""

    kind: Literal["sensitivity"] = "sensitivity"
    source: ModelSource
    groups: dict[str, str]  # each quantizable module's fused group
    formats: tuple[FormatName, ...]
    calibration: Calibration
    group_size: int | None = None
    earlier_work: str | None = None  # a folder that may hold AutoQuantize's state


class QuantizeRequest(_Calibrating, ResolvedRecipe):
    """Build, export and check the checkpoint of a resolved recipe."""

    kind: Literal["quantize"] = "quantize"
    source: ModelSource
    calibration: Calibration | None
    disk_bytes: int = 0  # free space that the export needs
    runtime: RuntimeName = "vllm"  # the export is checked against this runtime's loading rules


class ExternalSource(Frozen):
    """Where a checkpoint that was made elsewhere is copied from."""

    folder: str
    fingerprint: str
    within: tuple[str, ...] | None  # the folders that its symlinks may point into; None allows any
    fp8_cache: bool
    # The recipe that the checkpoint seems to follow, which the planner then need not build.
    likeness: Recipe | None = None


class AdmitRequest(Frozen):
    """Copy a checkpoint that was made elsewhere into the store, check it and price it."""

    kind: Literal["admit"] = "admit"
    source: ModelSource
    origin: ExternalSource
    deployment: Deployment


class RoundRequest(Frozen):
    """One round of a benchmark. Round 0 is the first; later ones are reruns."""

    benchmark: Benchmark
    index: int


class InRuntime(Frozen):
    """Which of a job's benchmarks are scored in inference servers, and how those are started."""

    benchmarks: tuple[str, ...]
    servers: Servers
    destination: Destination
    fp8_cache: bool
    nonce: str  # keeps one search's answers from the baseline's endpoint apart from another's


class Traces(Frozen):
    """The baseline's first answers to a generative benchmark, for the KL screen."""

    benchmark: Benchmark
    chunk: ChunkRef


class EvaluateRequest(Frozen):
    """Score the baseline and a checkpoint on some rounds. Without any, only screen it."""

    kind: Literal["evaluate"] = "evaluate"
    source: ModelSource
    checkpoint: Checkpoint | None  # None scores the baseline alone
    rounds: tuple[RoundRequest, ...]  # in the order to score them
    general_text: str | None = None  # the digest of the passages to measure general KL on
    purpose: Purpose
    stop_by: VerdictPolicy | None = None  # if set, run the KL screen and stop early on a failure
    kl_ceiling: float | None = None  # the screen also stops a checkpoint whose KL is above this
    traces: tuple[Traces, ...] = ()
    in_runtime: InRuntime | None = None  # the reference loader scores the other benchmarks


class ServedRoundRequest(RoundRequest):
    purpose: Purpose


class ServeRequest(Frozen):
    """Score and time a candidate and its baseline in real inference servers."""

    kind: Literal["serve"] = "serve"
    source: ModelSource
    checkpoint: Checkpoint
    servers: Servers
    destination: Destination
    fp8_cache: bool
    rounds: tuple[ServedRoundRequest, ...]
    workload: Workload | None  # None measures no speed
    nonce: str  # keeps this server check's cached answers apart from other checks'
    continues: int | None = None  # the id of the earlier server check that these rounds extend


class VerifyRequest(Frozen):
    """Check that a checkpoint's quantization takes effect, in the reference loader and a server."""

    kind: Literal["verify"] = "verify"
    folder: str
    fingerprint: str
    source: ModelSource | None
    servers: Servers | None
    destination: Destination
    fp8_cache: bool
    quantized_matrices: int
    memory: MemoryUse


class ReadTask(Frozen):
    """A loaded lm-eval task, with digests that fix its prompts and definition.

    A task group that has no overall score gives one of these for each task in the group.
    """

    asked: str  # the name in the request
    benchmark: Benchmark


class ProfileResult(Frozen):
    kind: Literal["profile"] = "profile"
    structure: Structure
    shipped: tuple[ShippedRecipe, ...] = ()
    tasks: tuple[ReadTask, ...] = ()


class SampleResult(Frozen):
    """The digests of stored text. Each is None if there is no such text."""

    kind: Literal["sample"] = "sample"
    sampled: str | None = None
    built_in: str | None = None
    held_out: str | None = None  # the model's own passages, as tokens, for general KL
    sampled_tokens: int = 0
    length: int | None = None  # of a calibration sample, within the model's context


class SensitivityResult(Frozen):
    kind: Literal["sensitivity"] = "sensitivity"
    sensitivity: Sensitivity


class QuantizeResult(Frozen):
    kind: Literal["quantize"] = "quantize"
    checkpoint: Checkpoint


class Admitted(Frozen):
    """The cost and the share of each format in a checkpoint that was made elsewhere."""

    cost: Cost
    coverage: dict[str, float]
    families: dict[ModuleFamily, dict[str, float]] = {}


class AdmitResult(Frozen):
    kind: Literal["admit"] = "admit"
    checkpoint: Checkpoint
    admitted: Admitted | None  # None if the checkpoint failed a check


class RoundResult(Frozen):
    baseline: Evaluation
    candidate: Evaluation


class EvaluateResult(Frozen):
    kind: Literal["evaluate"] = "evaluate"
    source_folder: str
    # In the request's order. A round that an early stop spared is None, or left off the end.
    rounds: tuple[RoundResult | None, ...]
    served: Served | None = None  # set if the checkpoint was scored in a server
    screen: Screen | None = None
    findings: tuple[Finding, ...] = ()  # about the baseline, or a check that the checkpoint failed


class ServeResult(Frozen):
    kind: Literal["serve"] = "serve"
    served: Served
    rounds: tuple[ScoredRound, ...] = ()


class VerifyResult(Frozen):
    kind: Literal["verify"] = "verify"
    verification: Verification


class StepFailure(Frozen):
    kind: Literal["failure"] = "failure"
    message: str
    out_of_memory: bool = False


class Progress(Frozen):
    fraction: float
    message: str
    rate: float | None = None  # the recent gain in `fraction` each second, once it is measured


StepRequest = Annotated[
    StructureRequest
    | ProfileRequest
    | SampleRequest
    | SensitivityRequest
    | QuantizeRequest
    | AdmitRequest
    | EvaluateRequest
    | ServeRequest
    | VerifyRequest,
    Field(discriminator="kind"),
]
StepResult = (
    ProfileResult
    | SampleResult
    | SensitivityResult
    | QuantizeResult
    | AdmitResult
    | EvaluateResult
    | ServeResult
    | VerifyResult
)
StepAnswer = Annotated[StepResult | StepFailure, Field(discriminator="kind")]


def with_smaller_batch(request: StepRequest) -> StepRequest | None:
    """A copy of the request with half the calibration batch, to retry after running out of memory.

    Returns None if the request has no batches, or if its batch is already one sample. A request to
    sample text whose batch cannot shrink falls back to the built-in text.
    """
    if isinstance(request, SampleRequest) and request.size:
        return request.model_copy(update={"size": request.size.halved()})
    if not isinstance(request, SensitivityRequest | QuantizeRequest) or not request.calibration:
        return None
    length = request.calibration.length
    samples = min(request.batch_tokens // length, request.calibration.samples)
    return (
        request.model_copy(update={"batch_tokens": samples // 2 * length}) if samples > 1 else None
    )
