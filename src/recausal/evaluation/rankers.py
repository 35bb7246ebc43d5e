"""The two things that can be evaluated, a model and a table of scores, seen from one test log."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from recausal.data.ids import Vocabulary
from recausal.data.log import Log
from recausal.data.roles import ITEM, RANK, SCORE, USER, find_roles, listed, with_defaults
from recausal.data.sorting import pair_starts
from recausal.data.tables import Table
from recausal.errors import InputError
from recausal.evaluation.catalogue import place_in_catalogue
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
    holds_lists = False
    longest_list = None

    def __init__(self, model: Recommender, test: Log, *, repeat: bool) -> None:
        self.model, self.test, self.repeat = model, test, repeat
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
        self.all_items = f"the catalogue of {len(model.items):,} items"
        self.all_items += "" if repeat else ", less those that the user had in training"

    @cached_property
    def scores(self) -> np.ndarray:
        """One per test row."""
        return self.model.score_rows(self.user_rows[self.test.user], self.item_rows[self.test.item])

    def place_among_all(self, user: np.ndarray, item: np.ndarray) -> Placement:
        """Where the test's distinct relevant pairs stand in the catalogue."""
        return place_in_catalogue(self.model, self.user_rows, user, self.item_rows[item], repeat=self.repeat)


class TableRanker:
    """A table knows only its own pairs. Any other pair scores -inf."""

    has_catalogue = False
    all_items = "the user's list in the table, where an item that is not a positive of the test is a miss"

    def __init__(self, table: Table, test: Log) -> None:
        roles = find_roles(table, (USER, ITEM), with_defaults(table, {USER: None, ITEM: None}, test.roles))
        roles = find_roles(table, (USER, ITEM, SCORE), roles)
        if SCORE not in roles:
            roles = find_roles(table, (USER, ITEM, RANK), roles)
        if len(roles) < 3:
            raise InputError(
                f"{table.name} needs a column named 'score' (higher is better) or 'rank' (1 is best), "
                f"but has {listed(table.frame.columns)}. Rename the column that holds the predictions."
            )
        column = roles.get(SCORE) or roles[RANK]
        score = table.numbers(column) if SCORE in roles else -table.numbers(column)
        user_ids, item_ids = table.ids(roles[USER]), table.ids(roles[ITEM])
        user, items = test.users.rows(user_ids), Vocabulary.of(item_ids)
        if user.max() < 0:
            _rows_of(test.users, Vocabulary.of(user_ids), "test user")
        _rows_of(test.items, items, "test item")
        item = test.items.extended(items.ids()).rows(item_ids)

        self._width = len(test.items) + len(items)
        rows = np.flatnonzero(user >= 0)
        key = self._key(user[rows], item[rows])
        order = np.argsort(key)
        key, rows = key[order], rows[order]
        first = np.diff(key, prepend=-1) > 0
        if (clash := ~first & (np.diff(score[rows], prepend=0) != 0)).any():
            at = int(clash.argmax())
            earlier, later = sorted(rows[at - 1 : at + 1])
            problem = f"gives the pair at {table.place(earlier)} more than one score. Keep one row per pair."
            raise table.error(column, later, problem)
        # A last entry that matches nothing lets every look-up land inside the arrays.
        self._keys = np.append(key[first], np.iinfo(np.int64).max)
        self._scores = np.append(score[rows[first]], -np.inf)
        self._users = user[rows[first]]

        self.scores = self._scores[self._find(test.user, test.item)]
        scored, lengths = self.scores > -np.inf, np.bincount(self._users, minlength=len(test.users))
        pairs = pair_starts(test.user, test.item)
        outside = len(self._users) - int(np.sum(scored & pairs))
        self.covers_test = bool(scored.sum() >= max(FULL_COVERAGE * np.sum(lengths[test.user] > 0), 1))
        self.holds_lists = outside > 0 and not self.covers_test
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

    def place_among_all(self, user: np.ndarray, item: np.ndarray) -> Placement:
        """Where the test's distinct relevant pairs stand in their users' lists."""
        at = self._find(user, item)
        relevant = np.zeros(len(self._keys), dtype=bool)
        relevant[at] = True
        unlisted = user[at < 0]
        return place(
            np.append(self._users, unlisted),
            np.append(self._scores[:-1], np.full(len(unlisted), -np.inf)),
            np.append(relevant[:-1], np.ones(len(unlisted), dtype=bool)),
        )

    def _key(self, user: np.ndarray, item: np.ndarray) -> np.ndarray:
        return user.astype(np.int64) * self._width + item

    def _find(self, user: np.ndarray, item: np.ndarray) -> np.ndarray:
        key = self._key(user, item)
        at = np.searchsorted(self._keys, key)
        return np.where(self._keys[at] == key, at, -1)


Ranker = ModelRanker | TableRanker


def _rows_of(asked: Vocabulary, known: Vocabulary, what: str) -> np.ndarray:
    ids = asked.ids()
    rows = known.rows(ids)
    known.require_any(ids, rows, what)
    return rows
