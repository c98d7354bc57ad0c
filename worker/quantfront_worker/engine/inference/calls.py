"""A forward pass that scoring asks a `Runner` for."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor

ResultT = TypeVar("ResultT")


@dataclass(frozen=True)
class Call(Generic[ResultT]):
    """One forward pass, and what to make of its logits."""

    tokens: list[list[int]]  # rows of equal length
    positions: Sequence[int]  # whose logits are read, counted row after row
    read: Callable[[Iterator[Tensor]], ResultT]  # gets those logits in order, some rows at a time
    options: Callable[[torch.device], dict[str, Any]] = lambda _: {}  # more arguments of the model
    option_bytes: int = 0  # the memory that those take

    @property
    def size(self) -> int:
        return len(self.tokens) * len(self.tokens[0])


def padded(rows: Sequence[Sequence[int]]) -> list[list[int]]:
    """Pad rows on the right to one length. A causal model needs no mask for that."""
    width = max(map(len, rows))
    return [[*row] + [0] * (width - len(row)) for row in rows]


def first_choices_after(
    rows: Sequence[Sequence[int]], starts: Sequence[int]
) -> Call[list[tuple[list[int], bool]]]:
    """A pass that predicts each row's tokens from its start on, given the true tokens before them.

    Its result has each row's likeliest tokens, and whether their logits are finite.
    """
    width = max(map(len, rows))
    spans = [
        range(index * width + start - 1, index * width + len(row) - 1)
        for index, (row, start) in enumerate(zip(rows, starts, strict=True))
    ]

    def read(logits: Iterator[Tensor]) -> list[tuple[list[int], bool]]:
        best = zip(*(some.max(dim=-1) for some in logits), strict=True)
        values, tokens = (torch.cat(each).cpu().split([*map(len, spans)]) for each in best)
        return [(t.tolist(), bool(v.isfinite().all())) for v, t in zip(values, tokens, strict=True)]

    return Call(padded(rows), [position for span in spans for position in span], read)
