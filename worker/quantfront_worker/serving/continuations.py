"""Log-likelihoods of continuations from a server, which computes a shared prompt once if it can.

Asked for a whole prompt's log-probabilities, vLLM and SGLang skip their prefix caches. Each has
another way to ask, outside OpenAI's API. That way is used only if a probe shows that it agrees.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from quantfront_worker.engine.inference.likelihoods import Likelihood
from quantfront_worker.engine.inference.prefix_tree import Request
from quantfront_worker.serving.server import Busy, Server, ServerError, map_in_threads

_MOST_CHOICES = 20  # in one request: vLLM's default limit on log-probabilities for a position
_PROBE: list[Request] = [([5, 9, 14, 20], [token]) for token in (31, 41, 52)]
_TOLERANCE = 0.5  # in nats: far more than another batch changes in 16 bits


class ServedLikelihoods:
    """Scores requests through one server."""

    def __init__(self, server: Server) -> None:
        self._server = server

    def of(self, requests: Sequence[Request]) -> list[Likelihood]:
        """Return each request's likelihood, in order."""
        shared = [i for i, request in enumerate(requests) if self._can_share(request)]
        found = {}
        if shared and self._passes_the_probe:
            found = dict(zip(shared, self._sharing([requests[i] for i in shared]), strict=True))
        rest = [index for index in range(len(requests)) if index not in found]
        found |= zip(rest, map_in_threads(self._whole, [requests[i] for i in rest]), strict=True)
        return [found[index] for index in range(len(requests))]

    def _can_share(self, request: Request) -> bool:
        given, wanted = request
        if self._server.runtime == "sglang":
            # SGLang's own route takes no model's name, so it could reach the wrong one.
            return self._server.has_one_model and len(wanted) < len(given)
        return self._server.runtime == "vllm" and len(wanted) == 1

    @cached_property
    def _passes_the_probe(self) -> bool:
        try:
            shared = self._sharing(_PROBE)
        except Busy:
            raise
        except ServerError:  # an older version, or a gateway that passes on only OpenAI's API
            return False
        pairs = zip(shared, map(self._whole, _PROBE), strict=True)
        return all(math.isclose(ours[0], whole[0], abs_tol=_TOLERANCE) for ours, whole in pairs)

    def _whole(self, request: Request) -> Likelihood:
        given, wanted = request
        return _total(self._server.likelihoods([*given, wanted[-1]])[-len(wanted) :])

    def _sharing(self, requests: list[Request]) -> list[Likelihood]:
        if self._server.runtime == "sglang":
            return map_in_threads(self._ending, requests)
        choices: dict[tuple[int, ...], dict[int, None]] = defaultdict(dict)
        for given, (token,) in requests:
            choices[tuple(given)][token] = None
        asked = [
            (given, [*tokens][start : start + _MOST_CHOICES])
            for given, tokens in choices.items()
            for start in range(0, len(tokens), _MOST_CHOICES)
        ]
        answers = map_in_threads(lambda each: self._server.next_tokens([*each[0]], each[1]), asked)
        found = {
            (given, token): likelihood
            for (given, tokens), answer in zip(asked, answers, strict=True)
            for token, likelihood in zip(tokens, answer, strict=True)
        }
        return [found[tuple(given), token] for given, (token,) in requests]

    def _ending(self, request: Request) -> Likelihood:
        given, wanted = request
        return _total(self._server.last_likelihoods([*given, wanted[-1]], len(wanted)))


def _total(tokens: list[Likelihood]) -> Likelihood:
    values, greedy = zip(*tokens, strict=True)
    return sum(values), all(greedy)
