"""Targeted doubly robust: shift the imputation until the weighted rows have nothing left to correct.

Corrects and assumes what `dr` does, with less variance where the imputer is poor. tdr targets one imputer;
tdr-cl targets again in each turn of joint learning. Li et al., ICLR 2023.
"""

from collections.abc import Callable
from functools import partial

from recausal.methods.method import Method
from recausal.methods.training_set import Fit, TrainingSet
from recausal.methods.weighting import dr, dr_jl
from recausal.methods.weighting.imputers import impute
from recausal.methods.weighting.ips import HINTS
from recausal.methods.weighting.odds import cell_odds, row_odds
from recausal.models.row_loss import RowLoss
from recausal.models.scorers import Scorer
from recausal.propensity.weights import Weights


def targeting(data: TrainingSet, weights: Weights) -> Callable[[Scorer], Scorer]:
    """What makes an imputer's residuals, weighted by the odds, add up to 0."""
    rows, label = data.rows.take(data.logged), data.label[data.logged]
    odds, direction = row_odds(data, weights), cell_odds(data, weights)
    reach = odds @ direction.score(rows.user, rows.item)

    def targeted(imputer: Scorer) -> Scorer:
        return imputer + direction.rescaled(odds @ (label - imputer.score(rows.user, rows.item)) / reach, 0.0)

    return targeted


def fit(data: TrainingSet, settings: dr.DrSettings) -> Fit:
    weights = data.weights(settings)
    pseudo_label = targeting(data, weights)(impute(data, settings, data.label, weights.values))
    return Fit(data.solve(dr.objective(data, weights, pseudo_label), settings), RowLoss(), weights)


def fit_jointly(data: TrainingSet, settings: dr.JointSettings) -> Fit:
    return dr_jl.fit(data, settings, adjust=targeting(data, data.weights(settings)))


_SHIFT = "the pseudo-label is shifted, along odds that are a user's number times an item's"
_targeted = partial(
    Method, family="weighting", assumes=dr.ASSUMES, reference="Li et al., ICLR 2023", hints=HINTS
)
METHODS = (
    _targeted(
        "tdr",
        idea="The imputation is shifted until the weighted rows have nothing left to correct.",
        fit=fit,
        settings=dr.DrSettings,
        fidelity=_SHIFT,
    ),
    _targeted(
        "tdr-cl",
        idea="As tdr, with a new shift in each turn of dr-jl.",
        fit=fit_jointly,
        settings=dr.JointSettings,
        fidelity=f"{_SHIFT}; propensities stay fixed",
    ),
)
