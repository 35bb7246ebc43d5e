"""Deconfounding by a mixture of experts: one shared score, and an expert for each value of the confounder.

A row is explained by its own value's expert, and all of them are averaged to serve. Here an expert is
`level + slope * score`, so the average is a straight line too. He et al., TOIS 2023.
"""

from typing import Annotated

import numpy as np
from pydantic import Field

from recausal.data.roles import CONFOUNDER
from recausal.methods.baselines.naive import NAIVE
from recausal.methods.method import Method
from recausal.methods.settings import BiasedSettings, Tuned
from recausal.methods.training_set import Fit, TrainingSet
from recausal.models.objective import Objective, Rows

_ROUNDS = 3
_PRIOR_ROWS = 20  # of the whole log's spread, in each group's


class DcrSettings(BiasedSettings):
    # An expert's slope is its group's spread of outcomes to this power; 2 is what a sigmoid does to clicks.
    slope_power: Annotated[float, Field(ge=0, le=2), Tuned(0, 2, log=False)] = 1.0


def levels(rows: Rows, group: np.ndarray, outcome: np.ndarray, settings: BiasedSettings) -> np.ndarray:
    """Each group's level beside the users' and items' biases, which are shrunk while it is not.

    So what a group's items share is the group's, and their ids cannot take it back. Where an item is met in
    several groups, comparing it with itself decides. Each side is solved jointly with the levels: taking
    turns with them would hardly move when an item has only one group.
    """
    from scipy import sparse

    sizes, ones, sides = np.bincount(group), np.ones(len(group)), []
    for owner, count, ridge in (
        (rows.item, rows.item_count, settings.item_bias_regularization),
        (rows.user, rows.user_count, settings.user_bias_regularization),
    ):
        met = sparse.csr_array((ones, (owner, group)), (count, len(sizes)))
        share = 1 / (met.sum(axis=1) + ridge)
        inverse = np.linalg.pinv(np.diag(sizes) - (met.T @ (met * share[:, None])).toarray(), hermitian=True)
        sides.append((owner, met, share, inverse))
    rest = outcome
    for owner, met, share, inverse in sides * _ROUNDS:
        totals = np.bincount(owner, rest, len(share))
        level = inverse @ (np.bincount(group, rest) - met.T @ (share * totals))
        rest = outcome - (share * (totals - met @ level))[owner]
    return level


def slopes(group: np.ndarray, outcome: np.ndarray, power: float) -> np.ndarray:
    """They average 1 over the rows. A group whose outcomes hardly vary shows less of the same liking."""
    sizes = np.bincount(group)
    squares = np.bincount(group, (outcome - (np.bincount(group, outcome) / sizes)[group]) ** 2)
    variance = (squares + _PRIOR_ROWS * (squares.sum() / len(group) or 1.0)) / (sizes + _PRIOR_ROWS)
    slope = variance ** (power / 2)
    return slope / np.average(slope, weights=sizes)


def fit(data: TrainingSet, settings: DcrSettings) -> Fit:
    outcome = data.label.astype(np.float64)
    codes = data.per_row(data.column(CONFOUNDER) + 1, 0)
    group = ((np.bincount(codes) > 0).cumsum() - 1)[codes]
    level = levels(data.rows, group, outcome, settings)[group]
    slope = slopes(group, outcome, settings.slope_power)[group]
    # Each expert's error, written as an error of the experts' average, which the solver then serves as it is.
    label = level.mean() + (outcome - level) / slope
    return Fit(data.solve(Objective(data.rows, label, slope**2), settings))


DCR = Method(
    "dcr",
    "observed confounder",
    fit,
    DcrSettings,
    idea="Each value of the confounder has an expert, and their average is served.",
    assumes="The confounder shifts and stretches outcomes alike for all. If it belongs to the item, its "
    "groups are about equally well liked.",
    reference="He et al., TOIS 2023",
    corrects="a confounder",
    fidelity="each expert is a straight line on one shared score, not a network; the lines are estimated "
    "first, and the loss is squared",
    needs=(CONFOUNDER,),
    automatic=True,
    problem="confounder",
    graph="user -> match; item -> match; match -> outcome; confounder -> outcome; hidden cause -> item; "
    "hidden cause -> confounder",
    hints=NAIVE.hints,
)
