"""Answer lm-eval's requests through a server, truncating prompts as the reference loader does."""

from collections.abc import Sequence
from concurrent.futures import Future
from functools import partial
from threading import Lock
from typing import Any

from lm_eval.api.instance import Instance

from quantfront.core.evaluation.benchmark import Task
from quantfront.interop.errors import FormatError
from quantfront_worker.engine.evaluation.generation import SAMPLING, Output
from quantfront_worker.engine.evaluation.lm_eval.model import Responder
from quantfront_worker.engine.inference.likelihoods import Likelihood
from quantfront_worker.engine.inference.prefix_tree import Request
from quantfront_worker.engine.model.loading import Config, empty_model
from quantfront_worker.serving.answers import AnswerPool
from quantfront_worker.serving.continuations import ServedLikelihoods
from quantfront_worker.serving.server import Server

_TOKENIZER = Lock()  # a fast tokenizer cannot be used by two threads at once


class ServedResponder(Responder):
    """An lm-eval model whose likelihoods and generations come from a server."""

    def __init__(
        self, server: Server, pool: AnswerPool, config: Config, tokenizer: Any, settings: Task
    ) -> None:
        super().__init__(empty_model(config), tokenizer, settings)
        self._server, self._pool, self._served = server, pool, ServedLikelihoods(server)
        self._takes_tokens = server.takes_tokens
        # A server's context must also hold the last scored token and one generated token.
        self._max_length = min(self.max_length, server.context_length or self.max_length) - 2
        self._started: dict[tuple[str, str], Future[Output]] = {}

    def prefetch(self, requests: Sequence[Instance]) -> None:
        for request in requests:
            if _key(request) not in self._started:
                self._started[_key(request)] = self._pool.submit(partial(self._answer, request))

    def _likelihoods(self, requests: list[Request]) -> list[Likelihood]:
        return self._served.of(requests)

    def _generate(self, requests: Sequence[Instance]) -> list[Output]:
        self.prefetch(requests)
        outputs = [self._pool.result(self._started[_key(request)]) for request in requests]
        for request in requests:
            self._started.pop(_key(request), None)
        return outputs

    def _answer(self, request: Instance) -> Output:
        context, wanted = request.args[0], self._settings(request)
        cap, reader = wanted["max_gen_toks"], self.decoding.reader(context, wanted)
        passed_on = ["repetition_penalty", "presence_penalty"]
        passed_on += [*SAMPLING, "seed"] if wanted["do_sample"] else []
        fields = {key: wanted[key] for key in passed_on if key in wanted} | {"max_tokens": cap}
        # SGLang would ignore the model's own penalty, and so may the endpoint of one side alone.
        if self._server.runtime and (penalty := self.decoding.defaults.get("repetition_penalty")):
            fields.setdefault("repetition_penalty", penalty)
        if fields.get("top_k") == 0:
            fields["top_k"] = -1  # SGLang's only spelling of "no limit", which vLLM takes too
        with _TOKENIZER:
            fields["prompt"] = self._prompt(context, cap)
            if self.decoding.keeps_special_tokens:
                fields |= {"skip_special_tokens": False, "spaces_between_special_tokens": False}
        text, is_finished = self._pool.generate(self._server, fields, reader)
        with _TOKENIZER:
            return self.decoding.output(reader, text, cap, is_finished=is_finished)

    def _prompt(self, context: str, cap: int) -> str | list[int]:
        if cap >= self.max_length:
            raise FormatError(
                f"Answers may have {cap:,} tokens, but the server's context holds only "
                f"{self.max_length:,}. Lower generation.max_tokens, or serve a longer context."
            )
        whole = self.tok_encode(context)
        tokens: list[int] = whole[cap - self.max_length :]
        if self._takes_tokens:
            return tokens
        return context if tokens == whole else str(self.tok_decode(tokens))


def _key(request: Instance) -> tuple[str, str]:
    context, settings = request.args
    return context, repr(settings)
