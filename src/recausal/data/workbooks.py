"""Reading and writing xlsx."""

import math
import re
import traceback
import zipfile
import zlib
from collections.abc import Sequence
from io import BytesIO
from typing import Any

import polars as pl

from recausal.data.files import brief, check_unpacked
from recausal.data.layout import Content, find_table
from recausal.data.memory import check_fits
from recausal.errors import InputError

MAX_ROWS, MAX_COLUMNS, MAX_CHARACTERS = 1_048_575, 16_384, 32_767  # Excel's, below a header
_MAX_EXACT = 10**15  # Excel keeps 15 digits.
_CELL_BYTES = 64  # in the library's grid, and as text and as a number
_SPARSEST = 20_000_000  # cells in a sheet's range, up to which it is not looked at
_RANGE = re.compile(rb'dimension ref="(?:\w+:)?([A-Z]{1,3})(\d{1,7})"')
_FILLED = re.compile(rb'c r="([A-Z]{1,3})(\d{1,7})"[^<>]*(?<!/)><(?!/)')


def read_workbook(data: bytes, name: str, columns: Sequence[str] | None) -> Content:
    import fastexcel

    try:
        _check_size(data, name)
        book = fastexcel.read_excel(data)
        sheets = (book.load_sheet(s, header_row=None, skip_rows=0, dtypes="string") for s in book.sheet_names)
        filled = [sheet for sheet in sheets if sheet.width and sheet.visible == "visible"]
        # A cover sheet often comes first, with a single column or row of text.
        sheet = max(filled, key=lambda sheet: min(sheet.width, sheet.height, 2), default=None)
        if sheet is None:
            raise InputError(f"{name} is empty. Export it again.")
        text = sheet.to_polars()
        for other in filled:
            alike = other is not sheet and other.width == sheet.width > 1 and other.height > 1
            if alike and all(top := text.row(0)) and other.to_polars().row(0) == top:
                raise InputError(
                    f"{name}: the sheets {sheet.name!r} and {other.name!r} have the same columns. Save "
                    "the one that you mean by itself, or join them as CSV."
                )
        numbers = book.load_sheet(sheet.name, header_row=None, skip_rows=0, dtypes="float").to_polars()
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, fastexcel.FastExcelError) as error:
        raise InputError(
            f"{name} is not a readable xlsx workbook ({brief(error)}). Save it as xlsx or CSV, "
            "without a password, or unpack it if it is an archive."
        ) from None
    cells = []
    for spelled, number in zip(text, numbers, strict=True):
        # The library rounds numbers when it spells them, which would make a small propensity 0.
        rounded = (spelled.cast(pl.Float64, strict=False) != number) & number.is_finite()
        exact = number.cast(pl.String).zip_with(rounded.fill_null(False), spelled)
        cells.append(exact.str.strip_chars().replace("", None))
    found = find_table(
        pl.DataFrame(cells), pl.int_range(1, text.height + 1, eager=True), "row", name, columns
    )
    notes = (f"{name}: only the sheet {sheet.name!r} is read.",) * (len(book.sheet_names) > 1)
    return Content(found.frame, found.places, found.unit, notes + found.notes)


def _check_size(data: bytes, name: str) -> None:
    """The library fills in every cell up to the furthest, so one stray value can cost all the memory."""
    with zipfile.ZipFile(BytesIO(data)) as archive:
        check_unpacked(name, len(data), sum(part.file_size for part in archive.filelist))
        for part in archive.filelist:
            if not re.fullmatch(r"xl/worksheets/[^/]+\.xml", part.filename):
                continue
            with archive.open(part) as sheet:
                stated = _RANGE.search(sheet.read(4096))
            if stated and _number(stated[1]) * int(stated[2]) <= _SPARSEST:
                continue
            letters, rows, count = {b"A"}, 1, 0  # A stated range also counts cells that are only formatted.
            for cell in _FILLED.finditer(archive.read(part)):
                letters.add(cell[1])
                rows, count = max(rows, int(cell[2])), count + 1
            last = max(letters, key=_number)
            if (cells := rows * _number(last)) > max(_SPARSEST, 100 * count):
                raise InputError(
                    f"{name} has a sheet with {count:,} values, but they reach row {rows:,} and column "
                    f"{last.decode()}. Delete the stray cells beyond the table, or save it as CSV."
                )
            check_fits(name, cells * _CELL_BYTES)


def _number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))


def workbook_of(frame: pl.DataFrame, name: str) -> bytes:
    """One sheet, in which text is text whatever it looks like. `frame` has no nested column."""
    import xlsxwriter  # type: ignore[import-untyped]

    if frame.height > MAX_ROWS or frame.width > MAX_COLUMNS:
        raise InputError(
            f"Cannot write {name}: a sheet holds {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns, and this "
            f"table has {frame.height:,} and {frame.width:,}. Write it as .csv or .parquet."
        )
    frame = pl.DataFrame([_as_cells(column, name) for column in frame])
    content = BytesIO()
    try:
        with xlsxwriter.Workbook(content, {"constant_memory": True, "use_zip64": True}) as book:
            sheet = book.add_worksheet()
            sheet.freeze_panes(1, 0)
            sheet.add_write_handler(str, _write_text)
            sheet.add_write_handler(float, _write_float)
            # Text stays text when it is edited, and a long integer is not shown as 1E+11.
            text, whole = (book.add_format({"num_format": code}) for code in ("@", "0"))
            for at, (column, dtype) in enumerate(frame.schema.items()):
                style = text if dtype == pl.String else whole if dtype.is_integer() else None
                sheet.set_column(at, at, min(max(len(column) + 2, 17), 40), style)
            sheet.write_row(0, 0, frame.columns, book.add_format({"bold": True, "num_format": "@"}))
            for at, row in enumerate(frame.iter_rows(), 1):
                sheet.write_row(at, 0, row)
    except xlsxwriter.exceptions.FileCreateError as error:  # Rows wait in a temporary file.
        traceback.clear_frames(error.args[0].__traceback__)  # or its archive would be closed too late
        raise error.args[0] from None
    return content.getvalue()


def _as_cells(column: pl.Series, name: str) -> pl.Series:
    """Numbers that Excel holds exactly, truth values, or else text."""
    if column.dtype.is_float():
        # Through text, so that a single-precision 0.1 is not shown as 0.100000001.
        return column.fill_nan(None).cast(pl.String).cast(pl.Float64)
    if column.dtype == pl.Boolean or (
        column.dtype.is_integer() and (column.cast(pl.Float64).abs() < _MAX_EXACT).all()
    ):
        return column
    text = column.dt.to_string() if column.dtype == pl.Duration else column.cast(pl.String)
    if len(column.name) > MAX_CHARACTERS or (text.str.len_chars() > MAX_CHARACTERS).any():
        raise InputError(
            f"Cannot write {name}: a cell holds {MAX_CHARACTERS:,} characters, and column "
            f"{column.name[:60]!r} has more. Write the table as .csv or .parquet."
        )
    return text


def _write_text(sheet: Any, row: int, column: int, text: str, *style: Any) -> int:
    if text.startswith("<r>") and text.endswith("</r>"):  # The library would take it for its own markup.
        return sheet.write_rich_string(row, column, text[0], text[1], text[2:], *filter(None, style))
    return sheet.write_string(row, column, text, *style)


def _write_float(sheet: Any, row: int, column: int, number: float, *style: Any) -> int:
    if math.isfinite(number):
        return sheet.write_number(row, column, number, *style)
    return sheet.write_string(row, column, str(number), *style)
