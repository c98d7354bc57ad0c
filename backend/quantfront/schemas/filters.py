"""The query parameters that filter each list. Each ignores case, and is optional."""

from typing import Annotated

from pydantic import Field

from quantfront.core.base import Choice, Name
from quantfront.core.deployment.promotion_target import TargetName
from quantfront.core.evaluation.verdict import Verdict
from quantfront.core.jobs.messages import StepKind
from quantfront.core.states import EventKind, JobState, SearchState, Selection, Stage, Standing
from quantfront.schemas.common import Id
from quantfront.schemas.flips import Direction
from quantfront.schemas.paging import PageParams


class SearchFilter(PageParams):
    """Selects the searches to list."""

    state: Annotated[SearchState, Choice] | None = Field(
        default=None, description="Only searches in this state."
    )
    model: Name | None = Field(default=None, description="Only searches of this model.")
    owner: Name | None = Field(default=None, description="Only searches that this user started.")
    tag: Name | None = Field(default=None, description="Only searches with this tag.")
    text: Name | None = Field(
        default=None, description="Only searches whose name, or whose model's, contains this."
    )
    awaiting: bool = Field(
        default=False, description="Only searches that wait for a person to decide something."
    )
    archived: bool = Field(
        default=False, description="List archived searches instead of the others."
    )


class CandidateFilter(PageParams):
    """Selects the candidates of a search to list."""

    verdict: Annotated[Verdict, Choice] | None = Field(
        default=None, description="Only candidates with this verdict."
    )
    selection: Annotated[Selection, Choice] | None = Field(
        default=None,
        description="Only candidates whose `selection`, which says how the recipe was chosen, is "
        "this.",
    )
    stage: Annotated[Stage, Choice] | None = Field(
        default=None, description="Only candidates at this stage."
    )
    decision: Annotated[Standing, Choice] | None = Field(
        default=None, description="Only promoted, replaced or rejected candidates."
    )


class FlipFilter(PageParams):
    """Selects among the items on which a candidate and the baseline score differently."""

    benchmark: Name = Field(description="The benchmark whose items to list.")
    direction: Annotated[Direction, Choice] | None = Field(
        default=None,
        description="Only items on which the candidate did worse than the baseline (`lost`), or "
        "better (`gained`).",
    )


class PromotionFilter(PageParams):
    """Selects the promotions to list."""

    model: Name | None = Field(default=None, description="Only promotions of this model.")
    target: TargetName | None = Field(default=None, description="Only promotions for this target.")
    current: bool = Field(
        default=False, description="Only the latest promotion of each model and target."
    )


class JobFilter(PageParams):
    """Selects the jobs to list."""

    state: Annotated[JobState, Choice] | None = Field(
        default=None, description="Only jobs in this state."
    )
    kind: Annotated[StepKind, Choice] | None = Field(
        default=None, description="Only jobs of this kind."
    )
    search_id: Id | None = Field(default=None, description="Only jobs of this search.")


class EventFilter(PageParams):
    """Selects the events to list."""

    search_id: Id | None = Field(default=None, description="Only events of this search.")
    kind: Annotated[EventKind, Choice] | None = Field(
        default=None, description="Only events of this kind."
    )
    author: Name | None = Field(default=None, description="Only events that this user caused.")
    by_people: bool = Field(default=False, description="Only events that a user caused.")
