"""A first pass over the folder: how it is read, which ids it has, and how many rows each id has."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from recausal.data.folders import Part
from recausal.data.ids import Vocabulary
from recausal.data.log import (
    ROLES,
    Kind,
    check_kind,
    id_notes,
    left_out_note,
    log_roles,
    read_columns,
    settle_kind,
)
from recausal.data.roles import ITEM, OUTCOME, TIME, USER, find_roles
from recausal.data.tables import Table, read_parts, read_table
from recausal.data.values import first, is_text
from recausal.parallel.pool import Pool

Chunk = Sequence[Part]
_MERGED_AT_ONCE = 8
_EXAMPLES = 9  # distinct values; a column with so many holds no flags


@dataclass(frozen=True)
class Layout:
    """What only the whole log can settle. With it, any of its rows can be read on their own."""

    name: str
    roles: dict[str, str]
    kind: Kind
    only_positive: bool = False  # whether some rows are no events

    @property
    def as_given(self) -> dict[str, Any]:
        """The roles, so that none is looked for again."""
        return {role: self.roles.get(role, "none") for role in ROLES}

    def read(self, chunk: Chunk) -> pl.DataFrame:
        table = _table_of(chunk, list(self.roles.values()))
        return (
            table.frame.filter(table.numbers(self.roles[OUTCOME]) > 0) if self.only_positive else table.frame
        )


@dataclass(frozen=True)
class Survey:
    layout: Layout
    users: Vocabulary
    items: Vocabulary
    user_rows: np.ndarray
    item_rows: np.ndarray
    notes: list[str]


def chunks_of(parts: Sequence[Part], count: int) -> list[list[Part]]:
    """At most `count` equal runs of the rows. Large files are cut, and small ones joined."""
    size = -(-sum(len(part.rows) for part in parts) // count)
    chunks, room = list[list[Part]](), 0
    for part in parts:
        rows = part.rows
        while rows:
            if not room:
                chunks.append([])
                room = size
            taken, rows = rows[:room], rows[room:]
            chunks[-1].append(replace(part, rows=taken))
            room -= len(taken)
    return chunks


def head_of(parts: Sequence[Part]) -> Table:
    """Enough rows to recognise the columns by."""
    return read_table(read_parts([replace(parts[0], rows=parts[0].rows[:1000])]))


def _table_of(chunk: Chunk, columns: Sequence[str]) -> Table:
    """`columns` are as a `Table` names them, which may add a space to the stored name."""
    stored = [name if name in chunk[0].schema else name.removesuffix(" ") for name in columns]
    return read_table(read_parts(chunk, stored))


def survey(pool: Pool, chunks: Sequence[Chunk], given: Mapping[str, str | None], kind: str | None) -> Survey:
    """Every cell is checked here, where an error can still name its file and row."""
    check_kind(kind)
    head = head_of(chunks[0])
    named = find_roles(head, ROLES, given)
    others = [column for column in head.frame.columns if column not in named.values()]
    if OUTCOME not in named and others:  # one of them may turn out to hold only 0 and 1
        examples = pl.concat(pool.map(_examples, [(chunk, others) for chunk in chunks]))
        head = replace(head, frame=head.frame[np.zeros(len(examples), int)].with_columns(examples))
    roles = log_roles(head, kind, (), given)

    checked = list(pool.keep(_checked_counts, [(chunk, roles) for chunk in chunks], 1))
    outcomes = np.concatenate([report for report, _ in checked]) if OUTCOME in roles else None
    chosen, notes = settle_kind(head, roles, outcomes, kind, explain=True)
    layout = Layout(
        head.name, roles, chosen, chosen == "events" and outcomes is not None and outcomes.min() <= 0
    )
    if layout.only_positive:
        checked = list(pool.keep(_event_counts, [(chunk, layout) for chunk in chunks], 1))
    counts = [handle for _, (handle,) in checked]
    while len(counts) > 1:
        groups = [tuple(counts[at : at + _MERGED_AT_ONCE]) for at in range(0, len(counts), _MERGED_AT_ONCE)]
        counts = [handle for _, (handle,) in pool.keep(_merged, groups, 1)]
    (users, user_rows), (items, item_rows) = pool.map(_numbered, [(counts[0], side) for side in (0, 1)])
    if layout.only_positive:
        total = sum(len(part.rows) for chunk in chunks for part in chunk)
        notes.append(left_out_note(roles[OUTCOME], total - int(user_rows.sum())))
    return Survey(layout, users, items, user_rows, item_rows, notes + id_notes(users, items))


def _examples(chunk: Chunk, columns: list[str]) -> pl.DataFrame:
    """Some distinct values of each column: all of them, if they are few."""
    examples = []
    for column in columns:
        values = _table_of(chunk, [column]).frame.to_series()
        values = values.head(1) if values.dtype.is_nested() else values.unique(maintain_order=True)
        examples.append(values.gather(np.arange(_EXAMPLES) % len(values)))
    return pl.DataFrame(examples)


def _checked_counts(chunk: Chunk, roles: dict[str, str]) -> tuple[Any, list[pl.DataFrame]]:
    """Outcomes that show the kind of log as all of them would, and the ids' counts."""
    table = _table_of(chunk, list(roles.values()))
    for role, column in roles.items():
        cells = table.frame[column]
        if role in (USER, ITEM, TIME) or not is_text(cells):
            continue
        if (commas := cells.cast(pl.String).str.contains(",", literal=True)).any():
            problem = "has a comma, whose meaning one block cannot tell. Store the column as numbers."
            raise table.error(column, first(commas), problem)
    users, items, details = read_columns(table, roles)
    telling = None
    if (outcome := details.get(OUTCOME)) is not None:
        telling = outcome[[outcome.argmin(), outcome.argmax(), ((outcome != 0) & (outcome != 1)).argmax()]]
    return telling, [_counts(users), _counts(items)]


def _event_counts(chunk: Chunk, layout: Layout) -> tuple[None, list[pl.DataFrame]]:
    frame = layout.read(chunk)
    return None, [_counts(frame[layout.roles[role]]) for role in (USER, ITEM)]


def _counts(ids: pl.Series) -> pl.DataFrame:
    return ids.alias("id").value_counts(name="rows").cast({"rows": pl.Int64})


def _merged(*counts: list[pl.DataFrame]) -> tuple[None, list[pl.DataFrame]]:
    return None, [pl.concat(side).group_by("id").sum() for side in zip(*counts, strict=True)]


def _numbered(counts: list[pl.DataFrame], side: int) -> tuple[Vocabulary, np.ndarray]:
    ids, rows = counts[side].get_columns()
    vocabulary = Vocabulary.of(ids)
    return vocabulary, np.bincount(vocabulary.rows(ids), rows.to_numpy()).astype(np.int64)
