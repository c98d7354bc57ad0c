"""A search's spec as a user writes it, and its stored form (`Target`) with all inputs fixed."""

from typing import Annotated, Any, Self, get_args

from pydantic import BeforeValidator, ConfigDict, Field, TypeAdapter, model_validator

from quantfront.core.base import Choice, Frozen, Listed, Name, Section, absent, shorthand, spelling
from quantfront.core.deployment.gpu_description import GpuChoice
from quantfront.core.deployment.objective import Objective
from quantfront.core.deployment.target import Deployment
from quantfront.core.draft_blocks import DraftSize
from quantfront.core.evaluation.benchmark import (
    DEFAULT_LENGTH_LIMIT,
    Benchmark,
    BenchmarkSpec,
    LengthLimit,
    Limit,
    Rule,
    VerdictPolicy,
)
from quantfront.core.evaluation.serving import ScoreIn, ServerFlags, Servers
from quantfront.core.quantization.calibration import Calibration
from quantfront.core.quantization.formats import FORMATS, FormatName, cheapest_first
from quantfront.core.quantization.recipe import Recipe
from quantfront.core.search.families import (
    UNQUANTIZED,
    FormatFamily,
    FormatFamilyName,
    formats_of,
    preset_of,
)
from quantfront.core.search.recipe_spec import CalibrationSpec, NamedRecipe, Sweep
from quantfront.core.states import SearchMode

MAX_CANDIDATES = 10_000
_FIRST_GUESSES = 2


def _family(value: object) -> object:
    if not isinstance(value, list | tuple):
        if (name := spelling(value)) not in get_args(FormatFamilyName):
            raise ValueError(f"choose {', '.join(get_args(FormatFamilyName))}, or list formats")
        return name
    names = [spelling(each) for each in value[:100]]
    if not all(isinstance(n, str) and n in FORMATS for n in names) or set(names) <= UNQUANTIZED:
        raise ValueError(f"list quantized formats from: {', '.join(FORMATS)}")
    return cheapest_first(TypeAdapter(set[FormatName]).validate_python(names))


class Budget(Section):
    """Limits on how much work a search may do."""

    candidates: int = Field(
        default=12,
        ge=0,
        le=MAX_CANDIDATES,
        description="How many candidates the planner may propose. With 0, only the given recipes "
        "are built.",
    )
    worker_minutes: float | None = Field(
        default=None,
        gt=0,
        description="No new candidate is started once jobs have run for this many minutes.",
    )
    recipes_first: bool = Field(
        default=False,
        exclude_if=absent(False),
        description="True to build the given recipes first. The planner proposes others only if "
        "none of those passes.",
    )
    first_guesses: int = Field(
        default=_FIRST_GUESSES,
        ge=0,
        le=10,
        exclude_if=absent(_FIRST_GUESSES),
        description="How many of the candidates may be recipes that passed in earlier searches, "
        "on a model of the same structure.",
    )


class Spec(Objective):
    """A request for a search: the model, the cost to minimize and the accuracy limit."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "model": "HuggingFaceTB/SmolLM2-135M-Instruct",
                    "objective": "memory",
                    "family": "w4a16-nvfp4",
                    "benchmarks": ["python-code", "python-docs"],
                }
            ]
        }
    )

    name: Name | None = Field(
        default=None, exclude_if=absent(None), description="What people call the search."
    )
    model: Name = Field(description="The model's Hugging Face Hub id, or its folder.")
    revision: Name | None = Field(
        default=None, description="The branch, tag or commit of a hub model."
    )
    family: Annotated[FormatFamily, BeforeValidator(_family)] = Field(
        description="The formats to search: a format family's name, or a list of formats."
    )
    benchmarks: Annotated[
        tuple[Annotated[BenchmarkSpec, shorthand("name", BenchmarkSpec)], ...], Listed
    ] = Field(min_length=1, max_length=16, description="The benchmarks that a recipe must pass.")
    limit: Limit = 1.0
    length_limit: LengthLimit = Field(
        default=DEFAULT_LENGTH_LIMIT, exclude_if=absent(DEFAULT_LENGTH_LIMIT)
    )
    score_in: Annotated[ScoreIn, Choice] = Field(
        default="auto",
        exclude_if=absent("auto"),
        description="Where benchmarks are scored: in the `runtime`'s own server, or in the "
        "`reference` loader. `auto` takes the server for generative benchmarks, where a worker "
        "has it.",
    )
    server_flags: ServerFlags = Field(
        default=(), exclude_if=absent(()), description="Flags for the servers that workers start."
    )
    baseline_server: Name | None = Field(
        default=None,
        exclude_if=absent(None),
        description="An endpoint that serves the baseline, as NAME or NAME#MODEL, for a model "
        "that fits no worker.",
    )
    rule: Annotated[Rule, Choice] = Field(
        default="measured",
        description="`measured` passes a drop under the limit whose confidence interval rules out "
        "twice the limit. `certified` passes only if the whole interval is under the limit.",
    )
    reruns: int = Field(
        default=1,
        ge=0,
        le=10,
        description="How many extra rounds of scoring a result near the limit may get.",
    )
    baseline_results: Name | None = Field(
        default=None, description="lm-eval's results for the model, to reuse where comparable."
    )
    earlier_work: Name | None = Field(
        default=None,
        description="A folder of exports, recipes, results and AutoQuantize state to reuse.",
    )
    calibration: CalibrationSpec = Field(
        default=CalibrationSpec(), description="The calibration data for recipes that name none."
    )
    budget: Budget = Field(default=Budget(), description="Limits on candidates and worker time.")
    mode: Annotated[SearchMode, Choice] = Field(
        default="auto",
        description="`auto` builds proposals at once, `review` waits for approval, "
        "and `track` only judges imported results.",
    )
    recipes: Annotated[tuple[NamedRecipe, ...], Listed] = Field(
        default=(), max_length=64, description="Your own recipes, to build beside the planner's."
    )
    sweep: Sweep | None = Field(
        default=None, description="A grid of variations of one recipe, to build too."
    )


class PlanSpec(Deployment):
    """A request to estimate one recipe's cost and check it, without building anything."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [{"model": "HuggingFaceTB/SmolLM2-135M-Instruct", "recipe": "nvfp4"}]
        }
    )

    model: Name | None = Field(
        default=None, description="The model's Hugging Face Hub id, its folder or its config.json."
    )
    revision: Name | None = Field(
        default=None, description="The branch, tag or commit of a hub model."
    )
    config: dict[str, Any] | None = Field(default=None, description="A config.json's content.")
    draft_size: DraftSize | None = Field(
        default=None,
        description="With `config`: the size of the model's draft (MTP) blocks, which a config "
        "does not give.",
    )
    recipe: NamedRecipe = Field(description="The recipe, or the name of a built-in one.")
    gpu: GpuChoice | None = Field(
        default="H100", description="The GPU to check the recipe and estimate times for."
    )

    @model_validator(mode="after")
    def _has_one_model(self) -> Self:
        if (self.model is None) == (self.config is None):
            raise ValueError("give either `model` or `config`")
        return self


class ModelSource(Frozen):
    """A source model, pinned to one revision."""

    name: str  # a hub id, or a folder's absolute path
    revision: str  # a hub commit, or a fingerprint of the folder's files
    local: bool
    # The folders that a local model's symlinks may point into; None allows any.
    within: tuple[str, ...] | None = Field(default=None, exclude_if=absent(None))


class Target(Objective):
    """A search's settings as they are stored, with its benchmarks and calibration text pinned."""

    family: FormatFamily = Field(
        description="The formats to search: a format family's name, or a list of formats."
    )
    rule: Rule = Field(
        description="`measured` passes a drop under the limit whose confidence interval rules out "
        "twice the limit. `certified` passes only if the whole interval is under the limit."
    )
    reruns: int = Field(
        default=1, description="How many extra rounds of scoring a result near the limit may get."
    )
    length_limit: LengthLimit = DEFAULT_LENGTH_LIMIT
    score_in: ScoreIn = Field(
        default="auto", description="Where benchmarks are scored: see the spec's `score_in`."
    )
    servers: Servers = Field(
        default=Servers(),
        description="The flags of the servers that workers start, and the baseline's endpoint.",
    )
    benchmarks: tuple[Benchmark, ...] = Field(description="The benchmarks that a recipe must pass.")
    imported_benchmarks: tuple[Benchmark, ...] = Field(
        default=(),
        exclude_if=absent(()),
        description="Further benchmarks that a recipe must pass. They are run elsewhere, and "
        "their results are imported.",
    )
    calibration: Calibration = Field(description="The calibration data for recipes that name none.")
    budget: Budget = Field(description="Limits on candidates and worker time.")
    baseline_results: str | None = Field(
        default=None, description="The path of lm-eval's results for the model, if any."
    )
    earlier_work: str | None = Field(
        default=None, description="The path of a folder of earlier work to reuse, if any."
    )
    calibrates_on_held_out: bool = Field(
        default=False,
        description="True if calibration uses held-out text and tasks' training splits.",
    )

    @property
    def all_benchmarks(self) -> tuple[Benchmark, ...]:
        """The benchmarks that workers score, then those whose results are imported."""
        return (*self.benchmarks, *self.imported_benchmarks)

    @property
    def verdict_policy(self) -> VerdictPolicy:
        """The search's settings for verdicts.

        Any candidate may end up recommended, so the chance of a false pass is split over all that
        the budget allows.
        """
        return VerdictPolicy(
            rule=self.rule,
            reruns=self.reruns,
            length_limit=self.length_limit,
            finalists=max(self.budget.candidates, 1),
            benchmarks=len(self.benchmarks),
        )

    @property
    def screens_first(self) -> bool:
        """True if scoring is so costly that candidates are screened, then wait for their turn."""
        return any(benchmark.generates for benchmark in self.benchmarks)

    @property
    def preset(self) -> Recipe:
        """The search's standard recipe: the whole decoder in its main format, such as NVFP4."""
        return preset_of(self.family, self)

    @property
    def allowed_formats(self) -> tuple[FormatName, ...]:
        """The formats that the planner may use: the primary one, then the others.

        The last is `bf16`, in whose place a quantized source has `source`: see `usable_formats`.
        """
        return formats_of(self.family, self)

    @property
    def family_label(self) -> str:
        return self.family if isinstance(self.family, str) else " + ".join(self.family)
