"""Per-item outcomes, and the conditions under which they were recorded."""

import math
from typing import Annotated, Literal

from pydantic import Field, JsonValue

from quantfront.core.base import Frozen, absent

# Why a round was scored: it is the first, or a rerun for one of three reasons.
Purpose = Literal["first", "close_call", "confirmation", "requested"]

REFERENCE = "reference"  # the backend name of the reference loader, which simulates a runtime
COLLAPSE_KL = 2.0  # nats; 4-bit weights and activations give a small model about 0.5
TRACE_TOKENS = 2048  # the most that the KL screen reads of an answer, and of its prompt


class Protocol(Frozen):
    """The conditions of an evaluation. Two are comparable only if they have no `differences`."""

    task: str
    text: str  # digest of what is scored, with a task's prompts and settings
    tokens: str  # digest that changes with the tokenizer and with the use of BOS
    token_cap: int
    backend: str
    device: str
    dtype: str
    chat_template: str = ""
    sampling: str = ""

    def differences(self, other: "Protocol") -> list[str]:
        """The fields that differ, apart from a change between the two 16-bit types.

        That type is the checkpoint's own: GPTQ and AWQ tools often save a BF16 model in FP16.
        """
        exempt = ["dtype"] if {self.dtype, other.dtype} <= {"bfloat16", "float16"} else []
        return [f for f, value in self if value != getattr(other, f) and f not in exempt]


class Item(Frozen):
    """One question's outcome.

    A benchmark's score is the weighted mean of `value`. A perplexity is that mean's exponential.
    """

    id: str  # the task and the question's index in it, as in arc_easy/17
    # Which of the question's answers this is, where it is asked several times. Each is an item.
    repeat: int = Field(default=0, exclude_if=absent(0))
    value: float
    weight: float = 1
    prompt: str = ""  # digest of the question and of all that the model was given
    # Results from elsewhere have no stored prompts, so their items keep text to show beside a flip.
    excerpt: str = Field(default="", exclude_if=absent(""))  # the end of the prompt
    expected: str = Field(default="", exclude_if=absent(""))  # the right answer
    likelihoods: tuple[float, ...] = ()
    outputs: tuple[str, ...] = ()
    length: float | None = None  # an output's length in tokens, or for some imports in words
    cut_off: bool | None = None  # whether the output hit the token cap; None if unknown
    loops: bool = False  # whether the output ends by repeating itself
    # The item's input to a metric computed over all items at once, such as BLEU.
    raw: JsonValue = None


class Chunk(Frozen):
    """The outcomes of consecutive items, which are stored and cached together.

    A task fills `items`. A text benchmark fills `passages`, with one digit for each token: 1 if the
    model's most likely token was the right one, else 0.
    """

    passages: tuple[Annotated[str, Field(pattern="^[01]*$")], ...] = ()
    items: tuple[Item, ...] = ()
    finite: bool
    # The reference loader also keeps each passage's tokens as text, and the model's top guesses.
    tokens: tuple[tuple[str, ...], ...] = ()
    guesses: tuple[tuple[str, ...], ...] = ()


class ChunkRef(Frozen):
    """A reference to a stored batch of per-item outcomes: its key and its content's digest."""

    key: str = Field(description="The key under which this batch of per-item outcomes is stored.")
    digest: str = Field(description="The digest of the stored outcomes.")


class Evaluation(Frozen):
    """One checkpoint's outcomes on one round of a benchmark, as references to stored chunks."""

    checkpoint: str
    protocol: Protocol
    chunks: tuple[ChunkRef, ...]
    # Jackknife pseudo-values, for a metric computed over all items at once, such as BLEU. Item i
    # belongs to fold i modulo the number of folds.
    folds: tuple[float, ...] = ()


class Outcomes(Frozen):
    """An `Evaluation` whose chunks have been loaded."""

    protocol: Protocol
    chunks: tuple[Chunk, ...]
    folds: tuple[float, ...] = ()

    @property
    def passages(self) -> list[str]:
        return [passage for chunk in self.chunks for passage in chunk.passages]

    @property
    def items(self) -> list[Item]:
        return [item for chunk in self.chunks for item in chunk.items]

    @property
    def is_finite(self) -> bool:
        return all(chunk.finite for chunk in self.chunks)

    @property
    def shape(self) -> list[object]:
        """A fingerprint of the items, equal for two evaluations that can be paired item by item."""
        return [*map(len, self.passages), *((i.id, i.repeat, i.prompt) for i in self.items)]


class Round(Frozen):
    """The baseline's and a candidate's outcomes on the same batch of items."""

    purpose: Purpose
    baseline: Outcomes
    candidate: Outcomes


class Screen(Frozen):
    """The quick KL-divergence test that stops a badly damaged model before benchmarks are run."""

    general_kl: float | None = Field(
        default=None,
        description="The same measure as `kl`, on held-out text that the baseline wrote itself.",
    )
    kl: float | None = Field(
        description="KL divergence from the baseline, in nats. Null if it was not finite."
    )
    trace_kl: float | None = Field(
        default=None,
        exclude_if=absent(None),
        description="The same measure, on the baseline's own answers to generative benchmarks.",
    )
    ceiling: float | None = Field(
        default=None,
        description="The KL divergence above which the search's earlier results predict a failure.",
    )

    @property
    def divergence(self) -> float:
        """The KL divergence that is compared with the ceiling: `trace_kl` if there is one."""
        if self.kl is None:
            return math.inf
        return self.kl if self.trace_kl is None else self.trace_kl

    @property
    def stops(self) -> bool:
        """Whether the model has collapsed or is over the ceiling, so that it is not scored."""
        has_collapsed = max(self.kl or 0, self.divergence) > COLLAPSE_KL
        return has_collapsed or self.divergence > (self.ceiling or COLLAPSE_KL)
