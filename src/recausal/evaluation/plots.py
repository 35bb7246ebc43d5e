"""Plots that show more of an evaluation than its metrics do."""

from itertools import pairwise

import numpy as np

from recausal.evaluation.ranking import Placement
from recausal.report.blocks import Bars, Block, Lines, Series
from recausal.stats.intervals import mean_estimate

MOST_BINS = 10
ROWS_PER_BIN = 10


def outcome_by_score(
    user: np.ndarray, score: np.ndarray, outcome: np.ndarray, *, on_scale: bool
) -> list[Block]:
    """The mean outcome in bins of equally many rows. No plot if there are too few rows or scores."""
    bins = min(len(score) // ROWS_PER_BIN, MOST_BINS)
    if bins < 2:
        return []
    bin_of = np.searchsorted(np.quantile(score, np.arange(1, bins) / bins), score)
    bounds = (float(outcome.min()), float(outcome.max()))
    points = []
    for each in range(bins):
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


def places_of_positives(placement: Placement) -> list[Block]:
    """The share of positives at each depth of the ranking, with ties spread over the places they span."""
    if not len(placement.user):
        return []
    deepest = np.max((placement.above + placement.tied) * placement.listed)
    depths = [0, 1, 3, 10, 30, 100, 300, 1000, 10_000, 100_000, 1_000_000]
    depths = [depth for depth in depths if depth < deepest] + [int(deepest)]
    reached = [
        np.mean(placement.listed * np.clip((k - placement.above) / placement.tied, 0, 1)) for k in depths
    ]
    places = [f"{first + 1}+" if first + 1 < last else str(last) for first, last in pairwise(depths)]
    shares = 100 * np.append(np.diff(reached), 1 - reached[-1])
    return [
        Bars(
            "Where the positives are ranked",
            [*places, "none"],
            {"positives": shares},
            "place in the user's ranking",
            "% of positives",
            caption="A bar runs up to the next one's first place. Positives in no list are under 'none'.",
        )
    ]
