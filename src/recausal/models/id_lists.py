"""Lists of ids as people give them: one id, a sequence, a frame or a file."""

import csv
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from io import StringIO
from os import PathLike
from pathlib import Path
from typing import Any

import narwhals as nw
import polars as pl

from recausal.data.files import decode, read_bytes
from recausal.data.ids import Vocabulary, id_series
from recausal.data.roles import USUAL_NAMES, find_roles, named_like, with_defaults
from recausal.data.tables import Table, fold, read_table
from recausal.errors import InputError

_FILE_NAME = re.compile(r"(?i).+\.(csv|tsv|txt|parquet|jsonl|xlsx|gz)")


@dataclass(frozen=True)
class IdList:
    ids: pl.Series
    backend: str | None  # the kind of frame they came in, if any


def read_ids(source: Any, role: str, roles: Mapping[str, str], known: Vocabulary) -> IdList:
    """Text is an id, unless it is named like a table's file and is no known id."""
    if isinstance(source, Mapping):
        raise InputError(f"The {role} ids are a dictionary. Pass one id, a list, a frame or a path.")
    is_file = isinstance(source, PathLike)
    if isinstance(source, str) and _FILE_NAME.fullmatch(source):
        is_file = known.rows(id_series(source))[0] < 0
    if not (is_file or isinstance(source, Table | pl.LazyFrame) or nw.dependencies.is_into_dataframe(source)):
        is_pandas = nw.dependencies.is_pandas_series(source) or nw.dependencies.is_pandas_index(source)
        backend = "pandas" if is_pandas else "polars" if isinstance(source, pl.Series) else None
        return IdList(id_series(source), backend)
    if is_file and (lines := _one_per_line(Path(source).expanduser(), role, roles, known)) is not None:
        if lines.is_empty():  # Fair for a list of what is sold out, but also what a failed export leaves.
            warnings.warn(f"{source} holds no {role} ids. Check the export that made it.", stacklevel=2)
        return IdList(lines, None)

    table = read_table(source, f"{role} ids", allow_empty=True)
    column = table.frame.columns[0]
    if table.frame.width > 1:
        with named_like({role: roles[role]}):
            column = find_roles(table, (role,), with_defaults(table, {role: None}, roles), (role,))[role]
    return IdList(table.ids(column), None if is_file else table.backend)


def _one_per_line(path: Path, role: str, roles: Mapping[str, str], known: Vocabulary) -> pl.Series | None:
    """The ids of a text file with one column. Only known ids can tell a header, or a space, from data."""
    if path.suffix.lower() in (".parquet", ".xlsx"):
        return None
    text = decode(read_bytes(path), path.name).removeprefix("\ufeff")
    try:
        rows = [
            cells
            for row in csv.reader(StringIO(text, newline=""))
            if (cells := [c.strip() for c in row if c.strip()]) and not cells[0].startswith("```")
        ]
    except csv.Error:
        return None
    ids = pl.Series([row[0] for row in rows], dtype=pl.String)
    found = known.rows(ids) >= 0
    if any(len(row) > 1 for row in rows) or (not found.any() and re.search(r"[\t;| {]|::", text.strip())):
        return None
    names = {"id", "ids", f"{role}s", fold(roles[role]), *" ".join(USUAL_NAMES[role]).split()}
    above = ids[: int(found.argmax()) if found.any() else 1]  # the header, and any titles over it
    start = next((place + 1 for place, text in enumerate(above) if fold(text) in names), 0)
    return ids[start:]
