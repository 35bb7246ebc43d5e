"""Fits a grid into a terminal without cutting a word, a number or an interval."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from rich import box
from rich.cells import cell_len
from rich.table import Table

from recausal.report.blocks import Cell, Grid
from recausal.report.wording import cell_text, has_interval, is_numeric, printable

_RULED_HEADER = box.Box("    \n    \n -- \n    \n    \n    \n    \n    \n", ascii=True)
_GAP = 2
_READABLE = 14  # Prose in a narrower column is a word a line.


@dataclass
class _Column:
    name: str
    cells: Sequence[Cell]
    texts: list[str]
    width: int = 0

    def pieces(self, *, stacked: bool) -> Iterator[str]:
        """What no line break may cut. A stacked estimate has its interval below its value."""
        yield from self.name.split()
        for cell, text in zip(self.cells, self.texts, strict=True):
            if has_interval(cell):
                yield from text.split(" ", 1) if stacked else [text]
            else:
                yield from (text[:_READABLE], *text.split())

    def least(self, room: int, *, stacked: bool) -> int:
        return min(max(map(cell_len, self.pieces(stacked=stacked)), default=0) or 1, room // 2 - 1)

    def shown(self) -> list[str]:
        return [
            text.replace(" ", "\n", 1) if has_interval(cell) and cell_len(text) > self.width else text
            for cell, text in zip(self.cells, self.texts, strict=True)
        ]


def fitted_tables(grid: Grid, room: int) -> Iterator[Table]:
    """One table, or if even stacked estimates are too wide, several that repeat the first column."""
    columns = []
    for at, name in enumerate(grid.columns):
        cells = [row[at] for row in grid.rows]
        columns.append(_Column(printable(name), cells, [cell_text(cell, grid.decimals) for cell in cells]))
    while columns:
        count = len(columns)
        while count > 2 and _spare(columns[:count], room) < 0:
            count -= 1
        yield _table(columns[:count], room)
        columns = [columns[0], *columns[count:]] if columns[count:] else []


def _spare(columns: Sequence[_Column], room: int) -> int:
    return room + _GAP - sum(each.least(room, stacked=True) + _GAP for each in columns)


def _table(columns: Sequence[_Column], room: int) -> Table:
    spare = _spare(columns, room)
    for each in columns:
        each.width = each.least(room, stacked=True)
    for each in sorted(columns, key=lambda each: each.least(room, stacked=False) - each.width):
        if (more := each.least(room, stacked=False) - each.width) <= spare:
            each.width, spare = each.width + more, spare - more
    # Spare room goes to cells before names, and first to the column that takes the most lines.
    for with_name in (False, True):
        lengths = [[*map(cell_len, each.texts), cell_len(each.name) * with_name] for each in columns]
        short = [(each, max(own), sum(own)) for each, own in zip(columns, lengths, strict=True)]
        while spare > 0 and (short := [entry for entry in short if entry[1] > entry[0].width]):
            max(short, key=lambda entry: entry[2] / entry[0].width)[0].width += 1
            spare -= 1
    table = Table(box=_RULED_HEADER, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for each in columns:
        justify: Literal["left", "right"] = "right" if is_numeric(list(each.cells)) else "left"
        table.add_column(each.name, justify=justify, overflow="fold", max_width=each.width)
    for row in zip(*(each.shown() for each in columns), strict=True):
        table.add_row(*row)
    return table
