"""Exposure that grows with the square root of an item's popularity (Saito et al., WSDM 2020)."""

import numpy as np

from recausal.models.objective import Rows


def popularity(cells: Rows) -> np.ndarray:
    """The propensity of each distinct logged cell."""
    return popularity_by_item(cells)[cells.item]


def popularity_by_item(cells: Rows) -> np.ndarray:
    """Scaled so that all cells average the log's density."""
    relative = np.sqrt(np.bincount(cells.item, minlength=cells.item_count))
    return np.minimum(relative * (len(cells) / cells.cell_count / relative.mean()), 1)
