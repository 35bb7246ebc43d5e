"""Standard units and ridges. Both solvers take them from here, so they minimise the same thing."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recausal.models.factors import Factors
from recausal.models.objective import Objective, Rows
from recausal.models.scorers import Scorer
from recausal.models.solution import Ridge


@dataclass(frozen=True)
class Shrinkage:
    """Without bias regularizations the model has no biases and no intercept.

    `regularization` is relative to the size of the largest pattern that pure noise makes in such a log,
    which is the weights' root mean square times sqrt(rows per user) + sqrt(rows per item). So one value
    suits logs of any size and scale.
    """

    regularization: float
    regularization_exponent: float = 0.0
    user_bias_regularization: float | None = None
    item_bias_regularization: float | None = None
    feature_regularization: float = 1.0
    feature_bias_regularization: float = 1.0

    @property
    def biases(self) -> bool:
        return self.user_bias_regularization is not None

    def ridges(self, rows: Rows, weight: np.ndarray) -> tuple[Ridge, Ridge]:
        """The users' and the items', in units of the mean weight."""
        typical = [
            len(rows) / int(np.count_nonzero(np.diff(side.indptr))) for side in (rows.by_user, rows.by_item)
        ]
        square = np.einsum("i,i->", weight, weight, dtype=np.float64) / len(rows)
        return self.ridges_at(typical, np.sqrt(square) / float(weight.mean(dtype=np.float64)))

    def ridges_at(self, typical: Sequence[float], unevenness: float = 1.0) -> tuple[Ridge, Ridge]:
        """From the rows per user and per item, and the weights' root mean square over their mean."""
        strength = self.regularization * float(np.sqrt(typical).sum() * unevenness)
        exponent = self.regularization_exponent
        return (
            Ridge(strength, self.user_bias_regularization or 1.0, exponent, typical[0]),
            Ridge(strength, self.item_bias_regularization or 1.0, exponent, typical[1]),
        )

    def on_features(self, ridge: Ridge, pooled_mass: np.ndarray) -> np.ndarray:
        """A feature pools the rows of all who have it, and their noise too, so its ridge grows with them."""
        return self.feature_regularization * ridge.factor * (1 + pooled_mass / ridge.typical)


def label_moments(objective: Objective) -> tuple[float, float, float]:
    """The rows' total weight, and their labels' weighted mean and variance."""
    rows = objective.rows
    label, weight = (np.broadcast_to(part, len(rows)) for part in (objective.label, objective.weight))
    total = weight.sum(dtype=np.float64)
    mean = np.einsum("i,i->", label, weight, dtype=np.float64) / total
    centred = label - mean
    return total, mean, np.einsum("i,i,i->", centred, centred, weight) / total


def label_scale(objective: Objective) -> tuple[float, float]:
    """The best constant score, or near it, and the labels' standard deviation."""
    total, mean, variance = label_moments(objective)
    spread = np.sqrt(variance)
    if not isinstance(objective.pseudo_label, Scorer):
        imputed = objective.imputed_weight
        mean += (objective.pseudo_label - mean) * imputed / (total + imputed)
    return float(mean), float(spread) if spread > 1e-12 * abs(mean) else 1.0


def standard_vectors(
    scorer: Factors | float, rows: Rows, shift: float = 0.0, scale: float = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    """Users' and items' vectors whose dot product is `(score - shift) / scale`."""
    if not isinstance(scorer, Factors):
        scorer = Factors(np.zeros((rows.user_count, 0)), np.zeros((rows.item_count, 0)), scorer)
    level = np.full((rows.item_count, 1), (scorer.shift - shift) / scale)
    return (
        np.hstack([np.ones((rows.user_count, 1)), scorer.users], dtype=np.float32),
        np.hstack([level, scorer.items * (scorer.scale / scale)], dtype=np.float32),
    )
