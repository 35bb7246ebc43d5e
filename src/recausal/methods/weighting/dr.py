"""Doubly robust: fit every cell to an imputed outcome, and correct the imputation on weighted rows.

Corrects selection, if either the propensities or the imputation are right. Wang et al., ICML 2019.
"""

import numpy as np

from recausal.evaluation import estimators
from recausal.methods.method import Method
from recausal.methods.settings import TurnSettings
from recausal.methods.training_set import Fit, TrainingSet
from recausal.methods.weighting.imputers import ImputerSettings, impute
from recausal.methods.weighting.ips import HINTS, IpsSettings
from recausal.methods.weighting.turns import Base
from recausal.models.objective import Objective
from recausal.models.scorers import Scorer
from recausal.propensity.weights import Weights


class DrSettings(ImputerSettings, IpsSettings):
    pass


class JointSettings(TurnSettings, DrSettings):
    pass


def objective(data: TrainingSet, weights: Weights, pseudo_label: Scorer) -> Objective:
    """The cells weigh as much in all as the logged rows, so the imputed errors cancel in expectation."""
    terms = estimators.dr(weights.values)
    weight, discount = data.per_row(terms.weight), data.per_row(np.asarray(terms.discount), random=0)
    cell_weight = terms.cell_weight * data.cell_weight(weights)
    return Objective(data.rows, data.label, weight, discount, pseudo_label, cell_weight)


def base(data: TrainingSet, settings: DrSettings) -> Base:
    weights = data.weights(settings)
    return Base(objective(data, weights, impute(data, settings, data.label, weights.values)), weights)


def fit(data: TrainingSet, settings: DrSettings) -> Fit:
    own = base(data, settings)
    return own.fit(data.solve(own.objective, settings))


ASSUMES = "Either the propensities or the imputed outcomes are right."

DR = Method(
    "dr",
    "weighting",
    fit,
    DrSettings,
    ASSUMES,
    "Wang et al., ICML 2019",
    idea="All cells are fitted to an imputer, whose errors the weighted rows correct.",
    automatic=True,
    hints=HINTS,
)
METHODS = (DR,)
