"""A policy, seen from the rows of a log."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from recausal.data.ids import Vocabulary
from recausal.parallel.local import spans

Rows: TypeAlias = np.ndarray | slice
Matrix: TypeAlias = Any  # A NumPy array or a sparse one.

CELLS = 1 << 20  # in a block of rows x items
SUM_TOLERANCE = 2e-3  # Probabilities in files are rounded.


@dataclass(frozen=True, eq=False)
class Choices:
    """The probability of every item in every row's context, a block at a time."""

    items: Vocabulary
    block: Callable[[Rows], tuple[Matrix, Rows]]
    """The distinct distributions of some rows, and which of them each row has."""
    step: int
    """How many rows a block should hold."""

    def blocks(self, rows: np.ndarray, step: int) -> Iterator[tuple[np.ndarray, Matrix, np.ndarray]]:
        for span in spans(len(rows), max(1, min(step, self.step))):
            matrix, index = self.block(rows[span])
            yield rows[span], matrix, np.arange(matrix.shape[0])[index]

    def mass(self, item_group: np.ndarray, row_group: np.ndarray) -> np.ndarray:
        """For each row, the probability of the items in that row's group. Group -1 holds nothing."""
        known = np.flatnonzero(item_group >= 0)
        shape = len(item_group), max(item_group.max(), row_group.max()) + 1
        member = sparse.csr_array((np.ones(len(known)), (known, item_group[known])), shape=shape)
        blocks = self.blocks(np.arange(len(row_group)), self.step)
        return np.concatenate([(matrix @ member)[index, row_group[rows]] for rows, matrix, index in blocks])


@dataclass(frozen=True, eq=False)
class Policy:
    """`chosen` is the probability of each row's own item in its own slot. The rest may be unknown."""

    chosen: np.ndarray
    description: str
    choices: Choices | None = None
    in_slot: Callable[[int], np.ndarray] | None = None
    """The probability of each row's item in another slot of its list."""
    context: tuple[str, ...] = ()
    """The log's columns that it is known to depend on."""
    doubt: str | None = None
    """Why a result that rests on it is unverified."""


def keyed(items: Vocabulary, matrix: Callable[[np.ndarray], Matrix], keys: np.ndarray, step: int) -> Choices:
    """Choices where rows with one key share a distribution."""

    def block(rows: Rows) -> tuple[Matrix, np.ndarray]:
        distinct, index = np.unique(keys[rows], return_inverse=True)
        return matrix(distinct), index

    return Choices(items, block, step)
