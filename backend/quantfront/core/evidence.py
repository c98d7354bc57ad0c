"""Per-token outcomes, and the conditions under which they were recorded."""

from typing import Annotated, Literal

from pydantic import Field

from quantfront.core.base import Frozen

Purpose = Literal["first", "close_call", "confirmation", "requested"]


class Protocol(Frozen):
    """Two evaluations are comparable only if all of this agrees."""

    task: str
    text: str
    tokens: str  # digest of the token ids, which covers the tokenizer and BOS
    token_cap: int
    backend: str
    device: str
    dtype: str


class Chunk(Frozen):
    """For each passage, a 1 or 0 per token: whether the model's first choice was right."""

    passages: tuple[Annotated[str, Field(pattern="^[01]*$")], ...]
    finite: bool


class ChunkRef(Frozen):
    key: str
    digest: str


class Evaluation(Frozen):
    """One checkpoint on some passages of one benchmark."""

    checkpoint: str
    protocol: Protocol
    chunks: tuple[ChunkRef, ...]


class Outcomes(Frozen):
    """An evaluation with its chunks read."""

    protocol: Protocol
    chunks: tuple[Chunk, ...]

    @property
    def passages(self) -> list[str]:
        return [passage for chunk in self.chunks for passage in chunk.passages]


class Round(Frozen):
    """The baseline and a candidate on the same passages."""

    purpose: Purpose
    baseline: Outcomes
    candidate: Outcomes
