"""Finding the table in a grid of text cells: titles above it, its header, empty rows."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import polars as pl

from recausal.data.values import DATE_LIKE, GAPS, first
from recausal.errors import InputError

MAX_COLUMNS = 20_000
SAMPLE_ROWS = 200
_MAX_TITLE_ROWS = 30
_VALUE = re.compile(rf"[+-]?[.,]?\d[\d.,]*(?:[eE][+-]?\d+)?$|{DATE_LIKE}|(?i:true|false)$")
_KEY_NAME = re.compile(r"(?i:(?:.*[_ ]|user|item)?id|name|title|user|item)|[a-zA-Z]*[a-z]I[dD]")
_RULE = re.compile(r":?-+:?")  # under a header, as SQL tools and Markdown write it
_FOOTER = re.compile(r"(?i)((grand )?totals?|sum):?|```")

Row = Sequence[str | None]


@dataclass(frozen=True)
class Content:
    """What a file holds, with each row's number there, from 1, in the `unit` that its user counts in."""

    frame: pl.DataFrame
    places: pl.Series | None = None
    unit: str = "row"
    notes: tuple[str, ...] = ()
    semicolons: bool = False


def check_width(name: str, width: int) -> None:
    if width > MAX_COLUMNS:
        raise InputError(
            f"{name} has {width:,} columns; the limit is {MAX_COLUMNS:,}. Keep only the columns you need."
        )


def unnamed(index: int) -> str:
    """The name of a column that the file does not name."""
    return f"column_{index + 1}"


def find_table(
    grid: pl.DataFrame, places: pl.Series, unit: str, name: str, columns: Sequence[str] | None
) -> Content:
    """The table in `grid`, whose empty cells are null and whose rows are numbered by `places`."""
    if all(column.has_nulls() for column in grid):
        filled = grid.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
        grid, places = grid.filter(filled), places.filter(filled)
    if grid.is_empty():
        raise InputError(f"{name} is empty. Export it again.")
    rows = grid.head(SAMPLE_ROWS).rows()
    top = _title_rows(rows, places)
    notes = (f"{name}: the table starts at {unit} {places[top]}; the text above it is ignored.",) * (top > 0)
    grid, places, rows = grid.slice(top), places.slice(top), rows[top:]
    used = [index for index, column in enumerate(grid) if column.count()]
    if columns is None:
        headed = _is_header(rows, f"{name}, {unit} {places[0]}")
    else:
        headed = [(cell or "").lower() for cell in rows[0][: len(columns)]] == [c.lower() for c in columns]
    if not headed:
        grid = grid[:, used[0] : used[-1] + 1]
        grid.columns = [unnamed(index) for index in range(grid.width)]
    else:
        header = [rows[0][index] for index in used]
        ruled = (
            len(rows) > 1
            and len(used) > 1
            and header[-1] is not None
            and all(_RULE.fullmatch(rows[1][at] or "") for at in used)
        )
        grid, places = grid[:, used].slice(1 + ruled), places.slice(1 + ruled)
        named = max(index for index, cell in enumerate(header) if cell) + 1
        if named < len(header):
            row = first(grid.to_series(named).is_not_null())
            raise InputError(
                f"{name}, {unit} {places[row]}: {grid[row, named]!r} lies beyond the {named} columns of the "
                "header. Name every column, and put quotes around values that contain the separator."
            )
        names = [cell or unnamed(index) for index, cell in enumerate(header)]
        check_distinct(name, names)
        grid.columns = names
    _refuse_footer(grid, places, unit, name)
    return Content(grid, places, unit, notes)


def check_distinct(name: str, columns: Sequence[str]) -> None:
    seen = set()
    for column in columns:
        if column in seen:
            raise InputError(
                f"{name} has two columns named {column!r}. Keep one header row of distinct names."
            )
        seen.add(column)


def _is_value(cell: str | None) -> bool:
    """Whether a cell is a number, date or truth value, which few columns are named."""
    return cell is not None and _VALUE.match(cell) is not None


def _title_rows(rows: Sequence[Row], places: pl.Series) -> int:
    """How many rows lie above the header: the first row of words that spans the columns in use."""
    body = rows[len(rows) // 2 :]
    used = [index for index in range(len(rows[0])) if sum(bool(row[index]) for row in body) * 2 > len(body)]
    for top, row in enumerate(rows[: min(_MAX_TITLE_ROWS, len(rows) - 1)]):
        if not all(row[index] for index in used[1:]):  # pandas leaves its index unnamed.
            continue
        if top == 0:
            return 0
        above = max(sum(map(bool, title)) for title in rows[:top])
        apart = places[top] > places[top - 1] + 1
        if any(map(_is_value, row)):  # No header, so the rows above may be data with gaps.
            titles = (next(filter(None, title)) for title in rows[:top])
            return top if above == 1 and (apart or all(re.search("[ #`=]", t) for t in titles)) else 0
        return top if apart or above * 2 <= len(used) or any(map(_is_value, rows[top + 1])) else 0
    return 0


def _is_header(rows: Sequence[Row], where: str) -> bool:
    """Whether the first row names the columns, judged by how it differs from the rows below."""
    top = rows[0]
    below = [[cell for row in rows[1:] if row != top and (cell := row[index])] for index in range(len(top))]
    columns = list(zip(top, below, strict=True))
    if any(cell and _KEY_NAME.fullmatch(cell) and cell not in cells for cell, cells in columns):
        return True
    for cell, cells in columns:
        is_word = cell and cell.lower() not in GAPS and not _is_value(cell) and not re.search(r"\d\d\d", cell)
        if is_word and cells and all(map(_is_value, cells)) and not _is_value(top[0]):
            return True
    numbered = [int(cell) for cell in top if cell and cell.isdecimal() and len(cell) < 6]
    if len(numbered) >= 3 and all(b == a + 1 for a, b in pairwise(numbered)):
        if len(numbered) == len(top) and numbered[0] == 0:
            raise InputError(
                f"{where}: 0, 1, 2 could be column names or data. Put names in a header, "
                "or name the columns with columns= (--columns) if this is data."
            )
        if len(numbered) == len(top) - 1 and not _is_value(top[0]) and numbered[0] == 0:
            return True  # An id and a vector.
    if any(map(_is_value, top)):
        return False
    return not any(cell in cells for cell, cells in columns) and not any(map(_like_ids, top[:2], below))


def _like_ids(cell: str | None, cells: Sequence[str]) -> bool:
    """Whether a cell is built like those below it: `u1` above `u27`, or one hash above others."""
    if not cell or not cells or not re.search(r"\d", cell):
        return False
    stem = re.sub(r"\d+", "0", cell)
    alike = (re.sub(r"\d+", "0", other) == stem or len(other) == len(cell) >= 10 for other in cells)
    return sum(alike) * 2 > len(cells)


def _refuse_footer(frame: pl.DataFrame, places: pl.Series, unit: str, name: str) -> None:
    if frame.height < 2 or frame.width < 2:
        return
    before, last = frame.tail(2).rows()
    if (
        last[0]
        and _FOOTER.fullmatch(last[0])
        and (_is_value(before[0]) or None in last or any(map(_ends_in_sum, frame)))
    ):
        raise InputError(f"{name}, {unit} {places[-1]}: {last[0]!r} starts a footer, not data. Remove it.")


def _ends_in_sum(column: pl.Series) -> bool:
    numbers = column.cast(pl.Float64, strict=False).fill_null(0).to_numpy()
    return bool(
        numbers[-1] > numbers[:-1].max() and math.isclose(numbers[-1], numbers[:-1].sum(), rel_tol=1e-3)
    )
