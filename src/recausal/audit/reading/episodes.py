"""Cuts sightings into two episodes that can be compared."""

from typing import Any

import numpy as np
import polars as pl

from recausal.audit.reading.expressions import split_alias
from recausal.audit.reading.request import Request
from recausal.audit.reading.sightings import EPISODE, LIST, UNSHOWN, Sightings, read_sightings
from recausal.data.roles import TIME, listed, option
from recausal.errors import InputError

_LONGEST_NAME = 24


def read_episodes(request: Request, at: Any, by: str | None) -> tuple[Sightings, list[str]]:
    """Sightings whose episode is 0 or 1, and the episodes' names."""
    if (len(request.sources) == 2) + (at is not None) + (by is not None) != 1:
        raise InputError(f"Give two tables, or one table with either {option('at')} or {option('by')}.")
    sightings, names = read_sightings(request, by), ["before", "after"]
    if at is not None:
        if sightings.clock is None:
            raise InputError(f"Cutting at a time needs a time column. Name it with {option(TIME)}.")
        moment, times = sightings.clock.parse(at), sightings.frame[TIME].to_numpy()
        later = pl.col(TIME).min().over("list") >= moment
        sightings.frame = sightings.frame.with_columns(episode=later.cast(pl.Int32))
        if sightings.frame[EPISODE].n_unique() < 2:
            span = f"{sightings.clock.text(times.min())} to {sightings.clock.text(times.max())}"
            raise InputError(f"at={at!r} leaves one episode empty: the times run from {span}.")
        names = [f"{word} {sightings.clock.text(moment)}" for word in ("before", "since")]
    elif by is not None:
        names = number_groups(sightings, by)
        if len(names) != 2:
            raise InputError(
                f"by={by!r} must take two values, but takes {len(names):,}: {listed(names, 6)}. Keep "
                f"two with {option('where')}."
            )
        name, is_condition = split_alias(by)[1], names == ["False", "True"]
        if len(name) > _LONGEST_NAME:
            name = "the condition" if is_condition else "group"
            sightings.notes.append(f"{name.capitalize()} is: {by}")
        names = [f"without {name}", f"with {name}"] if is_condition else [f"with {name}={n}" for n in names]
    cut_to_common_depth(sightings)
    return sightings, names


def number_groups(sightings: Sightings, by: str) -> list[str]:
    """Replace the episode column's values by their numbers, and return their names."""
    sightings.keep(sightings.frame[EPISODE].is_not_null(), f"{by} is missing")
    frame = sightings.frame
    mixed = (
        frame.group_by("list")
        .agg(pl.col(EPISODE).n_unique(), pl.col(LIST).first())
        .filter(pl.col(EPISODE) > 1)
    )
    if len(mixed):
        raise InputError(
            f"The list {mixed.sort('list')[LIST][0]!r} has more than one value of {by!r}. If list ids start "
            f"again for each, give both columns as {option(LIST)}."
        )
    values = frame[EPISODE].unique().sort().to_list()
    sightings.frame = frame.with_columns(episode=pl.col(EPISODE).rank("dense").cast(pl.Int32) - 1)
    # Sorted as text, "after" would come first.
    if [str(value).lower() for value in values] in (["after", "before"], ["post", "pre"], ["new", "old"]):
        sightings.frame, values = sightings.frame.with_columns(episode=1 - pl.col(EPISODE)), values[::-1]
    return [f"{value:.15g}" if isinstance(value, float) else str(value) for value in values]


def cut_to_common_depth(sightings: Sightings) -> None:
    """The top of a list follows other rules than its tail, so unequal depths would look like a change."""
    if not sightings.ranked:
        return
    frame, rank = sightings.frame, pl.col("rank")
    lists = frame.group_by("list").agg(
        pl.col(EPISODE).first(),
        first=rank.min(),
        last=rank.filter(rank < UNSHOWN).max(),
        unshown=(rank == UNSHOWN).any(),
    )
    episodes = (
        lists.group_by(EPISODE)
        .agg(
            pl.col("unshown").any(),
            base=pl.col("first").min().clip(0, 1),
            last=pl.col("last").quantile(0.9, "lower"),
        )
        .drop_nulls()
        .sort(EPISODE)
    )
    if len(episodes) < 2:
        return
    episode, ranks = frame[EPISODE].to_numpy(), frame["rank"].to_numpy()
    base = np.zeros(episode.max() + 1, np.int64)
    base[episodes[EPISODE]] = episodes["base"]
    depths = (episodes["last"] - episodes["base"] + 1).to_numpy()
    deeper = (ranks - base[episode] >= depths.min()) & (depths.min() < depths.max())
    if episodes["unshown"].all():
        sightings.frame = frame.with_columns(rank=np.where(deeper, np.int32(UNSHOWN), ranks))
    else:
        sightings.keep(ranks < UNSHOWN, "not shown, which only some of the episodes recorded")
        sightings.keep(~deeper[ranks < UNSHOWN], f"below the common depth of {depths.min():.0f}")
    if depths.min() < depths.max():
        sightings.notes.append(
            f"Lists of depth {depths.max():.0f} are cut to the common depth of {depths.min():.0f}."
        )
