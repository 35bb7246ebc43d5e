"""The estimators, and their intervals.

Doubly robust: Dudik, Langford and Li, ICML 2011. Switch: Wang, Agarwal and Dudik, ICML 2017.
Shrinkage: Su, Dimakopoulou, Krishnamurthy and Dudik, ICML 2020.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recausal.evaluation.policies.crossfit import Predictions
from recausal.evaluation.policies.overlap import Overlap, by_cluster
from recausal.stats.estimate import Estimate
from recausal.stats.skewed import reach, skewed_margins

Pair = tuple[float, float]  # downwards, upwards

# How each estimator tames a weight, given a threshold.
TAMERS: dict[str, Callable[[np.ndarray, float], np.ndarray]] = {
    "switch": lambda weight, limit: weight * (weight <= limit),
    "shrinkage": lambda weight, limit: weight / (1 + (weight / limit) ** 2),
}


@dataclass(frozen=True, eq=False)
class Mean:
    """An estimate as a mean over rows, with what its interval must allow for beyond their spread."""

    value: float
    deviations: np.ndarray
    surprise: Pair
    """How far a reward can fall from what the estimator expects of it."""
    heavy: Pair
    """The deviation of one more heavy row with such a reward."""
    unseen: Pair
    """The error if the choices that the log does not show have the least, or the greatest, reward."""


@dataclass(frozen=True, eq=False)
class Sample:
    weight: np.ndarray
    reward: np.ndarray
    cluster: np.ndarray | None
    bounds: Pair
    max_mean: float
    overlap: Overlap

    def ips(self) -> Mean:
        terms, low, high, overlap = self.weight * self.reward, self.bounds[0], self.max_mean, self.overlap
        value, centre = float(terms.mean()), float(terms.sum() / self.weight.sum())
        down, up = surprise = self._surprise(self.reward - centre, centre)
        corners = np.outer([overlap.least_weight, overlap.heavy_weight], [centre - down, centre + up]) - value
        heavy = max(-corners.min(), 0.0), max(corners.max(), 0.0)
        unseen = overlap.unseen * max(-low, 0), overlap.unseen * max(high, 0)
        return Mean(value, terms - value, surprise, heavy, unseen)

    def snips(self) -> Mean:
        low, high, overlap = self.bounds[0], self.max_mean, self.overlap
        value = float((self.weight * self.reward).sum() / self.weight.sum())
        deviations = self.reward - value
        down, up = surprise = self._surprise(deviations, value)
        heavy = overlap.heavy_weight / overlap.mean_weight
        unseen = overlap.unseen * max(value - low, 0), overlap.unseen * max(high - value, 0)
        deviations *= self.weight
        deviations /= overlap.mean_weight
        return Mean(value, deviations, surprise, (heavy * down, heavy * up), unseen)

    def dr(self, predictions: Predictions) -> Mean:
        residual = self.reward - predictions.logged
        terms = self.weight * residual
        terms += predictions.target
        value, heavy = float(terms.mean()), self.overlap.heavy_weight
        down, up = surprise = self._surprise(residual, value)
        unseen = self.overlap.unseen * (max(self.max_mean, predictions.target.max()) - self.bounds[0])
        terms -= value
        return Mean(value, terms, surprise, (heavy * down, heavy * up), (unseen, unseen))

    def tamed(self, name: str, predictions: Predictions) -> tuple[float, float]:
        """The value, and the threshold with the least estimated squared error. Infinity leaves plain DR."""
        residual, largest = self.reward - predictions.logged, self.overlap.largest_weight
        unbiased = float((predictions.target + self.weight * residual).mean())
        found = []
        for limit in (*np.geomspace(min(1.0, largest), 2 * largest, 8), math.inf):
            terms = predictions.target + TAMERS[name](self.weight, limit) * residual
            value = float(terms.mean())
            errors = by_cluster(terms - value, self.cluster)
            found.append(((value - unbiased) ** 2 + errors @ errors / len(terms) ** 2, -limit, value))
        _, limit, value = min(found)
        return value, float(-limit)

    def estimate(self, mean: Mean) -> Estimate:
        return self._interval(mean.value, mean.deviations, mean.heavy, mean.unseen, self.bounds)

    def gain(self, mean: Mean, logged: np.ndarray) -> Estimate:
        """The paired difference from the mean of the `logged` rewards. In it, a row weighs its weight - 1."""
        base, overlap, (down, up) = float(logged.mean()), self.overlap, mean.surprise
        more, less = max(1 - 1 / overlap.heavy_weight, 0), max(1 - overlap.least_weight, 0)
        heavy = max(more * mean.heavy[0], less * up), max(more * mean.heavy[1], less * down)
        low, high = self.bounds
        deviations = mean.deviations - logged
        deviations += base
        return self._interval(mean.value - base, deviations, heavy, mean.unseen, (low - base, high - base))

    @cached_property
    def _capped(self) -> list[Pair]:
        """With a limit on mean rewards, the heaviest rows can be taken at that limit instead of feared.

        For each cut-off: how much lighter the made-up row then is, and what the rows above it could add.
        """
        low, high = self.bounds
        if self.max_mean == high:
            return []
        heavy = self.overlap.heavy_weight
        light = (self.weight * (self.weight <= heavy / 2**halved) for halved in range(8))
        # Heavy rows are few, so the log may hold less than their share: all that the others leave of 1.
        whole = max(self.overlap.mean_weight, 1 - self.overlap.unseen)
        return [(reach(kept) / heavy, (whole - kept.mean()) * (self.max_mean - low)) for kept in light]

    def _surprise(self, residual: np.ndarray, value: float) -> Pair:
        """Where no reward has fallen on one side yet, the next one may reach the end of the range."""
        low, high = self.bounds
        down, up, noise = reach(residual, down=True), reach(residual), 1e-9 * (high - low)
        return down if down > noise else max(value - low, 0), up if up > noise else max(high - value, 0)

    def _interval(
        self, value: float, deviations: np.ndarray, heavy: Pair, unseen: Pair, ends: Pair
    ) -> Estimate:
        rows, overlap = len(deviations), self.overlap
        errors = by_cluster(deviations, self.cluster)
        # Where rows of a cluster move together, so would the made-up ones. With no spread, assume they do.
        together = 1.0
        if self.cluster is not None:
            alone = deviations @ deviations
            together = (
                max(errors @ errors / alone, 1) if np.ptp(self.reward) and alone else rows / len(errors)
            )
        pulls = together * heavy[0], together * heavy[1]
        down, up = (margin / rows for margin in skewed_margins(errors, pulls, overlap.effective_clusters))
        for lighter, spare in self._capped:
            lighter_pulls = pulls[0], lighter * pulls[1]
            up = min(up, skewed_margins(errors, lighter_pulls, overlap.effective_clusters)[1] / rows + spare)
        value = min(max(value, ends[0]), ends[1])
        return Estimate(
            value=value, low=max(value - down - unseen[0], ends[0]), high=min(value + up + unseen[1], ends[1])
        )


def biased(value: float, unbiased: Estimate, bounds: Pair) -> Estimate:
    """A biased value. Only the weights can check its bias, so its interval is DR's, stretched to hold it."""
    if unbiased.low is None or unbiased.high is None:
        return unbiased
    value = min(max(value, bounds[0]), bounds[1])
    return Estimate(value=value, low=min(unbiased.low, value), high=max(unbiased.high, value))
