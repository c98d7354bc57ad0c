"""95% intervals for a paired drop in accuracy, as fractions."""

import math
from collections.abc import Sequence

from scipy.optimize import brentq
from scipy.special import ndtri, stdtrit

Interval = tuple[float, float]

Z_95 = float(ndtri(0.975))


def tango(lost: int, gained: int, n: int) -> Interval:
    """Tango's score interval (Statistics in Medicine 17, 1998) for independent items."""

    def score(drop: float) -> float:
        linear = -lost - gained + (2 * n - lost + gained) * drop
        constant = -gained * drop * (1 - drop)
        gain_rate = (math.sqrt(max(linear**2 - 8 * n * constant, 0)) - linear) / (4 * n)
        variance = n * (2 * gain_rate + drop * (1 - drop))
        return (lost - gained - n * drop) / math.sqrt(max(variance, 1e-300))

    observed, edge = (lost - gained) / n, 1 - 1e-12
    low = -1.0 if gained == n else brentq(lambda d: score(d) - Z_95, -edge, observed)
    high = 1.0 if lost == n else brentq(lambda d: score(d) + Z_95, observed, edge)
    return low, high


def clustered(groups: Sequence[tuple[int, int, int]]) -> Interval:
    """For groups of (lost, gained, n) whose items may rise and fall together.

    The cluster-robust interval has no width when all groups agree, so it is never allowed to be
    narrower than the one for independent items.
    """
    lost, gained, n = (sum(column) for column in zip(*groups, strict=True))
    count = len(groups)
    if count < 2:
        return -1.0, 1.0
    drop = (lost - gained) / n
    squares = sum((down - up - drop * size) ** 2 for down, up, size in groups)
    margin = float(stdtrit(count - 1, 0.975)) * math.sqrt(squares * count / (count - 1)) / n
    low, high = tango(lost, gained, n)
    return max(min(low, drop - margin), -1.0), min(max(high, drop + margin), 1.0)
