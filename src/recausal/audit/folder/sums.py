"""The linear surrogate from sums over shards, added in their order so that no schedule changes a digit.

Every pass reads the files again, so a worker that dies takes nothing with it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from recausal.audit.folder.shards import Shard
from recausal.audit.folder.survey import Encoder, Survey
from recausal.audit.surrogate.linear import (
    TOLERANCE,
    Linear,
    held_by_ridge,
    middle,
    penalty_of,
    standardised,
    unopposed,
    warm_start,
)
from recausal.audit.surrogate.lists import Lists
from recausal.audit.surrogate.newton import Held, Surrogate, descend, fit_surrogate, hessian_floor
from recausal.audit.surrogate.sandwich import Sandwich, are_few, by_cluster
from recausal.parallel.pool import Pool


@dataclass(frozen=True)
class _Terms:
    encoder: Encoder
    kept: list[int]
    centre: np.ndarray
    spread: np.ndarray

    def read(self, shard: Shard) -> tuple[Lists, np.ndarray, np.ndarray]:
        """A shard's lists, with its fitted columns as they are and standardised."""
        read = self.encoder(shard)
        design = read.design[:, self.kept]
        return read.lists, design, standardised(design, self.centre, self.spread)


class _Summed:
    """A `Point` of lists in shards. One pass gives the loss and its derivatives."""

    def __init__(self, pool: Pool, terms: Any, shards: list[Any], weights: np.ndarray) -> None:
        self._job, self._weights = (pool, terms, shards), weights
        totals: Any = (0.0, 0.0, 0.0)
        for sums in pool.in_order(_sums, [(terms, shard, weights) for shard in shards]):
            totals = [total + own for total, own in zip(totals, sums, strict=True)]
        self.loss, self._gradient, self._hessian = totals

    def derivatives(self, floor: float) -> tuple[np.ndarray, np.ndarray]:
        return self._gradient, self._hessian

    def along(self, step: np.ndarray) -> Callable[[float], "_Summed"]:
        return lambda length: _Summed(*self._job, self._weights + length * step)


def fit_in_pieces(log: Survey, ridge: float | None, pool: Pool) -> tuple[Linear, dict[int, str]]:
    """As `fit_linear` and `one_sided`. The fit's terms and likelihood are the sample's."""
    sample, count, width = log.sample, log.extent.clusters, len(log.kept)
    reading = _Terms(log.encoder, log.kept, middle(sample), sample.spread)
    shared, terms = pool.share(reading), standardised(sample.design, reading.centre, reading.spread)
    penalty = np.full(width, penalty_of(ridge, count))
    start = _start(sample.lists, terms, penalty[0], sample.lists.rows / log.extent.rows)
    weights, end, hessian, step = descend(_Summed(pool, shared, log.shards, start), start, penalty, TOLERANCE)
    fit = Surrogate(weights + step, Held.at(sample.lists, terms, weights).likelihood, hessian, penalty, step)

    few, doubtful = are_few(count, width), held_by_ridge(fit)
    scores, hessians = np.zeros((count, width)), np.zeros((count * few, width, width))
    squares, sides = 0.0, None
    tasks = [
        (shared, shard, weights, cluster, few, doubtful)
        for shard, cluster in zip(log.shards, log.clusters, strict=True)
    ]
    for clusters, own_scores, own_hessians, own_squares, own_sides in pool.in_order(_cluster_sums, tasks):
        scores[clusters] += own_scores
        if few:
            hessians[clusters] += own_hessians
        squares += own_squares
        sides = [side for side in own_sides if sides is None or side in sides]
    sandwich = Sandwich.of_sums(fit, scores, hessians if few else None)
    spread = float(np.sqrt(squares / log.extent.rows))
    return Linear(terms, fit, sandwich, np.diag(1 / sample.spread), end.loss, spread), dict(sides or ())


def _start(lists: Lists, terms: np.ndarray, penalty: float, share: float) -> np.ndarray:
    """The fit to the sample. Where that is the whole log, the start that a table gets."""
    start = warm_start(lists, terms, penalty)
    if share < 1:
        return fit_surrogate(lists, terms, max(penalty * share, 0.1), start, tolerance=0.1).weights
    return np.zeros(terms.shape[1]) if start is None else start


def _sums(reading: _Terms, shard: Shard, weights: np.ndarray) -> tuple[Any, ...]:
    lists, _, terms = reading.read(shard)
    point = Held.at(lists, terms, weights)
    return point.loss, *point.derivatives(hessian_floor(TOLERANCE))


def _cluster_sums(
    reading: _Terms, shard: Shard, weights: np.ndarray, cluster: np.ndarray, few: bool, doubtful: list[int]
) -> tuple[Any, ...]:
    lists, design, terms = reading.read(shard)
    likelihood = Held.at(lists, terms, weights).likelihood
    clusters, own = np.unique(cluster, return_inverse=True)
    return (
        clusters,
        by_cluster(likelihood.list_scores(terms), own),
        likelihood.group_hessians(terms, own) if few else None,
        np.square(lists.centred(likelihood.score)).sum(),
        unopposed(lists, design, doubtful),
    )
