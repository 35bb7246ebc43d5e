"""What the filter-bubble measures must know besides the lists: categories, histories, targets and groups."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from recausal.data.ids import Vocabulary
from recausal.data.log import Log
from recausal.data.roles import ITEM, OUTCOME, USER, find_roles, listed, option, with_defaults
from recausal.data.tables import Table, TableLike, fold, read_table
from recausal.errors import InputError, suggestion
from recausal.evaluation.category_columns import choose_columns
from recausal.evaluation.groups import Groups, by_values, read_groups
from recausal.evaluation.metrics import BUBBLES

if TYPE_CHECKING:
    from recausal.data.categories import Categories
    from recausal.models.recommender import Recommender

# The metrics that each argument serves.
_SERVES = {
    "category": tuple(family for family in BUBBLES if family != "isolation"),
    "history": ("majority", "distance"),
    "target_category": ("target", "w-ndcg"),
    "user_groups": ("isolation", "distance"),
    "target_group": ("distance",),
}


@dataclass(frozen=True)
class BubbleFacts:
    """Users are the test's. A part that no metric asked for is None."""

    items: Vocabulary | None = None
    membership: Any = None  # `items` x categories, and an empty row for any other item
    history: Any = None  # users x categories: how many of their past items are in each
    target: np.ndarray | None = None  # each user's category, or -1
    group: np.ndarray | None = None  # each user's, or -1
    target_group: np.ndarray | None = None  # the one that each group's users would move to, or -1
    notes: list[str] = field(default_factory=list)

    def categories_of(self, items: Vocabulary) -> Any:
        assert self.items is not None
        return self.membership[self.items.rows(items.ids())]


def read_bubble_facts(
    families: Collection[str],
    given: Mapping[str, Any],
    table: Table,
    test: Log,
    features: dict[str, TableLike | None],
    models: list[Recommender],
) -> BubbleFacts:
    """`given` has the arguments in `_SERVES`. The first model that knows a thing tells it for all."""
    needed = {name: [each for each in served if each in families] for name, served in _SERVES.items()}
    for name, served in _SERVES.items():
        if given[name] is not None and not needed[name]:
            wanted = " or ".join(f"{family}@10" for family in served)
            raise InputError(f"{option(name)} is for {wanted}. Ask for that with metrics= (--metric).")
    for name, what in (("target_category", "a category"), ("user_groups", "a column that groups the users")):
        if needed[name] and given[name] is None:
            raise InputError(f"The metric {needed[name][0]} needs {what}. Name it with {option(name)}.")
    facts = BubbleFacts()
    if needed["category"]:
        items, categories = _read_categories(features[ITEM], test, models)
        target, columns = None, given["category"]
        if needed["target_category"]:
            target = _read_targets(given["target_category"], test, categories)
            aimed = [categories.columns[at] for at in np.unique(target[target >= 0])]
        chosen = choose_columns(categories.columns, columns)
        if target is not None and not set(aimed) <= set(chosen):
            if columns is not None:
                raise InputError(
                    f"The target is not a category of {listed(chosen)}. Leave out {option('category')}."
                )
            chosen = list(dict.fromkeys(aimed))
        kept = np.flatnonzero(np.isin(categories.columns, chosen))
        membership = categories.membership[:, kept].astype(np.float64)
        membership.eliminate_zeros()
        membership.resize((len(items) + 1, len(kept)))
        facts = BubbleFacts(
            items,
            membership,
            target=None if target is None else np.where(target < 0, -1, kept.searchsorted(target)),
            notes=[f"Categories are the {len(kept):,} of {listed(chosen)}; see {option('category')}."],
        )
    if needed["history"]:
        facts = replace(facts, history=_read_history(given["history"], test, models, facts))
    if needed["user_groups"]:
        labels, group = _read_user_groups(str(given["user_groups"]), table, test, features[USER], models)
        facts.notes.append(f"The groups of users are {listed(labels)}.")
        aims = _target_groups(given["target_group"], labels) if needed["target_group"] else None
        facts = replace(facts, group=group, target_group=aims)
    return facts


def _read_categories(
    source: TableLike | None, test: Log, models: list[Recommender]
) -> tuple[Vocabulary, Categories]:
    from recausal.data.categories import Categories
    from recausal.data.features import read_features

    if source is not None:
        features = read_features(source, "item", id_column=test.roles[ITEM])
        items = Vocabulary.of(features.ids)
        items.require_any(ids := test.items.ids(), items.rows(ids), "test item")
        return items, Categories.of(features.encoder, features.aligned(items))
    for model in models:
        if model._state.inputs.item_features is not None:
            return model.items, model.categories
    raise InputError(f"These metrics need the items' categories. Give them with {option('item_features')}.")


def _read_targets(source: Any, test: Log, categories: Categories) -> np.ndarray:
    from recausal.data.features import one_row_each

    if isinstance(source, int) or (isinstance(source, str) and not os.path.isfile(source)):  # noqa: PTH113
        return np.full(len(test.users), categories.find(str(source)))
    table = read_table(source, "target_category")
    key = find_roles(table, (USER,), with_defaults(table, {USER: None}, test.roles), (USER,))[USER]
    others = [column for column in table.frame.columns if column != key]
    names = table.frame[others[0] if len(others) == 1 else table.column("category")].cast(pl.String)
    one_row_each(table, key)
    ids, target = table.ids(key), np.full(len(test.users) + 1, -1)
    test.users.require_any(ids, rows := test.users.rows(ids), USER)
    numbers = {name: categories.find(name) for name in names.drop_nulls().unique().sort() if name}
    target[rows] = [numbers.get(name, -1) for name in names]
    return target[:-1]


def _read_history(source: TableLike | None, test: Log, models: list[Recommender], facts: BubbleFacts) -> Any:
    from recausal.models.seen import Seen

    if source is not None:
        table = read_table(source, "history")
        roles = find_roles(table, (USER, ITEM), with_defaults(table, {USER: None, ITEM: None}, test.roles))
        responded = _responded(table, roles, test)
        user_ids, item_ids = table.ids(roles[USER]), table.ids(roles[ITEM])
        test.users.require_any(user_ids, user := test.users.rows(user_ids), USER)
        items = Vocabulary.of(item_ids)
        had = (user >= 0) & responded
        user, item = user[had], items.rows(item_ids)[had]
    elif models:
        items, rows = models[0].items, models[0].users.rows(test.users.ids())
        user, item = models[0].seen.pairs(rows % (len(models[0].users) + 1))
    else:
        raise InputError(
            "A table of lists does not show what its users had before. Give that log with "
            f"{option('history')}."
        )
    return Seen.of(user, item, len(test.users)).matrix(len(items)) @ facts.categories_of(items)


def _responded(history: Table, ids: Mapping[str, str], test: Log) -> np.ndarray | bool:
    """An impression that drew no response is no part of a history, here as in a model."""
    given = with_defaults(history, {**ids, OUTCOME: None}, test.roles)
    if (column := find_roles(history, (USER, ITEM, OUTCOME), given).get(OUTCOME)) is None:
        return True
    outcome = history.numbers(column, allow_missing=True)
    return outcome == 1 if np.isin(outcome, (0, 1)).all() else True


def _read_user_groups(
    name: str, table: Table, test: Log, features: TableLike | None, models: list[Recommender]
) -> tuple[list[str], np.ndarray]:
    groups = None
    if features is None and fold(name) not in map(fold, table.frame.columns):
        groups = next(filter(None, (_kept_groups(name, test, model) for model in models)), None)
    if groups is None:
        groups = read_groups(name, table, test, {USER: features, ITEM: None}, None, "user_groups")
    labels = [label for label in groups if label not in ("(others)", "(missing)")]
    group = np.full(len(test.users), -1)
    for number, label in enumerate(labels):
        users = test.user[groups[label]]
        if (twice := users[group[users] >= 0]).size:
            raise InputError(
                f"{name!r} has several values for the user {test.users.ids(twice[:1])[0]!r}. Give "
                f"{option('user_groups')} a column with one for each user."
            )
        group[users] = number
    if len(labels) < 2:
        raise InputError(f"{name!r} does not divide the test's users. Give {option('user_groups')} another.")
    return labels, group


def _kept_groups(name: str, test: Log, model: Recommender) -> Groups | None:
    """From a category among the model's own user features."""
    if (kept := model._state.inputs.user_features) is None:
        return None
    own = [at for at, column in enumerate(kept.encoder.sources) if fold(column) == fold(name)]
    column = next((each for each in kept.encoder.columns if fold(each.column) == fold(name)), None)
    if column is None or column.kind != "category":
        return None
    rows = model.users.rows(test.users.ids())
    known = np.flatnonzero((rows >= 0) & (rows < kept.matrix.shape[0]))
    place, level = kept.matrix[rows[known]][:, own].nonzero()
    values = pl.Series(name, dtype=pl.String).extend_constant(None, len(rows))
    return by_values(values.scatter(known[place], pl.Series(column.levels).gather(level)).gather(test.user))


def _target_groups(name: object, labels: list[str]) -> np.ndarray:
    if name is None:
        if len(labels) > 2:
            raise InputError(
                f"distance needs the group that users would move to. Name one of {listed(labels)} with "
                f"{option('target_group')}."
            )
        return np.array([1, 0])
    spelt = [label.casefold() for label in labels]
    if str(name).casefold() not in spelt:
        raise InputError(f"There is no group {name!r}. {suggestion(str(name), labels)}")
    target = labels.index(name) if name in labels else spelt.index(str(name).casefold())
    return np.where(np.arange(len(labels)) == target, -1, target)
