"""Holding rows out: at random, within each user, or by time."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np

from recausal.data.log import Log, read_log
from recausal.data.roles import ITEM, TIME, USER, option
from recausal.data.sorting import pair_starts, sort_pairs
from recausal.data.tables import Table, TableLike, as_backend, read_table
from recausal.errors import InputError, suggestion, whole_number

WAYS = ("random", "user", "time")


def split(
    table: TableLike,
    *,
    test: float = 0.2,
    by: str = "random",
    seed: int = 0,
    kind: str | None = None,
    columns: Sequence[str] | None = None,
    **roles: Any,
) -> tuple[Any, Any]:
    """Divide a log into training and test rows, with all its rows and columns, in their order.

    `by="random"` holds out a share `test` of the user-item pairs, `"user"` that share of each user's pairs,
    and `"time"` the latest rows. The parts are the kind of frame that came in, or Polars for a path.
    """
    _check(test, by, seed)
    source = read_table(table, "log", columns=columns)
    log = read_log(source, source.name, kind=kind, columns=None, **roles)
    held = held_rows(source, log, test, by, seed)
    sides = np.flatnonzero(~held), np.flatnonzero(held)
    native = nw.from_native(table, pass_through=True)  # type: ignore[arg-type]
    if isinstance(native, nw.DataFrame) and columns is None:
        return native[sides[0]].to_native(), native[sides[1]].to_native()
    frame = source.as_named()
    if source.headerless:
        frame = frame.rename({column: role for role, column in log.roles.items()})
    return as_backend(frame[sides[0]], source.backend), as_backend(frame[sides[1]], source.backend)


def held_rows(source: Table, log: Log, share: float, by: str, seed: int) -> np.ndarray:
    """A mask of the table's own rows, since its `log` lacks superseded ratings and non-events."""
    if by == "time":
        held = _latest(source.times(log.roles[TIME]) if TIME in log.roles else None, share, source.name)
    else:
        user_ids, item_ids = source.ids(log.roles[USER]), source.ids(log.roles[ITEM])
        user, item, order = sort_pairs(
            log.users.extended(user_ids).rows(user_ids), log.items.extended(item_ids).rows(item_ids)
        )
        held = np.empty(len(order), bool)
        held[order] = _pairs(user, item, share, by, seed)
    if not held.any():
        whose = "no user has" if by == "user" else "it does not have"
        raise InputError(f"{source.name} cannot be split by {by}: {whose} two different user-item pairs.")
    return held


def _check(share: float, by: str, seed: int) -> None:
    if by not in WAYS:
        raise InputError(f"A log cannot be split by {by!r}. {suggestion(str(by), WAYS)}")
    if not isinstance(share, Real) or not 0 < share < 1:
        raise InputError(f"The held-out share must lie between 0 and 1, such as 0.2, not {share!r}.")
    whole_number("seed", seed)


def _pairs(user: np.ndarray, item: np.ndarray, share: float, by: str, seed: int) -> np.ndarray:
    rng = np.random.default_rng(seed)
    starts = pair_starts(user, item)
    pairs = int(np.count_nonzero(starts))
    if pairs < 2:
        return np.zeros(len(user), bool)
    if by == "user":
        held = _within_users(user[starts], share, rng)
    else:
        lots, count = rng.random(pairs), min(max(round(share * pairs), 1), pairs - 1)
        held = lots < np.partition(lots, count)[count]
    return held if pairs == len(user) else held[np.cumsum(starts, dtype=np.int32) - 1]


def _within_users(user: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """`share` of each user's pairs, leaving each user at least one to train on."""
    firsts = np.flatnonzero(np.diff(user, prepend=-1))
    sizes = np.diff(firsts, append=len(user))
    # Rounding the running total keeps the overall share right when users have only a few pairs each.
    counts = np.diff(np.floor(np.cumsum(sizes) * share + rng.random()), prepend=0).astype(np.int64)
    counts = np.minimum(counts, sizes - 1)
    if not counts.any():
        counts[sizes.argmax()] = sizes.max() > 1
    lots = rng.integers(0, 1 << 32, len(user)) | (user.astype(np.int64) << 32)
    return lots < np.repeat(np.sort(lots)[firsts + counts], sizes)


def _latest(time: np.ndarray | None, share: float, name: str) -> np.ndarray:
    if time is None:
        raise InputError(f"{name} has no recognised time column to split by. Name it with {option(TIME)}.")
    index = min(round((1 - share) * len(time)), len(time) - 1)
    cut = np.partition(time, index)[index]
    # Rows at the same instant stay together, on whichever side comes closer to the share.
    masks = [held for held in (time >= cut, time > cut) if 0 < np.count_nonzero(held) < len(time)]
    if not masks:
        raise InputError(f'All rows of {name} have the same time. Split with by="random" or by="user".')
    return min(masks, key=lambda held: abs(np.count_nonzero(held) - share * len(time)))
