"""Doubly robust joint learning, and three ways to weigh its imputer's rows.

The imputer and the predictor take turns. The imputer learns the predictor's current errors, so the
pseudo-label is the prediction plus the imputed error. Corrects and assumes what `dr` does.

dr-jl weighs a row by 1/p (Wang et al., ICML 2019); mrdr by (1-p)/p^2, for the least variance (Guo et al.,
SIGIR 2021); dr-bias by (1-p)^2/p^3, for the least bias, and dr-mse by a mix (Dai et al., KDD 2022).
"""

from collections.abc import Callable
from functools import partial
from typing import Annotated

import numpy as np
from pydantic import Field

from recausal.evaluation.estimators import IMPUTER_WEIGHTS
from recausal.methods.method import Method
from recausal.methods.settings import Tuned
from recausal.methods.training_set import Fit, TrainingSet
from recausal.methods.weighting import dr
from recausal.methods.weighting.imputers import impute
from recausal.methods.weighting.ips import HINTS
from recausal.methods.weighting.turns import alternate, share_of_a_turn
from recausal.models.objective import Objective
from recausal.models.row_loss import RowLoss
from recausal.models.scorers import Scorer
from recausal.models.solution import Solution


class MseSettings(dr.JointSettings):
    bias_share: Annotated[float, Field(ge=0, le=1), Tuned(0, 1, log=False)] = 0.25


def fit(
    data: TrainingSet,
    settings: dr.JointSettings,
    emphasis: Callable[[np.ndarray], np.ndarray] = IMPUTER_WEIGHTS["inverse"],
    adjust: Callable[[Scorer], Scorer] = lambda pseudo_label: pseudo_label,
) -> Fit:
    """`emphasis` gives the imputer's weights from 1/p. `adjust` has the last word on each pseudo-label."""
    weights, share = data.weights(settings), share_of_a_turn(settings)
    weight = emphasis(weights.inverse)

    def revise(predictor: Solution) -> Objective:
        errors = data.label - predictor.factors.score(data.rows.user, data.rows.item)
        return dr.objective(
            data, weights, adjust(predictor.factors + impute(data, settings, errors, weight, share))
        )

    first = dr.objective(data, weights, adjust(impute(data, settings, data.label, weight, share)))
    return Fit(alternate(data, settings, first, revise), RowLoss(), weights)


def mixed_emphasis(inverse: np.ndarray, bias_share: float) -> np.ndarray:
    return bias_share * IMPUTER_WEIGHTS["bias"](inverse) + (1 - bias_share) * IMPUTER_WEIGHTS["variance"](
        inverse
    )


def fit_mse(data: TrainingSet, settings: MseSettings) -> Fit:
    return fit(data, settings, partial(mixed_emphasis, bias_share=settings.bias_share))


RESIDUAL = "the imputer fits the weighted residual, not the squared error"
_joint = partial(
    Method, family="weighting", settings=dr.JointSettings, assumes=dr.ASSUMES, fidelity=RESIDUAL, hints=HINTS
)
METHODS = (
    _joint(
        "dr-jl",
        idea="As dr, but the imputer and the model take turns.",
        fit=fit,
        reference="Wang et al., ICML 2019",
        automatic=True,
    ),
    _joint(
        "mrdr",
        idea="As dr-jl, with the imputer weighted for the least variance.",
        fit=partial(fit, emphasis=IMPUTER_WEIGHTS["variance"]),
        reference="Guo et al., SIGIR 2021",
    ),
    _joint(
        "dr-bias",
        idea="As dr-jl, with the imputer weighted for the least bias.",
        fit=partial(fit, emphasis=IMPUTER_WEIGHTS["bias"]),
        reference="Dai et al., KDD 2022",
    ),
    _joint(
        "dr-mse",
        idea="As dr-jl, with the imputer weighted for a mix of bias and variance.",
        fit=fit_mse,
        settings=MseSettings,
        reference="Dai et al., KDD 2022",
        fidelity=f"{RESIDUAL}; the mix is tuned, not learned by look-ahead",
    ),
)
