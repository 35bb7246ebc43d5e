"""Each pair's chance of being in the test, and how far that can be trusted."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, get_args

import numpy as np

from recausal.data.log import Log
from recausal.evaluation.influence import Influence
from recausal.evaluation.pairs import Pairs
from recausal.propensity.weights import PropensityModel
from recausal.stats.intervals import effective_size

MODELS = tuple(name for name in get_args(PropensityModel) if name != "logged")
SURE = 4  # standard errors by which weights must miss their total before that is acted on


@dataclass(frozen=True)
class RandomSample:
    """The outcome levels that weights were matched to. Its own noise belongs in every interval."""

    pair_level: np.ndarray
    level: np.ndarray
    user: np.ndarray

    def pulls(self, by_level: np.ndarray) -> np.ndarray:
        """Each of its users' pull on a figure to which the test's levels add `by_level`."""
        share = np.bincount(self.level, minlength=len(by_level)) / len(self.level)
        return Influence.mean(by_level[self.level] / share[self.level], self.user).pulls


@dataclass(frozen=True)
class Exposure:
    """`world` is the test, with every user and item that the corrected figures speak for."""

    world: Log
    pairs: Pairs
    inverse: np.ndarray  # of each pair's chance of being in the test
    source: str
    anywhere: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None  # for any cell; NaN if unknown
    scale: float = 1.0  # turns what `anywhere` gives into a chance of being in the test
    holdout: float = 1.0
    fitted: bool = False
    unverified: str | None = None  # why
    random: RandomSample | None = None
    obstacle: str | None = None  # why no weights can stand for all pairs
    notes: list[str] = field(default_factory=list)

    @property
    def coverage(self) -> Influence:
        """The weights' total over the number of cells, which is 1 if the exposure is right."""
        users = len(self.world.users)
        by_user = np.bincount(self.pairs.user, self.inverse, users)
        return Influence.ratio(by_user, np.full(users, len(self.world.items)))

    def summary(self) -> dict[str, Any]:
        return {
            "source": self.source,
            "holdout": self.holdout,
            "users": len(self.world.users),
            "items": len(self.world.items),
            "effective_size": effective_size(self.inverse),
            "largest_weight": float(self.inverse.max() / self.inverse.mean()),
        }
