"""Cuts a folder into shards of whole lists, wherever its files begin and end."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from os import PathLike
from pathlib import Path

import numpy as np
import polars as pl

from recausal.audit.reading.expressions import sample_stride, text_kind
from recausal.audit.reading.request import Request, Source, folder_digest
from recausal.audit.reading.sightings import LIST, Plan, Sightings, number_lists, sightings_in
from recausal.data.folders import Part, parquet_parts
from recausal.data.ids import Vocabulary
from recausal.data.tables import Table, read_parts, read_table
from recausal.errors import InputError
from recausal.parallel.local import spans
from recausal.parallel.pool import Pool

SHARD_ROWS = 500_000
_MOST_READ = 10  # times that many rows, to collect a shard's lists
_USUAL_SHOWN = 10  # items in a list, to guess how much a catalogue adds


@dataclass(frozen=True)
class Shard:
    parts: list[Part]  # runs of rows, in which other shards' lists may lie too
    labels: pl.Series  # of its own lists
    numbers: np.ndarray  # theirs in the whole log


@dataclass(frozen=True)
class Reader:
    request: Request
    plan: Plan
    columns: list[str]  # as the files name them

    def table(self, parts: Sequence[Part]) -> Table:
        return read_table(read_parts(parts, self.columns))

    def sightings(self, shard: Shard) -> Sightings:
        table = self.table(shard.parts)
        if not (own := Vocabulary.of(shard.labels).rows(self.plan.labels(table)) >= 0).all():
            table = table.take(np.flatnonzero(own))
        return sightings_in(table, self.request, self.plan)


def open_folder(folder: str | PathLike[str], pool: Pool) -> Source:
    """A source whose table has the folder's columns and parts, and none of its rows."""
    parts = parquet_parts(folder)
    if not parts[0].rows:
        read_table(folder)  # says that there are none
    empty = Table(pl.DataFrame(schema=parts[0].schema), parts[0].folder, parts=tuple(parts))
    return Source(read_table(empty, allow_empty=True), Path(folder), folder_digest(parts, pool))


def cut(request: Request, pool: Pool) -> tuple[Reader, list[Shard]]:
    """How to read the request's folder, and its shards. Neither depends on the pool."""
    head = request.sources[0].table
    plan, catalogue = Plan.of(head, request), request.catalogue
    inputs = [name for name in head.frame.columns if _is_among(head, name, plan.used)]
    texts = [name for name in inputs if head.frame[name].dtype == pl.String]
    needed = [*inputs, *plan.keys, *plan.roles.values()]
    needed += [name for name in head.frame.columns if catalogue and catalogue.table.has(name)]

    def reader(names: list[str]) -> Reader:
        stored = zip(head.frame.columns, head.parts[0].schema, strict=True)
        return Reader(
            replace(request, sources=()), plan, [theirs for ours, theirs in stored if ours in names]
        )

    rows = _Rows(head.parts)
    growth = max(1, len(catalogue.table) // _USUAL_SHOWN) if catalogue else 1
    runs = spans(rows.count, max(SHARD_ROWS // growth, SHARD_ROWS // 500, 1))
    indexer, stride = pool.share(reader([*plan.keys, *texts])), sample_stride(rows.count)
    tasks = [(indexer, rows.between(run.start, run.stop), run.start, texts, stride) for run in runs]
    found, samples = [], []
    for number, (lists, sample) in enumerate(pool.in_order(_index, tasks), 1):
        found.append(lists.with_columns(run=number))
        samples.append(sample)
        if number.bit_count() == 1:  # so that scattered lists are refused before their index fills the memory
            _shards(rows, pl.concat(found))
    shards = _shards(rows, pl.concat(found))
    kinds = {name: text_kind(pl.concat(sample[name] for sample in samples)) for name in texts}
    expressions = {name: replace(each, in_pieces=True) for name, each in plan.expressions.items()}
    plan = replace(
        plan,
        expressions=expressions,
        text_kinds=kinds,
        single_choices=sum(len(s.labels) for s in shards) == rows.count,
    )
    return reader(needed), shards


def _is_among(table: Table, column: str, names: Sequence[str]) -> bool:
    return any(table.has(name) and table.column(name) == column for name in names)


class _Rows:
    """The rows of all parts, numbered through."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self.parts, self.starts = parts, [0, *accumulate(len(part.rows) for part in parts)]
        self.count = self.starts[-1]

    def between(self, start: int, stop: int) -> list[Part]:
        first, last = (bisect_right(self.starts, row) - 1 for row in (start, stop - 1))
        return [
            replace(part, rows=part.rows[max(start - offset, 0) : stop - offset])
            for part, offset in zip(self.parts[first : last + 1], self.starts[first : last + 1], strict=True)
        ]


def _index(
    reader: Reader, parts: list[Part], start: int, texts: list[str], stride: int
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Where each list lies in a run of rows, and the run's share of a sample of the text columns."""
    table = reader.table(parts)
    label, row = reader.plan.labels(table), pl.col("row")
    rows = pl.DataFrame({LIST: label, "list": number_lists(label), "row": np.arange(len(label)) + start})
    lists = rows.group_by("list", maintain_order=True).agg(
        pl.col(LIST).first(), start=row.min(), stop=row.max() + 1, rows=pl.len()
    )
    return lists, table.frame.select(texts).gather_every(stride, -start % stride)


def _shards(rows: _Rows, index: pl.DataFrame) -> list[Shard]:
    """Each list goes to one of the runs that hold rows of it, and that shard reads the rest of it too."""
    together = (index["stop"] - index["start"] == index["rows"]).all()
    index = index.with_columns(list=number_lists(index[LIST], together))
    holders = pl.col("run")
    owners = index.group_by("list").agg(owner=holders.get(pl.col("list").first() % holders.len()))
    shards = []
    for own in index.join(owners, "list").sort("owner", "list", "run").partition_by("owner"):
        runs = own.group_by("run").agg(pl.col("start").min(), pl.col("stop").max()).sort("run")
        if (runs["stop"] - runs["start"]).sum() > _MOST_READ * SHARD_ROWS:
            raise InputError(
                f"The rows of each list are scattered over {rows.parts[0].folder}, which is too large to "
                "read at once. Write it sorted or partitioned by list. If list ids start again in each file, "
                "give more columns as list_id= (--list-id)."
            )
        parts = [part for _, start, stop in runs.iter_rows() for part in rows.between(start, stop)]
        lists = own.unique("list", keep="first", maintain_order=True)
        shards.append(Shard(parts, lists[LIST].rechunk(), lists["list"].to_numpy()))
    return shards
