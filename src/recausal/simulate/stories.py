"""Stories with a cover and a content, whose truth is known: clickbait, and hidden causes of a response."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import expit

from recausal.errors import InputError

_TOPICS = 4


@dataclass(frozen=True)
class Stories:
    """By user and item: how well the content suits them, and the chances of a click and of a liked click."""

    log: pl.DataFrame
    item_features: pl.DataFrame
    match: np.ndarray
    click_chance: np.ndarray
    like_chance: np.ndarray


def stories(
    users: int = 200,
    items: int = 120,
    *,
    shown: float = 0.4,
    clickbait: float = 0.0,
    reputation: float = 0.0,
    promotion: float = 0.0,
    seed: int = 0,
) -> Stories:
    """Simulate impressions: user, item, click, like. The features are `cover`, and `topic0` to `topic3`.

    Args:
        shown: The share of the catalogue that a user is shown.
        clickbait: How far a cover raises the log odds of a click, and lowers those of a like after it.
        reputation: The standard deviation of a hidden push on each item's log odds of a like.
        promotion: The same, for a hidden push on its log odds both of being shown and of a click.
    """
    if min(users, items) < 1 or not 0 < shown < 1:
        raise InputError("users and items must be positive, and shown between 0 and 1.")
    rng = np.random.default_rng(seed)
    topics = rng.normal(size=(items, _TOPICS))
    topics /= np.linalg.norm(topics, axis=1, keepdims=True)
    match = rng.normal(size=(users, _TOPICS)) @ topics.T
    cover, reputed, promoted = rng.normal(size=(3, items))

    shown_chance = expit(np.log(shown / (1 - shown)) + promotion * promoted)
    click_chance = expit(1.5 * match + clickbait * cover + promotion * promoted - 1)
    like_chance = click_chance * expit(1.5 * match - clickbait * cover + reputation * reputed - 1)
    user, item = cells = np.nonzero(rng.random(match.shape) < shown_chance)
    draw = rng.random(len(user))  # one for both, so that every like is a click
    flags = {"click": draw < click_chance[cells], "like": draw < like_chance[cells]}
    features = {f"topic{number}": column for number, column in enumerate(topics.T)}
    return Stories(
        pl.DataFrame({"user": user, "item": item, **flags}).cast(pl.Int64),
        pl.DataFrame({"item": np.arange(items), "cover": cover, **features}),
        match,
        click_chance,
        like_chance,
    )
