"""What the score test cannot see or cannot be trusted with."""

import numpy as np
from scipy.special import stdtr

from recausal.audit.reading.panel import Panel
from recausal.audit.surrogate.newton import Likelihood

FEWEST_CLUSTERS = 5  # in each episode
LEAST_OVERLAP = 0.12
_INDIFFERENT = 0.2  # of the other episode's adherence


def too_few_clusters(panel: Panel) -> str | None:
    counts = [len(np.unique(panel.cluster[panel.episode == episode])) for episode in (0, 1)]
    if min(counts) >= FEWEST_CLUSTERS and panel.cluster_count >= FEWEST_CLUSTERS + 2:
        return None
    return (
        f"there are too few independent clusters of lists: {counts[0]} and {counts[1]}, where each episode "
        f"needs {FEWEST_CLUSTERS} and both together {FEWEST_CLUSTERS + 2}"
    )


def overlap(panel: Panel) -> tuple[float, str]:
    """The share of items that the episodes have in common where they differ most, and where that is."""
    panel = panel.sample(20_000)
    later = panel.lists.spread(panel.episode == 1)
    if later.all() or not later.any():
        return 1.0, ""
    bins = np.column_stack([_binned(column) for column in panel.design.T])
    centred = bins - bins.mean(axis=0)
    blend = centred @ np.linalg.lstsq(centred.T @ centred, later @ centred)[0]
    shares = {}
    names = [*(repr(column.name) for column in panel.columns), "their features taken together"]
    for name, level in zip(names, [*bins.T, _binned(blend)], strict=True):
        first, second = (np.bincount(level[rows], minlength=41) / rows.sum() for rows in (~later, later))
        shares[name] = float(np.minimum(first, second).sum())
    worst = min(shares, key=lambda name: round(shares[name], 2))
    return shares[worst], worst


def _binned(values: np.ndarray) -> np.ndarray:
    """Twenty bins of like size; a value that a cut falls on gets a bin to itself."""
    cuts = np.sort(values)[np.arange(1, 20) * len(values) // 20]
    return np.searchsorted(cuts, values, "left") + np.searchsorted(cuts, values, "right")


class Adherence:
    """How closely each list follows a score, on a scale where chance is 0."""

    def __init__(self, panel: Panel, score: np.ndarray) -> None:
        lists, chance = panel.lists, Likelihood(panel.lists, np.zeros(panel.lists.rows))
        score = lists.centred(score)
        spread = np.sqrt(lists.sums(score**2) / lists.lengths)
        self.weights = lists.sums(chance.residual**2)
        self.scores = lists.sums(chance.residual * score) / np.maximum(spread, 1e-12)
        self.cluster = panel.cluster

    def indifference(self, episode: np.ndarray) -> tuple[float, int]:
        """The p-value for one episode all but ignoring what the other follows, and that episode.

        More or less noise is no change of policy, but going from a preference to none, or to its reverse,
        is. The p-value is scaled to spend only a twentieth of the false-alarm budget.
        """
        totals = np.bincount(episode, self.weights)
        means = np.bincount(episode, self.scores) / totals
        weak = int(means.argmin())
        contrast = np.where(np.arange(2) == weak, 1, -_INDIFFERENT)
        deviation = (self.scores - means[episode] * self.weights) * (contrast / totals)[episode]
        error = np.linalg.norm(np.bincount(self.cluster, deviation))
        freedom = np.count_nonzero(np.bincount(self.cluster[episode == weak])) - 1
        return float(40 * stdtr(freedom, contrast @ means / max(float(error), 1e-150))), weak
