"""From placements and scores to metrics with intervals, each beside what guessing would score."""

import math

import numpy as np

from recausal.evaluation.metrics import Metric
from recausal.evaluation.ranking import Placement, pooled_auc
from recausal.evaluation.result import Measurement
from recausal.stats.estimate import Estimate
from recausal.stats.intervals import mean_estimate


def cannot_tell(reason: str) -> Measurement:
    return Measurement(Estimate.cannot_tell(reason))


def measure_ranking(metric: Metric, placement: Placement, *, candidates_known: bool) -> Measurement:
    """A per-user metric's mean. Lists do not say what they were chosen from, so they get no baseline."""
    values = placement.per_user(metric)
    defined = ~np.isnan(values)
    values = values[defined]
    if not len(values):
        needed = "both a positive and a negative" if metric.family == "uauc" else "a positive outcome"
        return cannot_tell(f"no user has {needed}")
    if len(values) == 1:
        # The one user's value is exact; about other users it says nothing.
        return Measurement(Estimate(value=values[0], low=0, high=1), 1)
    estimate = mean_estimate(values, bounds=(0, 1))
    if not candidates_known:
        return Measurement(estimate, len(values))
    chance = placement.shuffled().per_user(metric)[defined]
    gain = mean_estimate(values - chance, bounds=(-1, 1))
    return Measurement(estimate, len(values), float(chance.mean()), gain)


def measure_auc(user: np.ndarray, score: np.ndarray, relevant: np.ndarray) -> Measurement:
    estimate = pooled_auc(user, score, relevant)
    if estimate.value is None:
        return Measurement(estimate)
    return Measurement(estimate, _distinct(user), 0.5, estimate.map(lambda auc: auc - 0.5))


def measure_error(metric: Metric, user: np.ndarray, score: np.ndarray, outcome: np.ndarray) -> Measurement:
    """RMSE or MAE over rows."""
    power = 2 if metric.family == "rmse" else 1
    loss, guess_loss = np.abs(score - outcome) ** power, np.abs(outcome.mean() - outcome) ** power
    estimate = mean_estimate(loss, clusters=user, bounds=(0, math.inf)).map(lambda mean: mean ** (1 / power))
    gain = mean_estimate(guess_loss - loss, clusters=user)
    return Measurement(estimate, _distinct(user), float(guess_loss.mean() ** (1 / power)), gain)


def _distinct(user: np.ndarray) -> int:
    return int(np.count_nonzero(np.bincount(user)))
