"""Clustered uncertainty of a surrogate's weights, valid with few clusters."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

from recausal.audit.surrogate.newton import Surrogate
from recausal.stats.estimate import Estimate

FEWEST_CLUSTERS = 3
_MOST_JACKKNIFED, _MOST_CELLS = 1000, 30_000_000


def by_cluster(per_list: np.ndarray, cluster: np.ndarray) -> np.ndarray:
    return np.column_stack([np.bincount(cluster, column) for column in per_list.T])


def are_few(clusters: int, columns: int) -> bool:
    return clusters <= _MOST_JACKKNIFED and clusters * columns**2 <= _MOST_CELLS


@dataclass(frozen=True)
class Sandwich:
    weights: np.ndarray
    covariance: np.ndarray
    clusters: int
    inverse: np.ndarray  # of the curvature
    hessians: np.ndarray | None  # of each cluster, where they are few

    @classmethod
    def of(cls, fit: Surrogate, design: np.ndarray, cluster: np.ndarray) -> "Sandwich":
        scores = by_cluster(fit.likelihood.list_scores(design), cluster)
        few = are_few(len(scores), design.shape[1])
        return cls.of_sums(fit, scores, fit.likelihood.group_hessians(design, cluster) if few else None)

    @classmethod
    def of_sums(cls, fit: Surrogate, scores: np.ndarray, hessians: np.ndarray | None) -> "Sandwich":
        """From each cluster's gradient and, if they `are_few`, its Hessian.

        Each is then left out in turn, by one Newton step (the CR3 estimator).
        """
        scores = scores - scores.mean(axis=0)
        count, inverse = len(scores), np.linalg.inv(fit.curvature)
        if hessians is not None:
            rest = hessians.sum(axis=0) + np.diag(fit.penalty) - hessians
            moves = np.linalg.solve(rest, scores[..., None])[..., 0] * np.sqrt((count - 1) / count)
        else:
            moves = scores @ inverse * np.sqrt(count / (count - 1))
        return cls(fit.weights, moves.T @ moves, count, inverse, hessians)

    def freedom(self, contrast: np.ndarray) -> float:
        """Degrees of freedom: fewer when a few clusters hold most of the information on `contrast`."""
        if self.hessians is None:
            return self.clusters - 1
        direction = self.inverse @ contrast
        information = np.maximum(self.hessians @ direction @ direction, 1e-300)
        return float(1 / np.sum((information / information.sum()) ** 2) - 1)

    def critical(self, contrast: np.ndarray) -> float | None:
        freedom = self.freedom(contrast)
        return float(stdtrit(freedom, 0.975)) if self.clusters >= FEWEST_CLUSTERS and freedom >= 0.8 else None

    def estimate(self, contrast: np.ndarray, value: float | None = None, variance: float = 0.0) -> Estimate:
        """Of `contrast . weights`; or of `value`, whose gradient that is, with some more `variance`."""
        if (critical := self.critical(contrast)) is None:
            return self._too_few()
        value = float(contrast @ self.weights) if value is None else value
        half = critical * np.sqrt(max(contrast @ self.covariance @ contrast, 0) + variance)
        return Estimate(value=value, low=value - half, high=value + half)

    def p_value(self, contrast: np.ndarray) -> float:
        error = np.sqrt(max(contrast @ self.covariance @ contrast, 1e-300))
        return float(2 * stdtr(max(self.freedom(contrast), 0.5), -abs(contrast @ self.weights) / error))

    def ratio(self, above: np.ndarray, below: np.ndarray) -> Estimate:
        """Fieller's interval: the ratios r for which `above - r * below` could be 0."""
        top, bottom = above @ self.weights, below @ self.weights
        if not bottom or (critical := self.critical(above - top / bottom * below)) is None:
            return self._too_few()
        both = np.array([above, below])
        (c, b), (_, a) = (
            np.outer([top, bottom], [top, bottom]) - critical**2 * both @ self.covariance @ both.T
        )
        if a <= 0:
            return Estimate.cannot_tell("the weight to divide by may be 0")
        root = np.sqrt(max(b * b - a * c, 0))
        return Estimate(
            value=top / bottom, low=min((b - root) / a, top / bottom), high=max((b + root) / a, top / bottom)
        )

    def _too_few(self) -> Estimate:
        if self.clusters < FEWEST_CLUSTERS:
            return Estimate.cannot_tell(f"there are too few independent clusters of lists: {self.clusters}")
        return Estimate.cannot_tell("one or two clusters of lists hold nearly all the evidence")
