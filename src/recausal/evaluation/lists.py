"""The cells that reach the top of each user's ranking."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from recausal.evaluation.catalogue import BLOCK_CELLS
from recausal.evaluation.metrics import Metric
from recausal.evaluation.ranking import place_worth, ranks

if TYPE_CHECKING:
    from recausal.models.recommender import Recommender

_LONGEST_TIE = 200  # at the end of a list. A random part of a longer one is right on average.


@dataclass(frozen=True)
class Lists:
    user: np.ndarray
    item: np.ndarray
    above: np.ndarray
    tied: np.ndarray

    @classmethod
    def top(cls, user: np.ndarray, item: np.ndarray, score: np.ndarray, k: int) -> Lists:
        above, tied = ranks(user, score)
        kept = (above < k) & (score > -np.inf)
        return cls(user[kept], item[kept], above[kept], tied[kept])

    def worth(self, metric: Metric) -> np.ndarray:
        return place_worth(self.above, self.tied, metric)


def top_of_catalogue(model: Recommender, user_rows: np.ndarray, k: int, *, repeat: bool) -> Lists:
    """Users are indices into `user_rows`, where -1 is unknown; items are the model's rows."""
    rng, found = np.random.default_rng(0), []
    k, step = min(k, len(model.items)), max(BLOCK_CELLS // len(model.items), 1)
    for start in range(0, len(user_rows), step):
        rows = user_rows[start : start + step]
        scores = np.require(model.score_catalogue(rows), requirements=["C", "W"])
        if not repeat:
            known = np.flatnonzero(rows >= 0)
            place, item = model.seen.pairs(rows[known])
            scores[known[place], item] = -np.inf
        bar = np.partition(scores, -k, axis=1)[:, -k]
        reached = scores >= bar[:, None]
        for row in np.flatnonzero(reached.sum(axis=1) > 2 * k + _LONGEST_TIE):
            reached[row, rng.permutation(np.flatnonzero(scores[row] == bar[row]))[k + _LONGEST_TIE :]] = False
        place, item = np.nonzero(reached)
        found.append((place + start, item, scores[place, item]))
    user, item, score = map(np.concatenate, zip(*found, strict=True))
    return Lists.top(user, item, score, k)
