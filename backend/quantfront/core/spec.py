"""What a user asks for, and the target that it becomes once its model and text are pinned."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, ConfigDict, Field, TypeAdapter, model_validator

from quantfront.core.base import Frozen
from quantfront.core.deployment import Deployment, GpuChoice
from quantfront.core.number_formats import FORMATS, FormatName, cheapest_first
from quantfront.core.objective import Objective
from quantfront.core.recipe import BUILT_IN, Calibration, Recipe
from quantfront.core.recipe_spec import CalibrationSpec, NamedRecipe, Sweep
from quantfront.core.sections import Choice, Listed, Name, Section, shorthand, spelling
from quantfront.core.states import Mode

MIN_PASSAGES = 16  # fewer clusters than this give an unreliable interval
MAX_PASSAGES = 2048
MAX_CANDIDATES = 10_000

Limit = Annotated[float, Field(gt=0, le=50, description="The largest drop allowed, in pp.")]
FamilyName = Literal["fp8", "nvfp4", "w4a16-nvfp4", "int4-awq", "int8"]
Family = FamilyName | tuple[FormatName, ...]


def _family(value: object) -> object:
    if not isinstance(value, list | tuple):
        if (name := spelling(value)) not in get_args(FamilyName):
            raise ValueError(f"choose {', '.join(get_args(FamilyName))}, or list formats")
        return name
    names = [spelling(each) for each in value[:100]]
    if not all(isinstance(n, str) and n in FORMATS for n in names) or set(names) <= {"bf16"}:
        raise ValueError(f"list quantized formats from: {', '.join(FORMATS)}")
    return cheapest_first(TypeAdapter(set[FormatName]).validate_python(names))


class BenchmarkSpec(Section):
    name: Name = Field(description="`python-code`, `python-docs` or the path of a .txt file.")
    limit: Limit | None = None
    passages: int = Field(
        default=40,
        ge=MIN_PASSAGES,
        le=MAX_PASSAGES,
        description="How many passages are scored at first, and again by each rerun.",
    )


class Budget(Section):
    candidates: int = Field(
        default=12, ge=1, le=MAX_CANDIDATES, description="How many the planner may propose."
    )
    worker_minutes: float | None = Field(
        default=None, gt=0, description="No candidate is begun after this much job time."
    )


class Spec(Objective):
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

    model: Name = Field(description="A hub id or a folder.")
    revision: Name | None = None
    family: Annotated[Family, BeforeValidator(_family)]
    benchmarks: Annotated[
        tuple[Annotated[BenchmarkSpec, shorthand("name", BenchmarkSpec)], ...], Listed
    ] = Field(min_length=1, max_length=16)
    limit: Limit = 1.0
    rule: Annotated[Literal["measured"], Choice] = "measured"
    calibration: CalibrationSpec = CalibrationSpec()
    budget: Budget = Budget()
    mode: Annotated[Mode, Choice] = "auto"
    recipes: Annotated[tuple[NamedRecipe, ...], Listed] = Field(default=(), max_length=64)
    sweep: Sweep | None = None


class PlanSpec(Deployment):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [{"model": "HuggingFaceTB/SmolLM2-135M-Instruct", "recipe": "nvfp4"}]
        }
    )

    model: Name | None = Field(default=None, description="A hub id, a folder or a config.json.")
    revision: Name | None = None
    config: dict[str, Any] | None = Field(default=None, description="A config.json's content.")
    recipe: NamedRecipe
    gpu: GpuChoice | None = "H100"

    @model_validator(mode="after")
    def _has_one_model(self) -> Self:
        if (self.model is None) == (self.config is None):
            raise ValueError("give either `model` or `config`")
        return self


class ModelSource(Frozen):
    name: str  # a hub id, or a folder's absolute path
    revision: str  # a hub commit, or a fingerprint of the folder's files
    local: bool


class Benchmark(Frozen):
    name: str
    text: str  # digest of the passages, in scoring order
    available: int
    passages: int
    limit: float

    def span(self, round_index: int) -> range:
        """The passages of a round: 0 is the first look, and each rerun takes the next ones."""
        start = round_index * self.passages
        return range(start, min(start + self.passages, self.available))


class Target(Objective):
    family: Family
    rule: Literal["measured"]
    benchmarks: tuple[Benchmark, ...]
    calibration: Calibration
    budget: Budget

    @property
    def preset(self) -> Recipe:
        family = self.family
        return BUILT_IN[family] if isinstance(family, str) else Recipe(format=family[0])

    @property
    def ladder(self) -> tuple[FormatName, ...]:
        """The family's formats: the primary one, then its fallbacks."""
        if not isinstance(self.family, str):
            return tuple(dict.fromkeys((*self.family, "bf16")))
        primary = self.preset.format
        return (primary, "fp8-channel" if primary == "fp8" else "fp8", "bf16")

    @property
    def family_label(self) -> str:
        return self.family if isinstance(self.family, str) else " + ".join(self.family)
