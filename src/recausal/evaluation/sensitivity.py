"""How strong a hidden confounder must be to undo a lead.

One that changes each pair's odds of being logged by a factor of at most G puts a weight w anywhere from
1 + (w - 1) / G to 1 + (w - 1) * G (Ding et al., KDD 2022). The worst case takes one end for each pair.
"""

import math
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Stakes:
    """A figure that is linear in the weights, and what each test pair adds to it if its odds double."""

    value: float
    by_pair: np.ndarray

    def minus(self, other: "Stakes") -> "Stakes":
        return Stakes(self.value - other.value, self.by_pair - other.by_pair)

    def worst(self, odds_ratio: np.ndarray) -> np.ndarray:
        """The lowest that the figure can be."""
        against, support = self._sides
        return self.value - against * (odds_ratio - 1) - support * (1 - 1 / odds_ratio)

    def odds_ratio(self, share: float = 1.0) -> float:
        """The weakest confounder that takes away this share of a positive figure. Infinite if none can."""
        (against, support), lead = self._sides, share * self.value
        if lead <= 0:
            return 1.0
        if not against:
            return support / (support - lead) if support > lead else math.inf
        middle = lead + against - support
        return (middle + math.sqrt(middle**2 + 4 * against * support)) / (2 * against)

    @property
    def _sides(self) -> tuple[float, float]:
        return float(-self.by_pair[self.by_pair < 0].sum()), float(self.by_pair[self.by_pair > 0].sum())
