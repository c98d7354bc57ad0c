"""A benchmark as a spec describes it, and as a search stores it once its items are fixed."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, StrictBool, model_validator

from quantfront.core.base import Frozen, Listed, Name, Section, absent
from quantfront.core.evaluation.harness import HarnessKey, HarnessTask
from quantfront.core.evaluation.metrics import Metric
from quantfront.core.evaluation.outcomes import ChunkRef

MIN_ITEMS = 16  # fewer give an unreliable interval
MAX_ITEMS = 1_000_000
MAX_REPEATS = 1024
DEFAULT_PASSAGES = 40
DEFAULT_LENGTH_LIMIT = 5.0
_SEEDS = 8  # how many times a task that samples its answers can be scored in full

Rule = Literal["measured", "certified"]
Limit = Annotated[
    float, Field(gt=0, le=50, description="The accuracy limit: a drop must stay under it, in pp.")
]
_Text = Annotated[str, Field(min_length=1, max_length=20_000, pattern=r"^[^\x00]*$")]


_TemplateVariable = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]{0,63}$")]


def _without_percent_sign(value: object) -> object:
    return value.strip().removesuffix("%") if isinstance(value, str) else value


Published = Annotated[float, BeforeValidator(_without_percent_sign), Field(ge=-1e9, le=1e9)]
LengthLimit = Annotated[
    float,
    BeforeValidator(_without_percent_sign),
    Field(
        ge=0,
        le=10_000,
        description="How much longer than the baseline's a candidate's generated answers may be, "
        "in percent. It fails if they are clearly longer than that.",
    ),
]


class Generation(Section, str_strip_whitespace=False):
    """Generation settings for a benchmark. Each one that is set replaces the task's own."""

    max_tokens: int | None = Field(
        default=None,
        ge=1,
        le=1_000_000,
        description="The token cap: the most tokens in one answer.",
    )
    temperature: float | None = Field(
        default=None, ge=0, le=10, description="0 means greedy decoding."
    )
    top_p: float | None = Field(
        default=None, gt=0, le=1, description="The threshold of nucleus sampling."
    )
    top_k: int | None = Field(
        default=None,
        ge=0,
        le=1_000_000,
        description="Sample from only this many of the likeliest tokens.",
    )
    min_p: float | None = Field(
        default=None,
        ge=0,
        le=1,
        exclude_if=absent(None),
        description="Sample only tokens that are at least this share as likely as the likeliest.",
    )
    presence_penalty: float | None = Field(
        default=None,
        ge=-2,
        le=2,
        exclude_if=absent(None),
        description="Subtracted from the logit of each token that the answer already has.",
    )
    repetition_penalty: float | None = Field(
        default=None, gt=0, le=10, description="Above 1, repeated tokens become less likely."
    )
    until: Annotated[tuple[_Text, ...], Listed, Field(max_length=32)] | None = Field(
        default=None,
        description="Stop strings, each of which ends an answer but not its reasoning.",
    )
    think_end_token: _Text | None = Field(
        default=None,
        description="Text that ends the model's reasoning, if it is not a usual mark such as "
        "`</think>`. Only what follows it is graded.",
    )


class TaskSettings(Section):
    """How lm-eval prompts the model and grades its answers."""

    metric: Name | None = Field(
        default=None,
        description="The metric that decides the verdict. By default the task's first.",
    )
    filter: Name | None = Field(
        default=None,
        description="The lm-eval filter that extracts answers. By default the task's first.",
    )
    fewshot: int | None = Field(
        default=None,
        ge=0,
        le=1000,
        description="How many few-shot examples a prompt has. By default the task's own number.",
    )
    chat_template: bool = Field(
        default=False, description="True to put each prompt in the model's chat template."
    )
    chat_template_kwargs: dict[_TemplateVariable, StrictBool | int | float | _Text] = Field(
        default={},
        max_length=16,
        exclude_if=absent({}),
        description="Variables for the chat template, such as `enable_thinking`. They switch "
        "`chat_template` on.",
    )
    fewshot_as_multiturn: bool = Field(
        default=True,
        description="With a chat template, give each few-shot example as its own turn.",
    )
    system: _Text | None = Field(default=None, description="A system instruction.")
    add_bos_token: bool | None = Field(
        default=None,
        description="Whether prompts start with BOS. By default the tokenizer decides.",
    )
    generation: Generation = Field(
        default=Generation(),
        description="Settings for generating answers, which replace the task's own.",
    )
    repeats: int = Field(
        default=1,
        ge=1,
        le=MAX_REPEATS,
        exclude_if=absent(1),
        description="How many answers are sampled for each question. The score is their mean, "
        "avg@k.",
    )


class BenchmarkSpec(TaskSettings):
    """One entry in a spec's `benchmarks`."""

    name: Name = Field(
        description="`python-code`, `python-docs`, an lm-eval task or group, or the path of a "
        ".txt, .jsonl, .csv, .xlsx or task .yaml file."
    )
    limit: Limit | None = Field(
        default=None,
        description="This benchmark's accuracy limit, in pp. By default the spec's `limit`.",
    )
    items: int | None = Field(
        default=None,
        ge=MIN_ITEMS,
        le=MAX_ITEMS,
        description="How many items the first round scores, and each rerun adds. By default 40 "
        "passages of a text, or all of a task's items, of which a large task keeps a third for a "
        "rerun or the confirmation.",
    )
    published: Published | None = Field(
        default=None,
        description="The baseline's published score in percent. A measured baseline far "
        "from it makes the verdict `incomparable`.",
    )
    harness: HarnessKey | None = Field(
        default=None,
        exclude_if=absent(None),
        description="Run the task through Inspect AI or NeMo Evaluator in place of lm-eval, "
        "against an inference server.",
    )
    imported: bool = Field(
        default=False,
        exclude_if=absent(False),
        description="True if the benchmark is run elsewhere. No worker scores it, and no candidate "
        "passes until results on it are imported for its checkpoint.",
    )

    @model_validator(mode="before")
    @classmethod
    def _template_for_its_variables(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("chat_template_kwargs"):
            return {"chat_template": True} | given
        return given

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.chat_template_kwargs and not self.chat_template:
            raise ValueError("`chat_template_kwargs` needs `chat_template`, which is false")
        if self.repeats > 1 and self.generation.temperature == 0:
            raise ValueError("at temperature 0, all `repeats` would give the same answer")
        return self


class Task(TaskSettings):
    """The lm-eval task behind a benchmark, with digests that pin its prompts and definition."""

    source: str = Field(description="A task's name or file, or the name of a file of questions.")
    questions: str = Field(
        default="", description="The digest of the questions, if `source` is a file of them."
    )
    folders: tuple[str, ...] = Field(
        default=(), description="Folders of task files, besides lm-eval's own."
    )
    directory: str = Field(default="/", description="The base of relative paths in task files.")
    may_run_answers: bool = Field(
        default=False, description="Whether the task may execute code that the model writes."
    )
    harness: HarnessTask | None = Field(
        default=None, exclude_if=absent(None), description="The task, if lm-eval does not run it."
    )
    # The job that first loads the model and its tasks (the profile job) fills in the rest.
    member: str = Field(default="", description="The task or group in `source` that is scored.")
    prompts: str = Field(
        default="", description="The digest of every item's requests, in scoring order."
    )
    item_ids: str = Field(
        default="",
        exclude_if=absent(""),
        description="The digest of a harness's question ids, in scoring order.",
    )
    spare: str = Field(
        default="", description="The digest of calibration text from the task's training split."
    )
    definition: str = Field(default="", description="The digest of the task's configuration.")
    generates: bool = Field(
        default=False,
        description="Whether answers are generated, rather than chosen by likelihood.",
    )
    samples: bool = Field(
        default=False,
        description="Whether generation is random, so that another seed adds evidence.",
    )
    sampling: dict[str, float] = Field(
        default={},
        exclude_if=absent({}),
        description="The token cap and the sampling settings in effect, whether they come from the "
        "spec, the task or the model's generation config.",
    )


class ImportedBaseline(Frozen):
    """The baseline's per-item outcomes from a run made elsewhere, in scoring order."""

    chunks: tuple[ChunkRef, ...] = Field(default=(), description="The stored outcomes.")
    dtype: str = Field(default="", description="The data type that the run computed in.")
    backend: str = Field(
        default="hf", exclude_if=absent("hf"), description="lm-eval's model type in that run."
    )
    obstacles: tuple[str, ...] = Field(
        default=(), description="The reasons, if any, why these outcomes cannot be reused."
    )


class Benchmark(Frozen):
    """A benchmark of a search: its fixed list of items, its metric and its accuracy limit."""

    name: str = Field(description="The benchmark's name.")
    text: str = Field(
        default="", description="The digest of the passages or questions, in scoring order."
    )
    available: int = Field(
        default=0,
        description="How many items exist. It is 0 until the task is read, and for imports.",
    )
    items: int = Field(default=0, description="How many items each round scores.")
    holds_out: bool = Field(
        default=False,
        description="True if the spec asks for all items, and the first round leaves some items "
        "or repeats for a rerun or the confirmation.",
    )
    stages: int = Field(
        default=1,
        exclude_if=absent(1),
        description="Over how many rounds the task's repeats are spread. A candidate gets the "
        "later ones only while its result is a close call, or to be recommended.",
    )
    rows: str = Field(
        default="",
        exclude_if=absent(""),
        description="For a file of questions, the digest of each question's row number in it.",
    )
    limit: float = Field(description="The accuracy limit: a drop must stay under it, in pp.")
    published: float | None = Field(
        default=None, description="The baseline's published score in percent, if given."
    )
    task: Task | None = Field(
        default=None,
        description="The lm-eval task. Null for a text, which is scored by next-token accuracy.",
    )
    metric: Metric = Field(default=Metric(), description="The metric that decides the verdict.")
    chance: float = Field(default=0, description="What random guessing scores, as a fraction.")
    supplied: ImportedBaseline | None = Field(
        default=None, description="The baseline's outcomes from the spec's `baseline_results`."
    )

    @property
    def generates(self) -> bool:
        return bool(self.task and self.task.generates)

    @property
    def harness(self) -> HarnessTask | None:
        return self.task.harness if self.task else None

    @property
    def repeats(self) -> int:
        return self.task.repeats if self.task else 1

    def span(self, round_index: int) -> range:
        """The indices of the items that a round scores. Round 0 is first, and reruns follow on."""
        start = round_index // self.stages % self._spans * self.items
        return range(start, min(start + self.items, self.available))

    def repeats_in(self, round_index: int) -> range:
        """Which of each question's answers a round samples. Each number stands for a seed.

        Once all items have had all of their repeats, later rounds go on to new numbers.
        """
        done, stage = divmod(round_index, self.stages)
        first = done // self._spans * self.repeats
        start, end = (first + self.repeats * each // self.stages for each in (stage, stage + 1))
        return range(start, end)

    def size(self, round_index: int) -> int:
        """How many outcomes a round has: one for each item and repeat."""
        return len(self.span(round_index)) * len(self.repeats_in(round_index))

    def items_left(self, rounds_done: int) -> int:
        """How many outcomes later rounds could still score."""
        if rounds_done >= self.rounds:
            return 0
        passes, within = divmod(rounds_done, self.rounds_for_all)
        scored = self.span(within).start * self.repeats
        scored += len(self.span(within)) * self.repeats_in(within).start
        all_passes = self.rounds // self.rounds_for_all
        return (all_passes - passes) * self.available * self.repeats - scored

    @property
    def rounds(self) -> int:
        """How many rounds can be scored before both the items and the seeds run out."""
        return self.rounds_for_all * (_SEEDS if self.task and self.task.samples else 1)

    @property
    def rounds_for_all(self) -> int:
        """How many rounds give every item all of its repeats."""
        return self._spans * self.stages

    @property
    def _spans(self) -> int:
        return math.ceil(self.available / self.items) if self.available else 1


class VerdictPolicy(Frozen):
    """The settings that a search judges by, other than each benchmark's limit."""

    rule: Rule = "measured"
    reruns: int = 1  # how many reruns a close call gets
    length_limit: float = DEFAULT_LENGTH_LIMIT
    finalists: int = 1  # how many candidates the `certified` rule's error rate is split over
    benchmarks: int = 1  # how many benchmarks early stopping's error rate is split over

    def among(self, candidates: int) -> "VerdictPolicy":
        """A copy that splits the chance of a false pass over at least this many candidates.

        People can add more candidates to a search than the planner's budget allowed for.
        """
        return self.model_copy(update={"finalists": max(self.finalists, candidates)})

    def looks(self, benchmark: Benchmark) -> int:
        """How often a benchmark may be judged: after its first round and each planned rerun."""
        if benchmark.stages > 1:  # the stages take the place of reruns
            return benchmark.stages
        return min(1 + self.reruns, benchmark.rounds)

    def shares(self, benchmark: Benchmark) -> int:
        """The Bonferroni divisor of a confidence interval's error rate.

        Under the `certified` rule it is the planned rounds times the candidates. Otherwise it is 1.
        """
        return self.looks(benchmark) * self.finalists if self.rule == "certified" else 1
