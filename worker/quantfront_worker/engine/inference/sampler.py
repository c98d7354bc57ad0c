"""Let a model write text of its own, in batches of equal-length samples.

All samples of a batch advance one token at a time. A sample takes its opening's tokens while any
are left, and draws the rest. When its text ends, another opening follows, as when documents are
packed. So nothing is padded, and no step is wasted on a finished sample.
"""

import random
from collections import deque
from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from jinja2 import TemplateError
from torch import Tensor
from transformers import GenerationConfig, LogitsProcessorList

from quantfront.core.base import Frozen
from quantfront.interop.data.sampling_prompts import Opening, draw_opening
from quantfront_worker.engine.cpu.matmul import fastest_linears
from quantfront_worker.engine.inference.runner import Runner
from quantfront_worker.engine.model.tokenizer import context_length

# A token under this share of the likeliest token's probability is never drawn (min-p sampling).
_MIN_P = 0.005


class Passage(Frozen):
    """An opening, and what the model wrote after it."""

    tokens: list[int]
    start: int  # the index of the first token that the model chose


class _Sample:
    """One row of a batch. It has a random generator of its own, so other rows do not affect it."""

    def __init__(self, number: int, tokenizer: Any, length: int) -> None:
        self._rng, self._number = random.Random(f"sample {number}"), number
        self._tokenizer, self._length = tokenizer, length
        self._texts: list[tuple[list[int], int]] = []
        self._forced: deque[int] = deque()
        self._open()

    def advance(self, cumulative: Tensor | None = None, ends: Collection[int] = ()) -> int:
        """Append and return the next token, given the cumulative sums of the tokens' odds."""
        tokens, _ = self._texts[-1]
        if self._forced:
            tokens.append(self._forced.popleft())
            return tokens[-1]
        assert cumulative is not None
        drawn = torch.searchsorted(cumulative, (1 - self._rng.random()) * cumulative[-1])
        tokens.append(min(int(drawn), len(cumulative) - 1))
        if tokens[-1] in ends:
            self._open()
        return tokens[-1]

    @property
    def passages(self) -> list[Passage]:
        return [Passage(tokens=each, start=at) for each, at in self._texts if len(each) > at]

    def _open(self) -> None:
        opening = draw_opening(self._number, self._rng)
        # A long system prompt is cut, so that the model writes at least half of a sample.
        tokens = _encode(self._tokenizer, opening)[-max(self._length // 2, 1) :]
        self._forced.extend(tokens)
        self._texts.append(([], len(tokens)))


class _Chooser:
    """Chooses each sample's next token, and leaves greedy decoding no other."""

    def __init__(
        self, samples: Sequence[_Sample], ends: Collection[int], on_step: Callable[[], None]
    ) -> None:
        self._samples, self._ends, self._on_step = samples, ends, on_step

    def __call__(self, _: Tensor, scores: Tensor) -> Any:
        odds = (scores - scores.amax(dim=1, keepdim=True)).exp_()
        cumulative = odds.masked_fill_(odds < _MIN_P, 0).cpu().cumsum(dim=1)
        pairs = zip(self._samples, cumulative, strict=True)
        chosen = [[sample.advance(sums, self._ends)] for sample, sums in pairs]
        self._on_step()
        return torch.zeros_like(scores).scatter_(1, torch.tensor(chosen, device=scores.device), 1)


def write_samples(
    runner: Runner, tokenizer: Any, numbers: Sequence[int], length: int, on_step: Callable[[], None]
) -> dict[int, list[Passage]] | None:
    """Let the model write one batch. A sample's number is its seed, and sets its kind of text.

    Returns each sample's passages, or None if the model does not fit in memory with the batch.
    """
    model, length = runner.model, context_length(runner.model.config, length)
    own_settings = model.generation_config
    stated = own_settings.eos_token_id
    ends = {tokenizer.eos_token_id, *(stated if isinstance(stated, list) else [stated])} - {None}
    samples = {number: _Sample(number, tokenizer, length) for number in numbers}
    batch = list(samples.values())
    with runner.generating(len(batch), 1, length, may_stream=True):
        if runner.is_streamed:  # every weight would be read again for each token
            return None
        first = torch.tensor([[sample.advance()] for sample in batch], device=runner.device)
        model.generation_config = GenerationConfig()  # no penalties, and no token that ends a row
        try:
            with torch.inference_mode(), fastest_linears(runner.device):
                model.generate(
                    first,
                    attention_mask=torch.ones_like(first),
                    max_new_tokens=length - 1,
                    do_sample=False,
                    use_cache=True,
                    logits_processor=LogitsProcessorList([_Chooser(batch, ends, on_step)]),
                )
        finally:
            model.generation_config = own_settings
    return {number: sample.passages for number, sample in samples.items()}


def as_chat(tokenizer: Any, messages: list[dict[str, str]], *, to_answer: bool) -> str | None:
    """A chat in the model's template, with reasoning on. None if there is no usable template."""
    if not tokenizer.chat_template:
        return None
    try:
        # Templates name the switch for reasoning in these two ways, and ignore an unknown one.
        text: str = tokenizer.apply_chat_template(
            messages,
            tokenize=False,
            add_generation_prompt=to_answer,
            enable_thinking=True,
            thinking=True,
        )
    except TemplateError:
        return None
    return text


def _encode(tokenizer: Any, opening: Opening) -> list[int]:
    if not opening.is_chat:
        return list(tokenizer(opening.text).input_ids)
    if chat := as_chat(tokenizer, [{"role": "user", "content": opening.text}], to_answer=True):
        return list(tokenizer(chat, add_special_tokens=False).input_ids)
    return list(tokenizer(f"Question: {opening.text}\nAnswer:").input_ids)
