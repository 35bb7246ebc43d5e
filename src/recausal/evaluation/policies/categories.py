"""Marginalised weights (Saito and Joachims, ICML 2022): compare policies on an item's category alone."""

from typing import Any

import numpy as np
import polars as pl

from recausal.data.ids import Vocabulary
from recausal.data.roles import ITEM, find_roles, with_defaults
from recausal.data.tables import read_table
from recausal.errors import InputError
from recausal.evaluation.policies.crossfit import fitted_propensities
from recausal.evaluation.policies.policy import Choices
from recausal.evaluation.policies.rounds import Rounds, numbered
from recausal.evaluation.policies.sources import is_column, require_file


def category_weights(
    rounds: Rounds, source: Any, target: Choices, logger: Choices | None, estimator: Any, seed: int
) -> np.ndarray:
    """Without the logger's whole distribution, its probability of each category is estimated."""
    items, category = _read_categories(rounds, source)

    def of(ids: pl.Series) -> np.ndarray:
        return np.append(category, -1)[items.rows(ids)]

    own = of(rounds.ids(ITEM))
    if own.min() < 0:
        raise rounds.table.error(rounds.roles[ITEM], int(own.argmin()), "has no category. Give it one.")
    wanted = target.mass(of(target.items.ids()), own)
    if logger is None:
        return wanted / fitted_propensities(rounds, own, estimator, seed)
    return wanted / logger.mass(of(logger.items.ids()), own)


def _read_categories(rounds: Rounds, source: Any) -> tuple[Vocabulary, np.ndarray]:
    if is_column(rounds.table, source):
        table, ids, column = rounds.table, rounds.ids(ITEM), rounds.table.column(source)
    else:
        require_file(rounds.table, source, "category")
        table = read_table(source, "the category table")
        key = find_roles(table, [ITEM], with_defaults(table, {ITEM: None}, rounds.roles), [ITEM])[ITEM]
        if table.frame.width != 2:
            raise InputError(f"{table.name} has {table.frame.width} columns. Give two: item and category.")
        ids, column = table.ids(key), table.frame.drop(key).columns[0]
    items, codes = Vocabulary.of(ids), numbered(table.ids(column))
    item, category = items.rows(ids), np.empty(len(items), np.int64)
    category[item[::-1]] = codes[::-1]
    if (differs := category[item] != codes).any():
        raise table.error(column, int(differs.argmax()), "is a second category for its item. Keep one.")
    return items, category
