"""Whether watch time follows an item's length. The remedy is that of D2Q (Zhan et al., KDD 2022)."""

import numpy as np
import polars as pl

from recausal.data.roles import DURATION, WATCH_TIME, option
from recausal.evaluation.diagnosis.case import Case
from recausal.evaluation.diagnosis.jackknife import jackknife, widest
from recausal.evaluation.diagnosis.verdict import Check, Effect, Remedy, dots, ratio
from recausal.report.blocks import Lines

MATTERS = 1.25
GROUPS = 5
MOST_GROUPS = 30  # for the adjusted outcome
ROWS_PER_GROUP = 20


def duration(case: Case) -> Check:
    needs = {DURATION: "each item's length", WATCH_TIME: "the time watched"}
    if missing := [f"{what}, {option(role)}" for role, what in needs.items() if role not in case.extras]:
        return Check("not applicable", f"It needs {', and '.join(missing)}.")
    lengths, times = case.amounts(DURATION), case.amounts(WATCH_TIME)
    length, watched = lengths[case.log.source_row], times[case.log.source_row]
    known, column = (length > 0) & ~np.isnan(watched), case.extras[WATCH_TIME]
    if np.count_nonzero(known) < GROUPS * ROWS_PER_GROUP:
        return Check(
            "cannot tell", f"It needs {GROUPS * ROWS_PER_GROUP} rows with a length and a watch time."
        )
    cuts = _cuts(length[known], GROUPS)
    if not len(cuts):
        return Check("not found", "The items all have the same length.")
    group = np.searchsorted(cuts, length)
    # A player left running overnight would otherwise decide a group's mean.
    watched = np.minimum(watched, np.quantile(watched[known], 0.999))

    def totals(rows: np.ndarray) -> list[np.ndarray]:
        rows = rows[known[rows]]
        return [np.bincount(group[rows], weights, len(cuts) + 1) for weights in (watched[rows], None)]

    def statistic(total: np.ndarray, count: np.ndarray) -> list[float]:
        mean = total / count
        return [np.log(mean[-1] / mean[0]), *mean]

    gap, *means = widest(*(jackknife(parts, totals, statistic) for parts in (case.parts, case.item_parts)))
    typical = np.bincount(group[known], length[known]) / np.bincount(group[known])
    adjusted = f"{column}_quantile"
    sentence = (
        f"{column!r} is {float(ratio(gap)):.2g} times as high on the longest items as on the shortest, so a "
        f"model of it would favour {'long' if float(gap) > 0 else 'short'} items for their length alone."
    )
    return Check.of(
        [(Effect(gap, np.log(MATTERS), either_way=True), sentence)],
        f"{column!r} is about the same on long and short items.",
        estimates={"watch time, longest over shortest": ratio(gap)},
        plot=Lines(
            "Watch time by length of item",
            {"mean": dots(typical, means)},
            case.extras[DURATION],
            f"mean {column}",
            caption="Rows are grouped by length, in fifths where ties allow.",
        ),
        remedy=Remedy(
            "Rank each watch time among items of like length, and learn from that:", outcome=adjusted
        ),
        adjust=lambda: watch_quantiles(lengths, times).alias(adjusted),
    )


def watch_quantiles(length: np.ndarray, watched: np.ndarray) -> pl.Series:
    """Mid-ranks within groups of like length. Unknown lengths form a group; no watch time gives 0."""
    known = length > 0
    groups = min(max(int(known.sum()) // ROWS_PER_GROUP, 1), MOST_GROUPS)
    group = np.where(known, np.searchsorted(_cuts(length[known], groups), length), -1)
    frame = pl.DataFrame({"group": group, "watched": watched}, nan_to_null=True)
    time = pl.col("watched")
    return frame.select(((time.rank() - 0.5) / time.count()).over("group").fill_null(0)).to_series()


def _cuts(length: np.ndarray, groups: int) -> np.ndarray:
    """The largest length of each group but the last."""
    ordered = np.sort(length)
    cuts = ordered[np.arange(1, groups) * len(ordered) // groups - 1]
    shorter = ordered[: np.searchsorted(ordered, ordered[-1])]
    return np.unique(np.minimum(cuts, shorter[-1])) if len(shorter) else shorter
