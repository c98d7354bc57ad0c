"""Next-token accuracy: is the model's first choice the token that comes next?"""

from functools import partial

import torch

from quantfront.core.evidence import Chunk
from quantfront_worker.engine.lanes import in_lanes
from quantfront_worker.engine.models import Config, Model
from quantfront_worker.engine.tokens import context_length

TASK = "next-token/1"
_TOKEN_CAP = 512


def token_cap(config: Config) -> int:
    return context_length(config, _TOKEN_CAP)


def score_passages(model: Model, passages: list[list[int]]) -> Chunk:
    """Never in batches: batching alone changes a few answers, and would read as a drop."""
    scored = in_lanes(partial(_score, model), passages, len, model.device)
    outcomes, finite = zip(*scored, strict=True)
    return Chunk(passages=outcomes, finite=all(finite))


@torch.inference_mode()
def _score(model: Model, passage: list[int]) -> tuple[str, bool]:
    tokens = torch.tensor(passage, device=model.device)
    best = model(tokens[None], use_cache=False).logits[0, :-1].max(dim=-1)
    right = (best.indices.to(tokens.device) == tokens[1:]).tolist()
    return "".join("1" if hit else "0" for hit in right), bool(best.values.isfinite().all())
