"""A test's distinct user-item pairs, and looking pairs up."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from recausal.data.log import Log
from recausal.data.roles import ITEM, RANK, SCORE, USER, find_roles, listed
from recausal.data.sorting import pair_starts, sort_pairs
from recausal.data.tables import Table
from recausal.errors import InputError


@dataclass(frozen=True)
class Pairs:
    first: np.ndarray  # each pair's first row in the log
    user: np.ndarray
    item: np.ndarray

    @classmethod
    def of(cls, log: Log) -> "Pairs":
        first = np.flatnonzero(pair_starts(log.user, log.item))
        return cls(first, log.user[first], log.item[first])

    def mean(self, by_row: np.ndarray) -> np.ndarray:
        return np.add.reduceat(by_row, self.first) / np.diff(self.first, append=len(by_row))

    def spread(self, by_pair: np.ndarray, rows: int) -> np.ndarray:
        """Each pair's value, shared among its rows."""
        repeats = np.diff(self.first, append=rows)
        return np.repeat(by_pair / repeats, repeats)

    def any(self, by_row: np.ndarray) -> np.ndarray:
        return by_row if len(by_row) == len(self.first) else np.logical_or.reduceat(by_row, self.first)


class PairValues:
    """One number for each of some pairs of row numbers, in order of user and item."""

    def __init__(self, user: np.ndarray, item: np.ndarray, values: np.ndarray, missing: float) -> None:
        self.user, self.item, self._order = sort_pairs(user, item)
        # A last entry that matches nothing lets every look-up land inside the arrays.
        self._keys = np.append(_key(self.user, self.item), np.iinfo(np.int64).max)
        self._values = np.append(values[self._order], missing)

    @classmethod
    def read(
        cls, table: Table, column: str, pair: dict[str, np.ndarray], values: np.ndarray, missing: float
    ) -> "PairValues":
        """The rows of a table whose `pair` of user and item is known. A repeated pair must agree."""
        rows = np.flatnonzero((pair[USER] >= 0) & (pair[ITEM] >= 0))
        known = slice(None) if len(rows) == len(values) else rows
        found = cls(pair[USER][known], pair[ITEM][known], values[known], missing)
        if (first := pair_starts(found.user, found.item)).all():
            return found
        if (clash := ~first[1:] & (np.diff(found.values) != 0)).any():
            at = int(clash.argmax())
            earlier, later = rows[found._order[at : at + 2]]
            what = "score" if missing == -np.inf else "exposure"
            problem = f"gives the pair at {table.place(earlier)} more than one {what}. Keep one row per pair."
            raise table.error(column, later, problem)
        return cls(found.user[first], found.item[first], found.values[first], missing)

    @property
    def values(self) -> np.ndarray:
        return self._values[:-1]

    def find(self, user: np.ndarray, item: np.ndarray) -> np.ndarray:
        """Each pair's index, or -1."""
        key = _key(user, item)
        at = np.searchsorted(self._keys, key)
        return np.where(self._keys[at] == key, at, -1)

    def __call__(self, user: np.ndarray, item: np.ndarray) -> np.ndarray:
        return self._values[self.find(user, item)]


def read_scores(table: Table, given: Mapping[str, str | None]) -> tuple[dict[str, str], str, np.ndarray]:
    """The roles in a table of scores or ranks, that column, and its values with the best highest."""
    roles = find_roles(table, (USER, ITEM, SCORE), given)
    if SCORE in roles:
        return roles, roles[SCORE], table.numbers(roles[SCORE])
    roles = find_roles(table, (USER, ITEM, RANK), roles)
    if RANK not in roles:
        raise InputError(
            f"{table.name} needs a column named 'score' (higher is better) or 'rank' (1 is best), "
            f"but has {listed(table.frame.columns)}. Rename the column that holds the predictions."
        )
    return roles, roles[RANK], -table.numbers(roles[RANK])


def _key(user: np.ndarray, item: np.ndarray) -> np.ndarray:
    key = user.astype(np.int64)
    key <<= 32
    key |= item
    return key
