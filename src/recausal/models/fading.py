"""A loss of events in which a user's later ones count for more."""

import numpy as np
from pydantic import Field

from recausal.models.objective import Objective, Rows
from recausal.models.row_loss import RowLoss
from recausal.stats.ranks import ranks_within


def ages(rows: Rows) -> np.ndarray:
    """The share of its user's rows that come after each row. Simultaneous ones, and itself, count half."""
    if rows.time is None:
        return np.full(len(rows), 0.5)
    return 1 - ranks_within(rows.user, rows.time)


class FadingLoss(RowLoss):
    """Ages are within a user's own rows, so any history can be weighed as those in training were."""

    decay: float = Field(ge=0, le=50)

    def objective(
        self,
        rows: Rows,
        outcome: np.ndarray | None,
        weight: np.ndarray | float = 1.0,
        popularity: np.ndarray | None = None,
        age: np.ndarray | None = None,
    ) -> Objective:
        """`age` is `ages(rows)`, if that is at hand."""
        worth = np.exp(-self.decay * (ages(rows) if age is None else age))
        worth *= np.bincount(rows.user)[rows.user] / np.bincount(rows.user, worth)[rows.user]
        return super().objective(rows, worth if outcome is None else worth * outcome, weight, popularity)
