"""KL divergence from the baseline: on 512 fixed tokens, and on text that the baseline wrote."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from quantfront.core.base import Frozen
from quantfront.core.evaluation.passages import split
from quantfront.interop.data.text import built_in_passages
from quantfront_worker.engine.inference.calls import Call
from quantfront_worker.engine.inference.runner import Runner
from quantfront_worker.engine.inference.sampler import Passage
from quantfront_worker.engine.model.tokenizer import context_length

_PASSAGES = 4
_TOKENS = 128
_TOP_K = 16


class BaselineTopK(Frozen):
    """The baseline's 16 likeliest tokens, and their log-probabilities, at each position."""

    passages: list[list[int]]
    likeliest: list[list[int]]
    log_probs: list[list[float]]
    starts: list[int] = []  # each passage's first position that counts, if that is not 0

    @property
    def positions(self) -> list[range]:
        starts = self.starts or [0] * len(self.passages)
        return [range(at, len(each)) for at, each in zip(starts, self.passages, strict=True)]


def baseline_top_k(runner: Runner, tokenizer: Any) -> BaselineTopK | None:
    """Return the baseline's 16 likeliest tokens at each position of the KL screen's fixed text.

    Returns None if their log-probabilities are NaN or infinite.
    """
    _, held_out = split(built_in_passages("python-docs"))
    cap = context_length(runner.model.config, _TOKENS)
    passages = [ids[:cap] for ids in tokenizer(held_out[-_PASSAGES:]).input_ids]
    return _top_k_at(runner, BaselineTopK(passages=passages, likeliest=[], log_probs=[]))


def general_top_k(runner: Runner, written: Sequence[Passage]) -> BaselineTopK | None:
    """Return the same at each position where the baseline chose the next token of its own text."""
    passages, starts = [p.tokens[:-1] for p in written], [p.start - 1 for p in written]
    text = BaselineTopK(passages=passages, starts=starts, likeliest=[], log_probs=[])
    return _top_k_at(runner, text)


def _top_k_at(runner: Runner, text: BaselineTopK) -> BaselineTopK | None:
    pairs = zip(text.passages, text.positions, strict=True)
    tops = runner.run([Call([passage], positions, _top_k) for passage, positions in pairs])
    log_probs, likeliest = (torch.cat(part) for part in zip(*tops, strict=True))
    if not log_probs.isfinite().all():
        return None
    found = {"likeliest": likeliest.tolist(), "log_probs": log_probs.tolist()}
    return text.model_copy(update=found)


def divergence(runner: Runner, baseline: BaselineTopK) -> float | None:
    """Return the model's mean KL divergence from the baseline, or None if it is not finite.

    All tokens outside the baseline's top 16 count as one. By the data processing inequality that
    can only lower the divergence, so it never makes a sound model look collapsed.
    """
    likeliest = torch.tensor(baseline.likeliest).split([*map(len, baseline.positions)])
    calls = [
        Call([passage], at, partial(_log_probs_of, tokens))
        for passage, at, tokens in zip(
            baseline.passages, baseline.positions, likeliest, strict=True
        )
    ]
    candidate = torch.cat(runner.run(calls))
    before, after = map(_with_other_tokens, (torch.tensor(baseline.log_probs), candidate))
    mean = (before.exp() * (before - after)).sum(1).mean()
    return max(float(mean), 0) if mean.isfinite() else None


def _with_other_tokens(log_probs: Tensor) -> Tensor:
    """Append a column with the log-probability of all the tokens that are not listed."""
    rest = (1 - log_probs.double().exp().sum(1, keepdim=True)).clamp(min=1e-6).log()
    return torch.cat([log_probs.double(), rest], dim=1)


def _top_k(logits: Iterator[Tensor]) -> tuple[Tensor, Tensor]:
    """Return each position's highest log-probabilities, and their tokens."""
    values, tokens = zip(*(rows.log_softmax(-1).topk(_TOP_K) for rows in logits), strict=True)
    return torch.cat(values).cpu(), torch.cat(tokens).cpu()


def _log_probs_of(tokens: Tensor, logits: Iterator[Tensor]) -> Tensor:
    """Return the log-probabilities of these tokens, which have a row for each position."""
    found, done = [], 0
    for rows in logits:
        wanted = tokens[done : done + len(rows)].to(rows.device)
        found.append(rows.log_softmax(-1).gather(1, wanted).cpu())
        done += len(rows)
    return torch.cat(found)
