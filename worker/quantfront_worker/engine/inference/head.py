"""Split a model's forward pass before its output head, so that logits come a few rows at a time.

Both halves are the architecture's own code, so a soft cap or a scale on the logits is kept.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from torch import Tensor, nn

from quantfront.interop.errors import Irreproducible
from quantfront_worker.engine.checkpoint.streamed_model import StreamedModel


class _AtHead(Exception):
    """Ends a forward pass that has reached the output head."""


class SplitModel:
    """A model's body, which gives the final hidden states, and its head, which gives logits."""

    def __init__(self, streamed: StreamedModel) -> None:
        self._model, self._head = streamed.model, streamed.model.get_output_embeddings()
        self._calls_head, self._bodies = streamed.head_caller, streamed.decoders
        self._body_output: Any = None

    @contextmanager
    def stopping_at_head(self) -> Iterator[None]:
        """The context in which `body` is called."""
        with ExitStack() as hooks:
            hooks.enter_context(self._head.register_forward_pre_hook(_stop, prepend=True))
            for body in self._bodies:
                hooks.enter_context(body.register_forward_hook(self._keep_output))
            yield

    def body(self, tokens: Tensor, options: dict[str, Any]) -> Any:
        """Run the model up to its head, and return the output that has the final hidden states."""
        try:
            self._model(tokens, use_cache=False, **options)
        except _AtHead:
            output, self._body_output = self._body_output, None
            return output
        raise Irreproducible("The reference loader cannot find where this model's head is applied.")

    def logits(self, output: Any, positions: Tensor) -> Tensor:
        """Return float32 logits for some positions of a body's output, counted row after row."""
        hidden = output.last_hidden_state.flatten(0, 1)[positions][None]
        for body in self._bodies:
            vars(body)["forward"] = lambda *_, **__: type(output)(last_hidden_state=hidden)
        try:
            logits: Tensor = self._calls_head(inputs_embeds=hidden, use_cache=False).logits
        finally:
            for body in self._bodies:
                del vars(body)["forward"]
        return logits[0].float()

    def _keep_output(self, _: nn.Module, __: Any, output: Any) -> None:
        self._body_output = output


def _stop(*_: Any) -> None:
    raise _AtHead
