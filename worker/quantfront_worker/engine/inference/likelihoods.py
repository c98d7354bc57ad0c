"""Log-likelihoods of continuations: along a prefix tree, or else in padded batches.

The forward passes depend on the requests alone, so baseline and candidate get the same ones.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial

import torch
from torch import Tensor

from quantfront_worker.engine.inference import prefix_tree
from quantfront_worker.engine.inference.calls import Call, padded
from quantfront_worker.engine.inference.prefix_tree import Reads, Request, Tokens, Tree
from quantfront_worker.engine.inference.runner import Runner

Likelihood = tuple[float, bool]  # a log-likelihood, and whether those tokens are the greedy ones
_Found = dict[int, Likelihood]  # by the index of the request

_PROBE: list[Request] = [
    ([5, 9, 14, 20, *branch[:-1]], branch)
    for branch in ([31, 32, 33, 34, 35, 36], [41, 42, 43, 44], [41, 52, 53, 54, 55])
]


class LikelihoodScorer:
    """Scores requests with one model, computing shared prefixes once if that model allows it."""

    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self._config = runner.model.config.get_text_config()
        self._pass_tokens = runner.pass_tokens

    def likelihoods(self, requests: Sequence[Request]) -> list[Likelihood]:
        can_share = self.shares_prefixes(max(len(given) for given, _ in requests))
        calls = self._in_trees(requests) if can_share else self._in_batches(requests)
        found = {index: each for part in self.runner.run(calls) for index, each in part.items()}
        return [found[index] for index in range(len(requests))]

    def shares_prefixes(self, longest: int) -> bool:
        """True if the model can share prefixes correctly on sequences of up to `longest` tokens."""
        if not self._passes_the_probe:
            return False
        # Beyond this length, scaled rotary frequencies depend on the longest sequence in a pass.
        limits = [getattr(self._config, "original_max_position_embeddings", None)]
        if prefix_tree.PASS_THEIR_WINDOW.isdisjoint(map(type, self.runner.model.modules())):
            limits.append(getattr(self._config, "sliding_window", None))
        return all(longest <= limit for limit in limits if limit)

    @cached_property
    def _passes_the_probe(self) -> bool:
        """Switch to the prefix tree's attention, if a test shows that scores stay the same.

        Sharing gives wrong scores where a layer carries state along the sequence or ignores
        `position_ids`. Activations stay float for the test, since their noise would fail it.
        """
        config, model = self._config, self.runner.model
        kinds = set(getattr(config, "layer_types", None) or ())
        if (
            config._attn_implementation != "sdpa"
            or not model.is_backend_compatible()
            or model._is_stateful
            or kinds - {"full_attention", "sliding_attention"}
        ):
            return False
        config._attn_implementation = prefix_tree.ATTENTION
        calls = [call for each in ([*_PROBE], *zip(_PROBE)) for call in self._in_trees(each)]
        tolerance = 1e-3 if self.runner.reference.streamed.dtype == torch.float32 else 0.5
        try:
            with self.runner.reference.without_rounding():
                shared, *alone = self.runner.run(calls, at_once=True)
            agree = all(abs(each[0][0] - shared[i][0]) < tolerance for i, each in enumerate(alone))
        except torch.OutOfMemoryError:
            raise
        except (TypeError, RuntimeError, prefix_tree.NotShared):
            agree = False
        if not agree:
            config._attn_implementation = "sdpa"
        return agree

    def _in_trees(self, requests: Sequence[Request]) -> list[Call[_Found]]:
        return [self._call_of(t) for t in prefix_tree.build_trees(requests, self._pass_tokens)]

    def _call_of(self, tree: Tree) -> Call[_Found]:
        plain = _reading([tree.tokens], tree.reads)

        def read(logits: Iterator[Tensor]) -> _Found:
            tree.finish(len(self.runner.reference.streamed.blocks))
            return plain.read(logits)

        return replace(plain, read=read, options=tree.options, option_bytes=tree.mask_bytes)

    def _in_batches(self, requests: Sequence[Request]) -> list[Call[_Found]]:
        """Batch the distinct inputs, longest first."""
        by_input: dict[tuple[int, ...], list[int]] = defaultdict(list)
        for index, (given, _) in enumerate(requests):
            by_input[tuple(given)].append(index)
        inputs, calls = sorted(by_input, key=lambda given: (-len(given), given)), []
        while inputs:
            width = len(inputs[0])
            count = max(self._pass_tokens // width, 1)
            batch, inputs = inputs[:count], inputs[count:]
            reads: Reads = {}
            for row, tokens in enumerate(batch):
                end = row * width + len(tokens)
                for index in by_input[tokens]:
                    wanted = requests[index][1]
                    reads[index] = (list(range(end - len(wanted), end)), wanted)
            calls.append(_reading(padded(batch), reads))
        return calls


def _reading(rows: list[Tokens], reads: Reads) -> Call[_Found]:
    """A forward pass that computes the logits of each position in `reads` once."""
    positions = sorted({position for path, _ in reads.values() for position in path})
    return Call(rows, positions, partial(_read, reads))


def _read(reads: Reads, logits: Iterator[Tensor]) -> _Found:
    """Return each request's likelihood, from the logits of the distinct positions in order."""
    positions = torch.tensor([position for path, _ in reads.values() for position in path])
    wanted = torch.tensor([token for _, tokens in reads.values() for token in tokens])
    places = positions.unique(return_inverse=True)[1]
    log_probs, is_greedy = torch.empty(len(wanted)), torch.empty(len(wanted), dtype=torch.bool)
    for some in logits:
        here = (places >= 0) & (places < len(some))
        rows, tokens = places[here].to(some.device), wanted[here].to(some.device)
        chosen = some[rows, tokens]
        best, first_choice = some.max(-1, keepdim=True)
        normaliser = some.sub_(best).exp_().sum(-1).log_() + best[:, 0]  # logsumexp, in place
        log_probs[here] = (chosen - normaliser[rows]).cpu()
        is_greedy[here] = (tokens == first_choice[rows, 0]).cpu()
        places -= len(some)
    lengths = [len(path) for path, _ in reads.values()]
    parts = zip(reads, log_probs.split(lengths), is_greedy.split(lengths), strict=True)
    return {index: (float(values.sum()), bool(hits.all())) for index, values, hits in parts}
