"""The score test for "this feature's weight differs between two groups of lists".

One non-linear surrogate is fitted to all lists. A group's sign times a feature is then stripped of all
that the surrogate's terms, or a mere change of scale, could explain. What is left is correlated with
the surrogate's errors only if the ranker treats the groups differently, however their items differ.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import ndtr

from recausal.audit.surrogate.flexible import RIDGE
from recausal.audit.surrogate.newton import Surrogate
from recausal.audit.surrogate.sandwich import by_cluster

_FLIPS, _MOST_FLIPPED = 1999, 500
_CAUTION, _CAUTION_WITH_FEW, _VERY_FEW_CLUSTERS = (1.15, 1.5), (1.15, 2.0), 50
_FEW_CLUSTERS, _MOST_CELLS = 600, 30_000_000


@dataclass(frozen=True)
class Shift:
    """The evidence for one split. Every array has a last axis of features."""

    scores: np.ndarray  # each cluster's evidence
    variance: np.ndarray
    information: np.ndarray
    testable: np.ndarray
    caution: float  # multiplies p-values

    @property
    def t(self) -> np.ndarray:
        return self.scores.sum(axis=0) / np.sqrt(self.variance) * self.testable

    @property
    def directions(self) -> np.ndarray:
        """The scores of each feature as a unit vector."""
        return self.scores / np.maximum(np.linalg.norm(self.scores, axis=0), 1e-150) * self.testable


class Splitter:
    """Tests any way of giving signs to `segment`s of lists, from one pass over the data."""

    def __init__(
        self, fit: Surrogate, terms: np.ndarray, features: int, cluster: np.ndarray, segment: np.ndarray
    ) -> None:
        likelihood = fit.likelihood
        # The score is one more term, and a blend of the others.
        blend = fit.weights / (likelihood.lists.centred(likelihood.score).std() or 1)
        with_score = np.column_stack([np.eye(len(blend)), blend])
        # A cell is one cluster's lists in one segment.
        _, first, cell = np.unique(
            cluster * (segment.max() + 1) + segment, return_index=True, return_inverse=True
        )
        self.cluster, self.segment = cluster[first], segment[first]
        scores = by_cluster(likelihood.list_scores(terms), cell)
        self.restored: np.ndarray | None = None
        affordable = cluster.max() < _FEW_CLUSTERS and len(first) * fit.hessian.size < _MOST_CELLS
        if segment.max() == 1 and affordable:
            # The fit leans towards each cluster and shrinks its residuals. Going halfway to the fit
            # without that cluster undoes this, much as the CR2 estimator does.
            of_cell = likelihood.group_hessians(terms, cell, 1e-7)
            hessians, of_cluster = (_grouped(of_cell, group) for group in (self.segment, self.cluster))
            rest = hessians.sum(axis=0) + np.diag(fit.penalty) - of_cluster
            away = np.linalg.solve(rest, by_cluster(scores, self.cluster)[..., None])
            self.restored = (scores + (of_cell @ away[self.cluster])[..., 0] / 2) @ with_score
        else:
            hessians = likelihood.group_hessians(terms, segment, 1e-7)
        self.hessians = with_score.T @ hessians @ with_score
        self.scores = scores @ with_score
        self.penalty, self.features = np.append(fit.penalty, RIDGE), features

    def shift(self, sign: np.ndarray) -> Shift:
        """`sign` is -1 or 1 for each segment."""
        tested, plain = slice(self.features), self.hessians.sum(axis=0)
        signed = np.tensordot(sign, self.hessians, 1)
        # The nuisance terms are the surrogate's, and the sign times its score.
        nuisance = plain + np.diag(self.penalty)
        nuisance[-1, :-1] = nuisance[:-1, -1] = signed[-1, :-1]
        overlap = np.vstack([signed[:-1, tested], plain[-1, tested]])
        explained = np.linalg.solve(nuisance, overlap)

        def evidence(scores: np.ndarray) -> np.ndarray:
            own = scores[:, tested] - scores[:, -1:] * explained[-1]
            return by_cluster(sign[self.segment, None] * own - scores[:, :-1] @ explained[:-1], self.cluster)

        scores = evidence(self.scores)
        squares = np.sum(scores**2, axis=0)
        whole = np.diag(plain)[tested]
        information = np.maximum(whole - np.sum(overlap * explained, axis=0), 1e-300)
        # Shrunken terms may hide a little of the truth, which adds variance. And a surrogate that fits
        # every list leaves residuals too small to go by, so the model's own variance is a floor.
        hidden = self.penalty @ explained**2
        variance = np.maximum(squares + hidden / 6, information / 4)
        # Flipping signs is a little bold with shrunken residuals. Widening the variance would mend that,
        # but with few clusters it would also put any verdict out of reach, so p-values are raised instead.
        least, caution = _CAUTION_WITH_FEW if len(scores) <= _VERY_FEW_CLUSTERS else _CAUTION
        if self.restored is not None:
            shrunken = np.sum(evidence(self.restored) ** 2, axis=0) / np.maximum(squares, 1e-300)
            caution = float(np.clip(np.median(shrunken) ** 2, least, caution))
        return Shift(scores, variance, information, information - hidden > 1e-6 * whole, caution)


def _grouped(hessians: np.ndarray, group: np.ndarray) -> np.ndarray:
    return np.tensordot(np.arange(group.max() + 1)[:, None] == group, hessians, 1)


def largest_by_chance(shift: Shift) -> np.ndarray:
    """The largest |t| over features when whole clusters' signs are flipped at random, sorted."""
    directions = shift.directions
    if len(directions) > _MOST_FLIPPED:
        directions = by_cluster(directions, np.arange(len(directions)) % _MOST_FLIPPED)
        directions /= np.maximum(np.linalg.norm(directions, axis=0), 1e-150)
    return np.sort(np.abs(_signs()[:, : len(directions)] @ directions).max(axis=1))


def family_p(shift: Shift, chance: np.ndarray, t: float) -> float:
    """The chance of so large a |t| in any feature."""
    beyond = len(chance) - int(np.searchsorted(chance, abs(t) - 1e-9))
    flipped = (1 + beyond) / (1 + len(chance))
    return min(shift.caution * (flipped if beyond > 4 else min(flipped, tail_bound(shift.directions, t))), 1)


def tail_bound(directions: np.ndarray, t: float) -> float:
    """Hunter's bound on any of a chain of normal statistics passing |t|; tight when neighbours are alike."""
    directions = directions[:, directions.any(axis=0)]
    alone = 2 * ndtr(-abs(t))
    angles = np.arccos(np.minimum(np.abs(np.sum(directions[:, 1:] * directions[:, :-1], axis=0)), 1))
    return float(min(1, alone + np.minimum(angles / np.pi * np.exp(-t * t / 2), alone).sum()))


@lru_cache(1)
def _signs() -> np.ndarray:
    return np.random.default_rng(0).choice([-1.0, 1.0], (_FLIPS, _MOST_FLIPPED))
