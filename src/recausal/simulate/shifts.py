"""Events from tastes that change after the log, or that were pushed unfairly in it."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from recausal.errors import InputError

_MOST_CELLS = 20_000_000
_TRAITS = 4
_PICKS = 18
_PUSHED = 15  # items for each group


@dataclass(frozen=True)
class Shift:
    """`truth` has user, item and utility, after the change, for every cell that is not in `log`.

    `user_features` are those at the time of the log, and `later_features` those of the users of `truth`.
    """

    log: pl.DataFrame
    truth: pl.DataFrame
    user_features: pl.DataFrame | None = None
    later_features: pl.DataFrame | None = None
    item_features: pl.DataFrame | None = None
    utility: np.ndarray | None = None
    """Of every user and item, logged or not. For `restless` worlds."""

    def overlap(self, lists: pl.DataFrame, k: int = 10, *, by: str = "utility") -> float:
        """The share of the top `k` of `lists` that is in its user's true top `k`."""
        best = self.truth.filter(pl.col(by).rank("ordinal", descending=True).over("user") <= k)
        top = lists.filter(pl.col("rank") <= k)
        return len(top.join(best, on=["user", "item"])) / len(top)

    def unfair_share(self, lists: pl.DataFrame, k: int = 10) -> float:
        """HiR: the share of the top `k` that was pushed on its user's group. For `pushed` worlds."""
        top = lists.filter(pl.col("rank") <= k)
        return len(top.join(self.truth.filter("unfair"), on=["user", "item"])) / len(top)


def moved(users: int = 200, items: int = 120, *, flipped: float = 1.0, seed: int = 0) -> Shift:
    """Each item suits one of two towns more. After the log, the share `flipped` of users changes town."""
    rng, traits, offers = _tastes(users, items, seed, flipped=flipped)
    town, suits, match = rng.choice([-1, 1], users), rng.normal(size=items), 1.5 * traits @ offers.T
    picked = _picks(rng, match + np.outer(town, suits), _PICKS)
    later = np.where(rng.random(users) < flipped, -town, town)
    before, after = (
        pl.DataFrame({"user": np.arange(users), "town": np.where(each > 0, "north", "south")})
        for each in (town, later)
    )
    return Shift(_cells(picked), _cells(~picked, utility=match + np.outer(later, suits)), before, after)


def restless(
    users: int = 200, items: int = 120, *, redrawn: int = 2, drift: float = 1.0, seed: int = 0
) -> Shift:
    """Three stages of six picks. Before each, `redrawn` of a user's four traits are drawn again.

    An earlier stage's redrawn traits have the correlation `1 - drift` with the last, which are the truth.
    """
    rng, traits, offers = _tastes(users, items, seed, drift=drift, **{"redrawn / 4": redrawn / _TRAITS})
    picks, time = _PICKS // 3, np.full((users, items), -1)
    stages = [
        (
            rng.normal(size=(users, redrawn)),
            rng.gumbel(size=time.shape),
            rng.integers(100, size=users * picks),
        )
        for _ in range(3)
    ]
    last, kept = stages[-1][0], 1 - drift
    for stage, (fresh, luck, moments) in enumerate(stages):
        traits[:, :redrawn] = last if fresh is last else kept * last + np.sqrt(1 - kept**2) * fresh
        picked = _best(np.where(time < 0, 3 * traits @ offers.T, -np.inf) + luck, picks)
        time[picked] = 100 * stage + moments
    utility = traits @ offers.T
    return Shift(_cells(time >= 0, time=time), _cells(time < 0, utility=utility), utility=utility)


def spurious(
    users: int = 200,
    items: int = 120,
    *,
    correlation: float = 0.95,
    reversed_share: float = 1.0,
    seed: int = 0,
) -> Shift:
    """Features are the true traits, and an echo of each that causes nothing.

    The truth is about as many new users. For `reversed_share` of them, the echoes have the other sign.
    """
    rng, traits, offers = _tastes(users, items, seed, correlation=correlation, reversed_share=reversed_share)
    picked, newcomers = _picks(rng, 1.5 * traits @ offers.T, _PICKS), rng.normal(size=traits.shape)

    def described(own: np.ndarray, sign: np.ndarray | float, first: int) -> pl.DataFrame:
        echo = sign * correlation * own + np.sqrt(1 - correlation**2) * rng.normal(size=own.shape)
        return pl.DataFrame(
            {"user": first + np.arange(users), **_named("trait", own), **_named("echo", echo)}
        )

    before = described(traits, 1.0, 0)
    after = described(newcomers, np.where(rng.random((users, 1)) < reversed_share, -1, 1), users)
    truth = _cells(np.ones_like(picked), utility=newcomers @ offers.T).with_columns(pl.col("user") + users)
    catalogue = pl.DataFrame({"item": np.arange(items), **_named("offer", offers)})
    return Shift(_cells(picked), truth, before, after, catalogue)


def pushed(
    users: int = 200, items: int = 120, *, push: float = 6.0, reporting: float = 0.3, seed: int = 0
) -> Shift:
    """Two groups differ fairly in one trait. Each also has 15 items pushed on it, by up to `push` a user.

    The share `reporting` of users marks its pushed picks in the log's column `unfair`. That column of
    `truth` marks every pushed cell, its `utility` is without the push, and its `appeal` with it.
    """
    rng, traits, offers = _tastes(users, items, seed, reporting=reporting)
    group = rng.choice([-1, 1], users)
    traits[:, 0] += group
    aimed = rng.permutation(np.pad(np.repeat([-1, 1], _PUSHED), (0, items - 2 * _PUSHED)))
    unfair, match = group[:, None] == aimed, traits @ offers.T
    appeal = 1.5 * match + unfair * push * rng.random((users, 1))
    picked = _picks(rng, appeal, _PICKS)
    features = pl.DataFrame({"user": np.arange(users), "group": np.where(group > 0, "a", "b")})
    log = _cells(picked, unfair=(unfair & (rng.random((users, 1)) < reporting)).astype(np.int8))
    return Shift(log, _cells(~picked, utility=match, appeal=appeal, unfair=unfair), features, features)


def _tastes(
    users: int, items: int, seed: int, **shares: float
) -> tuple[np.random.Generator, np.ndarray, np.ndarray]:
    if not (users > 0 and items >= 2 * _PUSHED and users * items <= _MOST_CELLS):
        raise InputError(f"Give at least 1 user and {2 * _PUSHED} items, and at most {_MOST_CELLS:,} cells.")
    for name, share in shares.items():
        if not 0 <= share <= 1:
            raise InputError(f"{name} must lie between 0 and 1, not {share!r}.")
    rng = np.random.default_rng(seed)
    offers = rng.normal(size=(items, _TRAITS))
    return rng, rng.normal(size=(users, _TRAITS)), offers / np.linalg.norm(offers, axis=1, keepdims=True)


def _picks(rng: np.random.Generator, utility: np.ndarray, count: int) -> np.ndarray:
    return _best(utility + rng.gumbel(size=utility.shape), count)


def _best(appeal: np.ndarray, count: int) -> np.ndarray:
    return appeal >= np.sort(appeal)[:, [-count]]


def _cells(chosen: np.ndarray, **columns: np.ndarray) -> pl.DataFrame:
    user, item = np.nonzero(chosen)
    return pl.DataFrame({"user": user, "item": item} | {name: each[chosen] for name, each in columns.items()})


def _named(prefix: str, columns: np.ndarray) -> dict[str, np.ndarray]:
    return {f"{prefix}_{number}": column for number, column in enumerate(columns.T, 1)}
