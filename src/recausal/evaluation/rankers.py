"""The two things that can be evaluated, a model and a table of scores, seen from one test log."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from recausal.data.ids import Vocabulary
from recausal.data.log import Log
from recausal.data.roles import ITEM, SCORE, USER, with_defaults
from recausal.data.sorting import pair_starts
from recausal.data.tables import Table
from recausal.evaluation.catalogue import place_in_catalogue
from recausal.evaluation.lists import Lists, top_of_catalogue
from recausal.evaluation.pairs import PairValues, read_scores
from recausal.evaluation.ranking import Placement, place

if TYPE_CHECKING:
    from recausal.models.recommender import Recommender

# A table that scores less of its users' test rows than this holds top-k lists, not scores with a few gaps.
FULL_COVERAGE = 0.9


class ModelRanker:
    """A model scores any pair, and can rank its whole catalogue."""

    covers_test = True
    comparable_across_users = True
    has_catalogue = True
    holds_lists = only_test = False
    longest_list = None

    def __init__(self, model: Recommender, test: Log, *, repeat: bool) -> None:
        self.model, self.test, self.repeat = model, test, repeat
        self.users, self.items, self.omits_training = model.users, model.items, not repeat
        self.user_rows = _rows_of(test.users, model.users, "test user")
        self.item_rows = _rows_of(test.items, model.items, "test item")
        self.on_outcome_scale = model.on_outcome_scale
        first = pair_starts(test.user, test.item)
        overlap = model.in_training(self.user_rows[test.user[first]], self.item_rows[test.item[first]])
        self.counts = {
            "unknown_users": int(np.sum(self.user_rows < 0)),
            "unknown_items": int(np.sum(self.item_rows < 0)),
            "pairs_in_training": int(np.sum(overlap)),
        }
        self.notes: list[str] = []
        if model.record.problem == "duration" and not model.on_outcome_scale:
            self.notes.append(
                "This model ranks by interest at any length, so raw watch times count against it. Test it on "
                "the quantiles that `diagnose --out` writes."
            )
        self.all_items = f"the catalogue of {len(model.items):,} items"
        self.all_items += "" if repeat else ", less those that the user had in training"

    @cached_property
    def scores(self) -> np.ndarray:
        """One per test row."""
        return self.score(self.test.user, self.test.item)

    @property
    def popularity(self) -> np.ndarray:
        """Of each test item: how many users had it in training."""
        return np.bincount(self.model.seen.indices, minlength=len(self.items) + 1)[self.item_rows]

    def score(self, user: np.ndarray, item: np.ndarray) -> np.ndarray:
        return self.model.score_rows(self.user_rows[user], self.item_rows[item])

    def lists(self, k: int) -> Lists:
        """Items that the test lacks are numbered after its own."""
        found = top_of_catalogue(self.model, self.user_rows, k, repeat=self.repeat)
        ids = self.items.ids()
        return replace(found, item=self.test.items.extended(ids).rows(ids)[found.item])

    def seen_from(self, test: Log) -> ModelRanker:
        return ModelRanker(self.model, test, repeat=self.repeat)

    def place_among_all(self, user: np.ndarray, item: np.ndarray) -> Placement:
        """Where the test's distinct relevant pairs stand in the catalogue."""
        return place_in_catalogue(self.model, self.user_rows, user, self.item_rows[item], repeat=self.repeat)


class TableRanker:
    """A table knows only its own pairs. Any other pair scores -inf."""

    has_catalogue = False
    all_items = "the user's list in the table"

    def __init__(self, table: Table, test: Log, *, repeat: bool = False) -> None:
        self.table, self.test, self.repeat = table, test, repeat
        given = with_defaults(table, {USER: None, ITEM: None}, test.roles)
        roles, column, score = read_scores(table, given)
        self._user_ids, item_ids = table.ids(roles[USER]), table.ids(roles[ITEM])
        user, self.items = test.users.rows(self._user_ids), Vocabulary.of(item_ids)
        if user.max() < 0:
            _rows_of(test.users, self.users, "test user")
        _rows_of(test.items, self.items, "test item")
        item = test.items.extended(self.items.ids()).rows(item_ids)
        self.score = PairValues.read(table, column, {USER: user, ITEM: item}, score, -np.inf)
        self._users = self.score.user

        self.scores = self.score(test.user, test.item)
        scored, lengths = self.scores > -np.inf, np.bincount(self._users, minlength=len(test.users))
        pairs = pair_starts(test.user, test.item)
        outside = len(self._users) - int(np.sum(scored & pairs))
        self.covers_test = bool(scored.sum() >= max(FULL_COVERAGE * np.sum(lengths[test.user] > 0), 1))
        self.holds_lists = outside > 0 and not self.covers_test
        self.only_test = not outside
        self.omits_training = self.holds_lists and not repeat
        self.longest_list = int(lengths.max())
        self.on_outcome_scale = self.comparable_across_users = SCORE in roles
        self.counts = {
            "users_without_list": int(np.sum(lengths == 0)),
            "unscored_pairs": int(np.sum(~scored & pairs)),
            "listed_outside_test": outside,
        }
        self.notes = [
            *table.notes,
            f"Items are ordered by the column {column!r} of {table.name}, "
            f"{'highest' if SCORE in roles else 'lowest'} first. "
            "A table does not show whether its model was trained on any of the test's pairs.",
        ]

    @cached_property
    def users(self) -> Vocabulary:
        return Vocabulary.of(self._user_ids)

    @property
    def popularity(self) -> np.ndarray:
        """Of each test item: its rows in the test, as a table does not show the training data."""
        return np.bincount(self.test.item)

    def lists(self, k: int) -> Lists:
        """Items that the test lacks are numbered after its own."""
        return Lists.top(self.score.user, self.score.item, self.score.values, k)

    def seen_from(self, test: Log) -> TableRanker:
        return TableRanker(self.table, test, repeat=self.repeat)

    def place_among_all(self, user: np.ndarray, item: np.ndarray) -> Placement:
        """Where the test's distinct relevant pairs stand in their users' lists."""
        at = self.score.find(user, item)
        relevant = np.zeros(len(self._users) + 1, dtype=bool)
        relevant[at] = True
        unlisted = user[at < 0]
        return place(
            np.append(self._users, unlisted),
            np.append(self.score.values, np.full(len(unlisted), -np.inf)),
            np.append(relevant[:-1], np.ones(len(unlisted), dtype=bool)),
        )


Ranker = ModelRanker | TableRanker


def _rows_of(asked: Vocabulary, known: Vocabulary, what: str) -> np.ndarray:
    ids = asked.ids()
    rows = known.rows(ids)
    known.require_any(ids, rows, what)
    return rows
