"""Lists of ids as people give them: one id, a sequence, a frame or a file."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any

import narwhals as nw
import polars as pl

from recausal.data.ids import Vocabulary, id_series
from recausal.data.roles import find_roles, usual_column, with_defaults
from recausal.data.tables import Table, fold, read_table

_FILE_NAME = re.compile(r"(?i).+\.(csv|tsv|txt|parquet|jsonl|xlsx|gz)")


@dataclass(frozen=True)
class IdList:
    ids: pl.Series
    backend: str | None  # the kind of frame they came in, if any


def read_ids(source: Any, role: str, roles: Mapping[str, str], known: Vocabulary) -> IdList:
    """Text is an id, unless it is named like a table's file and is no known id."""

    def is_known(text: str) -> bool:
        return bool(known.rows(id_series(text))[0] >= 0)

    is_file = isinstance(source, PathLike) or bool(
        isinstance(source, str) and _FILE_NAME.fullmatch(source) and not is_known(source)
    )
    if not (is_file or isinstance(source, Table | pl.LazyFrame) or nw.dependencies.is_into_dataframe(source)):
        is_pandas = nw.dependencies.is_pandas_series(source) or nw.dependencies.is_pandas_index(source)
        return IdList(
            id_series(source), "pandas" if is_pandas else "polars" if isinstance(source, pl.Series) else None
        )

    table = read_table(source, f"{role} ids", allow_empty=True)
    backend = None if is_file else table.backend
    if table.frame.width > 1:
        column = find_roles(table, (role,), with_defaults(table, {role: None}, roles), required=(role,))[role]
        return IdList(table.ids(column), backend)
    # A file of one column may or may not have a header, and only the model's ids can tell.
    first = table.frame.columns[0]
    ids = table.ids(first)
    if is_file and table.unit != "index" and not table.headerless:
        is_name = usual_column(table, role) or fold(first) in ("id", "ids", f"{role}s", fold(roles[role]))
        if is_known(first) or not (is_name or role == "item"):
            ids = pl.concat([pl.Series([first]), ids.cast(pl.String)])
    return IdList(ids, backend)
