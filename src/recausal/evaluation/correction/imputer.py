"""Guesses a cell's error or outcome from its score and its item. NumPy only, so nothing is compiled."""

import numpy as np

FOLDS = 5
_MOST_BINS = 12
_ROWS_PER_BIN = 25
_PRIOR_ROWS = (3, 15)  # of a score bin and of an item; effects with fewer rows shrink to nothing


class Imputer:
    """Cross-fitted: a user's cells are imputed from the other folds' users, never from their own rows."""

    def __init__(
        self, cells: tuple[np.ndarray, ...], value: np.ndarray, weight: np.ndarray, item_count: int
    ) -> None:
        user, item, score = cells
        bins = int(np.clip(len(value) // _ROWS_PER_BIN, 1, _MOST_BINS))
        # Rounding merges scores that differ only by how they were computed.
        self._cuts = np.quantile(score, np.arange(1, bins) / bins, method="lower").astype(np.float32)
        self._range = value.min(), value.max()
        self._by_score, self._by_item = np.zeros((FOLDS, bins)), np.zeros((FOLDS, item_count))
        groups = self._bin(score), item
        for fold in range(FOLDS):
            others = user % FOLDS != fold
            trust = others * weight if weight[others].any() else others * 1.0
            if not trust.any():
                continue
            mean, row = trust @ value / trust.sum(), trust @ trust / trust.sum()
            residual = value - mean
            for effects, group, prior in zip(
                (self._by_score, self._by_item), groups, _PRIOR_ROWS, strict=True
            ):
                size = effects.shape[1]
                effects[fold] = np.bincount(group, trust * residual, size)
                effects[fold] /= np.bincount(group, trust, size) + prior * row
                residual = residual - effects[fold, group]
            self._by_score[fold] += mean

    def __call__(self, user: np.ndarray, item: np.ndarray, score: np.ndarray) -> np.ndarray:
        fold = user % FOLDS
        return np.clip(self._by_score[fold, self._bin(score)] + self._by_item[fold, item], *self._range)

    def _bin(self, score: np.ndarray) -> np.ndarray:
        return np.searchsorted(self._cuts, score.astype(np.float32))
