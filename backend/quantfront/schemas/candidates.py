"""Candidates, the requests that add them, and decisions on them."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from quantfront.core.base import Finding, Frozen, Name, Section, absent
from quantfront.core.checkpoints.checks.against_recipe import FaultKind
from quantfront.core.deployment.cost import Cost
from quantfront.core.deployment.objective import FigureName
from quantfront.core.deployment.promotion_target import TargetName
from quantfront.core.deployment.resolved_recipe import BuildSettings
from quantfront.core.evaluation.serving import Served
from quantfront.core.evaluation.speed import SpeedReport
from quantfront.core.evaluation.verdict import BenchmarkResult, Verdict
from quantfront.core.search.recipe_spec import NamedRecipe
from quantfront.core.states import Action, Selection, Stage, Standing
from quantfront.core.structure import ModuleFamily
from quantfront.schemas.common import FigureValue, Text, View

AdmissionOutcome = Literal["added", "repeated", "refused", "skipped", "pending"]
EvidenceKind = Literal["simulated", "served", "imported"]


class Decision(View):
    """A person's recorded decision to promote, rerun or reject a candidate."""

    action: Action = Field(description="What was decided.")
    target: str | None = Field(default=None, description="What a promotion is for.")
    author: str = Field(description="The user who decided.")
    reason: str = Field(description="The reason that the user gave.")
    override: bool = Field(
        description="True if an admin promoted the candidate without a passing verdict."
    )
    acknowledged: tuple[str, ...] = Field(
        description="What could not be verified about the candidate's scores, and the user "
        "accepted in promoting it."
    )
    verdict: Verdict | None = Field(
        description="The candidate's verdict when the decision was made."
    )
    figures: dict[str, float] = Field(
        default={}, description="The candidate's reported cost figures when the decision was made."
    )
    stale: bool = Field(
        description="True if the scores, the reported figures or the checkpoint's location have "
        "changed since the decision."
    )
    created_at: datetime = Field(description="When the decision was made.")


class AnswerCost(View):
    """The cost of generating a whole answer, since a quantized model may write longer ones.

    It is taken on the benchmark where the candidate's answers grew most against the baseline's.
    """

    benchmark: str = Field(description="The benchmark's name.")
    length_ratio: float = Field(
        description="The length of the candidate's answers divided by that of the baseline's."
    )
    cost: float | None = Field(
        description="The cost per token times the output tokens per answer. Null if either is "
        "unknown."
    )
    cost_ratio: float | None = Field(
        description="The candidate's cost per answer divided by the baseline's."
    )


class Candidate(View):
    """One version of the model in a search, with its cost, scores, verdict and decisions."""

    id: int = Field(description="The candidate's id.")
    search_id: int = Field(description="The id of the candidate's search.")
    name: str = Field(description="A short name, usually made from the recipe.")
    selection: Selection = Field(
        description="How the recipe was chosen, or where the candidate came from."
    )
    reason: str = Field(description="Why the candidate was tried.")
    stage: Stage = Field(
        description="Whether building and scoring the candidate has started and, if not, why."
    )
    author: str | None = Field(
        description="The user who added the candidate. Null if the planner did."
    )
    parent_id: int | None = Field(
        description="The id of the candidate that this one was derived from."
    )
    axis: str | None = Field(
        description="The recipe setting that differs from the parent candidate's."
    )
    coverage: dict[str, float] = Field(
        description="The share of the decoder's weights in each format."
    )
    families: dict[ModuleFamily, dict[str, float]] = Field(
        default={}, description="For each module family, the share of its weights in each format."
    )
    bits: float | None = Field(
        description="The average bits per decoder weight that is read for a token, block scales "
        "included."
    )
    active_bytes: int | None = Field(
        description="Bytes read for each decoded token. Null for an imported candidate."
    )
    cost: float | None = Field(
        description="The cost by the search's objective: bytes, milliseconds or a weighted sum. "
        "Null until users report every measurement that the objective needs."
    )
    estimates: Cost | None = Field(
        description="The estimated sizes and times. Null for an imported candidate."
    )
    reported: dict[str, float] = Field(
        description="Cost figures that users measured and reported, by name."
    )
    per_answer: AnswerCost | None = Field(
        description="The cost of a whole answer. Null without a generative benchmark."
    )
    setup: BuildSettings | None = Field(
        description="The settings that the checkpoint is built with. Null if it was made elsewhere."
    )
    calibration_tokens: int | None = Field(
        description="How many tokens were used for calibration. 0 if the recipe needs none."
    )
    checkpoint_path: str | None = Field(
        description="The checkpoint's folder. Null until it is built, and after it is pruned."
    )
    pruned: bool = Field(description="True if the weights were deleted to free disk space.")
    files_problem: str | None = Field(
        default=None,
        description="Says which checkpoint file is missing or changed. Only the promoted and the "
        "recommended candidate are checked.",
    )
    checkpoint_digest: str | None = Field(
        description="A SHA-256 digest that identifies the checkpoint's files."
    )
    findings: tuple[Finding, ...] = Field(
        description="Errors and warnings about the recipe, the checkpoint, its scores and its "
        "serving."
    )
    fault: FaultKind | None = Field(
        description="What is at fault, if anything: the checkpoint's files, a recipe that the "
        "runtime cannot load, or the deployment that served it."
    )
    serve_command: str | None = Field(
        description="A shell command that serves the checkpoint in the search's runtime."
    )
    served: Served | None = Field(
        description="The result of the latest run of the checkpoint in an inference server, such "
        "as vLLM."
    )
    speed: SpeedReport | None = Field(
        description="The speed that was measured in an inference server."
    )
    verdict: Verdict | None = Field(
        description="Whether the accuracy loss is within the limits. Null until that is judged."
    )
    verdict_reason: str = Field(
        description="The evidence for the verdict, or why there is no verdict."
    )
    close: bool = Field(
        description="True if the verdict is a close call: a drop's confidence interval contains "
        "the accuracy limit, or is unknown."
    )
    confirmed: bool = Field(
        description="True if the candidate passed again, on every benchmark, on items that "
        "played no part in choosing it."
    )
    general_kl: float | None = Field(
        description="The KL divergence from the baseline on text that the baseline wrote itself, "
        "and that is never calibrated on. Null if it was not measured. It grants no pass."
    )
    kl: float | None = Field(
        description="The KL divergence from the baseline, measured before the benchmarks to stop "
        "a collapsed model early. A low value is not enough to pass."
    )
    trace_kl: float | None = Field(
        default=None,
        description="The KL divergence from the baseline on the baseline's own answers to "
        "generative benchmarks. Null if it was not measured. It grants no pass.",
    )
    screened_out: bool = Field(
        default=False,
        description="True if the candidate was not scored because its KL divergence is too high.",
    )
    evidence_kind: EvidenceKind = Field(
        description="Where the scores come from: Quantfront's own PyTorch loader (`simulated`), "
        "an inference server (`served`) or files of results (`imported`)."
    )
    unverified: tuple[str, ...] = Field(
        description="What could not be verified about the scores. `accuracy` means that every drop "
        "is under its limit, but an interval is too wide for a pass. To promote the candidate in "
        "spite of these, set `acknowledge`."
    )
    unverified_reason: str = Field(
        default="", description="Why a promotion needs `acknowledge`. Empty if it does not."
    )
    benchmarks: tuple[BenchmarkResult, ...] = Field(description="The result on each benchmark.")
    scored_on: tuple[str, ...] = Field(
        description="Each device and dtype, or server, that the scores were computed on."
    )
    awaits_imports: tuple[str, ...] = Field(
        default=(),
        description="The imported benchmarks whose results the candidate lacks, if it passes "
        "all the others.",
    )
    limiting_benchmark: str | None = Field(
        description="The benchmark whose drop is the largest share of its limit."
    )
    on_frontier: bool = Field(
        description="True if no other candidate is both cheaper and more accurate."
    )
    decision: Standing | None = Field(
        description="Whether the candidate is promoted, replaced by a later promotion, or rejected."
    )
    promoted_for: list[str] = Field(
        default=[], description="The targets for which the candidate is promoted now."
    )
    default_target: str = Field(
        default="",
        description="The target of a promotion that names none: the search's runtime and GPU.",
    )
    decisions: list[Decision] = Field(description="Every decision on the candidate.")
    evidence: str = Field(
        description="A version tag of the candidate's scores, like an ETag. Send it back with a "
        "decision, which is refused if they have changed."
    )
    obstacles: dict[Action, list[str]] = Field(
        description="For each of promote, rerun and reject, the reasons why it would be refused "
        "now. Those of promote are for the default target."
    )
    approve_obstacle: str | None = Field(
        default=None,
        description="Why a request to approve building this candidate would be refused. Null if "
        "it would be accepted.",
    )
    can_override: bool = Field(
        description="True if an admin can use `override` to lift a reason for refusing to "
        "promote the candidate."
    )
    rerun_items: int = Field(description="How many more items or passages a rerun would score.")
    job_ids: list[int] = Field(description="The ids of the candidate's jobs.")


class Admission(View):
    """What became of a recipe or checkpoint that was added to a search."""

    candidate_id: int | None = Field(
        description="The candidate's id. Null while the recipe waits for an analysis of the model."
    )
    name: str = Field(default="", description="The name of the recipe that was asked for.")
    outcome: AdmissionOutcome = Field(
        default="added",
        description="What happened to the recipe. A `skipped` one is built only if it is approved.",
    )
    repeat: bool = Field(description="True if the search already had this candidate.")
    message: str = Field(description="The outcome and its reason, in words.")
    findings: tuple[Finding, ...] = Field(description="Errors and warnings about the recipe.")


class DecisionOptions(Frozen):
    """The reason for a decision, and the conditions on which a promotion is made."""

    reason: Text = Field(default="", description="Why you decided so.")
    override: bool = Field(
        default=False,
        description="Promote without a passing verdict. This needs an admin and a reason.",
    )
    acknowledge: bool = Field(
        default=False,
        description="Promote although some things about the scores could not be verified. The "
        "candidate's `unverified` field lists them.",
    )
    replaces: int | None = Field(
        default=None,
        description="Promote only if the latest promotion, of the target or of the whole model, "
        "is of the candidate with this id. 0 means that there must be none.",
    )


class NewDecision(DecisionOptions):
    """A request to promote, rerun or reject a candidate."""

    action: Action = Field(description="What to do with the candidate.")
    evidence: Text = Field(description="The candidate's `evidence` field, as you last read it.")
    target: TargetName | None = Field(
        default=None,
        exclude_if=absent(None),
        description="What a promotion is for. It replaces only the model's promotion for the same "
        "target. The default is the search's runtime and GPU, as in `vllm-h100`.",
    )


class NewCandidate(Frozen):
    """A request to build and score a recipe in a search."""

    recipe: NamedRecipe = Field(description="The recipe, or the name of a built-in one.")
    reason: Text = Field(default="", description="Why you want to try the recipe.")


class NewCheckpoint(Section):
    """A request to score, in a search, a checkpoint that was quantized elsewhere."""

    path: Name = Field(
        description="The checkpoint's folder on the server. It is copied, and never changed."
    )
    name: Name | None = Field(
        default=None, description="A name for the candidate. The default is the folder's name."
    )
    reason: Text = Field(default="", description="Why you want to try the checkpoint.")


class ReportedFigures(Frozen):
    """Cost figures that you measured for a candidate. They replace all earlier ones."""

    figures: dict[FigureName, FigureValue] = Field(
        max_length=32, description="The figures by name, such as `p99_ms`."
    )


class FigureChanges(Frozen):
    """Changes to some of a candidate's reported cost figures."""

    figures: dict[FigureName, FigureValue | None] = Field(
        default={},
        max_length=32,
        description="New values by name. Null removes a figure, and figures that are not named "
        "stay.",
    )
