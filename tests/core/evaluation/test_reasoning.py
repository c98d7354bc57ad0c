"""Reasoning is kept apart from the answer, and stop strings apply only to the answer."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from quantfront.core.evaluation.reasoning import ReplyReader
from quantfront.core.evaluation.repetition import ends_in_a_loop, is_stuck_in_a_loop

STOPS = ("Question:", "\n\n")


@pytest.mark.parametrize(
    ("prompt", "end_mark", "text", "is_finished", "answer", "stop"),
    [
        ("Q", None, "4\n\nQuestion: more", False, "4", "\n\n"),
        ("Q", None, "<think>Question:\n\n3?</think>\n\n4\n\nmore", False, "4", "\n\n"),
        ("Q<think>\n", None, "Question:\n\n3?</think>4", True, "4", ""),
        ("Q<think>\n", None, "It is 4.\n\nBut wait", False, "", ""),
        ("Q<think>\n", None, "It is 4.", True, "", ""),
        ("Q<think></think>\n\n", None, "4\n\nmore", False, "4", "\n\n"),
        ("Q<think></think>\n\n", "</think>", "4\n\nmore", False, "4", "\n\n"),
        ("Q", None, "Tags such as <think> are\n\n", False, "Tags such as <think> are", "\n\n"),
        ("Q", "DONE", "3?\n\nDONE 4", True, "4", ""),
        ("Q", "DONE", "3?\n\nOr 4", False, "", ""),
        ("Q", "DONE", "4\n\nmore", True, "4", "\n\n"),
        ("Q", None, "<|channel|>analysis 3?\n\n<|channel|>final 4", True, "4", ""),
        ("Q<|start|>assistant", None, "<|channel|>final<|message|>4", True, "<|message|>4", ""),
        ("Q<|start|>assistant", None, "<|channel|>commentary<|message|>4\n\n", False, "", ""),
    ],
)
def test_the_answer_is_what_follows_the_reasoning(
    prompt, end_mark, text, is_finished, answer, stop
):
    reply = ReplyReader(prompt, STOPS, end_mark).read(text, is_finished=is_finished)
    assert (reply.answer, reply.stop, text.startswith(reply.text)) == (answer, stop, True)


@settings(derandomize=True, max_examples=150)
@given(
    st.lists(st.sampled_from(["<think>", "</think>", "\n\n", "Question:", "a", " "]), max_size=12),
    st.sampled_from(["Q", "Q<think>"]),
    st.sampled_from([None, "</think>"]),
)
def test_stopping_as_soon_as_an_answer_is_done_changes_nothing(parts, prompt, end_mark):
    reader, text = ReplyReader(prompt, STOPS, end_mark), "".join(parts)
    prefixes = (text[:length] for length in range(len(text)))
    if early := next(filter(reader.is_done, prefixes), None):
        assert reader.read(early, is_finished=False) == reader.read(text, is_finished=True)


def test_only_a_long_loop_is_stopped():
    start, piece = "Let me think. ", "Wait, that is wrong. Let me check again. "
    assert ends_in_a_loop(start + piece * 5) and not is_stuck_in_a_loop(start + piece * 50)
    assert ReplyReader("Q<think>").is_done(start + piece * 100)
    assert not is_stuck_in_a_loop("".join(f"Try x = {number}. No. " for number in range(2000)))


def test_an_abridged_reply_keeps_its_marks_and_its_answer():
    text = f"<think>{'x' * 50_000}</think>\n{'y' * 5000}"
    reader = ReplyReader("Q")
    abridged = reader.read(text, is_finished=True).abridged
    assert len(abridged) < 7100
    assert reader.read(abridged, is_finished=True).answer == "y" * 5000
