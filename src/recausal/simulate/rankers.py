"""The world of Bazzaoui et al.: a ranker shows the best 3 of 10 items, and what it shows grows popular."""

from collections.abc import Callable

import numpy as np
import polars as pl

from recausal.errors import InputError, suggestion

MOST_ROWS = 200_000_000

# Scores from popularity, toxicity and profitability.
RANKERS: dict[str, Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]] = {
    "linear": lambda pop, tox, profit: 10 * pop + 5 * profit,
    "bent": lambda pop, tox, profit: 10 * np.sqrt(pop) + 5 * profit,
    "interacting": lambda pop, tox, profit: 10 * pop * profit + 3 * tox,
    "minimum": lambda pop, tox, profit: 10 * np.minimum(pop, profit) + 3 * tox,
    "rule": lambda pop, tox, profit: 10 * pop * (tox < 0.7) + 5 * profit,
    "multiplicative": lambda pop, tox, profit: 0.8 * np.log(_votes(pop)) - 1.8 * np.log(_age(profit)),
}


def _votes(pop: np.ndarray) -> np.ndarray:
    """Pareto with no finite variance, from 1 to 2,000."""
    return 1 / (1 - 0.9995 * pop)


def _age(profit: np.ndarray) -> np.ndarray:
    """In hours, from 1 to 100."""
    return (0.001 + 0.999 * profit) ** (-2 / 3)


def ranked_lists(
    trajectories: int = 120,
    *,
    toxicity: float = 0.0,
    ranker: str = "linear",
    noise: float = 0.0,
    drift: bool = False,
    steps: int = 5,
    items: int = 10,
    shown: int = 3,
    turnover: float = 0.0,
    seed: int = 0,
) -> pl.DataFrame:
    """One row for each item of each list: trajectory, list_id, item, shown, position and three features.

    Args:
        toxicity: The weight added to the ranker's score for `tox`.
        ranker: linear (`10 pop + 5 profit`), bent, interacting, minimum, rule, or multiplicative
            (`votes^0.8 / age^1.8`, whose features are votes, tox and age).
        noise: The scale of Gumbel noise on each score.
        drift: Draw items that are less popular and more toxic. The ranker stays as it is.
        turnover: The chance that an item is replaced after a step; for one long series of `steps`.
    """
    if ranker not in RANKERS:
        raise InputError(f"There is no ranker {ranker!r}. {suggestion(ranker, RANKERS)}")
    if min(trajectories, steps, shown) < 1 or shown > items or trajectories * steps * items > MOST_ROWS:
        raise InputError(f"Sizes must be positive, with shown at most items, and at most {MOST_ROWS:,} rows.")
    if seed < 0 or not (noise >= 0 and 0 <= turnover <= 1 and np.isfinite([noise, toxicity]).all()):
        raise InputError("seed and noise cannot be negative, and turnover must lie between 0 and 1.")
    rng, shape = np.random.default_rng(seed), (trajectories, items)

    def new_items(count: int) -> np.ndarray:
        state = rng.random((3, count))
        if drift:  # Beta(1, 2.5) and Beta(2.5, 1)
            state[0], state[1] = 1 - state[0] ** 0.4, state[1] ** 0.4
        return state

    state = new_items(trajectories * items).reshape(3, *shape)
    item = np.arange(trajectories * items).reshape(shape)
    history = np.empty((5, trajectories, steps, items))
    for step in range(steps):
        score = RANKERS[ranker](*state) + toxicity * state[1] + noise * rng.gumbel(size=shape)
        position = 1 + np.argsort(np.argsort(-score, axis=1), axis=1)
        history[:, :, step] = *state, item, position
        state[0] = np.clip(0.9 * state[0] + 0.1 * (position <= shown) + 0.05 * rng.normal(size=shape), 0, 1)
        if turnover and (count := (replaced := rng.random(shape) < turnover).sum()):
            state[:, replaced], item[replaced] = new_items(count), item.max() + 1 + np.arange(count)

    pop, tox, profit, ids, positions = history.reshape(5, -1)
    features = {"pop": pop, "tox": tox, "profit": profit}
    if ranker == "multiplicative":
        features = {"votes": _votes(pop), "tox": tox, "age": _age(profit)}
    row = np.arange(len(pop))
    return pl.DataFrame(
        {
            "trajectory": row // (steps * items),
            "list_id": row // items,
            "item": ids.astype(np.int64),
            "shown": (positions <= shown).astype(np.int8),
            "position": positions.astype(np.int64),
            **features,
        }
    )
