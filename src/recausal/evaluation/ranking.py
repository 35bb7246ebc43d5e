"""Ranking metrics on arrays. Each is its exact mean over all orders of the tied items."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from recausal.evaluation.influence import Influence
from recausal.evaluation.metrics import TOP_K, Metric
from recausal.stats.estimate import Estimate
from recausal.stats.intervals import cluster_interval


@dataclass(frozen=True)
class Placement:
    """Where each relevant item stands in its user's ranking, which is all that a per-user metric needs."""

    user: np.ndarray  # per relevant item, an index into `negatives`
    above: np.ndarray  # how many items score higher
    tied: np.ndarray  # how many score the same, itself included
    listed: np.ndarray  # False if it has no score: it comes last, and is a miss at any depth
    negatives: np.ndarray  # per user, how many ranked items are not relevant
    unlisted_are_barred: bool = False  # whether no order at all could have listed them
    owners: np.ndarray | None = None  # each user's row in the test, unless that is their index

    @property
    def positives(self) -> np.ndarray:
        return np.bincount(self.user, minlength=len(self.negatives))

    def shuffled(self) -> "Placement":
        """What a random order of the same items gives on average, which is a tie of them all."""
        listed = self.listed | (not self.unlisted_are_barred)
        candidates = (self._sum(listed).astype(np.int64) + self.negatives)[self.user]
        return replace(
            self,
            above=np.where(listed, 0, self.above),
            tied=np.where(listed, candidates, self.tied),
            listed=listed,
        )

    def per_user(self, metric: Metric) -> np.ndarray:
        """NaN for a user with nothing relevant, and for AUC also with nothing else."""
        positives = self.positives
        if metric.family == "uauc":
            ahead = self._sum(self.above + (self.tied - 1) / 2)
            wrong_pairs = ahead - positives * (positives - 1) / 2
            return 1 - _ratio(wrong_pairs, positives * self.negatives)
        if metric.family not in TOP_K:
            raise ValueError(f"{metric} is not a per-user ranking metric")

        gain = self._sum(self.listed * place_worth(self.above, self.tied, metric))
        if metric.family == "dcg":
            return _ratio(gain, positives > 0)
        best = positives if metric.family == "recall" else metric.k * (positives > 0)
        if metric.family == "ndcg":
            best = _worth_of_top(positives, metric)
        return np.minimum(_ratio(gain, best), 1)

    def _sum(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.user, values, minlength=len(self.negatives))


def place_worth(above: np.ndarray, tied: np.ndarray, metric: Metric) -> np.ndarray:
    """What an item counts for, when it is equally likely to take any of the places that its tie spans."""
    return (_worth_of_top(above + tied, metric) - _worth_of_top(above, metric)) / tied


def _worth_of_top(places: np.ndarray, metric: Metric) -> np.ndarray:
    places = np.minimum(places, metric.k) if metric.k else places
    if not metric.family.endswith("dcg"):
        return places
    return np.append(0, np.cumsum(1 / np.log2(np.arange(places.max(initial=0)) + 2)))[places]


def ranks(user: np.ndarray, score: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row, how many of its user's rows score higher, and how many the same, itself included."""
    levels, level = _levels(score)
    first = user.astype(np.int64) * len(levels)
    key = first + (len(levels) - 1 - level)
    ordered = np.sort(key)
    start = ordered.searchsorted(key)
    return start - ordered.searchsorted(first), ordered.searchsorted(key, "right") - start


def per_user_metrics(
    user: np.ndarray, score: np.ndarray, relevant: np.ndarray, metrics: Sequence[str]
) -> dict[str, np.ndarray]:
    """`uauc`, `ndcg@k`, `recall@k` or `precision@k` for each distinct user, in ascending order.

    Each user's rows are ranked by score; -inf marks an item that is in no list. NaN where undefined.
    """
    placement = place(user, score, relevant)
    return {name: placement.per_user(Metric.parse(name)) for name in metrics}


def place(user: np.ndarray, score: np.ndarray, relevant: np.ndarray) -> Placement:
    """Rank each user's rows, which may come in any order."""
    levels, level = _levels(score)
    # Sorting one packed integer is several times faster than a lexsort.
    key = np.asarray(user, dtype=np.int64) * len(levels) + (len(levels) - 1 - level)
    packed = np.sort(2 * key + np.asarray(relevant, dtype=bool))
    key, rows = packed >> 1, np.flatnonzero(packed & 1)
    owner, steps_down = np.divmod(key, max(len(levels), 1))
    user_edges, tie_edges = _run_edges(owner), _run_edges(key)
    user_of = np.searchsorted(user_edges, rows, side="right") - 1
    tie_of = np.searchsorted(tie_edges, rows, side="right") - 1
    return Placement(
        user=user_of,
        above=tie_edges[tie_of] - user_edges[user_of],
        tied=np.diff(tie_edges)[tie_of],
        listed=levels[::-1][steps_down[rows]] > -np.inf,
        negatives=np.diff(user_edges) - np.bincount(user_of, minlength=len(user_edges) - 1),
        owners=owner[user_edges[:-1]],
    )


def pooled_auc(user: np.ndarray, score: np.ndarray, relevant: np.ndarray) -> Estimate:
    """The chance that a relevant row outscores another row, of any user. `user` holds row numbers."""
    return auc_with_influence(user, score, relevant)[0]


def auc_with_influence(
    user: np.ndarray, score: np.ndarray, relevant: np.ndarray
) -> tuple[Estimate, Influence | None]:
    """The variance is DeLong's, summed within users (Obuchowski 1997)."""
    if relevant.all() or not relevant.any():
        return Estimate.cannot_tell("the test needs both positive and negative rows"), None
    levels, level = _levels(score)

    def share_below(side: np.ndarray) -> np.ndarray:
        count = np.bincount(level[side], minlength=len(levels))
        return ((np.cumsum(count) - count / 2) / count.sum())[level]

    wins = np.where(relevant, share_below(~relevant), 1 - share_below(relevant))
    auc = float(wins[relevant].mean())
    weight = np.where(relevant, 1 / relevant.sum(), 1 / (~relevant).sum())
    users = np.count_nonzero(np.bincount(user))
    if users < 2:
        return Estimate(value=auc, low=0, high=1), None
    influence = Influence(auc, np.bincount(user, weight * (wins - auc)), int(users))
    # The rarer side limits what is known, however many users the other has.
    effective = min(1 / np.sum(np.bincount(user, weight * side) ** 2) for side in (relevant, ~relevant))
    return cluster_interval(auc, influence.error**2, float(effective), (0, 1)), influence


def _levels(score: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct scores in ascending order, and each row's place among them."""
    if np.isnan(score).any():
        raise ValueError("a NaN score cannot be ranked")
    return np.unique(score, return_inverse=True)


def _run_edges(values: np.ndarray) -> np.ndarray:
    """Where each run of equal values starts, and then the length."""
    edge = np.ones(len(values) + 1, dtype=bool)
    edge[1:-1] = values[1:] != values[:-1]
    return np.flatnonzero(edge)


def _ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return np.divide(numerator, denominator, out=np.full(len(numerator), np.nan), where=denominator > 0)
