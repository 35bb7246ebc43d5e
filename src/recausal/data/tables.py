"""Any table that a user brings, as one Polars frame that can say where a bad value lies."""

import os
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, TypeAlias, Union

import narwhals as nw
import numpy as np
import polars as pl
from narwhals.typing import IntoFrame

from recausal.data import values
from recausal.data.folders import Part, is_folder, parquet_parts
from recausal.data.formats import check_format, read_file, write_table
from recausal.data.ids import faulty_id, to_series
from recausal.data.layout import check_distinct, check_width
from recausal.data.memory import ADVICE, check_fits
from recausal.errors import InputError, suggestion

__all__ = ["Backend", "Table", "TableLike", "as_backend", "check_format", "fold", "read_table", "write_table"]

Backend: TypeAlias = Literal["polars", "pandas", "pyarrow"]
Parser: TypeAlias = Callable[[pl.Series], pl.Series]
TableLike: TypeAlias = Union[str, os.PathLike[str], "Table", IntoFrame]


def fold(name: str) -> str:
    """A column name without its case, spacing and punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


@dataclass(frozen=True, eq=False)
class Table:
    """A user's table. The columns of a text file stay text until they are asked for as something else."""

    frame: pl.DataFrame = field(repr=False)
    name: str
    backend: Backend = "polars"
    notes: tuple[str, ...] = ()
    places: pl.Series | None = field(default=None, repr=False)
    unit: str = "row"
    parts: tuple[Part, ...] = field(default=(), repr=False)  # of a folder, in the order of its rows
    semicolons: bool = False  # which spreadsheets write where 1.234 is a whole number

    def __len__(self) -> int:
        return self.frame.height

    @property
    def headerless(self) -> bool:
        """Whether the columns have only the numbers that this reader, pandas or Polars gives them."""
        return all(re.fullmatch(r"(column_)?\d+", column) for column in self.frame.columns)

    def as_named(self) -> pl.DataFrame:
        """`frame` to hand back, without what `_literal` added to its names."""
        return _renamed(self.frame, [re.sub(r"^(\^.*\$) $", r"\1", name) for name in self.frame.columns])

    def has(self, name: str | None) -> bool:
        """Whether a column has this name, in any case or spacing."""
        return name is not None and fold(name) in map(fold, self.frame.columns)

    def column(self, name: str) -> str:
        """The column that a user means by `name`."""
        name, columns = _literal(str(name)), self.frame.columns
        if name in columns:
            return name
        matches = [column for column in columns if fold(column) in (fold(name), f"column{name}")]
        if len(matches) > 1:
            raise InputError(f"{self.name}: {name!r} could be any of {matches}. Type the name exactly.")
        if not matches:
            raise InputError(f"{self.name} has no column {name!r}. {suggestion(name, columns)}")
        return matches[0]

    def place(self, row: int) -> str:
        """Where the user finds a row of `frame`, such as "line 12"."""
        if self.parts:
            row = int(row if self.places is None else self.places[int(row)] - 1)
            for part in self.parts:
                if row < len(part.rows):
                    return f"{part.name}, row {part.rows[row] + 1}"
                row -= len(part.rows)
        if self.places is not None:
            return f"{self.unit} {self.places[int(row)]}"
        return f"index {row}" if self.unit == "index" else f"{self.unit} {row + 1}"

    def take(self, rows: np.ndarray) -> "Table":
        """These rows, which errors still find in the user's file."""
        places = pl.Series(rows + (self.unit != "index")) if self.places is None else self.places.gather(rows)
        return replace(self, frame=self.frame[rows], places=places)

    def locate(self, row: int) -> str:
        """The table and the place of a row, such as "log.csv, line 12"."""
        return f"{self.name}, {self.place(row)}"

    def error(self, column: str, row: int, problem: str) -> InputError:
        """An error about one cell. `problem` follows the cell's value and says what to do."""
        cell = self.frame[column].slice(int(row), 1).to_list()[0]
        shown = "an empty cell" if cell is None else repr(cell)
        shown = shown if len(shown) <= 60 else f"{shown[:57]}..."
        return InputError(f"{self.locate(row)}, column {column!r}: {shown} {problem}")

    def parsed(self, column: str, parse: Parser) -> pl.Series:
        """A column through one of the parsers in `values`."""
        try:
            if self.semicolons:
                values.refuse_grouping_points(self.frame[column])
            return parse(self.frame[column])
        except values.AmbiguousValue as doubt:
            raise self.error(column, doubt.row, str(doubt)) from None

    def numbers(
        self, column: str, *, allow_missing: bool = False, parse: Parser = values.parse_numbers
    ) -> np.ndarray:
        """A column as finite float64, with NaN for gaps if they are allowed. It may be read-only."""
        column = self.column(column)
        numbers = self.parsed(column, parse).to_numpy()
        if not (good := np.isfinite(numbers)).all():
            if allow_missing:
                good |= values.gaps(self.frame[column]).to_numpy()
            if not good.all():
                problem = f"is not a finite number{_others(~good)}. Correct the value or remove the row."
                raise self.error(column, int(good.argmin()), problem)
        return numbers

    def times(self, column: str) -> np.ndarray:
        """A column as int64 in the same order as its times."""
        column = self.column(column)
        times = self.parsed(column, values.parse_times)
        if times.has_nulls():
            bad = times.is_null().to_numpy()
            problem = f"is not a time{_others(bad)}. Write a number or a date such as 2024-01-31 18:30:00."
            raise self.error(column, int(bad.argmax()), problem)
        return times.to_numpy()

    def ids(self, column: str) -> pl.Series:
        """A column of ids, unchanged."""
        column = self.column(column)
        if fault := faulty_id(self.frame[column]):
            raise self.error(column, *fault)
        return self.frame[column]


def _others(bad: np.ndarray) -> str:
    count = int(bad.sum())
    return f" (the first of {count:,} such rows)" if count > 1 else ""


def read_table(
    source: TableLike, name: str = "table", *, columns: Sequence[str] | None = None, allow_empty: bool = False
) -> Table:
    """Read a file, a folder of Parquet files or a frame.

    `name` stands for a frame in messages; `columns` names a headerless file's.
    """
    if isinstance(columns, str):
        columns = [column.strip() for column in columns.split(",")]
    if isinstance(source, Table):
        table = source
    elif is_folder(source):
        table = read_parts(parquet_parts(source))
    elif isinstance(source, str | os.PathLike):
        path = Path(os.path.expanduser(source))  # noqa: PTH111 (Path.expanduser raises on "~name.csv")
        try:
            content = read_file(path, columns)
        except MemoryError:
            raise InputError(f"The memory ran out in reading {path.name}. {ADVICE}") from None
        table = Table(content.frame, path.name, "polars", content.notes, content.places, content.unit)
        table = replace(table, semicolons=content.semicolons)
    else:
        table = _from_frame(source, name)
    check_width(table.name, table.frame.width)
    if table.frame.is_empty() and not allow_empty:
        raise InputError(f"{table.name} has no rows of data. Check the query or export that made it.")
    table = table if columns is None else _named(table, list(columns))
    if (names := [_literal(column) for column in table.frame.columns]) != table.frame.columns:
        check_distinct(table.name, names)
        table = replace(table, frame=_renamed(table.frame, names))
    return table


def read_parts(parts: Sequence[Part], columns: Sequence[str] | None = None) -> Table:
    """Some or all of a folder's parts, and of its columns."""
    rows = sum(len(part.rows) for part in parts)
    check_fits(parts[0].folder, rows * parts[0].row_bytes(columns), rows)
    frame = pl.concat([part.read(columns) for part in parts], rechunk=False)
    return Table(frame, parts[0].folder, parts=tuple(parts))


def _literal(name: str) -> str:
    """Polars takes a name such as `^a$` for a pattern, unless something follows it."""
    return f"{name} " if name.startswith("^") and name.endswith("$") else name


def _renamed(frame: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    frame = frame.clone()
    frame.columns = names
    return frame


def _named(table: Table, columns: list[str]) -> Table:
    if not table.headerless:
        if set(map(fold, columns)) <= set(map(fold, table.frame.columns)):
            return table
        raise InputError(f"{table.name} already names its columns. Leave out columns= (--columns).")
    if len(columns) != table.frame.width:
        raise InputError(
            f"{table.name} has {table.frame.width} columns, but {len(columns)} names are given. Name each."
        )
    check_distinct(table.name, columns)
    return replace(table, frame=_renamed(table.frame, columns))


def _from_frame(source: Any, name: str) -> Table:
    if nw.dependencies.is_pandas_dataframe(source):
        # An index with a name holds data, often the ids.
        levels = [level for level in source.index.names if level is not None and level not in source.columns]
        flat = source.reset_index(levels) if levels else source
        names = [str(column) for column in flat.columns]
        check_width(name, len(names))
        check_distinct(name, names)
        columns = [to_series(flat.iloc[:, index]).alias(column) for index, column in enumerate(names)]
        return Table(pl.DataFrame(columns), name, "pandas", unit="index")
    try:
        frame = nw.from_native(source, pass_through=True)
        frame = frame.collect() if isinstance(frame, nw.LazyFrame) else frame
        if not isinstance(frame, nw.DataFrame):
            raise InputError(
                f"{name} is a {type(source).__name__}. Give a path, or a pandas, Polars or Arrow frame."
            )
        backend: Backend = "pyarrow" if nw.dependencies.is_pyarrow_table(source) else "polars"
        polars = frame.to_polars()
        objects = [to_series(column).alias(column.name) for column in polars if column.dtype == pl.Object]
        return Table(polars.with_columns(objects), name, backend, unit="index")
    except (pl.exceptions.PolarsError, nw.exceptions.NarwhalsError) as error:
        raise InputError(f"{name} cannot be read: {error}") from None


def as_backend(frame: pl.DataFrame, backend: str) -> Any:
    """`frame` as the kind of frame that the user gave."""
    if backend == "pyarrow":
        return frame.to_arrow()
    if backend != "pandas":
        return frame
    try:
        return frame.to_pandas()
    except ImportError:  # Polars converts through PyArrow, which pandas does not require.
        return nw.from_dict(
            {column.name: column.to_numpy() for column in frame}, backend="pandas"
        ).to_native()
