"""Learning to debias: adjust the propensities so that the model they train does well on the random sample.

Corrects selection. A penalty on their variance keeps them from chasing a small sample.
Wang et al., WSDM 2021.
"""

from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from recausal.methods.method import Method
from recausal.methods.random_sample.autodebias import ASSUMES
from recausal.methods.random_sample.look_ahead import LookAhead, LookAheadSettings, RowWeights
from recausal.methods.settings import Among, Tuned
from recausal.methods.training_set import Fit, TrainingSet
from recausal.methods.weighting import dr, ips
from recausal.models.objective import Objective
from recausal.models.row_loss import RowLoss


class LtdSettings(LookAheadSettings, dr.DrSettings):
    estimator: Annotated[Literal["ips", "dr"], Among(("ips", "dr"))] = "ips"
    variance_penalty: Annotated[float, Field(ge=0, le=1e6), Tuned(0.001, 1)] = 0.03


def variance_slope(weight: np.ndarray) -> np.ndarray:
    """For weights with mean 1, p's variance over all cells is `mean(1 / weight) - 1` squared densities."""
    return -1 / (len(weight) * weight**2)


def fit(data: TrainingSet, settings: LtdSettings) -> Fit:
    doubly_robust = settings.estimator == "dr"
    base = dr.base(data, settings) if doubly_robust else ips.base(data, settings)
    weights = RowWeights(data, settings, base.weights.values)

    def objective(random_weight: float) -> Objective:
        discount = data.per_row(weights.values, random=0) * doubly_robust
        return replace(base.objective, weight=data.per_row(weights.values, random_weight), discount=discount)

    predictor = None
    for _ in range(settings.meta_steps):
        ahead = LookAhead.of(data, settings, objective(0), predictor)
        of_weight, of_imputed = ahead.of_rows()
        slope = (of_weight - doubly_robust * of_imputed)[data.logged]
        weights.step(slope + settings.variance_penalty * variance_slope(weights.values))
        predictor = ahead.unpulled
    return Fit(data.solve(objective(1), settings), RowLoss(), base.weights.changed(weights.values))


LTD = Method(
    "ltd",
    "random sample",
    fit,
    LtdSettings,
    ASSUMES,
    "Wang et al., WSDM 2021",
    idea="Propensities are adjusted until the model that they train does well on the random sample.",
    fidelity=(
        "learns user, item and outcome effects on top of the fitted propensities; the last fit sees the "
        "random rows"
    ),
    needs=("random",),
    hints=ips.HINTS,
)
METHODS = (LTD,)
