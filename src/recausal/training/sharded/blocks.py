"""The log as blocks of consecutive users, or of items. Their bounds follow from the log alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from recausal.data.ids import Vocabulary
from recausal.data.log import read_log
from recausal.data.roles import ITEM, USER
from recausal.models.objective import Grouping, Rows
from recausal.models.row_loss import strength
from recausal.parallel.pool import Pool
from recausal.training.sharded.survey import Chunk, Layout, Survey

BLOCK_ROWS = 1_000_000
# Every block sends a piece to every other. Ray passes results of under 100 kB through the driver.
PIECE_ROWS = 16_000
_VECTOR_ROWS = 8  # a vector costs as much as a few rows


def block_count(rows: int) -> int:
    return min(math.ceil(rows / BLOCK_ROWS), math.ceil(math.sqrt(rows / PIECE_ROWS)))


def bounds(rows: np.ndarray, count: int) -> list[slice]:
    """At most `count` runs of ids, of about equal work."""
    work = (rows + _VECTOR_ROWS).cumsum()
    edges = np.unique([0, *np.searchsorted(work, work[-1] * np.arange(1, count) / count), len(rows)])
    return [slice(*edge) for edge in pairwise(edges.tolist())]


@dataclass(frozen=True)
class Block:
    """All rows of some users or items. That side is numbered from the block's first id."""

    user: np.ndarray
    item: np.ndarray
    outcome: np.ndarray | None  # for events, how many each row stands for
    users: slice
    items: slice

    @property
    def rows(self) -> Rows:
        user, item = (np.require(ids, np.int32, ["C", "W"]) for ids in (self.user, self.item))
        return Rows(user, item, *(ids.stop - ids.start for ids in (self.users, self.items)))


@dataclass(frozen=True)
class Tally:
    """Counts that add up over blocks of users. The arrays have an entry for each item."""

    repeats: int
    rows: np.ndarray
    cells: np.ndarray
    liked: np.ndarray  # rows with a positive outcome
    liked_outcome: np.ndarray  # their total
    low: float
    high: float

    @classmethod
    def of(cls, block: Block, given: int) -> "Tally":
        """`given` rows were read, of which a later rating may have replaced some."""
        rows, outcome = block.rows, np.ones(len(block.item)) if block.outcome is None else block.outcome
        every, cells, liked, total = (
            np.bincount(rows.item, weight, rows.item_count)
            for weight in (None, rows.opens_cell, outcome > 0, np.maximum(outcome, 0))
        )
        return cls(given - int(cells.sum()), every, cells, liked, total, outcome.min(), outcome.max())

    def __add__(self, other: "Tally") -> "Tally":
        sums = {name: value + getattr(other, name) for name, value in vars(self).items()}
        return replace(Tally(**sums), low=min(self.low, other.low), high=max(self.high, other.high))


@dataclass(frozen=True)
class Blocks:
    survey: Survey
    users: list[slice]
    items: list[slice]
    handles: list[Any]  # of the blocks of users
    tally: Tally


def deal(
    pool: Pool, chunks: Sequence[Chunk], survey: Survey, sampled: np.ndarray
) -> tuple[Blocks, pl.DataFrame]:
    """The blocks of users; and the rows of the `sampled` users (a mask), with row numbers for ids."""
    layout, users = survey.layout, bounds(survey.user_rows, len(chunks))
    ids = pool.share((survey.users, survey.items))
    tasks = [(chunk, layout, ids, users) for chunk in chunks]
    pieces = [handles for _, handles in pool.keep(_by_user, tasks, len(users))]
    gathered = [
        (layout, span, len(survey.items), sampled[span], *own)
        for span, own in zip(users, zip(*pieces, strict=True), strict=True)
    ]
    tally, handles, sample = None, [], []
    for (counts, rows), (handle,) in pool.keep(_user_block, gathered, 1):
        tally = counts if tally is None else tally + counts
        handles.append(handle)
        sample.append(rows)
    assert tally is not None
    return Blocks(survey, users, bounds(survey.item_rows, len(chunks)), handles, tally), pl.concat(sample)


def _dealt(ids: np.ndarray, spans: list[slice]) -> list[np.ndarray]:
    """The positions of each span's ids, in their order."""
    owner = np.repeat(np.arange(len(spans), dtype=np.int32), [span.stop - span.start for span in spans])[ids]
    grouping = Grouping.by(owner, owner, len(spans))
    return np.split(grouping.arrange(np.arange(len(ids), dtype=np.uint32)), grouping.indptr[1:-1])


def _by_user(
    chunk: Chunk, layout: Layout, ids: tuple[Vocabulary, Vocabulary], users: list[slice]
) -> tuple[Any, ...]:
    frame = layout.read(chunk)
    user, item = (
        pl.Series(column, known.rows(frame[column]))
        for known, column in zip(ids, (layout.roles[USER], layout.roles[ITEM]), strict=True)
    )
    frame = frame.with_columns(user, item).rechunk()
    return None, *(frame[rows] for rows in _dealt(user.to_numpy(), users))


def _user_block(
    layout: Layout, users: slice, item_count: int, sampled: np.ndarray, *pieces: pl.DataFrame
) -> tuple[tuple[Tally, pl.DataFrame], Block]:
    """Pieces come in the folder's order, so the rules for repeated pairs are those of one table."""
    frame = pl.concat(pieces)
    log = read_log(frame, layout.name, kind=layout.kind, **layout.as_given)
    block = Block(log.user, log.items.ids().to_numpy()[log.item], strength(log), users, slice(0, item_count))
    sample = frame.filter(sampled[frame[layout.roles[USER]].to_numpy() - users.start])
    return (Tally.of(block, len(frame)), sample), block


def pieces_by_item(block: Block, items: list[slice]) -> list[Block]:
    """A block of users as one piece for each block of items."""
    return [
        Block(
            block.user[rows] + block.users.start,
            block.item[rows] - span.start,
            None if block.outcome is None else block.outcome[rows],
            block.users,
            span,
        )
        for span, rows in zip(items, _dealt(block.item, items), strict=True)
    ]


def item_block(pieces: Sequence[Block]) -> Block:
    """Its rows are in the order of users, so those of one pair stay side by side."""
    user, item = (
        np.concatenate([each.user for each in pieces]),
        np.concatenate([each.item for each in pieces]),
    )
    outcomes = [each.outcome for each in pieces if each.outcome is not None]
    outcome = np.concatenate(outcomes) if outcomes else None
    return Block(user, item, outcome, slice(0, pieces[-1].users.stop), pieces[0].items)
