"""The shape of observed lists, apart from their features."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

_BLOCK_ROWS = 16_384


@dataclass(frozen=True)
class Lists:
    """List `n` is the rows from `starts[n]`. Its first `shown[n]` were shown, best first if `ranked`."""

    starts: np.ndarray
    shown: np.ndarray
    ranked: bool

    @classmethod
    def of(cls, lengths: np.ndarray, shown: np.ndarray, ranked: bool) -> "Lists":
        return cls(
            np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)]), np.array(shown, np.int64), ranked
        )

    def __len__(self) -> int:
        return len(self.shown)

    @property
    def rows(self) -> int:
        return int(self.starts[-1])

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.diff(self.starts)

    def spread(self, per_list: np.ndarray) -> np.ndarray:
        """A list's value on each of its rows."""
        return np.repeat(per_list, self.lengths, axis=0)

    @cached_property
    def place(self) -> np.ndarray:
        """Each row's place in its list, from 0."""
        return np.arange(self.rows) - self.spread(self.starts[:-1])

    @cached_property
    def is_shown(self) -> np.ndarray:
        return self.place < self.spread(self.shown)

    def take(self, kept: np.ndarray) -> tuple["Lists", np.ndarray]:
        """The lists at the indices `kept`, and their rows."""
        lists = Lists.of(self.lengths[kept], self.shown[kept], self.ranked)
        return lists, lists.spread(self.starts[kept]) + lists.place

    @cached_property
    def blocks(self) -> list[slice]:
        """Runs of lists that fit the processor's cache."""
        edges = np.unique([*np.searchsorted(self.starts, np.arange(0, self.rows, _BLOCK_ROWS)), len(self)])
        return [slice(*edge) for edge in pairwise(edges.tolist())]

    def span(self, block: slice) -> tuple[np.ndarray, slice]:
        """A run of lists as `starts` counted from its first row, and its rows."""
        starts = self.starts[block.start : block.stop + 1]
        return starts - starts[0], slice(int(starts[0]), int(starts[-1]))

    def sums(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self.starts[:-1], axis=0)

    def centred(self, values: np.ndarray) -> np.ndarray:
        return values - self.spread((self.sums(values).T / self.lengths).T)
