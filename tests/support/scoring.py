"""Score a folder's model as the evaluate step does."""

from contextlib import contextmanager
from itertools import cycle, islice
from unittest.mock import patch

import numpy as np

from quantfront.interop.data.text import built_in_passages
from quantfront_worker.engine.checkpoint.loader import ReferenceModel
from quantfront_worker.engine.evaluation import kl_screen, next_token, smoke
from quantfront_worker.engine.evaluation.lm_eval.model import LocalResponder
from quantfront_worker.engine.inference import residency
from quantfront_worker.engine.inference.activation_sizes import GenerationBatch
from quantfront_worker.engine.inference.likelihoods import LikelihoodScorer
from quantfront_worker.engine.inference.runner import Runner
from quantfront_worker.engine.model.loading import read_config
from quantfront_worker.engine.model.tokenizer import load_tokenizer

PASSAGES = built_in_passages("python-docs")[:40]


def runner_of(folder):
    return Runner(ReferenceModel(folder))


def scorer_of(folder):
    return LikelihoodScorer(runner_of(folder))


def responder_of(folder, tokenizer, task):
    batch = GenerationBatch.of(read_config(folder))
    return LocalResponder(scorer_of(folder), batch, tokenizer, task)


@contextmanager
def held(name, spare_bytes=10**9):
    """Give every model this residency, and its blocks to the slot's devices in turn.

    `spare_bytes` is the room for activations. Yields the placements that were chosen.
    """
    chosen = []

    def choose(sizes, _, rooms):
        devices = tuple(islice(cycle(rooms), len(sizes.blocks)))
        chosen.append(residency.Placement(name, devices, spare_bytes, spare_bytes))
        return chosen[-1]

    with patch.object(residency, "choose", choose):
        yield chosen


def random_requests(per_stem=12):
    """Requests for likelihoods, which share prefixes of several lengths."""
    random = np.random.default_rng(0)
    stems = [random.integers(2, 250, size).tolist() for size in (1, 9, 40, 70)] * per_stem
    rows = [stem + random.integers(2, 5, random.integers(1, 30)).tolist() for stem in stems]
    return [(row[:-1], row[-random.integers(1, len(row)) :]) for row in rows]


def every_outcome(folder, float_activations=False, generates=True):
    """What each kind of scoring gives for a model, by name."""
    runner = Runner(ReferenceModel(folder, float_activations=float_activations))
    tokenizer, scorer = load_tokenizer(folder), LikelihoodScorer(runner)
    passages = [ids[: 30 + 9 * i] for i, ids in enumerate(tokenizer(PASSAGES[:3]).input_ids)]
    found = {
        "likelihoods": scorer.likelihoods(random_requests(2)),
        "shares prefixes": scorer.shares_prefixes(100),
        "next tokens": next_token.score_passages(runner, tokenizer, passages),
        "top tokens": kl_screen.baseline_top_k(runner, tokenizer),
        "probabilities": smoke.probabilities(runner, tokenizer),
    }
    found["divergence"] = kl_screen.divergence(runner, found["top tokens"])
    if generates:
        with patch.object(smoke.smoke, "NEW_TOKENS", 3):
            found["answers"] = smoke.answers(runner, tokenizer)
    runner.unload()
    return found
