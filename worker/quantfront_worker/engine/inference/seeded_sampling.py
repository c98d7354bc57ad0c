"""Sample each row of a batch from a seed of its own, inside transformers' greedy search.

A token is drawn as the argmax of its logit plus Gumbel noise, as in vLLM. Two models with the same
seed get the same noise, so they write the same text until their probabilities really disagree.
That makes their scores differ less than independent samples would.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import MinPLogitsWarper, TopKLogitsWarper, TopPLogitsWarper

from quantfront.core.evaluation.reasoning import ReplyReader


class SeededSampler:
    """A logits processor that applies the sampling settings in vLLM's order, then adds noise."""

    def __init__(self, settings: Mapping[str, Any], seeds: Sequence[int], prompt: int) -> None:
        """`prompt` is the number of tokens in each row before the answer."""
        self._prompt, self._seeds = prompt, seeds
        self._penalty = settings.get("presence_penalty") or 0
        self._temperature = settings["temperature"] if settings["do_sample"] else 0
        self._generators: list[torch.Generator] = []
        self._filters = []
        if min_p := settings.get("min_p"):
            self._filters.append(MinPLogitsWarper(min_p))
        if (top_k := settings.get("top_k") or 0) > 0:
            self._filters.append(TopKLogitsWarper(top_k))
        if (top_p := settings.get("top_p") or 1) < 1:
            self._filters.append(TopPLogitsWarper(top_p))

    def __call__(self, tokens: Tensor, logits: Tensor) -> Tensor:
        if self._penalty:
            written = tokens[:, self._prompt :]
            logits = logits - torch.zeros_like(logits).scatter(1, written, self._penalty)
        if not self._temperature:
            return logits
        logits = logits / self._temperature
        for keep_likeliest in self._filters:
            logits = keep_likeliest(tokens, logits)
        self._generators = self._generators or [
            torch.Generator(logits.device).manual_seed(seed) for seed in self._seeds
        ]
        noise = torch.empty_like(logits)
        for row, generator in zip(noise, self._generators, strict=True):
            row.exponential_(generator=generator)
        return logits - noise.clamp(min=torch.finfo(noise.dtype).tiny).log()


class RowStopper:
    """A stopping criterion that ends each row once more tokens would not change its answer."""

    def __init__(
        self, readers: Sequence[ReplyReader], decode: Callable[[list[int]], str], prompt: int
    ) -> None:
        self._readers, self._decode, self._prompt = readers, decode, prompt
        self._due = 0
        self.stopped_at: dict[int, int] = {}  # the answer's tokens, by the row's number

    def __call__(self, tokens: Tensor, _: Tensor, **__: Any) -> Tensor:
        if (length := tokens.shape[1] - self._prompt) >= self._due:
            self._due = ReplyReader.next_check(length)
            for number, row in enumerate(tokens[:, self._prompt :].tolist()):
                if number not in self.stopped_at and self._readers[number].is_done(
                    self._decode(row)
                ):
                    self.stopped_at[number] = length
        done = [number in self.stopped_at for number in range(len(tokens))]
        return torch.tensor(done, device=tokens.device)
