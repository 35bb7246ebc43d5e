"""Ordering millions of rows by user and item."""

from collections.abc import Sequence

import numpy as np
import polars as pl


def sort_pairs(user: np.ndarray, item: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Users and items in sorted order, and the row that each came from. Equal pairs keep their order."""
    user_bits, item_bits = int(user.max(initial=0)).bit_length(), int(item.max(initial=0)).bit_length()
    row_bits = len(user).bit_length()
    key = user.astype(np.int64)
    key <<= item_bits
    key |= item
    if user_bits + item_bits + row_bits > 63 or row_bits > 31:
        order = key.argsort(kind="stable")
        return user[order], item[order], order
    # Sorting keys that carry their row number is vectorised, and about ten times faster than argsort.
    key <<= row_bits
    key |= np.arange(len(key), dtype=np.int32)
    key.sort()
    order = _pop_bits(key, row_bits)
    item = _pop_bits(key, item_bits)
    return key.astype(np.int32), item, order


def _pop_bits(key: np.ndarray, bits: int) -> np.ndarray:
    low = key.astype(np.int32)
    low &= (1 << bits) - 1
    key >>= bits
    return low


def pair_starts(user: np.ndarray, item: np.ndarray) -> np.ndarray:
    """Which of the sorted rows are the first of their pair."""
    starts = np.ones(len(user), bool)
    np.not_equal(item[1:], item[:-1], out=starts[1:])
    starts[1:] |= user[1:] != user[:-1]
    return starts


def sort_ties(order: np.ndarray, starts: np.ndarray, by: Sequence[np.ndarray]) -> None:
    """Rearrange `order` in place, so that the rows of each repeated pair are sorted by the columns `by`."""
    if not by:
        return
    tied = np.flatnonzero(~(starts & np.append(starts[1:], True)))
    rows = order[tied]
    keys = [np.cumsum(starts[tied], dtype=np.int32), *(column[rows] for column in by), rows]
    frame = pl.DataFrame({str(index): key for index, key in enumerate(keys)})
    order[tied] = frame.sort(frame.columns).to_series(-1).to_numpy()
