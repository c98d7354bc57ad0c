"""The default mix of calibration text: general text, and the benchmarks' held-out text."""

from collections.abc import Iterable, Mapping
from typing import Final

from quantfront.core.evaluation.passages import Document, as_text

# The names of the two sources of general text, and their share of the tokens.
SELF_SAMPLED: Final = "self-sampled"
BUILT_IN_TEXT: Final = "built-in"
GENERAL_SOURCES = (SELF_SAMPLED, BUILT_IN_TEXT)
GENERAL_SHARE = 0.75
CHARS_PER_TOKEN = 4  # roughly, for text that no tokenizer has seen yet


def estimated_tokens(documents: Iterable[Document], length: int) -> int:
    """About how many calibration tokens these documents give, at `length` tokens each at most."""
    return sum(min(len(as_text(each)) // CHARS_PER_TOKEN + 1, length) for each in documents)


def default_shares(
    tokens: int, held_out: Mapping[str, float], supply: Mapping[str, int]
) -> dict[str, float]:
    """Each source's share of a default mix of `tokens` tokens. Sources with none are left out.

    `held_out` has the shares within the benchmarks' own text, and `supply` the tokens that each
    source has. The built-in text stands in for either part, and makes up for a short source.
    """
    general = [name for name in GENERAL_SOURCES if supply.get(name)]
    if not general:
        return dict(held_out)
    rest = held_out or dict.fromkeys(general[1:], 1.0)
    taken = {n: min((1 - GENERAL_SHARE) * share * tokens, supply[n]) for n, share in rest.items()}
    for name in (*general, *held_out):
        missing = max(tokens - sum(taken.values()), 0)
        taken[name] = min(taken.get(name, 0) + missing, supply[name])
    shares = {name: round(count / sum(taken.values()), 4) for name, count in taken.items()}
    return {name: share for name, share in shares.items() if share}


def can_supply(tokens: int, shares: Mapping[str, float], supply: Mapping[str, int]) -> bool:
    """True if the sources have this many tokens, and the largest source keeps its share."""
    largest = max(shares, key=shares.__getitem__)
    total = sum(supply[name] for name in shares)
    return total >= tokens and supply[largest] >= shares[largest] * tokens
