"""Features as numbers, for the linear part of a model, and as bins, for its trees."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from recausal.models.kernels.trees import count_edges_below
from recausal.parallel.local import each, spans

BINS = 65
_RARE = 0.25  # of the rows; a flag that fewer have is quicker to list than to read


@dataclass(frozen=True, eq=False)
class Design:
    """One row for each case. A value's bin is the number of its feature's `edges` that lie below it.

    `codes` numbers each category's levels, one category after another, up to `levels`.
    """

    values: np.ndarray
    bins: np.ndarray
    edges: np.ndarray
    codes: np.ndarray
    levels: int

    @classmethod
    def of(
        cls, values: np.ndarray, edges: np.ndarray, codes: np.ndarray | None = None, levels: int = 0
    ) -> "Design":
        values, edges = (np.require(part, np.float32, ["C", "W"]) for part in (values, edges))
        bins = np.empty(values.shape, np.uint8)
        each(lambda span: count_edges_below(values[span], edges, bins[span]), spans(len(values), 1 << 16))
        return cls(
            values, bins, edges, np.empty((len(values), 0), np.int32) if codes is None else codes, levels
        )

    def __len__(self) -> int:
        return len(self.values)

    def by_feature(self, rows: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(self.bins.take(rows, axis=0).T)


class Searched(NamedTuple):
    """Some rows' bins, as a tree reads them. Most features of a wide table are rare flags: levels."""

    bins: np.ndarray  # by feature
    order: (
        np.ndarray
    )  # of the features: first the `dense` ones, of which there is always one, then rare flags
    dense: int
    starts: np.ndarray  # of each rare flag's run in `flagged`
    flagged: np.ndarray  # rows

    @classmethod
    def of(cls, bins: np.ndarray, cut_counts: np.ndarray) -> "Searched":
        runs = {
            int(each): np.flatnonzero(bins[each] > 0).astype(np.int32)
            for each in np.flatnonzero(cut_counts == 1)
        }
        runs = {each: run for each, run in runs.items() if each and len(run) < _RARE * bins.shape[1]}
        order = np.array([*(each for each in range(len(bins)) if each not in runs), *runs])
        starts = np.cumsum([0, *map(len, runs.values())])
        return cls(
            bins,
            order,
            len(bins) - len(runs),
            starts,
            np.concatenate([np.empty(0, np.int32), *runs.values()]),
        )


def edges_of(values: np.ndarray) -> np.ndarray:
    """Edges that give a rare value a bin of its own, or else bins of like size. Unused ones are infinite."""
    edges = np.full((values.shape[1], BINS - 1), np.inf, np.float32)
    for found, column in zip(edges, np.sort(values.T), strict=True):
        cuts = np.unique(column)[:-1]
        if len(cuts) >= BINS:
            # The cuts that ties leave over divide the other values, such as the tail of a mostly zero column.
            shares = np.arange(1, BINS) / BINS
            by_rows = np.unique(column[(shares * len(column)).astype(int)])
            by_values = cuts[np.linspace(0, len(cuts) - 1, BINS - 1 - len(by_rows)).astype(int)]
            cuts = np.union1d(by_rows, by_values)
        found[: len(cuts)] = cuts
    return edges
