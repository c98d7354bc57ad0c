"""Choose which built candidate to score next, where scoring costs far more than building.

With generative benchmarks, several candidates are built and screened before any is scored. The
screen only orders them: it passes none.
"""

from collections.abc import Sequence

from quantfront.core.planning.state import CandidateState

# How many candidates may be built and screened ahead of their scoring. Each takes disk space.
SCREENED_AHEAD = 4


def most_promising_first(
    screened: Sequence[CandidateState], others: Sequence[CandidateState]
) -> list[CandidateState]:
    """Order screened candidates: the cheapest that is expected to pass, and then by KL divergence.

    The share of its limit that a candidate loses is taken to grow in proportion to its KL, at the
    rate that the scored ones among `others` show. Before any is scored, the cheapest goes first,
    since a clear failure is stopped early and gives that rate.
    """
    scored = [
        (entry.screen.divergence, entry.assessment.limiting.share_of_limit)
        for entry in others
        if entry.screen and entry.assessment and entry.assessment.limiting
        if entry.verdict != "incomparable"
    ]
    rate = sum(share for _, share in scored) / (sum(kl for kl, _ in scored) or 1)

    def rank(entry: CandidateState) -> tuple[bool, float]:
        assert entry.screen
        is_unlikely = rate * entry.screen.divergence >= 1
        return is_unlikely, entry.screen.divergence if is_unlikely else entry.estimate

    return sorted(screened, key=rank)
