"""95% intervals for sums of skewed terms, such as rare clicks times large weights.

Each end is a quantile of the Bayesian bootstrap (Rubin, 1981) of the sample plus one made-up observation
that pulls towards that end. Three cumulants give the quantile, so nothing is resampled. For equal weights
and rare events this is close to the exact Poisson interval, and with many events it is the normal one.
"""

import math

import numpy as np

from recausal.stats.intervals import TAIL

NORMAL = 1.959964
_BLOCK = 1 << 15  # numbers; temporaries of this size stay in the cache


def skewed_margins(errors: np.ndarray, pulls: tuple[float, float], clusters: float) -> tuple[float, float]:
    """How far an interval reaches below and above its estimate.

    Args:
        errors: What each independent cluster adds to the estimate's error. They sum to 0.
        pulls: How far one more extreme observation would move the estimate down, and up.
        clusters: Their effective number.
    """
    from scipy.special import stdtrit  # slow to import

    second, third = _powers(errors, -math.inf, math.inf)
    # The made-up observation is not estimated, so only the sample's part is widened for few clusters.
    student = float(stdtrit(max(clusters - 1, 1), 1 - TAIL)) / NORMAL
    second, third = second * student**2, third * student**3
    return _margin(second, -third, pulls[0]), _margin(second, third, pulls[1])


def _margin(second: float, third: float, pull: float) -> float:
    deviation = math.sqrt(second + pull**2)
    if deviation**3 == 0:
        return 0.0
    skew = 2 * (third + pull**3) / deviation**3
    # Wilson and Hilferty's gamma quantile, multiplied out so that it holds at no skew too.
    root = NORMAL / 6 - skew / 36
    return pull + deviation * 2 * (3 * root + 3 * skew * root**2 + skew**2 * root**3)


def reach(deviations: np.ndarray, *, down: bool = False) -> float:
    """The size of the upward deviations that decide a variance: their mean, weighted by their square."""
    second, third = _powers(deviations, -math.inf, 0) if down else _powers(deviations, 0, math.inf)
    return abs(third) / second if second else 0.0


def _powers(values: np.ndarray, low: float, high: float) -> tuple[float, float]:
    """The sums of the squares and of the cubes of `values`, clipped."""
    second = third = 0.0
    for start in range(0, len(values), _BLOCK):
        block = values[start : start + _BLOCK].clip(low, high)
        second, third = second + float(block @ block), third + float((block * block) @ block)
    return second, third
