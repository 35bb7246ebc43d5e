"""What the checks share: their form, and the two ways in which they keep to their chance of a false alarm."""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil

import numpy as np

from recausal.evaluation.influence import Influence
from recausal.stats.estimate import Estimate
from recausal.stats.intervals import TAIL

FALSE_ALARMS = 0.05  # of a whole report
_SHUFFLES_BEYOND = 5  # expected beyond the bar; with fewer, a rerun's verdict would often differ


@dataclass(frozen=True)
class Check:
    """`estimate` has a 95% interval. `alarm` takes stronger evidence, and is None outside the verdict."""

    section: str
    name: str
    estimate: Estimate
    alarm: bool | None = None


def cannot_tell(section: str, name: str, reason: str) -> Check:
    return Check(section, name, Estimate.cannot_tell(reason))


def wide_interval(figure: Influence, level: float) -> Estimate:
    """The interval that misses with the chance `level`."""
    return figure.estimate(family=ceil(2 * TAIL / level))


def beats_shuffles(
    statistic: Callable[[np.ndarray], float], group: np.ndarray, level: float, rng: np.random.Generator
) -> bool:
    """A permutation test, which is exact at any sample size. It stops as soon as it cannot reject."""
    observed, reached = statistic(group), 0
    for _ in range(ceil(_SHUFFLES_BEYOND / level) - 1):
        reached += statistic(rng.permutation(group)) >= observed * (1 - 1e-9)
        if reached >= _SHUFFLES_BEYOND:
            return False
    return True


def members(group: np.ndarray) -> np.ndarray:
    """Users x groups, 1 where a user belongs."""
    return np.eye(group.max() + 1).take(group, axis=0)


def between_groups(values: np.ndarray, group: np.ndarray) -> np.ndarray:
    """For each column, the size-weighted sum of the groups' squared means. `values` may be sparse."""
    return (values.T @ members(group)) ** 2 @ (1 / np.bincount(group))
