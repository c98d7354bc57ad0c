"""The database's tables. Every change here needs a migration."""

from datetime import datetime
from typing import Literal

from sqlalchemy import (
    BigInteger,
    Double,
    ForeignKey,
    Index,
    MetaData,
    Text,
    UniqueConstraint,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from quantfront.core.base import Finding, errors_in
from quantfront.core.checkpoints.checks.against_recipe import FaultKind, fault_kind
from quantfront.core.checkpoints.integration import Outcome, Verification
from quantfront.core.checkpoints.report import Inspection
from quantfront.core.deployment.cost import Cost
from quantfront.core.deployment.modelopt_rules import ShippedRecipe
from quantfront.core.deployment.resolved_recipe import BuildSettings, ResolvedRecipe
from quantfront.core.evaluation import speed
from quantfront.core.evaluation.outcomes import Evaluation, Purpose, Screen
from quantfront.core.evaluation.serving import ScoredRound, Served, Servers
from quantfront.core.evaluation.verdict import Assessment, Verdict
from quantfront.core.imports.scores import ImportedReport
from quantfront.core.imports.verdict import ImportedVerdict
from quantfront.core.jobs.messages import Checkpoint, ExternalSource, StepKind, StepRequest
from quantfront.core.jobs.needs import Needs
from quantfront.core.jobs.scheduling import Slot
from quantfront.core.planning.recipe_drafts import RecipeDraft
from quantfront.core.quantization.recipe import Recipe
from quantfront.core.search.overview import Overview
from quantfront.core.search.sensitivity import Sensitivity
from quantfront.core.search.spec import ModelSource, Target
from quantfront.core.states import (
    Action,
    EventKind,
    JobState,
    Role,
    SearchMode,
    SearchState,
    Selection,
    Stage,
)
from quantfront.core.structure import ModuleFamily, Structure
from quantfront.store.columns import TypedJson, UtcTime, now

# A candidate's kind. "recipe" is built here from a recipe, as is the baseline of a search that
# builds. "external" is a checkpoint that was made elsewhere, and is copied and scored here.
# "imported" is only a set of scores from elsewhere, without any files.
CandidateKind = Literal["recipe", "external", "imported"]
# Without this, SQLite would give a deleted row's id to the next row, and links would mislead.
NEVER_REUSES_IDS = {"sqlite_autoincrement": True}


class Row(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        }
    )
    type_annotation_map = {str: Text, float: Double, datetime: UtcTime}

    id: Mapped[int] = mapped_column(primary_key=True, sort_order=-1)
    created_at: Mapped[datetime] = mapped_column(default=now)


class SearchRow(Row):
    """A search for the cheapest passing recipe for one model, objective and accuracy limit."""

    __tablename__ = "searches"
    __table_args__ = NEVER_REUSES_IDS

    name: Mapped[str | None]
    folded_name: Mapped[str | None]  # case-folded, for look-up
    # Running a spec resumes the search that has its fingerprint. An amendment that changes how
    # candidates are judged blanks the first one, and the spec with those changes has the second.
    fingerprint: Mapped[str] = mapped_column(index=True)
    amended_fingerprint: Mapped[str | None]
    # The settings before any job completed them, from which `amended_fingerprint` is computed.
    unread_target: Mapped[Target | None] = mapped_column(TypedJson(Target), deferred=True)
    cloned_from: Mapped[int | None]  # a search's id; that search may be deleted since
    amendments: Mapped[int] = mapped_column(default=0)  # how many were applied
    amended_at: Mapped[datetime | None]  # when one last changed how candidates are judged
    source: Mapped[ModelSource] = mapped_column(TypedJson(ModelSource))
    target: Mapped[Target] = mapped_column(TypedJson(Target))
    structure: Mapped[Structure | None] = mapped_column(TypedJson(Structure), deferred=True)
    sensitivity: Mapped[Sensitivity | None] = mapped_column(TypedJson(Sensitivity), deferred=True)
    shipped: Mapped[tuple[ShippedRecipe, ...]] = mapped_column(
        TypedJson(tuple[ShippedRecipe, ...]), default=(), deferred=True
    )
    # Recipes that people have added, and that wait for the model's structure or its sensitivity.
    drafts: Mapped[list[RecipeDraft]] = mapped_column(
        TypedJson(list[RecipeDraft]), default=list, deferred=True
    )
    mode: Mapped[SearchMode] = mapped_column(Text, default="auto")
    source_folder: Mapped[str | None]
    state: Mapped[SearchState] = mapped_column(Text, default="running")
    stop_reason: Mapped[str | None]
    headline: Mapped[str] = mapped_column(default="")
    recommended_id: Mapped[int | None]
    model: Mapped[str] = mapped_column(index=True)  # in lower case, for look-up
    owner: Mapped[str]
    # The search loop keeps `overview` and `awaits` current, so that lists read no candidates.
    overview: Mapped[Overview | None] = mapped_column(TypedJson(Overview))
    awaits: Mapped[str | None]  # what a person must do next
    archived: Mapped[bool] = mapped_column(default=False)
    # Counts the changes that the planner must see, so that an outdated plan is never applied.
    version: Mapped[int] = mapped_column(default=0)
    # Set until the planner has seen the latest change. After this time, any process may plan.
    plan_due_at: Mapped[float | None]


class CandidateRow(Row):
    """One candidate in a search: a recipe, a checkpoint made elsewhere, or imported scores."""

    __tablename__ = "candidates"
    __table_args__ = (UniqueConstraint("search_id", "identity"), NEVER_REUSES_IDS)

    search_id: Mapped[int] = mapped_column(ForeignKey("searches.id"))
    identity: Mapped[str]
    name: Mapped[str]
    selection: Mapped[Selection] = mapped_column(Text)
    reason: Mapped[str]
    parent_id: Mapped[int | None] = mapped_column(ForeignKey("candidates.id"))
    axis: Mapped[str | None]
    coverage: Mapped[dict[str, float]] = mapped_column(TypedJson(dict[str, float]))
    # Only the kind "recipe" has a recipe and a setup. An external checkpoint gets its bytes, bits
    # and cost once it has passed the gates. Imported results have none of these five.
    recipe: Mapped[Recipe | None] = mapped_column(TypedJson(Recipe), deferred=True)
    active_bytes: Mapped[int | None] = mapped_column(BigInteger)
    bits: Mapped[float | None]
    cost: Mapped[Cost | None] = mapped_column(TypedJson(Cost))
    setup: Mapped[BuildSettings | None] = mapped_column(TypedJson(BuildSettings))
    # The share of each module family's weights in each format, by the format's label.
    families: Mapped[dict[ModuleFamily, dict[str, float]] | None] = mapped_column(
        TypedJson(dict[ModuleFamily, dict[str, float]])
    )
    # The recipe as it was resolved when the row was added. Null in rows from before revision 0006.
    resolved_recipe: Mapped[ResolvedRecipe | None] = mapped_column(
        TypedJson(ResolvedRecipe), deferred=True
    )
    estimate: Mapped[float]  # the estimated cost, in the unit of the search's objective
    reported: Mapped[dict[str, float]] = mapped_column(TypedJson(dict[str, float]), default=dict)
    findings: Mapped[tuple[Finding, ...]] = mapped_column(
        TypedJson(tuple[Finding, ...]), default=()
    )
    stage: Mapped[Stage] = mapped_column(Text, default="started")
    author: Mapped[str | None]  # None if the planner proposed the candidate
    # If set, the candidate is built even if it costs more than the cheapest pass.
    exempt: Mapped[bool] = mapped_column(default=False)
    checkpoint: Mapped[Checkpoint | None] = mapped_column(TypedJson(Checkpoint))
    assessment: Mapped[Assessment | None] = mapped_column(TypedJson(Assessment))
    screen: Mapped[Screen | None] = mapped_column(TypedJson(Screen))
    location: Mapped[str | None]  # where the importer said that the checkpoint is
    origin: Mapped[ExternalSource | None] = mapped_column(TypedJson(ExternalSource))
    # The result of the latest check in an inference server that reached a conclusion.
    served: Mapped[Served | None] = mapped_column(TypedJson(Served))
    speeds: Mapped[speed.Speeds | None] = mapped_column(TypedJson(speed.Speeds))
    pruned: Mapped[bool] = mapped_column(default=False)
    # An ETag. It changes with every evaluation and decision, so that a stale decision is refused.
    evidence_version: Mapped[str] = mapped_column("evidence")

    @property
    def kind(self) -> CandidateKind:
        """Whether the candidate is a recipe, an external checkpoint, or only imported scores."""
        if self.origin is not None:
            return "external"
        return "imported" if self.bits is None else "recipe"

    @property
    def gate_errors(self) -> tuple[Finding, ...]:
        """The errors that the checks of the exported checkpoint found."""
        return errors_in(self.checkpoint.findings) if self.checkpoint else ()

    @property
    def fault(self) -> FaultKind | None:
        """Which of the recipe, the export and the deployment is to blame for an error, if any."""
        if errors_in(self.findings):
            return "recipe"
        return "deployment" if self.served and self.served.fault else fault_kind(self.gate_errors)

    @property
    def awaits_scoring(self) -> bool:
        """True if an amendment left the verdict open, and more than a rerun is needed to settle it.

        The candidate then lacks a first round, or its weights were pruned.
        """
        judged = self.assessment
        if not judged or judged.verdict != "undecided":
            return False
        return bool(judged.unscored) or (self.pruned and judged.is_open)

    @property
    def has_fp8_cache(self) -> bool:
        if self.origin:
            return self.origin.fp8_cache
        return bool(self.setup and self.setup.kv_cache == "fp8")

    @property
    def unverified(self) -> tuple[str, ...]:
        """What Quantfront could not verify about the candidate, which a promoter must accept."""
        of_scores: tuple[str, ...] = ()
        if self.assessment and self.verdict:
            of_scores = self.assessment.unverified
            if self.assessment.is_imprecise:
                of_scores = (*of_scores, "accuracy")
        if self.served and self.served.fault:
            return (*of_scores, "deployment")
        return of_scores

    @property
    def verdict(self) -> Verdict | None:
        """The candidate's verdict. None for the baseline, which is scored but not judged."""
        return self.assessment.verdict if self.assessment and self.selection != "baseline" else None


class RoundRow(Row):
    """One round of one benchmark: a candidate's and the baseline's scores on the same items."""

    __tablename__ = "rounds"
    __table_args__ = (UniqueConstraint("candidate_id", "checkpoint", "benchmark", "index"),)

    candidate_id: Mapped[int] = mapped_column(ForeignKey("candidates.id"))
    checkpoint: Mapped[str]  # the checkpoint's digest
    benchmark: Mapped[str]
    index: Mapped[int]
    purpose: Mapped[Purpose] = mapped_column(Text)
    baseline: Mapped[Evaluation] = mapped_column(TypedJson(Evaluation))
    evaluation: Mapped[Evaluation] = mapped_column(TypedJson(Evaluation))


class ServingRow(Row):
    """A check of a candidate in a real inference server. Its results are never changed."""

    __tablename__ = "servings"

    candidate_id: Mapped[int] = mapped_column(ForeignKey("candidates.id"), index=True)
    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id"))
    checkpoint: Mapped[str]  # the checkpoint's digest
    continues: Mapped[int | None]  # the check that this one is a rerun of
    servers: Mapped[Servers] = mapped_column(TypedJson(Servers))
    served: Mapped[Served] = mapped_column(TypedJson(Served))
    rounds: Mapped[tuple[ScoredRound, ...]] = mapped_column(TypedJson(tuple[ScoredRound, ...]))


class IntegrationRow(Row):
    """The record of bringing a checkpoint into a runtime: inspection, verification and outcome."""

    __tablename__ = "integrations"

    folder: Mapped[str]
    structure: Mapped[str] = mapped_column(index=True)
    report: Mapped[Inspection] = mapped_column(TypedJson(Inspection))
    author: Mapped[str]
    reason: Mapped[str]
    job_id: Mapped[int | None] = mapped_column(ForeignKey("jobs.id"))  # the latest verification
    verification: Mapped[Verification | None] = mapped_column(TypedJson(Verification))
    outcome: Mapped[Outcome | None] = mapped_column(Text)
    note: Mapped[str | None]
    decided_by: Mapped[str | None]
    decided_at: Mapped[datetime | None]


class ReportRow(Row):
    """An imported evaluation run on one benchmark. Rows are only added, and the latest counts."""

    __tablename__ = "reports"

    candidate_id: Mapped[int] = mapped_column(ForeignKey("candidates.id"), index=True)
    benchmark: Mapped[str]
    report: Mapped[ImportedReport] = mapped_column(TypedJson(ImportedReport))
    # The baseline's results, and the verdict against them. Both are null in the baseline's rows.
    baseline: Mapped[ImportedReport | None] = mapped_column(TypedJson(ImportedReport))
    match: Mapped[ImportedVerdict | None] = mapped_column(TypedJson(ImportedVerdict))


class DecisionRow(Row):
    """A person's decision to promote, rerun or reject a candidate.

    Only `replaced` ever changes.
    """

    __tablename__ = "decisions"
    __table_args__ = NEVER_REUSES_IDS

    search_id: Mapped[int] = mapped_column(ForeignKey("searches.id"), index=True)
    candidate_id: Mapped[int] = mapped_column(ForeignKey("candidates.id"))
    action: Mapped[Action] = mapped_column(Text)
    author: Mapped[str]
    reason: Mapped[str]
    override: Mapped[bool]
    acknowledged: Mapped[tuple[str, ...]] = mapped_column(TypedJson(tuple[str, ...]), default=())
    checkpoint: Mapped[str | None]  # the checkpoint's digest when the decision was made
    assessment: Mapped[Assessment | None] = mapped_column(TypedJson(Assessment))
    # The candidate's reported figures and, if it is imported, its location, at the time.
    reported: Mapped[dict[str, float] | None] = mapped_column(TypedJson(dict[str, float]))
    location: Mapped[str | None]
    target: Mapped[str | None]  # what a promotion is for, such as "vllm-h100"
    # True once a later promotion of the model, for the same target, has taken this one's place.
    replaced: Mapped[bool] = mapped_column(default=False)


class JobRow(Row):
    """A unit of work for a worker. Only `services.jobs.enqueue` creates these rows."""

    __tablename__ = "jobs"
    __table_args__ = (Index(None, "state"), NEVER_REUSES_IDS)

    search_id: Mapped[int | None] = mapped_column(ForeignKey("searches.id"), index=True)
    candidate_id: Mapped[int | None] = mapped_column(ForeignKey("candidates.id"))
    kind: Mapped[StepKind] = mapped_column(Text)
    title: Mapped[str]
    request: Mapped[StepRequest] = mapped_column(TypedJson(StepRequest), deferred=True)
    state: Mapped[JobState] = mapped_column(Text, default="queued")
    attempt: Mapped[int] = mapped_column(default=0)
    crashes: Mapped[int] = mapped_column(default=0)
    worker: Mapped[str | None]
    lease_until: Mapped[float | None]
    progress: Mapped[float] = mapped_column(default=0)
    message: Mapped[str] = mapped_column(default="")
    started_at: Mapped[datetime | None]
    finished_at: Mapped[datetime | None]
    seconds: Mapped[float] = mapped_column(default=0)  # run time of all attempts that have ended
    rate: Mapped[float | None]  # the running attempt's recent gain in `progress` each second
    needs: Mapped[Needs] = mapped_column(TypedJson(Needs), default=Needs())
    placement: Mapped[str | None]  # why the latest attempt went to a CPU, if it did
    # The slot that the broker last woke for this job, how often it did, and when it tries again.
    sent_to: Mapped[str | None]
    sends: Mapped[int] = mapped_column(default=0)
    resend_at: Mapped[float | None]
    # True if the job reads the tasks that an amendment adds. The planner does not wait for it.
    for_amendment: Mapped[bool] = mapped_column(default=False)


class ProfileRow(Row):
    """A model's layer structure, cached by its config for `quantfront plan` and search previews."""

    __tablename__ = "profiles"

    key: Mapped[str] = mapped_column(unique=True)
    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id"))
    structure: Mapped[Structure | None] = mapped_column(TypedJson(Structure))


class SlotRow(Row):
    """A worker slot: a set of GPUs, or a CPU, that runs one job at a time."""

    __tablename__ = "slots"

    name: Mapped[str] = mapped_column(unique=True)
    slot: Mapped[Slot] = mapped_column(TypedJson(Slot))
    online_until: Mapped[float]


class EventRow(Row):
    __tablename__ = "events"
    __table_args__ = NEVER_REUSES_IDS

    # Null for a change to a user.
    search_id: Mapped[int | None] = mapped_column(ForeignKey("searches.id"), index=True)
    kind: Mapped[EventKind] = mapped_column(Text)
    message: Mapped[str]
    author: Mapped[str | None]
    candidate_id: Mapped[int | None]
    job_id: Mapped[int | None]


class TagRow(Row):
    __tablename__ = "tags"
    __table_args__ = (UniqueConstraint("search_id", "name"),)

    search_id: Mapped[int] = mapped_column(ForeignKey("searches.id"))
    name: Mapped[str]


class NoteRow(Row):
    __tablename__ = "notes"
    __table_args__ = NEVER_REUSES_IDS

    search_id: Mapped[int] = mapped_column(ForeignKey("searches.id"), index=True)
    candidate_id: Mapped[int | None] = mapped_column(ForeignKey("candidates.id"))
    author: Mapped[str]
    text: Mapped[str]


class IdempotencyRow(Row):
    """An Idempotency-Key, the digest of its request, and the id of what that created."""

    __tablename__ = "idempotency_keys"

    key: Mapped[str] = mapped_column(unique=True)
    request: Mapped[str]
    created_id: Mapped[int]


class UserRow(Row):
    """An account. Accounts are disabled but never deleted, since decisions name their authors."""

    __tablename__ = "users"

    name: Mapped[str] = mapped_column(unique=True)
    role: Mapped[Role] = mapped_column(Text)
    password_hash: Mapped[str]
    disabled: Mapped[bool] = mapped_column(default=False)


class TokenRow(Row):
    """A bearer token or a browser's session. Only its hash is kept."""

    __tablename__ = "tokens"

    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"), index=True)
    kind: Mapped[Literal["bearer", "session"]] = mapped_column(Text)
    secret_hash: Mapped[str] = mapped_column(unique=True)
    label: Mapped[str]
    revoked: Mapped[bool] = mapped_column(default=False)


class LoginAttemptRow(Row):
    __tablename__ = "login_attempts"

    name_hash: Mapped[str]  # people type passwords into the name field
    address: Mapped[str]
