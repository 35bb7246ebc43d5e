"""Seven small worlds with a known truth, each with a dial that plants one bias in its log.

A seed fixes the users, the items, their luck and the test. The test is a uniform draw of each user's cells,
which no log holds, so a dial changes the log alone.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from recausal import simulate
from recausal.benchmark.splits import Given, Scoring, Split
from recausal.benchmark.terms import seed_range
from recausal.errors import InputError, suggestion

USERS, ITEMS = 300, 150
_TESTED, _BEST = 30, 6  # cells of each user; and those that count as hits, where the truth is only an order
_RANDOM_ROWS = 500
_ORDER = Scoring(("ndcg@5", "uauc"), positive=1, among="test")
_STARS = Scoring(("ndcg@5", "uauc", "rmse"), positive=4, among="test")

World = tuple[Given, np.ndarray]  # what a method is given, and the truth by user and item


@dataclass(frozen=True)
class Dial:
    """`about` says what level 1 plants, and `methods` are those designed for it.

    `settings` are, by method, the facts about this world that it must be told.
    """

    name: str
    about: str
    world: Callable[[float, int], World]
    scoring: Scoring
    methods: tuple[str, ...]
    settings: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    def split(self, level: float, seed: int) -> Split:
        """The world of `seed`, with its bias at `level`: from 0, which is none, to 1."""
        (seed,) = seed_range(1, seed)
        given, truth = self.world(checked_level(level), seed)
        tested = np.sort(np.random.default_rng([seed, 101]).random(truth.shape).argsort()[:, :_TESTED])
        worth = np.take_along_axis(truth, tested, axis=1)
        if self.scoring is _ORDER:
            outcome = {"outcome": (worth >= np.sort(worth)[:, [-_BEST]]).ravel().astype(np.int8)}
        else:
            outcome = {"rating": worth.ravel()}
        test = pl.DataFrame({"user": np.arange(USERS).repeat(_TESTED), "item": tested.ravel(), **outcome})

        def untested(rows: Any) -> pl.DataFrame:
            return rows.join(test, on=["user", "item"], how="anti", maintain_order="left")

        random = None if given.random is None else untested(given.random)
        return Split(replace(given, log=untested(given.log), random=random), test, seed)


def checked_level(level: Any) -> float:
    if not (isinstance(level, Real) and 0 <= float(level) <= 1):
        raise InputError(f"A level is a number from 0 to 1, not {level!r}.")
    return float(level)


def _by_cell(truth: pl.DataFrame, column: str) -> np.ndarray:
    return truth[column].to_numpy().reshape(USERS, ITEMS)


def _selection(level: float, seed: int) -> World:
    world = simulate.shop(
        USERS, ITEMS, rows_per_user=25, random_rows=_RANDOM_ROWS, selection=0.8 * level, seed=seed
    )
    return Given(world.log, world.random), _by_cell(world.truth(), "rating")


def _popularity(level: float, seed: int) -> World:
    # Some popularity is earned at every level, so that removing all of it has a price.
    world = simulate.hype(USERS, ITEMS, hype=2 * level, quality=0.5, picks=4, seed=seed)
    return Given(world.log, options={"correct": "popularity"}), world.truth


def _position(level: float, seed: int) -> World:
    # Under a ranker that is right on average, position would only stretch the true order.
    world = simulate.searches(
        USERS, ITEMS, lists_per_user=8, slots=5, position=1.5 * level, favour=1.5, seed=seed
    )
    return Given(world.log, options={"correct": "position"}), _by_cell(world.truth(), "relevance")


def _duration(level: float, seed: int) -> World:
    world = simulate.watched(USERS, ITEMS, spread=level, share=0.2, seed=seed)
    options = {"correct": "duration", "duration": "duration", "watch_time": "watch_time"}
    return Given(world.log, options=options), world.match


def _clickbait(level: float, seed: int) -> World:
    world = simulate.stories(USERS, ITEMS, shown=0.25, clickbait=2 * level, seed=seed)
    options = {"correct": "clickbait", "outcome": "click", "conversion": "like"}
    return Given(world.log, item_features=world.item_features, options=options), world.match


def _hidden(level: float, seed: int) -> World:
    world = simulate.hidden_confounder(USERS, ITEMS, rows_per_user=25, selection=2 * level, seed=seed)
    rng = np.random.default_rng([seed, 102])
    random = world.truth[np.sort(rng.choice(USERS * ITEMS, _RANDOM_ROWS, replace=False))]
    random = random.with_columns(pl.col("rating") + rng.normal(size=_RANDOM_ROWS))  # as noisy as the log
    return Given(world.log, random, world.user_features), _by_cell(world.truth, "rating")


def _shift(level: float, seed: int) -> World:
    world = simulate.restless(USERS, ITEMS, redrawn=4, drift=level, seed=seed)
    assert world.utility is not None
    return Given(world.log, options={"correct": "nothing"}), world.utility


DIALS = {
    dial.name: dial
    for dial in (
        Dial(
            "selection",
            "each extra star makes a rating 2.2 times as likely to be logged",
            _selection,
            _STARS,
            ("eib", "ips", "dr", "autodebias"),
        ),
        Dial(
            "popularity",
            "passing fashions sway picks four times as much as the items' quality does",
            _popularity,
            _ORDER,
            ("ips", "pd", "macr", "dice"),
        ),
        Dial(
            "position",
            "the fifth place is looked at 9% as often as the first, under a ranker with unearned favourites",
            _position,
            _ORDER,
            ("pbm",),
        ),
        Dial(
            "duration",
            "watch time grows with an item's length, whose logarithm has a standard deviation of 1",
            _duration,
            _ORDER,
            ("d2q", "dml"),
        ),
        Dial(
            "clickbait",
            "a cover adds twice its appeal to the log odds of a click, and takes as much from those of "
            "a like",
            _clickbait,
            _ORDER,
            ("rr", "cr"),
            {"cr": {"cover": "cover"}},
        ),
        Dial(
            "hidden-confounding",
            "an unlogged trait that moves ratings also decides most of what a user meets",
            _hidden,
            _STARS,
            ("rd-ips", "bal-ips", "dcf", "idcf"),
        ),
        Dial(
            "shift",
            "tastes in the first two thirds of the log say nothing of those at its end",
            _shift,
            _ORDER,
            ("cdr", "ci-lightgcn"),
        ),
    )
}


def find_dial(name: str) -> Dial:
    spelled = str(name).strip().lower().replace("_", "-").replace(" ", "-")
    if spelled not in DIALS:
        raise InputError(f"There is no dial {name!r}. {suggestion(spelled, DIALS)}")
    return DIALS[spelled]
