"""Next-token accuracy: is the model's first choice the token that comes next?"""

import torch

from quantfront.core.evidence import Chunk
from quantfront_worker.engine.models import Config, Model
from quantfront_worker.engine.tokens import context_length

TASK = "next-token/1"
_TOKEN_CAP = 512


def token_cap(config: Config) -> int:
    return context_length(config, _TOKEN_CAP)


@torch.inference_mode()
def score_passages(model: Model, passages: list[list[int]]) -> Chunk:
    """A passage at a time: batching alone changes a few answers, and would read as a drop."""
    outcomes, finite = [], True
    for passage in passages:
        tokens = torch.tensor(passage, device=model.device)
        best = model(tokens[None], use_cache=False).logits[0, :-1].max(dim=-1)
        finite &= bool(best.values.isfinite().all())
        right = (best.indices.to(tokens.device) == tokens[1:]).tolist()
        outcomes.append("".join("1" if is_right else "0" for is_right in right))
    return Chunk(passages=tuple(outcomes), finite=finite)
