"""Gradients whose squares measure KL from the model's own output distribution.

A change d in a token's logits costs a KL of ½ dᵀFd, where F = diag(p) − ppᵀ is the Fisher matrix of
its probabilities p. A probe v with E[vvᵀ] = F therefore gives E[(v·d)²] = dᵀFd. Backpropagated in
place of a loss's gradient, it gives that product at every layer. The text's labels play no part.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from quantfront_worker.engine.checkpoint.streamed_model import StreamedModel
from quantfront_worker.engine.model.loading import Model, device, device_limits

_OFFSETS = 2**16  # each token reads its random signs from one of this many places in a table
_STRIDE = 40_503  # between two tokens' places; odd, and near the golden share of `_OFFSETS`


def most_logits() -> int:
    """How many logits are computed at once."""
    return device_limits().sensitivity_logits


def call_model(model: Model, batch: Tensor) -> None:
    model(batch, use_cache=False, logits_to_keep=1)


class Probes:
    """Draws v = r − p Σr, where r is √p with random signs.

    A sampled label's gradient has the same covariance, but far more variance where p is peaked.
    A token's signs depend only on its place in the calibration data, not on batches or the device.
    """

    def __init__(self, vocabulary: int) -> None:
        generator = torch.Generator().manual_seed(0)
        bits = torch.randint(2, (_OFFSETS + vocabulary,), generator=generator, dtype=torch.int8)
        self._signs = (2 * bits - 1).to(device())

    def at(self, logits: Tensor, first: int) -> Tensor:
        """The probes for rows of logits, which are those of the tokens from number `first` on."""
        places = torch.arange(first, first + len(logits), device=logits.device) * _STRIDE % _OFFSETS
        probabilities = logits.detach().float().softmax(-1)
        roots = probabilities.sqrt().mul_(self._signs.unfold(0, logits.shape[1], 1)[places])
        return roots.addcmul_(probabilities, roots.sum(-1, keepdim=True), value=-1)


class FisherGradient:
    """Catches the decoder's output, and runs the rest of the model on it in pieces.

    The rest is the model's own code, so whatever it does to its logits counts, such as capping.
    """

    def __init__(self, streamed: StreamedModel) -> None:
        self._vocabulary = len(streamed.model.get_output_embeddings().weight)
        self._probes = Probes(self._vocabulary)
        self._above_head, self._decoders = streamed.head_caller, streamed.decoders
        self._caught: tuple[nn.Module, Any] | None = None

    @contextmanager
    def catching(self) -> Iterator[None]:
        """A context for whole calls of the model, in which `backward` follows each call's end."""

        def catch(module: nn.Module, _: Any, output: Any) -> None:
            self._caught = module, output  # the outermost decoder that is called returns last

        with ExitStack() as hooks:
            for module in self._decoders:
                hooks.enter_context(module.register_forward_hook(catch))
            yield

    def backward(self, batch: Tensor, first: int) -> None:
        """Backpropagate a probe from each token of a batch, which `first` tokens come before."""
        assert self._caught
        decoder, output = self._caught
        predicting, tokens = output.last_hidden_state.flatten(0, 1)[None], batch.reshape(1, -1)
        gradient = torch.empty_like(predicting)
        step = max(most_logits() // self._vocabulary, 1)
        try:
            for start in range(0, tokens.shape[1], step):
                span = slice(start, start + step)
                piece = predicting[:, span].detach().requires_grad_()
                given = replace(output, last_hidden_state=piece)
                vars(decoder)["forward"] = lambda *_, given=given, **__: given
                logits = self._above_head(input_ids=tokens[:, span], use_cache=False).logits[0]
                probes = self._probes.at(logits, first + start).to(logits.dtype)
                gradient[:, span] = torch.autograd.grad(logits, piece, probes)[0]
        finally:
            vars(decoder).pop("forward", None)
            self._caught = None
        torch.autograd.backward(predicting, gradient)
