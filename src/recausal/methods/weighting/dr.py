"""Doubly robust: fit every cell to an imputed outcome, and correct the imputation on weighted rows.

Corrects selection, if either the propensities or the imputation are right. Wang et al., ICML 2019.
"""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from recausal.evaluation import estimators
from recausal.methods.method import Fit, Method, TrainingSet
from recausal.methods.settings import Among, Tuned
from recausal.methods.weighting.ips import HINTS, IpsSettings
from recausal.models.factors import Factors
from recausal.models.objective import Objective
from recausal.models.row_loss import RowLoss
from recausal.models.solution import Solution
from recausal.propensity.weights import Weights


class DrSettings(IpsSettings):
    imputer: Annotated[Literal["factors", "biases"], Among(("factors", "biases"))] = "factors"
    # A multiple of `regularization`. At 1, a factor imputer would hand back the model of `ips`.
    imputer_regularization: Annotated[float, Field(ge=1e-3, le=1e3), Tuned(0.5, 3)] = 1.3


def fit_imputer(
    data: TrainingSet, settings: DrSettings, label: np.ndarray, weights: Weights, **changes: object
) -> Solution:
    weight = estimators.IMPUTER_WEIGHTS["inverse"](weights.values)
    return data.solve(
        Objective(data.rows, label, data.per_row(weight)),
        settings,
        factors=settings.factors if settings.imputer == "factors" else 0,
        regularization=settings.regularization * settings.imputer_regularization,
        **changes,
    )


def objective(data: TrainingSet, weights: Weights, pseudo_label: Factors) -> Objective:
    """The cells weigh as much in all as the logged rows, so the imputed errors cancel in expectation."""
    rows = data.rows
    assert data.outcome is not None
    user_weight: np.ndarray | float = data.logged_count / rows.cell_count
    if weights.model == "logged" and data.propensities.per_round:  # each round stands for the whole catalogue
        user_weight = np.bincount(rows.user[: data.logged_count], minlength=rows.user_count) / rows.item_count
    terms = estimators.dr(weights.values)
    weight, discount = data.per_row(terms.weight), data.per_row(np.asarray(terms.discount), random=0)
    return Objective(rows, data.outcome, weight, discount, pseudo_label, terms.cell_weight * user_weight)


def fit(data: TrainingSet, settings: DrSettings) -> Fit:
    assert data.outcome is not None
    weights = data.weights(settings)
    imputer = fit_imputer(data, settings, data.outcome, weights)
    return Fit(data.solve(objective(data, weights, imputer.factors), settings), RowLoss(), weights)


ASSUMES = "Either the propensities or the imputed outcomes are right."

DR = Method("dr", "weighting", fit, DrSettings, ASSUMES, "Wang et al., ICML 2019", hints=HINTS)
