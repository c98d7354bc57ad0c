"""The model that lm-eval calls: its Hugging Face backend, with prefix sharing and own generation.

This overrides private methods of lm-eval's HFLM, and was checked against lm-eval 0.4.13.
"""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import takewhile
from pathlib import Path
from typing import Any

import torch
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM
from lm_eval.models.utils import normalize_gen_kwargs

from quantfront.core.base import digest
from quantfront.core.evaluation.benchmark import Task
from quantfront.interop.errors import FormatError
from quantfront_worker.engine.evaluation.generation import SAMPLING, Decoding, Output
from quantfront_worker.engine.inference.activation_sizes import GenerationBatch
from quantfront_worker.engine.inference.likelihoods import Likelihood, LikelihoodScorer
from quantfront_worker.engine.inference.prefix_tree import Request
from quantfront_worker.engine.inference.seeded_sampling import RowStopper, SeededSampler
from quantfront_worker.engine.model.loading import Model
from quantfront_worker.engine.model.tokenizer import load_tokenizer

_WINDOWS_AT_ONCE = 32  # of long texts, in one request for likelihoods
# lm-eval's generation arguments that are not passed on to transformers.
_HANDLED = (*SAMPLING, "do_sample", "until", "max_gen_toks", "max_length")


class Responder(HFLM):  # type: ignore[misc]
    """Answers lm-eval's requests with a model whose arithmetic a subclass provides."""

    def __init__(self, model: Model, tokenizer: Any, settings: Task) -> None:
        if settings.add_bos_token is not None:
            # lm-eval applies add_bos_token only to a tokenizer that it loads itself.
            folder = Path(tokenizer.name_or_path)
            tokenizer = load_tokenizer(folder, add_bos_token=settings.add_bos_token)
        super().__init__(
            model,
            backend="causal",
            tokenizer=tokenizer,
            add_bos_token=settings.add_bos_token,
            softmax_dtype="float32",
        )
        # lm-eval would tokenize a prompt again for each of its choices.
        self.tok_encode = lru_cache(maxsize=8)(super().tok_encode)
        self.decoding = Decoding(tokenizer, settings.generation.think_end_token)

    def prefetch(self, requests: Sequence[Instance]) -> None:
        """Begin generating answers that will be asked for later, if that can run meanwhile."""

    def respond(self, kind: str, requests: Sequence[Instance]) -> list[Any]:
        """Return the answer to each request. `kind` is their lm-eval request type."""
        if kind == "generate_until":
            return self._generate(requests)
        # At batch size 1, lm-eval would score a long text's windows one call at a time.
        self.batch_size_per_gpu = _WINDOWS_AT_ONCE
        return list(getattr(self, kind)(requests, disable_tqdm=True))

    def _settings(self, request: Instance) -> dict[str, Any]:
        return self.decoding.with_defaults(normalize_gen_kwargs(request.args[1], self.max_gen_toks))

    def _loglikelihood_tokens(
        self, requests: list[tuple[Any, list[int], list[int]]], **_: Any
    ) -> list[Likelihood]:
        rows = [
            ((given + wanted)[-(self.max_length + 1) : -1], wanted) for _, given, wanted in requests
        ]
        for row, wanted in rows:
            if not 0 < len(wanted) <= len(row):
                raise FormatError(
                    f"A choice of {len(wanted):,} tokens cannot be scored. It needs at least one "
                    f"token, and must fit the model's context of {self.max_length:,}."
                )
        return self._likelihoods(rows)

    @abstractmethod
    def _likelihoods(self, requests: list[Request]) -> list[Likelihood]: ...

    @abstractmethod
    def _generate(self, requests: Sequence[Instance]) -> list[Output]: ...


class LocalResponder(Responder):
    """Answers lm-eval's requests with a model in the reference loader."""

    def __init__(
        self, scorer: LikelihoodScorer, batch: GenerationBatch, tokenizer: Any, settings: Task
    ) -> None:
        super().__init__(scorer.runner.model, tokenizer, settings)
        self._scorer, self._batch = scorer, batch
        self._device = scorer.runner.device  # the model reports `meta` while it is not loaded

    def _likelihoods(self, requests: list[Request]) -> list[Likelihood]:
        return self._scorer.likelihoods(requests)

    def _generate(self, requests: Sequence[Instance]) -> list[Output]:
        """Generate one batch at a time, longest prompts first, as lm-eval does."""
        lengths = [len(self.tok_encode(request.args[0])) for request in requests]
        settings = [self._settings(request) for request in requests]
        seeds = [each.pop("seed", 0) for each in settings]
        by_settings = defaultdict(list)
        for index in sorted(range(len(requests)), key=lambda i: (-lengths[i], requests[i].args[0])):
            by_settings[digest(settings[index])].append(index)
        outputs: dict[int, Output] = {}
        for waiting in by_settings.values():
            shared = settings[waiting[0]]
            while waiting:
                size = self._batch.rows(lengths[waiting[0]], shared["max_gen_toks"])
                batch, waiting = waiting[:size], waiting[size:]
                prompts = [requests[index].args[0] for index in batch]
                made = self._generate_batch(prompts, [seeds[index] for index in batch], shared)
                outputs |= zip(batch, made, strict=True)
        return [outputs[index] for index in range(len(requests))]

    def _generate_batch(
        self, prompts: list[str], seeds: list[int], settings: dict[str, Any]
    ) -> list[Output]:
        cap, readers = (
            settings["max_gen_toks"],
            [self.decoding.reader(p, settings) for p in prompts],
        )
        context, mask = self.tok_batch_encode(prompts, left_truncate_len=self.max_length - cap)
        rows, width = context.shape
        stopper = RowStopper(readers, self._decode_row, width)
        with self._scorer.runner.generating(rows, width, width + cap), torch.no_grad():
            tokens = self.model.generate(
                input_ids=context.to(self.device),
                attention_mask=mask.to(self.device),
                max_new_tokens=cap,
                do_sample=False,
                logits_processor=[SeededSampler(settings, seeds, width)],
                stopping_criteria=[stopper],
                eos_token_id=self._ends,
                pad_token_id=self.tokenizer.pad_token_id,
                use_cache=True,
                **{key: value for key, value in settings.items() if key not in _HANDLED},
            )
        outputs = []
        for number, row in enumerate(tokens[:, width:].tolist()):
            written = row[: stopper.stopped_at.get(number, len(row))]
            is_finished = any(token in self._ends for token in written)
            text = self._decode_row(written)
            outputs.append(
                self.decoding.output(readers[number], text, cap, is_finished=is_finished)
            )
        return outputs

    def _decode_row(self, row: list[int]) -> str:
        """The text before the row's first end-of-text token. What follows that is padding."""
        written = list(takewhile(lambda token: token not in self._ends, row))
        skips = not self.decoding.keeps_special_tokens
        return str(self.tok_decode(written, skip_special_tokens=skips))

    @cached_property
    def _ends(self) -> list[int]:
        ends = self.model.generation_config.eos_token_id
        listed = ends if isinstance(ends, list) else [ends]
        return [token for token in {self.eot_token_id, *listed} if token is not None]
