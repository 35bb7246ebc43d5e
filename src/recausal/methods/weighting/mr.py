"""Multiple robust: regress the errors on several propensity and error models, and sum that over all cells.

Corrects selection, if any one of those models is right, or a linear mix of them. Li et al., AAAI 2023.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field

from recausal.evaluation.estimators import Known, regression_weights
from recausal.methods.method import Method
from recausal.methods.settings import Tuned
from recausal.methods.training_set import Fit, TrainingSet
from recausal.methods.weighting import dr, ips
from recausal.methods.weighting.imputers import impute
from recausal.methods.weighting.odds import cell_odds
from recausal.methods.weighting.turns import alternate, share_of_a_turn
from recausal.models.cells import cell_mean
from recausal.models.factors import Factors, stacked
from recausal.models.objective import Objective
from recausal.models.scorers import Scorer
from recausal.models.solution import Solution
from recausal.propensity.weights import Weights

_PRIOR_ROWS = 3.0


class MrSettings(dr.JointSettings):
    imputes_labels = False
    mixing_ridge: Annotated[float, Field(ge=0, le=1e6), Tuned(0.01, 10)] = 0.3


def _inverse_propensities(data: TrainingSet, weights: Weights) -> list[Factors]:
    """Even exposure, exposure in proportion to both sides' counts, and the chosen model's odds."""
    rows = data.rows.take(data.logged)
    sides = (
        stacked(1 / (cells[:, None] + _PRIOR_ROWS)) for cells in (rows.cells_per_user, rows.cells_per_item)
    )
    by_counts = Factors(next(sides), next(sides))
    return [by_counts.rescaled(0.0, 1.0), by_counts, cell_odds(data, weights)]


def mixed(weight: np.ndarray, controls: Sequence[Known], ridge: float) -> np.ndarray:
    """`weight`, changed as little as makes each control add up as it does over all cells.

    If `weight` is a mix of the controls, these are the paper's regression weights. It cannot be a control
    itself: its sum over all cells is unknown, and a guess would spoil the other models whenever it is wrong.
    """
    missed = [Known(each.logged, np.array(each.sums.sum() - weight @ each.logged)) for each in controls]
    return weight + regression_weights(missed, ridge)


def without_negatives(objective: Objective, score: np.ndarray) -> Objective:
    """A convex bound with the same slope at `score`: a negative row pushes as its mirror image pulls."""
    negative = np.asarray(objective.weight) < 0
    label = np.where(negative, 2 * score - objective.label, objective.label)
    return replace(objective, weight=np.abs(objective.weight), label=label)


def fit(data: TrainingSet, settings: MrSettings) -> Fit:
    base, rows = ips.base(data, settings), data.rows.take(data.logged)
    weight, cell_weight = base.weights.values, data.cell_weight(base.weights)

    def known(model: Scorer) -> Known:
        total = len(rows) * cell_mean(model, rows, cell_weight)
        return Known(model.score(rows.user, rows.item), np.array(total))

    inverses = [known(model) for model in _inverse_propensities(data, base.weights)]

    def revise(predictor: Solution) -> Objective:
        score = predictor.factors.score(data.rows.user, data.rows.item)
        imputed = [
            known(impute(data, settings, (score - data.label) ** 2, emphasis, share_of_a_turn(settings)))
            for emphasis in (weight, np.ones_like(weight))
        ]
        signed = mixed(weight, inverses + imputed, settings.mixing_ridge)
        return without_negatives(replace(base.objective, weight=data.per_row(signed)), score)

    return base.fit(alternate(data, settings, base.objective, revise))


MR = Method(
    "mr",
    "weighting",
    fit,
    MrSettings,
    "The chosen propensities are right, or a linear mix of two error models is. If the chosen ones depend "
    "on user and item alone, a mix with even and count-based exposure will do too.",
    "Li et al., AAAI 2023",
    idea="Weights come from a regression on several propensity and error models.",
    fidelity=(
        "the mix is solved on all rows in each turn, with the imputed errors held fixed, and is shrunk "
        "towards the chosen propensities' weights"
    ),
    hints=ips.HINTS,
)
METHODS = (MR,)
