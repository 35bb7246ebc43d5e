"""Ranks a model's whole catalogue for each user, a block of users at a time."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from recausal.evaluation.ranking import Placement
from recausal.report.progress import progress

if TYPE_CHECKING:
    from recausal.models.recommender import Recommender

BLOCK_CELLS = 1 << 22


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
    seen_edges, seen = model.seen.indptr, model.seen.indices
    step = max(BLOCK_CELLS // len(model.items), 1)

    with progress(len(active)) as work:
        work.stage("Ranking the catalogue for each user")
        for start in range(0, len(active), step):
            block = active[start : start + step]
            block_scores = np.require(model.score_catalogue(user_rows[block]), requirements=["C", "W"])
            for index, scores in zip(block.tolist(), block_scores, strict=True):
                row, mine = user_rows[index], slice(edges[index], edges[index + 1])
                if row >= 0 and not repeat:
                    scores[seen[seen_edges[row] : seen_edges[row + 1]]] = -np.inf
                wanted = np.where(item_rows[mine] >= 0, scores[item_rows[mine]], -np.inf)
                above[mine], tied[mine], listed[mine], negatives[index] = _place_one(scores, wanted)
            work.advance(len(block))
    return Placement(user, above, tied, listed, negatives, unlisted_are_barred=True)


def _place_one(scores: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    scores.sort()
    left_out = int(scores.searchsorted(scores.dtype.type(-np.inf), side="right"))
    up_to = scores.searchsorted(wanted, side="right")
    listed = wanted > -np.inf
    found = int(np.count_nonzero(listed))
    tied = np.where(listed, up_to - scores.searchsorted(wanted), len(wanted) - found)
    return len(scores) - up_to, tied, listed, len(scores) - left_out - found
