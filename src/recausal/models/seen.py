"""Which items each user has met."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from recausal.models.objective import Rows


@dataclass(frozen=True)
class Seen:
    """For each user, a sorted run of item rows."""

    indptr: np.ndarray
    indices: np.ndarray

    @classmethod
    def of(cls, user: np.ndarray, item: np.ndarray, user_count: int) -> "Seen":
        """From pairs in any order, repeats allowed."""
        keys = user.astype(np.int64)
        keys <<= 32
        keys |= item
        if not (keys[1:] > keys[:-1]).all():
            keys.sort()
            keys = keys[np.concatenate([[True], keys[1:] != keys[:-1]])]
        return cls(
            np.searchsorted(keys, np.arange(user_count + 1, dtype=np.int64) << 32), keys.astype(np.int32)
        )

    @classmethod
    def consumed(cls, rows: Rows, outcome: np.ndarray | None, kind: str) -> "Seen":
        """What recommendations leave out: every logged pair, except impressions that drew no response."""
        if kind == "impressions" and outcome is not None:
            rows = rows.take(outcome > 0)
        return cls.of(rows.user, rows.item, rows.user_count)

    @classmethod
    def nothing(cls, user_count: int) -> "Seen":
        return cls(np.zeros(user_count + 1, np.int64), np.empty(0, np.int32))

    def including(self, user: np.ndarray, item: np.ndarray) -> "Seen":
        """With further pairs, which must be distinct. Other users' runs are only copied."""
        order = np.lexsort((item, user))
        order = order[~self.holds(user, item)[order]]
        user, item = user[order], item[order]
        users, asked = np.unique(user, return_inverse=True)
        place, indices = self.pairs(users)
        before = np.searchsorted(place << 32 | indices, asked << 32 | item) - np.searchsorted(place, asked)
        return self.inserting(user, item, self.indptr[user] + before)

    def inserting(self, user: np.ndarray, item: np.ndarray, places: np.ndarray) -> "Seen":
        """With new, sorted pairs, whose `places` in `indices` are known."""
        added = np.bincount(user + 1, minlength=len(self.indptr)).cumsum()
        return Seen(self.indptr + added, np.insert(self.indices, places, item))

    def without(self, users: np.ndarray) -> "Seen":
        """With these users' runs emptied."""
        counts = np.diff(self.indptr)
        stays = ~np.isin(np.arange(len(counts)), users)
        return Seen(np.append(0, (counts * stays).cumsum()), self.indices[stays.repeat(counts)])

    def matrix(self, item_count: int) -> Any:
        """A SciPy matrix with a 1 for each pair."""
        from scipy import sparse

        ones = np.ones(len(self.indices), np.float32)
        return sparse.csr_array((ones, self.indices, self.indptr), (len(self.indptr) - 1, item_count))

    def padded(self, user_count: int) -> "Seen":
        """With empty runs for further users."""
        return Seen(np.pad(self.indptr, (0, user_count + 1 - len(self.indptr)), mode="edge"), self.indices)

    def pairs(self, users: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """These users' runs, as (position in `users`, item row)."""
        place, entries = self.entries(users)
        return place, self.indices[entries]

    def take(self, users: np.ndarray) -> "Seen":
        """These users' runs, in their order."""
        place, items = self.pairs(users)
        return Seen(place.searchsorted(np.arange(len(users) + 1)), items)

    def entries(self, users: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As `pairs`, with positions in `indices`."""
        counts = self.indptr[users + 1] - self.indptr[users]
        place = np.repeat(np.arange(len(users)), counts)
        first = self.indptr[users] - (counts.cumsum() - counts)
        return place, first[place] + np.arange(len(place))

    def holds(self, user: np.ndarray, item: np.ndarray) -> np.ndarray:
        """By a binary search in every pair's run at once, so that no run is copied."""
        if not len(self.indices):
            return np.zeros(len(user), bool)
        at, end = self.indptr[user], self.indptr[user + 1]
        for bit in reversed(range(int((end - at).max(initial=0)).bit_length())):
            further = at + (1 << bit)
            at = np.where(
                (further <= end) & (self.indices.take(further - 1, mode="clip") < item), further, at
            )
        return (at < end) & (self.indices.take(at, mode="clip") == item)
