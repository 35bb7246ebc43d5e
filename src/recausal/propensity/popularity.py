"""Exposure that grows with the square root of an item's popularity (Saito et al., WSDM 2020)."""

import numpy as np

from recausal.models.objective import Rows


def popularity(cells: Rows) -> np.ndarray:
    """The propensity of each distinct logged cell."""
    return popularity_by_item(cells)[cells.item]


def popularity_by_item(cells: Rows) -> np.ndarray:
    return popularity_from_counts(np.bincount(cells.item, minlength=cells.item_count), cells.user_count)


def popularity_from_counts(counts: np.ndarray, user_count: int) -> np.ndarray:
    """From each item's number of logged cells. Scaled so that all cells average the log's density."""
    relative, density = np.sqrt(counts), counts.sum() / (user_count * len(counts))
    return np.minimum(relative * (density / relative.mean()), 1)
