"""Reading a file by what its first bytes say it is, and writing one by its extension."""

import gzip
import json
import os
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import IO, Any

import polars as pl

from recausal.data.delimited import read_delimited
from recausal.data.files import brief, decode, read_bytes, replacing
from recausal.data.layout import Content, check_width
from recausal.data.memory import TEXT_BYTES, check_fits, row_bytes
from recausal.data.values import from_objects
from recausal.data.workbooks import read_workbook, workbook_of
from recausal.errors import InputError

MAX_NESTING = 20
_POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)
_WRITTEN = {
    "": ",",
    ".csv": ",",
    ".txt": ",",
    ".tsv": "\t",
    ".parquet": None,
    ".jsonl": None,
    ".ndjson": None,
    ".xlsx": None,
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
        return read_workbook(data, name, columns)
    if start.startswith(b'{"') or extension(path) in (".jsonl", ".ndjson", ".json"):
        return _read_json_lines(data, name)
    return read_delimited(data, name, columns)


def extension(path: Path) -> str:
    """The extension in lower case, looking through `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _read_parquet(data: bytes, name: str) -> Content:
    with whole_parquet(name):
        stored = pl.scan_parquet(data)
        check_width(name, len(stored.collect_schema()))
        rows = stored.select(pl.len().cast(pl.Int64)).collect().item()
        check_fits(name, rows * row_bytes(stored), rows)
        return Content(stored.collect())


@contextmanager
def whole_parquet(name: str) -> Iterator[None]:
    """Around the reading of a Parquet file, which may be damaged."""
    try:
        yield
    except (*_POLARS_ERRORS, OSError) as error:
        raise InputError(f"{name} is not a whole Parquet file ({brief(error)}). Export it again.") from None


def _read_json_lines(data: bytes, name: str) -> Content:
    data = data if b"\n" in data else data.replace(b"\r", b"\n")
    _check_nesting(data, name)
    lines = data.count(b"\n") + (not data.endswith(b"\n"))
    try:
        schema = pl.scan_ndjson(data, infer_schema_length=None).collect_schema()
        check_width(name, len(schema))
        check_fits(name, len(data) + lines * len(schema) * 8, lines)
        if (frame := pl.read_ndjson(data, schema=schema)).height == lines:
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
    check_fits(name, len(records) * len(keys) * TEXT_BYTES)
    frame = pl.DataFrame(
        [from_objects(key, [record.get(key) for record in records.values()]) for key in keys]
    )
    return Content(frame, pl.Series(list(records)), "line")


def _check_nesting(data: bytes, name: str) -> None:
    """The time that Polars takes to find the types grows steeply with their depth."""
    others = bytes(set(range(256)) - set(b"{}[]\n"))
    brackets = data.translate(bytes.maketrans(b"[]", b"{}"), others)
    for _ in range(MAX_NESTING):
        brackets = brackets.replace(b"{}", b"")  # the innermost level
    if (at := brackets.find(b"{}")) >= 0:
        line = brackets.count(b"\n", 0, at) + 1
        raise InputError(f"{name}, line {line}: values nest more than {MAX_NESTING} deep. Flatten the table.")


def check_format(path: str | os.PathLike[str]) -> None:
    """Fail before long work if `write_table` would not know how to write `path`."""
    if extension(Path(path)) not in _WRITTEN:
        raise InputError(
            f"Cannot write a table as {Path(path).name}. End the name in .csv, .tsv, .parquet, .jsonl or "
            ".xlsx, with .gz to pack it."
        )


def write_table(frame: pl.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write `frame`, whole or not at all, in the format that the extension names (CSV without one)."""
    path = Path(path)
    check_format(path)
    try:
        with replacing(path) as draft, draft.open("wb") as file:
            if path.suffix.lower() != ".gz":
                _write(frame, path, file)
            else:  # Polars would write past the packer, to the file itself.
                _write(frame, path, content := BytesIO())
                with gzip.GzipFile("", "wb", 6, file, mtime=0) as packed:
                    packed.write(content.getbuffer())
    except _POLARS_ERRORS as error:
        raise InputError(f"Cannot write {path}: {brief(error)}. Try another format.") from None


def _write(frame: pl.DataFrame, path: Path, file: IO[bytes]) -> None:
    if separator := _WRITTEN[extension(path)]:
        _flat(frame).write_csv(file, separator=separator)
    elif extension(path) == ".xlsx":
        file.write(workbook_of(_flat(frame), str(path)))
    elif extension(path) == ".parquet":
        frame.write_parquet(file)
    else:
        frame.write_ndjson(file)


def _flat(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns([_as_json(column) for column in frame if column.dtype.is_nested()])


def _as_json(column: pl.Series) -> pl.Series:
    cells = [
        None if cell is None else json.dumps(cell, ensure_ascii=False, default=str)
        for cell in column.to_list()
    ]
    return pl.Series(column.name, cells, dtype=pl.String)
