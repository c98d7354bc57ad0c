"""What a user asks for, and the target that it becomes once its model and text are pinned."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from quantfront.core.base import Frozen
from quantfront.core.recipe import Calibration

MIN_PASSAGES = 16  # fewer clusters than this give an unreliable interval
MAX_PASSAGES = 2048
MAX_CANDIDATES = 10_000

# Known names that cannot be searched, with what to do instead.
_UNAVAILABLE = {
    "throughput": "only the memory objective is available",
    "custom": "only the memory objective is available",
    "certified": "only the measured rule is available",
    "int4-awq": "vLLM cannot load ModelOpt's INT4 exports; use w4a16-nvfp4",
    "int8": "vLLM cannot load ModelOpt's INT8 exports; use fp8",
}


def _choice(value: object) -> object:
    if not isinstance(value, str):
        return value
    name = value.strip().lower().replace("_", "-")
    if name in _UNAVAILABLE:
        raise ValueError(_UNAVAILABLE[name])
    return name


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


Choice = BeforeValidator(_choice)
Name = Annotated[str, Field(min_length=1, max_length=1000, pattern=r"^[^\x00-\x1f]*$")]
Limit = Annotated[float, Field(gt=0, le=50, description="The largest drop allowed, in pp.")]
Family = Literal["fp8", "nvfp4", "w4a16-nvfp4"]


class _Section(Frozen):
    model_config = ConfigDict(str_strip_whitespace=True)

    @model_validator(mode="before")
    @classmethod
    def _blank_is_absent(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {k: v for k, v in data.items() if v is not None or k not in cls.model_fields}


class BenchmarkSpec(_Section):
    name: Name = Field(description="`python-code`, `python-docs` or the path of a .txt file.")
    limit: Limit | None = None
    passages: int = Field(
        default=40,
        ge=MIN_PASSAGES,
        le=MAX_PASSAGES,
        description="How many passages are scored at first, and again by each rerun.",
    )


class CalibrationSpec(_Section):
    data: Annotated[tuple[Name, ...], BeforeValidator(_listed)] = Field(
        default=(),
        max_length=16,
        description="Built-in names or .txt files. By default, text held out of the benchmarks.",
    )
    samples: int = Field(default=16, ge=1, le=1024)
    length: int = Field(default=256, ge=16, le=8192, description="Tokens per sample.")


class Budget(_Section):
    candidates: int = Field(
        default=12, ge=1, le=MAX_CANDIDATES, description="The baseline is not counted."
    )


_NamedBenchmark = Annotated[
    BenchmarkSpec,
    BeforeValidator(
        lambda value: {"name": value} if isinstance(value, str) else value,
        json_schema_input_type=Name | BenchmarkSpec,
    ),
]


class Spec(_Section):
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
    objective: Annotated[Literal["memory"], Choice]
    family: Annotated[Family, Choice]
    benchmarks: Annotated[tuple[_NamedBenchmark, ...], BeforeValidator(_listed)] = Field(
        min_length=1, max_length=16
    )
    limit: Limit = 1.0
    rule: Annotated[Literal["measured"], Choice] = "measured"
    runtime: Annotated[Literal["vllm"], Choice] = "vllm"
    calibration: CalibrationSpec = CalibrationSpec()
    budget: Budget = Budget()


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


class Target(Frozen):
    objective: Literal["memory"]
    family: Family
    rule: Literal["measured"]
    runtime: Literal["vllm"]
    benchmarks: tuple[Benchmark, ...]
    calibration: Calibration
    budget: Budget
