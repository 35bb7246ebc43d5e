"""Lists that a ranker sorted by what it knew of each user, and that users read from the top."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from recausal.errors import InputError

MOST_CELLS = 50_000_000
DEVICES = ("desktop", "phone")


@dataclass(frozen=True)
class Searches:
    """`log` has the columns user, item, position (from 1), click and, with two curves, device."""

    log: pl.DataFrame
    examination: np.ndarray
    """The chance that each position is looked at. With two curves, a row for desktop and one for phone."""
    _relevance: np.ndarray = field(repr=False)

    def truth(self) -> pl.DataFrame:
        """Every user's chance of clicking every item, once it is looked at."""
        user, item = np.indices(self._relevance.shape).reshape(2, -1)
        return pl.DataFrame({"user": user, "item": item, "relevance": self._relevance.ravel()})


def searches(
    users: int = 2000,
    items: int = 200,
    *,
    lists_per_user: int = 15,
    slots: int = 10,
    position: float = 1.0,
    phone_position: float | None = None,
    logger_noise: float = 1.0,
    personal: float = 1.0,
    favour: float = 0.0,
    candidates: int | None = None,
    repeats: bool = False,
    factors: int = 4,
    quirks: float = 0.0,
    seed: int = 0,
) -> Searches:
    """Simulate impressions with P(click) = examination of the position * relevance.

    The log odds of relevance add up a user's keenness, an item's quality (standard deviation 0.6) and the
    user's own taste for the item (1).

    Args:
        position: Position k is examined with probability `k ** -position`.
        phone_position: The same for a second device, on which a random half of the lists are shown.
        logger_noise: The standard deviation of the ranker's error in log odds, drawn anew for each list.
        personal: The weight that the ranker gives to taste. At 0 it sorts by quality alone.
        favour: The standard deviation of the ranker's lasting error about each item.
        candidates: How many random items are ranked for a list, of which the best `slots` are shown.
        repeats: Whether an item can be a candidate for the same user again.
        quirks: The share of the variance of taste that no factors explain. The ranker knows it too.
    """
    candidates = slots if candidates is None else candidates
    powers = [position] if phone_position is None else [position, phone_position]
    if min(users, items, lists_per_user, slots, factors) < 1 or users * items > MOST_CELLS:
        raise InputError(f"Every size must be positive, and users x items at most {MOST_CELLS:,}.")
    if min(*powers, logger_noise, favour) < 0 or not 0 <= quirks <= 1:
        raise InputError("position, logger_noise and favour cannot be negative, and quirks is a share.")
    if not slots <= candidates <= items:
        raise InputError("candidates must lie between slots and items.")
    if not repeats and lists_per_user * candidates > items:
        raise InputError(f"These lists need {lists_per_user * candidates:,} items, or repeats=True.")
    rng = np.random.default_rng(seed)
    keenness, quality = rng.normal(-0.5, 0.4, (users, 1)), rng.normal(0, 0.6, items)
    taste = rng.normal(size=(users, factors)) @ rng.normal(size=(factors, items))
    taste = np.sqrt((1 - quirks) / factors) * taste + np.sqrt(quirks) * rng.normal(size=taste.shape)
    relevance = 1 / (1 + np.exp(-keenness - quality - taste))

    def draw(count: int) -> np.ndarray:
        return np.array([rng.choice(items, count, replace=False) for _ in range(users)])

    drawn = (
        [draw(candidates) for _ in range(lists_per_user)] if repeats else [draw(lists_per_user * candidates)]
    )
    offered = np.hstack(drawn).reshape(-1, candidates)
    user = np.arange(users).repeat(lists_per_user)[:, None]
    believed = quality + np.random.default_rng([seed, 1]).normal(0, favour, items)
    score = believed[offered] + personal * taste[user, offered] + rng.normal(0, logger_noise, offered.shape)
    item = np.take_along_axis(offered, np.argsort(-score, axis=1)[:, :slots], axis=1)

    place = np.arange(1, slots + 1)
    curves, device = place ** -np.array(powers, float)[:, None], rng.integers(len(powers), size=len(item))
    click = rng.random(item.shape) < curves[device] * relevance[user, item]
    log = pl.DataFrame(
        {
            "user": user.repeat(slots),
            "item": item.ravel(),
            "position": np.tile(place, len(item)),
            "click": click.ravel().astype(np.int8),
        }
    )
    if phone_position is None:
        return Searches(log, curves[0], relevance)
    return Searches(
        log.with_columns(device=pl.Series(DEVICES).gather(device.repeat(slots))), curves, relevance
    )
