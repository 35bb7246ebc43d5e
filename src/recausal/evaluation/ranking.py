"""Ranking metrics on arrays. Each is its exact mean over all orders of the tied items."""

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

    def gains(self, k: int, user_count: int) -> np.ndarray:
        """Two rows, by the test's users: DCG at `k`, and the most that it could be."""
        metric, gains = Metric("dcg", k), np.zeros((2, user_count))
        owners = np.arange(len(self.negatives)) if self.owners is None else self.owners
        gains[:, owners] = np.nan_to_num(self.per_user(metric)), _worth_of_top(self.positives, metric)
        return gains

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
    order, user_edges, tie_edges = _ranked(user, score)
    above, tied = np.empty((2, len(user)), np.int64)
    sizes = np.diff(tie_edges)
    above[order] = np.repeat(tie_edges[:-1], sizes) - np.repeat(user_edges[:-1], np.diff(user_edges))
    tied[order] = np.repeat(sizes, sizes)
    return above, tied


def _ranked(user: np.ndarray, score: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows by user and falling score, and the edges of each user's run and of each tie in that order."""
    if np.isnan(score).any():
        raise ValueError("a NaN score cannot be ranked")
    order = np.argsort(user, kind="stable")
    user_edges = _run_edges(user[order])
    lengths, falling = np.diff(user_edges), np.negative(score[order], dtype=np.float64)
    # Sorting the rows of a matrix is several times faster than one long sort. Users with lists of
    # like length share a matrix, which keeps its padding small.
    size_class = np.ceil(np.log2(lengths))
    for each in np.unique(size_class[lengths > 1]):
        chosen = np.flatnonzero(size_class == each)
        starts, sizes = user_edges[chosen, None], lengths[chosen, None]
        places = starts + np.arange(sizes.max())
        within = starts + np.argsort(
            np.where(places < starts + sizes, falling.take(places, mode="clip"), np.inf)
        )
        source, places = within[within < starts + sizes], places[places < starts + sizes]
        order[places], falling[places] = order[source], falling[source]
    new_tie = np.ones(len(user) + 1, dtype=bool)
    new_tie[1:-1] = falling[1:] != falling[:-1]
    new_tie[user_edges] = True
    return order, user_edges, np.flatnonzero(new_tie)


def place(user: np.ndarray, score: np.ndarray, relevant: np.ndarray) -> Placement:
    """Rank each user's rows, which may come in any order. A score of -inf is in no list."""
    order, user_edges, tie_edges = _ranked(user, score)
    rows = np.flatnonzero(np.asarray(relevant, dtype=bool)[order])
    user_of = np.searchsorted(user_edges, rows, side="right") - 1
    tie_of = np.searchsorted(tie_edges, rows, side="right") - 1
    return Placement(
        user=user_of,
        above=tie_edges[tie_of] - user_edges[user_of],
        tied=np.diff(tie_edges)[tie_of],
        listed=score[order[rows]] > -np.inf,
        negatives=np.diff(user_edges) - np.bincount(user_of, minlength=len(user_edges) - 1),
        owners=user[order[user_edges[:-1]]],
    )


def auc_with_influence(
    user: np.ndarray, score: np.ndarray, relevant: np.ndarray
) -> tuple[Estimate, Influence | None]:
    """The chance that a relevant row outscores another row, of any user. `user` holds row numbers.

    The variance is DeLong's, summed within users (Obuchowski 1997).
    """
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
