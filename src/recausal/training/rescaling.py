"""A straight-line correction of predictions, fitted on rows that the model did not see."""

from dataclasses import dataclass

import numpy as np

from recausal.training.folds import HeldOut

_SLOPES = (0.2, 5.0)


@dataclass(frozen=True)
class Rescaling:
    """`slope * prediction + intercept`. The slope is positive, so no ranking changes.

    Re-weighted logged rows help to find the slope, but their level may still be biased, so they
    are judged with their own `logged_intercept`.
    """

    slope: float
    intercept: float
    logged_intercept: float

    @classmethod
    def fit(cls, predicted: np.ndarray, held: HeldOut) -> "Rescaling":
        source = held.is_random.astype(np.intp)
        size = np.bincount(source, held.weight, 2)
        x, y = (
            np.bincount(source, held.weight * part, 2) / np.maximum(size, 1e-300)
            for part in (predicted, held.outcome)
        )
        across, up = predicted - x[source], held.outcome - y[source]
        spread, scatter = held.weight @ across**2, np.average((up - across) ** 2, weights=held.weight)
        # The slope starts from 1, give or take a half, and moves as far as the rows can show.
        doubt = 4 * scatter * (held.weight @ held.weight) / size.sum() + 1e-300
        slope = float(np.clip((held.weight @ (across * up) + doubt) / (spread + doubt), *_SLOPES))
        logged, random = (y - slope * x).tolist()
        if not size[1]:
            return cls(slope, logged, logged)
        if not size[0] or random == logged:
            return cls(slope, random, random)
        # The random rows set the level, as far as they disagree with the logged ones by more than chance.
        trust = max(0.0, 1 - scatter / held.is_random.sum() / (random - logged) ** 2)
        return cls(slope, logged + trust * (random - logged), logged)

    def apply(self, predicted: np.ndarray, held: HeldOut) -> np.ndarray:
        return self.slope * predicted + np.where(held.is_random, self.intercept, self.logged_intercept)
