"""Doubly robust joint learning: the imputer and the predictor take turns.

The imputer learns the predictor's current errors, so the pseudo-label is the prediction plus the
imputed error. Corrects and assumes what `dr` does. Wang et al., ICML 2019.
"""

from recausal.methods.method import Fit, Method, TrainingSet
from recausal.methods.weighting import dr
from recausal.methods.weighting.ips import HINTS
from recausal.models.row_loss import RowLoss

_SWEEPS_PER_TURN = 3


def fit(data: TrainingSet, settings: dr.DrSettings) -> Fit:
    assert data.outcome is not None
    weights = data.weights(settings)
    imputer = dr.fit_imputer(data, settings, data.outcome, weights, iterations=_SWEEPS_PER_TURN)
    predictor = data.solve(
        dr.objective(data, weights, imputer.factors), settings, iterations=_SWEEPS_PER_TURN
    )
    for _ in range((settings.iterations - 1) // _SWEEPS_PER_TURN):
        errors = data.outcome - predictor.factors.score(data.rows.user, data.rows.item)
        imputer = dr.fit_imputer(data, settings, errors, weights, iterations=_SWEEPS_PER_TURN)
        objective = dr.objective(data, weights, predictor.factors + imputer.factors)
        predictor = data.solve(objective, settings, iterations=_SWEEPS_PER_TURN, start=predictor)
    return Fit(predictor, RowLoss(), weights)


DR_JL = Method(
    "dr-jl",
    "weighting",
    fit,
    dr.DrSettings,
    dr.ASSUMES,
    "Wang et al., ICML 2019",
    fidelity="the imputer fits the weighted residual, not the squared error, so that least squares solves it",
    hints=HINTS,
)
