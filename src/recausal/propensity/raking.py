"""Exposure as a product of three effects: the user's activity, the item's visibility and the outcome.

The effects are adjusted in turn (raking; Deming and Stephan, 1940) until the weighted log covers users
and items evenly and has the random sample's mix of outcomes. An item that is logged often only
because it is liked is therefore not mistaken for a visible one.
"""

import numpy as np

from recausal.models.objective import Rows
from recausal.propensity.naive_bayes import naive_bayes

_ROUNDS = 4
_PRIOR_ROWS = 4  # keeps a user or item with few rows from being defined by them


def raked(rows: Rows, outcome: np.ndarray, random_outcome: np.ndarray) -> np.ndarray:
    """The propensity of each row's cell."""
    density = np.count_nonzero(rows.opens_cell) / rows.cell_count
    by_user = by_item = np.ones(len(rows))
    by_outcome = naive_bayes(density, outcome, random_outcome)
    for _ in range(_ROUNDS):
        by_item = _effect(rows.item, rows.item_count, rows.opens_cell / (by_user * by_outcome))
        by_user = _effect(rows.user, rows.user_count, rows.opens_cell / (by_item * by_outcome))
        base = by_user * by_item
        base *= np.sum(rows.opens_cell / base) / rows.cell_count
        propensity = naive_bayes(base, outcome, random_outcome)
        by_outcome = propensity / (by_user * by_item)
    return propensity


def _effect(owner: np.ndarray, count: int, weight: np.ndarray) -> np.ndarray:
    """Each row's owner's total weight, relative to the average owner's."""
    totals = np.bincount(owner, weight, count) + _PRIOR_ROWS * weight.mean()
    return (totals / totals.mean())[owner]
