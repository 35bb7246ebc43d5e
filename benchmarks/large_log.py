"""The large synthetic log that the speed benchmarks share."""

import numpy as np
import polars as pl


def large_log(users=100_000, items=20_000, rows=5_000_000, held_out=250_000, seed=0):
    """Distinct (user, item, rating) rows with power-law users and items, as (train, test).

    Each user draws items from three of 100 overlapping topics, so there is taste to learn beyond
    popularity. Ratings are biases plus rank-12 taste plus noise, rounded to 1 to 5.
    """
    rng = np.random.default_rng(seed)
    topics, wanted = 100, rows + held_out
    activity = rng.permutation(np.arange(10, users + 10) ** -0.5)
    popularity = rng.permutation(np.arange(5, items + 5) ** -0.9)
    user = rng.choice(users, int(wanted * 1.7), p=activity / activity.sum())
    topic = rng.integers(topics, size=(users, 3))[user, rng.integers(3, size=len(user))]
    item = np.empty_like(user)
    for number in range(topics):
        chance, drawn = popularity * np.where(rng.random(items) < 0.03, 60, 1), topic == number
        item[drawn] = rng.choice(items, drawn.sum(), p=chance / chance.sum())
    log = pl.DataFrame({"user": user, "item": item}).unique(maintain_order=True).head(wanted)
    assert len(log) == wanted
    user, item = log["user"].to_numpy(), log["item"].to_numpy()
    rating = 3.4 + rng.normal(0, 0.35, users)[user] + rng.normal(0, 0.4, items)[item]
    for size in 0.35 / np.sqrt(np.arange(1, 13)):
        rating += size * rng.normal(size=users)[user] * rng.normal(size=items)[item]
    log = log.with_columns(rating=np.clip(np.rint(rating + rng.normal(0, 0.6, wanted)), 1, 5))
    log = log.sample(fraction=1.0, shuffle=True, seed=seed)
    return log.head(rows), log.tail(held_out)
