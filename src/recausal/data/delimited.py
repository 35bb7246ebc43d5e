"""CSV and its relatives, read as text so that no id is altered."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from io import StringIO
from itertools import islice

import polars as pl

from recausal.data.files import decode
from recausal.data.layout import SAMPLE_ROWS, Content, check_width, find_table, unnamed
from recausal.data.memory import TEXT_BYTES, check_fits
from recausal.errors import InputError

_DOUBLE_COLON = "\x1f"  # Stands in for "::", since parsers take one character.
_SEPARATORS = ("\t", _DOUBLE_COLON, ";", ",", "|")  # On a tie, the one that is rarer inside values wins.
_SAMPLE_BYTES = 1 << 20
_BLANKS = " \t\xa0"


def read_delimited(data: bytes, name: str, columns: Sequence[str] | None) -> Content:
    if b"\n" not in data[:_SAMPLE_BYTES]:
        data = data.replace(b"\r", b"\n")
    end = data.find(b"\n", _SAMPLE_BYTES)
    sample = decode(data if end < 0 else data[:end], name)
    lines = [line for line in islice(StringIO(sample, newline=None), SAMPLE_ROWS) if line.strip()]
    separator, width = _separator(lines, name)
    check_width(name, width)
    count = _rough_lines(data)
    check_fits(name, len(data) + count * width * TEXT_BYTES, count)
    if separator == _DOUBLE_COLON:
        data = data.replace(b"::", separator.encode())
    padded = (b"  " in data or b"\n " in data or data[:1] == b" ") if separator == " " else False
    try:
        if padded or f'{separator} "' in sample:
            grid, places = _read_irregular(data, name, separator)
        else:
            grid, places = _read_regular(data, separator, width)
    except pl.exceptions.PolarsError:
        grid, places = _read_irregular(data, name, separator)
    if any(mark in data for mark in {b" ", b'"', b"\t", b"\xa0"} - {separator.encode()}):
        grid = grid.select(pl.all().str.strip_chars(_BLANKS).replace("", None))
    return replace(find_table(grid, places, "line", name, columns), semicolons=separator == ";")


def _rough_lines(data: bytes) -> int:
    """From a sixteenth of the file, spread evenly."""
    window = 4096
    return 16 * sum(data.count(b"\n", start, start + window) for start in range(0, len(data), 16 * window))


def _separator(lines: Sequence[str], name: str) -> tuple[str, int]:
    """The separator that gives most lines the same number of fields, and the widest line's number."""
    best, votes, width = ",", 0, 1
    for separator in _SEPARATORS:
        widths = _widths(lines, separator, name)
        split = Counter(count for count in widths if count > 1)
        if split.total() * 2 >= len(widths) and (count := max(split.values(), default=0)) > votes:
            best, votes, width = separator, count, max(widths)
    if not votes:
        # Spaces are common inside values, so they separate only where every line agrees.
        widths = _widths([line.strip() for line in lines], " ", name)
        if len(set(widths)) == 1 and widths[0] > 1 and len(widths) > 1:
            return " ", widths[0] + 1
        if len(set(widths)) > 1 and all(re.fullmatch(r"[\d\s]+", line) for line in lines):
            raise InputError(
                f"{name} is not a table: its lines hold from {min(widths)} to {max(widths)} numbers. If a "
                "line is a user followed by their items, rewrite it with one row for each user and item."
            )
        width = max(_widths(lines, best, name), default=1)
    return best, width


def _widths(lines: Sequence[str], separator: str, name: str) -> list[int]:
    if separator == _DOUBLE_COLON:
        return [line.count("::") + 1 for line in lines]
    try:
        return [len(row) for row in csv.reader(lines, delimiter=separator, skipinitialspace=True)]
    except csv.Error:  # A field too long for the csv module, which Polars can still read.
        return [line.count(separator) + 1 for line in lines]


def _read_regular(data: bytes, separator: str, width: int) -> tuple[pl.DataFrame, pl.Series]:
    quoted = separator != _DOUBLE_COLON and b'"' in data
    grid = pl.read_csv(
        data,
        has_header=False,
        separator=separator,
        quote_char='"' if quoted else None,
        schema={unnamed(index): pl.String for index in range(width)},
        missing_columns="insert",
        raise_if_empty=False,
    )
    places = pl.int_range(1, grid.height + 1, dtype=pl.UInt32, eager=True)
    if quoted and data.count(b"\n") > grid.height - (not data.endswith(b"\n")):
        breaks = grid.select(pl.sum_horizontal(pl.all().str.count_matches("\n", literal=True))).to_series()
        places += breaks.cum_sum() - breaks
    return grid, places


def _read_irregular(data: bytes, name: str, separator: str) -> tuple[pl.DataFrame, pl.Series]:
    """Slower, but takes padding and a stray quote as in `5" disk`, and knows the line of a fault."""
    text = StringIO(decode(data, name), newline=None)
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True)
    rows, places = [], [1]
    try:
        for row in reader:
            rows.append([cell or None for cell in row])
            places.append(reader.line_num + 1)
    except csv.Error as error:
        raise InputError(
            f"{name}, line {places[-1]}: a quoted value is not closed properly ({error}). "
            'Close it, and write a quote inside a value as "".'
        ) from None
    # Of a late row that is too wide, one more cell is enough to report it.
    widths = list(map(len, rows))
    width = min(max(widths), max(widths[:SAMPLE_ROWS]) + 1)
    check_width(name, width)
    rows = [row if len(row) <= width else [*row[: width - 1], _rest(row[width - 1 :])] for row in rows]
    cells = {
        unnamed(index): [row[index] if index < len(row) else None for row in rows] for index in range(width)
    }
    return pl.DataFrame(cells, schema=dict.fromkeys(cells, pl.String)), pl.Series(places[:-1])


def _rest(cells: Sequence[str | None]) -> str | None:
    return next(filter(None, cells), None)
