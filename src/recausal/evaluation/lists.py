"""The cells that reach the top of each user's ranking."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from recausal.evaluation.catalogue import blocks_of, catalogue_scores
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
    k = min(k, len(model.items))
    for span in blocks_of(model, len(user_rows)):
        scores = catalogue_scores(model, user_rows[span], repeat=repeat)
        bar = np.partition(scores, -k, axis=1)[:, -k]
        reached = scores >= bar[:, None]
        counts = np.bincount(np.flatnonzero(reached) // scores.shape[1])
        for row in np.flatnonzero(counts > 2 * k + _LONGEST_TIE):
            reached[row, rng.permutation(np.flatnonzero(scores[row] == bar[row]))[k + _LONGEST_TIE :]] = False
        place, item = np.divmod(np.flatnonzero(reached), scores.shape[1])  # far quicker than `nonzero`
        found.append((place + span.start, item, scores[place, item]))
    user, item, score = map(np.concatenate, zip(*found, strict=True))
    return Lists.top(user, item, score, k)
