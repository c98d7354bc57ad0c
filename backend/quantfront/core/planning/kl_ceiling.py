"""The KL divergence above which one of the planner's candidates is not worth its benchmarks."""

from collections.abc import Iterable

from quantfront.core.evaluation.verdict import Assessment

MARGIN = 1.5
_LOWEST = 0.05  # nats; nearer to the baseline, KL divergence does not rank benchmark scores
_FARTHEST = 4  # times the limit; scores can collapse, so a larger drop is not extrapolated from


def kl_ceiling(results: Iterable[tuple[float, Assessment]]) -> float | None:
    """The ceiling that a search's results support, given each one's KL divergence and verdict.

    The drop is taken to grow in proportion to KL. Each clear failure, at the low end of its
    interval, then gives a KL that reaches the limit. The ceiling is `MARGIN` times the highest of
    those and of the passes' own. There is none until a candidate has clearly failed. A failure in
    a server does not count, since the server may be its cause.
    """
    at_limit, passing = [], []
    for kl, assessment in results:
        if assessment.may_pass:
            passing.append(kl)
        lows = [r.interval_pp[0] / r.limit_pp for r in assessment.benchmarks if r.interval_pp]
        if assessment.verdict == "fail" and not assessment.check_id and max(lows, default=0) > 1:
            at_limit.append(kl / min(max(lows), _FARTHEST))
    return max(MARGIN * max(at_limit + passing), _LOWEST) if at_limit else None
