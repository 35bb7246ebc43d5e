"""Plots that show more of an evaluation than its metrics do."""

import numpy as np

from recausal.evaluation.ranking import Placement
from recausal.report.blocks import Block, Lines, Series
from recausal.stats.intervals import mean_estimate

MOST_BINS = 10
ROWS_PER_BIN = 10


def score_bins(score: np.ndarray) -> np.ndarray:
    """Each row's bin, of equally many rows where ties allow."""
    bins = min(len(score) // ROWS_PER_BIN, MOST_BINS)
    return np.searchsorted(np.quantile(score, np.arange(1, bins) / bins), score)


def outcome_by_score(
    user: np.ndarray, score: np.ndarray, outcome: np.ndarray, *, on_scale: bool
) -> list[Block]:
    """The mean outcome in bins of equally many rows. No plot if there are too few rows or scores."""
    if len(score) < 2 * ROWS_PER_BIN:
        return []
    bin_of = score_bins(score)
    bounds = (float(outcome.min()), float(outcome.max()))
    points = []
    for each in range(bin_of.max() + 1):
        rows = np.flatnonzero(bin_of == each)
        mean = mean_estimate(outcome[rows], clusters=user[rows], bounds=bounds)
        if mean.value is not None:
            points.append((score[rows].mean(), mean.value, mean.low, mean.high))
    if len(points) < 2:
        return []
    x, y, low, high = np.array(points).T
    caption = "Test rows are grouped by score. Useful scores make the dots rise"
    caption += ", and calibrated scores put them on the dashed line." if on_scale else "."
    series = {"mean outcome": Series(x, y, low, high, points=True)}
    return [Lines("Outcome by score", series, "score", "mean outcome", diagonal=on_scale, caption=caption)]


def positives_by_depth(placement: Placement, *, candidates_known: bool) -> list[Block]:
    """The share of all positives that lists of each length reach, beside a random order's if known."""
    deepest = np.max((placement.above + placement.tied) * placement.listed, initial=0)
    if deepest < 2:
        return []
    depths = np.unique(np.geomspace(1, deepest, 60).round().astype(int))

    def curve(of: Placement) -> Series:
        # Each positive is spread evenly over the places that its tie spans.
        share, size = of.listed / of.tied / len(of.user), int(np.max(of.above + of.tied)) + 1
        change = np.bincount(of.above, share, size) - np.bincount(of.above + of.tied, share, size)
        reached = np.cumsum(np.cumsum(change))
        return Series(depths, 100 * reached[np.minimum(depths, size) - 1])

    series = {"these scores": curve(placement)}
    if candidates_known:
        series["a random order"] = curve(placement.shuffled())
    return [
        Lines(
            "Positives found, by length of list",
            series,
            "items per user",
            "% of all positives",
            log_x=bool(deepest > 50),
        )
    ]
