"""Next-token accuracy: is the model's first choice the token that comes next?"""

from concurrent.futures import ThreadPoolExecutor

import torch

from quantfront.core.evidence import Chunk
from quantfront_worker.engine.models import Config, Model
from quantfront_worker.engine.tokens import context_length

TASK = "next-token/1"
_TOKEN_CAP = 512


def token_cap(config: Config) -> int:
    return context_length(config, _TOKEN_CAP)


def score_passages(model: Model, passages: list[list[int]]) -> Chunk:
    """Never in batches: batching alone changes a few answers, and would read as a drop.

    On a CPU, a passage for each core is faster than all cores on each passage.
    """
    threads = torch.get_num_threads()
    lanes = min(threads, len(passages)) if model.device.type == "cpu" else 1
    longest_first = sorted(range(len(passages)), key=lambda index: -len(passages[index]))
    try:
        with ThreadPoolExecutor(lanes, "", torch.set_num_threads, (threads // lanes,)) as pool:
            started = {i: pool.submit(_score, model, passages[i]) for i in longest_first}
    finally:
        torch.set_num_threads(threads)
    outcomes, finite = zip(*(started[i].result() for i in range(len(passages))), strict=True)
    return Chunk(passages=outcomes, finite=all(finite))


@torch.inference_mode()
def _score(model: Model, passage: list[int]) -> tuple[str, bool]:
    tokens = torch.tensor(passage, device=model.device)
    best = model(tokens[None], use_cache=False).logits[0, :-1].max(dim=-1)
    right = (best.indices.to(tokens.device) == tokens[1:]).tolist()
    return "".join("1" if hit else "0" for hit in right), bool(best.values.isfinite().all())
