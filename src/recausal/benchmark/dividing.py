"""How one dataset becomes each seed's split, under a protocol."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from recausal.benchmark.protocols import Protocol
from recausal.benchmark.splits import Given, Split, in_memory
from recausal.data.log import Log, read_log
from recausal.data.roles import (
    CONVERSION,
    DURATION,
    ITEM,
    OUTCOME,
    TIME,
    USER,
    WATCH_TIME,
    RoleError,
    find_roles,
    option,
    with_defaults,
)
from recausal.data.splits import held_rows
from recausal.data.tables import Table, read_table
from recausal.errors import InputError, suggestion
from recausal.stats.ranks import length_groups, ranks_within
from recausal.training.job import COMMON_ROLES
from recausal.training.request import PROBLEMS

_TEST_SHARE = 0.2
_EVEN_SHARE = 0.1  # the most of the log that a test of even items takes
_LONG_WATCH = 0.7  # the rank within its length group from which a watch time is a positive


def splits_under(
    protocol: Protocol, data: Given, test: Table | None, seeds: range, positive: float | None
) -> tuple[list[Split], str]:
    """A split for each seed, and a sentence on where the test came from."""
    unused: dict[str, Any] = dict.fromkeys({"user_features", "item_features"} - set(protocol.features))
    data = in_memory(replace(data, **unused))
    table, options = read_table(data.log), {**protocol.options, **data.options}
    random = None if data.random is None else read_table(data.random)
    log = _read_log(table, options)
    if protocol.needs == "random" and (random is None or test is not None):
        raise InputError(
            f"This protocol tests on a random sample. Give one with {option('random')}, and no test."
        )
    if protocol.needs == "time" and test is None and log.time is None:
        raise InputError(f"This protocol tests on the latest rows. Name the time with {option(TIME)}.")
    if protocol.labels != "as logged" and random is not None:
        cut = positive or protocol.scoring.positive or 1
        table, random = (_binary(each, log, cut) for each in (table, random))
        options["kind"] = "events" if protocol.labels == "events" else "ratings"
    if (goal := options.get("correct")) not in (None, *PROBLEMS) and not table.has(goal):
        advice = suggestion(str(goal), [*PROBLEMS, *table.frame.columns])
        raise InputError(f"correct={goal!r} is neither a bias nor a column of {table.name}. {advice}")

    def given(rows: Table, sample: Table | None, default: str) -> Given:
        return replace(data, log=rows, random=sample, options=options | {"correct": goal or default})

    if test is not None:
        whole = given(table, random, "nothing" if random is None else "selection")
        with suppress(RoleError):  # without the goal's columns, its outcome is taken to be the goal's
            test = _relabelled(test, log, options)
        return [Split(whole, test, seed) for seed in seeds], "The test was given."
    if random is not None and protocol.tests_at_random(goal):
        parts = [_divided(random, _given_rows(random, log, protocol, seed)) for seed in seeds]
        splits = [
            Split(given(table, sample if len(sample) else None, "selection"), rest, seed)
            for seed, (rest, sample) in zip(seeds, parts, strict=True)
        ]
        less = f", less the {protocol.given:.0%} that is given" * bool(protocol.given)
        return splits, f"The test is the random sample{less}."
    if goal not in (None, "nothing", "popularity", "duration", "clickbait"):
        raise InputError(
            f"Rows of the log share its bias, so they cannot test correct={goal!r}. Give a random sample "
            f"with {option('random')}, or a test of your own with {option('test')}."
        )

    def split(held: np.ndarray, seed: int) -> Split:
        kept, tested = _divided(table, held)
        return Split(given(kept, None, "nothing"), _relabelled(tested, log, options), seed)

    told = {
        "duration": " A watch time is a positive if it is in the top 30% of its length group.",
        "clickbait": " Only a click that converted is a positive.",
    }.get(goal or "", " They share the log's bias, so they reward predicting the log, not correcting it.")
    if goal == "popularity":
        splits = [split(_even_items(table, log, seed), seed) for seed in seeds]
        return splits, "The test has as many events of each item that has enough."
    if log.time is not None:
        latest = split(held_rows(table, log, _TEST_SHARE, "time", 0), 0)
        return [
            replace(latest, seed=seed) for seed in seeds
        ], f"The test is the latest fifth of the rows.{told}"
    splits = [split(held_rows(table, log, _TEST_SHARE, "random", seed), seed) for seed in seeds]
    return splits, f"The test is a fifth of the rows, drawn anew for each seed.{told}"


def _read_log(table: Table, options: Mapping[str, Any]) -> Log:
    roles: dict[str, Any] = {role: options.get(role) for role in COMMON_ROLES}
    if options.get("correct") == DURATION:  # the outcome is then the watch time, which may have gaps
        roles[OUTCOME] = "none"
        return read_log(table, kind="events", **roles)
    extras = [CONVERSION] * (options.get("correct") == "clickbait")
    roles |= {role: options.get(role) for role in extras}
    return read_log(table, kind=options.get("kind"), extras=extras, **roles)


def _like(table: Table, log: Log, *roles: str) -> dict[str, Any]:
    """The columns of another table that have these roles of the log."""
    return find_roles(table, roles, with_defaults(table, dict.fromkeys(roles), log.roles), roles)


def _with(table: Table, column: str, values: np.ndarray) -> Table:
    return replace(table, frame=table.frame.with_columns(pl.Series(column, values.astype(np.int8))))


def _binary(table: Table, log: Log, positive: float) -> Table:
    column = _like(table, log, USER, ITEM, OUTCOME)[OUTCOME]
    if not (liked := table.numbers(column) >= positive).any():
        raise InputError(
            f"{table.name}: {column!r} never reaches {positive:g}. Give the lowest like with "
            f"{option('positive')}."
        )
    return _with(table, column, liked)


def _divided(table: Table, held: np.ndarray) -> tuple[Table, Table]:
    return table.take(np.flatnonzero(~held)), table.take(np.flatnonzero(held))


def _given_rows(random: Table, log: Log, protocol: Protocol, seed: int) -> np.ndarray:
    if not protocol.given:
        return np.zeros(len(random), bool)
    sample = read_log(random, kind="events", **_like(random, log, USER, ITEM), outcome="none", time="none")
    if not protocol.given_by_user:
        return ~held_rows(random, sample, 1 - protocol.given, "random", seed)
    lots = np.random.default_rng(seed).permutation(len(sample.users))
    return lots[sample.users.rows(random.ids(sample.roles[USER]))] < protocol.given * len(lots)


def _even_items(table: Table, log: Log, seed: int) -> np.ndarray:
    """The same number of pairs of each item that keeps as many for training, with all their rows."""
    liked = log if log.outcome is None else log.take(log.outcome > 0)
    pairs = pl.DataFrame({USER: liked.user, ITEM: liked.item}).unique(maintain_order=True)
    counts = np.bincount(pairs[ITEM].to_numpy())
    each = max(min(int(np.quantile(counts[counts > 0], 0.25)) // 2, int(_EVEN_SHARE * counts.mean())), 1)
    shuffled = pairs[np.random.default_rng(seed).permutation(len(pairs))]
    chosen = shuffled.filter((pl.int_range(pl.len()) < each).over(ITEM), pl.len().over(ITEM) >= 2 * each)
    if chosen.is_empty():
        raise InputError(
            f"No item of {table.name} has two events, so none can be held out. Give a longer log."
        )
    user, item = (
        ids.rows(table.ids(log.roles[role])).astype(np.int64)
        for role, ids in ((USER, log.users), (ITEM, log.items))
    )
    return np.isin(
        user << 32 | item, chosen[USER].to_numpy().astype(np.int64) << 32 | chosen[ITEM].to_numpy()
    )


def _relabelled(test: Table, log: Log, options: Mapping[str, Any]) -> Table:
    """Held-out rows with the outcome that the goal cares for."""
    if options.get("correct") == DURATION:
        asked = {WATCH_TIME: options.get(WATCH_TIME) or options.get(OUTCOME), DURATION: options.get(DURATION)}
        found = find_roles(test, (WATCH_TIME, DURATION), asked, (WATCH_TIME, DURATION))
        watched, length = (test.numbers(found[role], allow_missing=True) for role in (WATCH_TIME, DURATION))
        return _with(
            test,
            found[WATCH_TIME],
            ranks_within(length_groups(length), np.nan_to_num(watched)) >= _LONG_WATCH,
        )
    if options.get("correct") == "clickbait" and test.has(log.roles.get(CONVERSION)):
        converted = np.nan_to_num(test.numbers(log.roles[CONVERSION], allow_missing=True)) > 0
        if log.outcome is None:
            return test.take(np.flatnonzero(converted))
        return _with(test, log.roles[OUTCOME], converted & (test.numbers(log.roles[OUTCOME]) > 0))
    return test
