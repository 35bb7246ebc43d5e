"""A log of decisions: one row for each item that was shown, in the table's order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real

import numpy as np
import polars as pl
from scipy import sparse

from recausal.data.encoding import learn_column
from recausal.data.ids import Vocabulary
from recausal.data.log import MAX_OUTCOME
from recausal.data.roles import (
    ITEM,
    OUTCOME,
    POSITION,
    PROPENSITY,
    USER,
    RoleError,
    find_roles,
    listed,
    option,
    usual_column,
)
from recausal.data.tables import Table, fold
from recausal.errors import InputError

REWARD, LIST, CLUSTER = "reward", "list_id", "cluster"
MOST_SLOTS = 10_000
_ACTIONS = ("action", "actionid", "arm", "armid")


@dataclass(frozen=True, eq=False)
class Rounds:
    """Columns are read when first asked for, so that one which the job does not need cannot fail it."""

    table: Table
    roles: dict[str, str]
    reward: np.ndarray
    bounds: tuple[float, float]
    max_mean: float
    """The greatest mean reward that any item can have in any context."""
    context: tuple[str, ...]
    notes: list[str]

    def __len__(self) -> int:
        return len(self.table)

    def ids(self, role: str) -> pl.Series:
        if role not in self.roles:
            raise InputError(
                f"{self.table.name}: this needs the {role}, and no column is recognised as that among "
                f"{listed(self.table.frame.columns)}. Name it with {option(role)}."
            )
        return self.table.ids(self.roles[role])

    @cached_property
    def items(self) -> Vocabulary:
        return Vocabulary.of(self.ids(ITEM))

    @cached_property
    def item(self) -> np.ndarray:
        return self.items.rows(self.ids(ITEM))

    @cached_property
    def slot(self) -> np.ndarray:
        if POSITION in self.roles:
            return read_slots(self.table, self.roles[POSITION])
        return np.zeros(len(self), np.int32)

    @cached_property
    def lists(self) -> np.ndarray:
        return numbered(self.ids(LIST))

    @cached_property
    def cluster(self) -> np.ndarray | None:
        """None if rows are independent."""
        return numbered(self.ids(CLUSTER)) if CLUSTER in self.roles else None

    @cached_property
    def features(self) -> sparse.csr_array:
        """A constant, the slot and the context."""
        blocks = [sparse.csr_array(np.ones((len(self), 1), np.float32))]
        if self.slot.any():
            blocks.append(one_hot(self.slot, self.slot.max() + 1))
        for column in self.context:
            if isinstance(encoding := learn_column(self.table, column), str):
                self.notes.append(f"The context column {column!r} is left out: {encoding}.")
            else:
                blocks.append(encoding.encode(self.table))
        return sparse.hstack(blocks, format="csr")


def read_rounds(
    table: Table,
    given: Mapping[str, str | None],
    context: Sequence[str],
    reward_range: Sequence[float] | None,
    max_mean: float | None,
) -> Rounds:
    given = dict(given)
    cluster = given.pop(CLUSTER)  # It may be a column that has another role too.
    if given[REWARD] is None:
        taken = [table.column(name) for name in given.values() if name and name != "none"]
        try:
            given[REWARD] = usual_column(table, OUTCOME, taken)
        except RoleError as error:
            raise InputError(f"{error.problem} Choose the reward with {option(REWARD)}.") from None
    roles = find_roles(table, list(given), given, required=[REWARD])
    actions = [c for c in table.frame.columns if fold(c) in _ACTIONS and c not in roles.values()]
    if ITEM not in roles and given[ITEM] is None and len(actions) == 1:
        roles[ITEM] = actions[0]
    if cluster is None:
        cluster = roles.get(USER) or roles.get(LIST)
    if cluster and cluster != "none":
        roles[CLUSTER] = table.column(cluster)
    context = [table.column(column) for column in context]
    for role in (REWARD, ITEM, PROPENSITY):
        if roles.get(role) in context:
            raise InputError(
                f"{table.name}: {roles[role]!r} is the {role}, but context is what was known before the "
                f"choice. Take it out of {option('context')}."
            )
    reward = table.numbers(roles[REWARD])
    bounds = _bounds(table, roles[REWARD], reward, reward_range)
    described = ", ".join(f"{role} is {column!r}" for role, column in roles.items())
    notes = [*table.notes, f"Columns of {table.name}: {described}."]
    if max_mean is None:
        max_mean = bounds[1]
    elif isinstance(max_mean, Real) and max_mean > reward.mean():
        notes.append(f"Intervals assume that no item's mean reward exceeds {max_mean:g} in any context.")
    else:
        raise InputError(
            f"{option('max_mean')} must be a number above the log's mean reward, {reward.mean():.3g}, "
            f"not {max_mean!r}."
        )
    return Rounds(table, roles, reward, bounds, min(max_mean, bounds[1]), tuple(context), notes)


def _bounds(
    table: Table, column: str, reward: np.ndarray, declared: Sequence[float] | None
) -> tuple[float, float]:
    least, most = float(reward.min()), float(reward.max())
    try:
        low, high = (-MAX_OUTCOME, MAX_OUTCOME) if declared is None else map(float, declared)
    except (TypeError, ValueError):
        low = high = 0
    if not -MAX_OUTCOME <= low < high <= MAX_OUTCOME:
        raise InputError(f"{option('reward_range')} must be two finite numbers, low first, not {declared!r}.")
    if least < low or most > high:
        problem = f"is outside the rewards' range, {low:g} to {high:g}. Correct the value or the range."
        raise table.error(column, int(((reward < low) | (reward > high)).argmax()), problem)
    if declared is not None:
        return low, high
    # That every reward was the same does not show that no other is possible.
    return (least, most) if least < most else (min(least, 0.0), max(most, 0.0) if most else 1.0)


def read_slots(table: Table, column: str) -> np.ndarray:
    """Positions that count from 0 or from 1, as numbers from 0."""
    numbers = table.numbers(column)
    if (bad := (numbers < 0) | (numbers > MOST_SLOTS) | (numbers != np.floor(numbers))).any():
        problem = f"is not a position. Give whole numbers from 0 or 1, up to {MOST_SLOTS:,}."
        raise table.error(column, int(bad.argmax()), problem)
    return (numbers - min(numbers.min(), 1)).astype(np.int32)


def numbered(ids: pl.Series) -> np.ndarray:
    return Vocabulary.of(ids).rows(ids)


def one_hot(codes: np.ndarray, width: int) -> sparse.csr_array:
    places = codes.astype(np.int32), np.arange(len(codes) + 1, dtype=np.int32)
    return sparse.csr_array((np.ones(len(codes), np.float32), *places), shape=(len(codes), width))
