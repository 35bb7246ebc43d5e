"""A world where one policy keeps a log and the value of another is known exactly."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import softmax

from recausal.errors import InputError, suggestion

REWARDS = ("clicks", "rare", "revenue")
SEGMENTS = 8
MOST_CELLS = 200_000_000


@dataclass(frozen=True)
class Bandit:
    """One policy's log, and the true value of another. `logged_value` is that of the first."""

    log: pl.DataFrame
    """segment, item, reward, p_logged and p_new; and user, if users come back."""
    target: pl.DataFrame
    """The new policy: segment, item and probability."""
    value: float
    """The new policy's mean reward."""
    logged_value: float


def bandit(
    rounds: int = 5000,
    *,
    items: int = 10,
    mismatch: float = 0.3,
    rewards: str = "clicks",
    visits: int = 1,
    world: int = 0,
    seed: int = 0,
) -> Bandit:
    """The new policy prefers the items that each segment of users likes.

    Args:
        mismatch: How strongly the logger avoids those items. 0 is a uniform log; at 2, overlap is poor.
        rewards: clicks, rare (clicks near 1%) or revenue (mostly 0, with a long tail).
        visits: Rounds for each user. A user's rounds share a segment and a readiness to respond.
        world: Fixes the tastes and policies, while `seed` draws the log.
    """
    if rewards not in REWARDS:
        raise InputError(f"{rewards!r} is not a kind of reward. {suggestion(rewards, REWARDS)}")
    if min(rounds, items, visits) < 1 or rounds * items > MOST_CELLS or not abs(mismatch) <= 20:
        raise InputError(
            f"Give rounds, items and visits from 1, with rounds x items at most {MOST_CELLS:,}, and a "
            "mismatch from -20 to 20."
        )
    taste, whim = np.random.default_rng(world).normal(size=(2, SEGMENTS, items))
    target, logger = softmax(taste, axis=1), softmax(mismatch * (whim / 2 - taste), axis=1)
    rate = (0.02 if rewards == "rare" else 0.6) / (1 + np.exp(0.5 - 1.5 * taste))

    rng = np.random.default_rng([world, seed, 1])
    user = np.arange(rounds) // visits
    segment = rng.integers(SEGMENTS, size=user[-1] + 1)[user]
    item = (rng.random((rounds, 1)) > logger.cumsum(axis=1)[segment, :-1]).sum(axis=1)
    readiness = rng.choice([0.35, 1.65], user[-1] + 1)[user] if visits > 1 else 1
    reward = (rng.random(rounds) < rate[segment, item] * readiness).astype(np.float64)
    if rewards == "revenue":
        reward *= rng.lognormal(-0.5, 1, rounds)  # Its mean is 1.
    log = {"segment": segment, "item": item, "reward": reward}
    log |= {"p_logged": logger[segment, item], "p_new": target[segment, item]}
    segments, choices = np.divmod(np.arange(target.size), items)
    return Bandit(
        pl.DataFrame({"user": user, **log} if visits > 1 else log),
        pl.DataFrame({"segment": segments, "item": choices, "probability": target.ravel()}),
        float((target * rate).sum() / SEGMENTS),
        float((logger * rate).sum() / SEGMENTS),
    )
