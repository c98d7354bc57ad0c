"""A model's promoted checkpoint for each target, and the history of its promotions."""

from typing import Literal

from pydantic import Field

from quantfront.core.checkpoints.checks.against_recipe import FaultKind
from quantfront.core.evaluation.verdict import Verdict
from quantfront.core.jobs.messages import StoredFile
from quantfront.core.states import Standing
from quantfront.schemas.candidates import Candidate, Decision, DecisionOptions
from quantfront.schemas.common import View

PromotionStanding = Literal[Standing, "rebuilt"]


class Promotion(View):
    """The checkpoint that is currently promoted for a model and target."""

    model: str = Field(description="The model's hub id or folder.")
    target: str = Field(description="What the checkpoint is promoted for.")
    revision: str = Field(description="The revision of the model that was quantized.")
    candidate: Candidate = Field(
        description="The promoted candidate. Check its verdict, which a rerun may have changed."
    )
    decision: Decision = Field(description="The decision that promoted the candidate.")
    checkpoint_path: str | None = Field(
        description="The checkpoint's folder. For an imported candidate, the location that the "
        "import gave."
    )
    files: dict[str, StoredFile] = Field(
        description="The size and digest of each checkpoint file, by name. Empty for an imported "
        "candidate."
    )


class PastPromotion(View):
    """An entry in the history of a model's promotions."""

    id: int = Field(description="The promotion's id.")
    model: str = Field(description="The model's hub id or folder.")
    target: str = Field(description="What the checkpoint was promoted for.")
    search_id: int = Field(description="The id of the candidate's search.")
    candidate_id: int = Field(description="The id of the candidate that was promoted.")
    name: str = Field(description="The candidate's name.")
    standing: PromotionStanding = Field(
        description="Whether the promotion still holds. `rebuilt` means that the weights have "
        "since been rebuilt and came out different."
    )
    verdict: Verdict | None = Field(description="The candidate's current verdict.")
    close: bool = Field(
        description="True if the current verdict is a close call: a drop's confidence interval "
        "contains the accuracy limit, or is unknown."
    )
    fault: FaultKind | None = Field(
        description="What is at fault, if anything: the checkpoint, its recipe or its deployment."
    )
    decision: Decision = Field(description="The decision that promoted the candidate.")
    checkpoint_digest: str | None = Field(
        description="The digest of the checkpoint's files when they were promoted."
    )
    checkpoint_path: str | None = Field(
        description="The checkpoint's folder. Null if the promoted files are gone."
    )
    files_problem: str | None = Field(
        default=None,
        description="Says which file is missing or changed. Only a promotion that still holds is "
        "checked.",
    )
    released: bool = Field(description="True if the candidate's files were deleted to free space.")
    can_restore: bool = Field(
        description="True if the promotion has ended, and its files are there to go back to."
    )
    can_release: bool = Field(
        description="True if the candidate has files, and is no longer promoted for any target."
    )


class PromotionPreview(View):
    """What promoting a candidate for a target would do."""

    target: str = Field(description="The target's name.")
    obstacles: list[str] = Field(description="The reasons why the promotion would be refused.")
    can_override: bool = Field(description="True if an admin's `override` lifts any of those.")
    latest: PastPromotion | None = Field(
        description="The model's latest promotion for this target, which it would replace."
    )
    targets: list[str] = Field(description="The targets that the model has been promoted for.")


class Restoration(DecisionOptions):
    """A request to go back to an earlier promotion, by promoting its checkpoint again."""
