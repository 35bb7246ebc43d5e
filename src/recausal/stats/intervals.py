"""95% intervals over clusters, in closed form: nothing is resampled, so there is no seed."""

import math

import numpy as np
from numpy.typing import ArrayLike

from recausal.stats.estimate import Estimate

TAIL = 0.025


def mean_estimate(
    values: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    clusters: ArrayLike | None = None,
    bounds: tuple[float, float] | None = None,
) -> Estimate:
    """The weighted mean of `values`. Rows of one cluster (a user) may depend on each other.

    Without `clusters` each row is its own. `bounds` is the range that values can take; an end may be
    infinite. The interval stays inside it, and leans away from an end that is near.
    """
    value = np.asarray(values, dtype=np.float64)
    weight: np.ndarray = np.ones_like(value) if weights is None else np.asarray(weights, dtype=np.float64)
    if not (np.isfinite(value).all() and np.isfinite(weight).all() and (weight >= 0).all()):
        raise ValueError("values must be finite, and weights finite and not negative")
    total: np.ndarray = weight * value
    if clusters is not None:
        cluster = _small_integers(np.asarray(clusters))
        total, weight = np.bincount(cluster, total), np.bincount(cluster, weight)
    total, weight = total[weight > 0], weight[weight > 0]
    if len(weight) < 2:
        return Estimate.cannot_tell("an interval needs at least two users")

    share = weight / weight.sum()
    mean = total.sum() / weight.sum()
    effective = 1 / np.sum(share**2)
    if effective < 1.1:
        return Estimate.cannot_tell("one user carries nearly all the weight")
    # A heavy cluster pulls the mean towards itself, which shrinks its residual by 1 - share.
    variance = np.sum((share * (total / weight - mean)) ** 2 / (1 - share))
    return cluster_interval(float(mean), float(variance), float(effective), bounds)


def cluster_interval(
    value: float, variance: float, clusters: float, bounds: tuple[float, float] | None = None
) -> Estimate:
    """The interval of a `value` whose `variance` was estimated from that many (effective) `clusters`."""
    from scipy.special import stdtrit  # slow to import, and printing a saved result does not need it

    floor, ceiling = bounds or (-math.inf, math.inf)
    value = min(max(value, floor), ceiling)
    room_below, room_above = value - floor, ceiling - value
    half = float(stdtrit(max(clusters - 1, 1), 1 - TAIL)) * math.sqrt(variance)

    if half <= 1e-12 * abs(value) or min(room_below, room_above) == 0:
        # All clusters agree, yet this share of the population could differ without showing in the sample.
        unseen = 1 - TAIL ** (1 / clusters)
        down, up = (unseen * room if math.isfinite(room) else half for room in (room_below, room_above))
    else:
        # Wilson's interval, generalised: the variance is taken to grow with the distance from each end.
        slope = half**2 * (1 / room_below - 1 / room_above)
        curvature = 1 + half**2 / (room_below * room_above)
        root = math.sqrt(slope**2 + 4 * curvature * half**2)
        down, up = (root - slope) / (2 * curvature), (root + slope) / (2 * curvature)
    return Estimate(value=value, low=max(value - down, floor), high=min(value + up, ceiling))


def effective_size(weights: np.ndarray) -> float:
    """How many equally weighted rows would tell as much (Kish)."""
    return float(weights.sum() ** 2 / squares) if (squares := weights @ weights) else 0.0


def _small_integers(labels: np.ndarray) -> np.ndarray:
    """Labels that `bincount` can take. Row numbers already are, which saves a sort."""
    if labels.dtype.kind == "i" and len(labels) and labels.min() >= 0 and labels.max() < 4 * len(labels):
        return labels
    return np.unique(labels, return_inverse=True)[1]
