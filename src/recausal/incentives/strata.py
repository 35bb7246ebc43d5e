"""What the arms say about five kinds of customer (Li et al., KDD 2023).

Assumes no hidden confounding, no collection without an offer, no effect without collection, and that an
offer deters nobody. It does not assume that collecting and buying are independent.
"""

from dataclasses import dataclass

import numpy as np

from recausal.data import roles
from recausal.models.trees.losses import sigmoid

STRATA = roles.STRATA
BASE, UPLIFT, PAID = range(3)
FIRST_STRATUM = 3
# Which strata can show each event: under an offer (2 * collected + bought), then without one (bought).
_SHOWN_BY = np.array(
    [[1, 0, 0, 0, 0], [0, 1, 0, 0, 0], [0, 0, 1, 0, 0], [0, 0, 0, 1, 1], [1, 0, 1, 1, 0], [0, 1, 0, 0, 1]],
    np.float32,
)
_NEAREST = 1e-6  # to 0 and 1 that a chance may come


def quantities(offered: np.ndarray, control: np.ndarray, reward: str, strata: bool) -> np.ndarray:
    """The outcome with no offer, the uplift, the chance that the offer is paid out, and the strata.

    Both arguments hold the outcome's mean, then the chance of each event, or unbiased scores of those.
    """
    outcome, neither, bought_only, collected_only, both = offered
    found = [control[0], outcome - control[0], both if reward == "coupon" else both + collected_only]
    if strata:
        always = control[2] - bought_only
        found += [neither, bought_only, collected_only, both - always, always]
    return np.stack(found)


def onto_simplex(points: np.ndarray) -> np.ndarray:
    """For each column, the nearest numbers that are not negative and sum to 1."""
    falling = np.sort(points, axis=0)[::-1]
    levels = (falling.cumsum(axis=0) - 1) / np.arange(1, len(points) + 1)[:, None]
    return np.maximum(points - levels.max(axis=0), 0)


def softmax(scores: np.ndarray) -> np.ndarray:
    odds = np.exp(scores - scores.max(axis=0))
    return odds / odds.sum(axis=0)


def from_softmax(scores: np.ndarray, reward: str) -> np.ndarray:
    """`quantities`, from the scores of `EntireSpace`."""
    strata = softmax(scores[:5])
    events = _SHOWN_BY @ strata
    offered = np.stack([events[1] + events[3], *events[:4]])
    return np.vstack([quantities(offered, events[[5, 4, 5]], reward, strata=False), strata])


@dataclass(frozen=True)
class EntireSpace:
    """CF-MTL's loss, for five strata scores and the offer's logit.

    Each of the six observable events has a binary cross-entropy, and so has the offer.
    """

    event: np.ndarray  # a row of `_SHOWN_BY`

    def take(self, rows: np.ndarray) -> "EntireSpace":
        return EntireSpace(self.event[rows])

    def start(self) -> np.ndarray:
        counts, strata = np.bincount(self.event, minlength=6) + 0.5, np.full(5, 0.2)
        for _ in range(50):  # EM
            strata *= (counts / (_SHOWN_BY @ strata)) @ _SHOWN_BY / counts.sum()
        return np.log(np.append(np.maximum(strata, 0.005), counts[:4].sum() / counts[4:].sum()))

    def _chances(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        strata, offer = softmax(scores[:5]), sigmoid(scores[5]).clip(_NEAREST, 1 - _NEAREST)
        of_arm = np.stack([offer] * 4 + [1 - offer] * 2)
        given_arm = _SHOWN_BY @ strata
        return strata, of_arm, given_arm, (of_arm * given_arm).clip(_NEAREST, 1 - _NEAREST)

    def slopes(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        strata, of_arm, given_arm, chance = self._chances(scores)
        precision = 1 / (chance * (1 - chance))
        surprise = ((self.event == np.arange(6)[:, None]) - chance) * precision
        # An event's chance has the slope of_arm * stratum * (shown - given_arm) in a stratum's score.
        pull, mass = surprise * of_arm, precision * of_arm**2
        by_strata = strata * (_SHOWN_BY.T @ pull - (pull * given_arm).sum(axis=0))
        bend = strata**2 * (_SHOWN_BY.T @ (mass * (1 - 2 * given_arm)) + (mass * given_arm**2).sum(axis=0))
        spread, signed = (
            of_arm[0] * of_arm[4],
            given_arm * np.array([1, 1, 1, 1, -1, -1], np.float32)[:, None],
        )
        by_offer = spread * (surprise * signed).sum(axis=0) + (self.event < 4) - of_arm[0]
        offer_bend = spread**2 * (precision * signed**2).sum(axis=0) + spread
        return np.vstack([by_strata, by_offer]), np.vstack([np.abs(bend), offer_bend])

    def value(self, scores: np.ndarray) -> np.ndarray:
        _, of_arm, _, chance = self._chances(scores)
        seen = np.where(self.event == np.arange(6)[:, None], chance, 1 - chance)
        own_arm = np.where(self.event < 4, of_arm[0], of_arm[4])
        return np.full(6, -np.log(seen).sum(dtype=np.float64) - np.log(own_arm).sum(dtype=np.float64))
