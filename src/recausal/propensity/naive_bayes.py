"""Exposure that depends on the outcome, learned from a random sample (Schnabel et al., ICML 2016)."""

import numpy as np

_LEVELS = 10


def outcome_levels(outcome: np.ndarray) -> np.ndarray:
    """Cut points between levels: every value is its own level, or there are about ten of like size."""
    sample = outcome[:: max(1, len(outcome) // 100_000)]
    values = np.unique(sample)
    if len(values) <= _LEVELS + 1:
        return (values[1:] + values[:-1]) / 2
    cuts = np.unique(np.quantile(sample, np.arange(1, _LEVELS) / _LEVELS, method="lower"))
    return cuts[cuts < values[-1]]


def naive_bayes(
    base: np.ndarray | float, outcome: np.ndarray, random_outcome: np.ndarray, *, smooth: bool = True
) -> np.ndarray:
    """`base` propensities, tilted so that the weighted log has the random sample's mix of outcomes.

    With the density as `base` this is P(outcome | logged) * density / P(outcome). Smoothing pulls the
    sample's mix towards the log's by as much of their difference as chance explains, so that a small
    sample does not invent a bias.
    """
    cuts = outcome_levels(outcome)
    level = np.searchsorted(cuts, outcome)
    logged = np.bincount(level, np.broadcast_to(1 / base, len(level)), len(cuts) + 1)
    logged = logged / logged.sum()
    counts = np.bincount(np.searchsorted(cuts, random_outcome), minlength=len(logged))
    size = counts.sum()
    target = counts / max(size, 1)
    if smooth:
        surprise = size * np.sum((target - logged) ** 2 / logged)
        trust = max(0.0, 1 - len(cuts) / surprise) * size / (size + len(logged)) if surprise else 0.0
        target = logged + trust * (target - logged)
    return np.minimum(base * (logged / target)[level], 1)
