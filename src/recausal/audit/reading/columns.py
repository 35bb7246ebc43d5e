"""Features as columns of numbers: one for a number, one for each level of a category but the commonest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from recausal.audit.reading.expressions import scale_name, split_alias
from recausal.audit.surrogate.lists import Lists
from recausal.data.roles import listed
from recausal.errors import InputError, suggestion
from recausal.parallel.local import each

MOST_LEVELS, FEWEST_ROWS, MOST_COLUMNS = 30, 20, 400
_RARE, _MISSING = "(rare)", "(missing)"


@dataclass(frozen=True)
class Column:
    name: str
    feature: str  # as typed
    is_flag: bool  # takes two values
    step: float  # the distance between them, for a flag
    spread: float  # standard deviation within lists
    against: str | None = None  # the level that a category's others are compared with

    @property
    def scale(self) -> str:
        return scale_name(self.name, self.feature)


def find_column(columns: Sequence[Column], name: str) -> int:
    """The column called `name`, or the only one of the feature called so."""
    for matches in ([c.name == name for c in columns], [c.feature == name for c in columns]):
        if sum(matches) == 1:
            return matches.index(True)
    raise InputError(
        f"{name!r} is not one of the audit's features. {suggestion(name, (c.name for c in columns))}"
    )


def encode(
    features: Sequence[str], values: Sequence[pl.Series], order: np.ndarray, lists: Lists, notes: list[str]
) -> tuple[np.ndarray, list[Column]]:
    """The design matrix of the rows `order`. Features that cannot be told apart are an error."""
    names, arrays = spell_out(features, values, order, notes)
    design, scatter = fill_design(arrays, order, lists)
    kept, columns = describe(names, [Variation.of(design, scatter)], notes)
    return design if len(kept) == len(names) else np.ascontiguousarray(design[:, kept]), columns


def fill_design(
    arrays: Sequence[np.ndarray], order: np.ndarray, lists: Lists
) -> tuple[np.ndarray, np.ndarray]:
    """The rows `order` as a matrix, and its sums of squares and products within lists."""
    design = np.empty((lists.rows, len(arrays)))

    def fill(block: slice) -> np.ndarray:
        starts, rows = lists.span(block)
        part, lengths = np.array([array[order[rows]] for array in arrays], np.float64), np.diff(starts)
        design[rows] = part.T
        part -= np.repeat(np.add.reduceat(part, starts[:-1], axis=1) / lengths, lengths, axis=1)
        return part @ part.T

    with np.errstate(over="ignore", invalid="ignore"):
        return design, np.add.reduce(each(fill, lists.blocks))


@dataclass(frozen=True)
class Variation:
    """How the columns vary in some lists."""

    rows: int
    scatter: np.ndarray
    size: np.ndarray
    distinct: list[np.ndarray]  # three of each column's values, all different if it has three

    @classmethod
    def of(cls, design: np.ndarray, scatter: np.ndarray) -> "Variation":
        distinct = []
        for column in design.T:
            found = np.unique(column[:2000])
            found = np.unique(column) if len(found) <= 2 else found
            distinct.append(found[[0, len(found) // 2, -1]])
        return cls(len(design), scatter, np.abs(design[:: max(1, len(design) // 1000)]).max(axis=0), distinct)


def describe(
    names: Sequence[tuple[str, str, str | None]], pieces: Sequence[Variation], notes: list[str]
) -> tuple[list[int], list[Column]]:
    """The columns whose weights can be told apart, and their numbers."""
    rows = sum(piece.rows for piece in pieces)
    with np.errstate(over="ignore", invalid="ignore"):
        covariance = np.add.reduce([piece.scatter for piece in pieces]) / rows
    kept = _independent(names, covariance, np.max([piece.size for piece in pieces], axis=0), rows, notes)
    columns = []
    for number in kept:
        distinct = np.unique([piece.distinct[number] for piece in pieces])
        name, feature, against = names[number]
        spread = float(np.sqrt(covariance[number, number]))
        columns.append(Column(name, feature, len(distinct) == 2, float(np.ptp(distinct)), spread, against))
    return kept, columns


def spell_out(
    features: Sequence[str],
    values: Sequence[pl.Series],
    order: np.ndarray,
    notes: list[str],
    *,
    every_level: bool = False,
    chosen: Mapping[str, list[str]] | None = None,
) -> tuple[list[tuple[str, str, str | None]], list[np.ndarray]]:
    """Each column's name, feature and reference level, and its values.

    Levels are counted on the rows `order`, unless they are already `chosen`.
    """
    names: list[tuple[str, str, str | None]] = []
    arrays: list[np.ndarray] = []
    for feature, series in zip(features, values, strict=True):
        if series.dtype != pl.String:
            names.append((split_alias(feature)[1], feature, None))
            arrays.append(series.cast(pl.Float64).to_numpy())
            continue
        series = _as_levels(series)
        levels = chosen[feature] if chosen else choose_levels(feature, count_levels(series, order), notes)
        if _RARE in levels:
            series = series.set(~series.is_in(levels), _RARE)
        if len(levels) == 1 and not every_level:
            raise InputError(
                f"{feature!r} has no two common values, so its weight cannot be learned. Leave it out."
            )
        own = levels if every_level and len(levels) != 2 else levels[1:]
        names += [(f"{split_alias(feature)[1]}={level}", feature, levels[0]) for level in own]
        arrays += [(series == level).to_numpy() for level in own]
    labels = [name for name, _, _ in names]
    if twice := [name for name in labels if labels.count(name) > 1]:
        raise InputError(f"Two features are called {twice[0]!r}. Name one otherwise, with AS.")
    if len(arrays) > MOST_COLUMNS:
        raise InputError(
            f"The features make {len(arrays)} columns; the limit is {MOST_COLUMNS}. Use fewer categories."
        )
    return names, arrays


def _as_levels(series: pl.Series) -> pl.Series:
    return series.str.strip_chars().replace("", None).fill_null(_MISSING).alias("level")


def count_levels(series: pl.Series, order: np.ndarray) -> pl.DataFrame:
    return _as_levels(series).gather(order).value_counts().cast({"count": pl.Int64})


def choose_levels(feature: str, counts: pl.DataFrame, notes: list[str]) -> list[str]:
    """The levels, commonest first, with rare ones pooled."""
    counts = counts.sort("count", "level", descending=[True, False])
    common = (
        counts.filter(pl.col("count") >= min(FEWEST_ROWS, counts["count"].sum() / 20))
        .head(MOST_LEVELS)["level"]
        .to_list()
    )
    if len(common) >= len(counts) - 1:
        return counts["level"].to_list()
    rows = counts["count"][len(common) :].sum()
    notes.append(
        f"{feature!r}: its {len(counts) - len(common):,} rarest levels ({rows:,} rows) are pooled as {_RARE}."
    )
    return [*common, _RARE]


def _independent(
    names: Sequence[tuple[str, str, str | None]],
    covariance: np.ndarray,
    size: np.ndarray,
    rows: int,
    notes: list[str],
) -> list[int]:
    """The columns to keep. Only a level may go, and only if another of its category stays."""
    spread = np.sqrt(np.diag(covariance))
    if not (finite := spread < 1e100).all():
        raise InputError(
            f"{names[finite.argmin()][1]!r} has values too large to work with. Take its logarithm."
        )
    kept: list[int] = []
    causes = {}
    least = np.clip(1 / rows, 1e-9, 1e-3)  # with less variance of its own, the ridge would set a weight
    for number, (name, _, _) in enumerate(names):
        if spread[number] <= 1e-12 * size[number] or not spread[number]:
            causes[number] = f"{name!r} is constant within every list, so it cannot affect their order"
            continue
        both = [*kept, number]
        correlation = covariance[np.ix_(both, both)] / np.outer(spread[both], spread[both])
        mix = np.linalg.solve(correlation[:-1, :-1], correlation[:-1, -1])
        if 1 - mix @ correlation[:-1, -1] > least:
            kept.append(number)
        else:
            twins = [names[other][0] for other, share in zip(kept, mix, strict=True) if abs(share) > 1e-4]
            causes[number] = (
                f"{name!r} is collinear with {listed(twins)} within lists, or nearly, so their weights "
                "cannot be told apart"
            )
    surviving = {names[number][1] for number in kept}
    for number, cause in causes.items():
        if names[number][1] not in surviving:
            raise InputError(f"{cause}. Leave it out.")
        notes.append(f"{cause}. It is left out.")
    return kept
