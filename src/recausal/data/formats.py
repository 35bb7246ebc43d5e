"""Reading a file by what its first bytes say it is, and writing one by its extension."""

import gzip
import json
import os
import zipfile
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any

import polars as pl

from recausal.data.delimited import read_delimited
from recausal.data.files import check_unpacked, decode, read_bytes, replacing
from recausal.data.layout import Content, check_width, find_table
from recausal.data.values import from_objects
from recausal.errors import InputError

_POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)
_WRITTEN = {
    "": ",",
    ".csv": ",",
    ".txt": ",",
    ".tsv": "\t",
    ".parquet": None,
    ".jsonl": None,
    ".ndjson": None,
}


def read_file(path: Path, columns: Sequence[str] | None) -> Content:
    # Libraries get bytes, so none of them can take the path for a glob or a URL.
    data, name = read_bytes(path).removeprefix(BOM_UTF8), path.name
    start = data[:4096].lstrip()
    if not start and not data.strip():
        raise InputError(f"{name} is empty. Export it again.")
    if data.startswith(b"PAR1\x15") or extension(path) == ".parquet":
        return _read_parquet(data, name)
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")) or extension(path) == ".xlsx":
        return _read_workbook(data, name, columns)
    if start.startswith(b'{"') or extension(path) in (".jsonl", ".ndjson", ".json"):
        return _read_json_lines(data, name)
    return read_delimited(data, name, columns)


def extension(path: Path) -> str:
    """The extension in lower case, looking through `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _read_parquet(data: bytes, name: str) -> Content:
    with whole_parquet(name):
        check_width(name, len(pl.read_parquet_schema(data)))
        return Content(pl.read_parquet(data))


@contextmanager
def whole_parquet(name: str) -> Iterator[None]:
    """Around the reading of a Parquet file, which may be damaged."""
    try:
        yield
    except (*_POLARS_ERRORS, OSError) as error:
        raise InputError(f"{name} is not a whole Parquet file ({_brief(error)}). Export it again.") from None


def _read_workbook(data: bytes, name: str, columns: Sequence[str] | None) -> Content:
    import fastexcel

    try:
        check_unpacked(
            name, len(data), sum(part.file_size for part in zipfile.ZipFile(BytesIO(data)).filelist)
        )
        book = fastexcel.read_excel(data)
        sheets = (book.load_sheet(s, header_row=None, skip_rows=0, dtypes="string") for s in book.sheet_names)
        filled = [sheet for sheet in sheets if sheet.width and sheet.visible == "visible"]
        # A cover sheet often comes first, with a single column or row of text.
        sheet = max(filled, key=lambda sheet: min(sheet.width, sheet.height, 2), default=None)
        if sheet is None:
            raise InputError(f"{name} is empty. Export it again.")
        text = sheet.to_polars()
        numbers = book.load_sheet(sheet.name, header_row=None, skip_rows=0, dtypes="float").to_polars()
    except (zipfile.BadZipFile, fastexcel.FastExcelError) as error:
        raise InputError(
            f"{name} is not a readable xlsx workbook ({_brief(error)}). Save it as xlsx or CSV, "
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


def _read_json_lines(data: bytes, name: str) -> Content:
    data = data if b"\n" in data else data.replace(b"\r", b"\n")
    try:
        frame = pl.read_ndjson(data, infer_schema_length=None)
        if frame.height == data.count(b"\n") + (not data.endswith(b"\n")):
            return Content(frame, unit="line")
    except _POLARS_ERRORS:
        pass
    # Slower, but takes NaN and mixed types, and counts blank lines.
    records: dict[int, dict[str, Any]] = {}
    for place, line in enumerate(decode(data, name).split("\n"), 1):
        if not line.strip():
            continue
        try:
            records[place] = json.loads(line)
        except (ValueError, RecursionError) as error:
            problem = getattr(error, "msg", "too large")
        else:
            problem = None if isinstance(records[place], dict) else "another kind of value"
        if problem:
            raise InputError(
                f"{name}, line {place}: this is not a JSON object ({problem}). Write one object on each line."
            )
    keys = dict.fromkeys(key for record in records.values() for key in record)
    check_width(name, len(keys))
    frame = pl.DataFrame(
        [from_objects(key, [record.get(key) for record in records.values()]) for key in keys]
    )
    return Content(frame, pl.Series(list(records)), "line")


def check_format(path: str | os.PathLike[str]) -> None:
    """Fail before long work if `write_table` would not know how to write `path`."""
    if extension(Path(path)) not in _WRITTEN:
        raise InputError(
            f"Cannot write a table as {Path(path).name}. End the name in .csv, .tsv, .parquet or .jsonl, "
            "with .gz to pack it."
        )


def write_table(frame: pl.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write `frame`, whole or not at all, in the format that the extension names (CSV without one)."""
    path = Path(path)
    check_format(path)
    with replacing(path) as draft, ExitStack() as stack:
        file: Any = stack.enter_context(draft.open("wb"))
        if path.suffix.lower() == ".gz":
            file = stack.enter_context(gzip.GzipFile("", "wb", 6, file, mtime=0))
        content: Any = BytesIO() if isinstance(file, gzip.GzipFile) else file
        try:
            if separator := _WRITTEN[extension(path)]:
                flat = [_as_json(column) for column in frame if column.dtype.is_nested()]
                frame.with_columns(flat).write_csv(content, separator=separator)
            elif extension(path) == ".parquet":
                frame.write_parquet(content)
            else:
                frame.write_ndjson(content)
        except _POLARS_ERRORS as error:
            raise InputError(f"Cannot write {path}: {_brief(error)}. Try another path or format.") from None
        if content is not file:
            file.write(content.getbuffer())


def _as_json(column: pl.Series) -> pl.Series:
    cells = [
        None if cell is None else json.dumps(cell, ensure_ascii=False, default=str)
        for cell in column.to_list()
    ]
    return pl.Series(column.name, cells, dtype=pl.String)


def _brief(error: BaseException) -> str:
    return str(error).partition("\n")[0][:150]
