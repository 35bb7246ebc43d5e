"""How a model's lists change when each user is moved to another group.

What a group explains of a vector is taken to be one shift that all its users share.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from recausal.data.roles import option
from recausal.data.tables import fold
from recausal.errors import InputError, suggestion
from recausal.evaluation.influence import Influence
from recausal.fairness.checks import (
    Check,
    beats_shuffles,
    between_groups,
    cannot_tell,
    members,
    wide_interval,
)
from recausal.fairness.groups import Groups
from recausal.fairness.lists import served_items
from recausal.models.recommender import Recommender
from recausal.models.rescoring import rescored, with_feature_values
from recausal.stats.estimate import Estimate
from recausal.stats.intervals import cluster_interval

DIRECT, UNFAIR, TOTAL = "direct", "unfair path", "total"
_REDRAWS = 12
_MOST_RESCORED = 2000  # users
_UNCHANGED = Estimate(value=0, low=0, high=0)


def fair_columns(models: Sequence[Recommender], named: Sequence[str], sensitive: str) -> list[str]:
    kept = [each._state.inputs.user_features for each in models]
    known = dict.fromkeys(source for each in kept if each for source in each.encoder.sources)
    for name in named:
        if fold(name) == fold(sensitive):
            raise InputError(
                f"{name!r} cannot be both {option('sensitive')} and {option('fair')}. Leave one out."
            )
        if fold(name) not in map(fold, known):
            advice = suggestion(name, known) if known else "Leave it out."
            raise InputError(f"{option('fair')} is {name!r}, which is no user feature of the model. {advice}")
    return [fold(name) for name in named]


def replaced_share(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Of each user's list, the share that the new one lacks."""
    owner = np.arange(len(before), dtype=np.int64)[:, None] << 32
    gone = (before >= 0) & ~np.isin(owner + before, owner + after)
    return gone.sum(axis=1) / np.maximum((before >= 0).sum(axis=1), 1)


@dataclass
class Flips:
    """`users` are the model's rows of `groups.users`, and `before` their lists."""

    model: Recommender
    users: np.ndarray
    groups: Groups
    before: np.ndarray
    rng: np.random.Generator

    def __post_init__(self) -> None:
        count, self.state = len(self.groups.labels), self.model._state
        self.steps = self.rng.integers(1, count, len(self.users))
        self.shown = np.sort(self.rng.permutation(len(self.users))[:_MOST_RESCORED])
        self.vectors = self.state.solution.factors.users[self.users]

    def checks(self, fair: Sequence[str], level: float) -> tuple[list[Check], dict[str, float]]:
        """With, for each path, the change that noise in the groups' means causes alone."""
        if self.state.header.head == "neighbours":
            reason = "an item-to-item model has no vectors to shift"
            unread = [Check("flip", path, _UNCHANGED, False) for path in (DIRECT, UNFAIR)]
            return [*unread, cannot_tell("flip", TOTAL, reason)], {}
        own, proxies = self._through_features(fair)
        try:
            direct = self._direct() if own.any() else self.vectors
        except InputError as error:
            checks = [cannot_tell("flip", path, str(error).rstrip(".")) for path in (DIRECT, UNFAIR)]
            total, chance = self._along(TOTAL, self.vectors, self.vectors, level / 3)
            return [*checks, total], {TOTAL: chance}
        first, noise = Check("flip", DIRECT, _UNCHANGED, False), {}
        if own.any():
            change = Influence.mean(self._change(direct), np.arange(len(self.shown)))
            alarm = (wide_interval(change, level / 3).low or 0) > 0
            first = Check("flip", DIRECT, change.estimate((0, 1)), alarm)
        unfair = replace(first, name=UNFAIR)
        if proxies.any():
            unfair, noise[UNFAIR] = self._along(UNFAIR, direct, proxies, level / 3)
            unfair = replace(unfair, alarm=unfair.alarm or first.alarm)
        total, noise[TOTAL] = self._along(TOTAL, direct, self.vectors - own, level / 3)
        return [first, unfair, replace(total, alarm=total.alarm or first.alarm)], noise

    def _target(self, group: np.ndarray) -> np.ndarray:
        return (group + self.steps) % len(self.groups.labels)

    def _through_features(self, fair: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """The parts of the vectors that come from the sensitive feature, and from those not declared fair."""
        kept, weights = self.state.inputs.user_features, self.state.solution.user_feature_weights
        if weights is None:
            return np.zeros_like(self.vectors), np.zeros_like(self.vectors)
        if kept is None:
            raise InputError(
                "This model's file does not keep the user features that it reads. Train it again."
            )
        sources = np.array([fold(each) for each in kept.encoder.sources])
        own, features = (
            sources == fold(self.groups.column),
            replace(kept, place=kept.places(self.users)).matrix,
        )
        return features @ (weights * own[:, None]), features @ (
            weights * (~own & ~np.isin(sources, fair))[:, None]
        )

    def _direct(self) -> np.ndarray:
        flipped, target = self.vectors.copy(), self._target(self.groups.group)
        for at, value in enumerate(self.groups.examples):
            flipped[target == at] = with_feature_values(
                self.state, self.users[target == at], {self.groups.column: value}
            )
        return flipped

    def _change(self, vectors: np.ndarray) -> np.ndarray:
        factors, seen = rescored(self.state, self.users[self.shown], vectors[self.shown])
        after = served_items(self.model, factors, np.arange(len(self.shown)), seen, self.before.shape[1])
        return replaced_share(self.before[self.shown], after)

    def _along(self, path: str, start: np.ndarray, part: np.ndarray, level: float) -> tuple[Check, float]:
        """Move `start` by the difference between the groups' means of `part`."""
        group = self.groups.group

        def moved(vectors: np.ndarray, labels: np.ndarray, weight: np.ndarray | float = 1.0) -> np.ndarray:
            belongs = members(labels) * np.reshape(weight, (-1, 1))
            means = belongs.T @ part / belongs.sum(axis=0)[:, None]
            return self._change(vectors + means[self._target(labels)] - means[labels])

        # The means are estimates too, so users are reweighted at random and the lists drawn up again.
        weights = self.rng.exponential(size=(_REDRAWS, len(group)))
        redrawn = [np.average(moved(start, group, each), weights=each[self.shown]) for each in weights]
        found = cluster_interval(
            float(moved(start, group).mean()), float(np.var(redrawn, ddof=1)), _REDRAWS, (0, 1)
        )
        chance = np.mean(
            [moved(self.vectors, self.rng.permutation(group)).mean() for _ in range(_REDRAWS // 2)]
        )
        felt = self._as_scored(part)
        alarm = beats_shuffles(lambda labels: between_groups(felt, labels).sum(), group, level, self.rng)
        return Check("flip", path, found, alarm and bool(found.value)), float(chance)

    def _as_scored(self, part: np.ndarray) -> np.ndarray:
        """Centred, and stretched so that distance is the difference in how items are ordered."""
        served = rescored(self.state, self.users, part - part.mean(axis=0))[0]
        if served.head is not None:
            return served.users.astype(np.float64)
        sizes, axes = np.linalg.eigh(np.cov(served.items[:-1].T, bias=True))
        return served.users @ (axes * np.sqrt(np.maximum(sizes, 0)))
