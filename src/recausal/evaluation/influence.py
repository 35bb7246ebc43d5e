"""A figure with each user's pull on it. Users are independent, so intervals and paired differences follow."""

import math
from dataclasses import dataclass, replace

import numpy as np

from recausal.report.wording import counted
from recausal.stats.estimate import Estimate
from recausal.stats.intervals import TAIL, cluster_interval, effective_size

Bounds = tuple[float, float]
FEWEST_PAIRS = 30  # effective ones; below these the intervals stop holding
FEWEST_USERS = 10


@dataclass(frozen=True)
class Influence:
    value: float
    pulls: np.ndarray  # by user row; they add up to about 0
    users: int  # how many of them the figure rests on
    doubt: float = 1.0  # multiplies the standard error
    slack: Bounds = (0.0, 0.0)  # how much further below and above the truth may lie, by the figure's own bias
    between: float = 0.0  # further variance, from the spread between runs
    between_noise: float = 0.0  # Satterthwaite's term for it: few runs leave few degrees of freedom

    @classmethod
    def ratio(cls, top: np.ndarray, bottom: np.ndarray) -> "Influence":
        """Of the sums of two numbers per user."""
        value = top.sum() / bottom.sum()
        return cls(float(value), (top - value * bottom) / bottom.sum(), int(np.count_nonzero(bottom)))

    @classmethod
    def mean(cls, values: np.ndarray, user: np.ndarray, weights: np.ndarray | float = 1.0) -> "Influence":
        weights = np.broadcast_to(weights, len(user))
        return cls.ratio(np.bincount(user, weights * values), np.bincount(user, weights))

    def __sub__(self, other: "Influence") -> "Influence":
        pulls = np.zeros(max(len(self.pulls), len(other.pulls)))
        pulls[: len(self.pulls)] = self.pulls
        pulls[: len(other.pulls)] -= other.pulls
        users, doubt = min(self.users, other.users), max(self.doubt, other.doubt)
        slack = self.slack[0] + other.slack[1], self.slack[1] + other.slack[0]
        return Influence(self.value - other.value, pulls, users, doubt, slack)

    def over(self, other: "Influence") -> "Influence":
        value = self.value / other.value
        return replace(self, value=value, pulls=(self.pulls - value * other.pulls) / other.value)

    def root(self) -> "Influence":
        value = math.sqrt(max(self.value, 0))
        return replace(self, value=value, pulls=self.pulls / (2 * value) if value else self.pulls)

    @property
    def error(self) -> float:
        """The standard error."""
        return self.doubt * math.sqrt(
            self.pulls @ self.pulls * self.users / max(self.users - 1, 1) + self.between
        )

    def estimate(self, bounds: Bounds = (-math.inf, math.inf), *, family: int = 1) -> Estimate:
        """With an interval that allows for heavy tails. Those of a `family` hold together (Bonferroni)."""
        from scipy.special import stdtrit  # slow to import

        if self.users < 2:
            return Estimate.cannot_tell("an interval needs at least two users")
        if not bounds[0] < self.value < bounds[1] and self.error > 1e-9:
            # Weighting can overshoot what is possible. That says nothing new, so the interval is only cut.
            free = self.estimate(family=family)
            if free.excludes(min(max(self.value, bounds[0]), bounds[1])):
                return Estimate.cannot_tell("the weights give an impossible figure; check the exposure")
            return free.map(lambda end: min(max(end, bounds[0]), bounds[1]))
        unit = self.pulls / (np.linalg.norm(self.pulls) or 1)
        squares = unit * unit
        # Satterthwaite: a variance that rests on a few large pulls has few degrees of freedom.
        freedom = max(min(2 / max(squares @ squares - 1 / self.users, 1e-12), self.users - 1), 1)
        if self.between_noise and (variance := (self.error / self.doubt) ** 2):  # as has one of a few runs
            own = (1 - self.between / variance) ** 2 / freedom
            freedom = max(1 / (own + self.between_noise / variance**2), 1)
        usual, needed = stdtrit(freedom, [1 - TAIL, 1 - TAIL / family])
        found = cluster_interval(self.value, (self.error * needed / usual) ** 2, freedom + 1, bounds)
        assert found.value is not None and found.low is not None and found.high is not None  # noqa: PT018
        # Cornish-Fisher: a sample short of its long tail has both too low a mean and too low a variance.
        skew = float(squares @ unit)
        reach = self.error * (needed + min(abs(skew) * (2 * needed**2 + 1) / 6, needed))
        far = found.value + math.copysign(reach, skew)
        low, high = min(found.low, far) - self.slack[0], max(found.high, far) + self.slack[1]
        return Estimate(value=found.value, low=max(low, bounds[0]), high=min(high, bounds[1]))


def too_few(weight: np.ndarray, user: np.ndarray) -> str | None:
    """Why rows with these weights allow no interval, if they do not."""
    for unit, weights, fewest in (
        ("pair", weight, FEWEST_PAIRS),
        ("user", np.bincount(user, weight), FEWEST_USERS),
    ):
        if (size := effective_size(weights)) < fewest:
            return f"the effective sample is {counted(int(size), unit)}, and {fewest} are needed"
    return None
