"""A number for every row and item: an array, or one column for each item."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from recausal.data.ids import Vocabulary
from recausal.data.roles import ITEM, listed
from recausal.errors import InputError
from recausal.evaluation.policies.policy import SUM_TOLERANCE, Choices, Policy, Rows
from recausal.evaluation.policies.rounds import Rounds
from recausal.parallel.local import spans

_CACHED_CELLS = 1 << 15  # A block this small is read from memory once, however many passes it gets.


@dataclass(frozen=True, eq=False)
class Wide:
    items: Vocabulary
    block: Callable[[Rows], np.ndarray]
    column: np.ndarray
    """Of each row's own item."""
    name: str

    @property
    def step(self) -> int:
        return max(1, _CACHED_CELLS // len(self.items))

    def own(self, span: slice, block: np.ndarray) -> np.ndarray:
        return block.ravel().take(np.arange(0, block.size, block.shape[1]) + self.column[span])


def read_wide(rounds: Rounds, source: str | np.ndarray, what: str) -> Wide:
    """An array has a column for each of the items 0, 1, 2...; in a pattern, `*` stands for the item."""
    table = rounds.table
    if isinstance(source, str):
        start, _, end = source.partition("*")
        names = [
            name
            for name in table.frame.columns
            if name.startswith(start) and name.removeprefix(start).endswith(end)
            if len(name) > len(start + end) and name not in rounds.roles.values()
        ]
        if not names:
            raise InputError(
                f"{table.name} has no columns like {source!r} among {listed(table.frame.columns)}. "
                "Write * where each column's name has the item's id."
            )
        ids = pl.Series([name[len(start) : len(name) - len(end)] for name in names])
        items, name = Vocabulary.of(ids), f"the columns {source!r}"
        columns = [table.numbers(names[at]) for at in np.argsort(items.rows(ids))]

        def block(rows: Rows) -> np.ndarray:
            return np.column_stack([column[rows] for column in columns])
    else:
        if source.ndim != 2 or len(source) != len(table) or source.dtype.kind not in "fiub":
            raise InputError(
                f"The {what} array has shape {source.shape} and type {source.dtype}. Give numbers, with "
                f"a row for each of the {len(table):,} rows of {table.name} and a column for each item. "
                "One number for each row belongs in a column of the table."
            )
        items, name = Vocabulary.of(pl.int_range(source.shape[1], eager=True)), f"the {what} array"

        def block(rows: Rows) -> np.ndarray:
            return np.asarray(source[rows], np.float64)

    column = items.rows(rounds.ids(ITEM))
    if column.min() < 0:
        problem = f"has no column in {name}, whose items are like {items.ids([0])[0]!r}. Give each item one."
        raise table.error(rounds.roles[ITEM], int(column.argmin()), problem)
    return Wide(items, block, column, name)


def wide_policy(rounds: Rounds, wide: Wide) -> Policy:
    chosen, ones = np.empty(len(rounds)), np.ones(len(wide.items))
    for span in spans(len(rounds), wide.step):
        block = wide.block(span)
        sums = block @ ones
        if not (block.min() >= 0 and np.abs(sums - 1).max() <= SUM_TOLERANCE):
            at = int(((block >= 0).all(axis=1) & (np.abs(sums - 1) <= SUM_TOLERANCE)).argmin())
            raise InputError(
                f"{rounds.table.locate(span.start + at)}: the probabilities in {wide.name} sum to "
                f"{sums[at]:g} and the least is {block[at].min():g}. They must sum to 1, with none below 0."
            )
        chosen[span] = wide.own(span, block)

    choices = Choices(wide.items, lambda rows: (wide.block(rows), slice(None)), wide.step)
    return Policy(chosen, wide.name, choices)
