"""Sharing prefixes gives the log-likelihoods that transformers gives for each sequence alone."""

import pytest
import torch

from tests.support.loading import load_checkpoint
from tests.support.models import ARCHITECTURES, save_tiny_model
from tests.support.scoring import random_requests, scorer_of

pytestmark = pytest.mark.usefixtures("on_cpu")


@pytest.mark.parametrize("name", [*ARCHITECTURES, "mistral", "phimoe"])
def test_prefixes_are_shared_only_where_that_changes_nothing(model_of, tmp_path, name):
    folder = (
        model_of(name)
        if name in ARCHITECTURES
        else save_tiny_model(tmp_path, 0, name, sliding_window=8)
    )
    scorer, plain, requests = scorer_of(folder), load_checkpoint(folder), random_requests()
    # A soft cap on attention, a state that runs along the row, and a window only in the mask.
    assert scorer.shares_prefixes(100) == (name not in ("gemma2", "qwen3_5_moe", "phimoe"))
    for (given, wanted), (found, is_greedy) in zip(
        requests, scorer.likelihoods(requests), strict=True
    ):
        with torch.no_grad():
            table = plain(torch.tensor([given])).logits[0, -len(wanted) :].log_softmax(-1)
        assert found == pytest.approx(float(table[range(len(wanted)), wanted].sum()), abs=1e-4)
        assert is_greedy == (table.argmax(-1).tolist() == wanted)


def test_the_probe_catches_a_model_that_ignores_positions(tiny_model):
    scorer = scorer_of(tiny_model)
    scorer.runner.model.model.register_forward_pre_hook(
        lambda _, a, kw: (a, kw | {"position_ids": None}), with_kwargs=True
    )
    assert not scorer.shares_prefixes(1)


def test_a_tie_is_greedy_only_for_the_token_that_argmax_takes(tiny_model):
    scorer = scorer_of(tiny_model)
    scorer.runner.model.model.norm.register_forward_hook(lambda _, __, output: output * 0)
    assert [hit for _, hit in scorer.likelihoods([([5], [0]), ([5], [1])])] == [True, False]
