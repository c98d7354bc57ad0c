"""Candidates of one model side by side, from one search or several."""

from pydantic import Field

from quantfront.core.base import Finding
from quantfront.schemas.candidates import Candidate
from quantfront.schemas.common import View
from quantfront.schemas.searches import SearchSummary


class ComparedCandidate(View):
    """A candidate, with the search whose objective and limits give it its cost and verdict."""

    candidate: Candidate = Field(description="The candidate.")
    search: SearchSummary = Field(description="The candidate's search.")


class ComparedBenchmark(View):
    """A benchmark of at least one of the compared candidates' searches."""

    name: str = Field(description="The benchmark's name.")
    same_items: bool = Field(
        description="True if every search has it, with the same items, prompts and metric."
    )
    same_limit: bool = Field(description="True if the searches that have it set the same limit.")


class CandidateComparison(View):
    """Candidates of one model, and how far their figures can be compared."""

    columns: list[ComparedCandidate] = Field(description="The candidates, in the order asked for.")
    benchmarks: list[ComparedBenchmark] = Field(description="The benchmarks of their searches.")
    findings: list[Finding] = Field(
        description="Warnings about differences between the searches that affect the figures."
    )
