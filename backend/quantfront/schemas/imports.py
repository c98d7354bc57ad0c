"""Comparisons and imports of evaluation results that other tools produced."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from quantfront.core.base import Choice, Finding, Listed, Name, Section
from quantfront.core.deployment.objective import FigureName
from quantfront.core.evaluation.benchmark import (
    DEFAULT_LENGTH_LIMIT,
    LengthLimit,
    Limit,
    Published,
    Rule,
)
from quantfront.core.evaluation.verdict import BenchmarkResult, Verdict
from quantfront.core.imports.scores import ALLOWABLE
from quantfront.schemas.common import FigureValue, View


class RunComparison(View):
    """The verdict on one evaluation run against a baseline's run."""

    baseline: str = Field(description="The name of the baseline's run.")
    candidate: str = Field(description="The name of the candidate's run.")
    rule: Rule = Field(
        description="The rule by which the drop was judged: `measured` or `certified`."
    )
    verdict: Verdict = Field(
        description="Whether the candidate's accuracy loss is within the limit."
    )
    reason: str = Field(description="The evidence for the verdict.")
    benchmarks: tuple[BenchmarkResult, ...] = Field(description="The result on each benchmark.")
    findings: tuple[Finding, ...] = Field(description="Errors and warnings about the two runs.")
    unverified: tuple[str, ...] = Field(
        description="Evaluation settings that the files do not show, so that they could not be "
        "compared."
    )


class ImportedCandidate(View):
    """What an import did, or would do, to one candidate."""

    candidate_id: int | None = Field(
        description="The candidate's id. Null for a new candidate in a preview."
    )
    name: str = Field(description="The candidate's name.")
    joined: bool = Field(
        default=False,
        description="True if the results are of one of the search's own checkpoints, and joined "
        "that candidate's verdict.",
    )
    repeat: bool = Field(description="True if the search already had all of these results.")
    verdict: Verdict = Field(description="The candidate's verdict after the import.")
    reason: str = Field(description="The evidence for the verdict.")
    benchmarks: tuple[BenchmarkResult, ...] = Field(description="The result on each benchmark.")
    unverified: tuple[str, ...] = Field(
        description="Evaluation settings that the files do not show, so that they could not be "
        "compared."
    )
    figures: dict[str, float] = Field(
        default={}, description="The candidate's cost figures after the import."
    )
    cost: float | None = Field(
        default=None, description="The candidate's cost by the search's objective."
    )
    checkpoint_path: str | None = Field(
        default=None, description="Where the candidate's weights are, if an import has said so."
    )
    changes: tuple[str, ...] = Field(
        default=(),
        description="How the import changes the candidate's earlier cost figures or checkpoint "
        "path.",
    )


class Import(View):
    """What an import of results added to a search, or in a preview would add."""

    baseline: list[str] = Field(description="The benchmarks for which baseline results were added.")
    baseline_figures: dict[str, float] = Field(
        default={}, description="The baseline's cost figures after the import."
    )
    baseline_changes: tuple[str, ...] = Field(
        default=(), description="How the import changes the baseline's earlier cost figures."
    )
    candidates: list[ImportedCandidate] = Field(
        description="An entry for each candidate in the files."
    )
    findings: tuple[Finding, ...] = Field(description="Warnings about the files.")


def _parse_pairs(value: object) -> object:
    """Parse NAME=NUMBER strings, as a command or a form gives them, into a dict."""
    if isinstance(value, dict):
        return value
    parts = [str(each).rpartition("=") for each in (value if isinstance(value, list) else [value])]
    if not all(name.strip() for name, _, _ in parts):
        raise ValueError("give each as NAME=NUMBER")
    return {name.strip(): number for name, _, number in parts}


def _protocol_field(name: str) -> str:
    if (field := name.lower().replace("-", "_")) not in ALLOWABLE:
        raise ValueError(f"choose from: {', '.join(ALLOWABLE)}")
    return field


_Pairs = BeforeValidator(_parse_pairs, json_schema_input_type=list[str])


class ResultOptions(Section):
    """How to read files of evaluation results."""

    name: Name | None = Field(
        default=None,
        description="The candidate's name or, in a table of scores, the name of its row.",
    )
    baseline_name: Name | None = Field(
        default=None, description="The name of the baseline's row in a table of scores."
    )
    scale: Annotated[Literal["fraction", "percent"], Choice] | None = Field(
        default=None,
        description="Whether a table's scores without a % sign are fractions or percentages.",
    )
    allow: Annotated[tuple[Annotated[str, AfterValidator(_protocol_field)], ...], Listed] = Field(
        default=(),
        max_length=32,
        description="Evaluation settings that are meant to differ between the two runs.",
    )


class CompareOptions(ResultOptions):
    """How to compare two evaluation runs."""

    limit: Limit = Field(
        default=1.0,
        description="The largest acceptable drop: in percentage points, or in % if the metric is "
        "not a percentage.",
    )
    rule: Annotated[Rule, Choice] = Field(
        default="measured",
        description="`measured` passes a drop under the limit whose confidence interval is under "
        "twice the limit. `certified` needs the whole interval under the limit.",
    )
    length_limit: LengthLimit = DEFAULT_LENGTH_LIMIT
    benchmark: Annotated[tuple[Name, ...], Listed] = Field(
        default=(), max_length=1000, description="Compare only these benchmarks."
    )
    metric: Name | None = Field(
        default=None, description="The metric to compare, such as acc_norm or exact_match,FILTER."
    )
    published: Annotated[dict[Name, Published], _Pairs] = Field(
        default={},
        max_length=1000,
        description="The baseline's published scores, each as BENCHMARK=SCORE, to check its run "
        "against.",
    )


class ImportOptions(ResultOptions):
    """How to import evaluation results into a search."""

    candidate_id: int | None = Field(
        default=None,
        ge=1,
        description="The candidate of this search whose checkpoint was evaluated. The results "
        "then join its verdict. By default it is recognised from the run's model name.",
    )
    checkpoint: Name | None = Field(
        default=None, description="Where the candidate's weights are, or their digest."
    )
    figures: Annotated[dict[FigureName, FigureValue], _Pairs] = Field(
        default={}, max_length=32, description="The candidate's cost figures, each as NAME=NUMBER."
    )
    preview: bool = Field(
        default=False, description="Report what the import would add, and store nothing."
    )
