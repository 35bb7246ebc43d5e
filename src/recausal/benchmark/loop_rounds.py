"""One recommender's life in a feedback loop: it shows, learns from the response, and shows again."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from recausal.benchmark.entrants import Entrant
from recausal.benchmark.fitting import fit_entrant
from recausal.benchmark.splits import Given
from recausal.benchmark.store import Content
from recausal.evaluation.spread import long_tail
from recausal.models.container import Arrays
from recausal.simulate.audiences import Audience, audience

ORACLE, RANDOM = "oracle", "random"
OPENING_ROUNDS = 2  # of uniformly random lists, so that all bias is the loop's own


@dataclass(frozen=True)
class Rules:
    """All that decides a life, but for the recommender and the seed. `loop` explains each."""

    rounds: int
    slots: int
    explore: float
    users: int
    items: int
    position: float
    conformity: float
    correct: str | None
    trials: int
    folds: int


class Life:
    """One seed's audience, and what one recommender has shown it. Random draws are the same for all."""

    def __init__(self, rules: Rules, seed: int) -> None:
        self.rules, self.seed = rules, seed
        self.world: Audience = audience(
            rules.users, rules.items, position=rules.position, conformity=rules.conformity, seed=seed
        )
        self.shown, self.clicks = np.zeros(self.world.liking.shape, bool), np.zeros(rules.items)
        self._rows: list[pl.DataFrame] = []
        for _ in range(OPENING_ROUNDS):
            self.show(None, rules.explore)

    def show(self, scores: np.ndarray | None, explore: float) -> np.ndarray:
        """Show each user new items: the best by `scores`, or at random. Gives the lists."""
        rng, users = np.random.default_rng([self.seed, 1, len(self._rows)]), np.arange(self.rules.users)
        exploring = rng.random((self.rules.users, self.rules.slots)) < explore
        ties, lottery = rng.random((2, *self.shown.shape))
        places = ties if scores is None else np.lexsort((ties, -scores)).argsort()
        lists = np.empty(exploring.shape, np.int64)
        for slot, explored in enumerate(exploring.T):
            lists[:, slot] = np.where(
                self.shown, np.inf, np.where(explored[:, None], lottery, places)
            ).argmin(axis=1)
            self.shown[users, lists[:, slot]] = True
        rows = self.world.respond(lists, self.clicks)
        self.clicks = self.clicks + np.bincount(rows["item"], rows["click"], self.rules.items)
        self._rows.append(rows.with_columns(explored=exploring.ravel()))
        return lists

    def given(self) -> Given:
        """Its own log so far. The explored slots are its random sample."""
        rows = pl.concat(self._rows)
        log = rows.filter(~pl.col("explored")).drop("explored", *["position"] * (not self.rules.position))
        random = rows.filter("explored").select("user", "item", "click")
        return Given(log, random if len(random) else None, options={"correct": self.rules.correct})

    def played(self, scores: Callable[[], np.ndarray | None], explore: float) -> Arrays:
        """Each measure, in each round."""
        rows, users, seen = [], self.rules.users, np.zeros(self.rules.items)
        for _ in range(self.rules.rounds):
            in_tail = long_tail(self.clicks)
            lists = self.show(scores(), explore)
            counts = np.bincount(lists.ravel(), minlength=self.rules.items)
            seen += counts
            utility = np.take_along_axis(self.world.liking, lists, axis=1).mean()
            rows.append((utility, in_tail[lists].mean(), gini(counts), overlap(seen, users)))
        return dict(zip(("utility", "long_tail", "gini", "homogenisation"), np.array(rows).T, strict=True))

    def scores_of(self, entrant: Entrant) -> np.ndarray:
        """After tuning and fitting it anew. An item that nobody has been shown comes last."""
        rules = self.rules
        fitted = fit_entrant(entrant, self.given(), self.seed, rules.trials, rules.folds)
        model = fitted.served(fitted.job.evidence.log)
        scores = np.full(self.shown.shape, -np.inf)
        scores[:, model.items.ids().to_numpy()] = model.score_catalogue(
            model.users.rows(pl.Series(range(rules.users)))
        )
        return scores


def gini(counts: np.ndarray) -> float:
    """0 if all items were shown equally often, and near 1 if one took all."""
    return float(
        np.sort(counts) @ (2 * np.arange(len(counts)) + 1 - len(counts)) / (len(counts) * counts.sum())
    )


def overlap(counts: np.ndarray, users: int) -> float:
    """The share of one user's items that another has too, from how many users have each item."""
    return float(counts @ (counts - 1) / (counts.sum() * (users - 1)))


def references(rules: Rules, seed: int) -> dict[str, Arrays]:
    """The oracle knows the truth, so it has no need to explore."""
    oracle = Life(rules, seed)
    return {
        ORACLE: oracle.played(lambda: oracle.world.liking, 0),
        RANDOM: Life(rules, seed).played(lambda: None, 0),
    }


def live(entrant: Entrant, rules: Rules, seed: int) -> Content:
    life = Life(rules, seed)
    return {}, life.played(lambda: life.scores_of(entrant), rules.explore)
