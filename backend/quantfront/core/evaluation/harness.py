"""A benchmark that runs through an evaluation harness other than lm-eval."""

from typing import Annotated, Literal

from pydantic import Field, StrictBool

from quantfront.core.base import Choice, Frozen, Name, Section, shorthand

HarnessName = Literal["inspect", "nemo"]
TOOLS: dict[HarnessName, str] = {"inspect": "Inspect AI", "nemo": "NeMo Evaluator"}

_Parameter = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]{0,99}$")]
_Scalar = StrictBool | int | float | Annotated[str, Field(max_length=20_000, pattern=r"^[^\x00]*$")]
Argument = _Scalar | Annotated[tuple[_Scalar, ...], Field(max_length=1000)] | None


class Judge(Section):
    """The model that grades a judged task's answers."""

    endpoint: Name = Field(description="The name of one of the operator's QUANTFRONT_ENDPOINTS.")
    model: Name | None = Field(
        default=None, description="The model to ask for. By default the one that the server lists."
    )
    argument: _Parameter | None = Field(
        default=None,
        description="For an Inspect task that takes its judge as an argument, such as "
        "`grader_model`: that argument's name.",
    )


class Harness(Section):
    """The harness that prompts the model and grades its answers, through an inference server."""

    name: Annotated[HarnessName, Choice] = Field(
        description="`inspect` for Inspect AI, or `nemo` for NeMo Evaluator."
    )
    args: dict[_Parameter, Argument] = Field(
        default={},
        max_length=100,
        description="The task's arguments: Inspect's `-T`, or NeMo Evaluator's `params`.",
    )
    judge: Annotated[Judge, shorthand("endpoint", Judge)] | None = Field(
        default=None, description="The model that grades answers, if the task needs one."
    )


# The type of a benchmark's `harness` key, which also accepts `harness: inspect`.
HarnessKey = Annotated[Harness, shorthand("name", Harness)]


class HarnessTask(Frozen):
    """A harness's task as a search stores it, once its caller has been allowed to run it."""

    harness: Harness = Field(description="The harness, with the task's arguments and judge.")
    file: str = Field(default="", description="The task's Python file, unless it is installed.")
    name: str = Field(default="", description="The installed task's name, or its name in `file`.")
    judge_url: str = Field(default="", description="The judge's base URL, without /v1.")
    may_run_answers: bool = Field(
        default=False, description="Whether the task may execute code that the model writes."
    )

    @property
    def label(self) -> str:
        """The benchmark's name: the task's own, without a package, scheme or folder."""
        return (self.name or self.file.removesuffix(".py")).rpartition("/")[2]

    @property
    def tool(self) -> str:
        return TOOLS[self.harness.name]
