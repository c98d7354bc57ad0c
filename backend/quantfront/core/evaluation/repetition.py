"""Detect generated text that repeats itself, as the output of a damaged model often does."""

_LONG_LOOP_CHARS = 80
_LONG_LOOP_REPEATS = 3
_STUCK_CHARS = 4000
_STUCK_REPEATS = 10
_ANCHOR_CHARS = 16

_SHORT_LOOP_REPEATS = 4
_SHORT_LOOP_SHARE = 0.7
_LONGEST_SHORT_PERIOD = 40
_STRAY_CHARS = 3  # may follow the last whole repeat
_INSPECTED_CHARS = 1000


def ends_in_a_loop(text: str) -> bool:
    """True if a long answer ends in one piece, repeated at least 3 times over 80 characters."""
    return _ends_in_repeats(text, _LONG_LOOP_REPEATS, _LONG_LOOP_CHARS)


def is_stuck_in_a_loop(text: str) -> bool:
    """True if a text has looped for so long that generating more of it is a waste."""
    return len(text) >= _STUCK_CHARS and _ends_in_repeats(text, _STUCK_REPEATS, _STUCK_CHARS)


def _ends_in_repeats(text: str, repeats: int, chars: int) -> bool:
    # A loop's last characters also occur one period earlier, so only those periods are tried.
    anchor, end = text[-_ANCHOR_CHARS:], len(text) - 1
    while (start := text.rfind(anchor, 0, end)) >= 0:
        period = len(text) - len(anchor) - start
        length = max(repeats * period, chars)
        if length > len(text):
            break
        if _tail_repeats(text, length, period):
            return True
        end = start + len(anchor) - 1
    return False


def is_mostly_a_loop(text: str) -> bool:
    """True if the last 70% or more of a short answer is one piece, repeated at least 4 times."""
    text = text[:_INSPECTED_CHARS]
    for stray in range(min(_STRAY_CHARS, len(text)) + 1):
        body = text[: len(text) - stray]
        for period in range(1, _LONGEST_SHORT_PERIOD + 1):
            length = _SHORT_LOOP_REPEATS * period
            while length + stray < _SHORT_LOOP_SHARE * len(text):
                length += period
            if _tail_repeats(body, length, period):
                return True
    return False


def _tail_repeats(text: str, length: int, period: int) -> bool:
    """True if the last `length` characters of `text` repeat every `period` characters."""
    return length <= len(text) and text[-length:-period] == text[period - length :]
