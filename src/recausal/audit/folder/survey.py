"""Two passes over the shards, which settle all that depends on the whole log, and draw a sample of it.

The process that calls holds a few numbers for each list, item and level, and the rows of the sample.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from recausal.audit.folder.shards import Reader, Shard, cut
from recausal.audit.reading import panel
from recausal.audit.reading.columns import (
    Variation,
    choose_levels,
    count_levels,
    describe,
    fill_design,
    spell_out,
)
from recausal.audit.reading.dependence import find_blocks, leading_lists
from recausal.audit.reading.panel import Faults, Panel, codes
from recausal.audit.reading.request import Request
from recausal.audit.reading.sightings import CLUSTER, LIST, NoRowMeets, Sightings
from recausal.audit.result import Extent
from recausal.audit.surrogate.lists import Lists
from recausal.data.ids import Vocabulary
from recausal.data.roles import ITEM, TIME, option
from recausal.errors import InputError
from recausal.parallel.pool import Pool


@dataclass(frozen=True)
class Encoded:
    sightings: Sightings
    lists: Lists
    order: np.ndarray
    names: list[tuple[str, str, str | None]]
    design: np.ndarray
    scatter: np.ndarray


@dataclass(frozen=True)
class Encoder:
    """Reads any shard into the same columns."""

    reader: Reader
    levels: dict[str, list[str]]

    def __call__(self, shard: Shard) -> Encoded:
        request, sightings = self.reader.request, self.reader.sightings(shard)
        lists, order, _ = panel.usable_lists(request, sightings)
        values = panel.feature_values(request, sightings)
        names, arrays = spell_out(request.features, values, order, [], chosen=self.levels)
        return Encoded(sightings, lists, order, names, *fill_design(arrays, order, lists))


@dataclass(frozen=True)
class Survey:
    encoder: Encoder
    kept: list[int]  # the columns that are fitted
    shards: list[Any]  # the pool's handles, of those with usable lists
    clusters: list[np.ndarray]  # for each list of each of them
    extent: Extent
    moments: np.ndarray
    sample: Panel
    sightings: Sightings  # the sample's ids, with the notes and counts of the whole


@dataclass(frozen=True)
class _Census:
    sightings: Sightings  # without its rows
    faults: Faults
    moments: np.ndarray
    lists: pl.DataFrame | None = None  # the usable ones
    levels: dict[str, pl.DataFrame] | None = None
    refusal: str | None = None


def survey(request: Request, pool: Pool, sample_rows: int) -> Survey:
    reader, shards = cut(request, pool)
    shared, handles = pool.share(reader), [pool.share(shard) for shard in shards]
    counted = pool.map(_count, [(shared, handle) for handle in handles])
    whole = _merged(counted, request.sources[0].table.name)
    encoder = Encoder(reader, _levels(counted, whole.notes))
    useful = [
        (handle, each.lists) for handle, each in zip(handles, counted, strict=True) if each.lists is not None
    ]
    handles, edges = [handle for handle, _ in useful], np.cumsum([len(own) for _, own in useful])[:-1]
    table = pl.concat(own for _, own in useful).with_row_index("arrival").sort("seen", "number")
    places = np.split(np.argsort(table["arrival"].to_numpy()), edges)  # of each shard's lists among all
    lists = Lists.of(table["length"].to_numpy(), table["shown"].to_numpy(), whole.ranked)

    chosen, finds_blocks = panel.sampled_lists(lists, sample_rows), CLUSTER not in table
    fetched = np.union1d(chosen, leading_lists(lists)) if finds_blocks else chosen
    names, variations, design, ids, lives = _gather(
        pool, encoder, handles, places, lists, fetched, finds_blocks
    )
    kept, columns = describe(names, variations, whole.notes)
    design, episode = design[:, kept], np.zeros(len(lists), np.int64)
    if finds_blocks:
        item = codes(ids[ITEM]) if ITEM in ids else None
        cluster = find_blocks(lists, design, item, episode, episode, whole.notes, lives)
    else:
        cluster = np.unique(codes(table[CLUSTER]), return_inverse=True)[1]
    time = table[TIME].to_numpy() if whole.clock else None
    held = Panel(
        lists.take(fetched)[0],
        design,
        columns,
        np.arange(len(design)),
        cluster[fetched],
        episode[fetched],
        None if time is None else time[fetched],
    )
    return Survey(
        encoder,
        kept,
        handles,
        [cluster[own] for own in places],
        Extent.of(lists, int(cluster.max()) + 1, time),
        np.unique(np.concatenate([each.moments for each in counted])),
        held.take(np.searchsorted(fetched, chosen)),
        replace(whole, frame=ids),
    )


def _count(reader: Reader, shard: Shard) -> _Census:
    try:
        sightings = reader.sightings(shard)
    except NoRowMeets as error:
        return _Census(error.sightings, Faults(0), np.empty(0), refusal=str(error))
    request, frame = reader.request, sightings.frame
    lists, order, faults = panel.usable_lists(request, sightings)
    seen = panel.first_seen(sightings) if sightings.clock else None
    moments = np.empty(0) if seen is None else np.unique(seen[np.isfinite(seen)])
    census = _Census(replace(sightings, frame=pl.DataFrame(schema=frame.schema)), faults, moments)
    if not len(lists):
        return census
    first, labels = order[lists.starts[:-1]], Vocabulary.of(shard.labels)
    numbers = shard.numbers[np.argsort(labels.rows(shard.labels))]
    columns: dict[str, Any] = {
        "number": numbers[labels.rows(frame[LIST].gather(first))],
        "seen": np.zeros(len(lists), bool) if seen is None else seen[frame["list"].to_numpy()[first]],
        "length": lists.lengths,
        "shown": lists.shown,
    }
    if sightings.clock:
        columns[TIME] = panel.list_times(sightings, lists, order)
    if CLUSTER in frame:
        panel.named_clusters(sightings, lists, order)  # refuses a list in two clusters
        columns[CLUSTER] = frame[CLUSTER].gather(first)
    values = zip(request.features, panel.feature_values(request, sightings), strict=True)
    levels = {feature: count_levels(series, order) for feature, series in values if series.dtype == pl.String}
    return replace(census, lists=pl.DataFrame(columns), levels=levels)


def _merged(counted: Sequence[_Census], name: str) -> Sightings:
    """The notes and counts of the whole log, once it is known to be usable."""
    read = [each.sightings for each in counted if each.refusal is None]
    if not read:
        raise InputError(counted[0].refusal)
    if len({each.sightings.clock for each in counted}) > 1:
        raise InputError(
            f"The times in {name} cannot all be read in one way. Store them as dates, or give "
            f"{option(TIME)} as 'none'."
        )
    whole = replace(read[0], excluded={})
    for each in counted:
        for reason, rows in each.sightings.excluded.items():
            whole.exclude(reason, rows)
    panel.check_faults([each.faults for each in counted], whole.excluded)
    return whole


def _levels(counted: Sequence[_Census], notes: list[str]) -> dict[str, list[str]]:
    pieces = [each.levels for each in counted if each.levels]
    return {
        feature: choose_levels(
            feature, pl.concat(each[feature] for each in pieces).group_by("level").sum(), notes
        )
        for feature in (pieces[0] if pieces else ())
    }


def _gather(
    pool: Pool,
    encoder: Encoder,
    shards: list[Any],
    places: list[np.ndarray],
    lists: Lists,
    fetched: np.ndarray,
    with_lives: bool,
) -> tuple[list[Any], list[Variation], np.ndarray, pl.DataFrame, tuple[np.ndarray, np.ndarray] | None]:
    """The columns' names and variation, the rows and ids of the lists `fetched`, and each item's life."""
    shared, wanted = pool.share(encoder), [np.flatnonzero(np.isin(own, fetched)) for own in places]
    tasks = [
        (shared, shard, some, own if with_lives else None)
        for shard, some, own in zip(shards, wanted, places, strict=True)
    ]
    pieces, lives = [], None
    for *piece, seen in pool.in_order(_measure, tasks):
        pieces.append(piece)
        if seen is not None:
            lives = _by_item(seen if lives is None else pl.concat([lives, seen]))
    names, variations, designs, ids = zip(*pieces, strict=True)
    arrived = np.concatenate([own[some] for own, some in zip(places, wanted, strict=True)])
    rows = lists.take(arrived)[0].take(np.argsort(arrived))[1]
    if lives is not None:
        lives = _by_item(lives.with_columns(item=codes(lives[ITEM])).filter(pl.col(ITEM) >= 0))
    spans = None if lives is None else (lives["first"].to_numpy(), lives["last"].to_numpy())
    return names[0], list(variations), np.concatenate(designs)[rows], pl.concat(ids)[rows], spans


def _measure(
    encoder: Encoder, shard: Shard, wanted: np.ndarray, places: np.ndarray | None
) -> tuple[Any, ...]:
    read = encoder(shard)
    frame, rows, lives = read.sightings.frame, read.lists.take(wanted)[1], None
    if places is not None and ITEM in frame:
        place = read.lists.spread(places)
        lives = _by_item(pl.DataFrame({ITEM: frame[ITEM].gather(read.order), "first": place, "last": place}))
    ids = frame.select(name for name in (LIST, ITEM) if name in frame)[read.order[rows]]
    return read.names, Variation.of(read.design, read.scatter), read.design[rows], ids, lives


def _by_item(lives: pl.DataFrame) -> pl.DataFrame:
    return lives.group_by(ITEM).agg(pl.col("first").min(), pl.col("last").max())
