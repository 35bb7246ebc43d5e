"""Intervals for any function of totals, by leaving out one fold of users at a time."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from recausal.stats.estimate import Estimate
from recausal.stats.intervals import cluster_interval

FOLDS = 32
FEWEST_OWNERS = 10
_MOST_KEPT = 1 << 19  # numbers per fold; larger totals are computed twice instead of being held

Part = TypeVar("Part")


def deal(count: int, seed: int) -> np.ndarray:
    """A random fold for each of `count` users or items."""
    return (np.random.default_rng(seed).permutation(count) % FOLDS).astype(np.uint8)


def parts_of(fold: np.ndarray) -> list[np.ndarray]:
    """The rows of each fold, in ascending order."""
    return np.split(fold.argsort(kind="stable"), np.bincount(fold, minlength=FOLDS).cumsum()[:-1])


def jackknife(
    parts: Sequence[Part], totals: Callable[[Part], Sequence[Any]], statistic: Callable[..., ArrayLike]
) -> list[Estimate]:
    """An estimate for each number that `statistic` makes of the `totals`, added up over the parts."""
    whole: list[Any] = []
    filled: list[tuple[Part, Sequence[Any] | None]] = []
    for part in parts:
        own = totals(part)
        whole = [a + b for a, b in zip(whole, own, strict=True)] if whole else list(own)
        if any(np.any(each) for each in own):
            filled.append((part, own if sum(map(np.size, own)) <= _MOST_KEPT else None))
    with np.errstate(all="ignore"):
        values = np.atleast_1d(np.asarray(statistic(*whole), float))
        if len(filled) < FEWEST_OWNERS:
            return [Estimate.cannot_tell("too few users or items have rows that bear on it")] * len(values)
        without = [
            statistic(*(a - b for a, b in zip(whole, own or totals(part), strict=True)))
            for part, own in filled
        ]
        variances = (len(filled) - 1) * np.array(without, float).reshape(len(filled), -1).var(axis=0)
    return [
        cluster_interval(float(value), float(variance), len(filled))
        if np.isfinite(value + variance)
        else Estimate.cannot_tell("it rests on too few rows")
        for value, variance in zip(values, variances, strict=True)
    ]


def widest(by_user: Sequence[Estimate], by_item: Sequence[Estimate]) -> list[Estimate]:
    """For claims about kinds of item, which a lucky catalogue could make true for any number of users."""
    return [
        max(pair, key=lambda each: np.inf if each.high is None else each.high - float(each))
        for pair in zip(by_user, by_item, strict=True)
    ]
