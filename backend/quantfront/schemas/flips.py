"""Benchmark items on which a candidate and the baseline score differently."""

from typing import Literal

from pydantic import Field

from quantfront.schemas.common import View

Direction = Literal["lost", "gained"]


class Answer(View):
    """One model's answer to one benchmark item, or its several answers if it was asked again."""

    value: float = Field(description="The answer's score, or the mean score of the answers.")
    scores: list[float] = Field(description="Each answer's score, over all repeats and rounds.")
    text: str | None = Field(
        description="The answer's text. Of several, it is one that shows the change. Null where "
        "only the score is known."
    )


class Flip(View):
    """A benchmark item on which the candidate and the baseline score differently."""

    item: str = Field(description="The item's id within its benchmark.")
    row: int | None = Field(
        default=None,
        description="The question's row or line in your file of questions, as a spreadsheet or "
        "an editor numbers it. Null for other benchmarks.",
    )
    place: str | None = Field(
        default=None, description="The row in words, such as `Row 14 of quiz.xlsx`."
    )
    direction: Direction = Field(
        description="`lost` if the candidate scores lower than the baseline, and `gained` if "
        "higher."
    )
    prompt: str | None = Field(description="The end of the prompt. Null if it was not recorded.")
    expected: str | None = Field(
        description="The correct answer. On a text benchmark, that is the next token."
    )
    baseline: Answer = Field(description="The baseline's answer.")
    candidate: Answer = Field(description="The candidate's answer.")
