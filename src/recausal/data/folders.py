"""A folder of Parquet files as one table, as Spark, Hive, DuckDB and Arrow write it."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeGuard
from urllib.parse import unquote

import polars as pl

from recausal.data.formats import whole_parquet
from recausal.data.layout import check_width
from recausal.data.memory import row_bytes
from recausal.errors import InputError

_CHECKSUMS = (".crc", ".md5", ".sha1", ".sha256", ".sha512")
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_VERSIONED = {"_delta_log": "Delta", ".hoodie": "Hudi"}


@dataclass(frozen=True)
class Part:
    """One file, or a run of its rows. It can be read in any process that sees the same path."""

    path: Path
    folder: str
    name: str  # within the folder
    rows: range
    keys: Mapping[str, str | None]  # the columns that folders such as `day=3` stand for
    schema: Mapping[str, Any]  # of the whole folder

    def row_bytes(self, columns: Sequence[str] | None = None) -> float:
        """What a row of the file's own columns takes in memory, at least."""
        with self._opened() as stored:
            return row_bytes(self._own(stored, columns))

    def read(self, columns: Sequence[str] | None = None) -> pl.DataFrame:
        """In the folder's types and order of columns."""
        wanted = list(self.schema if columns is None else columns)
        with self._opened() as stored:
            frame = self._own(stored, wanted).collect()

            def column(name: str) -> pl.Series:
                if name not in self.keys:
                    return frame.get_column(name).cast(self.schema[name])
                value = pl.Series(name, [self.keys[name]], pl.String).cast(self.schema[name])
                return value.new_from_index(0, len(self.rows))

            return pl.DataFrame([column(name) for name in wanted])

    @contextmanager
    def _opened(self) -> Iterator[pl.LazyFrame]:
        if not self.path.exists():
            raise InputError(
                f"{self.path} is gone, or this machine does not see it. Every node of a cluster needs the "
                "folder at the same path."
            )
        with whole_parquet(f"{self.folder}/{self.name}"):
            yield _scan(self.path).slice(self.rows.start, len(self.rows))

    def _own(self, stored: pl.LazyFrame, columns: Sequence[str] | None) -> pl.LazyFrame:
        places = {name: at for at, name in enumerate(stored.collect_schema())}
        wanted = self.schema if columns is None else columns
        return stored.select(pl.nth([places[name] for name in wanted if name not in self.keys]))


def is_folder(source: object) -> TypeGuard[str | os.PathLike[str]]:
    if not isinstance(source, str | os.PathLike):
        return False
    return os.path.isdir(os.path.expanduser(source))  # noqa: PTH111, PTH112 (these never raise)


def parquet_parts(folder: str | os.PathLike[str]) -> list[Part]:
    """The files that hold rows, sorted by path; or one empty part. Only their footers are read."""
    root = Path(os.path.expanduser(folder)).resolve()  # noqa: PTH111
    # The root may be one partition of a table.
    _refuse_versioned(next(each for each in (root, *root.parents) if "=" not in each.name))
    found = [_footer(root, path) for path in _files(root, ())]
    if not found:
        raise InputError(
            f"{folder} is a folder with no Parquet files. Give a table, or the folder of its parts."
        )
    found = [part for part in found if part.rows] or found[:1]
    schema = _shared_schema(root.name, found)
    return [replace(part, schema=schema) for part in found]


def _refuse_versioned(folder: Path) -> None:
    for mark, kind in _VERSIONED.items():
        if os.path.exists(folder / mark):  # noqa: PTH110 (this never raises)
            raise InputError(
                f"{folder.name} is a {kind} table, whose files include deleted rows. Export it as plain "
                "Parquet."
            )


def _files(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    _refuse_versioned(folder)
    if (real := folder.resolve()) in above:
        raise InputError(f"{folder} is a link to a folder that holds it. Remove the link.")
    with _readable(folder):
        paths = sorted(folder.iterdir())
    for path in paths:
        name = path.name
        if name.startswith(".") or (name.startswith("_") and "=" not in name) or name.endswith(_CHECKSUMS):
            continue
        yield from _files(path, (*above, real)) if path.is_dir() else [path]


@contextmanager
def _readable(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the folder and its rights.") from None


def _scan(path: Path) -> pl.LazyFrame:
    return pl.scan_parquet(path, glob=False, hive_partitioning=False)  # An absolute path is never a URL.


def _footer(root: Path, path: Path) -> Part:
    inside = path.relative_to(root)
    name = inside.as_posix()
    if path.suffix.lower() != ".parquet":  # Hive gives its parts no extension.
        with _readable(path):
            packed = False
            if path.is_file():
                with path.open("rb") as file:
                    packed = file.read(4) == b"PAR1"
        if not packed:
            raise InputError(
                f"{root.name} is read as one table of Parquet parts, but {name} is not Parquet. "
                "Move it out of the folder, or give the path of one file."
            )
    with whole_parquet(f"{root.name}/{name}"):
        stored = _scan(path)
        schema = dict(stored.collect_schema())
        check_width(name, len(schema))
        rows = stored.select(pl.len()).collect().item()
    levels = (level.split("=", 1) for level in inside.parts[:-1] if "=" in level[1:])
    keys = {unquote(key): None if value == _NO_VALUE else unquote(value) for key, value in levels}
    return Part(
        path, root.name, name, range(rows), {key: keys[key] for key in keys if key not in schema}, schema
    )


def _shared_schema(folder: str, parts: Sequence[Part]) -> dict[str, Any]:
    first = parts[0]
    names = [*first.schema, *first.keys]
    for part in parts:
        if odd := sorted(set(names) ^ {*part.schema, *part.keys}):
            has, lacks = (first, part) if odd[0] in names else (part, first)
            raise InputError(
                f"{folder}: {has.name} has a column {odd[0]!r}, and {lacks.name} does not. "
                "Keep one table in a folder, with the same columns in every part."
            )
    schema = {}
    for name in names:
        holders = {part.schema[name]: part.name for part in reversed(parts) if name in part.schema}
        schema[name] = _shared_type(folder, name, holders) if holders else _key_type(name, parts)
    return schema


def _key_type(name: str, parts: Sequence[Part]) -> Any:
    """Integers, if that loses nothing: `007` stays text."""
    text = pl.Series([part.keys[name] for part in parts], dtype=pl.String)
    return pl.Int64 if text.cast(pl.Int64, strict=False).cast(pl.String).equals(text) else pl.String


def _shared_type(folder: str, name: str, holders: Mapping[Any, str]) -> Any:
    """Writers choose widths part by part, and pandas makes floats of integers that have a gap."""
    types = [dtype for dtype in holders if dtype != pl.Null] or [pl.Null]
    if len(types) == 1:
        return types[0]

    def family(dtype: Any) -> object:
        if dtype.is_integer() or dtype.is_float():
            return "number"
        if dtype == pl.Datetime:
            return "time", dtype.time_zone
        return "text" if dtype in (pl.String, pl.Categorical, pl.Enum) else dtype

    if other := next((dtype for dtype in types if family(dtype) != family(types[0])), None):
        raise InputError(
            f"{folder}: column {name!r} is {types[0]} in {holders[types[0]]}, but {other} in "
            f"{holders[other]}. Export every part with the same types."
        )
    if family(types[0]) == "text":
        return pl.String
    empty = [pl.DataFrame(schema={"column": dtype}) for dtype in types]
    return pl.concat(empty, how="vertical_relaxed").dtypes[0]
