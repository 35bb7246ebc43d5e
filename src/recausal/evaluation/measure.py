"""From placements and scores to metrics with intervals, each beside what guessing would score."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from recausal.evaluation.influence import Influence
from recausal.evaluation.metrics import Metric
from recausal.evaluation.plots import score_bins
from recausal.evaluation.ranking import Placement, auc_with_influence
from recausal.evaluation.sensitivity import Stakes
from recausal.stats.estimate import Estimate
from recausal.stats.intervals import mean_estimate


@dataclass(frozen=True)
class Measurement:
    """One metric. `baseline` is what guessing scores, and `gain` the paired improvement on it."""

    estimate: Estimate
    users: int = 0
    baseline: float | None = None
    gain: Estimate | None = None
    influence: Influence | None = None
    stakes: Stakes | None = None
    estimator: str | None = None  # which of `estimates` is the `estimate`, if the metric was corrected
    estimates: dict[str, Estimate] = field(default_factory=dict)


def cannot_tell(reason: str) -> Measurement:
    return Measurement(Estimate.cannot_tell(reason))


def measure_ranking(metric: Metric, placement: Placement, *, candidates_known: bool) -> Measurement:
    """A per-user metric's mean. Lists do not say what they were chosen from, so they get no baseline."""
    values = placement.per_user(metric)
    defined = np.flatnonzero(~np.isnan(values))
    values, (_, top) = values[defined], metric.bounds
    if not len(values):
        needed = "both a positive and a negative" if metric.family == "uauc" else "a positive outcome"
        return cannot_tell(f"no user has {needed}")
    if len(values) == 1:
        # The one user's value is exact; about other users it says nothing.
        return Measurement(Estimate(value=values[0], low=0, high=top), 1)
    estimate = mean_estimate(values, bounds=(0, top))
    influence = Influence.mean(values, defined if placement.owners is None else placement.owners[defined])
    if not candidates_known:
        return Measurement(estimate, len(values), influence=influence)
    chance = placement.shuffled().per_user(metric)[defined]
    gain = mean_estimate(values - chance, bounds=(-top, top))
    return Measurement(estimate, len(values), float(chance.mean()), gain, influence)


def measure_auc(user: np.ndarray, score: np.ndarray, relevant: np.ndarray) -> Measurement:
    estimate, influence = auc_with_influence(user, score, relevant)
    if estimate.value is None:
        return Measurement(estimate)
    return Measurement(estimate, _distinct(user), 0.5, estimate.map(lambda auc: auc - 0.5), influence)


def loss(metric: Metric, score: np.ndarray | float, outcome: np.ndarray) -> np.ndarray:
    return np.abs(score - outcome) ** (2 if metric.family == "rmse" else 1)


def measure_error(metric: Metric, user: np.ndarray, score: np.ndarray, outcome: np.ndarray) -> Measurement:
    """RMSE or MAE over rows."""
    root = 0.5 if metric.family == "rmse" else 1
    errors, guess_errors = loss(metric, score, outcome), loss(metric, outcome.mean(), outcome)
    estimate = mean_estimate(errors, clusters=user, bounds=(0, math.inf)).map(lambda mean: mean**root)
    gain, influence = mean_estimate(guess_errors - errors, clusters=user), Influence.mean(errors, user)
    influence = influence.root() if metric.family == "rmse" else influence
    return Measurement(estimate, _distinct(user), float(guess_errors.mean() ** root), gain, influence)


def measure_calibration(
    user: np.ndarray, score: np.ndarray, outcome: np.ndarray, weight: np.ndarray | float = 1.0
) -> Measurement:
    """The mean distance between score and outcome, after averaging both within bins of the score."""
    group, gap, weights = score_bins(score), score - outcome, np.broadcast_to(weight, len(user))
    found = Influence.mean(np.sign(np.bincount(group, weights * gap))[group] * gap, user, weights)
    # Noise alone leaves each bin a distance, so the truth may lie lower by that much.
    noise = sum(
        Influence.mean(gap[rows], user[rows], weights[rows]).error * weights[rows].sum() / weights.sum()
        for rows in (group == each for each in np.unique(group))
    )
    found = replace(found, slack=(math.sqrt(2 / math.pi) * noise, 0.0))
    return Measurement(found.estimate((0, math.inf)), found.users, influence=found)


def _distinct(user: np.ndarray) -> int:
    return int(np.count_nonzero(np.bincount(user)))
