"""Ranks a model's whole catalogue for each user, a block of users at a time."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from recausal.evaluation.ranking import Placement
from recausal.parallel.local import spans
from recausal.report.progress import progress

if TYPE_CHECKING:
    from recausal.models.recommender import Recommender

BLOCK_CELLS = 1 << 22
_COMPILED_FROM = 200_000_000  # scores; below this NumPy finishes before Numba has loaded
_COUNTED_UP_TO = 40  # relevant items of a user, on average; beyond that sorting is quicker


def place_in_catalogue(
    model: Recommender, user_rows: np.ndarray, user: np.ndarray, item_rows: np.ndarray, *, repeat: bool
) -> Placement:
    """Where relevant items stand among all that the model could recommend.

    There is one `user` (an index into `user_rows`, ascending) and one of `item_rows` per distinct relevant
    pair. Rows are the model's, -1 if unknown. An unknown or already seen item is not listed.
    """
    edges = np.searchsorted(user, np.arange(len(user_rows) + 1))
    active = np.flatnonzero(np.diff(edges))
    above, tied = np.zeros((2, len(user)), dtype=np.int64)
    listed = np.zeros(len(user), dtype=bool)
    negatives = np.zeros(len(user_rows), dtype=np.int64)
    compiled = len(active) * len(model.items) >= _COMPILED_FROM

    with progress(len(active)) as work:
        work.stage("Ranking the catalogue for each user")
        for span in blocks_of(model, len(active)):
            block = active[span]
            pairs = slice(edges[block[0]], edges[block[-1] + 1])
            scores = catalogue_scores(model, user_rows[block], repeat=repeat)
            row, item = block.searchsorted(user[pairs]), item_rows[pairs]
            wanted = np.where(item >= 0, scores[row, item], -np.inf)
            # One more question for each user: the items above -inf are those that can be listed.
            rows = np.append(row, np.arange(len(block)))
            bars = np.append(wanted, np.full(len(block), -np.inf, scores.dtype))
            few = compiled and len(rows) <= _COUNTED_UP_TO * len(block)
            higher, same = (_by_counting if few else _by_sorting)(scores, rows, bars)
            listed[pairs] = there = wanted > -np.inf
            found, missing = (np.bincount(row[side], minlength=len(block)) for side in (there, ~there))
            above[pairs], tied[pairs] = higher[: len(row)], np.where(there, same[: len(row)], missing[row])
            negatives[block] = higher[len(row) :] - found
            work.advance(len(block))
    return Placement(user, above, tied, listed, negatives, unlisted_are_barred=True)


def blocks_of(model: Recommender, users: int) -> list[slice]:
    return spans(users, max(BLOCK_CELLS // len(model.items), 1))


def catalogue_scores(model: Recommender, user_rows: np.ndarray, *, repeat: bool) -> np.ndarray:
    """A block of users' scores of all items, with -inf for those that are left out as seen."""
    scores = np.require(model.score_catalogue(user_rows), requirements=["C", "W"])
    if not repeat:
        known = np.flatnonzero(user_rows >= 0)
        place, item = model.seen.pairs(user_rows[known])
        scores[known[place], item] = -np.inf
    return scores


def _by_sorting(scores: np.ndarray, row: np.ndarray, bars: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each of `bars`, how many scores of its `row` are higher, and how many the same."""
    scores.sort()
    width = scores.shape[1]

    def count(precedes: np.ufunc) -> np.ndarray:
        """By a binary search in every row at once."""
        at = np.zeros(len(row), np.int64)
        for bit in reversed(range(width.bit_length())):
            further = np.minimum(at + (1 << bit), width)
            at = np.where(precedes(scores.take(row * width + further - 1), bars), further, at)
        return at

    up_to = count(np.less_equal)
    return width - up_to, up_to - count(np.less)


def _by_counting(scores: np.ndarray, row: np.ndarray, bars: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    from recausal.models.kernels.places import count_places

    higher, same = np.empty((2, len(row)), np.int64)
    count_places(scores, row, bars, higher, same)
    return higher, same
