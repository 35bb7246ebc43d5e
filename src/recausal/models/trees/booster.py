"""A fitted model: a linear part, an effect for each level of each category, and trees."""

from dataclasses import dataclass

import numpy as np

from recausal.models.factors import padded
from recausal.models.kernels.trees import CHUNK, add_trees
from recausal.models.trees.design import Design
from recausal.parallel.local import spans

DEPTH = 4
_CACHED_ROWS = 4096


@dataclass(frozen=True, eq=False)
class Booster:
    intercept: np.ndarray  # outputs
    linear: np.ndarray  # outputs x features
    levels: np.ndarray  # outputs x levels
    splits: np.ndarray  # trees x levels x (feature, last bin that goes left)
    leaves: np.ndarray  # trees x leaves x outputs

    def scores(self, design: Design, rows: np.ndarray) -> np.ndarray:
        """One row for each output."""
        outputs = len(self.intercept)
        leaves = padded(len(self.leaves) << DEPTH, outputs)
        leaves[:, :outputs] = self.leaves.reshape(-1, outputs)
        leaves = leaves.reshape(len(self.leaves), 1 << DEPTH, leaves.shape[1])
        scores = np.empty((outputs, len(rows)), np.float32)
        for span in spans(len(rows), _CACHED_ROWS):
            own = self.before_trees(design, rows[span])
            scores[:, span] = with_trees(own, design.by_feature(rows[span]), self.splits, leaves)
        return scores

    def before_trees(self, design: Design, rows: np.ndarray) -> np.ndarray:
        scores = self.linear @ design.values.take(rows, axis=0).T + self.intercept[:, None]
        for codes in design.codes[rows].T:
            scores += self.levels.take(codes, axis=1)
        return scores

    def is_sound(self, features: int, levels: int, outputs: int) -> bool:
        """Whether the compiled loops, which check no bounds, may read it."""
        numbers, trees = (self.intercept, self.linear, self.levels, self.leaves), len(self.splits)
        return (
            [part.shape for part in numbers]
            == [(outputs,), (outputs, features), (outputs, levels), (trees, 1 << DEPTH, outputs)]
            and all(part.dtype == np.float32 and np.isfinite(part).all() for part in numbers)
            and self.splits.shape == (trees, DEPTH, 2)
            and self.splits.dtype == np.int32
            and bool((self.splits >= 0).all() and (self.splits[..., 0] < features).all())
        )


def with_trees(scores: np.ndarray, bins: np.ndarray, splits: np.ndarray, leaves: np.ndarray) -> np.ndarray:
    """`scores`, to which those trees are added in place. `leaves` are padded."""
    add_trees(bins, splits, leaves, (np.empty(CHUNK, np.uint8), padded(CHUNK, leaves.shape[2])), scores)
    return scores
