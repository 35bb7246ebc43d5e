"""A shop where people mostly rate what they like, and where we know what everyone would have said."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from recausal.errors import InputError

MOST_CELLS = 2_000_000_000
_BLOCK_CELLS = 1_000_000
_STARS = np.array([-0.3, 0.35, 0.95, 1.6])  # cut points of liking; most people dislike most things


@dataclass(frozen=True)
class _Tastes:
    users: np.ndarray
    items: np.ndarray
    noise: float
    seed: int

    def ratings(self) -> Iterator[tuple[int, np.ndarray]]:
        """Everyone's rating of everything, a block of users at a time, with the block's first user."""
        step = max(1, _BLOCK_CELLS // len(self.items))
        for first in range(0, len(self.users), step):
            liking = self.users[first : first + step] @ self.items.T
            liking += np.random.default_rng([self.seed, 1, first]).normal(0, self.noise, liking.shape)
            yield first, 1 + np.searchsorted(_STARS, liking / np.hypot(0.85, self.noise))


@dataclass(frozen=True)
class Shop:
    """`log` and `random` have the columns user, item and rating.

    `exposure` is each logged row's true chance.
    """

    log: pl.DataFrame
    random: pl.DataFrame
    exposure: np.ndarray
    _tastes: _Tastes

    def truth(self) -> pl.DataFrame:
        """Every user's rating of every item."""
        return pl.concat(
            _table(first, block, np.ones(block.shape, bool)) for first, block in self._tastes.ratings()
        )


def shop(
    users: int = 1000,
    items: int = 300,
    *,
    rows_per_user: float = 30,
    random_rows: int = 300,
    selection: float = 0.7,
    popularity: float = 0.0,
    factors: int = 4,
    noise: float = 0.5,
    seed: int = 0,
) -> Shop:
    """Simulate a biased log of 1 to 5 star ratings, and a uniformly random sample.

    Each extra star multiplies the chance of being logged by `exp(selection)`. `popularity` is the
    standard deviation of the items' log visibility, which is unrelated to their quality. With both
    at 0, exposure is uniform. The log has `rows_per_user` on average, and the sample `random_rows` in all.
    Tastes have `factors` dimensions, and `noise` is the standard deviation of what they do not explain.
    """
    cells = users * items
    if min(users, items, factors) < 1 or cells > MOST_CELLS:
        raise InputError(
            f"users, items and factors must be positive, and users x items at most {MOST_CELLS:,}."
        )
    if not (0 < rows_per_user <= items and 0 <= random_rows <= cells):
        raise InputError(
            "rows_per_user must lie between 0 and items, and random_rows between 0 and users x items."
        )
    rng = np.random.default_rng([seed, 0])
    spread = (0.44 / factors) ** 0.25
    tastes = _Tastes(
        np.column_stack(
            [rng.normal(0, 0.35, users), np.ones(users), rng.normal(0, spread, (users, factors))]
        ),
        np.column_stack([np.ones(items), rng.normal(0, 0.4, items), rng.normal(0, spread, (items, factors))]),
        noise,
        seed,
    )
    visibility = np.exp(rng.normal(0, popularity, items))
    drawn = np.sort(rng.choice(cells, random_rows, replace=False))
    logs, samples, exposures = [], [], []
    for first, block in tastes.ratings():
        chance = np.exp(selection * block) * visibility
        chance = np.minimum(chance * (rows_per_user / items / chance.mean()), 1)
        logged, sampled = rng.random(block.shape) < chance, np.zeros(block.shape, bool)
        low, high = np.searchsorted(drawn, [first * items, first * items + block.size])
        sampled.flat[drawn[low:high] - first * items] = True
        logs.append(_table(first, block, logged))
        samples.append(_table(first, block, sampled))
        exposures.append(chance[logged])
    return Shop(pl.concat(logs), pl.concat(samples), np.concatenate(exposures), tastes)


def _table(first: int, ratings: np.ndarray, chosen: np.ndarray) -> pl.DataFrame:
    user, item = np.nonzero(chosen)
    return pl.DataFrame({"user": user + first, "item": item, "rating": ratings[chosen]})
