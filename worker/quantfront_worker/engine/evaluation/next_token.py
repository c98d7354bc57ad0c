"""Next-token accuracy: is the model's first choice the token that comes next?"""

from functools import cache
from typing import Any

from quantfront.core.evaluation.outcomes import Chunk
from quantfront_worker.engine.inference.calls import first_choices_after
from quantfront_worker.engine.inference.runner import Runner
from quantfront_worker.engine.model.loading import Config
from quantfront_worker.engine.model.tokenizer import context_length

TASK = "next-token/1"
_TOKEN_CAP = 512


def token_cap(config: Config) -> int:
    """Return how many tokens of a passage are scored: 512, or the model's context if shorter."""
    return context_length(config, _TOKEN_CAP)


def score_passages(runner: Runner, tokenizer: Any, passages: list[list[int]]) -> Chunk:
    """Return whether the model's first choice was right, for each token of each passage.

    A GPU takes several passages in one pass. The batches depend on the passages alone, since
    other batches change a few answers, which would look like a drop.
    """
    size = 1 if runner.device.type == "cpu" else runner.pass_tokens // _TOKEN_CAP
    batches = [passages[start : start + size] for start in range(0, len(passages), size)]
    scored = runner.run([first_choices_after(each, [1] * len(each)) for each in batches])
    guesses, finite = zip(*(row for batch in scored for row in batch), strict=True)
    # Tokenizers drop the leading space of a text's first token, so each is decoded after this one.
    anchor = tokenizer("a", add_special_tokens=False).input_ids

    @cache
    def spelled(token: int) -> str:
        return str(tokenizer.decode([*anchor, token]).removeprefix(tokenizer.decode(anchor)))

    return Chunk(
        passages=tuple(
            "".join(str(int(guess == token)) for guess, token in zip(row, passage[1:], strict=True))
            for row, passage in zip(guesses, passages, strict=True)
        ),
        finite=all(finite),
        tokens=tuple(tuple(map(spelled, passage)) for passage in passages),
        guesses=tuple(tuple(map(spelled, row)) for row in guesses),
    )
