"""A candidate's recipe module by module, forks of it, and its use on other models."""

from typing import Annotated, Any, Literal

from pydantic import Field

from quantfront.core.base import Choice, Finding, Frozen, Name, Section
from quantfront.core.deployment.cost import Cost
from quantfront.core.quantization.formats import FormatName
from quantfront.core.search.spec import MAX_CANDIDATES
from quantfront.core.states import Mode
from quantfront.core.structure import ModuleFamily
from quantfront.schemas.common import Text, View

CalibrationAxis = Literal["samples", "length", "seed"]
RecipeAxis = Literal[
    "format",
    "algorithm",
    "group_size",
    "symmetric",
    "kv_cache",
    "keep_first_blocks",
    "keep_last_blocks",
    "bits",
]


class FusedGroupFormat(View):
    """The format and sensitivity of one fused group: layers that the runtime runs as one."""

    group: str = Field(description="The fused group's name.")
    block: int | None = Field(
        description="The index of the group's decoder block, if it is in one."
    )
    family: ModuleFamily = Field(description="The group's module family.")
    part: str = Field(description="The group's name within its block.")
    format: FormatName = Field(description="The format that the candidate stores the group in.")
    sensitivity: float | None = Field(
        description="The estimated loss from storing the group in the search's main number "
        "format, from gradients. Higher means more sensitive."
    )


class FamilyBytes(View):
    """The size of one module family in a candidate."""

    name: str = Field(description="The module family's name.")
    active_bytes: int = Field(description="Bytes read for each decoded token.")
    baseline_active_bytes: int = Field(
        description="Bytes that the baseline reads for each decoded token."
    )
    stored_bytes: int = Field(description="Bytes in the checkpoint.")


class ModuleBreakdown(View):
    """A candidate's formats, sensitivity and sizes, module by module."""

    cells: list[FusedGroupFormat] = Field(
        description="An entry for each fused group of the decoder."
    )
    sensitivity_from: str | None = Field(
        description="The earlier AutoQuantize run that the sensitivity scores were read from, if "
        "any."
    )
    bytes: list[FamilyBytes] = Field(
        description="The size of each module family, with the most active bytes first."
    )


class RecipeChange(Frozen):
    """A change to one setting of a recipe."""

    axis: Literal[RecipeAxis, CalibrationAxis, ModuleFamily] = Field(
        description="What to change: a key of the recipe or of its calibration, or a module "
        "family such as `attention`."
    )
    value: Annotated[Name, Field(coerce_numbers_to_str=True)] = Field(
        description="The setting's new value. For a module family, a format."
    )


class NewFork(RecipeChange):
    """A request to build and score a candidate's recipe with one setting changed."""

    reason: Text = Field(default="", description="Why you want to try the change.")


class Fork(View):
    """A preview of a candidate's recipe with one setting changed."""

    name: str = Field(description="The name that the new candidate would have.")
    same_as: int | None = Field(
        description="The id of a candidate that already has this recipe, if there is one."
    )
    estimates: Cost | None = Field(
        description="The estimated sizes and times. Null if the recipe is refused, or needs "
        "sensitivity scores that are not ready."
    )
    estimate: float | None = Field(
        description="The estimated cost by the search's objective, leaving out measurements that "
        "users report."
    )
    parent_estimate: float = Field(
        description="The estimated cost of the unchanged recipe, by the search's objective."
    )
    findings: tuple[Finding, ...] = Field(description="Errors and warnings about the new recipe.")


class SavedRecipe(View):
    """A candidate's exact recipe, in the form that a spec's `recipes` and a plan take."""

    file_name: str = Field(description="A name to save `yaml` under.")
    yaml: str = Field(description="The recipe as the text of a file.")
    recipe: dict[str, Any] = Field(description="The same recipe as a JSON object.")


class NewApplication(Section):
    """A request to search another model of the same structure, starting from a candidate."""

    model: Name = Field(description="The other model's Hugging Face Hub id, or its folder.")
    revision: Name | None = Field(
        default=None, description="The branch, tag or commit of a hub model."
    )
    name: Name | None = Field(default=None, description="What people call the new search.")
    baseline_server: Name | None = Field(
        default=None,
        description="An endpoint that serves the other model, as NAME or NAME#MODEL, if that model "
        "fits no worker.",
    )
    mode: Annotated[Mode, Choice] = Field(
        default="auto",
        description="With `review`, what the planner proposes if the recipe fails waits for "
        "approval.",
    )
    candidates: int | None = Field(
        default=None,
        ge=0,
        le=MAX_CANDIDATES,
        description="How many candidates the planner may propose if the recipe fails. By default "
        "as many as in the candidate's own search, or 12 if that proposed none.",
    )


class FirstGuess(View):
    """A recipe that passed on a model of the same structure, and that a search would try early."""

    candidate_id: int = Field(description="The candidate that passed.")
    search_id: int = Field(description="The search that it passed in.")
    model: str = Field(description="The model that it was built from.")
    name: str = Field(description="The candidate's name.")
    bits: float = Field(description="Bits per active weight of the decoder's linear layers.")
    active_bytes: int = Field(description="Bytes read for each decoded token, on the new model.")
