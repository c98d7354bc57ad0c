"""What people send, besides specs."""

from typing import Annotated

from pydantic import Field, StringConstraints

from quantfront.core.base import Frozen
from quantfront.core.objective import FigureName
from quantfront.core.recipe_spec import NamedRecipe
from quantfront.core.states import (
    Action,
    Mode,
)

_NO_NUL = r"^[^\x00]*$"
Text = Annotated[str, StringConstraints(strip_whitespace=True, max_length=4000, pattern=_NO_NUL)]
Tag = Annotated[
    str, StringConstraints(strip_whitespace=True, to_lower=True, pattern=r"^[^\x00-\x1f]{1,50}$")
]


class NewDecision(Frozen):
    action: Action
    evidence: Text = Field(description="The candidate's `evidence`, as you last read it.")
    reason: Text = ""
    override: bool = Field(
        default=False, description="Promote without a pass. For admins, and it needs a reason."
    )


class NewCandidate(Frozen):
    recipe: NamedRecipe
    reason: Text = ""


class NewMode(Frozen):
    mode: Mode


class ReportedFigures(Frozen):
    figures: dict[FigureName, Annotated[float, Field(ge=0, le=1e15)]] = Field(max_length=32)


class NewNote(Frozen):
    text: Annotated[Text, Field(min_length=1)]
    candidate_id: int | None = None


class Tags(Frozen):
    tags: list[Tag] = Field(max_length=20)
