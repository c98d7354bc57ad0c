"""Requests to amend and clone a search, and what an amendment did."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field

from quantfront.core.base import Choice, Listed, Name, Section, shorthand
from quantfront.core.evaluation.benchmark import BenchmarkSpec, LengthLimit, Limit
from quantfront.core.search.amendment import AmendmentState, Change, VerdictChange
from quantfront.core.states import Mode
from quantfront.schemas.common import Id, Text, View

MAX_BENCHMARKS = 16  # in one request, as in a spec
_MAX_NAMES = 1000  # a group of tasks gives a search many benchmarks


class NewAmendment(Section):
    """A request to change a search's limits, benchmarks or budget. What is left out stays."""

    limit: Limit | None = Field(
        default=None, description="A new accuracy limit for every benchmark, in pp."
    )
    limits: dict[Name, Limit] = Field(
        default={},
        max_length=_MAX_NAMES,
        description="New limits by benchmark, in pp. They take precedence over `limit`.",
    )
    length_limit: LengthLimit | None = Field(
        default=None, description="A new limit on how much longer answers may be, in percent."
    )
    add: Annotated[
        tuple[Annotated[BenchmarkSpec, shorthand("name", BenchmarkSpec)], ...], Listed
    ] = Field(
        default=(),
        max_length=MAX_BENCHMARKS,
        description="Benchmarks to add, as in a spec. One with the name of a present benchmark "
        "replaces it. Without a limit it keeps that one's, or else takes the search's lowest.",
    )
    remove: Annotated[tuple[Name, ...], Listed] = Field(
        default=(), max_length=_MAX_NAMES, description="The names of benchmarks to remove."
    )
    budget: dict[Name, float | bool | None] = Field(
        default={},
        max_length=16,
        description="The keys of a spec's `budget` to change. Null restores a key's default, so "
        "it removes the cap on `worker_minutes`.",
    )
    reason: Text = Field(default="", description="Why you amend the search.")
    seen: Id | None = Field(
        default=None,
        description="The search's `amendments`, as you last read it. The request is refused if "
        "the search has been amended since.",
    )


class Amendment(View):
    """A change to a search's limits, benchmarks or budget, and what it did to the verdicts."""

    id: int | None = Field(description="The amendment's id. Null in a preview.")
    state: Literal[AmendmentState, "preview"] = Field(
        description="`pending` while a worker reads the tasks that it adds, then `applied` or "
        "`refused`."
    )
    author: str = Field(description="The user who asked for the amendment.")
    reason: str = Field(description="The reason that the user gave.")
    created_at: datetime = Field(description="When the amendment was asked for.")
    changes: tuple[Change, ...] = Field(description="Each setting that changes.")
    verdicts: tuple[VerdictChange, ...] = Field(description="Each verdict that changes at once.")
    scored: int = Field(description="How many candidates had results before the amendment.")
    loosened: bool = Field(
        description="True if a change makes passing easier, and results had already come."
    )
    job_id: int | None = Field(description="The job that reads the added tasks, if there is one.")
    problem: str | None = Field(description="Why the amendment was refused, if it was.")
    summary: str = Field(description="Who changed what, when and why, in words.")


class NewClone(Section):
    """A request for a new search with the model, benchmarks and calibration of an existing one."""

    name: Name | None = Field(default=None, description="The new search's name.")
    mode: Annotated[Mode, Choice] | None = Field(
        default=None, description="The new search's mode. By default, that of the original."
    )
    recipes: bool = Field(
        default=True, description="True to copy the recipes and checkpoints that people added."
    )
    changes: dict[Name, Any] = Field(
        default={},
        max_length=32,
        description="Keys of a spec to change: the objective, the deployment, `family`, `limit`, "
        "`length_limit`, `rule`, `reruns` or `budget`.",
    )
