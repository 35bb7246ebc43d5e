"""IPS-V2 and DR-V2: propensities that balance the model's predictions between logged and unlogged cells.

Corrects selection, also where the first propensities miss that people log what the model expects them to
like. The slides' two older penalties on the propensities are settings. Li et al., ICML 2023.
"""

from functools import partial
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from recausal.methods.method import Method
from recausal.methods.settings import Tuned, TurnSettings
from recausal.methods.training_set import Fit, TrainingSet
from recausal.methods.weighting import dr, ips
from recausal.methods.weighting.held_out import held_out
from recausal.methods.weighting.imputers import impute
from recausal.models.cells import some_cells
from recausal.models.objective import Objective
from recausal.models.row_loss import RowLoss

_MOST_ROWS = 200_000  # that the three numbers are fitted on
_LEAST_ODDS = 1e-6  # against being logged; at 0 the log loss has no slope to follow
_FARTHEST = 5  # standard deviations of the prediction


class BalanceSettings(TurnSettings):
    turns: Annotated[int, Field(ge=0, le=1000)] = 1
    balance: Annotated[float, Field(ge=0, le=1e6), Tuned(0.03, 100)] = 3.0
    variance_penalty: Annotated[float, Field(ge=0, le=1e6)] = 0.0  # SV
    inverse_square_penalty: Annotated[float, Field(ge=0, le=1e6)] = 0.0  # MIS


class IpsV2Settings(BalanceSettings, ips.IpsSettings):
    pass


class DrV2Settings(BalanceSettings, dr.DrSettings):
    pass


def bent(inverse: np.ndarray, prediction: np.ndarray, bend: np.ndarray) -> np.ndarray:
    """1/p, with the log odds moved by a constant, along the prediction, and along their own size."""
    size = np.log(inverse / inverse.mean())
    return 1 + (inverse - 1) * np.exp(bend[0] + bend[1] * prediction + bend[2] * size)


def bmse(weight: np.ndarray, prediction: np.ndarray) -> float:
    """For weights that should add up to 1, and predictions whose mean over all cells is 0.

    Times 1-p, the paper's o/p - (1-o)/(1-p) is o/p - 1, which needs no p on unlogged cells and stays finite
    as p nears 1.
    """
    return float((weight.sum() - 1) ** 2 + (weight @ prediction) ** 2)


def best_bend(inverse: np.ndarray, prediction: np.ndarray, settings: BalanceSettings) -> np.ndarray:
    """Penalties are relative to the density, so that one value suits any log."""
    from scipy.optimize import minimize
    from scipy.special import kl_div

    stands_for, density = inverse / inverse.sum(), 1 / inverse.mean()

    def cost(bend: np.ndarray) -> float:
        chance = 1 / bent(inverse, prediction, bend)
        relative = chance / density
        return (
            stands_for @ (kl_div(1 / inverse, chance) + kl_div(1 - 1 / inverse, 1 - chance)) / density
            + settings.balance * bmse(1 / relative / len(inverse), prediction)
            + settings.variance_penalty * stands_for @ (relative - stands_for @ relative) ** 2
            + settings.inverse_square_penalty * stands_for @ relative**-2
        )

    return minimize(cost, np.zeros(3), bounds=[(-5, 5), (-1.5, 1.5), (-1, 1)]).x


def fit(data: TrainingSet, settings: Any, *, doubly_robust: bool) -> Fit:
    weights = first = data.weights(settings)
    rows, inverse = data.rows.take(data.logged), np.maximum(first.inverse, 1 + _LEAST_ODDS)
    cells, share = some_cells(rows, data.cell_weight(first))
    some = slice(None, None, -(-len(rows) // _MOST_ROWS))
    for _ in range(settings.turns):
        model = held_out(data, settings, Objective(data.rows, data.label, data.per_row(weights.values)))
        on_rows, on_cells = (model.score(each.user, each.item) for each in (rows, cells))
        spread = max(on_cells.std(), 0.1 * data.label.std() or 1.0)
        prediction = np.clip((on_rows - share @ on_cells) / spread, -_FARTHEST, _FARTHEST)
        bend = best_bend(inverse[some], prediction[some], settings)
        weights = first.changed(first.values * bent(inverse, prediction, bend) / inverse)
    if not doubly_robust:
        return data.fit(RowLoss(), settings, weights)
    objective = dr.objective(data, weights, impute(data, settings, data.label, weights.values))
    return Fit(data.solve(objective, settings), RowLoss(), weights)


_balanced = partial(
    Method,
    family="weighting",
    reference="Li et al., ICML 2023",
    fidelity=(
        "the penalty balances 1-p times held-out predictions, bends the fitted propensities by three "
        "numbers, and sends no gradient to the predictor"
    ),
    hints=ips.HINTS,
)
METHODS = (
    _balanced(
        "ips-v2",
        idea="As ips, with propensities that balance the predictions of logged and unlogged cells.",
        fit=partial(fit, doubly_robust=False),
        settings=IpsV2Settings,
        assumes=ips.ASSUMES,
    ),
    _balanced(
        "dr-v2",
        idea="As dr, with the balancing propensities of ips-v2.",
        fit=partial(fit, doubly_robust=True),
        settings=DrV2Settings,
        assumes=dr.ASSUMES,
    ),
)
