"""StableDR: SNIPS, with the propensities bent until the weighted rows get the mean imputed error right.

Corrects selection, if either the propensities or the imputed errors are right. The predictor never sees
the imputation, so its loss stays within the range of its errors. Li et al., ICLR 2023.
"""

from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field

from recausal.methods.method import Method
from recausal.methods.settings import Tuned
from recausal.methods.training_set import Fit, TrainingSet
from recausal.methods.weighting import dr, ips
from recausal.methods.weighting.imputers import impute
from recausal.methods.weighting.turns import alternate, share_of_a_turn
from recausal.models.cells import cell_mean
from recausal.models.objective import Objective
from recausal.models.solution import Solution
from recausal.stats.tilting import Part, tilt


class StableSettings(dr.JointSettings):
    imputes_labels = False
    stabilization: Annotated[float, Field(ge=0, le=1e9), Tuned(0.1, 1000)] = 100.0


def stabilised(weight: np.ndarray, imputed: np.ndarray, imputed_mean: float, firmness: float) -> np.ndarray:
    """`firmness` multiplies the squared gap between the two means, in standard deviations of `imputed`."""
    gap = (imputed - imputed_mean) / max(imputed.std(), 1e-6 * abs(imputed_mean), 1e-300)
    part = Part(weight / weight.sum(dtype=np.float64), gap, gap)
    return weight * part.factors(tilt([part], 0.0, firmness))


def fit(data: TrainingSet, settings: StableSettings) -> Fit:
    base, rows = ips.base(data, settings), data.rows.take(data.logged)
    weight = base.weights.values

    def revise(predictor: Solution) -> Objective:
        errors = base.objective.errors(predictor.factors)[0]
        imputer = impute(data, settings, errors, weight, share_of_a_turn(settings))
        mean = cell_mean(imputer, rows, data.cell_weight(base.weights))
        bent = stabilised(weight, imputer.score(rows.user, rows.item), mean, settings.stabilization)
        return replace(base.objective, weight=data.per_row(bent))

    return base.fit(alternate(data, settings, base.objective, revise))


STABLE_DR = Method(
    "stable-dr",
    "weighting",
    fit,
    StableSettings,
    "Either the propensities or the imputed errors are right.",
    "Li et al., ICLR 2023",
    idea="Weights are bent until they get the mean imputed error right.",
    fidelity="the constraint tilts the fitted propensities as little as it can, instead of retraining them",
    hints=ips.HINTS,
)
METHODS = (STABLE_DR,)
