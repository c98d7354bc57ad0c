"""The parts of a prompt and of its right answer that are shown beside a flipped item."""

from collections.abc import Sequence
from typing import Any

_MOST_CHARS = 1500


def end_of(text: str) -> str:
    """Return the end of a prompt, where its question follows any few-shot examples."""
    end = text if len(text) <= _MOST_CHARS else f"…{text[-_MOST_CHARS:]}"
    return end.encode(errors="replace").decode()  # JSON can hold half of a surrogate pair


def question_of(pairs: Sequence[tuple[str, str]]) -> tuple[str, list[str]]:
    """Return the prompt and the choices of (context, continuation) pairs scored by likelihood.

    In some tasks, such as WinoGrande, the choices differ in the context and share the continuation.
    """
    if len(pairs) > 1 and len({continuation for _, continuation in pairs}) == 1:
        return f"…{pairs[0][1]}", [context for context, _ in pairs]
    return pairs[0][0], [continuation.removeprefix(" ") for _, continuation in pairs]


def of_requests(requests: Sequence[Sequence[Any]], target: object) -> dict[str, str]:
    """Return an item's `excerpt` and `expected`, from what lm-eval logs of its requests."""
    pairs = [
        (each[0], each[1])
        for each in requests
        if len(each) == 2 and all(isinstance(part, str) for part in each)
    ]
    first = requests[0][0] if requests and requests[0] else ""
    prompt, choices = question_of(pairs) if pairs else (_as_text(first), [])
    expected = "" if target is None else str(target)
    # lm-eval logs a multiple-choice target as the choice's text or as its index.
    by_index = {str(index): choice for index, choice in enumerate(choices)}
    if len(choices) > 1 and expected in by_index:
        is_ambiguous = expected in choices and by_index[expected] != expected
        expected = "" if is_ambiguous else by_index[expected]
    return {"excerpt": end_of(prompt), "expected": end_of("" if expected == prompt else expected)}


def _as_text(context: object) -> str:
    """Return a request's context as text. For a chat API, lm-eval logs a list of one JSON text."""
    if isinstance(context, list):
        return "\n".join(each for each in context if isinstance(each, str))
    return context if isinstance(context, str) else ""
