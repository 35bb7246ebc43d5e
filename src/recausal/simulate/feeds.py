"""A video feed with one dial for each bias. With every dial at 0, its log is unbiased."""

import numpy as np
import polars as pl

from recausal.errors import InputError


def feed(
    users: int = 1000,
    items: int = 200,
    *,
    lists_per_user: float = 4,
    slots: int = 5,
    popularity: float = 0.0,
    drift: float = 0.0,
    ranking: float = 0.0,
    position: float = 0.0,
    duration: float = 0.0,
    clickbait: float = 0.0,
    seed: int = 0,
) -> pl.DataFrame:
    """Simulate impressions: user, item, timestamp, position, click, like, duration, watch_time, propensity.

    Args:
        popularity: The standard deviation of the items' log visibility, which is unrelated to their quality.
        drift: The same, for a further visibility that is drawn anew half way through.
        ranking: How strongly each list is sorted by quality. `propensity` is an item's chance before that.
        position: Position k is examined with probability `k ** -position`.
        duration: Watch time grows with an item's length to this power.
        clickbait: The share of items that are clicked twice as often, and then liked a quarter as often.
    """
    if min(users, items, slots) < 1 or lists_per_user <= 0:
        raise InputError("users, items, slots and lists_per_user must be positive.")
    if min(popularity, drift, position) < 0 or not 0 <= clickbait <= 1:
        raise InputError("popularity, drift and position cannot be negative, and clickbait is a share.")
    rng = np.random.default_rng(seed)
    lists = max(round(users * lists_per_user), 2)
    activity, keenness = rng.lognormal(0, 0.7, users), rng.normal(0, 0.5, users)
    quality, length = rng.normal(0, 0.6, items), rng.lognormal(0, 0.8, items)
    bait = rng.random(items) < clickbait
    chance = np.exp(rng.normal(0, popularity, items) + rng.normal(0, drift, (2, items)))
    chance /= chance.sum(axis=1, keepdims=True)

    halves = (lists // 2, lists - lists // 2)
    shown = np.vstack([rng.choice(items, (n, slots), p=p) for n, p in zip(halves, chance, strict=True)])
    order = np.argsort(rng.normal(size=shown.shape) - ranking * quality[shown], axis=1)
    item = np.take_along_axis(shown, order, axis=1).ravel()
    user = rng.choice(users, lists, p=activity / activity.sum()).repeat(slots)
    time, place = np.arange(lists).repeat(slots), np.tile(np.arange(1, slots + 1), lists)
    liking = 1 / (1 + np.exp(-quality[item] - keenness[user]))
    click = rng.random(len(item)) < 0.5 * liking * np.where(bait[item], 2, 1) * place ** -float(position)
    like = click & (rng.random(len(item)) < 0.6 * liking * np.where(bait[item], 0.25, 1))
    return pl.DataFrame(
        {
            "user": user,
            "item": item,
            "timestamp": 1_700_000_000 + time,
            "position": place,
            "click": click.astype(np.int8),
            "like": like.astype(np.int8),
            "duration": np.round(60 * length[item], 1),
            "watch_time": np.round(20 * liking * length[item] ** duration * rng.gamma(2, 0.5, len(item)), 1),
            "propensity": chance[(time >= halves[0]).astype(int), item],
        }
    )
