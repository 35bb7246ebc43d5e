"""Worlds where an offer is made, and what each customer would do with and without it is known."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import expit, ndtr, softmax

from recausal.data.roles import STRATA
from recausal.errors import InputError

MOST_ROWS = 100_000_000


@dataclass(frozen=True)
class Campaign:
    """A past campaign. `table` and `features` are what `incentives.fit` takes."""

    table: pl.DataFrame
    """Ids, features, offer and bought; and collected, where there are strata."""
    truth: pl.DataFrame
    """Row by row: p_offer, p_without and p_with (of buying), and each stratum's chance or that of harm."""
    features: list[str]


def campaign(
    rows: int = 20_000, *, confounding: float = 1.0, variety: float = 1.0, world: int = 0, seed: int = 0
) -> Campaign:
    """Customers in five strata, whose chances are bent functions of six of their eight features.

    Args:
        confounding: How strongly offers went to those who buy anyway. 0 is a randomised trial.
        variety: How much customers differ. At 0 there is nothing to target.
        world: Fixes the functions, while `seed` draws the customers.
    """
    features, patterns, rng = _customers(rows, 6, world, seed)
    chances = softmax(np.array([0.9, -0.5, 0, 0.1, -0.1]) + variety * patterns[:, :5], axis=1)
    p_offer = 0.05 + 0.9 * expit(confounding * (patterns[:, 4] + 0.5 * patterns[:, 5]))
    return _with_strata(features, chances, p_offer, rng, list(features)[1:])


def risky_campaign(
    rows: int = 20_000, *, confounding: float = 1.0, correlation: float = 0.3, world: int = 0, seed: int = 0
) -> Campaign:
    """An offer that wins some customers and puts others off.

    `correlation`, from -1 to 1, ties what a customer does with the offer to what they would do without it.
    """
    features, patterns, rng = _customers(rows, 3, world, seed)
    without = expit(patterns[:, 0] - 0.8)
    with_offer = expit(patterns[:, 0] - 0.5 + 0.8 * patterns[:, 1])
    extreme = np.maximum(without - with_offer, 0) if correlation > 0 else np.minimum(without, 1 - with_offer)
    harm = abs(correlation) * extreme + (1 - abs(correlation)) * without * (1 - with_offer)
    p_offer = 0.05 + 0.9 * expit(confounding * (patterns[:, 0] + 0.5 * patterns[:, 2]))
    offer = rng.random(rows) < p_offer
    bought = rng.random(rows) < np.where(offer, with_offer, without)
    table = pl.DataFrame({**features, "offer": offer, "bought": bought}).cast({pl.Boolean: pl.Int8})
    truth = {"p_offer": p_offer, "p_without": without, "p_with": with_offer, "harm": harm}
    return Campaign(table, pl.DataFrame(truth), list(features)[1:])


def pair_campaign(users: int = 1000, items: int = 500, rows: int = 150_000, seed: int = 0) -> Campaign:
    """User-item pairs with no features, in strata made from tastes as Li et al. (KDD 2023) make them.

    Pairs that a user would rate collect the coupon: disliked ones as coupon takers, the better half of liked
    ones as coupon buyers and the rest as always buyers. The better half of the other pairs are never buyers,
    and the rest never takers. Offers follow taste.
    """
    if not 1 <= rows <= min(users * items, MOST_ROWS) or min(users, items) < 1:
        raise InputError(f"Give from 1 to users x items rows, and at most {MOST_ROWS:,}.")
    rng = np.random.default_rng(seed)
    user, item = np.divmod(rng.choice(users * items, rows, replace=False), items)

    def trait() -> np.ndarray:
        left, right = rng.normal(size=(users, 4)), rng.normal(size=(items, 4))
        return (left[user, 0] + right[item, 0] + (left[user, 1:] * right[item, 1:]).sum(axis=1)) / 5**0.5

    taste = trait()
    rated, liked, keen = expit(2.5 * trait() + 0.4), expit(2 * taste + 0.5), ndtr(3 * taste)
    keener = ndtr(3 * (taste - 0.45))
    shares = [(1 - rated) * keen, (1 - rated) * (1 - keen), rated * (1 - liked)]
    chances = np.column_stack([*shares, rated * liked * keener, rated * liked * (1 - keener)])
    return _with_strata({"user": user, "item": item}, chances, np.clip(liked, 0.1, 0.9), rng, [])


def _customers(
    rows: int, patterns: int, world: int, seed: int
) -> tuple[dict[str, np.ndarray], np.ndarray, np.random.Generator]:
    """Columns, and random functions of them with a spread near 1."""
    if not 1 <= rows <= MOST_ROWS:
        raise InputError(f"Give from 1 to {MOST_ROWS:,} rows.")
    rng = np.random.default_rng([world, seed, 1])
    age, visits, spend, recency, basket, distance = rng.normal(size=(6, rows))
    member, app = rng.random((2, rows)) < np.array([[0.3], [0.5]])
    terms = [age, visits, spend, 2.0 * app - 1, 2 * (recency > 0.5) - 0.6, np.abs(age) * 1.6 - 1.3]
    terms += [visits * spend, np.where(member, 1.8 * recency, 0), 1.4 * np.sin(2 * spend)]
    weights = np.random.default_rng(world).normal(size=(len(terms), patterns))
    features = {
        "customer": np.arange(rows) + seed * rows,
        "age": np.round(42 + 9 * age, 1),
        "visits": np.round(np.exp(2 + 0.6 * visits), 1),
        "spend": np.round(np.exp(4 + spend), 2),
        "recency": np.round(np.exp(3 + 0.7 * recency), 1),
        "basket": np.round(np.exp(1 + 0.4 * basket), 1),
        "distance": np.round(np.exp(2 + distance), 1),
        "member": member.astype(np.int8),
        "app": app.astype(np.int8),
    }
    return features, np.column_stack(terms) @ (weights / np.linalg.norm(weights, axis=0)), rng


def _with_strata(
    columns: dict[str, np.ndarray],
    chances: np.ndarray,
    p_offer: np.ndarray,
    rng: np.random.Generator,
    features: list[str],
) -> Campaign:
    stratum = (rng.random((len(chances), 1)) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)
    offer = rng.random(len(chances)) < p_offer
    anyway = np.isin(stratum, (1, 4))
    seen = {"offer": offer, "collected": offer & (stratum >= 2), "bought": anyway | (offer & (stratum == 3))}
    without = chances[:, 1] + chances[:, 4]
    truth = {"p_offer": p_offer, "p_without": without, "p_with": without + chances[:, 3]}
    table = pl.DataFrame(columns | seen).cast({pl.Boolean: pl.Int8})
    return Campaign(table, pl.DataFrame(truth | dict(zip(STRATA, chances.T, strict=True))), features)
