"""Lists that say something about the ranker, in order, with their design matrix and clusters."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from recausal.audit.reading.columns import Column, encode
from recausal.audit.reading.dependence import find_blocks
from recausal.audit.reading.expressions import split_alias
from recausal.audit.reading.request import Request
from recausal.audit.reading.sightings import CLUSTER, EPISODE, LIST, UNSHOWN, Sightings
from recausal.audit.surrogate.lists import Lists
from recausal.data.ids import Vocabulary
from recausal.data.roles import ITEM, TIME, option
from recausal.data.sorting import pair_starts, sort_pairs
from recausal.errors import InputError


@dataclass(frozen=True)
class Panel:
    lists: Lists
    design: np.ndarray
    columns: list[Column]
    source: np.ndarray  # each row's place in the sightings
    cluster: np.ndarray  # for each list, as are the next two
    episode: np.ndarray
    time: np.ndarray | None

    @cached_property
    def spread(self) -> np.ndarray:
        return np.array([column.spread for column in self.columns])

    @cached_property
    def cluster_count(self) -> int:
        return int(np.count_nonzero(np.bincount(self.cluster)))

    def take(self, kept: np.ndarray) -> "Panel":
        lists, rows = self.lists.take(kept)
        return replace(
            self,
            lists=lists,
            design=self.design[rows],
            source=self.source[rows],
            cluster=np.unique(self.cluster[kept], return_inverse=True)[1],
            episode=self.episode[kept],
            time=None if self.time is None else self.time[kept],
        )

    def sample(self, most_rows: int) -> "Panel":
        """Evenly spaced lists with about that many rows."""
        return self if self.lists.rows <= most_rows else self.take(sampled_lists(self.lists, most_rows))


def sampled_lists(lists: Lists, most_rows: int) -> np.ndarray:
    count = min(max(len(lists) * most_rows // lists.rows, 20), len(lists))
    return np.sort(np.random.default_rng(0).choice(len(lists), count, replace=False))


@dataclass
class Faults:
    """What is wrong in some lists. Whether that is too much depends on all of them."""

    rows: int
    missing: dict[str, int] = field(default_factory=dict)  # rows, by feature
    lists: int = 0
    spoilt: int = 0  # lists with a repeated position
    example: str = ""
    usable: int = 0  # rows


def build_panel(request: Request, sightings: Sightings) -> Panel:
    """Leaves out what cannot be used, and counts it in `sightings`."""
    frame = sightings.frame
    lists, order, faults = usable_lists(request, sightings)
    check_faults([faults], sightings.excluded)
    design, columns = encode(
        request.features, feature_values(request, sightings), order, lists, sightings.notes
    )
    first = order[lists.starts[:-1]]
    episode = frame[EPISODE].to_numpy()[first] if EPISODE in frame else np.zeros(len(lists), np.int64)
    time = list_times(sightings, lists, order)
    if CLUSTER in frame:
        cluster = np.unique(named_clusters(sightings, lists, order), return_inverse=True)[1]
    else:
        item = codes(frame[ITEM])[order] if ITEM in frame else None
        run = (
            np.zeros(len(lists), np.int64)
            if time is not None
            else np.cumsum(np.diff(episode, prepend=episode[0]) != 0)
        )
        if run[-1] > 1:  # episodes that alternate are one series
            run[:] = 0
        cluster = find_blocks(lists, design, item, episode, run, sightings.notes)
    return Panel(lists, design, columns, order, cluster, episode, time)


def feature_values(request: Request, sightings: Sightings) -> list[pl.Series]:
    return [sightings.frame[f"feature {number}"] for number in range(len(request.features))]


def list_times(sightings: Sightings, lists: Lists, order: np.ndarray) -> np.ndarray | None:
    if sightings.clock is None:
        return None
    return np.minimum.reduceat(sightings.frame[TIME].to_numpy()[order], lists.starts[:-1])


def named_clusters(sightings: Sightings, lists: Lists, order: np.ndarray) -> np.ndarray:
    frame = sightings.frame
    return per_list(codes(frame[CLUSTER])[order], lists, frame[LIST], order[lists.starts[:-1]], "cluster")


def usable_lists(request: Request, sightings: Sightings) -> tuple[Lists, np.ndarray, Faults]:
    """The lists that show a choice, and their rows in the sightings, which count the others."""
    frame = sightings.frame
    faults = Faults(len(frame))
    number, rank, order = sort_pairs(in_time_order(sightings), frame["rank"].to_numpy())

    def keep(kept: np.ndarray, reason: str) -> None:
        nonlocal number, rank, order
        if not kept.all():
            sightings.exclude(reason, len(kept) - kept.sum())
            number, rank, order = number[kept], rank[kept], order[kept]

    if sightings.ranked:
        keep(_without_repeats(number, rank, frame[LIST], order, faults), "in a list with a repeated position")
    for feature, series in zip(request.features, feature_values(request, sightings), strict=True):
        if (
            series.dtype != pl.String
            and not (known := series.cast(pl.Float64).is_finite().fill_null(False)).all()
        ):
            faults.missing[feature] = int((~known).sum())
            keep(known.to_numpy()[order], f"{split_alias(feature)[0]} is missing or not finite")

    lengths, shown = _sizes(number, rank)
    for useless, reason in (
        (shown == 0, "in a list with nothing shown"),
        ((lengths == 1) & (shown > 0), "alone in its list"),
        (
            (shown == lengths) & (lengths > 1) & (not sightings.ranked),
            "in a list with everything shown and no order",
        ),
    ):
        keep(~useless[number], reason)
    faults.usable = len(order)
    lengths, shown = _sizes(number, rank)
    return Lists.of(lengths[lengths > 0], shown[lengths > 0], sightings.ranked), order, faults


def check_faults(pieces: Sequence[Faults], excluded: dict[str, int]) -> None:
    if (spoilt := sum(piece.spoilt for piece in pieces)) > 0.2 * sum(piece.lists for piece in pieces):
        raise InputError(
            f"{spoilt:,} lists have a repeated position, such as "
            f"{next(p.example for p in pieces if p.spoilt)}. "
            f"If several lists share an id, give more columns as {option(LIST)}. If it marks items that "
            "were not shown, leave their position empty."
        )
    rows = sum(piece.rows for piece in pieces)
    for feature, missing in sum((Counter(piece.missing) for piece in pieces), Counter()).items():
        if missing > rows / 2:
            raise InputError(
                f"{feature!r} is missing or not finite in {missing / rows:.0%} of the rows. Fill it in, as "
                f"'coalesce(comments, 0)' does, or choose the rows with {option('where')}."
            )
    if not any(piece.usable for piece in pieces):
        reasons = "; ".join(f"{rows:,} rows {reason}" for reason, rows in excluded.items())
        raise InputError(
            f"No list shows a choice ({reasons}). Check {option(LIST)}. If only shown items were recorded, "
            f"give their {option('position')} or a {option('catalogue')}."
        )


def codes(series: pl.Series) -> np.ndarray:
    """Equal numbers for equal values, and -1 for gaps."""
    if series.dtype.is_float() or series.dtype == pl.Boolean:
        return series.cast(pl.Float64).fill_nan(None).rank("dense").cast(pl.Int32).fill_null(0).to_numpy() - 1
    known = (series.is_not_null() if series.dtype.is_integer() else series.cast(pl.String) != "").fill_null(
        False
    )
    numbers, present = np.full(len(series), -1, np.int32), series.filter(known)
    if len(present):
        numbers[known.to_numpy()] = Vocabulary.of(present).rows(present)
    return numbers


def per_list(by_row: np.ndarray, lists: Lists, label: pl.Series, first: np.ndarray, what: str) -> np.ndarray:
    own = by_row[lists.starts[:-1]]
    if (mixed := lists.sums(by_row != lists.spread(own)) > 0).any():
        raise InputError(
            f"The list {label[int(first[mixed.argmax()])]!r} has rows of more than one {what}. If list ids "
            f"start again in each {what}, give both columns as {option(LIST)}."
        )
    return own


def in_time_order(sightings: Sightings) -> np.ndarray:
    """Each row's list, renumbered by time where there is one."""
    number = sightings.frame["list"].to_numpy()
    if sightings.clock is None:
        return number
    return np.argsort(np.argsort(first_seen(sightings), kind="stable")).astype(np.int32)[number]


def first_seen(sightings: Sightings) -> np.ndarray:
    """By list number, the earliest time; infinite for a list with no row left."""
    number = sightings.frame["list"].to_numpy()
    time = np.full(number.max() + 1, np.inf)
    np.minimum.at(time, number, sightings.frame[TIME].to_numpy())
    return time


def _without_repeats(
    number: np.ndarray, rank: np.ndarray, label: pl.Series, order: np.ndarray, faults: Faults
) -> np.ndarray:
    """Two items in one position mean that two lists were mixed up, or a row was recorded twice."""
    repeated = ~pair_starts(number, rank) & (rank < UNSHOWN)
    spoilt, at = np.bincount(number[repeated], minlength=number[-1] + 1) > 0, int(repeated.argmax())
    faults.lists, faults.spoilt = int(np.count_nonzero(np.diff(number, prepend=-1))), int(spoilt.sum())
    faults.example = f"{rank[at]} in the list {label[int(order[at])]!r}"
    return ~spoilt[number]


def _sizes(number: np.ndarray, rank: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    lengths = np.bincount(number)
    return lengths, np.bincount(number[rank < UNSHOWN], minlength=len(lengths))
