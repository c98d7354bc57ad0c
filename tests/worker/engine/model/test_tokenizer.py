"""Calibration documents become batches of tokens."""

import pytest
import torch

from quantfront_worker.engine.model.tokenizer import calibration_batches, load_tokenizer
from tests.support.build import CALIBRATION

CHAT = [{"role": "user", "content": "Why?"}, {"role": "assistant", "content": "Because."}]


def text_of(folder, documents, **changes):
    batches = calibration_batches(folder, documents, CALIBRATION.model_copy(update=changes), 1024)
    return load_tokenizer(folder).decode(torch.cat(batches).flatten())


def test_sources_are_mixed_by_their_share_of_the_tokens(tiny_model):
    documents = ["a" * 50] * 99 + ["b" * 10] * 99 + ["c" * 10] * 99
    text = text_of(tiny_model, documents, sizes=(99, 99, 99), weights=(3, 1, 0), samples=32)
    assert len(text) == 32 * 64
    assert (text.count("a") / 50 * 52 / len(text), text.count("c")) == (
        pytest.approx(0.75, abs=0.02),
        0,
    )


def test_a_seed_draws_other_documents_and_always_the_same(tiny_model):
    documents = [f"document {number}" for number in range(200)]
    first, again, other = (text_of(tiny_model, documents, seed=seed) for seed in (1, 1, 2))
    assert first == again != other


def test_the_chat_template_is_applied_only_when_asked(tiny_model):
    documents = [CHAT, "Plain."] * 20
    assert text_of(tiny_model, documents).startswith("Why?\n\nBecause.\n\nPlain.")
    assert text_of(tiny_model, documents, chat_template=True).startswith(
        "[user] Why?\n[assistant] Because.\n[user] Plain."
    )
