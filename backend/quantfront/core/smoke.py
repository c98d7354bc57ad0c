"""A few greedy answers to fixed prompts, judged against the baseline's."""

import re
from collections import Counter
from collections.abc import Sequence

PROMPTS = (
    "One, two, three, four,",
    "The capital of France is",
    "Monday, Tuesday, Wednesday,",
    "def add(a, b):\n    return",
    "Once upon a",
    "The quick brown fox jumps over the",
    "import numpy as",
    "January, February, March,",
)
NEW_TOKENS = 16

_LOOP = re.compile(r"(.{1,40}?)\1{3,}.{0,3}$", re.S)
_FEWEST = 4  # prompts that the baseline must answer soundly


def can_judge(baseline: Sequence[str]) -> bool:
    return sum(not _flaw(text) for text in baseline) >= _FEWEST


def fault_in(answers: Sequence[str], baseline: Sequence[str] | None) -> str | None:
    """It must be plain on most prompts. Whatever the baseline does too is not held against it."""
    if baseline is not None and not can_judge(baseline):
        return None
    expected: Sequence[str | None] = baseline or [None for _ in answers]
    pairs = [
        (answer, theirs)
        for answer, theirs in zip(answers, expected, strict=True)
        if theirs is None or not _flaw(theirs)
    ]
    flaws = Counter(filter(None, (_flaw(answer) for answer, _ in pairs)))
    if 2 * flaws.total() > len(pairs):
        flaw = flaws.most_common(1)[0][0]
        example = next(answer for answer, _ in pairs if _flaw(answer) == flaw)
        return (
            f"{flaws.total()} of {len(pairs)} short answers are {' or '.join(flaws)}, as in "
            f"{example[:60]!r}."
        )
    if all(theirs and answer.split()[:1] != theirs.split()[:1] for answer, theirs in pairs):
        answer, theirs = pairs[0]
        return (
            f"Its answers are garbage: none of {len(pairs)} begins as the baseline's does. "
            f"It says {answer[:60]!r} for {theirs!r:.62}."
        )
    return None


def first_difference(tokens: Sequence[int], baseline: Sequence[int]) -> int | None:
    """Counted from 1. None if there is none."""
    pairs = enumerate(zip([*tokens, None], [*baseline, None], strict=False), 1)
    return next((position for position, (ours, theirs) in pairs if ours != theirs), None)


def _flaw(text: str) -> str | None:
    if not (text := text.strip()):
        return "empty"
    if (loop := _LOOP.search(text[:1000])) and len(loop[0]) >= 0.7 * len(text[:1000]):
        return "looping"
    broken = sum(char == "\ufffd" or not (char.isprintable() or char.isspace()) for char in text)
    return "garbled" if broken > len(text) / 4 else None
