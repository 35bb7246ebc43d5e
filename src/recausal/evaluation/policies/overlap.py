"""How well importance weights let the log stand in for the target."""

import math
from dataclasses import dataclass

import numpy as np

from recausal.stats.intervals import effective_size
from recausal.stats.skewed import reach

FEWEST_EFFECTIVE = 10
HEAVY_TAIL = 0.5  # From this shape on, a Pareto tail has no variance.
_CLEAR, _SUSPICIOUS = 3.0, 2.0  # standard errors
_LEAST_SEEN = 0.2


@dataclass(frozen=True)
class Overlap:
    """Weights average 1 if the logger can choose all that the target does, and the log is long enough."""

    rows: int
    clusters: int
    effective_rows: float
    effective_clusters: float
    mean_weight: float
    mean_weight_error: float
    least_weight: float
    heavy_weight: float
    """The size of the weights that decide the variance."""
    largest_weight: float
    tail_shape: float | None
    """Hill's estimate of the Pareto shape of the largest weights."""
    never_logged: float | None
    """The target's probability of items that are nowhere in the log."""

    @property
    def heavy_tailed(self) -> bool:
        return self.tail_shape is not None and self.tail_shape > HEAVY_TAIL

    @property
    def unseen(self) -> float:
        """The share of the target's choices that the log may not show, and whose reward may be anything."""
        shortfall, error = 1 - self.mean_weight, self.mean_weight_error
        most = min(max(shortfall + 2 * error, 0.0), 1.0)
        if shortfall > _CLEAR * error + 1e-9:
            return most
        # Under a light tail a small shortfall is chance. Under a heavy one it is weights yet to be drawn.
        suspected = shortfall + error if self.heavy_tailed else 0.0
        return min(max(suspected, self.never_logged or 0.0), most)

    @property
    def short(self) -> bool:
        """Whether the weights average suspiciously less than 1, though `unseen` puts it down to chance."""
        return not self.unseen and 1 - self.mean_weight > _SUSPICIOUS * self.mean_weight_error + 1e-9

    @property
    def excessive(self) -> bool:
        """Whether the weights average clearly more than 1, which true probabilities cannot."""
        limit = 1.01 + (_CLEAR + 1) * self.mean_weight_error
        return self.clusters >= FEWEST_EFFECTIVE and self.mean_weight > limit

    @property
    def obstacle(self) -> str | None:
        """Why nothing can be estimated."""
        if self.largest_weight == 0:
            return "the target never chooses what the log shows"
        if self.clusters < 2:
            return "an interval needs at least two independent users, lists or rows"
        # A short log gives a wide interval; a long one that has collapsed to a few rows gives none.
        for name, effective, count in (
            ("rows", self.effective_rows, self.rows),
            ("clusters", self.effective_clusters, self.clusters),
        ):
            if effective < min(FEWEST_EFFECTIVE, max(1.5, count / 5)):
                return f"the weights leave an effective sample of {effective:.0f} out of {count:,} {name}"
        if self.mean_weight + _CLEAR * self.mean_weight_error < _LEAST_SEEN:
            return f"the log covers only {self.mean_weight:.0%} of what the target chooses"
        return None


def by_cluster(values: np.ndarray, cluster: np.ndarray | None) -> np.ndarray:
    return values if cluster is None else np.bincount(cluster, values)


def measure_overlap(weight: np.ndarray, cluster: np.ndarray | None, never_logged: float | None) -> Overlap:
    mean, totals = float(weight.mean()), by_cluster(weight, cluster)
    least, largest, effective = float(weight.min()), float(weight.max()), effective_size(weight)
    error = float(np.linalg.norm(by_cluster(weight - mean, cluster))) / len(weight)
    return Overlap(
        rows=len(weight),
        clusters=len(totals),
        effective_rows=effective,
        effective_clusters=effective if cluster is None else effective_size(totals),
        mean_weight=mean,
        mean_weight_error=error,
        least_weight=least,
        heavy_weight=reach(weight),
        largest_weight=largest,
        tail_shape=_tail_shape(weight) if least < largest else None,
        never_logged=never_logged,
    )


def _tail_shape(weight: np.ndarray) -> float | None:
    count = math.isqrt(np.count_nonzero(weight > 0))
    if count < 10:
        return None
    top = np.sort(np.partition(weight, -count - 1)[-count - 1 :])
    if top[-10] > 0.9 * top[-1]:  # The weights have a ceiling, and the log has reached it.
        return 0.0
    return float(np.log(top[1:] / top[0]).mean())


def concentration(weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Numbers of rows, and the share of all weight that so many of the heaviest hold."""
    counts = np.unique(np.geomspace(1, len(weight), 60).round().astype(int))
    held = np.cumsum(np.sort(weight)[::-1])
    return counts, held[counts - 1] / (held[-1] or 1)
