"""How logged rows become an objective. A saved model keeps this, to solve for a new user."""

from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel, ConfigDict

from recausal.data.log import Log
from recausal.models.objective import Objective, Rows


def strength(log: Log) -> np.ndarray | None:
    """Each row's outcome or, for events, their number. None if every row is one event."""
    return log.count if log.outcome is None else log.outcome


class RowLoss(BaseModel):
    """Either fit each outcome, or (with `confidence`) fit 1 on rows and 0 on every other cell."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    confidence: float | None = None
    outcome_unit: float = 1.0  # the outcome that counts as one event
    cell_weight: float = 0.0  # of `pseudo_label`, on every cell with no row
    cell_exponent: float = 0.0  # cells weigh more by this power of their user's and item's numbers of rows
    pseudo_label: float = 0.0

    def objective(
        self,
        rows: Rows,
        outcome: np.ndarray | None,
        weight: np.ndarray | float = 1.0,
        popularity: np.ndarray | None = None,
    ) -> Objective:
        """`popularity` is each item's number of logged cells, if `rows` is not the whole log."""
        if self.confidence is None:
            assert outcome is not None
            if not self.cell_weight:
                return Objective(rows, outcome, weight)
            by_user = self.cell_weight * (rows.cells_per_user + 1.0) ** self.cell_exponent
            by_item = (
                (rows.cells_per_item if popularity is None else popularity) + 1.0
            ) ** self.cell_exponent
            discount = (
                rows.opens_cell
                * by_user.astype(np.float32)[rows.user]
                * by_item.astype(np.float32)[rows.item]
            )
            return Objective(rows, outcome, weight, discount, self.pseudo_label, by_user, by_item)
        events: np.ndarray | float = 1.0
        if outcome is not None:
            liked = outcome > 0
            if not liked.all():
                rows, outcome, weight = (
                    rows.take(liked),
                    outcome[liked],
                    np.broadcast_to(weight, len(rows))[liked],
                )
            events = (outcome / self.outcome_unit).astype(np.float32)
        # A cell's first row swaps the cell's label from 0 to 1; every row adds confidence.
        swap = weight if rows.opens_cell.all() else weight * rows.opens_cell.astype(np.float32)
        return Objective(rows, 1.0, swap + weight * self.confidence * events, swap, 0.0, 1.0)


@dataclass(frozen=True)
class HistoryWeights:
    """A new user's rows have no propensity. Each gets the usual weight of its item and its outcome."""

    of_item: np.ndarray
    outcomes: np.ndarray
    of_outcome: np.ndarray

    @classmethod
    def averaging(
        cls, weight: np.ndarray, rows: Rows, outcome: np.ndarray | None, cuts: np.ndarray
    ) -> "HistoryWeights":
        """The product of the two that best matches `weight`. `cuts` divide the outcomes into levels."""
        level = np.zeros(len(rows), np.intp) if outcome is None else np.searchsorted(cuts, outcome)
        item, of_outcome = rows.item.astype(np.intp), np.ones(len(cuts) + 1)
        item_totals, level_totals = np.bincount(item, weight, rows.item_count), np.bincount(level, weight)
        for _ in range(1 if outcome is None else 3):
            expected = np.bincount(item, of_outcome[level], rows.item_count)
            of_item = np.divide(item_totals, expected, out=np.ones(rows.item_count), where=expected > 0)
            of_outcome = level_totals / np.bincount(level, of_item[item])
        outcomes = np.zeros(1) if outcome is None else np.bincount(level, outcome) / np.bincount(level)
        return cls(of_item, outcomes, of_outcome)

    def of(self, item: np.ndarray, outcome: np.ndarray | None) -> np.ndarray:
        known = item < len(self.of_item)
        weight = np.where(known, self.of_item[item * known], 1.0)
        return weight if outcome is None else weight * np.interp(outcome, self.outcomes, self.of_outcome)
